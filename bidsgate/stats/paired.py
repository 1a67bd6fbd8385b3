"""One figure's values by two tools, paired by scan and by key, and the interval of the change."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.base import Interval
from bidsgate.stats.figures import Figure, Results
from bidsgate.stats.intervals import MIN_SUBJECTS, jackknife_error, student
from bidsgate.stats.observations import Observations

_NORMAL = NormalDist()
_Z_95 = _NORMAL.inv_cdf(0.975)
_POWER = 0.8
_MOST_SUBJECTS = 10_000


@dataclass(frozen=True)
class Paired:
    """What `compare` judges of a figure: its values, or their distances from its target."""

    before: Observations
    after: Observations
    """The same scans and keys as `before`, in the same order."""
    sign: int
    """The sign of a change for the worse."""
    vanished: dict[str, float] = field(default_factory=dict)
    """The first tool's value on each scan where the second has none."""
    scatter: dict[str, float] = field(default_factory=dict)
    """The SD that chance gives each scan's change, if the figure can tell."""

    @classmethod
    def of(cls, figure: Figure, first: Results, second: Results) -> Paired:
        """On the scans that both tools have results for."""
        if figure.loss:
            return cls._of_losses(figure, first, second)
        shared = {each.scan for each in first} & {each.scan for each in second}
        before = figure.observe_judged(first).of_scans(shared)
        after = figure.observe_judged(second).of_scans(shared)
        if figure.ideal is not None and not len(before):
            before = replace(after, values=np.full(len(after), figure.ideal))
        if figure.target is not None:
            before = replace(before, values=abs(before.values - figure.target))
            after = replace(after, values=abs(after.values - figure.target))
        kept = set(after.scans)
        vanished = {scan: value for scan, value in before.by_scan().items() if scan not in kept}
        paired_before, paired_after = before.paired_with(after)
        if not len(paired_before):
            # Tools that mark different images number their lesions differently.
            paired_before, paired_after = before.one_per_scan().paired_with(after.one_per_scan())
        sign = -1 if figure.better == "higher" else 1
        return cls(paired_before, paired_after, sign, vanished, _scatter(figure, first, second))

    @classmethod
    def _of_losses(cls, figure: Figure, first: Results, second: Results) -> Paired:
        assert figure.loss
        earlier = {each.scan: each.score for each in first}
        shared = [each for each in second if each.scan in earlier]
        losses = [figure.loss(earlier[each.scan], each.score) for each in shared]
        after = Observations.of("mean", shared, losses)
        before = replace(after, values=np.zeros(len(after)))
        return cls(before, after, sign=1)

    def of_scans(self, scans: Container[str]) -> Paired:
        vanished = {scan: value for scan, value in self.vanished.items() if scan in scans}
        before, after = self.before.of_scans(scans), self.after.of_scans(scans)
        return replace(self, before=before, after=after, vanished=vanished)

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(self.before.subjects))

    @cached_property
    def change(self) -> float:
        """The second tool's pooled value less the first's."""
        return (self.after.value or 0.0) - (self.before.value or 0.0)

    @property
    def loss(self) -> float:
        """The change, counted as positive if it is for the worse."""
        return self.sign * self.change

    @cached_property
    def change_by_scan(self) -> dict[str, float]:
        after = self.after.by_scan()
        return {scan: after[scan] - value for scan, value in self.before.by_scan().items()}

    @cached_property
    def losses(self) -> NDArray[Any]:
        """Each observation's loss times its weight. Of a proportion, that is in lesions."""
        before, after = self.before.values, self.after.values
        if self.before.kind == "repeatability":  # their signs do not count
            before, after = abs(before), abs(after)
        return self.sign * (after - before) * (self.before.weights + self.after.weights) / 2

    @property
    def is_identical(self) -> bool:
        return np.allclose(self.before.values, self.after.values, rtol=1e-9, atol=1e-9)

    @cached_property
    def scatter_error(self) -> float:
        """The standard error of the change, from each scan's scatter alone."""
        scans = self.change_by_scan
        return math.hypot(*(self.scatter.get(scan, 0.0) for scan in scans)) / len(scans)

    @cached_property
    def error(self) -> float | None:
        """The standard error of the change, from leaving out one subject at a time.

        That of a proportion is at least its error over lesions (Bonett and Price, 2012), which is
        all that there is with under three subjects.
        """
        errors = []
        if len(self.subjects) >= MIN_SUBJECTS:
            after = self.after.without_each(self.subjects)
            before = self.before.without_each(self.subjects)
            errors.append(jackknife_error(self.change, after - before))
        if self.before.kind == "proportion":
            lesions = self.before.weights.sum() + 2
            changed = abs(self.losses).sum() + 2
            net = self.losses.sum()
            errors.append(math.sqrt(max(changed - net**2 / lesions, 0)) / lesions)
        return max(errors, default=None)

    @cached_property
    def interval(self) -> Interval | None:
        """The 95 % interval of the change."""
        if self.error is None:
            return None
        if len(self.subjects) < MIN_SUBJECTS:
            reach = _Z_95 * self.error
            return Interval(low=self.change - reach, high=self.change + reach, over="lesions")
        reach = student(len(self.subjects)) * self.error
        return Interval(low=self.change - reach, high=self.change + reach, over="subjects")

    def subjects_needed(self, margin: float) -> int | None:
        """About how many would show on which side of the margin the loss lies."""
        if self.error is None:
            return MIN_SUBJECTS
        have = len(self.subjects)
        needed = subjects_needed(self.loss - margin, self.error * math.sqrt(have))
        if needed is None:
            return None
        return max(needed, have + 1)


def _scatter(figure: Figure, first: Results, second: Results) -> dict[str, float]:
    """By scan, the SD of a change between two equal tools whose errors are as random as these."""
    if figure.parts:
        return _scatter_of_parts(figure, first, second)
    if figure.noise is None:
        return {}
    earlier = {each.scan: figure.noise(each.score) for each in first}
    # The steadier tool's, so that a release cannot excuse itself by being erratic.
    return {
        each.scan: math.sqrt(2) * min(earlier[each.scan], figure.noise(each.score))
        for each in second
        if each.scan in earlier
    }


def _scatter_of_parts(figure: Figure, first: Results, second: Results) -> dict[str, float]:
    """The scatter of a figure that is a mean of parts, such as lesions.

    Chance moves parts up and down alike, whereas a fault moves them in one direction. So the
    variance due to chance is twice the mean square of the direction with the smaller moves.
    """
    before, after = _parts(figure, first).paired_with(_parts(figure, second))
    if not len(before):
        return {}
    changes = after.values - before.values
    # Small lesions come and go more than large ones, so they count for less.
    weights = np.sqrt(before.weights)
    rises = np.average(changes.clip(min=0) ** 2, weights=weights)
    falls = np.average(changes.clip(max=0) ** 2, weights=weights)
    variance = 2 * min(rises, falls)
    # A mean of unequal weights is as noisy as one of fewer parts.
    squared_weights = replace(before, kind="total", values=before.weights).by_scan()
    total_weights = replace(before, kind="total", values=np.ones(len(before))).by_scan()
    return {
        scan: math.sqrt(variance * squared_weights[scan]) / total
        for scan, total in total_weights.items()
    }


def _parts(figure: Figure, results: Results) -> Observations:
    """Scaled so that their weighted mean on each scan is its value of the figure."""
    assert figure.parts
    parts = Observations.of("mean", results, [figure.parts(each.score) for each in results])
    values, means = figure.observe(results).by_scan(), parts.by_scan()
    scales = {scan: values.get(scan, 0) / mean for scan, mean in means.items() if mean}
    return replace(parts, values=parts.values * [scales.get(scan, 0) for scan in parts.scans])


def subjects_needed(distance: float, spread: float) -> int | None:
    """How many subjects would show a difference of `distance`, four times in five.

    `spread` is the standard error of one subject. The answer is None if it is over 10,000.

    >>> subjects_needed(0.5, 1)
    34
    """
    from scipy.special import stdtrit

    counts = np.arange(MIN_SUBJECTS, _MOST_SUBJECTS + 1)
    # The normal distribution gives a lower bound, and Student's answer lies just above it.
    least = ((_Z_95 + _NORMAL.inv_cdf(_POWER)) * spread) ** 2
    candidates = counts[counts * distance**2 >= least]
    for count in candidates[:50].tolist():
        reach = (student(count) + stdtrit(count - 1, _POWER)) * spread
        if reach <= abs(distance) * math.sqrt(count):
            return count
    return None
