"""A warp's nodes, laid along an image's own axes so that every step is separable."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Box, Grid, Image
from bidsgate.imaging.axis_aligned import axes_mm, axis_aligned, lattice
from bidsgate.imaging.filters import along_axes
from bidsgate.imaging.grid import bounding_box
from bidsgate.transforms.warps.warp import Warp

SPACING_MM = 1.5  # at 2 mm, CSF and cortex share so many cells that cortex hardly shrinks


@dataclass(frozen=True)
class Nodes:
    """Nodes and voxels in an image's upright frame. Masks are on that image's grid."""

    grid: Grid
    voxels: Grid
    to_world: Array

    @classmethod
    def around(cls, mask: Image, margin_mm: float) -> Nodes:
        turned, to_world = axis_aligned(mask)
        corners_mm = turned.grid.crop(bounding_box(turned.data)).corners_mm
        # On the voxels' faces, where the spacings allow it.
        half = turned.grid.spacing_mm / 2
        edges_mm = [corners_mm.min(axis=0) - half, corners_mm.max(axis=0) + half]
        return cls(Grid.covering(edges_mm, SPACING_MM, margin_mm), turned.grid, to_world)

    @property
    def cells(self) -> Grid:
        """The centres of the cubes between the nodes."""
        first_mm = self.grid.affine[:3, 3] + SPACING_MM / 2
        return lattice(np.array(self.grid.shape) - 1, SPACING_MM, first_mm)

    @property
    def box(self) -> Box:
        """The upright voxels that the nodes reach."""
        return self.voxels.box_around(self.grid.corners_mm)

    def share(self, mask: Image) -> Array:
        """How much of each cell the mask's voxels fill."""
        matrices = []
        for axis, faces in enumerate(self.faces_mm()):
            within = np.clip(faces - axes_mm(self.grid)[axis][:-1, None], 0, SPACING_MM)
            matrices.append(np.diff(within) / SPACING_MM)
        return along_axes(mask.canonical().data[self.box], matrices)

    def faces_mm(self) -> list[Array]:
        """Where the voxels of `box` begin and end, along each axis."""
        centres = zip(axes_mm(self.voxels.crop(self.box)), self.voxels.spacing_mm, strict=True)
        return [np.append(each - size / 2, each[-1] + size / 2) for each, size in centres]

    def warp(self, upright_mm: Array) -> Warp:
        """The warp of a displacement (3×…) that is given along the upright axes."""
        turned = np.tensordot(self.to_world[:3, :3].astype(np.float32), upright_mm, 1)
        return Warp(self.grid.moved(self.to_world), turned)
