"""The tool under test, worked out from the options: what to run, where, and what tells it apart."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from bidsgate.errors import BidsgateError, MissingInputError, UsageError
from bidsgate.results.cases import Name, digest
from bidsgate.results.launches import Tool
from bidsgate.results.redact import command_without_paths, without_paths
from bidsgate.runners import runner_for
from bidsgate.runners.base import Mount
from bidsgate.runners.boutiques import Descriptor
from bidsgate.runners.identity import named_files, program_name
from bidsgate.runners.python_code import code_behind
from bidsgate.runners.template import Template
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.files import sha256
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern
from bidsgate.storage.presets import read_preset
from bidsgate.storage.records import read_json

_BIDS_APP = "{bids_dir} {output_dir} participant"
_OUT = {"pair": "{base}_change.txt", "series": "{base}_lesions.tsv"}


class ToolUnderTest:
    """Raises at once for options that make no sense. What is only missing is its `problem`."""

    def __init__(self, settings: ToolSettings, layout: Layout) -> None:
        if not settings.given:
            raise UsageError("no tool to run; give --cmd, --docker, --apptainer or --boutiques")
        self.settings = settings
        self.preset = read_preset(settings.preset) if settings.preset else None
        text = settings.cmd or (self.preset.command if self.preset else None)
        path = settings.boutiques
        self.descriptor = Descriptor(path, read_json(path), text) if path else None
        self.template = (
            self.descriptor.template if self.descriptor else Template.parse(text or _BIDS_APP)
        )
        self.runner = runner_for(settings, self.descriptor)
        self.variables = settings.variables()
        self.mounts = [Mount.parse(each) for each in settings.mount]
        self.output = settings.tool_output or (self.preset.output if self.preset else None)
        if "out" in self.template.names:
            self.output = self.output or _OUT.get(self.template.mode, "{base}_mask.nii.gz")
            if "*" in self.output:
                raise UsageError(f"{{out}} cannot stand for {self.output}; name one file")
        self._check_mounts(layout)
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
        return Pattern(self.output, "tool_output").filled(unit) if self.output else None

    @cached_property
    def identity(self) -> Tool:
        settings, contained = self.settings, self.runner.contained
        line = self.descriptor.line if self.descriptor else self.template.text
        paths = named_files(line, self.variables, self.mounts if contained else None)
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
        ]
        return Tool(
            digest=digest([json.dumps(parts)]),
            runner=f"boutiques, {self.runner.name}" if self.descriptor else self.runner.name,
            command=self.shown(self.template.text, command_without_paths),
            preset=self.preset.name if self.preset else None,
            image=self.runner.image,
            image_digest=self._image_digest,
            files=dict(hashes),
            variables=sorted(self.variables),
            gpus=settings.gpus,
            network=settings.network if contained else None,
        )

    def shown(self, text: str, cut: Callable[[str], str] = without_paths) -> str:
        """Text that is fit for a card: without absolute paths, or the variables' values."""
        for name, value in sorted(self.variables.items(), key=lambda each: -len(each[1])):
            if len(value) > 3:  # a 0 or a 1 is no secret, and stands in much else
                text = text.replace(value, f"${name}")
        return cut(text).encode(errors="replace").decode()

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
