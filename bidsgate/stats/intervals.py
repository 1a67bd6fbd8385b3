"""95 % intervals, with the subject as the unit. Experiments reach them through `pooled`.

Every function takes one value per observation (a lesion, a scan or a pair of scans) and the
subject that each belongs to. The estimate is the plain pooled one; its variance comes from leaving
out one subject at a time. With one or two subjects that variance cannot be estimated, so the
interval is over lesions, where there are any to count, and holds for these scans only.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.base import Interval

Subjects = Sequence[Hashable]
Values = Sequence[float | None] | NDArray[Any]

MIN_SUBJECTS = 3
_TAIL = 0.025
# A few subjects, or a score near 100 %, often show no likeness between one subject's lesions.
# At least this much is always assumed (a between-subject SD of 0.5 on the logit scale), and more
# with under ten subjects.
_LEAST_CORRELATION = 0.05


@dataclass(frozen=True)
class Sums:
    """Sums and counts by subject."""

    sums: NDArray[Any]
    counts: NDArray[Any]

    @classmethod
    def of(cls, values: Values, subjects: Subjects, totals: Values | None = None) -> Sums:
        numbers = np.array(values, float)  # None becomes NaN
        weights = np.ones(len(numbers)) if totals is None else np.array(totals, float)
        if not len(numbers) == len(weights) == len(subjects):
            raise ValueError(f"{len(numbers)} values for {len(subjects)} subjects")
        places: dict[Hashable, int] = {}
        index = np.array([places.setdefault(subject, len(places)) for subject in subjects], np.intp)
        kept = np.isfinite(numbers) & (weights > 0)
        sums, counts = (np.bincount(index[kept], part[kept]) for part in (numbers, weights))
        return cls(sums[counts > 0], counts[counts > 0])

    @classmethod
    def weighted(cls, values: Values, subjects: Subjects, weights: Values | None) -> Sums:
        """For a mean in which each value counts as often as its weight says."""
        if weights is None:
            return cls.of(values, subjects)
        return cls.of(np.array(values, float) * np.array(weights, float), subjects, weights)

    @property
    def units(self) -> int:
        return len(self.counts)

    @property
    def over(self) -> Literal["subjects", "lesions"]:
        return "subjects" if self.units >= MIN_SUBJECTS else "lesions"

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def value(self) -> float:
        return float(self.sums.sum() / self.total)

    @property
    def error(self) -> float:
        """The jackknife's standard error; with equal counts, that of the subjects' means."""
        without = (self.sums.sum() - self.sums) / (self.total - self.counts)
        return jackknife_error(self.value, without)

    @property
    def t(self) -> float:
        return student(self.units)


def proportion(hits: Values, subjects: Subjects, totals: Values | None = None) -> Interval | None:
    """The wider, at each end, of Student's over subjects and Clopper and Pearson's over lesions.

    The second counts a subject's lesions as correlated, and holds where the first collapses, as
    at 100 %.

    `hits` are one truth value per lesion, or counts out of `totals`. None if there is no lesion.

    >>> found = proportion([12, 12, 12], ["a", "b", "c"], totals=[12, 12, 12])
    >>> round(found.low, 2), found.high, found.over
    (0.75, 1.0, 'subjects')
    """
    from scipy.special import betaincinv

    pooled = Sums.of(hits, subjects, totals)
    if not pooled.units:
        return None
    share, size, reach = pooled.value, pooled.total, 0.0
    if pooled.over == "subjects":
        per_subject = float(pooled.counts @ pooled.counts) / size
        size /= 1 + (per_subject - 1) * max(_LEAST_CORRELATION, 0.5 / pooled.units)
        # With one lesion a subject, the exact interval already says all that there is to say.
        reach = pooled.t * pooled.error if per_subject > 1 else 0.0
    found, missed = share * size, (1 - share) * size
    low = betaincinv(found, missed + 1, _TAIL) if share > 0 else 0.0
    high = betaincinv(found + 1, missed, 1 - _TAIL) if share < 1 else 1.0
    return Interval(
        low=max(min(low, share - reach), 0.0),
        high=min(max(high, share + reach), 1.0),
        over=pooled.over,
    )


def rate(counts: Values, subjects: Subjects, weights: Values | None = None) -> Interval | None:
    """For the mean of a count, such as false lesions per scan: Poisson's, or Student's if wider.

    >>> round(rate([0, 0], ["a", "b"]).high, 2)
    1.84
    """
    from scipy.special import gammaincinv

    pooled = Sums.weighted(counts, subjects, weights)
    if not pooled.units:
        return None
    # A subject's scans share their false lesions, so each subject counts once.
    by_subject = pooled.over == "subjects"
    exposure = pooled.units if by_subject else pooled.total
    value, reach = pooled.value, pooled.t * pooled.error if by_subject else 0.0
    low = gammaincinv(value * exposure, _TAIL) / exposure if value else 0.0
    high = gammaincinv(value * exposure + 1, 1 - _TAIL) / exposure
    return Interval(
        low=max(min(low, value - reach), 0.0), high=max(high, value + reach), over=pooled.over
    )


def mean(
    values: Values,
    subjects: Subjects,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    weights: Values | None = None,
    per_lesion: bool = False,
) -> Interval | None:
    """Student's interval for the mean of the values that are not None, within possible limits.

    With under three subjects it is None, unless the values are `per_lesion`. If all subjects
    agree exactly, it allows for the share of others that they could have hidden, each at a limit;
    without both limits it is then None.

    >>> found = mean([0.7, 0.8, 0.9], ["a", "b", "c"], 0, 1)
    >>> round(found.low, 2), found.high
    (0.55, 1.0)
    """
    pooled = Sums.weighted(values, subjects, weights)
    over = pooled.over
    if over == "lesions" and per_lesion:
        pooled = Sums.weighted(values, range(len(values)), weights)
    if pooled.units < MIN_SUBJECTS:
        return None
    return _around(pooled.value, pooled.t * pooled.error, pooled.units, low, high, over)


def jackknife(
    value: float, without: Values, subjects: int, low: float, high: float
) -> Interval | None:
    """Student's interval, from the figure without each subject or group of subjects in turn."""
    others = np.array(without, float)
    if not np.isfinite(others).all():
        return None
    reach = student(len(others)) * jackknife_error(value, others)
    return _around(value, reach, subjects, low, high, "subjects")


def _around(
    value: float,
    reach: float,
    units: int,
    low: float,
    high: float,
    over: Literal["subjects", "lesions"],
) -> Interval | None:
    if reach:
        return Interval(low=max(value - reach, low), high=min(value + reach, high), over=over)
    if not math.isfinite(high - low):
        return None
    hidden = 1 - _TAIL ** (1 / units)
    return Interval(
        low=value - hidden * (value - low), high=value + hidden * (high - value), over=over
    )


def jackknife_error(value: float, without: NDArray[Any]) -> float:
    """The standard error of a value, from what it is without each subject in turn."""
    error = math.sqrt((len(without) - 1) * without.var())
    return error if error > 1e-12 * abs(value) else 0.0


def student(units: int, tail: float = _TAIL) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(units - 1, 1 - tail))
