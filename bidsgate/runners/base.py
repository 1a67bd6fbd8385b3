"""What a runner is. It describes a launch; the executor carries it out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from bidsgate.errors import UsageError

INSIDE = Path("/bidsgate")
"""Where a container sees its launch's folders."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False

    @classmethod
    def parse(cls, text: str) -> Mount:
        """From `PATH[:TARGET[:rw]]`."""
        parts = text.split(":")
        mode = parts.pop() if len(parts) > 1 and parts[-1] in ("ro", "rw") else "ro"
        if len(parts) > 2 or not all(parts) or "\0" in text:
            raise UsageError(f"--mount is {text!r}; give PATH, PATH:TARGET or PATH:TARGET:rw")
        source = Path(parts[0]).expanduser().absolute()
        target = Path(parts[1]) if len(parts) > 1 else source
        if not target.is_absolute() or target.is_relative_to(INSIDE) or not target.name:
            raise UsageError(f"--mount {text}: give an absolute target outside {INSIDE}")
        return cls(source.resolve(), target, mode == "rw")


@dataclass(frozen=True)
class Workspace:
    """A launch's private folders."""

    root: Path

    @property
    def inputs(self) -> Path:
        return self.root / "bids"

    @property
    def outputs(self) -> Path:
        return self.root / "out"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def scratch(self) -> Path:
        """A working folder that is not kept."""
        return self.root / "work"

    def mounts(self) -> list[Mount]:
        return [
            Mount(folder, INSIDE / folder.name, writable=folder != self.inputs)
            for folder in (self.inputs, self.outputs, self.home, self.scratch)
        ]


@dataclass(frozen=True)
class Request:
    """One launch. `line` is a shell command or, with `to_entry_point`, an image's arguments."""

    line: str
    workspace: Workspace
    threads: int
    to_entry_point: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    gpus: str | None = None
    network: bool = False
    memory_bytes: int | None = None
    shell: str = "/bin/sh"
    start_in_outputs: bool = False
    """Whether its working folder is kept, for a tool that is not told where to write."""
    start_in_workspace: bool = False
    """Whether it needs our working folder, and not the user's or its image's."""

    def folder(self, seen_as: Workspace) -> Path:
        return seen_as.outputs if self.start_in_outputs else seen_as.scratch

    def thread_limits(self) -> dict[str, str]:
        """Left alone, most libraries take every core of the machine, whatever the quota."""
        names = ("OMP", "MKL", "OPENBLAS", "NUMBA")
        limits = [f"{name}_NUM_THREADS" for name in names]
        limits += ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "nnUNet_def_n_proc"]
        return dict.fromkeys(limits, str(self.threads))


@dataclass(frozen=True)
class Command:
    """A process to start. It must clean up after itself within `grace_seconds` of SIGTERM."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    folder: Path | None = None
    grace_seconds: float = 2.0
    report: Path | None = None
    """Where it writes fields of `Outcome` as JSON, if the tool is not one of its descendants."""


class Runner(ABC):
    """A way to start a command."""

    name: ClassVar[str]
    contained: ClassVar[bool] = True
    image: str | None = None
    """The image's name, without a folder."""

    def image_digest(self) -> str | None:
        """What the image holds; raises `MissingInputError` without it or its engine."""
        return None

    @abstractmethod
    def command(self, request: Request) -> Command:
        """The process that carries out a request."""
