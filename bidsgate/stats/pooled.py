"""A cohort's figure, with its 95 % interval or the reason why it is undefined.

The figure and the interval come from one call on the same values, so they are the same statistic.
Every function takes one value per observation (a lesion, a scan or a pair of scans) and the
subject that each belongs to. Values that are None are left out; with none left, the figure is
None for the reason `why`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bidsgate.results.base import Interval
from bidsgate.stats import intervals
from bidsgate.stats.intervals import Subjects, Sums, Values

T = TypeVar("T")

NO_VALUE = "no scan has a value"
_MOST_GROUPS = 40  # left out in turn, so that the work grows no faster than the cohort


@dataclass(frozen=True)
class Estimate:
    """A figure's pooled value."""

    value: float | None
    interval: Interval | None = None
    why: str = NO_VALUE
    """Why the value is None, if it is."""


def fields(undefined: Mapping[str, str] | None = None, /, **figures: Estimate) -> dict[str, Any]:
    """A record's keyword arguments: each figure by its name, `intervals` and `undefined`.

    `undefined` gives the reasons for the record's other null figures.

    >>> fields(dice=mean([None], ["a"], why="no lesion"))
    {'dice': None, 'intervals': {}, 'undefined': {'dice': 'no lesion'}}
    """
    reasons = {name: each.why for name, each in figures.items() if each.value is None}
    return {
        **{name: each.value for name, each in figures.items()},
        "intervals": {name: each.interval for name, each in figures.items() if each.interval},
        "undefined": {**(undefined or {}), **reasons},
    }


def mean(
    values: Values,
    subjects: Subjects,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    weights: Values | None = None,
    per_lesion: bool = False,
    why: str = NO_VALUE,
) -> Estimate:
    """The mean over observations, of a quantity that lies between `low` and `high`.

    With under three subjects it has no interval, unless the values are `per_lesion`.

    >>> found = mean([0.7, 0.8, 0.9], ["a", "b", "c"], 0, 1)
    >>> round(found.value, 2), round(found.interval.low, 2), found.interval.high
    (0.8, 0.55, 1.0)
    """
    interval = intervals.mean(values, subjects, low, high, weights=weights, per_lesion=per_lesion)
    return _estimate(Sums.weighted(values, subjects, weights), interval, why)


def proportion(
    hits: Values, subjects: Subjects, totals: Values | None = None, *, why: str = NO_VALUE
) -> Estimate:
    """The share of all lesions: `hits` are one truth value each, or counts out of `totals`."""
    interval = intervals.proportion(hits, subjects, totals)
    return _estimate(Sums.of(hits, subjects, totals), interval, why)


def rate(
    counts: Values, subjects: Subjects, *, weights: Values | None = None, why: str = NO_VALUE
) -> Estimate:
    """The mean of a count, such as false lesions per scan or per pair of scans."""
    interval = intervals.rate(counts, subjects, weights)
    return _estimate(Sums.weighted(counts, subjects, weights), interval, why)


def ratio(
    numerators: Values,
    denominators: Values,
    subjects: Subjects,
    low: float = 0.0,
    high: float = math.inf,
    *,
    why: str = NO_VALUE,
) -> Estimate:
    """One sum over another, such as the marked volume over the true volume.

    >>> ratio([3, 1], [4, 0], ["a", "b"]).value
    1.0
    """
    pairs = zip(subjects, numerators, denominators, strict=True)
    known = [(subject, (a, b)) for subject, a, b in pairs if a is not None and b is not None]

    def quotient(parts: Sequence[tuple[float, float]]) -> float | None:
        below = math.fsum(b for _, b in parts)
        return math.fsum(a for a, _ in parts) / below if below else None

    owners, parts = [subject for subject, _ in known], [part for _, part in known]
    return statistic(quotient, parts, owners, low, high, why=why)


def statistic(
    function: Callable[[Sequence[T]], float | None],
    items: Sequence[T],
    subjects: Subjects,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    why: str = NO_VALUE,
) -> Estimate:
    """Any smooth `function` of the items, such as an F1 or a mean of means. It may return None.

    The interval is the jackknife's: the function is called again without each subject in turn
    (without each of 40 groups, in a larger cohort). There is none with under three subjects, or
    if the figure rests on one of them.
    """
    value = function(items) if len(items) else None
    if value is None:
        return Estimate(None, why=why)
    places = {name: place % _MOST_GROUPS for place, name in enumerate(dict.fromkeys(subjects))}
    if len(places) < intervals.MIN_SUBJECTS:
        return Estimate(float(value))
    groups = [places[subject] for subject in subjects]
    without = [
        function([item for item, group in zip(items, groups, strict=True) if group != left_out])
        for left_out in range(min(len(places), _MOST_GROUPS))
    ]
    interval = intervals.jackknife(value, without, len(places), low, high)
    return _holding(float(value), interval)


def _estimate(sums: Sums, interval: Interval | None, why: str) -> Estimate:
    return _holding(sums.value, interval) if sums.units else Estimate(None, why=why)


def _holding(value: float, interval: Interval | None) -> Estimate:
    """Rounding can leave a figure a hair beyond the limit at which its interval was cut."""
    if interval is None:
        return Estimate(value)
    low, high = min(interval.low, value), max(interval.high, value)
    return Estimate(value, Interval(low=low, high=high, over=interval.over))
