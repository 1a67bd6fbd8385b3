"""A script that runs a command and leaves none of its processes behind.

Arguments: the seconds between SIGTERM and SIGKILL, then the command. It ends the command when its
own standard input closes, which also happens when bidsgate is killed. The command writes to its
standard error; on its standard output it prints the exit code and the largest resident set.

Being small, it also keeps bidsgate's memory out of that figure: a child inherits its parent's.
"""

import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36


def descendants() -> list[int]:
    """On Linux, also those that left the process group or whose parent has gone."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():  # noqa: PTH208
        try:
            with open(f"/proc/{int(name)}/stat", "rb") as file:  # noqa: PTH123
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, ValueError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = [os.getpid()]
    for process in found:
        found += children.get(process, [])
    return found[1:]


class Family:
    """A command and all that it starts."""

    def __init__(self, argv: list[str]) -> None:
        self.exit_code: int | None = None
        self.peak_bytes = 0
        self.leader = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, 2, 1),
            ],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )

    def reap(self) -> bool:
        """Collect those that have ended, and say whether any are left."""
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                unit = 1 if sys.platform == "darwin" else 1024
                self.peak_bytes = max(self.peak_bytes, ended[2].ru_maxrss * unit)
                if ended[0] == self.leader:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def send(self, number: int) -> None:
        for target in descendants() or [-self.leader]:
            try:  # noqa: SIM105 (contextlib takes longer to import than all the rest)
                os.kill(target, number)
            except OSError:
                pass

    def end(self, grace_seconds: float) -> None:
        deadline = time.monotonic() + grace_seconds
        if self.reap() or sys.platform != "linux":
            self.send(signal.SIGTERM)
        while self.reap() and time.monotonic() < deadline + 10:
            if time.monotonic() > deadline:
                self.send(signal.SIGKILL)
            time.sleep(0.01)


def main() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        family = Family(sys.argv[2:])
    except OSError as error:
        print(f"{sys.argv[2]}: {error.strerror}", file=sys.stderr)
        print(127, 0)
        return
    while family.reap() and family.exit_code is None:
        if 0 in select.select([0, signals], [], [])[0]:
            break
        if set(os.read(signals, 256)) != {signal.SIGCHLD}:
            break
    # A tool that answers SIGTERM by exiting with 0 has not finished.
    exit_code = -signal.SIGTERM if family.exit_code is None else family.exit_code
    family.end(float(sys.argv[1]))
    print(exit_code, family.peak_bytes)


if __name__ == "__main__":
    main()
