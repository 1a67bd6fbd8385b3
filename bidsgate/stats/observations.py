"""The values from which a figure is pooled, each with its scan, its subject and its weight."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.base import ScanResult
from bidsgate.stats.repeatability import REPEATABILITY_FACTOR

Kind = Literal["mean", "proportion", "rate", "total", "repeatability"]
"""How values are pooled. The first three are weighted means, and differ in their intervals: a
`proportion` is of truth values, and a `rate` of counts. A `total` is a sum, and `repeatability`
is 1.96 times the root mean square."""


class Weighted(NamedTuple):
    """A value that counts `weight` times, such as the share of true marks among `weight` marks."""

    value: float
    weight: float


Value = float | Weighted | None
ScanValues = Value | Mapping[Any, Value]
"""One value for the scan; or several, by a key that is the same for every tool, such as a
lesion's index. None and NaN are no value."""


@dataclass(frozen=True)
class Observations:
    """One entry in each array for each value that is not None."""

    kind: Kind
    scans: NDArray[Any]
    subjects: NDArray[Any]
    keys: NDArray[Any]
    values: NDArray[Any]
    weights: NDArray[Any]
    include_estimates: bool = False
    """Whether the values stand in part for cases that were not run."""

    @classmethod
    def of(
        cls, kind: Kind, results: Iterable[ScanResult[Any]], values: Iterable[ScanValues]
    ) -> Observations:
        """`values` has an entry for each of the results."""
        scans, subjects, counts = [], [], []
        keys: list[Hashable] = []
        given: list[Value] = []
        for result, own in zip(results, values, strict=True):
            by_key = own if isinstance(own, Mapping) else {None: own}
            scans.append(result.scan)
            subjects.append(result.subject)
            counts.append(len(by_key))
            keys.extend(by_key)
            given.extend(by_key.values())
        weights = np.ones(len(given))
        if Weighted in set(map(type, given)):
            weights[:] = [each.weight if isinstance(each, Weighted) else 1.0 for each in given]
            given = [each.value if isinstance(each, Weighted) else each for each in given]
        owners = np.repeat(np.arange(len(counts)), np.array(counts, np.intp))
        every = cls(
            kind,
            scans=np.fromiter(scans, object)[owners],
            subjects=np.fromiter(subjects, object)[owners],
            keys=np.fromiter(keys, object),
            values=np.array(given, float),  # None becomes NaN
            weights=weights,
        )
        return every.select(np.isfinite(every.values) & (every.weights != 0))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def value(self) -> float | None:
        """The pooled value; None if there is no observation."""
        if not len(self):
            return None
        return float(self._pooled(self._terms.sum(), self.weights.sum()))

    def by_scan(self) -> dict[str, float]:
        """Each scan's own value, for the scans that have one."""
        return self._by(self.scans)

    def by_subject(self) -> dict[str, float]:
        return self._by(self.subjects)

    def resampled(self, subjects: Sequence[str], counts: NDArray[Any]) -> NDArray[Any]:
        """The pooled value of many cohorts at once, as for a bootstrap; NaN where there is none.

        `counts` has a row for each cohort, which says how often it holds each of `subjects`.
        """
        sums, weights = self._sums(self.subjects, subjects)
        cohort_weights = counts @ weights
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(cohort_weights > 0, self._pooled(counts @ sums, cohort_weights), np.nan)

    def select(self, chosen: Sequence[int] | NDArray[Any]) -> Observations:
        """Those at some positions, or where an array of truth values holds."""
        return replace(
            self,
            scans=self.scans[chosen],
            subjects=self.subjects[chosen],
            keys=self.keys[chosen],
            values=self.values[chosen],
            weights=self.weights[chosen],
        )

    def of_scans(self, scans: Container[str]) -> Observations:
        return self.select(np.array([scan in scans for scan in self.scans], bool))

    def without_each(self, subjects: Sequence[str]) -> NDArray[Any]:
        """The pooled value without each of its subjects in turn."""
        sums, weights = self._sums(self.subjects, subjects)
        return self._pooled(sums.sum() - sums, weights.sum() - weights)

    def one_per_scan(self) -> Observations:
        """Each scan's own value in place of its observations, with all their weight."""
        values = self.by_scan()
        subjects = dict(zip(self.scans, self.subjects, strict=True))
        return Observations(
            self.kind,
            scans=np.fromiter(values, object),
            subjects=np.fromiter(map(subjects.get, values), object),
            keys=np.full(len(values), None),
            values=np.array(list(values.values()), float),
            weights=self._sums(self.scans, list(values))[1],
            include_estimates=self.include_estimates,
        )

    def paired_with(self, other: Observations) -> tuple[Observations, Observations]:
        """These and another tool's, cut to the scans and keys that both have, in one order."""
        own, theirs = self._positions(), other._positions()
        shared = [name for name in own if name in theirs]
        return (
            self.select([own[name] for name in shared]),
            other.select([theirs[name] for name in shared]),
        )

    def joined(self, other: Observations) -> Observations:
        """These, and then the others."""
        names = ("scans", "subjects", "keys", "values", "weights")
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names
        }
        return replace(self, **arrays)

    def _positions(self) -> dict[tuple[str, Hashable], int]:
        names = zip(self.scans, self.keys, strict=True)
        return {name: position for position, name in enumerate(names)}

    @property
    def _terms(self) -> NDArray[Any]:
        """What each observation adds to the sum."""
        if self.kind == "repeatability":
            return self.weights * self.values**2
        return self.weights * self.values

    def _pooled(self, sums: Any, weights: Any) -> Any:
        if self.kind == "total":
            return sums
        if self.kind == "repeatability":
            return REPEATABILITY_FACTOR * np.sqrt(sums / weights)
        return sums / weights

    def _sums(self, owners: NDArray[Any], names: Sequence[str]) -> tuple[Any, Any]:
        """The sums of the terms and of the weights, for each name. Other owners are left out."""
        places = {name: place for place, name in enumerate(names)}
        index = np.fromiter(map(places.get, owners.tolist(), repeat(len(names))), np.intp)
        sums = np.bincount(index, self._terms, len(names) + 1)
        weights = np.bincount(index, self.weights, len(names) + 1)
        return sums[:-1], weights[:-1]

    def _by(self, owners: NDArray[Any]) -> dict[str, float]:
        names = list(dict.fromkeys(owners.tolist()))
        return dict(zip(names, self._pooled(*self._sums(owners, names)).tolist(), strict=True))
