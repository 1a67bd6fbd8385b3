"""What the runners of images share."""

from __future__ import annotations

import shlex
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bidsgate.runners.base import INSIDE, Command, Request, Runner, Workspace
from bidsgate.runners.executor import Executor

_TRIAL_SECONDS = 60


class Container(Runner):
    """A command runs in the environment that the image's entry point sets up, if it sets one up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wrapper: Sequence[str] | None = None

    @abstractmethod
    def _inspect(self, request: Request) -> Sequence[str]:
        """Learn, once, what launches need to know of the image. Returns its entry point."""

    @abstractmethod
    def _command(self, request: Request, words: Sequence[str], to_entry_point: bool) -> Command:
        """The process that runs these words in a new container."""

    def command(self, request: Request) -> Command:
        with self._lock:
            if self._wrapper is None:
                entry = self._inspect(request)
                starts = (entry[:n] for n in range(len(entry), 0, -1) if not request.to_entry_point)
                self._wrapper = next((each for each in starts if self._wraps(request, each)), ())
        if request.to_entry_point:
            return self._command(request, shlex.split(request.line), True)
        return self._command(request, [*self._wrapper, request.shell, "-c", request.line], False)

    def _wraps(self, request: Request, start: Sequence[str]) -> bool:
        """Whether the start of an entry point runs the command that follows it."""
        return (
            b"wraps-42" in self._try(request, [*start, "/bin/sh", "-c", "echo wraps-$((6*7))"])[0]
        )

    def _try(self, request: Request, words: Sequence[str]) -> tuple[bytes, Workspace]:
        """What the words print in a container without cases or a network, and its folders."""
        space = Workspace(Path(tempfile.mkdtemp(dir=request.workspace.root)))
        for mount in space.mounts():
            mount.source.mkdir()
        mounts = [replace(mount, writable=False) for mount in request.mounts]
        trial = replace(request, workspace=space, mounts=mounts, network=False)
        with tempfile.TemporaryFile() as printed:
            Executor().run(self._command(trial, words, False), printed, _TRIAL_SECONDS)
            printed.seek(0)
            return printed.read(2**20), space


def container_variables(request: Request, user: str) -> dict[str, str]:
    """With a name for the user, which PyTorch asks for, and caches that can be written."""
    home = Workspace(INSIDE).home
    caches = {"NUMBA_CACHE_DIR": f"{home}/.numba", "MPLCONFIGDIR": f"{home}/.matplotlib"}
    names = dict.fromkeys(("USER", "LOGNAME"), user)
    return request.thread_limits() | caches | names | dict(request.variables)
