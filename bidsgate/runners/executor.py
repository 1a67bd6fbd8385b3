"""Running a command within its time and memory, and measuring it."""

from __future__ import annotations

import json
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from bidsgate.runners.base import Command


@dataclass(frozen=True)
class Outcome:
    """How a command ended. A negative exit code is the signal that ended it."""

    exit_code: int
    seconds: float
    peak_bytes: int | None
    timed_out: bool = False
    out_of_memory: bool = False


class Executor:
    """Runs commands from any number of threads, until it is stopped."""

    def __init__(self, memory_bytes: int | None = None) -> None:
        self.memory_bytes = memory_bytes
        self.stopped = threading.Event()

    def run(self, command: Command, log: IO[bytes], timeout_seconds: float) -> Outcome:
        """Return once the command, and everything that it started, has ended."""
        script = Path(__file__).with_name("supervise.py")
        started = time.monotonic()
        peak, timed_out, too_large = 0, False, False
        with subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(command.grace_seconds), *command.argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=command.folder,
            env=command.environment,
            start_new_session=True,
        ) as process:
            assert process.stdout
            ended = select.poll()
            ended.register(process.stdout)
            pause_ms, next_sample = 50.0, started
            while not (ended.poll(pause_ms) or self.stopped.is_set() or timed_out or too_large):
                pause_ms = min(pause_ms * 1.2, 500)
                timed_out = time.monotonic() - started > timeout_seconds
                if command.report is None and time.monotonic() >= next_sample:
                    before = time.thread_time()
                    peak = max(peak, _memory_bytes(process.pid))
                    # Measuring may take a tenth of a core at first, and then a hundredth.
                    spacing = min(10 * (1 + time.monotonic() - started), 100)
                    next_sample = time.monotonic() + spacing * (time.thread_time() - before)
                    too_large = self.memory_bytes is not None and peak > self.memory_bytes
            printed = process.communicate()[0].split()
        exit_code, largest = map(int, printed or (process.returncode, 0))
        seconds = time.monotonic() - started
        if command.report is None:
            return Outcome(exit_code, seconds, max(peak, largest) or None, timed_out, too_large)
        outcome = Outcome(exit_code, seconds, None, timed_out)
        with suppress(OSError, ValueError):  # the log then says why there is no report
            outcome = replace(outcome, **json.loads(command.report.read_text()))
        return outcome


def _memory_bytes(supervisor: int) -> int:
    """Of all its descendants now, with the pages that they share counted once."""
    import psutil

    sizes = {}
    with suppress(psutil.Error):
        for process in psutil.Process(supervisor).children(recursive=True):
            with suppress(psutil.Error):
                sizes[process] = process.memory_info().rss
    # Shares are slow to count, and do not matter beside one process that has nearly everything.
    if max(sizes.values(), default=0) < 0.95 * sum(sizes.values()):
        for process, resident in sizes.items():
            sizes[process] = 0
            with suppress(psutil.NoSuchProcess):
                try:
                    sizes[process] = getattr(process.memory_full_info(), "pss", resident)
                except psutil.AccessDenied:  # as on macOS, for any process but one's own
                    sizes[process] = resident
    return sum(sizes.values())
