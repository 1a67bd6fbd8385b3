"""Linear filters that act along each axis in turn, as products with banded matrices.

They are several times faster than convolutions, and need no import of SciPy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bidsgate.imaging.grid import Array
from bidsgate.parallel import thread_map

Band = tuple[slice, slice, Array]  # some rows, the columns that are not zero there, and that block
Slab = tuple[slice, slice, Array | None]  # a band of slices; without a block, they stay as they are

_ROWS = (16, 8, 5)  # of each axis's matrix at a time: few enough that most zeros are skipped
_CACHED_VOXELS = 2**18  # a larger volume is worked on in slabs, which stay in the processor's cache
_WORTH_A_THREAD_VOXELS = 2**20


class Separable:
    """One matrix for each axis of a volume, ready to be applied to many; `None` skips an axis.

    With `sums` in float64, the float32 result does not depend on the order in which the
    processor's BLAS kernels add. That matters wherever the result decides something.
    """

    def __init__(self, matrices: Sequence[Array | None], sums: DTypeLike = np.float32) -> None:
        self._sums = sums
        self._sizes = [None if matrix is None else len(matrix) for matrix in matrices]
        large = np.prod([256 if m is None else max(m.shape) for m in matrices]) > _CACHED_VOXELS
        bands: list[list[Band]] = []
        for matrix, rows in zip(matrices, _ROWS, strict=True):
            if matrix is None:
                bands.append([])
            else:
                bands.append(_bands(matrix, rows if large else len(matrix), sums))
        self._x, self._y, self._z = bands
        # Only the part of a slice that the matrices reach is read.
        (self._columns, self._x), (self._lines, self._y) = _reach(self._x), _reach(self._y)

    def __call__(self, data: Array, above: float | None = None) -> Array:
        """The values as float32 in Fortran order; with `above`, a mask of those that exceed it."""
        shape = [n if m is None else m for n, m in zip(data.shape, self._sizes, strict=True)]
        result = np.empty(shape[::-1], np.float32 if above is None else bool)
        plain = (slice(start, start + _ROWS[2]) for start in range(0, shape[2], _ROWS[2]))
        slabs: Sequence[Slab] = self._z or [(part, part, None) for part in plain]

        def fill(some: Sequence[Slab]) -> None:
            first = min(taken.start for _, taken, _ in some)
            last = max(taken.stop for _, taken, _ in some)
            # The copy also puts every storage order through the same arithmetic.
            read = np.ascontiguousarray(data.T[first:last, self._lines, self._columns], self._sums)
            for slices, taken, along_z in some:
                slab = self._applied(read[taken.start - first : taken.stop - first], along_z, shape)
                values = slab.reshape(result[slices].shape)
                result[slices] = values if above is None else values > above

        # Slabs that read mostly the same slices share one copy of them.
        count = max(
            sum(taken.stop - taken.start for _, taken, _ in slabs) // max(data.shape[2], 1), 1
        )
        if data.T.flags.c_contiguous and data.dtype == self._sums:
            count = 1  # they need no copy, and so threads can share them out
        groups = [slabs[start : start + count] for start in range(0, len(slabs), count)]
        thread_map(
            fill, groups, 1 if max(data.size, result.size) < _WORTH_A_THREAD_VOXELS else None
        )
        return result.T

    def _applied(self, slab: Array, along_z: Array | None, shape: Sequence[int]) -> Array:
        if along_z is not None:
            slab = (along_z @ slab.reshape(len(slab), -1)).reshape(-1, *slab.shape[1:])
        if self._y:
            lines, slab = slab, np.empty((len(slab), shape[1], slab.shape[2]), self._sums)
            for rows, columns, block in self._y:
                np.matmul(block, lines[:, columns], out=slab[:, rows])
        if self._x:
            lines = slab.reshape(-1, slab.shape[2])
            slab = np.empty((len(lines), shape[0]), self._sums)
            for rows, columns, block in self._x:
                np.matmul(lines[:, columns], block.T, out=slab[:, rows])
        return slab


def along_axes(data: Array, matrices: Sequence[Array | None]) -> Array:
    """A volume with one matrix applied along each axis, as float32 in Fortran order."""
    return Separable(matrices)(data)


def along_axis(data: Array, matrix: Array, axis: int) -> Array:
    """A volume with each of its lines along one axis multiplied by a matrix."""
    return along_axes(data, [matrix if each == axis else None for each in range(3)])


def gaussian(data: Array, sigma_voxels: ArrayLike) -> Array:
    """What `scipy.ndimage.gaussian_filter` gives, as float32; one sigma, or one for each axis."""
    sigmas = np.broadcast_to(sigma_voxels, 3)
    return along_axes(data, list(map(gaussian_matrix, data.shape, sigmas)))


@lru_cache(maxsize=64)
def gaussian_matrix(size: int, sigma_voxels: float, truncate: float = 4.0) -> Array:
    """A Gaussian cut at `truncate` sigmas, with the line mirrored at its ends."""
    radius = int(truncate * sigma_voxels + 0.5)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / (sigma_voxels or 1)) ** 2)
    rows = np.arange(size)[:, None]
    mirrored = np.pad(np.arange(size), radius, mode="symmetric")[rows + offsets + radius]
    places, shares = (rows * size + mirrored).ravel(), np.tile(weights / weights.sum(), size)
    matrix = np.bincount(places, shares, size * size).reshape(size, size).astype(np.float32)
    matrix.flags.writeable = False
    return matrix


def linear_matrix(positions: Array, size: int) -> Array:
    """Linear interpolation at fractional indices, with the end values repeated beyond."""
    return np.maximum(1 - np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size)), 0)


def masked_mean(
    blur: Callable[[Array], Array],
    values: Array,
    weights: Array,
    default: float,
    doubt: float = 1e-3,
) -> Array:
    """The weighted mean of the values near each voxel: normalised convolution.

    Where the blurred weights fall to about `doubt`, the mean gives way to `default`.
    """
    return (blur(values * weights) + np.float32(doubt * default)) / (
        blur(weights) + np.float32(doubt)
    )


def _bands(matrix: Array, rows: int, dtype: DTypeLike) -> list[Band]:
    matrix = matrix.astype(np.float32).astype(dtype, copy=False)
    is_banded = not (matrix[:2, -2:].any() and matrix[-2:, :2].any())
    starts = np.arange(0, len(matrix), rows if is_banded else len(matrix))
    used = np.logical_or.reduceat(matrix != 0, starts)
    firsts = used.argmax(axis=1)
    stops = np.where(used.any(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1), 1)
    parts = map(slice, starts.tolist(), [*starts[1:].tolist(), len(matrix)])
    bands = zip(parts, map(slice, firsts.tolist(), stops.tolist()), strict=True)
    return [(part, band, matrix[part, band].copy()) for part, band in bands]


def _reach(bands: list[Band]) -> tuple[slice, list[Band]]:
    """The columns that any band uses, and the bands with their columns counted from there."""
    first = min((columns.start for _, columns, _ in bands), default=0)
    last = max((columns.stop for _, columns, _ in bands), default=None)
    moved = [(rows, slice(c.start - first, c.stop - first), block) for rows, c, block in bands]
    return slice(first, last), moved
