"""Paired tests with the subject as the unit, each with the interval that inverts it.

So an interval leaves out zero exactly when its test finds a change, at the one-sided level `alpha`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np

from bidsgate.results.base import Interval
from bidsgate.stats.intervals import MIN_SUBJECTS, Subjects, Sums, Values, student

_NORMAL = NormalDist()
_POWER = 0.8
_MOST_SUBJECTS = 10_000


@dataclass(frozen=True)
class _Test:
    low: float
    high: float
    p_lower: float
    p_higher: float


@dataclass(frozen=True)
class Difference:
    """The second tool's figure less the first's, on the same observations."""

    value: float
    spread: float
    """The standard error that a single subject would give."""
    interval: Interval | None = None
    p_lower: float | None = None
    """One-sided: small if the second tool's figure is lower. None if nothing can be tested."""
    p_higher: float | None = None


def difference(
    kind: Literal["proportion", "rate", "mean"],
    first: Values,
    second: Values,
    subjects: Subjects,
    alpha: float = 0.025,
    limit: float = math.inf,
) -> Difference:
    """A mean has Student's test over subjects, of which it needs three.

    A proportion (one truth value a lesion) or a rate (one count a scan) must also convince over
    lesions, and with one or two subjects it has that test alone. No difference exceeds `limit`.

    >>> difference("proportion", [True] * 6, [False] * 6, ["a"] * 6).p_lower
    0.015625
    """
    change = np.array(second, float) - np.array(first, float)
    sums = Sums.of(change, subjects)
    error = sums.error if sums.units > 1 else 0.0
    tests = []
    if sums.over == "subjects" and (error or kind == "mean"):
        tests.append(_over_subjects(sums, alpha))
    if kind != "mean":
        gained, lost = float(change[change > 0].sum()), float(-change[change < 0].sum())
        if kind == "rate" and sums.over == "lesions":
            # No spread between subjects holds the noise, so every lesion counts as a draw.
            gained, lost = (float(np.sum(np.array(each, float))) for each in (second, first))
        approximate, own_error = _approximate(kind, gained, lost, sums)
        tests += [_exact(gained, lost, len(change), alpha), _normal(approximate, own_error, alpha)]
        error = max(error, own_error)
    spread = error * math.sqrt(sums.units)
    if not tests:
        return Difference(sums.value, spread)
    limit = 1.0 if kind == "proportion" else limit
    low = max(min(sums.value, *(each.low for each in tests)), -limit)
    high = min(max(sums.value, *(each.high for each in tests)), limit)
    return Difference(
        sums.value,
        spread,
        Interval(low=low, high=high, over=sums.over),
        max(each.p_lower for each in tests),
        max(each.p_higher for each in tests),
    )


def sign_test(fewer: float, more: float) -> float:
    """The chance of so uneven a split of two counts, or more so, if both were as likely."""
    from scipy.special import betainc

    return float(betainc(more, fewer + 1, 0.5)) if more else 1.0


def subjects_needed(distance: float, spread: float, alpha: float) -> int | None:
    """How many would, four times in five, give an interval that ends within `distance` of its
    figure. None if that is over 10,000.

    >>> subjects_needed(0.5, 1, 0.025)
    34
    """
    from scipy.special import stdtrit

    units = np.arange(MIN_SUBJECTS, _MOST_SUBJECTS + 1)
    least = ((_NORMAL.inv_cdf(1 - alpha) + _NORMAL.inv_cdf(_POWER)) * spread) ** 2
    for count in units[units * distance**2 >= least][:50].tolist():
        reach = (stdtrit(count - 1, 1 - alpha) + stdtrit(count - 1, _POWER)) * spread
        if reach <= abs(distance) * math.sqrt(count):
            return count
    return None


def _over_subjects(sums: Sums, alpha: float) -> _Test:
    from scipy.special import stdtr

    value, error = sums.value, sums.error
    if error:
        reach = student(sums.units, alpha) * error
        lower, higher = stdtr(sums.units - 1, [value / error, -value / error]).tolist()
        return _Test(value - reach, value + reach, lower, higher)
    # Changes that are all exactly alike have no spread to judge by, so only their signs count.
    chance = 0.5**sums.units
    end = value if chance < alpha else 0.0
    lower, higher = (chance if changed else 1.0 for changed in (value < 0, value > 0))
    return _Test(min(value, end), max(value, end), lower, higher)


def _exact(gained: float, lost: float, size: int, alpha: float) -> _Test:
    """McNemar's exact test, with Clopper and Pearson's interval for the share that was gained."""
    from scipy.special import betaincinv

    low = float(betaincinv(gained, lost + 1, alpha)) if gained else 0.0
    high = float(betaincinv(gained + 1, lost, 1 - alpha)) if lost else 1.0
    scale = (gained + lost) / size
    chances = sign_test(gained, lost), sign_test(lost, gained)
    return _Test((2 * low - 1) * scale, (2 * high - 1) * scale, *chances)


def _approximate(kind: str, gained: float, lost: float, sums: Sums) -> tuple[float, float]:
    """A centre and standard error that, unlike the exact test, allow for how many lesions changed.

    For a proportion they are Bonett and Price's (2012).
    """
    if kind == "rate":
        return sums.value, math.sqrt(gained + lost + 2) / sums.total
    size = sums.total + 2
    centre = (gained - lost) / size
    return centre, math.sqrt(((gained + lost + 2) / size - centre**2) / size)


def _normal(centre: float, error: float, alpha: float) -> _Test:
    reach = _NORMAL.inv_cdf(1 - alpha) * error
    chances = _NORMAL.cdf(centre / error), _NORMAL.cdf(-centre / error)
    return _Test(centre - reach, centre + reach, *chances)
