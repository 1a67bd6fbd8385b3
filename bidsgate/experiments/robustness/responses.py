"""One figure at each severity of one corruption, with estimates for the cases that were not run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bidsgate.imaging import Array

DECAY = 2 / 3  # ROOD-MRI's weight of a severity, against the one before
_LEAST_SLACK = 0.02  # the smallest change in Dice that matters


@dataclass(frozen=True)
class Responses:
    """A row for each scan, and a column for each severity from 0 up.

    Attributes
    ----------
    values
        NaN where the case was not run, or has no such figure.
    subjects
        A number for each scan's subject.
    falls
        Whether the figure falls in proportion to its clean value, as Dice does. The others rise.
    """

    values: Array
    ran: Array
    severities: Array
    subjects: Array
    falls: bool

    def of(self, scans: Sequence[int]) -> Responses:
        rows = list(scans)
        return replace(
            self, values=self.values[rows], ran=self.ran[rows], subjects=self.subjects[rows]
        )

    @cached_property
    def filled(self) -> Array:
        """The values, and for each case that was not run, its scan's clean value on the curve.

        The curve is the isotonic regression of the cases that were run on their severity. It is
        joined by straight lines, and goes on beyond the last along the line from the clean value.
        """
        if self.ran.all():
            return self.values
        clean = self.values[:, :1]
        change = self.values - clean
        known = np.isfinite(change) & (self.severities > 0)
        # A ratio of sums, so that a scan with a clean Dice near 0 cannot swing the curve.
        scale = -clean if self.falls else np.ones_like(clean)
        weights = np.where(known, np.abs(scale), 0).sum(axis=0)
        seen = weights > 0
        if not seen.any():
            nothing = self.falls and known.any()  # every clean Dice is 0
            return np.where(self.ran, self.values, clean if nothing else np.nan)
        sums = np.where(known, change * np.sign(scale), 0).sum(axis=0)
        fitted = _isotonic(sums[seen], weights[seen])
        tried = self.severities[seen]
        harm = np.interp(self.severities, [0, *tried], [0, *fitted])
        beyond = self.severities > tried[-1]
        harm[beyond] = np.maximum(fitted[-1] * self.severities[beyond] / tried[-1], fitted[-1])
        estimates = np.clip(clean + scale * harm, 0, 1 if self.falls else None)
        return np.where(self.ran, self.values, self._between_neighbours(estimates))

    def _between_neighbours(self, estimates: Array) -> Array:
        """Each estimate, kept between its scan's own results at milder and at harsher severities.

        A search runs harsh cases only on the scans that held, whose curve would flatter the rest.
        """
        sign = 1 if self.falls else -1
        known = sign * np.where(self.ran, self.values, np.nan)
        known[:, 0] = np.nan  # by chance a corrupted case may beat the clean one
        milder = np.fmin.accumulate(known, axis=1)
        harsher = np.fmax.accumulate(known[:, ::-1], axis=1)[:, ::-1]
        bounded = np.fmin(np.fmax(sign * estimates, harsher), milder)
        return np.where(np.isnan(estimates), np.nan, sign * bounded)

    def by_subject(self, table: Array) -> Array:
        """Each subject's mean, so that one with many visits weighs no more than the others."""
        known = np.isfinite(table)
        sums, counts = np.zeros((2, self.subjects.max() + 1, table.shape[1]))
        np.add.at(sums, self.subjects, np.where(known, table, 0))
        np.add.at(counts, self.subjects, known)
        return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)

    def mean(self, table: Array) -> Array:
        """Each column's mean over subjects."""
        return np.ma.masked_invalid(self.by_subject(table)).mean(axis=0).filled(np.nan)

    @cached_property
    def means(self) -> Array:
        return self.mean(self.filled)

    def limits(self, *, each_scan: bool) -> tuple[Array, Array]:
        """The least and greatest `means` of Dice, if a harsher case hardly beats a milder.

        Unless `each_scan`, a severity that some scan was run at is taken as it is estimated.
        """
        table = self.filled if each_scan else self.means[None]
        ran = self.ran if each_scan else self.ran.any(axis=0, keepdims=True)
        known = np.where(ran, table, np.nan)
        high = np.fmin.accumulate(known, axis=1)
        low = np.nan_to_num(np.fmax.accumulate(known[:, ::-1], axis=1)[:, ::-1])
        if each_scan:
            # A scan's Dice also rises by chance, or where a corruption removes false marks.
            slack = np.fmax(np.fmax.reduce(known - high, axis=1, keepdims=True), _LEAST_SLACK)
            low, high = np.fmax(low - slack, 0), np.fmin(high + slack, 1)
        ends = (
            np.where(ran, table, np.minimum(low, table)),
            np.where(ran, table, np.maximum(high, table)),
        )
        return (self.mean(ends[0]), self.mean(ends[1])) if each_scan else (ends[0][0], ends[1][0])

    def weighted(self, values: Array, first: int = 0) -> float | None:
        """The mean from one severity up. A severity without a value takes its weight with it."""
        known = np.isfinite(values) & (self.severities >= first)
        weights = DECAY ** self.severities[known]
        return float(values[known] @ weights / weights.sum()) if known.any() else None

    def weights(self, first: int = 0) -> Array:
        """What each of `filled` weighs in the `weighted` mean of `means`; together, 1 or 0."""
        known = np.isfinite(self.filled) & (self.severities >= first)
        if not known.any():
            return np.zeros(known.shape)
        scans_of_subject = np.zeros((self.subjects.max() + 1, known.shape[1]))
        np.add.at(scans_of_subject, self.subjects, known)
        in_subject = known / np.maximum(scans_of_subject[self.subjects], 1)
        in_severity = in_subject / np.maximum(np.count_nonzero(scans_of_subject, axis=0), 1)
        weights = in_severity * DECAY**self.severities
        return weights / weights.sum()


def _isotonic(sums: Array, weights: Array) -> Array:
    """The rising sequence nearest to a few weighted means, by the max-min formula.

    Importing SciPy's `isotonic_regression` would take as long as the rest of a card.

    >>> _isotonic(np.array([1, 12, 0, 5]), np.array([1, 3, 1, 1])).tolist()
    [1.0, 3.0, 3.0, 5.0]
    """
    fitted = np.full(len(sums), -np.inf)
    for first in range(len(sums)):
        means = np.cumsum(sums[first:]) / np.cumsum(weights[first:])
        least_ahead = np.minimum.accumulate(means[::-1])[::-1]
        fitted[first:] = np.maximum(fitted[first:], least_ahead)
    return fitted
