"""The tool under test, worked out from the options: what to run, where, and what tells it apart."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from bidsgate.engine.placeholders import FilePlaceholders
from bidsgate.errors import BidsgateError, MissingInputError, UsageError
from bidsgate.results.cases import Name, digest
from bidsgate.results.launches import Tool
from bidsgate.results.redact import tool_command
from bidsgate.runners import runner_for
from bidsgate.runners.base import Mount
from bidsgate.runners.boutiques import Descriptor
from bidsgate.runners.identity import named_files, program_name
from bidsgate.runners.python_code import code_behind
from bidsgate.runners.template import OUTPUTS, Template
from bidsgate.runners.watch import Watch
from bidsgate.settings.inputs import ANATOMICAL
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.files import sha256
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern
from bidsgate.storage.presets import read_preset
from bidsgate.storage.records import read_json

_BIDS_APP = "{bids_dir} {output_dir} participant"
_MASK = "{base}_mask.nii.gz"
_OUT = {"pair": "{base}_change.txt", "series": "{base}_lesions.tsv"}


class ToolUnderTest:
    """Raises at once for options that make no sense. What is only missing is its `problem`."""

    def __init__(self, settings: ToolSettings, layout: Layout, extras: Sequence[str] = ()) -> None:
        if not settings.given:
            raise UsageError("no tool to run; give --cmd, --docker, --apptainer or --boutiques")
        self.settings = settings
        self.preset = read_preset(settings.preset) if settings.preset else None
        text = settings.cmd or (self.preset.command if self.preset else None)
        path = settings.boutiques
        self.files = FilePlaceholders(extras)
        given = Template.parse(text or ("" if path else _BIDS_APP), self.files.names)
        self.descriptor = Descriptor(path, read_json(path), given) if path else None
        self.template = self.descriptor.template if self.descriptor else given
        own = self.preset.channels if self.preset and "in_dir" in self.template.names else ()
        self.channels = settings.channels or own
        self.runner = runner_for(settings, self.descriptor)
        self.variables = settings.variables()
        self.mounts = [Mount.parse(each) for each in settings.mount]
        self.output = settings.tool_output or (self.preset.output if self.preset else None)
        if "out" in self.template.names:
            self.output = self.output or _OUT.get(self.template.mode, _MASK)
            if "*" in self.output:
                raise UsageError(f"{{out}} cannot stand for {self.output}; name one file")
        self._top = layout.top
        self._check_mounts(layout)
        self._check_batch()
        self.pipeline: str = settings.pipeline or self.name
        self.problem: BidsgateError | None = None
        self._image_digest = None
        try:
            if self.descriptor:
                self.descriptor.check()
            self._image_digest = self.runner.image_digest()
        except MissingInputError as error:
            self.problem = error

    @property
    def name(self) -> str:
        if named := self.preset or self.descriptor:
            return named.name
        if self.runner.image:
            return re.sub(r"[:@].*|\.(sif|simg|img)$", "", Path(self.runner.image).name) or "tool"
        return program_name(self.template.text)

    def output_name(self, unit: Name) -> str | None:
        """The file to score within a launch's folder, if it is known beforehand."""
        if self.output == _MASK and unit.datatype != ANATOMICAL.datatype:
            return f"{unit.base}_output.nii.gz"
        return Pattern(self.output, "tool_output").filled(unit) if self.output else None

    @property
    def starts_in_outputs(self) -> bool:
        """A tool that is told where to write keeps its intermediates apart, as in ./work.

        Boutiques has a tool's files in its working folder, unless it is a BIDS App.
        """
        if self.descriptor and self.template.mode != "app":
            return True
        return not self.template.names & set(OUTPUTS)

    @property
    def is_sealed(self) -> bool:
        """Whether its digest covers all that it can read."""
        files = all(mount.source.is_file() and not mount.writable for mount in self.mounts)
        return self.runner.contained and files and not self.settings.network

    def watch(self) -> Watch:
        folders = [m.source for m in self.mounts if m.source.is_dir() and not m.writable]
        command = self._line + "".join(f" '{value}'" for value in self.variables.values())
        return Watch("" if self.runner.contained else command, self._named, folders, [self._top])

    @property
    def _line(self) -> str:
        return self.descriptor.line if self.descriptor else self.template.text

    @cached_property
    def _named(self) -> list[Path]:
        mounts = self.mounts if self.runner.contained else None
        return named_files(self._line, self.variables, mounts)

    @cached_property
    def identity(self) -> Tool:
        settings, contained = self.settings, self.runner.contained
        line, paths = self._line, self._named
        hashes = [(path.name, sha256(path)) for path in paths]
        if behind := code_behind(paths, "" if contained else line):
            hashes.append(("imported code", digest(map(sha256, behind))))
        if self.descriptor:
            hashes.append((self.descriptor.path.name, sha256(self.descriptor.path)))
        # Which GPU a job was dealt says nothing about the tool.
        variables = {k: v for k, v in self.variables.items() if k != "CUDA_VISIBLE_DEVICES"}
        parts = [
            *(self.runner.name, self.template.text, self.output, self._image_digest),
            *(hashes, sorted(variables.items()), bool(settings.gpus)),
            [(str(mount.source), str(mount.target)) for mount in self.mounts],
            *self.channels,
        ]
        return Tool(
            digest=digest([json.dumps(parts)]),
            runner=f"boutiques, {self.runner.name}" if self.descriptor else self.runner.name,
            command=tool_command(self.template.text).encode(errors="replace").decode(),
            preset=self.preset.name if self.preset else None,
            image=self.runner.image,
            image_digest=self._image_digest,
            files=dict(hashes),
            variables=sorted(self.variables),
            gpus=settings.gpus,
            network=settings.network if contained else None,
        )

    def _check_batch(self) -> None:
        names, channels = self.template.names, self.channels
        if channels and "in_dir" not in names:
            raise UsageError("--channels says what {in_dir} holds; use that in --cmd, or drop it")
        if unknown := [name for name in channels if name not in self.files.names]:
            raise UsageError(f"--channels has {unknown[0]}; give {', '.join(self.files.names)}")
        single = names & {"out", "before", "manifest", *self.files.names}
        if self.settings.batch > 1 and (single or not names & {"bids_dir", "in_dir"}):
            raise UsageError(
                "--batch is for a tool that takes a folder and writes one; give --cmd {bids_dir} "
                "or {in_dir}, and {out_dir}" + "".join(f", and no {{{n}}}" for n in sorted(single))
            )
        if self.settings.batch > 1 and self.output and not re.search(r"[*{]", self.output):
            raise UsageError(
                f"with --batch, {self.output} cannot be each case's output; put {{base}} in "
                "--tool-output"
            )

    def _check_mounts(self, layout: Layout) -> None:
        if self.mounts and not self.runner.contained:
            raise UsageError("--mount is for containers; add --docker or --apptainer, or drop it")
        top = layout.top.resolve()
        for mount in self.mounts:
            if top.is_relative_to(mount.source) or mount.source.is_relative_to(top):
                raise UsageError(
                    f"--mount {mount.source} would show the tool the truth in {layout.top}; "
                    "mount only what it needs, from outside that folder"
                )
            if not mount.source.exists():
                raise MissingInputError(f"--mount {mount.source}: no such file or folder")
