"""Finding the tool's output for each case, and refusing output that belongs to another."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bidsgate.errors import BidsgateError, DataError
from bidsgate.results.cases import Case, CaseManifest, VisitSet
from bidsgate.storage.case_store import replacement_mark
from bidsgate.storage.launches import check_not_stale, launch_output
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern

Outputs = dict[str, Path | BidsgateError]


def locate_outputs(
    layout: Layout, pipeline: str, pred: str | None, records: Sequence[CaseManifest]
) -> list[Outputs]:
    """For each record, its cases' and visit sets' outputs by base name, or why there is none."""
    pattern = Pattern(pred, "pred") if pred else None

    def locate(unit: Case | VisitSet) -> Path | BidsgateError:
        try:
            if pattern is None:
                return launch_output(layout, pipeline, unit)
            path = pattern.find(unit)
            check_not_stale(layout, path, unit)
            check_newer_than_case(layout, path, unit)
            return path
        except BidsgateError as error:
            return error.with_traceback(None)

    located = []
    owners: dict[Path, dict[str, Outputs]] = {}
    for record in records:
        outputs: Outputs = {case.base: locate(case) for case in record.cases}
        for base, path in outputs.items():
            if isinstance(path, Path):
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


def check_newer_than_case(layout: Layout, path: Path, unit: Case | VisitSet) -> None:
    for case in unit.cases if isinstance(unit, VisitSet) else [unit]:
        mark = replacement_mark(layout, case)
        if mark.exists() and path.exists():
            files = [path, *path.rglob("*")] if path.is_dir() else [path]
            if (
                max(file.stat().st_mtime_ns for file in files if file.exists())
                < mark.stat().st_mtime_ns
            ):
                raise DataError(
                    f"{path}: is older than the case {case.base}, which --overwrite replaced; "
                    "run the tool again"
                )
