"""What became of each graded lesion, and of all of them at other thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.experiments.limits.options import LimitsScoring
from bidsgate.experiments.limits.records import GradedLesion, LimitsScore, OperatingPoint
from bidsgate.imaging.resample import resample_like
from bidsgate.injection.scoring import labels_for, score_case
from bidsgate.metrics.recovery import score_recovery
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.injection import LesionTruth
from bidsgate.storage.segmentations import without_small

_THRESHOLDS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)
_COUNTS = ("requested", "lesions", "detected", "recovered")
_SHARES = ("sensitivity", "recovered_fraction")
_PER_SCAN = ("fp_components_per_scan", "induced_fp_components_per_scan")


def score(context: ScoringContext, scoring: LimitsScoring) -> LimitsScore:
    cases = (case for case in context.record.cases if case.condition != CLEAN)
    return merged([_score_case(context, case, scoring) for case in cases])


def _score_case(context: ScoringContext, case: Case, scoring: LimitsScoring) -> LimitsScore:
    truth = context.truth_record(case.condition, "dseg", LesionTruth)
    found = score_case(context, case, scoring, details=False)
    graded = []
    lesions = {lesion.index: lesion for lesion in truth.lesions}
    plans = dict(enumerate(truth.plan.lesions, 1))  # a lesion's index is its number in the plan
    for outcome in found.per_lesion:
        lesion, plan = lesions[outcome.id], plans[outcome.id]
        own: dict[str, Any] = {
            "contrast": plan.contrasts["FLAIR"],
            "peak_contrast": lesion.peak_contrast,
        }
        graded.append(
            GradedLesion(**dict(outcome) | own, condition=case.condition, index=outcome.id)
        )
    return LimitsScore(
        **{name: getattr(found, name) for name in (*_COUNTS, *_SHARES)},
        cases=1,
        has_flair="FLAIR" in case.images,
        fp_components_per_scan=found.false_positive_components,
        induced_fp_components_per_scan=found.induced_fp_components or 0,
        per_lesion=graded,
        operating_points=_operating_points(context, case, truth, scoring),
    )


def _operating_points(
    context: ScoringContext, case: Case, truth: LesionTruth, scoring: LimitsScoring
) -> list[OperatingPoint]:
    """The result at each threshold, if the output is graded; the twin's gets the same threshold."""
    prediction, clean = context.prediction(case), context.case(CLEAN)
    if scoring.pred_label or not clean or prediction.content == "mask":
        return []
    _, labels = labels_for(context, case, truth, prediction.modality)
    values = resample_like(prediction.values, labels.grid)
    twin = resample_like(context.prediction(clean).values, labels.grid)
    geometry = labels.data, len(truth.lesions), labels.grid.spacing_mm
    points = []
    for threshold in np.multiply(_THRESHOLDS, scoring.full_scale).tolist():
        marks, twins_marks = (
            without_small(each.with_data(each.data >= threshold), scoring.min_mm3)
            for each in (values, twin)
        )
        found = score_recovery(marks.data, *geometry, scoring.fp_margin, twins_marks.data)
        points.append(
            OperatingPoint(
                threshold=threshold,
                sensitivity=float(np.mean(found.covered > 0)),
                recovered_fraction=found.recovered.mean(),
                fp_components_per_scan=found.false.components,
                induced_fp_components_per_scan=found.induced.components if found.induced else 0,
            )
        )
    return points


def merged(parts: Sequence[LimitsScore]) -> LimitsScore:
    """Cases as one scan, or scans as one whole."""

    def rates(records: Sequence[LimitsScore | OperatingPoint]) -> dict[str, Any]:
        weights = {name: [part.lesions for part in parts] for name in _SHARES}
        weights |= {name: [part.cases for part in parts] for name in _PER_SCAN}
        return {name: fmean([getattr(r, name) for r in records], w) for name, w in weights.items()}

    # An output with no value between 0 and 1, such as an empty one, is the same at any threshold.
    swept = max((part.operating_points for part in parts), key=len)
    points = [
        OperatingPoint(
            threshold=point.threshold,
            **rates(
                [part.operating_points[i] if part.operating_points else part for part in parts]
            ),
        )
        for i, point in enumerate(swept)
    ]
    counts: dict[str, Any] = {
        name: sum(getattr(part, name) for part in parts) for name in ("cases", *_COUNTS)
    }
    return LimitsScore(
        **counts,
        **rates(parts),
        has_flair=all(part.has_flair for part in parts),
        per_lesion=[lesion for part in parts for lesion in part.per_lesion],
        operating_points=points,
    )
