"""The probability of recovering a lesion, against its volume and contrast.

With x the logarithm of volume, z that of contrast over the typical contrast, and σ the logistic
function, the model is

    P = ceiling · σ(a (x − m + tilt · z)) · σ(b (z − k))

A lesion must be large enough and bright enough, and some are missed whatever they are like. One
logistic in x and z would blame size for the faint and the misplaced ones, and overstate the limit.

The fit is a sample from the posterior under wide priors. Unlike a maximum of the likelihood, that
exists when a tool's limit is perfectly sharp, and when it finds every lesion or none.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array
from bidsgate.stats.intervals import MIN_SUBJECTS

_PARTICLES = 800
_MOVES = 12  # of each particle, at each temperature
_KEPT = 5  # sweeps at the last temperature, which together are the sample
_VOLUME_BINS, _CONTRAST_BINS = 120, 12  # lesions in a cell are one term, so time is bounded


@dataclass(frozen=True)
class _Curves:
    """Many values of the model's parameters, one row each."""

    ceiling: Array
    a: Array
    m: Array
    tilt: Array
    b: Array
    k: Array

    def probability(self, x: Array, z: Array) -> Array:
        size = 1 + np.exp(np.minimum(self.a * (self.m - x - self.tilt * z), 30))
        return self.ceiling / (size * (1 + np.exp(np.minimum(self.b * (self.k - z), 30))))

    def log_limit(self, share: float) -> Array:
        """Where each curve reaches a share at the typical contrast; infinite if it never does."""
        odds = self.ceiling / (1 + np.exp(np.minimum(self.b * self.k, 30))) / share - 1
        return np.where(odds > 0, self.m - np.log(np.maximum(odds, 1e-30)) / self.a, np.inf)[:, 0]


@dataclass(frozen=True)
class _Cells:
    """Lesions of nearly the same volume and contrast, counted together."""

    x: Array
    z: Array
    hits: Array
    misses: Array

    def curves(self, normal: Array) -> _Curves:
        """The prior, as a map from six standard normal numbers a row."""
        from scipy.special import expit, ndtr

        def between(column: int, low: float, high: float) -> Array:
            return low + (high - low) * ndtr(normal[:, column, None])

        values = (
            expit(4 + 2.5 * normal[:, :1]),  # 98 % in the middle, and under 60 % now and then
            np.exp(between(1, np.log(0.5), np.log(60))),  # from nearly flat to a step of 7 %
            between(2, self.x.min() - 3, self.x.max() + 3),
            0.5 + 1.5 * normal[:, 3:4],  # brighter lesions are more often found smaller than not
            np.exp(between(4, np.log(2), np.log(60))),
            between(5, self.z.min() - 2, self.z.max() + 1),
        )
        return _Curves(*(each.astype(np.float32) for each in values))

    def log_likelihood(self, normal: Array) -> Array:
        p = np.clip(self.curves(normal).probability(self.x, self.z), 1e-12, 1 - 1e-6)
        return (self.hits * np.log(p) + self.misses * np.log(1 - p)).sum(axis=1, dtype=float)


@dataclass(frozen=True)
class LimitFit:
    """What `fit_limits` found."""

    over_subjects: bool
    """Whether the intervals allow for differences between subjects; that takes three."""
    _typical_contrast: float
    _best: _Curves
    _cautious: _Curves
    _resolution: float

    def probability(self, volumes_mm3: ArrayLike, contrasts: ArrayLike) -> Array:
        """The fitted probability of recovery for each lesion."""
        x, z = np.log(volumes_mm3), np.log(np.asarray(contrasts) / self._typical_contrast)
        return _mean_probability(self._best, x, z)

    def curve(self, volumes_mm3: ArrayLike) -> tuple[Array, Array, Array]:
        """The probability at the typical contrast, and the two ends of its 95 % interval."""
        x, z = np.log(volumes_mm3), np.zeros(1)
        middle = np.median(self._best.probability(x, z), axis=0)
        low, high = np.quantile(self._cautious.probability(x, z), [0.025, 0.975], axis=0)
        return middle, np.minimum(low, middle), np.maximum(high, middle)

    def limit_mm3(self, share: float) -> tuple[float, float, float]:
        """The volume recovered a share of the time, and the two ends of its 95 % interval.

        Any of them may be infinite. Outside the volumes tried, only the side means anything.
        """
        middle = np.quantile(self._best.log_limit(share), 0.5, method="nearest")
        low, high = np.quantile(self._cautious.log_limit(share), [0.025, 0.975], method="nearest")
        low, high = min(low, middle - self._resolution), max(high, middle + self._resolution)
        value, low, high = np.exp([middle, low, high]).tolist()
        return value, low, high


def fit_limits(
    volumes_mm3: ArrayLike,
    contrasts: ArrayLike,
    recovered: ArrayLike,
    subjects: Sequence[Hashable],
    typical_contrast: float,
) -> LimitFit:
    """Fit the model to one value of each kind per lesion. The same lesions give the same fit.

    Examples
    --------
    >>> volumes = np.geomspace(5, 1500, 100)
    >>> fit = fit_limits(volumes, np.resize([0.3, 0.5, 0.7], 100), volumes > 50, ["a"] * 100, 0.5)
    >>> round(fit.limit_mm3(0.5)[0], -1)
    50.0
    """
    x, z = np.log(volumes_mm3), np.log(np.asarray(contrasts) / typical_contrast)
    hits = np.asarray(recovered, float)
    keys = _binned(x, _VOLUME_BINS) * _CONTRAST_BINS + _binned(z, _CONTRAST_BINS)
    _, cell, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = [np.bincount(cell, each) for each in (x, z, hits, 1 - hits)]
    cells = _Cells(*np.array([sums[0] / counts, sums[1] / counts, *sums[2:]], np.float32))
    best = cautious = _sample(cells, 1.0)

    _, owner = np.unique(np.array([str(subject) for subject in subjects]), return_inverse=True)
    over_subjects = bool(owner.max() + 1 >= MIN_SUBJECTS)
    if over_subjects:
        fitted = _mean_probability(best, cells.x, cells.z)[cell]
        effect = _design_effect(hits, fitted, owner, z)
        if effect > 1:
            cautious = _sample(cells, 1 / effect)
    return LimitFit(over_subjects, typical_contrast, best, cautious, np.ptp(x) / _VOLUME_BINS / 2)


def _binned(values: Array, count: int) -> Array:
    return ((values - values.min()) / (np.ptp(values) + 1e-6) * count).astype(int)


def _mean_probability(curves: _Curves, x: Array, z: Array) -> Array:
    few = _Curves(*(values[:: len(values) // 200] for values in vars(curves).values()))
    parts = np.array_split(np.array([x, z], np.float32), 1 + len(x) // 2000, axis=1)
    return np.concatenate([few.probability(*part).mean(axis=0) for part in parts])


def _design_effect(hits: Array, fitted: Array, owner: Array, z: Array) -> float:
    """How many lesions are worth one independent lesion (Rao and Scott's correction).

    It is the spread of the subjects' summed residuals over the spread that chance alone would
    give, and is raised as Student's t is for few subjects. Subjects may differ in how faint a
    lesion they show, or only at the typical contrast, so it is the larger of the two.
    """
    from scipy.special import ndtri, stdtrit

    count = owner.max() + 1
    effects = []
    for weights in (np.ones_like(z), np.exp(-0.5 * (z / 0.4) ** 2)):
        totals = np.bincount(owner, weights * (hits - fitted))
        effects.append(
            count * totals.var(ddof=1) / (weights**2 * fitted * (1 - fitted) + 1e-9).sum()
        )
    return float(max(effects) * (stdtrit(count - 1, 0.975) / ndtri(0.975)) ** 2)


def _sample(cells: _Cells, power: float) -> _Curves:
    """Sequential Monte Carlo, from the prior to the prior times the likelihood to a power."""
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(_PARTICLES, 6))
    fit = cells.log_likelihood(normal)
    heat = 0.0
    sweeps = []
    while heat < power:
        step = power - heat
        # As far as leaves half of the particles' worth.
        while True:
            weights = np.exp(step * (fit - fit.max()))
            if not weights.sum() ** 2 < _PARTICLES / 2 * (weights**2).sum():
                break
            step *= 0.8
        heat = power if step == power - heat else heat + step
        places = (rng.random() + np.arange(_PARTICLES)) / _PARTICLES * weights.sum()
        chosen = np.searchsorted(np.cumsum(weights)[:-1], places)
        normal, fit = normal[chosen], fit[chosen]
        for _ in range(_MOVES + (_KEPT * 3 if heat == power else 0)):
            # The difference of two other particles has the sample's own scale and direction.
            first, second = rng.integers(_PARTICLES, size=(2, _PARTICLES))
            scale = np.exp(rng.uniform(-2, 0, (_PARTICLES, 1))) * (rng.random(normal.shape) < 0.5)
            moved = normal + scale * (normal[first] - normal[second])
            proposed = cells.log_likelihood(moved)
            gain = heat * (proposed - fit) + ((normal**2 - moved**2) / 2).sum(axis=1)
            taken = gain > -rng.exponential(size=_PARTICLES)
            normal, fit = np.where(taken[:, None], moved, normal), np.where(taken, proposed, fit)
            sweeps.append(normal)
    return cells.curves(np.concatenate(sweeps[-3 * _KEPT :: 3]))
