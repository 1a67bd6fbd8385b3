"""The best threshold and smallest lesion for a cohort, from each scan's sweep."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bidsgate.experiments.virtual.records import Sweep
from bidsgate.imaging import Array
from bidsgate.stats.figures import Results

Aim = Literal["dice", "lesion_f1"]

_GOOD_WITHIN = 0.02  # of the best; the smallest change in Dice that matters
_TRIFLE = 0.001  # a gain that is not worth the loss of small lesions


@dataclass(frozen=True)
class Setting:
    """Values for `--threshold` and `--min-mm3`. A tool that writes masks has no threshold."""

    threshold: float | None
    min_mm3: float

    @property
    def options(self) -> str:
        size = f"--min-mm3 {self.min_mm3:g}"
        if self.threshold is None:
            return size
        return f"--threshold {self.threshold:g} {size}"


def was_swept(results: Results) -> bool:
    """Whether every scan has a sweep, and all of them are over the same settings."""
    sweeps = [result.score.sweep for result in results]
    if not sweeps or not all(sweeps):
        return False
    return len({(*each.thresholds, *each.sizes_mm3) for each in sweeps}) == 1


class Tuning:
    """Chooses a setting by the cohort's mean of one figure. Settings go by their index."""

    def __init__(self, results: Results, aim: Aim) -> None:
        self.aim = aim
        self.sweeps: list[Sweep] = [result.score.sweep for result in results]
        self.subjects = np.unique([result.subject for result in results], return_inverse=True)[1]
        self.thresholds, self.sizes_mm3 = self.sweeps[0].thresholds, self.sweeps[0].sizes_mm3
        # An empty or saturated map looks like a mask, so one graded output is enough.
        self.is_graded = any(each.graded for each in self.sweeps)
        table = self.table(aim)
        self._known = ~np.isnan(table[:, 0])
        self._values = np.nan_to_num(table)

    def table(self, figure: Aim) -> Array:
        """A row for each scan and a column for each setting; NaN where a scan has no value."""
        unknown = [np.nan] * len(self.sweeps[0].dice)
        return np.array([getattr(each, figure) or unknown for each in self.sweeps])

    @property
    def means(self) -> Array | None:
        """The cohort's mean, with a row for each threshold and a column for each size."""
        if not self._known.any():
            return None
        return self._values[self._known].mean(axis=0).reshape(-1, len(self.sizes_mm3))

    @property
    def best(self) -> Setting | None:
        if self.means is None:
            return None
        row, column = divmod(self._choose(self.means.ravel()), len(self.sizes_mm3))
        return Setting(self.thresholds[row] if self.is_graded else None, self.sizes_mm3[column])

    def at_best(self, figure: Aim) -> list[float | None]:
        """Each scan's value of a figure, at the setting that is best for all."""
        if self.means is None:
            return [None] * len(self.sweeps)
        values = self.table(figure)[:, self._choose(self.means.ravel())]
        return [None if np.isnan(value) else float(value) for value in values]

    def held_out(self) -> list[float | None]:
        """Each scan's value at the setting that the other subjects choose; None without others."""
        counts = np.bincount(self.subjects, self._known)
        sums = np.zeros((len(counts), self._values.shape[1]))
        np.add.at(sums, self.subjects, self._values)
        other_sums, other_counts = sums.sum(axis=0) - sums, counts.sum() - counts
        found: list[float | None] = []
        for values, subject, known in zip(self._values, self.subjects, self._known, strict=True):
            if known and other_counts[subject]:
                chosen = self._choose(other_sums[subject] / other_counts[subject])
                found.append(float(values[chosen]))
            else:
                found.append(None)
        return found

    def _choose(self, means: Array) -> int:
        """The middle of the good thresholds, with the least size that does as well as any.

        The curve of real lesions lies a little beside that of virtual ones, so a peak at the edge
        of a cliff is a bad choice. Nothing is chosen that does worse than the usual setting.
        """
        table = means.reshape(-1, len(self.sizes_mm3))
        usual = table[self.sweeps[0].usual_row, 0]
        curve, rows = table.max(axis=1), np.arange(len(table))
        middle = np.average(rows, weights=np.exp((curve - curve.max()) / _GOOD_WITHIN))
        good = rows[curve >= max(curve.max() - _GOOD_WITHIN, usual)]
        row = good[np.abs(good - middle).argmin()]
        column = np.argmax(table[row] >= max(curve[row] - _TRIFLE, usual))
        return int(row * len(self.sizes_mm3) + column)
