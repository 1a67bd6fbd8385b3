"""Shapes in template space, painted over one another on a subject's grid.

A shape is a *field*: about the distance inside its surface in millimetres, negative outside. Fields
are smooth, so they are computed on a coarse grid, and still give sharp edges and partial volume on
a fine one. The union of shapes is the maximum of their fields, and the intersection the minimum.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.anatomy.prior import CENTRE_MM, prior
from bidsgate.imaging.axis_aligned import regrid
from bidsgate.imaging.grid import Array, Box, Grid, bounding_box
from bidsgate.imaging.image import Image
from bidsgate.imaging.phantom.tissues import Tissue
from bidsgate.imaging.resample import resample

FIELD_OF_VIEW_MM = ((-83.0, -115.0, -108.0), (83.0, 99.0, 92.0))
COARSE_MM = 2.0
_FAR_MM = 20.0  # beyond this, a field's value does not matter


class Canvas:
    """Images and labels in the making. `pose` carries template millimetres into the world."""

    def __init__(self, pose: Array, spacing_mm: float, modalities: Sequence[str]) -> None:
        self.pose = pose
        self.spacing_mm = spacing_mm
        self.grid = Grid.covering(FIELD_OF_VIEW_MM, spacing_mm)
        self.coarse = Grid.covering(FIELD_OF_VIEW_MM, COARSE_MM)
        self.in_template = self.coarse.moved(np.linalg.inv(pose))
        self.images = {name: np.zeros(self.grid.shape, np.float32, "F") for name in modalities}
        self.labels = np.zeros(self.grid.shape, np.uint8, "F")  # the left side's, on both sides

    def template(self, name: str) -> Array:
        """One of the template's maps on the coarse grid."""
        pull = np.eye(4)
        pull[:3, 3] = -CENTRE_MM
        return resample(prior(name), self.in_template, pull=pull).data

    def coordinates(self, box: Box = (slice(None),) * 3) -> list[Array]:
        """Template x, y and z of coarse voxels."""
        return coordinates(self.in_template.crop(box))

    def ellipsoid(self, centre: ArrayLike, radii: ArrayLike, turn_deg: float = 0.0) -> Array:
        """The field of an ellipsoid, turned about z, and of its mirror image in the midline."""
        field = np.full(self.coarse.shape, -_FAR_MM, np.float32, "F")
        cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
        radii = np.asarray(radii)
        for side in (1, -1) if np.asarray(centre)[0] else (1,):
            mirror = np.diag([side, 1, 1, 1])
            frame = np.eye(4)
            frame[:2, :2] = [[cos, -sin], [sin, cos]]
            frame[:3, 3] = centre
            own = self.in_template.moved(np.linalg.inv(mirror @ frame))
            corners = radii * np.array(np.meshgrid(*[(-1, 1)] * 3)).reshape(3, -1).T
            box = own.box_around(corners, 8.0)
            x, y, z = coordinates(own.crop(box).moved(np.diag([*(1 / radii), 1])))
            inside = (1 - np.sqrt(x * x + y * y + z * z)) * np.float32(radii.min())
            np.maximum(field[box], inside, out=field[box])
        return field

    def noise(self, rng: np.random.Generator, cell_mm: float) -> Array:
        """Smooth noise of about unit SD on the coarse grid, with features of about one cell."""
        knots = Grid.covering(FIELD_OF_VIEW_MM, cell_mm / 2, margin_mm=cell_mm)
        white = Image(rng.standard_normal(knots.shape[::-1], np.float32).T, knots)
        return regrid(white, self.coarse, 0.35 * cell_mm).data * np.float32(4.7)

    def box_of(self, field: Array) -> Box:
        """The fine voxels that a shape may touch."""
        near = self.coarse.crop(bounding_box(field > -max(COARSE_MM, self.spacing_mm) / 2))
        return self.grid.box_around(near.corners_mm, COARSE_MM)

    def refined(self, field: Array, box: Box = (slice(None),) * 3) -> Array:
        """A coarse array at fine voxels."""
        if self.spacing_mm == COARSE_MM:
            return field[box]
        return regrid(Image(field, self.coarse), self.grid.crop(box)).data

    def filled(self, fine_field: Array) -> Array:
        """The part of each fine voxel that lies inside a shape."""
        return np.clip(fine_field * np.float32(1 / self.spacing_mm) + np.float32(0.5), 0, 1)

    def paint(self, tissue: Tissue, field: Array) -> None:
        box = self.box_of(field)
        self.cover(tissue, box, self.filled(self.refined(field, box)))

    def cover(self, tissue: Tissue, box: Box, fraction: Array) -> None:
        """Replace a part of each voxel in a box by a tissue."""
        for modality, image in self.images.items():
            change = np.float32(tissue.signal(modality)) - image[box]
            change *= fraction
            image[box] += change
        np.copyto(self.labels[box], tissue.left, where=fraction > 0.5)


def coordinates(grid: Grid) -> list[Array]:
    """World x, y and z of every voxel."""
    k, j, i = np.ogrid[tuple(slice(n) for n in grid.shape[::-1])]
    return [
        ((a * i).astype(np.float32) + (b * j + c * k + d).astype(np.float32)).T
        for a, b, c, d in grid.affine[:3]
    ]


def smoothed(data: Array, passes: int = 1) -> Array:
    """Binomial smoothing: each pass adds a variance of half a voxel squared."""
    data = data.astype(np.float32, order="F")
    for axis in [0, 1, 2] * passes:
        view = np.moveaxis(data, axis, 0)
        pairs = view[1:] + view[:-1]
        np.add(pairs[1:], pairs[:-1], out=view[1:-1])
        view[1:-1] *= np.float32(0.25)
    return data


def field_of(mask: Array, passes: int = 1) -> Array:
    """The field of a mask on the coarse grid."""
    import edt

    distance = edt.sdf(np.asfortranarray(mask))
    return smoothed(distance - np.float32(0.5) * np.sign(distance), passes) * np.float32(COARSE_MM)
