"""How late the response comes: from a series, or from the probes in an effect map."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.activation import glm
from bidsgate.experiments.activation.acquisition import middle_times
from bidsgate.experiments.activation.plan import time_course
from bidsgate.experiments.activation.records import (
    ActivationTruth,
    Kind,
    ProbeReading,
    SliceFault,
    Timing,
)
from bidsgate.imaging import Array

_IN_STEP_S = 0.1
_NEARBY_S = np.arange(-4, 4.01, 0.02)
_USUAL_RHO = 0.6
# For want of control probes: an error as large as six motion regressors leave, at the worst.
_ASSUMED_MARGIN_S = 0.5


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
        ramp = 2 * (self.times_s - self.times_s[0]) / np.ptp(self.times_s) - 1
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
        return glm.unit_length(glm.residuals(response(times_s).T, nuisance)).T

    return shapes


def clock_of_series(
    course: Array, times_s: Array, nuisance: Array, truth: ActivationTruth
) -> tuple[Clock, float]:
    """The errors that explain the blobs' common time course best, and the correlation reached."""
    shapes = _matcher(truth, nuisance)
    course = glm.unit_length(glm.residuals(course, nuisance))
    return _search(Clock(times_s), lambda true_times_s: shapes(true_times_s) @ course, 20)


def lags_of_series(series: Array, clock: Clock, nuisance: Array, truth: ActivationTruth) -> Array:
    """Each voxel's lag."""
    lags = clock.lag_s + _NEARBY_S
    shapes = _matcher(truth, nuisance)(clock.delayed(lags, clock.drift_s))
    return lags[(shapes @ series).argmax(axis=0)]


def _usual_weights(truth: ActivationTruth) -> Array:
    """What a plain model multiplies the volumes by, to give the effect."""
    timing = truth.timing
    regressor = time_course(truth, "activation", middle_times(timing))
    return glm.weights(regressor, glm.drifts(timing.volumes, timing.tr_s), _USUAL_RHO)


def lags_of_probes(
    lag_effects: Array, clock_effect: float, truth: ActivationTruth
) -> tuple[Clock, Array]:
    """The errors, and each voxel's lag, from the probes' effects over those of activation."""
    response, lag_probe, clock_probe = (
        _tabulated(truth, kind) for kind in ("activation", "lag probe", "clock probe")
    )
    weights = _usual_weights(truth)
    seen = glm.unit_length(np.array([1, lag_effects.mean(), clock_effect]))

    def merit(times_s: Array) -> Array:
        effects = [course(times_s) @ weights for course in (response, lag_probe, clock_probe)]
        return seen @ glm.unit_length(np.array(effects))

    clock, _ = _search(Clock(middle_times(truth.timing)), merit, 7)
    lags = clock.lag_s + _NEARBY_S
    curve = lag_probe(clock.delayed(lags, clock.drift_s)) @ weights
    curve /= response(clock.true_times_s) @ weights
    low, high = curve.argmin(), curve.argmax()
    if high <= low:
        return clock, np.full(len(lag_effects), clock.lag_s)
    return clock, np.interp(lag_effects, np.maximum.accumulate(curve[low:high]), lags[low:high])


def readings(
    lag_s: float, tr_error_pct: float, control_effects: Mapping[int, float], truth: ActivationTruth
) -> tuple[ProbeReading, ProbeReading]:
    """The lag and the TR's error, each with the errors that the pipeline's model may leave in it.

    A model acts by chance on any course, in proportion to its size. So each control's effect,
    scaled to a probe's size, is an example of what the model has added to that probe's.
    """
    clock, weights = Clock(middle_times(truth.timing)), _usual_weights(truth)
    examples = {
        control: effect / np.linalg.norm(truth.controls[control])
        for control, effect in control_effects.items()
    }

    def reading(value: float, kind: Kind, step_s: tuple[float, float], unit: float) -> ProbeReading:
        """`step_s` is half a second of the error, and `unit` is what a second of it reads."""
        early = time_course(truth, kind, clock.delayed(-step_s[0], -step_s[1]))
        late = time_course(truth, kind, clock.delayed(*step_s))
        scale = unit * np.linalg.norm(truth.probes[kind]) / ((late - early) @ weights)
        errors = {control: round(scale * each, 4) for control, each in examples.items()}
        margin = ProbeReading.margin_of(errors.values()) if errors else unit * _ASSUMED_MARGIN_S
        return ProbeReading(value=value, margin=margin, errors=errors)

    pct_per_second = 100 / (truth.timing.duration_s / 2)
    return (
        reading(lag_s, "lag probe", (0.5, 0), 1),
        reading(tr_error_pct, "clock probe", (0, 0.5), pct_per_second),
    )


def over_slices(
    lags_s: Array, slices: Array, owners: Array, timing: Timing
) -> tuple[float, float, SliceFault | None]:
    """The mean of voxels' lags, their spread between slices, and the fault that it looks like."""
    times = np.array(timing.slice_times_s) - np.mean(timing.slice_times_s)
    lags_s = _without_noise_between_blobs(lags_s, np.column_stack([times[slices], slices]), owners)
    spread = _spread_between_slices(lags_s, slices, owners)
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


def _without_noise_between_blobs(lags_s: Array, traits: Array, owners: Array) -> Array:
    """Each blob's mean lag is replaced by what the `traits` of its slices predict."""
    members = (owners[:, None] == np.unique(owners)).astype(float)

    def blob_means(values: Array) -> Array:
        return members @ np.linalg.lstsq(members, values)[0]

    means = blob_means(lags_s)
    predictors = blob_means(np.column_stack([np.ones(len(owners)), traits]))
    return lags_s - means + predictors @ np.linalg.lstsq(predictors, means, rcond=1e-3)[0]


def _spread_between_slices(lags_s: Array, slices: Array, owners: Array) -> float:
    """Only what two voxels in one slice of a blob agree on counts, which leaves out their noise."""
    cells = np.unique(np.column_stack([owners, slices]), axis=0, return_inverse=True)[1].ravel()
    apart = lags_s - lags_s.mean()
    sums, squares, counts = (np.bincount(cells, each) for each in (apart, apart**2, None))
    has_pairs = counts > 1
    if not has_pairs.any():
        return float(apart.std())
    shared = (sums**2 - squares)[has_pairs] / (counts[has_pairs] - 1)
    return float(np.sqrt(max(shared.sum() / counts[has_pairs].sum(), 0)))
