"""Lesions as solids: each is the union of its label's voxels, and moves with the tissue."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import edt
import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box

_SAMPLE_MM = 0.4  # at most, between the points that stand for a deformed voxel


@dataclass(frozen=True, eq=False)
class Body:
    """One lesion's voxels (N×3), on a grid whose axes are nearest to RAS."""

    index: int
    voxels: Array
    grid: Grid

    @property
    def volume_mm3(self) -> float:
        return len(self.voxels) * self.grid.voxel_mm3

    @cached_property
    def points_mm(self) -> Array:
        return self.grid.to_world(self.voxels)

    @cached_property
    def centre_mm(self) -> Array:
        return self.points_mm.mean(axis=0)

    @cached_property
    def fine_mm(self) -> Array:
        return subdivided(self.points_mm, self.grid)

    def distances(self, reach_mm: float) -> Image:
        """The distance from the body in millimetres, on a 1 mm grid that reaches beyond this."""
        # Rounded, because a header's float32 puts the points elsewhere in each storage order.
        grid = Grid.covering(self.fine_mm.round(2), 1.0, np.ceil(reach_mm) + 1.01)
        outside = np.ones(grid.shape, bool, order="F")
        outside[tuple(np.rint(grid.to_voxels(self.fine_mm)).astype(int).T)] = False
        return Image(edt.edt(outside), grid)


def bodies_of(labels: Image, offset: int = 0) -> list[Body]:
    """Each label's voxels, in an order that no storage order changes. `offset` renumbers them."""
    turned = labels.canonical()
    box = bounding_box(turned.data)
    part = turned.data[box]
    if not part.size:
        return []
    where = np.unravel_index(np.flatnonzero((part != 0).ravel(order="F")), part.shape, order="F")
    order = np.argsort(part[where], kind="stable")
    names, starts = np.unique(part[where][order], return_index=True)
    voxels = np.transpose(where)[order] + [side.start for side in box]
    parts = np.split(voxels, starts)[1:]
    return [Body(int(n) + offset, each, turned.grid) for n, each in zip(names, parts, strict=True)]


def subdivided(centres_mm: Array, grid: Grid) -> Array:
    """Evenly spread points (M×3) within the voxels that have these centres, voxel by voxel."""
    counts = np.ceil(grid.spacing_mm / _SAMPLE_MM - 1e-3).astype(int)
    steps = np.array(list(product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts))))
    return (centres_mm[:, None] + steps @ grid.affine[:3, :3].T).reshape(-1, 3)


def world_points(mask: Image) -> Array:
    return mask.grid.to_world(np.argwhere(mask.data))
