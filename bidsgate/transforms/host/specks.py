"""Finding lesions of a few voxels, which the network overlooks.

Cortex is as bright on FLAIR as they are, so no threshold tells them apart. But cortex is one wide
sheet, and a speck is an island: at some threshold it is a small piece of its own, which lies in the
template's white matter and rises well above that threshold.
"""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import label
from bidsgate.transforms.host.fields import flat, scatter

# Thresholds and rises are shares of white matter's level.
_THRESHOLDS = (0.12, 0.17, 0.23, 0.3, 0.4)
_SIZES_MM3 = (3, 400)
_WHITE = (0.3, 0.7)  # the template's least chance of white matter there, and that which is enough
_OUTLINE = 0.45  # of an island's peak, where raters draw its edge
_LEAST_CHANCE = 0.002  # by the network, which does know vessels and the brain's edge
# About the share of islands that raters had outlined, by their rise. Thick slices cut the cortex
# into islands, so that there it is a third of this.
_OUTLINED = (0.04, 0.07, 0.12, 0.2), (0.0, 0.2, 0.33, 0.6)
_ON_THICK_SLICES = 1 / 3


def speck_chances(excess: Array, white: Array, network: Array, thick: bool) -> Array:
    """Each voxel's chance of lying in such a lesion.

    Parameters
    ----------
    excess
        How much brighter than white matter a 1 mm FLAIR is, with its noise smoothed away.
    white
        The template's chance of white matter, or of the ventricles, which lesions line.
    network
        The network's chances.
    """
    chances = np.zeros(excess.shape, np.float32, order="F")
    indices = np.flatnonzero(flat(excess) > _THRESHOLDS[0])
    for threshold in _THRESHOLDS:
        indices = indices[flat(excess)[indices] > threshold]
        labels, _ = label(scatter(excess.shape, indices, np.ones(1, bool)), 6)
        island = flat(labels)[indices].astype(np.intp)
        sizes = np.bincount(island)
        is_small = ((sizes >= _SIZES_MM3[0]) & (sizes < _SIZES_MM3[1]))[island]
        small, island = indices[is_small], island[is_small]
        whiteness = np.bincount(island, flat(white)[small])[island] / sizes[island]
        peak = _highest(island, flat(excess)[small])
        rise = (peak - threshold) * np.minimum(whiteness / _WHITE[1], 1)
        is_possible = _highest(island, flat(network)[small]) > _LEAST_CHANCE
        is_outlined = flat(excess)[small] > _OUTLINE * peak
        found = np.interp(rise, *_OUTLINED) * ((whiteness > _WHITE[0]) & is_possible & is_outlined)
        flat(chances)[small] = np.maximum(flat(chances)[small], found)
    if thick:
        chances *= _ON_THICK_SLICES
    return chances


def _highest(island: Array, values: Array) -> Array:
    """For each voxel, the highest value in its island."""
    highest = np.zeros(island.max(initial=0) + 1, values.dtype)
    np.maximum.at(highest, island, values)
    return highest[island]
