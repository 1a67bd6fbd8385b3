"""The size and shape of the blobs that came back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from bidsgate.experiments.activation import blobs
from bidsgate.experiments.activation.motion import sample
from bidsgate.experiments.activation.spaces import Frame
from bidsgate.imaging import Array, Image
from bidsgate.imaging.filters import gaussian, linear_matrix

MEASURED_PCT = 0.5  # below this, rounding and the pipeline's own noise blur a blob's recovery
_FWHM_MM = np.arange(0, 20.01, 0.1)
_STEP_MM = 0.25
_RADII_MM = np.arange(0.001, 24, _STEP_MM)
_SIGMAS_PER_FWHM = 0.4247
_FIT_MM = blobs.APART_MM / 2


def core_means(effect: Image, frame: Frame, centres: Array) -> Array:
    """Zero for a blob that the output leaves out."""
    cores = frame.around(centres, blobs.CORE_MM)
    return np.array([effect.data[index].mean() if len(points) else 0 for index, points in cores])


def integrated(
    effect: Image, frame: Frame, centres: Array, heights: Array, mean: Image, fwhm_mm: float
) -> float:
    """The signal summed around the blobs that have a height, over what was put there.

    Smoothing keeps the sum of the signal, not that of per cents, so each voxel counts by the run's
    `mean` there. It goes to its nearest blob.
    """
    blurred = gaussian(mean.data, fwhm_mm * _SIGMAS_PER_FWHM / mean.grid.spacing_mm)
    own, found, expected = np.flatnonzero(heights), 0.0, 0.0
    windows = frame.around(centres[own], blobs.EDGE_MM + 2 + fwhm_mm)
    for blob, (index, points) in zip(own, windows, strict=True):
        distances = np.linalg.norm(points[:, None] - centres, axis=-1)
        voxels, nearest = mean.grid.to_voxels(points), distances.argmin(axis=1) == blob
        found += (effect.data[index] * sample(blurred, voxels))[nearest].sum()
        whole = blobs.profile(distances[:, blob]) @ sample(mean.data, voxels)
        left_out = mean.at(centres[blob]) * blobs.VOLUME_MM3 / effect.grid.voxel_mm3
        expected += heights[blob] * (whole or left_out)
    return float(found / expected) if expected else 0.0


@dataclass(frozen=True)
class Shape:
    """A blob under a Gaussian blur."""

    fwhm_mm: float
    gain: float
    """Its height before the blur, over the amplitude."""
    misfit: float
    """The share of the effect's sum of squares that it leaves."""

    def at(self, distance_mm: Array) -> Array:
        row = _blurred()[np.abs(_FWHM_MM - self.fwhm_mm).argmin()]
        return self.gain * np.interp(distance_mm, _RADII_MM, row)


def fit_shape(effect: Image, frame: Frame, paths: Array, heights: Array) -> Shape:
    """One blur for all these blobs, by least squares with a free height for each.

    Each blob is the mean of itself at the places of its path: places × blobs × 3.
    """
    explained, gains, total = [], [], 0.0
    for blob, (index, points) in enumerate(frame.around(paths.mean(axis=0), _FIT_MM)):
        distances = np.linalg.norm(points - paths[:, blob, None], axis=-1)
        radii = np.mean([linear_matrix(each / _STEP_MM, len(_RADII_MM)) for each in distances], 0)
        models, values = _blurred() @ radii.T, effect.data[index] / heights[blob]
        overlap = models @ values
        gains.append(overlap / np.maximum((models**2).sum(axis=1), 1e-12))
        explained.append(gains[-1] * np.abs(overlap))
        total += values @ values
    sums = np.sum(explained, axis=0)
    best = sums.argmax()
    gain = float(np.median(gains, axis=0)[best])
    return Shape(round(float(_FWHM_MM[best]), 1), gain, float(1 - sums[best] / total))


@cache
def _blurred() -> Array:
    """The blob's radial profile under each blur."""
    r, s = _RADII_MM[:, None], np.arange(0.01, blobs.EDGE_MM, 0.02)
    rows = [blobs.profile(_RADII_MM)]
    for sigma in _FWHM_MM[1:] * _SIGMAS_PER_FWHM:
        shells = np.exp(-0.5 * ((r - s) / sigma) ** 2) - np.exp(-0.5 * ((r + s) / sigma) ** 2)
        rows.append(
            shells @ (s * blobs.profile(s)) * 0.02 / (_RADII_MM * sigma * (2 * np.pi) ** 0.5)
        )
    return np.array(rows)
