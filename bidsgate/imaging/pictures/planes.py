"""Rectangles in the world, and the pixels that an image gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image

Plane = Literal["axial", "coronal", "sagittal"]

# The RAS axes that run to the right of the picture, up it, and through it.
_AXES = {"axial": (0, 1, 2), "coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
SIDES = {"axial": ("L", "R"), "coronal": ("L", "R"), "sagittal": ("P", "A")}


@dataclass(frozen=True)
class Cut:
    """A rectangle of square pixels, as a grid of rows, columns and one slice."""

    grid: Grid

    @classmethod
    def through(
        cls,
        grid: Grid,
        plane: Plane,
        at_mm: ArrayLike,
        centre_mm: ArrayLike,
        shape: tuple[int, int],
        pixel_mm: float,
    ) -> Cut:
        """A canonical grid's own slice nearest to a point, so thick slices are not blended."""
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
        image, shape = image.canonical(), self.grid.shape[:2]
        part = image.crop(image.grid.box_around(self.grid.corners_mm))
        if not part.grid.size:
            return np.zeros(shape, np.float32)
        # With a border of zeros, which every pixel outside then takes.
        data = np.zeros(np.add(part.grid.shape, 2), np.float32 if smooth else part.data.dtype, "F")
        data[1:-1, 1:-1, 1:-1] = part.data
        matrix = (part.grid.inverse @ self.grid.affine)[:3, :, None, None].round(6).astype("f")
        rows, columns = np.indices(shape, np.float32, sparse=True)
        voxels = matrix[:, 0] * rows + (matrix[:, 1] * columns + matrix[:, 3] + 1)
        if not smooth:
            nearest = np.ravel_multi_index(
                tuple(np.rint(voxels).astype(int)), data.shape, "clip", "F"
            )
            return data.ravel(order="F").take(nearest)
        np.nan_to_num(data, copy=False, posinf=0, neginf=0)
        return Sampler(lattice(data.shape, 1.0), voxels.reshape(3, -1))(data).reshape(shape)


def span_mm(grid: Grid, corners_mm: Array, plane: Plane) -> tuple[float, float]:
    """The height and width that the points take up in a plane of a canonical grid."""
    spans = np.ptp(grid.to_voxels(corners_mm), axis=0) * grid.spacing_mm
    across, up, _ = _AXES[plane]
    return float(spans[up]), float(spans[across])
