"""The tool under test, worked out from the options: what to run, where, and what tells it apart."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bidsgate.engine.tool_command import ToolCommand
from bidsgate.errors import BidsgateError, MissingInputError, UsageError
from bidsgate.results.cases import Name, digest
from bidsgate.results.launches import Tool
from bidsgate.results.redact import tool_command
from bidsgate.runners import runner_for
from bidsgate.runners.base import Mount
from bidsgate.runners.identity import MODELS, SCRIPTS, named_files, program_name
from bidsgate.runners.template import OUTPUTS
from bidsgate.settings.inputs import ANATOMICAL
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.files import sha256, stamp
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern

# What {out} stands for if no option or preset names it.
_DEFAULT_OUTPUT = "{base}_mask.nii.gz"
_DEFAULT_OUTPUT_BY_MODE = {"pair": "{base}_change.txt", "series": "{base}_lesions.tsv"}


class ToolUnderTest:
    """Options that make no sense raise at once. A missing input is kept in `problem` instead."""

    def __init__(self, settings: ToolSettings, layout: Layout, extras: Sequence[str] = ()) -> None:
        if not settings.given:
            raise UsageError("no tool to run; give --cmd, --docker, --apptainer or --boutiques")
        self.settings = settings
        self.command = command = ToolCommand(settings, extras)
        self.preset, self.descriptor = command.preset, command.descriptor
        self.template, self.files, self.channels = command.template, command.files, command.channels
        self.runner = runner_for(settings, self.descriptor)
        self.variables = settings.variables()
        self.mounts = [Mount.parse(each) for each in settings.mount]
        self.output = self._output_pattern()
        self._check_mounts(layout)
        self._check_batch()
        self.pipeline: str = settings.pipeline or self.name
        self.problem: BidsgateError | None = None
        self._image_digest = None
        self._stamps: dict[Path, str] = {}
        try:
            if self.descriptor:
                self.descriptor.check()
            self._image_digest = self.runner.image_digest()
        except MissingInputError as error:
            self.problem = error

    def _output_pattern(self) -> str | None:
        """The name of its output: the user's, or else the preset's, or else a default for {out}."""
        output = self.settings.tool_output
        if not output:
            output = self.preset.output if self.preset else None
        if "out" not in self.template.names:
            return output
        if not output:
            return _DEFAULT_OUTPUT_BY_MODE.get(self.template.mode, _DEFAULT_OUTPUT)
        if "*" in output:
            raise UsageError(f"{{out}} cannot stand for {output}; name one file")
        return output

    @property
    def name(self) -> str:
        named = self.preset or self.descriptor
        if named:
            return named.name
        if self.runner.image:
            return re.sub(r"[:@].*|\.(sif|simg|img)$", "", Path(self.runner.image).name) or "tool"
        return program_name(self.template.text)

    def prediction_defaults(self) -> dict[str, Any]:
        """How its output is read, unless the user says otherwise."""
        defaults = self.preset.prediction() if self.preset else {}
        names = self.template.names
        images = [channel for name, channel in self.files.channels.items() if name in names]
        gets_more = names & {"image", "bids_dir", "in_dir", "before", "manifest"}
        if len(images) == 1 and not gets_more:  # so its output is in that image's space
            defaults["pred_space"] = images[0].name
        return defaults

    def with_defaults(self, scoring: Any) -> Any:
        """The scoring options, with the tool's own way of reading where the user has named none."""
        reading = self.prediction_defaults()
        if scoring.pred_label or scoring.threshold is not None:
            reading.pop("pred_label", None)
            reading.pop("threshold", None)
        unset = {key: value for key, value in reading.items() if not getattr(scoring, key)}
        return replace(scoring, **unset)

    def output_name(self, unit: Name) -> str | None:
        """The file to score within a launch's folder, if it is known beforehand."""
        if self.output == _DEFAULT_OUTPUT and unit.datatype != ANATOMICAL.datatype:
            return f"{unit.base}_output.nii.gz"
        if not self.output:
            return None
        return Pattern(self.output, "tool_output").filled(unit)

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

    @property
    def why_unchanged(self) -> str | None:
        """What vouches that every launch with its digest was of the same tool, if anything does."""
        if self.settings.tool_version:
            return "it has the same --tool-version"
        if self.is_sealed:
            return "its image and all that it is given are unchanged"
        return None

    def edited_file(self) -> Path | None:
        """A script or weights that the command names, if it has changed since the start.

        Its other files are left out, since a tool may write to them.
        """
        for path, first_stamp in self._stamps.items():
            if not path.name.lower().endswith(SCRIPTS + MODELS) or stamp(path) == first_stamp:
                continue
            if not path.is_file() or sha256(path) != self._named_files[path]:
                return path
        return None

    @cached_property
    def _named_files(self) -> dict[Path, str]:
        """The files that are words of the command, and their hashes. None is searched for more."""
        line = self.descriptor.line if self.descriptor else self.template.text
        mounts = self.mounts if self.runner.contained else None
        return {path: sha256(path) for path in named_files(line, self.variables, mounts)}

    @cached_property
    def identity(self) -> Tool:
        settings, contained = self.settings, self.runner.contained
        self._stamps = {path: stamp(path) for path in self._named_files}
        hashes = [(path.name, file_hash) for path, file_hash in self._named_files.items()]
        if self.descriptor:
            hashes.append((self.descriptor.path.name, sha256(self.descriptor.path)))
        runner = self.runner.name
        if self.descriptor:
            runner = f"boutiques, {runner}"
        return Tool(
            digest=self._digest(hashes),
            runner=runner,
            command=tool_command(self.template.text).encode(errors="replace").decode(),
            version=settings.tool_version,
            channels=[channel.name for channel in self.command.images_read.channels],
            preset=self.preset.name if self.preset else None,
            image=self.runner.image,
            image_digest=self._image_digest,
            files=dict(hashes),
            variables=sorted(self.variables),
            gpus=settings.gpus,
            network=settings.network if contained else None,
        )

    def _digest(self, file_hashes: list[tuple[str, str]]) -> str:
        """Of all that tells this tool from another. Launches are reused only if it is the same."""
        # Which GPU a job was dealt says nothing about the tool.
        variables = {k: v for k, v in self.variables.items() if k != "CUDA_VISIBLE_DEVICES"}
        parts: list[object] = [
            self.runner.name,
            self.template.text,
            self.output,
            self._image_digest,
            file_hashes,
            sorted(variables.items()),
            bool(self.settings.gpus),
            [(str(mount.source), str(mount.target)) for mount in self.mounts],
            *self.channels,
            *self.command.folder.items(),
        ]
        if self.settings.tool_version:
            parts.append({"version": self.settings.tool_version})
        return digest([json.dumps(parts)])

    def _check_batch(self) -> None:
        if self.settings.batch <= 1:
            return
        names = self.template.names
        of_one_case = names & {"out", "before", "manifest", *self.files.names}
        if of_one_case or not names & {"bids_dir", "in_dir"}:
            message = (
                "--batch is for a tool that takes a folder and writes one; give --cmd {bids_dir} "
                "or {in_dir}, and {out_dir}"
            )
            for name in sorted(of_one_case):
                message += f", and no {{{name}}}"
            raise UsageError(message)
        if self.output and not re.search(r"[*{]", self.output):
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
