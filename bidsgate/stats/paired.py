"""Two tools on the same cases: the difference in each figure, and whether it is beyond chance."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.results.base import ScanResult
from bidsgate.results.card import Contrast
from bidsgate.stats import intervals
from bidsgate.stats.checks import Check

# One-sided. Together they stay under 5 %, however many figures and tools there are (Bonferroni).
# The main figure's test agrees with its 95 % interval.
_MAIN_ALPHA = 0.025
_OTHER_ALPHA = 0.02
_PRIMARY_WEIGHT = 4  # of another experiment's main figure, among the rest

_TESTS = {
    "proportion": intervals.paired_proportion,
    "rate": intervals.paired_rate,
    "mean": intervals.paired_mean,
}

Pairs = Sequence[tuple[ScanResult[Any], ScanResult[Any]]]


def contrasts(
    experiments: Mapping[str, tuple[Sequence[Check], Pairs]], challengers: int = 1
) -> list[Contrast]:
    """Every check that has something to pair. The first primary one is the main figure."""
    measured = [
        (check, contrast)
        for name, (checks, pairs) in experiments.items()
        for check in checks
        if (contrast := _contrast(name, check, pairs))
    ]
    weights = [
        0 if contrast.p_worse is None else _PRIMARY_WEIGHT if check.primary else 1
        for check, contrast in measured
    ]
    main = weights.index(max(weights)) if weights else None
    rest = sum(weights) - max(weights, default=0)
    return [
        _judged(
            contrast, (_MAIN_ALPHA if place == main else _OTHER_ALPHA * weight / rest) / challengers
        )
        if weight
        else contrast
        for place, ((_, contrast), weight) in enumerate(zip(measured, weights, strict=True))
    ]


def _judged(contrast: Contrast, alpha: float) -> Contrast:
    chances = {"worse": contrast.p_worse, "better": contrast.p_better}
    finding = next((name for name, p in chances.items() if p is not None and p < alpha), "unclear")
    return contrast.model_copy(update={"alpha": alpha, "finding": finding})


def _contrast(experiment: str, check: Check, pairs: Pairs) -> Contrast | None:
    first: list[float] = []
    second: list[float] = []
    subjects: list[str] = []
    by_scan = {}
    for one, other in pairs:
        a, b = _keyed(check, one), _keyed(check, other)
        if shared := [key for key in a if key in b]:
            first += [a[key] for key in shared]
            second += [b[key] for key in shared]
            subjects += [one.subject] * len(shared)
            by_scan[one.scan] = fmean(b[key] - a[key] for key in shared)
    if not subjects:
        return None
    difference = _TESTS[check.kind](first, second, subjects)
    chances = (difference.p_lower, difference.p_higher)
    worse, better = chances if check.better == "higher" else chances[::-1]
    return Contrast(
        experiment=experiment,
        name=check.name,
        label=check.label,
        unit=check.unit,
        kind=check.kind,
        better="higher" if check.better == "higher" else "lower",
        pairs=len(subjects),
        subjects=len(set(subjects)),
        first=fmean(first),
        second=fmean(second),
        difference=difference.value,
        interval=difference.interval,
        p_worse=worse,
        p_better=better,
        alpha=0,
        finding="untested",
        by_scan=by_scan,
    )


def _keyed(check: Check, result: ScanResult[Any]) -> dict[Hashable, float]:
    values = check.values(result.score)
    keyed: Mapping[Any, float | None] = values if isinstance(values, Mapping) else {None: values}
    return {key: check.measured(value) for key, value in keyed.items() if value is not None}
