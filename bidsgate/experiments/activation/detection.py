"""What passes the threshold: blobs that should, and voxels of the twin that should not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from bidsgate.experiments.activation import design, glm
from bidsgate.experiments.activation.records import Z_THRESHOLD, BlobScore
from bidsgate.experiments.activation.timeseries import TimeSeries
from bidsgate.imaging import Array

FAKE_DESIGNS = 100
_NULL_VOXELS = 6000
# From one fake design to the next, a real run's rate varies like a gamma variable of this shape.
_ONE_DESIGN_SHAPE = 1.0
_LEAST_RATE = 1e-4  # a few voxels


@dataclass(frozen=True)
class FalsePositives:
    rate: float
    z_sd: float | None
    """Where the noise is slow."""
    z_spread: float
    """The root mean square z of all voxels."""
    designs: int
    se: float | None


def false_positives(z: Array, is_slow: Array) -> FalsePositives:
    """From z without activation (designs × voxels), and which voxels have slow noise."""
    rates = (z > Z_THRESHOLD).mean(axis=1)
    se = float(rates.std(ddof=1) / np.sqrt(len(z))) if len(z) > 1 else None
    z_sd = float(np.sqrt(np.mean(z[:, is_slow] ** 2))) if is_slow.any() else None
    return FalsePositives(float(rates.mean()), z_sd, float(np.sqrt(np.mean(z**2))), len(z), se)


def over_fake_designs(
    twin: TimeSeries, voxels: Array, is_slow: Array, kind: str, seed: int
) -> FalsePositives:
    """With bidsgate's model, on a sample of these voxels (N×3)."""
    rng = np.random.default_rng(seed)
    times_s, nuisance = twin.model.times_s, twin.model.nuisance
    _, regressors = design.draw_many(kind, times_s - times_s[0], FAKE_DESIGNS, rng)
    dof = glm.degrees_of_freedom(nuisance)

    def t_of(chosen: Array) -> Array:
        some = np.sort(rng.permutation(chosen)[:_NULL_VOXELS])
        return glm.t_values(twin.at(voxels[some]), regressors, nuisance, null=True)

    # Scaled so, t passes the threshold exactly where z would, and no slow conversion is needed.
    scale = Z_THRESHOLD / stdtrit(dof, ndtr(Z_THRESHOLD))
    nearly_z = scale * t_of(np.arange(len(voxels)))
    found = false_positives(nearly_z, np.zeros(nearly_z.shape[1], bool))
    if not is_slow.any():
        return found
    slow_z = glm.t_to_z(t_of(np.flatnonzero(is_slow)), dof)
    return replace(found, z_sd=float(np.sqrt(np.mean(slow_z**2))))


def rate_bounds(mean: float, errors: Sequence[float | None]) -> tuple[float, float]:
    """A 95 % interval for the mean rate of these runs over all designs."""
    count = len(errors)
    if None not in errors:
        reach = 2 * float(np.linalg.norm(np.array(errors))) / count
        return max(mean - reach, 0), min(mean + reach, 1)
    shape = _ONE_DESIGN_SHAPE * count
    low, high = (shape / gammaincinv(shape, tail) for tail in (0.975, 0.025))
    return float(mean * low), min(float(max(mean, _LEAST_RATE / count) * high), 1)


def amplitude_50_pct(scores: Sequence[BlobScore]) -> float | None:
    """Spearman and Kärber's estimate, for amplitudes that double; None if it is above them all."""
    if any(each.detected is None for each in scores):
        return None
    levels = sorted({each.amplitude_pct for each in scores})
    shares = [np.mean([bool(b.detected) for b in scores if b.amplitude_pct == a]) for a in levels]
    if not shares or shares[-1] < 0.5:
        return None
    return float(levels[-1] * 2 ** (0.5 - sum(shares)))
