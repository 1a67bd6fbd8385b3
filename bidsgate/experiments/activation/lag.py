"""How late the response comes: from a series, or from the probes in an effect map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.activation import glm
from bidsgate.experiments.activation.plan import time_course
from bidsgate.experiments.activation.records import ActivationTruth, Kind, SliceFault, Timing
from bidsgate.imaging import Array

_IN_STEP_S = 0.1
_NEARBY_S = np.arange(-4, 4.01, 0.02)
_USUAL_RHO = 0.6


@dataclass(frozen=True, eq=False)
class Clock:
    """The times that a model gives a run's volumes, and how far the response is behind them."""

    times_s: Array
    lag_s: float = 0.0
    """In the middle of the run."""
    drift_s: float = 0.0
    """What has been added to that by the end."""

    def delayed(self, lag_s: Array | float, drift_s: Array | float) -> Array:
        """The true times (…×volumes) under such errors."""
        ramp = np.linspace(-1, 1, len(self.times_s))
        return self.times_s - np.asarray(lag_s)[..., None] - np.asarray(drift_s)[..., None] * ramp

    @property
    def true_times_s(self) -> Array:
        return self.delayed(self.lag_s, self.drift_s)

    @property
    def tr_error_pct(self) -> float:
        return float(100 * (np.ptp(self.times_s) / np.ptp(self.true_times_s) - 1))


def _tabulated(truth: ActivationTruth, kind: Kind) -> Callable[[Array], Array]:
    seconds = np.arange(-40, truth.timing.duration_s + 40, 0.05)
    values = time_course(truth, kind, seconds)
    return lambda times_s: np.interp(times_s, seconds, values)


def _search(clock: Clock, merit: Callable[[Array], Array], reach_s: float) -> tuple[Clock, float]:
    """The errors whose true times have most merit, on finer and finer grids."""
    lag_s = drift_s = 0.0
    step_s = 1.0
    lags, drifts = np.arange(-reach_s, reach_s + 1), np.arange(-reach_s, reach_s + 1)
    for _ in range(4):
        a, b = np.meshgrid(lag_s + step_s * lags, drift_s + step_s * drifts)
        merits = merit(clock.delayed(a.ravel(), b.ravel()))
        # Of two that fit alike, the smaller error is the likelier.
        best = (merits - 2e-3 * step_s**2 * np.hypot(a, b).ravel()).argmax()
        lag_s, drift_s = float(a.flat[best]), float(b.flat[best])
        step_s, lags, drifts = step_s / 5, np.arange(-6, 7), np.arange(-6, 7)
    return Clock(clock.times_s, lag_s, drift_s), float(merits[best])


def _matcher(truth: ActivationTruth, nuisance: Array) -> Callable[[Array], Array]:
    """From times (N×volumes) to responses without drifts, of length 1."""
    response = _tabulated(truth, "activation")

    def shapes(times_s: Array) -> Array:
        left = glm.residuals(response(times_s).T, nuisance)
        return (left / np.maximum(np.linalg.norm(left, axis=0), 1e-12)).T

    return shapes


def clock_of_series(
    course: Array, clock: Clock, nuisance: Array, truth: ActivationTruth
) -> tuple[Clock, float]:
    """The errors that explain the blobs' common time course best, and the correlation reached."""
    shapes = _matcher(truth, nuisance)
    course = glm.residuals(course, nuisance)
    course = course / max(np.linalg.norm(course), 1e-30)
    return _search(clock, lambda times_s: shapes(times_s) @ course, 20)


def lags_of_series(series: Array, clock: Clock, nuisance: Array, truth: ActivationTruth) -> Array:
    """Each voxel's lag."""
    lags = clock.lag_s + _NEARBY_S
    shapes = _matcher(truth, nuisance)(clock.delayed(lags, clock.drift_s))
    return lags[(shapes @ series).argmax(axis=0)]


def lags_of_probes(
    lag_effects: Array, clock_effect: float, truth: ActivationTruth
) -> tuple[Clock, Array]:
    """The errors, and each voxel's lag, from the probes' effects over those of activation."""
    timing = truth.timing
    clock = Clock((np.arange(timing.volumes) + 0.5) * timing.tr_s)
    courses = [_tabulated(truth, kind) for kind in ("activation", "lag probe", "clock probe")]
    weights = glm.weights(
        courses[0](clock.times_s), glm.drifts(timing.volumes, timing.tr_s), _USUAL_RHO
    )
    seen = np.array([1, lag_effects.mean(), clock_effect])

    def merit(times_s: Array) -> Array:
        effects = np.array([course(times_s) @ weights for course in courses])
        return seen @ effects / np.linalg.norm(effects, axis=0) / np.linalg.norm(seen)

    clock, _ = _search(clock, merit, 7)
    lags = clock.lag_s + _NEARBY_S
    curve = courses[1](clock.delayed(lags, clock.drift_s)) @ weights
    curve /= courses[0](clock.true_times_s) @ weights
    low, high = curve.argmin(), curve.argmax()
    if high <= low:
        return clock, np.full(len(lag_effects), clock.lag_s)
    return clock, np.interp(lag_effects, np.maximum.accumulate(curve[low:high]), lags[low:high])


def over_slices(
    lags_s: Array, slices: Array, owners: Array, timing: Timing
) -> tuple[float, float, SliceFault | None]:
    """The mean of voxels' lags, their spread between slices, and the fault that it looks like.

    Noise is left out. Within a blob, only what two voxels of a slice agree on counts as spread;
    and between blobs, only what goes with their slices' times or places.
    """
    times = np.array(timing.slice_times_s) - np.mean(timing.slice_times_s)
    blobs = (owners[:, None] == np.unique(owners)).astype(float)
    trends = np.column_stack([lags_s, np.ones(len(slices)), times[slices], slices])
    means = blobs @ np.linalg.lstsq(blobs, trends)[0]
    lags_s = (
        lags_s
        - means[:, 0]
        + means[:, 1:] @ np.linalg.lstsq(means[:, 1:], means[:, 0], rcond=1e-3)[0]
    )
    cells = np.unique(np.column_stack([owners, slices]), axis=0, return_inverse=True)[1].ravel()
    apart = lags_s - lags_s.mean()
    sums, squares, counts = (np.bincount(cells, each) for each in (apart, apart**2, None))
    shared = (sums**2 - squares)[counts > 1] / (counts[counts > 1] - 1)
    variance = shared.sum() / counts[counts > 1].sum() if len(shared) else apart.var()
    spread = float(np.sqrt(max(variance, 0)))
    if spread < _IN_STEP_S or not times.any():
        return float(lags_s.mean()), spread, None
    patterns: list[tuple[SliceFault, Array]] = [
        ("uncorrected", -times),
        ("reversed", times[::-1] - times),
        ("reversed", -2 * times),
    ]
    fault, pattern = min(patterns, key=lambda each: (lags_s - each[1][slices]).var())
    left = lags_s - pattern[slices]
    if left.var() > 0.5 * lags_s.var():
        return float(lags_s.mean()), spread, "other"
    return float(left.mean()), spread, fault  # over all slices, not just the blobs'
