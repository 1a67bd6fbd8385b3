"""A chain of warps and rigid moves, rendered on an image's own grid with one resampling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging import Array, Box, Grid, Image
from bidsgate.imaging.axis_aligned import apply_affine
from bidsgate.imaging.grid import bounding_box, grow_box, transformed
from bidsgate.imaging.spline import Spline
from bidsgate.parallel import thread_map
from bidsgate.transforms.signal import stored_like
from bidsgate.transforms.warps.warp import CHUNK, Warp


@dataclass(frozen=True)
class Chain:
    """What happens to the tissue, in order. A step is a `Warp` or a 4×4 world transform."""

    steps: Sequence[Warp | Array]

    def forward(self, points_mm: ArrayLike) -> Array:
        """Where the tissue at these points (…×3) goes."""
        points = np.asarray(points_mm)
        for step in self.steps:
            points = step.forward(points) if isinstance(step, Warp) else transformed(step, points)
        return points

    def inverse(self, points_mm: ArrayLike) -> Array:
        """Where the tissue that ends at these points (…×3) came from."""
        points = np.asarray(points_mm)
        for step in self._backwards():
            points = step.inverse(points) if isinstance(step, Warp) else transformed(step, points)
        return points

    def jacobian_at(self, points_mm: ArrayLike) -> Array:
        """The factor by which the volume of the tissue at these points (…×3) changes."""
        points = np.asarray(points_mm)
        factor = np.ones(points.shape[:-1])
        for step in self.steps:
            factor *= step.jacobian_at(points) if isinstance(step, Warp) else np.linalg.det(step)
            points = Chain([step]).forward(points)
        return factor

    def render(self, image: Image, unwarped: Image | None = None) -> Image:
        """The image after the chain, in its own voxels, as float32 (see `Spline` for the edges).

        Parameters
        ----------
        unwarped
            The image after the chain's rigid steps alone. Voxels that no warp moves are then
            copied from it, which is faster, and makes them equal to the last digit.
        """
        return self.render_alike([image], [unwarped] if unwarped else None)[0]

    def render_alike(
        self, images: Sequence[Image], unwarped: Sequence[Image] | None = None
    ) -> list[Image]:
        """`render` for images that share a grid, whose voxels are then traced back just once."""
        sources = [image.canonical() for image in images]
        sources = [each.with_data(np.asfortranarray(each.data)) for each in sources]
        grid = sources[0].grid
        if unwarped is None:
            results = [np.zeros(grid.shape, np.float32, order="F") for _ in sources]
            occupied = reduce(np.logical_or, (source.data != 0 for source in sources))
            wanted = grow_box(bounding_box(occupied), 2, grid.shape)
        else:
            results = [np.array(each.canonical().data, np.float32, order="F") for each in unwarped]
            warps = [step for step in self.steps if isinstance(step, Warp)]
            wanted = grid.box_around(np.concatenate([warp.grid.corners_mm for warp in warps]))
        if results[0][wanted].size:
            box = self._with_reach(grid, wanted, unwarped is None)
            splines = [Spline(each.data, self._with_reach(grid, box, True)) for each in sources]
            self._fill(
                [r[box] for r in results],
                grid,
                box,
                [each.at for each in splines],
                unwarped is None,
            )
        return list(map(stored_like, map(Image.with_data, sources, results), images))

    def move_labels(self, labels: Image) -> Image:
        """A label map after the chain, in its own voxels, by nearest neighbour."""
        source = labels.canonical()
        grid, result = source.grid, np.zeros(source.grid.shape, source.data.dtype, order="F")
        last = np.array(grid.shape)[:, None] - 1

        def nearest(voxels: Array) -> Array:
            return source.data[tuple(np.rint(voxels).astype(np.intp).clip(0, last))]

        if source.data.any():
            box = self._with_reach(grid, bounding_box(source.data, 1), True)
            self._fill([result[box]], grid, box, [nearest], True)
        return stored_like(source.with_data(result), labels)

    def _backwards(self) -> list[Warp | Array]:
        return [s if isinstance(s, Warp) else np.linalg.inv(s) for s in self.steps[::-1]]

    def _with_reach(self, grid: Grid, box: Box, warped: bool) -> Box:
        """A box, grown by as much as anything in it can move."""
        corners_mm = grid.crop(box).corners_mm
        reach_mm = 0.0
        for step in self.steps:
            if not isinstance(step, Warp):
                reach_mm += np.linalg.norm(transformed(step, corners_mm) - corners_mm, axis=1).max()
            elif warped:
                reach_mm += step.largest_mm
        return grid.box_around(corners_mm, reach_mm)

    def _fill(
        self,
        outs: Sequence[Array],
        grid: Grid,
        box: Box,
        samplers: Sequence[Callable[[Array], Array]],
        everywhere: bool,
    ) -> None:
        steps, out = self._backwards(), outs[0]
        depth = max(2 * CHUNK // out[..., 0].size, 1)
        indices = np.indices((depth, *out.shape[1::-1]), np.float32).reshape(3, -1)[::-1]
        first_mm = apply_affine(grid.crop(box).affine, np.ascontiguousarray(indices))

        def fill(start: int) -> None:
            slab = out.T[start : start + depth]
            points = first_mm[:, : slab.size] + (start * grid.affine[:3, 2:3]).astype(np.float32)
            moved = np.full(slab.size, everywhere)
            for step in steps:
                if isinstance(step, Warp):
                    moved[step.pull(points)] = True
                else:
                    points = apply_affine(step, points)
            voxels = apply_affine(grid.inverse, points.compress(moved, 1))
            for each, sample in zip(outs, samplers, strict=True):
                each.T[start : start + depth][moved.reshape(slab.shape)] = sample(voxels)

        thread_map(fill, range(0, out.shape[2], depth))
