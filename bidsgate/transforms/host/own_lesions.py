"""Where a scan may have lesions of its own, without a mask of them.

Cortex is as bright on FLAIR as many lesions are, so no threshold tells them apart. But cortex is
one wide, even sheet, and a lesion is an island: at some threshold it is a piece of its own, which
lies mostly in the template's white matter and stands well above that threshold.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import dilate, label
from bidsgate.transforms.host.fields import flat, pieces, scatter

COUNTED_MM3 = 10  # smaller lesions are not counted when patients are compared
MARGIN_MM = 1.5
_LARGE_MM3, _LARGE_MARGIN_MM = 500, 1.0  # a large island's edge is surer
_LEAST_MM3 = 4
# All of these are shares of white matter's level.
_THRESHOLDS = (0.1, 0.14, 0.19, 0.24, 0.3, 0.37, 0.45, 0.55, 0.7)
_LEAST_RISE = 0.02  # of an island's mean above the threshold, amid white matter: more than noise
_EDGE = 0.18  # raters outline a lesion about here, or just under half of its height if that is less
_GREY = 0.35  # where the template has less white matter than this, an island hardly reaches
_SURE = (1.3, 3.3)  # an island counts towards the load as it rises so many times as far as it must
_MISSED = 1.25  # real lesions' volume over that of their islands, whose faint parts are lost
_UNCOUNTED = (1, 3), (1.8, 2.9)  # the same for their number, by slice thickness
# Islands' mean excess by slice thickness. Those of brighter lesions reach beyond the lesions, by
# about the square of how much brighter they are (measured on virtual patients).
_USUAL = (1, 4), (0.42, 0.35)


@dataclass(frozen=True)
class OwnLesions:
    """`mask` holds all that may be a lesion; `weights` (of `indices`) says how surely."""

    mask: Array
    indices: Array
    weights: Array
    load_mm3: float
    count: float

    @classmethod
    def given(cls, mask: Array, volume_mm3: float) -> OwnLesions:
        indices = np.flatnonzero(flat(mask))
        weights = np.ones(len(indices))
        return cls(mask, indices, weights, volume_mm3, _count(mask, indices, weights))

    @cached_property
    def volumes_mm3(self) -> Array:
        """Each lesion's part of the load."""
        parts = np.bincount(pieces(self.mask.shape, self.indices, 26), self.weights)
        return parts * self.load_mm3 / max(parts.sum(), 1e-9)

    def with_margin(self) -> Array:
        piece = pieces(self.mask.shape, self.indices, 6)
        small = scatter(self.mask.shape, self.indices, np.bincount(piece)[piece] < _LARGE_MM3)
        return dilate(small, MARGIN_MM) | dilate(self.mask, _LARGE_MARGIN_MM)


def find_own_lesions(excess: Array, white: Array, ventricles: Array, slice_mm: float) -> OwnLesions:
    """The islands of a 1 mm image.

    Parameters
    ----------
    excess
        How much more like a lesion than white matter each voxel is, as a share of its level.
    white, ventricles
        The template's probabilities, smoothed by about the error of its fit.
    slice_mm
        The longest side of the scan's own voxels.
    """
    sparse = (slice(None, None, 3),) * 3
    grey = excess[sparse][(white[sparse] < _GREY) & (excess[sparse] > 0)]
    cortex = max(float(np.percentile(grey, 80)) if grey.size else 0.0, _EDGE)
    indices = np.flatnonzero(flat(excess) > _THRESHOLDS[0])
    values, whiteness = flat(excess)[indices], flat(white)[indices]
    # The ventricles' place counts too, since lesions line them and the fit is not exact.
    inner = np.minimum(whiteness + flat(ventricles)[indices], 1)
    sureness = np.zeros(excess.size, np.float32)
    for threshold in _THRESHOLDS:
        kept = np.flatnonzero(values > threshold)
        indices, values, whiteness, inner = (a[kept] for a in (indices, values, whiteness, inner))
        if not indices.size:
            break
        piece = flat(label(scatter(excess.shape, indices, np.ones(1, bool)), 6)[0])[indices]
        piece = piece.astype(np.intp) - 1
        size = np.bincount(piece)
        mean, inside, in_white, in_grey = (
            np.bincount(piece, each) / size for each in (values, inner, whiteness, inner < _GREY)
        )
        # The likelier that cortex is there, the nearer to the cortex's own height it must rise.
        rise = (mean - threshold) / (_LEAST_RISE + (cortex - _LEAST_RISE) * (1 - inside) ** 2)
        island = (rise > 1) & (inside > 0.3) & (in_grey < 0.25 + 50 / size)
        weight = np.interp(rise, _SURE, (1e-3, 1)) * np.interp(in_white, (0.2, 0.5), (1e-3, 1))
        peak = np.zeros(len(size), np.float32)
        np.maximum.at(peak, piece, values)
        # An edge that rises towards the cortex keeps an island from running on into it.
        edge = np.minimum(0.45 * peak[piece], _EDGE + 2 * cortex * (1 - inner))
        body = island[piece] & (values > edge) & (inner > 0.2)
        sureness[indices[body]] = np.maximum(sureness[indices[body]], weight[piece[body]])
    indices = np.flatnonzero(sureness)
    piece = pieces(excess.shape, indices, 6)
    indices = indices[np.bincount(piece)[piece] >= _LEAST_MM3]
    weights = sureness[indices]
    mask = scatter(excess.shape, indices, np.ones(1, bool))
    load_mm3, count = float(weights.sum()), _count(mask, indices, weights)
    brightness = weights @ flat(excess)[indices] / max(load_mm3, 1) / np.interp(slice_mm, *_USUAL)
    load_mm3 *= _MISSED / max(float(brightness), 1) ** 2
    return OwnLesions(mask, indices, weights, load_mm3, count * np.interp(slice_mm, *_UNCOUNTED))


def _count(mask: Array, indices: Array, weights: Array) -> float:
    piece = pieces(mask.shape, indices, 26)
    sizes = np.bincount(piece)
    return float((np.bincount(piece, weights) / sizes)[sizes >= COUNTED_MM3].sum())
