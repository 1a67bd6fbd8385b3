"""Some of an image's own voxels, at which fields on the host's 1 mm grid are read."""

from __future__ import annotations

from itertools import product

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.transforms.host.fields import voxels_of


class Voxels:
    """The voxels of a mask, in an order that does not depend on how the file stores its axes."""

    def __init__(self, mask: Image, host_grid: Grid) -> None:
        turned = mask.canonical()
        self.points_mm = turned.grid.to_world(
            voxels_of(turned.grid.shape, np.flatnonzero(turned.data.T)).T
        )
        self.indices = np.rint(mask.grid.to_voxels(self.points_mm)).astype(np.intp)
        """N×3, on the mask's grid."""
        self.on_host = host_grid.to_voxels(self.points_mm).T.round(3).astype(np.float32)
        """3×N, in voxels of the host's grid."""
        self._host_grid = host_grid
        self._edges = host_grid.inverse[:3, :3] @ turned.grid.affine[:3, :3]

    def values(self, data: Array) -> Array:
        """Of an array on the mask's grid."""
        return data[tuple(self.indices.T)]

    def at_centres(self, field: Array) -> Array:
        """A field's value in the middle of each voxel."""
        return self._centres(field)

    def means(self, field: Array) -> Array:
        """A field's mean over each voxel, as a scanner's thick slices would show it."""
        field = np.asfortranarray(field, np.float32)
        return np.mean([sampler(field) for sampler in self._within], axis=0)

    @lazy
    def _centres(self) -> Sampler:
        return Sampler(lattice(self._host_grid.shape, 1.0), self.on_host)

    @lazy
    def _within(self) -> list[Sampler]:
        """Samplers of points that are about 1 mm apart within each voxel."""
        counts = np.maximum(np.rint(np.linalg.norm(self._edges, axis=0)), 1).astype(int)
        if counts.max() == 1:
            return [self._centres]
        samplers = []
        for place in product(*map(range, counts)):
            offset = (self._edges @ (np.add(place, 0.5) / counts - 0.5)).round(3)
            points = self.on_host + offset[:, None].astype(np.float32)
            samplers.append(Sampler(lattice(self._host_grid.shape, 1.0), points))
        return samplers
