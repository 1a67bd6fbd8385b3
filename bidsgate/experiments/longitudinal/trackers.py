"""A tracker's output, in whichever form, as claims about the true lesions."""

from __future__ import annotations

from collections import Counter
from typing import Literal

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.outputs import check_current
from bidsgate.errors import DataError, MissingInputError
from bidsgate.experiments.longitudinal import tracker_outputs
from bidsgate.experiments.longitudinal.bodies import bodies_of
from bidsgate.experiments.longitudinal.masks import claims_from_masks
from bidsgate.experiments.longitudinal.options import SeriesScoring
from bidsgate.experiments.longitudinal.sites import Claim, Sites
from bidsgate.experiments.longitudinal.tally import change_pct
from bidsgate.imaging import Array
from bidsgate.storage.files import require_file
from bidsgate.storage.images import strip_extension
from bidsgate.storage.tables import index_rows

Form = Literal["masks", "calls", "lesiontrack"]
Claims = dict[int, list[Claim]]
"""By the follow-up's place in the series."""


def read_claims(
    context: ScoringContext, scoring: SeriesScoring, sites: Sites
) -> tuple[Form, Claims]:
    (series,) = context.record.visit_sets
    visits = [visit.name for visit in sites.truth.visits]
    path = context.inputs.get("calls")
    if path:
        check_current(context.layout, path, series)
    elif all(map(context.has_output, series.cases)) or not context.has_output(series):
        launched = not scoring.pred and not isinstance(
            context.outputs[series.base], MissingInputError
        )
        if launched and not any(map(context.has_output, series.cases)):
            context.output(series)  # raises why the launch on the whole series failed
        return "masks", claims_from_masks(
            map(context.prediction, series.cases), sites, scoring.band
        )
    path = path or context.output(series)

    if path.name == tracker_outputs.TRACKING:
        path = path.parent
    if path.is_dir():
        folder = tracker_outputs.Lesiontrack.find(path, series.subject)
        if folder:
            return "lesiontrack", _from_lesiontrack(folder, visits, sites)
        images = tracker_outputs.visit_images(path, visits, series.subject)
        if images:
            predictions = map(context.prediction, series.cases, images)
            return "masks", claims_from_masks(predictions, sites, scoring.band)
        path = tracker_outputs.table_in(path, series.subject)
    if strip_extension(require_file(path).name) is not None:
        raise DataError(
            f"{path}: is one image, and the series has {len(visits)} visits; give one for each, "
            "as with {session} in --pred"
        )
    subjects = [series.subject, series.base, context.record.base]
    return "calls", _from_table(tracker_outputs.read_calls(path, visits, subjects), sites)


def _from_table(rows: list[tracker_outputs.TableCall], sites: Sites) -> Claims:
    by_line = {each.row.line: each for each in rows}

    def place(line: int) -> tuple[object, ...]:
        each = by_line[line]
        where = [each.lesion] if each.position_mm is None else each.position_mm
        return (each.visit, *where)

    index_rows((each.row for each in rows), lambda row: place(row.line))
    known = {lesion.index for lesion in sites.truth.lesions}
    claims: Claims = {}
    for each in rows:
        index, points_mm = each.lesion, None
        if each.position_mm is not None:
            index = sites.at(each.space, each.position_mm)
            points_mm = sites.carried(each.position_mm[None], each.space, each.visit)
        elif index not in known:
            raise each.row.error(
                f"the truth has no lesion {index}; a tracker's own numbers say nothing, so give "
                "x_mm, y_mm and z_mm"
            )
        volume_mm3 = _larger(each)
        change = each.change_pct
        if change is None:
            change = change_pct(each.before_mm3, each.after_mm3)
        lesions = {} if index is None else {index: volume_mm3 or 0.0}
        claim = Claim(each.call, lesions, points_mm, volume_mm3, change)
        claims.setdefault(each.visit, []).append(claim)
    return claims


def _from_lesiontrack(
    folder: tracker_outputs.Lesiontrack, visits: list[str], sites: Sites
) -> Claims:
    groups = folder.groups(visits)
    if not groups:
        return {}
    numbers = sorted({0, *(group.visit for group in groups)})
    components: dict[int, dict[int, Array]] = {}
    for number in numbers:
        labels = folder.labels(visits[number] if number else None, visits[numbers[-1]])
        components[number] = {
            body.index: sites.carried(body.points_mm, 0, number) for body in bodies_of(labels)
        }
    claims: Claims = {}
    for group in groups:
        lesions: Counter[int] = Counter()
        parts = []
        for number, names in ((0, group.before), (group.visit, group.after)):
            for name in names:
                if name not in components[number]:
                    raise group.row.error(
                        f"the label map of {visits[number]} has no {name}; give one run's output"
                    )
                touched, outlined = sites.under(number, components[number][name])
                if outlined:
                    lesions.update(touched)
                parts.append(sites.carried(components[number][name], number, group.visit))
        claims.setdefault(group.visit, []).append(
            Claim(
                group.call,
                dict(lesions),
                np.concatenate(parts) if parts else None,
                _larger(group),
                change_pct(group.before_mm3, group.after_mm3),
            )
        )
    return claims


def _larger(row: tracker_outputs.CallRow) -> float | None:
    return max((each for each in (row.before_mm3, row.after_mm3) if each is not None), default=None)
