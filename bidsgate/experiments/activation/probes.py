"""Time courses that let an effect map tell the time.

A shift of a second hardly changes a blob's effect. So some blobs, the probes, carry a course whose
effect is zero while the pipeline's timing is right, and grows with the error. A lag probe answers
to a shift, and a clock probe to a wrong TR. The pipeline's model is unknown, so each course is the
least-squares answer over many likely ones.

Confounds in the model, such as 24 motion regressors, give the probes an effect too. Control probes
measure how much: they are like the others, but do not answer to timing.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bidsgate.experiments.activation import glm
from bidsgate.imaging import Array

CONTROLS = 6

_HIGHEST_HZ = 0.12
_HIGHEST_CYCLES_PER_TR = 0.25  # any slice-time interpolation passes these
_RIDGE = 0.0005
# A timing error is a shift, and a further shift that is reached at the run's end, in seconds.
_SMALL_ERRORS_S = np.array([(0, 0), (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)])
_LARGE_ERRORS_S = np.array(list(product((-1.5, 0, 1.5), (-2, 0, 2))))
_NEGLIGIBLE = 0.03  # of the largest singular value


class Probes(NamedTuple):
    """The cosine coefficients of each course, whose peak is 1."""

    lag: Array
    clock: Array
    controls: Array


def course(coefficients: Sequence[float], duration_s: float, times_s: Array) -> Array:
    """A probe's value at any times."""
    return np.polynomial.chebyshev.chebval(np.cos(np.pi * times_s / duration_s), coefficients)


def design_probes(regressor: Array, tr_s: float, motion: Array, rng: np.random.Generator) -> Probes:
    duration_s = len(regressor) * tr_s
    count = int(2 * duration_s * min(_HIGHEST_HZ, _HIGHEST_CYCLES_PER_TR / tr_s))
    plain, confounded = _likely_weights(regressor, tr_s, motion, rng)
    models = np.vstack([plain, confounded])
    # Above all, a plain model with no error must show none.
    emphasis = np.outer([2, 1, 1, 1, 1], np.repeat([3, 1], len(plain))).reshape(-1, 1)
    effects = emphasis * _effects(models, _SMALL_ERRORS_S, duration_s, count)
    wanted = emphasis * np.repeat(_SMALL_ERRORS_S, len(models), axis=0)
    lag, clock = (_low_peaked(effects.T @ effects, each) for each in wanted.T @ effects)
    of_timing = _effects(plain, _LARGE_ERRORS_S, duration_s, count)
    return Probes(lag, clock, _controls(np.array([lag, clock]), of_timing, rng))


def _effects(models: Array, errors_s: Array, duration_s: float, count: int) -> Array:
    """The effect of each cosine (columns) under each error and model (rows)."""
    positions = (np.arange(models.shape[1]) + 0.5) / models.shape[1]
    rows = []
    for shift_s, drift_s in errors_s:
        delays = (shift_s + drift_s * (2 * positions - 1)) / duration_s
        rows.append(models @ glm.cosines(positions - delays, count))
    return np.vstack(rows)


def _fine_cosines(count: int) -> Array:
    return glm.cosines(np.linspace(0, 1, 8 * count), count)


def _low_peaked(normal: Array, wanted: Array) -> Array:
    """A ridge solution whose penalty moves to its peaks (Lawson, 1961), scaled to a peak of 1.

    The amplitude bounds the peak, so a flatter course is a more sensitive probe.
    """
    basis = _fine_cosines(len(wanted))
    ridge, weights = _RIDGE * np.trace(normal) / len(wanted), np.ones(len(basis))
    for _ in range(8):
        penalty = (basis.T * weights) @ basis / weights.sum()
        solved = np.linalg.solve(normal + ridge * penalty, wanted)
        heights = np.abs(basis @ solved)
        weights *= heights / heights.max() + 0.05
    return solved / heights.max()


def _controls(probes: Array, of_timing: Array, rng: np.random.Generator) -> Array:
    """Unrelated random courses with the probes' spectrum, less all that timing errors act on."""
    spectrum = np.sqrt(gaussian_filter1d((glm.unit_length(probes.T) ** 2).sum(axis=1), 4))
    courses = spectrum[:, None] * rng.standard_normal((len(spectrum), CONTROLS))
    _, sizes, directions = np.linalg.svd(of_timing, full_matrices=False)
    # A very short run has few cosines, and the controls need some of them.
    directions = directions[sizes > _NEGLIGIBLE * sizes[0]][: len(spectrum) - CONTROLS]
    courses = np.linalg.qr(glm.residuals(courses, directions.T))[0]
    peaks = np.abs(_fine_cosines(len(spectrum)) @ courses).max(axis=0)
    return (courses / peaks).T


def _likely_weights(
    regressor: Array, tr_s: float, motion: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Of the plain models, and of as many with confounds and censored volumes."""
    volumes = len(regressor)
    drifts = [
        *(glm.drifts(volumes, tr_s, period_s) for period_s in (90, 100, 128, 200)),
        *(np.vander(np.linspace(-1, 1, volumes), count) for count in (2, 3, 4, 5)),
    ]
    plain, confounded = [], []
    for drift, rho in product(drifts, (0, 0.3, 0.5, 0.7, 0.85)):
        noise = rng.standard_normal((volumes, 6))
        censored = np.unique([*range(rng.integers(1, 6)), *rng.integers(volumes, size=3)])
        confounds = [
            motion,
            noise + 0.5 * np.sqrt(tr_s) * noise.cumsum(axis=0),
            np.arange(volumes)[:, None] == censored,
        ]
        chosen = [each for each in confounds if rng.random() < 0.6]
        plain.append(glm.weights(regressor, drift, rho))
        confounded.append(glm.weights(regressor, np.hstack([drift, *chosen]), rho))
    return np.array(plain), np.array(confounded)
