"""The figures of a series of visits. All are of the last visit against the first."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from bidsgate.experiments.longitudinal.records import FATES, MISSED, LesionCall, SeriesScore
from bidsgate.experiments.longitudinal.tally import NO_LESION, NO_VOLUMES, balanced_accuracy
from bidsgate.stats import pooled
from bidsgate.stats.figures import Figure, Plot, Relative, Results
from bidsgate.stats.observations import ScanValues

_SIGNED_ERRORS = Plot(
    "Signed error in a lesion's change",
    "Each point is the mean of one scan's lesions. Below 0, the tool finds too little growth or "
    "too much shrinkage.",
    "measured less true change, percentage points",
)


def _last_calls(score: SeriesScore, fate: str | None = None) -> list[LesionCall]:
    calls = [call for call in score.per_lesion if call.visit == score.last_visit]
    return [call for call in calls if fate in (None, call.fate)]


def _abs_errors(score: SeriesScore) -> ScanValues:
    """By lesion, so that in a comparison a tool gains nothing by missing the hard ones."""
    measured = [call for call in _last_calls(score) if call.change_error_pct is not None]
    return {call.lesion: abs(call.change_error_pct or 0) for call in measured}


def _balanced_accuracy(results: Results) -> pooled.Estimate:
    calls, subjects = [], []
    for result in results:
        for call in _last_calls(result.score):
            calls.append(call)
            subjects.append(result.subject)
    return pooled.statistic(balanced_accuracy, calls, subjects, 0, 1, why=NO_LESION)


def _of_fate(fate: str) -> Iterator[Figure]:
    shared: dict[str, Any] = {"group": ("by_fate", fate), "short_label": fate, "column": False}
    # Most lesions are stable, so to call them all so may raise the share of correct calls.
    yield Figure(
        "correct_fraction",
        f"Called correctly: {fate} lesions",
        lambda score: {call.lesion: call.correct for call in _last_calls(score, fate)},
        better="higher",
        pooling="proportion",
        percent=True,
        matters=0.1,
        worse=f"Calls fewer {fate} lesions correctly.",
        undefined=NO_LESION,
        counts=("correct", "lesions"),
        plot=Plot("Called correctly, by true fate"),
        **shared,
    )
    yield Figure(
        "change_error_pct_mean",
        f"Signed error: {fate} lesions",
        lambda score: {call.lesion: call.change_error_pct for call in _last_calls(score, fate)},
        unit="points",
        better=0,
        low=-math.inf,
        undefined=NO_VOLUMES,
        plot=_SIGNED_ERRORS,
        **shared,
    )
    yield Figure(
        "missed",
        f"Without a call: {fate} lesions",
        lambda score: sum(call.call == MISSED for call in _last_calls(score, fate)),
        better="lower",
        pooling="total",
        plot=None,
        **shared,
    )


CORRECT = Figure(
    "correct_fraction",
    "Fates called correctly",
    lambda score: {call.lesion: call.correct for call in _last_calls(score)},
    better="higher",
    pooling="proportion",
    percent=True,
    matters=0.05,
    main=True,
    worse="Calls fewer lesions' fates correctly.",
    undefined=NO_LESION,
    counts=("correct", "lesions"),
    plot=None,
)
BALANCED_ACCURACY = Figure(
    "balanced_accuracy",
    "Balanced accuracy",
    lambda score: score.balanced_accuracy,
    better="higher",
    high=1,
    percent=True,
    estimate=_balanced_accuracy,
    plot=None,
)
FALSE_NEW = Figure(
    "false_new_per_series",
    "False calls of a new lesion",
    lambda score: score.false_new,
    better="lower",
    pooling="rate",
    matters=Relative(0.25, least=2),
    worse="Calls more lesions new where there is none.",
    plot=None,
)
CHANGE_ERROR = Figure(
    "abs_change_error_pct_mean",
    "Error in a lesion's change",
    _abs_errors,
    unit="points",
    better="lower",
    matters=Relative(0.25, least=3),
    worse="Measures the change of lesions' volumes less well.",
    undefined=NO_VOLUMES,
    per_lesion=True,
    plot=None,
)

FIGURES = [
    CORRECT,
    BALANCED_ACCURACY,
    *(figure for fate in FATES for figure in _of_fate(fate)),
    Figure(
        "missed",
        "Lesions without a call",
        lambda score: score.missed,
        better="lower",
        pooling="total",
        plot=None,
    ),
    FALSE_NEW,
    Figure(
        "false_lesions_per_series",
        "False calls of any fate",
        lambda score: score.false_lesions,
        better="lower",
        pooling="rate",
        matters=Relative(0.25, least=2),
        worse="Calls more lesions where there is none.",
        plot=None,
    ),
    CHANGE_ERROR,
    Figure(
        "disturbed",
        "Lesions inside another's deformation",
        lambda score: score.disturbed,
        pooling="total",
        shown=False,
    ),
    Figure(
        "too_small",
        "Lesions too small to score",
        lambda score: score.too_small,
        pooling="total",
        shown=False,
    ),
]
