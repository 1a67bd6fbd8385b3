"""The general linear model that bidsgate fits: one regressor, cosine drifts and AR(1) noise.

Series are time × voxels.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri, stdtr

from bidsgate.imaging import Array

HIGH_PASS_S = 128.0
_CORRELATIONS = np.arange(-0.6, 0.96, 0.05)


def cosines(positions: Array, count: int) -> Array:
    """The first cosines, from the constant on, at positions from 0 to 1."""
    return np.cos(np.pi * positions[..., None] * np.arange(count))


def drifts(volumes: int, tr_s: float, high_pass_s: float = HIGH_PASS_S) -> Array:
    return drifts_at(tr_s * np.arange(volumes), tr_s, high_pass_s)


def drifts_at(times_s: Array, tr_s: float, high_pass_s: float = HIGH_PASS_S) -> Array:
    """For a series that may have gaps."""
    duration_s = times_s[-1] - times_s[0] + tr_s
    positions = (times_s - times_s[0] + tr_s / 2) / duration_s
    return cosines(positions, int(2 * duration_s / high_pass_s + 1e-9) + 1)


def residuals(series: Array, columns: Array) -> Array:
    basis = np.linalg.qr(columns)[0].astype(series.dtype)
    return series - basis @ (basis.T @ series)


def unit_length(columns: Array) -> Array:
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)


def independent(columns: Array) -> Array:
    """An orthonormal basis of columns that may repeat each other, or be zero."""
    basis, sizes, _ = np.linalg.svd(unit_length(columns), full_matrices=False)
    return basis[:, sizes > 1e-6]


def autocorrelation(series: Array) -> Array:
    return (series[1:] * series[:-1]).sum(axis=0) / np.maximum((series**2).sum(axis=0), 1e-30)


def whitened(series: Array, rho: float) -> Array:
    return np.concatenate([series[:1] * (1 - rho**2) ** 0.5, series[1:] - rho * series[:-1]])


def weights(regressor: Array, nuisance: Array, rho: float = 0.0) -> Array:
    """What a series is multiplied by, and summed, to give the regressor's effect."""
    alone = residuals(whitened(regressor, rho), whitened(nuisance, rho))
    alone /= alone @ alone
    # The transpose of whitening.
    return np.append(alone[0] * (1 - rho**2) ** 0.5, alone[1:]) - rho * np.append(alone[1:], 0)


def t_to_z(t: Array, dof: float) -> Array:
    return -np.sign(t) * ndtri(np.maximum(stdtr(dof, -np.abs(t, dtype=float)), 1e-300))


def t_values(series: Array, regressors: Array, nuisance: Array, *, null: bool) -> Array:
    """Each regressor's t (regressors × voxels), fitted alone with the nuisance columns.

    Where the regressors are `null`, the noise is estimated without them.
    """
    model = nuisance if null else np.column_stack([regressors, nuisance])
    series = residuals(series.astype(np.float64), nuisance)
    noise = residuals(series, model)
    seen = autocorrelation(noise)
    bins = np.abs(seen[:, None] - _expected_correlations(model)).argmin(axis=1)
    t = np.zeros((regressors.shape[1], series.shape[1]))
    for index in np.unique(bins):
        rho = float(_CORRELATIONS[index])
        white = whitened(nuisance, rho)
        x, y = (
            residuals(whitened(each, rho), white) for each in (regressors, series[:, bins == index])
        )
        explained = (x / np.linalg.norm(x, axis=0)).T @ y
        variance = ((y**2).sum(axis=0) - explained**2) / degrees_of_freedom(nuisance)
        t[:, bins == index] = explained / np.sqrt(np.maximum(variance, 1e-30))
    return t


def degrees_of_freedom(nuisance: Array) -> int:
    return nuisance.shape[0] - nuisance.shape[1] - 1


def _expected_correlations(model: Array) -> Array:
    """What residuals show of each true correlation: less, as the model takes the slow part."""
    noise = np.random.default_rng(0).standard_normal((len(model), 1, 20_000 // len(model) + 1))
    noise = np.repeat(noise, len(_CORRELATIONS), axis=1)
    for index in range(1, len(noise)):
        noise[index] += _CORRELATIONS[:, None] * noise[index - 1]
    left = residuals(noise.reshape(len(model), -1), model).reshape(noise.shape)
    return (left[1:] * left[:-1]).sum(axis=(0, 2)) / (left**2).sum(axis=(0, 2))
