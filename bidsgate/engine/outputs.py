"""Finding the tool's output for each case, and refusing output that belongs to another."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsgate.errors import BidsgateError, DataError
from bidsgate.results.cases import Case, CaseManifest, VisitSet
from bidsgate.storage.history import check_made_for
from bidsgate.storage.launches import check_not_stale, launch_output
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern, entities, images_below

Outputs = dict[str, Path | BidsgateError]


def locate_outputs(
    layout: Layout,
    pipeline: str,
    scoring: Any,
    records: Sequence[CaseManifest],
    searched: bool = True,
) -> list[Outputs]:
    """For each record, its cases' and visit sets' outputs by base name, or why there is none.

    Unless `searched`, a folder is passed on whole, for an experiment that finds its own files.
    """
    pattern = Pattern(scoring.pred, "pred", scoring) if scoring.pred else None

    listing: dict[str, list[Path]] = {}
    if pattern and pattern.is_folder and not searched:
        for image in images_below(Path(pattern.text)):
            subject = entities(image.relative_to(pattern.text).as_posix()).get("sub")
            listing.setdefault(f"sub-{subject}", []).append(image)

    def locate(unit: Case | VisitSet) -> Path | BidsgateError:
        try:
            if pattern is None:
                return launch_output(layout, pipeline, unit, scoring)
            if pattern.is_folder and not searched:
                for own in listing.get(unit.subject, []):
                    check_current(layout, own, unit)
                return Path(pattern.text)
            path = pattern.find(unit)
            check_current(layout, path, unit)
            return path
        except BidsgateError as error:
            return error.with_traceback(None)

    located = []
    owners: dict[Path, dict[str, Outputs]] = {}
    for record in records:
        outputs: Outputs = {case.base: locate(case) for case in record.cases}
        for base, path in outputs.items():
            if isinstance(path, Path) and (searched or not (pattern and pattern.is_folder)):
                owners.setdefault(path, {})[base] = outputs
        for visits in record.visit_sets:
            if not isinstance(outputs.get(visits.base), Path):
                found = locate(visits)
                if isinstance(found, Path) or visits.base not in outputs:
                    outputs[visits.base] = found
        located.append(outputs)
    for path, cases in owners.items():
        if len(cases) > 1:
            names = " and ".join(list(cases)[:2])
            for base, outputs in cases.items():
                outputs[base] = DataError(
                    f"{path} would be the prediction of both {names}; put {{base}} in --pred"
                )
    return located


def check_current(layout: Layout, path: Path, unit: Case | VisitSet) -> None:
    """Refuse an output that the user names, if it was made for other cases or by another tool."""
    check_not_stale(layout, path, unit)
    check_made_for(layout, path, unit)


check_newer_than_case = check_made_for
