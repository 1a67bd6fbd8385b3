"""How bidsgate runs the tool under test."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bidsgate.errors import UsageError
from bidsgate.settings.base import option
from bidsgate.settings.common import Pipeline, size_in_bytes


@dataclass(frozen=True, kw_only=True)
class ToolSettings(Pipeline):
    """Running the tool"""

    cmd: str | None = option(
        None,
        "the tool's command: per scan with {t1} {flair} {t2} {pd} {t1c} {trace} {adc} {swi} "
        "{t2star} and {out} or {out_dir}, as a BIDS App with {bids_dir} {output_dir}, on a "
        "folder with {in_dir} {out_dir}, or across visits with {before} {after} or {manifest}",
        metavar="TEMPLATE",
    )
    docker: str | None = option(
        None, "run the tool in this image: as a BIDS App, or with --cmd", metavar="IMAGE"
    )
    apptainer: Path | None = option(
        None,
        "run the tool in this image file: as a BIDS App, or with --cmd",
        metavar="SIF",
        aliases=("--singularity",),
    )
    boutiques: Path | None = option(
        None,
        "run the tool that this file describes; --cmd then gives inputs, as id=value",
        metavar="DESCRIPTOR",
    )
    preset: str | None = option(
        None, "a known segmenter, such as samseg, or a preset file of your own", metavar="NAME"
    )
    tool_output: str | None = option(
        None,
        "the file to score, within the tool's output folder (default: {out}, or the one image)",
        metavar="NAME",
    )
    timeout: float = option(
        86400.0,
        "end a launch after this long for each of its cases (default: a day)",
        metavar="SECONDS",
        low=0.001,
        high=10**8,
    )
    tool_version: str | None = option(
        None,
        "your name for this release of the tool: its outputs are reused for as long as you give "
        "the same (default: only those of a sealed image are)",
        metavar="TEXT",
    )
    rerun: bool = option(False, "run the tool again where its output would be reused")
    tool_jobs: int = option(1, "launches to run at once", low=1)
    batch: int = option(
        1, "cases for one launch of a tool that takes {bids_dir} or {in_dir}", metavar="N", low=1
    )
    channels: tuple[str, ...] = option(
        (),
        "the images that the tool reads, as placeholders' names such as t1 flair; {in_dir} holds "
        "them in this order (default: those in --cmd, or else all)",
        metavar="NAME",
    )
    tool_mem: str | None = option(
        None, "end a launch that needs more memory, in MB or with a unit", metavar="SIZE"
    )
    gpus: str | None = option(
        None,
        "GPUs for the tool, which make {device} cuda: all, or their numbers, as 0,1",
        metavar="WHICH",
    )
    mount: tuple[str, ...] = option(
        (),
        "show the tool's container a file or folder, read-only without :rw; may be repeated",
        metavar="PATH[:TARGET[:rw]]",
        repeat=True,
    )
    env: tuple[str, ...] = option(
        (),
        "set or pass on an environment variable; may be repeated",
        metavar="NAME[=VALUE]",
        repeat=True,
    )
    network: bool = option(False, "let the tool's container use the network")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.docker is not None and self.apptainer is not None:
            raise UsageError("--docker and --apptainer exclude each other; give one")
        if self.boutiques is not None and self.preset is not None:
            raise UsageError("--boutiques and --preset exclude each other; give one")
        for name in ("cmd", "docker", "preset", "tool_output", "tool_version"):
            text = getattr(self, name)
            if text is not None and (not text.strip() or "\0" in text):
                raise UsageError(f"--{name.replace('_', '-')} is empty or not text; fill it in")
        if self.gpus is not None and not re.fullmatch(r"all|[\w-]+(,[\w-]+)*", self.gpus):
            raise UsageError(f"--gpus is {self.gpus!r}; give all, or numbers such as 0,1")
        if self.tool_output is not None:
            check_output_name(self.tool_output, "--tool-output")
        self.tool_mem_bytes()

    @property
    def given(self) -> bool:
        """Whether bidsgate is to run the tool."""
        return any((self.cmd, self.docker, self.apptainer, self.boutiques, self.preset))

    def tool_mem_bytes(self) -> int | None:
        return size_in_bytes(self.tool_mem, "--tool-mem")

    def variables(self) -> dict[str, str]:
        """The environment variables to pass, with their values."""
        found = {}
        for text in self.env:
            name, equals, value = text.partition("=")
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
                raise UsageError(f"--env {name!r} is not a variable; give NAME or NAME=VALUE")
            if not equals and name not in os.environ:
                raise UsageError(f"--env {name} is not set here; set it, or give {name}=VALUE")
            found[name] = value if equals else os.environ[name]
        return found


def check_output_name(name: str, origin: str) -> None:
    """Refuse an output name that leaves the launch's folder, or that cannot be filled in."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "**" in name:
        raise UsageError(f"{origin} is {name!r}; give a path within the tool's output folder")
    if set("{}") & set(re.sub(r"\{(base|subject|session)\}", "", name)):
        raise UsageError(f"{origin} is {name!r}; it knows {{base}}, {{subject}} and {{session}}")
