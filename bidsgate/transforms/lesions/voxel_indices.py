"""Voxels named by their index in Fortran order, and even samples of them."""

from __future__ import annotations

from bisect import bisect

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.transforms.host.fields import flat

_SCATTER = 2_654_435_761  # 2³² over the golden ratio, and odd, so that it can be undone
_UNSCATTER = pow(_SCATTER, -1, 2**32)


def strides(shape: tuple[int, ...]) -> Array:
    """The step in the index for a step of one voxel along each axis."""
    return np.array([1, shape[0], shape[0] * shape[1]])


def scattered(mask: Array, about: int) -> Array:
    """Some of a mask's voxels, from `about` to twice as many, in an order that jumps all over.

    A voxel's rank depends on its index alone. So when rounding moves a few voxels in or out of a
    mask, as another processor or axis order may, the same lesions are still drawn.
    """
    ranks = np.flatnonzero(flat(mask)).astype(np.uint32) * np.uint32(_SCATTER)
    if len(ranks) > 2 * about:
        halvings = (len(ranks) // about).bit_length() - 1
        ranks = ranks[ranks < (2**32 >> halvings)]
    indices = np.sort(ranks) * np.uint32(_UNSCATTER)
    return indices.astype(np.intp)


def from_random_start(voxels: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` of some `scattered` voxels, from a random rank on and round the end."""
    start = 0
    if len(voxels):
        rank_limit = 2 ** _rank(voxels[-1]).bit_length()
        start = bisect(voxels, rng.random() * rank_limit, key=_rank)
    rest = voxels[start : start + count]
    return np.concatenate([rest, voxels[: min(start, count - len(rest))]])


def mask_of_points(grid: Grid, points_mm: Array) -> Image:
    """The mask of the voxels that hold any of these points (N×3)."""
    mask = np.zeros(grid.shape, bool, order="F")
    voxels = np.rint(grid.to_voxels(points_mm)).astype(int)
    inside = ((voxels >= 0) & (voxels < grid.shape)).all(axis=1)
    mask[tuple(voxels[inside].T)] = True
    return Image(mask, grid)


def _rank(voxel: int) -> int:
    return int(voxel) * _SCATTER % 2**32


def voxel_positions_mm(grid: Grid, indices: Array) -> Array:
    return grid.to_world(np.transpose(np.unravel_index(indices, grid.shape, order="F")))
