"""The figures of robustness. Those without values come from `degradation.summarise`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

from bidsgate.experiments.robustness.degradation import scan_means
from bidsgate.experiments.robustness.options import CORRUPTIONS
from bidsgate.experiments.robustness.records import RobustnessScore
from bidsgate.stats.figures import Figure, PerGroup, Relative, Results
from bidsgate.stats.observations import ScanValues, Weighted


def in_words(corruption: str) -> str:
    """A corruption's name, for the middle of a sentence."""
    return CORRUPTIONS.get(corruption, corruption).lower().replace("rician", "Rician")


def _clean_dice(results: Results) -> list[ScanValues]:
    """Each subject weighs the same, as in the weighted means."""
    scans = Counter(result.subject for result in results)
    values: list[ScanValues] = []
    for result in results:
        dice = result.score.cases[0].dice
        if dice is None or result.score.truth == "consistency":
            values.append(None)
        else:
            values.append(Weighted(dice, 1 / scans[result.subject]))
    return values


def _under_a_budget(results: Results) -> bool:
    """Whether any scan lacks a case of its suite."""
    scores = (result.score for result in results)
    return any(len(score.cases[1:]) < sum(map(len, score.suite.values())) for score in scores)


def _empty_outputs(score: RobustnessScore) -> int:
    return sum(case.outcome == "null" and case.truth_mm3 > 0 for case in score.cases)


def _tried(results: Results) -> dict[str, str]:
    names = (case.corruption for result in results for case in result.score.cases[1:])
    return {name: in_words(name) for name in dict.fromkeys(names)}


def _under_one_corruption(corruption: str, words: str) -> Iterator[Figure]:
    """A fault under one corruption hardly shows in the mean over all."""
    yield Figure(
        DICE.key,
        f"Weighted Dice under {words}",
        cohort_values=partial(scan_means, "dice", only=corruption),
        include_estimates=_under_a_budget,
        better="higher",
        high=1,
        matters=0.05,
        worse=f"Does worse under {words}.",
        group=("by_corruption", corruption),
        shown=False,
    )
    yield Figure(
        VOLUME_CHANGE.key,
        f"Volume change under {words}",
        cohort_values=partial(scan_means, "volume", only=corruption),
        include_estimates=_under_a_budget,
        unit="%",
        better="lower",
        matters=Relative(0.25, least=2),
        worse=f"Changes its volumes more under {words}.",
        group=("by_corruption", corruption),
        shown=False,
    )


DICE = Figure(
    "dice_weighted_mean",
    "Weighted Dice",
    cohort_values=partial(scan_means, "dice"),
    include_estimates=_under_a_budget,
    better="higher",
    high=1,
    matters=0.02,
    main=True,
    worse="Does worse on corrupted scans.",
)
VOLUME_CHANGE = Figure(
    "abs_volume_change_pct_weighted_mean",
    "Volume change under corruption",
    cohort_values=partial(scan_means, "volume"),
    include_estimates=_under_a_budget,
    unit="%",
    better="lower",
    matters=Relative(0.5, least=0.5),
    main=True,
    worse="Changes its volumes more on corrupted scans.",
)
HD95 = Figure(
    "hd95_weighted_mean_mm",
    "Weighted HD95",
    cohort_values=partial(scan_means, "hd95"),
    include_estimates=_under_a_budget,
    unit="mm",
    better="lower",
    matters=Relative(0.5, least=5),
    worse="Strays farther from the truth on corrupted scans.",
    plot=None,
)
DICE_LOST = Figure("dice_degradation", "Dice lost", better="lower", low=-1, high=1, plot=None)
LARGEST_VOLUME_CHANGE = Figure(
    "volume_change_pct", "Largest volume change", unit="%", better=0, low=-math.inf, plot=None
)
EMPTY = Figure(
    "null_predictions", "Empty outputs", _empty_outputs, better="lower", pooling="total", plot=None
)
FAILED = Figure(
    "failed_cases",
    "Unusable outputs",
    lambda score: sum(case.outcome == "failed" for case in score.cases),
    better="lower",
    pooling="total",
    plot=None,
)

FIGURES: list[Figure | PerGroup] = [
    Figure(
        "dice",
        "Dice before corruption",
        cohort_values=_clean_dice,
        better="higher",
        high=1,
        group=("clean",),
        plot=None,
    ),
    DICE,
    DICE_LOST,
    VOLUME_CHANGE,
    LARGEST_VOLUME_CHANGE,
    HD95,
    EMPTY,
    FAILED,
    Figure("breaks_at", "First severity that breaks it", better="higher", plot=None),
    Figure("holds_to", "Highest severity withstood", better="higher", plot=None),
    PerGroup(_tried, _under_one_corruption),
]
