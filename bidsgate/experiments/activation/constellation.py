"""Placing an output that nothing else places, by the pattern of its strongest blobs."""

from __future__ import annotations

from itertools import product

import numpy as np
from scipy import ndimage

from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import rotation
from bidsgate.imaging.filters import gaussian
from bidsgate.imaging.grid import transformed

_PEAKS = 12
_LEAST_MATCHED = 8
_MATCH_MM = 6.0
_PITCHES_DEG = (0, -20, 20)


def fit_constellation(effect: Image, centres_mm: Array) -> Array | None:
    """The affine from the image's world to the centres', which come strongest first; or None.

    It may be a mirror image. The method is iterated closest points, from many starts.
    """
    peaks = _peaks(effect)
    if len(peaks) < _LEAST_MATCHED:
        return None
    starts = [
        0.93 * (peaks - peak) * (side, 1, 1) @ rotation(np.radians([pitch, 0, 0])) + centre
        for side, pitch, peak, centre in product((1, -1), _PITCHES_DEG, peaks[:4], centres_mm[:8])
    ]
    placed, source = np.array(starts), np.column_stack([peaks, np.ones(len(peaks))])
    for reach_mm in (16, 12, 8, 6, 6):
        apart = np.linalg.norm(placed[:, :, None] - centres_mm, axis=-1)
        # The start holds the fit where few peaks have a partner.
        weights = (apart.min(axis=-1) < reach_mm)[..., None] + 0.03
        pull = np.where(weights > 1, centres_mm[apart.argmin(axis=-1)], placed)
        weighted = (source * weights).transpose(0, 2, 1)
        matrices = np.linalg.pinv(weighted @ source) @ weighted @ pull
        placed = source @ matrices
    apart = np.linalg.norm(placed[:, :, None] - centres_mm, axis=-1).min(axis=-1)
    stretches = np.linalg.svd(matrices[:, :3], compute_uv=False)
    likely = (stretches[:, 0] < 1.35 * stretches[:, 2]) & (stretches[:, 2] > 0.5)
    best = np.where(likely, np.minimum(apart, _MATCH_MM).sum(axis=1), np.inf).argmin()
    if not likely[best] or (apart[best] < _MATCH_MM).sum() < _LEAST_MATCHED:
        return None
    return np.vstack([matrices[best].T, [0, 0, 0, 1]])


def _peaks(effect: Image) -> Array:
    spacing = effect.grid.spacing_mm
    # The median leaves blobs, and removes the wild values of single voxels outside the brain.
    smooth = gaussian(ndimage.median_filter(effect.data, 2), 3.0 / spacing)
    tops = (smooth == ndimage.maximum_filter(smooth, 2 * np.ceil(9 / spacing) + 1)) & (smooth > 0)
    voxels = np.argwhere(tops)[np.argsort(-smooth[tops])[:_PEAKS]]
    return transformed(effect.grid.affine, voxels - 0.5)  # an even filter shifts by half a voxel
