"""Time courses that let an effect map tell the time.

A shift of a second hardly changes a blob's effect. So some blobs, the probes, carry a course whose
effect is zero while the pipeline's timing is right, and grows with the error. A lag probe answers
to a shift, and a clock probe to a wrong TR. The pipeline's model is unknown, so each course is the
least-squares answer over many likely ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from bidsgate.experiments.activation import glm
from bidsgate.imaging import Array

_HIGHEST_HZ = 0.12
_HIGHEST_CYCLES_PER_TR = 0.25  # any slice-time interpolation passes these

_RIDGE = 0.0005


def course(coefficients: Sequence[float], duration_s: float, times_s: Array) -> Array:
    """A probe's value at any times."""
    return np.polynomial.chebyshev.chebval(np.cos(np.pi * times_s / duration_s), coefficients)


def design_probes(
    regressor: Array, tr_s: float, motion: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The cosine coefficients of the lag probe and the clock probe, each with a peak of 1."""
    volumes = len(regressor)
    duration_s, times_s = volumes * tr_s, (np.arange(volumes) + 0.5) * tr_s
    count = int(2 * duration_s * min(_HIGHEST_HZ, _HIGHEST_CYCLES_PER_TR / tr_s))
    models = np.array(list(_likely_weights(regressor, tr_s, motion, rng)))
    # The shift, and the further shift at the run's end, in seconds.
    errors = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]) / 2
    # Above all, a plain model with no error must show none.
    emphasis = np.outer([2, 1, 1, 1, 1], np.repeat([3, 1], len(models) // 2)).reshape(-1, 1)
    effects = emphasis * np.vstack(
        [
            models
            @ glm.cosines((times_s - a - b * (2 * times_s / duration_s - 1)) / duration_s, count)
            for a, b in errors
        ]
    )
    normal = effects.T @ effects
    wanted = effects.T @ (emphasis * np.repeat(errors, len(models), axis=0))
    lag, clock = (_low_peaked(normal, each) for each in wanted.T)
    return lag, clock


def _low_peaked(normal: Array, wanted: Array) -> Array:
    """A ridge solution whose penalty moves to its peaks (Lawson, 1961), scaled to a peak of 1.

    The amplitude bounds the peak, so a flatter course is a more sensitive probe.
    """
    basis = glm.cosines(np.linspace(0, 1, 8 * len(wanted)), len(wanted))
    ridge, weights = _RIDGE * np.trace(normal) / len(wanted), np.ones(len(basis))
    for _ in range(8):
        penalty = (basis.T * weights) @ basis / weights.sum()
        solved = np.linalg.solve(normal + ridge * penalty, wanted)
        heights = np.abs(basis @ solved)
        weights *= heights / heights.max() + 0.05
    return solved / heights.max()


def _likely_weights(
    regressor: Array, tr_s: float, motion: Array, rng: np.random.Generator
) -> Iterator[Array]:
    """The plain models, then as many with confounds and censored volumes."""
    volumes = len(regressor)
    drifts = [
        *(glm.drifts(volumes, tr_s, period_s) for period_s in (90, 100, 128, 200)),
        *(np.vander(np.linspace(-1, 1, volumes), count) for count in (2, 3, 4, 5)),
    ]
    plain = list(product(drifts, (0, 0.3, 0.5, 0.7, 0.85)))
    yield from (glm.weights(regressor, drift, rho) for drift, rho in plain)
    for drift, rho in plain:
        noise = rng.standard_normal((volumes, 6))
        censored = np.unique([*range(rng.integers(1, 6)), *rng.integers(volumes, size=3)])
        extras = [
            motion,
            noise + 0.5 * np.sqrt(tr_s) * noise.cumsum(axis=0),
            np.arange(volumes)[:, None] == censored,
        ]
        chosen = [each for each in extras if rng.random() < 0.6]
        yield glm.weights(regressor, np.hstack([drift, *chosen]), rho)
