"""What commands print besides their results: the log, and what failed."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bidsgate.results.base import Failure

_SHOWN_FAILURES = 20
_REPORTED_PACKAGES = ("bidsgate", "numpy", "scipy", "nibabel", "pydantic")


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar takes it over."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def start_logging(level: int = logging.INFO) -> None:
    log = logging.getLogger("bidsgate")
    log.handlers = [_ToStderr()]
    log.setLevel(level)


def start_verbose_logging() -> None:
    """The log opens with the versions that a report of a fault needs."""
    import platform
    from importlib.metadata import version

    start_logging(logging.DEBUG)
    packages = ", ".join(f"{name} {version(name)}" for name in _REPORTED_PACKAGES)
    logging.getLogger("bidsgate").debug(
        "%s; Python %s on %s", packages, platform.python_version(), platform.platform()
    )


def report(failures: Sequence[Failure]) -> int:
    """Print what failed, and return the exit code: that of the first failure, or 0."""
    for each in failures[:_SHOWN_FAILURES]:
        verb = "refused" if each.stage == "prepare" else "failed"
        print(f"{each.scan} ({each.experiment}) {verb}: {each.reason}", file=sys.stderr)
    if len(failures) > _SHOWN_FAILURES:
        print(f"…and {len(failures) - _SHOWN_FAILURES} more", file=sys.stderr)
    return failures[0].exit_code if failures else 0
