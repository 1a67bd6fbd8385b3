"""The files that go with a scan's cases unchanged, such as a BOLD run's anatomy and field maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bidsgate.storage.case_names import entities
from bidsgate.storage.index import visit_of
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, suffix_of
from bidsgate.storage.sidecars import Sidecars, links
from bidsgate.storage.visits import WITHIN_A_RUN


def companions_of(
    scan: ScanFiles, candidates: Sequence[Path], sidecars: Sidecars
) -> dict[Path, dict[str, Any]]:
    """Of its subject's `candidates`, each with its metadata.

    Those of the scan's own datatype must be of its run. Others come from its visit, and anatomy
    may come from the nearest visit that has any. Field maps that are linked to the scan come from
    anywhere.
    """
    name = scan.name
    candidates = [path for path in candidates if path not in scan.paths.values()]
    chosen = _field_sources(scan, candidates, sidecars)
    for datatype in sorted({path.parent.name for path in candidates}):
        paths = [path for path in candidates if path.parent.name == datatype]
        own = [path for path in paths if visit_of(path) == (name.subject, name.session)]
        if datatype == name.datatype:
            chosen += [path for path in own if base_of(path, *WITHIN_A_RUN) == name.base]
        elif datatype == "anat":
            chosen += own or _of_nearest_visit(paths, name.session)
        else:
            intended = [path for path in paths if _is_intended_for(sidecars.of(path), scan)]
            chosen += own + _with_magnitudes(intended, paths)
    return {path: sidecars.of(path) for path in candidates if path in chosen}


def place_in_case(scan: ScanFiles, companion: Path) -> tuple[str, str, str]:
    """The datatype, base and suffix that a companion has in a case.

    Another run that serves as a field map goes in as one, or the pipeline would process it too.
    """
    datatype, base, suffix = companion.parent.name, base_of(companion), suffix_of(companion)
    is_a_run = suffix in {suffix_of(path) for path in scan.paths.values()}
    if not is_a_run or base_of(companion, *WITHIN_A_RUN) == scan.name.base:
        return datatype, base, suffix
    named = entities(base)
    others = [key + label for key, label in named.items() if key not in ("sub", "ses", "dir")]
    named["acq"] = "".join(others)
    kept = [f"{key}-{named[key]}" for key in ("sub", "ses", "acq", "dir") if key in named]
    return "fmap", "_".join(kept), "epi"


def missing_field_sources(scan: ScanFiles) -> list[str]:
    """The scan's B0FieldSource values that none of its files has as B0FieldIdentifier."""
    present = [*scan.metadata.values(), *scan.companions.values()]
    identifiers = {each for metadata in present for each in links(metadata, "B0FieldIdentifier")}
    return sorted(_b0_field_sources(scan) - identifiers)


def _b0_field_sources(scan: ScanFiles) -> set[str]:
    return {each for own in scan.metadata.values() for each in links(own, "B0FieldSource")}


def _field_sources(scan: ScanFiles, candidates: Sequence[Path], sidecars: Sidecars) -> list[Path]:
    """The images whose B0FieldIdentifier the scan names, which may be of any datatype or visit.

    Identifiers such as "b0" recur in every visit. So of images whose names differ only in the
    visit, the nearest counts.
    """
    sources = _b0_field_sources(scan)
    if not sources:
        return []
    alike: dict[tuple[str, str], list[Path]] = {}
    for path in [*scan.paths.values(), *candidates]:
        if sources.intersection(links(sidecars.of(path), "B0FieldIdentifier")):
            alike.setdefault((base_of(path, "ses"), suffix_of(path)), []).append(path)
    linked = [p for paths in alike.values() for p in _of_nearest_visit(paths, scan.name.session)]
    field_maps = [path for path in candidates if path.parent.name == "fmap"]
    return linked + _with_magnitudes(linked, field_maps)


def _with_magnitudes(linked: Sequence[Path], field_maps: Sequence[Path]) -> list[Path]:
    """Often only the phase image of a field map has the link."""
    bases = {base_of(path) for path in linked}
    return [path for path in field_maps if base_of(path) in bases]


def _of_nearest_visit(paths: Sequence[Path], session: str | None) -> list[Path]:
    """This visit's; else those of the last one before it; else those of the first."""
    sessions = sorted({visit_of(path)[1] or "" for path in paths})
    nearest = max((each for each in sessions if each <= (session or "")), default=sessions[0])
    return [path for path in paths if (visit_of(path)[1] or "") == nearest]


def _is_intended_for(metadata: Mapping[str, Any], scan: ScanFiles) -> bool:
    named = {Path(each).name for each in links(metadata, "IntendedFor")}
    return any(path.name in named for path in scan.paths.values())
