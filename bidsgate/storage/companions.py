"""The files that go with a scan's cases unchanged, such as a BOLD run's anatomy and field maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bidsgate.storage.index import visit_of
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of
from bidsgate.storage.sidecars import Sidecars, links
from bidsgate.storage.visits import WITHIN_A_RUN


def companions_of(
    scan: ScanFiles, candidates: Sequence[Path], sidecars: Sidecars
) -> dict[Path, dict[str, Any]]:
    """Of its subject's `candidates`, each with its metadata.

    Those of the scan's own datatype must be of its run. Others come from its visit, or are linked
    to it. Anatomy may come from the nearest visit that has any.
    """
    name = scan.name
    found: dict[Path, dict[str, Any]] = {}
    for datatype in sorted({path.parent.name for path in candidates}):
        paths = [path for path in candidates if path.parent.name == datatype]
        own = [path for path in paths if visit_of(path) == (name.subject, name.session)]
        if datatype == name.datatype:
            own = [path for path in own if base_of(path, *WITHIN_A_RUN) == name.base]
            own = [path for path in own if path not in scan.paths.values()]
        elif datatype == "anat":
            own = own or _nearest_visit(paths, name.session or "")
        else:
            linked = {base_of(path) for path in paths if _serves(sidecars.of(path), scan, path)}
            own = [path for path in paths if path in own or base_of(path) in linked]
        found |= {path: sidecars.of(path) for path in own}
    return found


def _nearest_visit(paths: Sequence[Path], session: str) -> list[Path]:
    sessions = sorted({visit_of(path)[1] or "" for path in paths})
    nearest = max((each for each in sessions if each < session), default=sessions[0])
    return [path for path in paths if (visit_of(path)[1] or "") == nearest]


def _serves(metadata: Mapping[str, Any], scan: ScanFiles, path: Path) -> bool:
    """Whether a field map is meant for a scan. Identifiers such as "b0" recur in every visit."""
    named = {Path(each).name for each in links(metadata, "IntendedFor")}
    sources = {each for own in scan.metadata.values() for each in links(own, "B0FieldSource")}
    without_visit = visit_of(path)[1] is None
    return bool(
        named & {each.name for each in scan.paths.values()}
        or (without_visit and sources & set(links(metadata, "B0FieldIdentifier")))
    )
