"""Where a scan may have lesions of its own, without a mask of them.

Cortex is as bright on FLAIR as many lesions are, so no threshold tells them apart. But cortex is
one sheet that reaches the brain's surface, and a lesion is an island: at some threshold it is a
piece of its own, which lies mostly in the template's white matter and rises well above that
threshold.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import label
from bidsgate.transforms.virtual.fields import flat, scatter

_THRESHOLDS = (0.14, 0.19, 0.24, 0.30, 0.37, 0.45, 0.55, 0.7)
# How far an island must rise, where the template is surely white matter and where it is surely not.
_RISE = (0.05, 0.35)
_EDGE = 0.2  # raters outline a lesion about here, or at half of its height if that is less
_SURE = (0.4, 0.8)  # an island counts towards the load by where its whiteness lies between these
_MISSED = 1.2  # real lesions' volume over that of their islands, whose faint parts are lost


@dataclass(frozen=True)
class OwnLesions:
    """`mask` holds all that may be a lesion; `weights` (of `indices`) says how surely."""

    mask: Array
    indices: Array
    weights: Array
    load_mm3: float

    @classmethod
    def given(cls, mask: Array, volume_mm3: float) -> OwnLesions:
        indices = np.flatnonzero(flat(mask))
        return cls(mask, indices, np.ones(len(indices)), volume_mm3)


def find_own_lesions(excess: Array, white: Array, ventricles: Array) -> OwnLesions:
    """The islands of a 1 mm image.

    Parameters
    ----------
    excess
        How much more lesion-like than white matter each voxel is, as a share of its level.
    white, ventricles
        The template's probabilities, smoothed by about the error of its fit.
    """
    indices = np.flatnonzero(flat(excess) > _THRESHOLDS[0])
    values = flat(excess)[indices]
    # The ventricles' place counts too, since lesions line them and the fit is not exact.
    inner = np.minimum(flat(white)[indices] + flat(ventricles)[indices], 1)
    found = np.zeros(excess.shape, bool, order="F")
    for threshold in _THRESHOLDS:
        above = values > threshold
        indices, values, inner = indices[above], values[above], inner[above]
        if not indices.size:
            break
        piece = _pieces(excess.shape, indices)
        peak = np.zeros(piece.max() + 1, np.float32)
        np.maximum.at(peak, piece, values)
        rise = np.interp(_means(piece, inner), (0, 1), _RISE[::-1])
        island = (peak - threshold > rise) & (_means(piece, inner < 0.35) < 0.5)
        body = values > np.minimum(peak / 2, _EDGE)[piece]
        flat(found)[indices[island[piece] & body & (inner > 0.2)]] = True
    indices = np.flatnonzero(flat(found))
    piece = _pieces(excess.shape, indices)
    weights = np.interp(_means(piece, flat(white)[indices]), _SURE, (0, 1))[piece]
    return OwnLesions(found, indices, weights, _MISSED * float(weights.sum()))


def _pieces(shape: tuple[int, ...], indices: Array) -> Array:
    mask = scatter(shape, indices, np.ones(1, bool))
    return flat(label(mask, 6)[0])[indices].astype(np.intp)


def _means(piece: Array, values: Array) -> Array:
    return np.bincount(piece, values, 1) / np.maximum(np.bincount(piece, minlength=1), 1)
