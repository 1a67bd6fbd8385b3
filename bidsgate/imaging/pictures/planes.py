"""Rectangles in the world, and the pixels that an image gives them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array, Grid, bounding_box
from bidsgate.imaging.image import Image

Plane = Literal["axial", "coronal", "sagittal"]

# The RAS axes that run to the right of the picture, up it, and through it.
_AXES = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
SIDES = {"axial": ("L", "R"), "coronal": ("L", "R"), "sagittal": ("P", "A")}


def extent_mm(mask: Image) -> Array:
    """The corners of the box around a mask; of the whole grid if the mask is empty."""
    box = bounding_box(mask.data)
    if box[0].start == box[0].stop:
        return mask.grid.corners_mm
    return mask.grid.to_world(list(product(*[(part.start, part.stop - 1) for part in box])))


@dataclass(frozen=True)
class Cut:
    """A rectangle of square pixels, as a grid of rows, columns and one slice."""

    grid: Grid

    @classmethod
    def through(
        cls,
        image: Image,
        plane: Plane,
        at_mm: ArrayLike,
        centre_mm: ArrayLike,
        shape: tuple[int, int],
        pixel_mm: float,
    ) -> Cut:
        """The image's own slice that is nearest to a point, so thick slices are not blended."""
        grid = image.canonical().grid
        across, up, through = _AXES[plane]
        right = grid.affine[:3, across] / grid.spacing_mm[across]
        top = grid.affine[:3, up] - right * (grid.affine[:3, up] @ right)
        top /= np.linalg.norm(top)
        voxel = grid.to_voxels(centre_mm)
        voxel[through] = np.floor(grid.to_voxels(at_mm)[through] + 0.5 + 1e-4)
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack([-top * pixel_mm, right * pixel_mm, np.cross(right, top)])
        affine[:3, 3] = grid.to_world(voxel) - affine[:3, :2] @ ((np.array(shape) - 1) / 2)
        return cls(Grid((*shape, 1), affine))

    def sample(self, image: Image, *, smooth: bool) -> Array:
        """Rows of pixels, by linear interpolation or from the nearest voxel; zero outside."""
        from scipy import ndimage

        image = image.canonical()
        matrix = image.grid.inverse @ self.grid.affine
        pixels = ndimage.affine_transform(
            image.data,
            matrix[:3, :3],
            matrix[:3, 3],
            output_shape=self.grid.shape,
            output=np.float32,
            order=int(smooth),
            mode="grid-constant",
        )
        return np.nan_to_num(pixels[..., 0], copy=False, posinf=0, neginf=0)


def span_mm(image: Image, corners_mm: Array, plane: Plane) -> tuple[float, float]:
    """The height and width that the points take up in a plane of the image."""
    grid = image.canonical().grid
    spans = np.ptp(grid.to_voxels(corners_mm), axis=0) * grid.spacing_mm
    across, up, _ = _AXES[plane]
    return float(spans[up]), float(spans[across])
