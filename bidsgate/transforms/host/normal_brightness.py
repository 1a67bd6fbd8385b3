"""Telling the normal brightness around the ventricles from lesions.

A healthy FLAIR has caps on the ventricles' horns, a lining along their walls and a haze behind
them, all as bright as faint lesions. But they are alike on both sides. Raters leave such symmetric
brightness out in a brain with few lesions, and take it in where lesions have run together.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import distance_mm
from bidsgate.transforms.host.fields import blurred, flat, highest_nearby, voxels_of
from bidsgate.transforms.host.template import MIRROR

if TYPE_CHECKING:
    from bidsgate.transforms.host.survey import Host

# By the load (mm³), the factor on the odds that symmetric brightness is outlined.
_ODDS = (5000, 10000, 18000, 25000), (0.15, 0.4, 1.0, 1.3)
_BRIGHTER = (0.0, 0.2)  # than the mirror image: from wholly symmetric to not at all
_FROM_VENTRICLES_MM = (12, 22)  # normal brightness fades out between these
_MIRROR_ERROR_MM = 2
_CELL_MM = 3  # on which the distance from the ventricles is worked out
_LEAST_CHANCE = 0.05  # a lesser one counts for nothing, whatever its odds


def discounted(host: Host, chances: Array) -> Array:
    """The network's chances, which are those for a middling load, for this scan's load."""
    indices = np.flatnonzero(flat(chances) > _LEAST_CHANCE)
    before = flat(chances)[indices]
    factors = odds_factors(host, indices, float(np.count_nonzero(before > 0.5)))
    after = chances.copy(order="F")
    flat(after)[indices] = before * factors / (before * factors + 1 - before)
    return after


def odds_factors(host: Host, indices: Array, load_mm3: float) -> Array:
    """For some voxels, how a scan's load changes the odds that raters outline them."""
    if not (host.anatomy.has_template and indices.size):
        return np.ones(len(indices))
    normal = _symmetry(host, indices) * _nearness_to_ventricles(host, indices)
    return np.interp(load_mm3, *_ODDS) ** normal


def _symmetry(host: Host, indices: Array) -> Array:
    """1 where white matter at about the mirror image is as bright, and 0 where it is much less."""
    bright = blurred(np.maximum(host.standardised, 0.9), 1.0)
    white = bright * (host.likely_white + host.likely_ventricles > 0.6)
    mirrored = host.carrier.voxels(host.anatomy.to_mni(indices).T * MIRROR)
    opposite = np.maximum(highest_nearby(white, _MIRROR_ERROR_MM)[tuple(mirrored.T)], 1)
    return np.interp(flat(bright)[indices] - opposite, _BRIGHTER, (1, 0))


def _nearness_to_ventricles(host: Host, indices: Array) -> Array:
    cells = (slice(None, None, _CELL_MM),) * 3
    ventricles = host.ventricles[cells] | (host.likely_ventricles[cells] > 0.5)
    places = voxels_of(host.grid.shape, indices) // _CELL_MM
    return np.interp(distance_mm(ventricles, _CELL_MM)[tuple(places)], _FROM_VENTRICLES_MM, (1, 0))
