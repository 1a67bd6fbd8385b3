"""Carrying points between MNI space and a scan, by the template's fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array
from bidsgate.transforms.host.fields import flat, voxels_of

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

MIRROR = np.array([-1.0, 1.0, 1.0])  # times a point in MNI space, gives that on the other side

_EVERY = 11  # of the brain's voxels, which leaves several in each cell
_CELL_MM = 5.0
_CORNER_MM = np.array([-100, -120, -90])
_CELLS = (40, 44, 40)


class Carrier:
    """The fit leads from the scan into MNI space. This is the way back.

    It is an affine transform, and for each cell of MNI space the mean of what that leaves over.
    """

    def __init__(self, anatomy: Anatomy, brain: Array) -> None:
        self._shape = np.array(brain.shape)
        indices = np.flatnonzero(flat(brain))[::_EVERY]
        points_mm = anatomy.to_mni(indices).T.astype(float)
        voxels = voxels_of(brain.shape, indices).T
        terms = np.column_stack([points_mm, np.ones(len(points_mm))])
        self._affine = np.linalg.solve(terms.T @ terms, terms.T @ voxels).round(4)
        cells, size = _cells(points_mm), int(np.prod(_CELLS))
        sums = [np.bincount(cells, axis, size) for axis in (voxels - terms @ self._affine).T]
        self._left_over = np.transpose(sums / np.maximum(np.bincount(cells, minlength=size), 1))

    def voxels(self, points_mm: Array) -> Array:
        """The voxels (N×3) of the host's grid where points (N×3) of MNI space come to lie."""
        places = points_mm @ self._affine[:3] + self._affine[3] + self._left_over[_cells(points_mm)]
        return np.rint(places).astype(int).clip(0, self._shape - 1)


def _cells(points_mm: Array) -> Array:
    cells = ((points_mm - _CORNER_MM) // _CELL_MM).astype(int)
    return np.ravel_multi_index(tuple(cells.T), _CELLS, mode="clip")
