"""Naming a lesion's location, as radiologists do in multiple sclerosis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import dilate
from bidsgate.results.injection import Location

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

DEEP, JUXTACORTICAL, PERIVENTRICULAR, INFRATENTORIAL = range(4)
_NEAR_MM = 3.0  # a lesion this near to the ventricles or the cortex is named after them
_BRAINSTEM_ERROR_MM = 2.0


def location_map(anatomy: Anatomy, ventricles: Array, cortex: Array) -> Array:
    """Each voxel's code, on the anatomy's grid."""
    codes = dilate(cortex, _NEAR_MM).view(np.uint8)  # DEEP or JUXTACORTICAL
    below = anatomy.infratentorial.data | dilate(anatomy.brainstem.data, _BRAINSTEM_ERROR_MM)
    np.maximum(codes, dilate(ventricles, _NEAR_MM) * np.uint8(PERIVENTRICULAR), out=codes)
    np.maximum(codes, below * np.uint8(INFRATENTORIAL), out=codes)
    return codes


def location_of(codes: Array) -> Location:
    """The location of a lesion whose voxels have these codes."""
    counts = np.bincount(codes, minlength=4)
    if 2 * counts[INFRATENTORIAL] > len(codes):
        return "infratentorial"
    if counts[PERIVENTRICULAR]:
        return "periventricular"
    if counts[JUXTACORTICAL]:
        return "juxtacortical"
    return "deep"
