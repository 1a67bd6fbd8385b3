"""When each case had which content, to tell the predictions that were made for other cases.

A prediction that a user made says nothing of its case, but it has a time.
"""

from __future__ import annotations

from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.results.cases import CLEAN, Case, VisitSet
from bidsgate.storage.files import file_stem, write_text
from bidsgate.storage.layout import Layout

_SECOND = 10**9
_LOGS = (".log", ".out", ".err")


def _path(layout: Layout, case: Case) -> Path:
    return layout.private / "replaced" / file_stem(case.base)


def _periods(layout: Layout, case: Case) -> list[tuple[int, str]]:
    """Since when, in nanoseconds, the case had each digest. An empty file is as old as its case."""
    path = _path(layout, case)
    if not path.exists():
        return []
    lines = [line.split() for line in path.read_text().splitlines()]
    return [(int(t), digest) for t, digest in lines] or [(path.stat().st_mtime_ns, case.digest)]


def note_made(layout: Layout, case: Case, before: Case | None, now_ns: int) -> None:
    periods = _periods(layout, before or case)
    if before and not periods:
        periods = [(0, before.digest)]
    if periods and periods[-1][1] == case.digest:
        return
    # The first twin is the source itself, on which the tool may have been run long ago.
    periods.append((0 if case.condition == CLEAN and not periods else now_ns, case.digest))
    write_text(_path(layout, case), "".join(f"{since} {digest}\n" for since, digest in periods))


def check_made_for(layout: Layout, path: Path, unit: Case | VisitSet) -> None:
    """Refuse a file or folder that was written while the case was another, or did not exist."""
    files = [each for each in (path.rglob("*") if path.is_dir() else [path]) if each.is_file()]
    files = [each for each in files if each.suffix not in _LOGS] or files
    # A new link to an old file is old, but git-annex keeps one file for all that are alike.
    times = [
        (each.lstat() if "annex" in each.resolve().parts else each.stat()).st_mtime_ns
        for each in files
    ]
    if not times:
        return
    written = max(times)
    if written % _SECOND == 0:
        written += _SECOND - 1  # archives and some file systems keep whole seconds only
    for case in unit.cases if isinstance(unit, VisitSet) else [unit]:
        periods = _periods(layout, case)
        then = next((digest for since, digest in reversed(periods) if since <= written), None)
        if periods and then != case.digest:
            raise DataError(
                f"{path}: is older than the case {case.base} as it is now, so it was made for "
                "another; run the tool again"
            )
