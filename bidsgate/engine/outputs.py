"""Finding the tool's output for each case, and refusing output that belongs to another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from bidsgate.engine.registry import experiment
from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.results.cases import Case, CaseManifest, VisitSet
from bidsgate.storage.case_names import entities
from bidsgate.storage.history import check_made_for
from bidsgate.storage.launches import check_not_stale, launch_output, was_launched
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern, images_below, pick_output

Outputs = dict[str, Path | BidsgateError]
_MOST_KINDS = 8  # of file names, so that the work grows no faster than the cohort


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
    scored: dict[str, tuple[Case, Path]] = {}

    def locate(unit: Case | VisitSet) -> Path | BidsgateError:
        try:
            if pattern and pattern.is_folder and not searched:
                for own in listing.get(unit.subject, []):
                    check_current(layout, own, unit)
                return Path(pattern.text)
            path = file = (
                pattern.find(unit) if pattern else launch_output(layout, pipeline, unit, scoring)
            )
            if searched and isinstance(unit, Case) and scoring.tool_kind != "volumes":
                with suppress(BidsgateError):  # scoring the case reports it
                    file = pick_output(path, scoring, unit.base)
                    scored[unit.base] = unit, file
            if pattern:  # a new log says nothing of the old mask beside it
                check_current(layout, file, unit)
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
    lacking = dict(_stand_ins(scored.values()))
    for path, cases in owners.items():
        for base, outputs in cases.items():
            if len(cases) > 1:
                names = " and ".join(islice(cases, 2))
                outputs[base] = DataError(
                    f"{path} would be the prediction of both {names}; put {{base}} in --pred"
                )
            elif base in lacking:
                outputs[base] = lacking[base]
    return located


def with_tried_cases(
    layout: Layout, pipeline: str, scoring: Any, record: CaseManifest
) -> CaseManifest:
    """The manifest to score. After a search, its cases include the spare ones that were run."""
    search = experiment(record.experiment).maker.search if record.spare_cases else None
    if search is None or not search.wanted(record.settings):
        return record
    if scoring.pred:
        spare = record.model_copy(update={"cases": record.spare_cases})
        (outputs,) = locate_outputs(layout, pipeline, scoring, [spare])
        tried = [case for case in record.spare_cases if isinstance(outputs[case.base], Path)]
    else:
        tried = [case for case in record.spare_cases if was_launched(layout, pipeline, case)]
    return record.model_copy(update={"cases": [*record.cases, *tried]})


def _stand_ins(scored: Collection[tuple[Case, Path]]) -> Iterator[tuple[str, BidsgateError]]:
    """The cases that lack the file which others are scored on, and have one that those pass over.

    A tool that stopped half-way would otherwise be scored on what it wrote first.
    """

    def general(text: object, case: Case) -> str:
        return str(text).replace(case.subject, "\0s").replace(case.session or "\0v", "\0v")

    def of(name: str, case: Case) -> Path:
        return Path(name.replace("\0s", case.subject).replace("\0v", case.session or ""))

    kinds = [(general(case.base, case), general(file, case)) for case, file in scored]
    examples = {kind: case for kind, (case, _) in zip(kinds, scored, strict=True)}
    usual = [kind for kind, _ in Counter(kinds).most_common(_MOST_KINDS)]
    for (base, own), (case, file) in zip(kinds, scored, strict=True):
        for other in (name for alike, name in usual if alike == base and name != own):
            if of(own, examples[base, other]).exists() and not of(other, case).exists():
                yield (
                    case.base,
                    MissingInputError(
                        f"{of(other, case)} does not exist, and {file.name} is not what the other "
                        "cases are scored on; run the tool on this case again"
                    ),
                )


def check_current(layout: Layout, path: Path, unit: Case | VisitSet) -> None:
    """Refuse an output that the user names, if it was made for other cases or by another tool."""
    check_not_stale(layout, path, unit)
    check_made_for(layout, path, unit)
