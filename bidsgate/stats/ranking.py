"""Several tools on the same subjects: which differences are real, and who is likely the best.

Everything rests on each tool's score without each subject in turn (the jackknife), so the tools
are paired and the subject is the unit, however a figure is pooled.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidsgate.stats.figures import Figure
from bidsgate.stats.observations import Observations

ALPHA = 0.05
"""The chance that any difference at all is wrongly called clear."""

_MOST_FOLDS = 400  # a larger cohort is left out in groups, so the work grows no faster than it
_DRAWS = 4000
_FAILURE_STEPS = 10  # smallest changes that matter
# Subjects whose differences are all alike have no spread, by which the least difference would be
# clear. So the spread counts as at least this share of the smallest change that matters.
_LEAST_SPREAD = 0.25


@dataclass(frozen=True)
class Jackknife:
    """One tool's score on all subjects, and without each of them in turn."""

    value: float
    without: NDArray[Any]

    @classmethod
    def of(cls, seen: Observations, subjects: Sequence[str]) -> Jackknife:
        folds = min(len(subjects), _MOST_FOLDS)
        kept = np.arange(len(subjects)) % folds != np.arange(folds)[:, None]
        assert seen.value is not None
        return cls(seen.value, seen.resampled(subjects, kept.astype(float)))

    @property
    def influences(self) -> NDArray[Any]:
        """Each subject's part in the score's error. Their squares add up to its variance."""
        folds = len(self.without)
        return (self.without.mean() - self.without) * np.sqrt((folds - 1) / folds)


@dataclass(frozen=True)
class PairedTest:
    """Of the first tool's score less the second's."""

    low: float
    high: float
    p: float


def distances_from_target(figure: Figure, seen: Observations) -> Observations:
    """For a figure with a best value, so that errors to either side cannot cancel."""
    if figure.target is None:
        return seen
    return replace(seen, values=np.abs(seen.values - figure.target))


def with_failures_at_worst(
    figure: Figure, by_tool: Sequence[Observations], failed: Sequence[set[str]], matters: float
) -> list[Observations]:
    """Give each tool the worst value on the scans that it failed on and another was scored on.

    Otherwise a tool would rise by failing on the hard scans. One that has no value at all gets
    none.
    """
    if not any(failed) or not any(map(len, by_tool)):
        return list(by_tool)
    worst = _worst_value(figure, by_tool, matters)
    completed = []
    for own, scans in zip(by_tool, failed, strict=True):
        absent = scans - set(own.scans) if len(own) else set()
        for other in by_tool:
            if not absent:
                break
            stand_ins = other.of_scans(absent)
            absent -= set(stand_ins.scans)
            own = own.joined(replace(stand_ins, values=np.full(len(stand_ins), worst)))
        completed.append(own)
    return completed


def _worst_value(figure: Figure, by_tool: Sequence[Observations], matters: float) -> float:
    """The end of the figure's range or, if it has none, well beyond the worst that any tool had."""
    values = np.concatenate([each.values for each in by_tool])
    beyond = _FAILURE_STEPS * matters
    if figure.better == "higher":
        return figure.low if np.isfinite(figure.low) else float(values.min()) - beyond
    if figure.is_share and figure.better == "lower":
        return 1.0
    return float(np.abs(values).max()) + beyond


def paired_test(first: Jackknife, second: Jackknife, matters: float) -> PairedTest | None:
    """Student's test. None if a score rests on a single subject."""
    from scipy.special import stdtr, stdtrit

    folds, difference = len(first.without), first.value - second.value
    error = float(np.linalg.norm(first.influences - second.influences))
    if np.isnan(error):
        return None
    error = max(error, _LEAST_SPREAD * matters / np.sqrt(folds), np.finfo(float).eps)
    reach = float(stdtrit(folds - 1, 1 - ALPHA / 2)) * error
    p = 2 * float(stdtr(folds - 1, -abs(difference) / error))
    return PairedTest(difference - reach, difference + reach, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjustment for the number of tests.

    >>> holm([0.01, 0.04, 0.03])
    [0.03, 0.06, 0.06]
    """
    order = np.argsort(p_values)
    stepped = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(stepped).clip(max=1)
    return adjusted.tolist()


def chances_of_best(scores: Sequence[Jackknife]) -> list[float] | None:
    """How often each score is the highest, in draws from their joint Student distribution.

    Unlike a bootstrap, that allows for how little a few subjects tell of the spread. None if a
    score rests on a single subject.
    """
    influences = np.array([each.influences for each in scores])
    if np.isnan(influences).any():
        return None
    folds, rng = influences.shape[1], np.random.default_rng(0)
    scales = np.sqrt(rng.chisquare(folds - 1, (_DRAWS, 1)) / (folds - 1))
    errors = rng.standard_normal((_DRAWS, folds)) @ influences.T / scales
    draws = np.array([each.value for each in scores]) + errors
    leads = np.isclose(draws, draws.max(axis=1, keepdims=True), rtol=1e-9, atol=1e-12)
    shares: list[float] = (leads / leads.sum(axis=1, keepdims=True)).mean(axis=0).tolist()
    return shares
