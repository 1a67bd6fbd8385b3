"""Harmless and broken releases of three tools on real scans, and how often `compare` fails each.

Run as `python -m benchmarks.accuracy.releases FOLDER [SET...]`. The folder keeps cases and scores,
so a later run only scores the releases that are new. To score one again, rename it.

To add releases, put a module in `sets` with a list `RELEASES`; `sets/first.py` shows how.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    kind: str
    """`lesions`, `labels` or `volumes`."""
    name: str
    after: Callable
    """From a `tools.Case`: a mask, a label map, or volumes in mm³ by column."""
    cause: str | None = None
    """For a broken release, a pattern that the reasons of `compare` must match."""
    before: Callable | None = None
    """The release that it follows, if not the plain tool."""
    on_one_scan: bool = False
    """Whether it differs on just one scan of a cohort."""
