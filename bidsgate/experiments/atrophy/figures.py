"""The figures of atrophy. Unless one names a condition, it is of the largest change made."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bidsgate.experiments.atrophy.records import (
    NEAR_ZERO,
    NO_OUTLINE,
    AtrophyScore,
    PairChange,
    StructureChange,
)
from bidsgate.results.structures import LARGE_MM3
from bidsgate.stats.figures import Figure, PerGroup, Plot, Relative, Results
from bidsgate.stats.observations import ScanValues
from bidsgate.stats.pooled import Estimate

NO_FLOOR = "needs unchanged pairs; give several factors, or --unchanged"

_NO_RESPONSE = "the measured change does not follow the true one"
_LEAST_SLOPE = 0.01
_CHANGES = Plot("Volume change in each scan", "At the largest change that was made.")

Changes = Callable[[Results], Sequence[Any]]
"""From the results, each scan's `PairChange` or `StructureChange`; None if it has none."""


def _pair_of(score: AtrophyScore, condition: str) -> PairChange | None:
    return next((pair for pair in score.pairs if pair.condition == condition), None)


def _largest_pairs(results: Results) -> list[PairChange | None]:
    """A scan whose largest change failed has none: a smaller one would have a smaller error."""
    pairs = [pair for result in results for pair in result.score.pairs]
    largest = max(pairs, key=lambda pair: abs(pair.factor - 1)).condition
    return [_pair_of(result.score, largest) for result in results]


def structure_changes(results: Results, label: str) -> list[StructureChange | None]:
    """Each scan's change of one structure, at the largest change."""
    changes = []
    for pair in _largest_pairs(results):
        structures = pair.structures if pair else []
        changes.append(next((each for each in structures if str(each.label) == label), None))
    return changes


def _abs_error(change: PairChange | StructureChange) -> float | None:
    return None if change.error_pct is None else abs(change.error_pct)


def _means(changes: Changes) -> tuple[Figure, Figure, Figure, Figure]:
    """The true change, the measured one, the error and the recovery."""

    def why(results: Results) -> str:
        first = next(change for change in changes(results) if change)
        return NO_OUTLINE if first.error_pct is None else NEAR_ZERO

    def mean(key: str, label: str, value: Callable[[Any], float | None], **more: Any) -> Figure:
        def cohort_values(results: Results) -> list[ScanValues]:
            return [value(change) if change else None for change in changes(results)]

        return Figure(key, label, cohort_values=cohort_values, undefined=why, **more)

    signed: dict[str, Any] = {"unit": "%", "low": -math.inf, "plot": _CHANGES}
    return (
        mean("injected_change_pct_mean", "True change", lambda c: c.injected_change_pct, **signed),
        mean(
            "measured_change_pct_mean", "Measured change", lambda c: c.measured_change_pct, **signed
        ),
        mean(
            "abs_error_pct_mean",
            "Error of volume change",
            _abs_error,
            unit="points",
            better="lower",
            plot=None,
        ),
        mean(
            "recovery_mean",
            "Atrophy recovery",
            lambda change: change.recovery,
            better=1,
            low=-math.inf,
            plot=Plot(caption="The measured change over the true one."),
        ),
    )


def _means_of_group(group: tuple[str, str], words: str, changes: Changes) -> list[Figure]:
    return [figure.for_group(group, words) for figure in _means(changes)]


def _conditions(results: Results) -> dict[str, str]:
    return {
        pair.condition: f"{pair.condition} (×{pair.factor:g})"
        for result in results
        for pair in result.score.pairs
    }


def _at_condition(condition: str, words: str) -> list[Figure]:
    return _means_of_group(
        ("by_condition", condition),
        f"at {words}",
        lambda results: [_pair_of(result.score, condition) for result in results],
    )


def _structures(results: Results) -> dict[str, str]:
    pairs = filter(None, _largest_pairs(results))
    return {str(each.label): each.name for pair in pairs for each in pair.structures}


def _of_structure(label: str, name: str) -> list[Figure]:
    return _means_of_group(
        ("by_structure", label), f"of {name}", lambda results: structure_changes(results, label)
    )


def _structure_errors(results: Results) -> list[ScanValues]:
    errors: list[ScanValues] = []
    for pair in _largest_pairs(results):
        structures = pair.structures if pair else []
        large = [each for each in structures if each.volume_before_mm3 >= LARGE_MM3]
        errors.append({each.label: _abs_error(each) for each in large})
    return errors


def _follows_the_truth(results: Results) -> bool:
    slope = SLOPE.observe(results).value
    return slope is None or slope >= _LEAST_SLOPE


def _unchanged(score: AtrophyScore) -> dict[str, float]:
    return {pair.condition: pair.measured_change_pct for pair in score.pairs if pair.factor == 1}


def _noise(results: Results) -> list[ScanValues]:
    """A constant has no noise, which must meet no bound."""
    if not _follows_the_truth(results):
        return [None] * len(results)
    return [_unchanged(result.score) for result in results]


def _why_no_floor(results: Results) -> str:
    return _NO_RESPONSE if any(_unchanged(result.score) for result in results) else NO_FLOOR


def _smallest_detectable(results: Results) -> Estimate:
    floor, slope = FLOOR.pool(results), SLOPE.pool(results)
    if floor.value is None:
        return floor
    if slope.value is None:
        return slope
    return Estimate(floor.value / slope.value)


def _why_no_line(results: Results) -> str:
    return results[0].score.undefined.get("slope", "")


_TRUE, _MEASURED, _ERROR, _RECOVERY = _means(_largest_pairs)
ERROR = replace(
    _ERROR,
    matters=Relative(0.5, least=0.3),
    main=True,
    worse="Measures a change of volume less exactly.",
)
RECOVERY = replace(_RECOVERY, matters=0.1, worse="Measures too little of the change, or too much.")
SLOPE = Figure(
    "slope",
    "Slope of the response",
    lambda score: score.slope,
    better=1,
    low=-math.inf,
    matters=0.1,
    worse="Follows the dose less well.",
    undefined=_why_no_line,
    plot=None,
)
# About zero and not about their mean: a tool that always reports a loss has a high floor.
FLOOR = Figure(
    "floor_pct",
    "Noise floor",
    cohort_values=_noise,
    unit="%",
    better="lower",
    pooling="repeatability",
    matters=Relative(0.5, least=0.3),
    worse="Measures more change where there is none.",
    undefined=_why_no_floor,
    plot=None,
)
SMALLEST_CHANGE = Figure(
    "smallest_detectable_change_pct",
    "Smallest detectable change",
    unit="%",
    better="lower",
    estimate=_smallest_detectable,
    plot=None,
)
CONDITIONS = PerGroup(_conditions, _at_condition)
STRUCTURES = PerGroup(_structures, _of_structure)

FIGURES: list[Figure | PerGroup] = [
    _TRUE,
    _MEASURED,
    ERROR,
    RECOVERY,
    SLOPE,
    Figure(
        "intercept_pct",
        "Change measured when there is none",
        lambda score: score.intercept_pct,
        unit="%",
        better=0,
        low=-math.inf,
        undefined=_why_no_line,
        shown=False,
    ),
    FLOOR,
    SMALLEST_CHANGE,
    Figure(
        "structure_error_pct_mean",
        "Error in single structures",
        cohort_values=_structure_errors,
        unit="points",
        better="lower",
        matters=Relative(0.25, least=0.3),
        worse="Measures the change of single structures less exactly.",
        undefined="no structure of 1 ml or more has a known true change",
        plot=None,
    ),
    Figure("pairs", "Pairs", lambda score: len(score.pairs), pooling="total", shown=False),
    Figure(
        "unchanged_pairs",
        "Unchanged pairs",
        lambda score: len(_unchanged(score)),
        pooling="total",
        shown=False,
    ),
    CONDITIONS,
    STRUCTURES,
]
