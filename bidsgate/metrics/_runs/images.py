"""Masks that are given as nibabel images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def arrays_of(masks: Sequence[Any]) -> tuple[list[Array], Array | None]:
    """Arrays in the first image's axis order, and its voxel size in mm if any mask is an image."""
    arrays, grid = [], None
    for mask in masks:
        if not hasattr(mask, "dataobj"):
            arrays.append(np.asarray(mask))
            continue
        image = _image(mask)
        grid = grid or image.grid
        same = image.on_voxels_of(grid)
        if same is None:
            raise DataError(
                f"the images lie on different grids ({grid}; {image.grid}); resample one onto "
                "the other by nearest neighbour"
            )
        arrays.append(same.data)
    return arrays, grid.spacing_mm if grid else None


def _image(source: Any) -> Image:
    data = np.asanyarray(source.dataobj)
    if source.affine is None or data.ndim < 3 or data.size != np.prod(data.shape[:3]):
        raise DataError(
            f"an image of shape {data.shape} is no mask; give one 3D volume with an affine"
        )
    if data.dtype.kind == "f":
        whole = np.rint(data)
        if np.abs(data - whole).max() <= 0.01:
            data = whole  # labels that were saved as scaled integers
    unit = source.header.get_xyzt_units()[0] if hasattr(source.header, "get_xyzt_units") else "mm"
    affine = np.diag([_MM_PER_UNIT.get(unit, 1.0)] * 3 + [1.0]) @ source.affine
    return Image(data.reshape(data.shape[:3]), Grid(data.shape[:3], affine))
