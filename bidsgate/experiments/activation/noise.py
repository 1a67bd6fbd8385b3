"""The run's own noise, and a design that meets it in the usual way.

Maps hold one design. By chance, one may follow the run's real task and make any pipeline look
liberal, while another makes even OLS look sound. So of many random designs, the case gets the one
whose false positives are most like those of all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.activation import design, glm, motion
from bidsgate.experiments.activation.acquisition import middle_times
from bidsgate.experiments.activation.outliers import find_outliers
from bidsgate.experiments.activation.records import Timing
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import transformed

_VOXELS = 5000
_SLOW_SHARE = 0.08
_DESIGNS = 100


@dataclass(frozen=True, eq=False)
class Noise:
    """A sample of the brain's voxels, with motion, outlying volumes and drifts removed."""

    series: Array
    volumes: Array
    """The run's volumes that it holds."""
    is_slow: Array
    """Whether each voxel is among the most autocorrelated, where a wrong noise model shows."""
    slow: Image
    """Those, as a mask."""


def sample_noise(
    series: Array, brain: Image, poses: Array, tr_s: float, rng: np.random.Generator
) -> Noise:
    grid, inside = brain.grid, np.argwhere(brain.data)
    voxels = inside[np.sort(rng.choice(len(inside), min(_VOXELS, len(inside)), replace=False))]
    aligned = np.empty((len(poses), len(voxels)))
    for index, pose in enumerate(poses):
        moved = transformed(grid.inverse @ pose @ grid.affine, voxels)
        aligned[index] = motion.sample(series[..., index], moved)
    drifts = glm.drifts(len(poses), tr_s)
    volumes = np.flatnonzero(~find_outliers(aligned, drifts))
    noise = glm.residuals(aligned[volumes], drifts[volumes])
    rho = glm.autocorrelation(noise)
    is_slow = rho >= np.quantile(rho, 1 - _SLOW_SHARE)
    slow = np.zeros(grid.shape, bool, order="F")
    slow[tuple(voxels[is_slow].T)] = True
    return Noise(noise, volumes, is_slow, brain.with_data(slow))


def typical_events(noise: Noise, timing: Timing, kind: str, rng: np.random.Generator) -> Array:
    """Onsets and durations."""
    drawn, regressors = design.draw_many(kind, middle_times(timing), _DESIGNS, rng)
    regressors = regressors[noise.volumes]
    drifts = glm.drifts(timing.volumes, timing.tr_s)[noise.volumes]
    series = glm.unit_length(noise.series)
    correlations = glm.unit_length(glm.residuals(regressors, drifts)).T @ series
    whitened_t = glm.t_values(series[:, noise.is_slow], regressors, drifts, null=True)
    traits = np.column_stack(
        [
            (correlations**2).mean(axis=1),
            (correlations[:, noise.is_slow] ** 2).mean(axis=1),
            (whitened_t**2).mean(axis=1),
        ]
    )
    # A typical design has the mean of each trait, and does not follow the global signal.
    departures = np.column_stack([traits - traits.mean(axis=0), correlations.mean(axis=1)])
    oddness = (departures**2 / np.maximum(departures.var(axis=0), 1e-30)).sum(axis=1)
    return drawn[oddness.argmin()]
