"""The run's own noise, and a design that meets it in the usual way.

Maps hold one design. By chance, one may follow the run's real task and make any pipeline look
liberal, while another makes even OLS look sound. So of many random designs, the case gets the one
whose false positives are most like those of all.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.activation import design, glm, motion
from bidsgate.experiments.activation.records import Timing
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import transformed

_VOXELS = 5000
_SLOW_SHARE = 0.08
_DESIGNS = 100


@dataclass(frozen=True, eq=False)
class Noise:
    """A sample of the brain's voxels, with motion and drifts removed."""

    series: Array
    is_slow: Array
    """Whether each is among the most autocorrelated, where a wrong noise model shows."""
    slow: Image
    """Those, as a mask."""


def sample_noise(
    series: Array, brain: Image, poses: Array, tr_s: float, rng: np.random.Generator
) -> Noise:
    grid, inside = brain.grid, np.argwhere(brain.data)
    voxels = inside[np.sort(rng.choice(len(inside), min(_VOXELS, len(inside)), replace=False))]
    values = [
        motion.sample(series[..., index], transformed(grid.inverse @ pose @ grid.affine, voxels))
        for index, pose in enumerate(poses)
    ]
    left = glm.residuals(np.array(values), glm.drifts(len(poses), tr_s))
    rho = glm.autocorrelation(left)
    is_slow = rho >= np.quantile(rho, 1 - _SLOW_SHARE)
    slow = np.zeros(grid.shape, bool, order="F")
    slow[tuple(voxels[is_slow].T)] = True
    return Noise(left, is_slow, brain.with_data(slow))


def typical_events(noise: Noise, timing: Timing, kind: str, rng: np.random.Generator) -> Array:
    """Onsets and durations."""
    times_s = (np.arange(timing.volumes) + 0.5) * timing.tr_s
    drawn, regressors = design.draw_many(kind, times_s, _DESIGNS, rng)
    drifts = glm.drifts(timing.volumes, timing.tr_s)
    x, y = (
        each / np.maximum(np.linalg.norm(each, axis=0), 1e-12)
        for each in (glm.residuals(regressors, drifts), noise.series)
    )
    plain = x.T @ y
    whitened = glm.t_values(y[:, noise.is_slow], regressors, drifts, null=True)
    sizes = np.transpose([(t**2).mean(axis=1) for t in (plain, plain[:, noise.is_slow], whitened)])
    off = np.column_stack([sizes - sizes.mean(axis=0), plain.mean(axis=1)])
    return drawn[(off**2 / np.maximum(off.var(axis=0), 1e-30)).sum(axis=1).argmin()]
