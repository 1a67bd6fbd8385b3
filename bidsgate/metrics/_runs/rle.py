"""Masks as runs of voxels, on which every metric is computed.

An array is read once. After that, the cost follows the outline of its foreground and not the size
of the array. A voxel is one integer key, so a shift is an addition; and above the voxel's indices
a key may carry a layer number, so that many lesions are measured apart in one vectorised pass.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import DataError, UsageError
from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.images import arrays_of
from bidsgate.parallel import map_pair

if TYPE_CHECKING:
    from nibabel.spatialimages import SpatialImage

Mask: TypeAlias = "ArrayLike | SpatialImage"

# Unused keys on either side of each axis: no neighbour or dilation wraps into the next row.
MARGIN_VOXELS = 64
_KIND_BITS = 5
_VOXELS_PER_RUN = 1500  # reading this many costs about as much as the work on one run


@dataclass(frozen=True, eq=False)
class Runs:
    """Sorted, disjoint, half-open ranges of keys, each with a value."""

    start: Array
    stop: Array
    value: Array

    @classmethod
    def chain(cls, parts: Sequence[Runs]) -> Runs:
        """Several sets of runs, end to end."""
        columns = zip(*((part.start, part.stop, part.value) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Array | slice) -> Runs:
        return Runs(self.start[which], self.stop[which], self.value[which])

    @property
    def lengths(self) -> Array:
        return self.stop - self.start

    @property
    def voxels(self) -> int:
        return int(self.lengths.sum())

    def keys(self) -> Array:
        """The key of every voxel, in order."""
        return ranges(self.start, self.lengths)

    def sizes(self, count: int) -> Array:
        """The number of voxels with each value from 0 to `count` − 1."""
        return np.bincount(self.value, self.lengths, count).astype(np.int64)

    def with_values(self, value: Array) -> Runs:
        return Runs(self.start, self.stop, value)

    def shifted(self, offset: Array | int) -> Runs:
        return Runs(self.start + offset, self.stop + offset, self.value)

    def joined(self) -> Runs:
        """The same voxels in the fewest runs, without their values."""
        return _covered(self.start, self.stop)

    def meeting(self, start: Array, stop: Array) -> tuple[Array, Array]:
        """Every pair (index of a given range, index of a run of ours) that shares a key."""
        first = self.stop.searchsorted(start, "right")
        counts = self.start.searchsorted(stop) - first
        return np.repeat(np.arange(len(start)), counts), ranges(first, counts)

    def shared(self, other: Runs) -> tuple[Array, Array, Array]:
        """For each piece that both have: our value, the other's value, and its length."""
        ours, theirs = other.meeting(self.start, self.stop)
        start = np.maximum(self.start[ours], other.start[theirs])
        stop = np.minimum(self.stop[ours], other.stop[theirs])
        return self.value[ours], other.value[theirs], stop - start

    def without(self, other: Runs) -> Runs:
        """The voxels that the other does not have."""
        pieces = add_up([(self.start, self.stop, 1), (other.start, other.stop, 2)])
        return pieces[pieces.value == 1]


def ranges(first: Array, counts: Array) -> Array:
    """`arange(first[i], first[i] + counts[i])` for every i, end to end."""
    result = np.repeat(first - (np.cumsum(counts) - counts), counts)
    result += np.arange(len(result))
    return result


def add_up(terms: Sequence[tuple[Array, Array, int]]) -> Runs:
    """The sum of up to 16 sets of ranges (start, stop, weight), as runs, zeros included."""
    steps = np.array([sign * weight for *_, weight in terms for sign in (1, -1)], np.int16)
    # Each edge carries its kind in its low bits, since sorting values is much faster than argsort.
    edges = np.concatenate(
        [
            keys << _KIND_BITS | kind
            for kind, keys in enumerate(k for term in terms for k in term[:2])
        ]
    )
    edges.sort()
    total = np.cumsum(steps.take(edges & (1 << _KIND_BITS) - 1), dtype=np.int16)
    edges >>= _KIND_BITS
    kept = np.flatnonzero(edges[1:] != edges[:-1])
    return Runs(edges[kept], edges[kept + 1], total[kept])


def union(parts: Iterable[tuple[Array, Array]]) -> Runs:
    """The keys that lie in any of the ranges (start, stop)."""
    start, stop = (np.sort(np.concatenate(side)) for side in zip(*parts, strict=True))
    return _covered(start, stop)


def _covered(start: Array, stop: Array) -> Runs:
    gap = np.flatnonzero(start[1:] > stop[:-1])
    start, stop = np.append(start[:1], start[gap + 1]), np.append(stop[gap], stop[-1:])
    return Runs(start, stop, np.ones(len(start), np.uint8))


class Frame:
    """How the voxels of arrays of one shape become keys.

    Keys follow the memory order of the array that the frame was made for, so that reading it is
    one pass whether it is in C order, in Fortran order, or a flipped view.
    """

    def __init__(self, array: Array, stated_mm: Array | None = None) -> None:
        if not 1 <= array.ndim <= 3 or not array.size:
            raise DataError(f"an array of shape {array.shape} is no mask; give one 3D volume")
        self.shape, self.stated_mm = array.shape, stated_mm
        self.order = sorted(
            range(array.ndim), key=lambda axis: (array.shape[axis] > 1, -abs(array.strides[axis]))
        )
        self.flips = tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)
        self.bits = [(size + 2 * MARGIN_VOXELS).bit_length() for size in array.shape]
        self.shifts = [0] * array.ndim
        self.layer_shift = 0
        for axis in reversed(self.order):
            self.shifts[axis] = self.layer_shift
            self.layer_shift += self.bits[axis]
        self.steps = [1 << shift for shift in self.shifts]
        self.max_layers = 1 << 63 - _KIND_BITS - self.layer_shift

    def read(self, array: Array) -> Runs:
        """The runs of equal, non-zero values."""
        if array.shape != self.shape:
            raise DataError(
                f"the masks have shapes {self.shape} and {array.shape}; put them on one grid"
            )
        stored = self._stored(array)
        rows, lines = _occupied_rows(stored)
        width = lines.shape[1] + 1
        flat = np.zeros(len(lines) * width + 1, lines.dtype)
        flat[1:].reshape(-1, width)[:, :-1] = lines
        edges = np.flatnonzero(flat[1:] != flat[:-1])
        values = flat[1:][edges]
        kept = np.flatnonzero(values != 0)
        first, values = edges[kept], values[kept]
        if values.dtype.kind not in "biu":
            if not (np.isfinite(values) & (values == np.rint(values))).all():
                raise DataError(
                    "a mask holds fractions or NaN; threshold it first, as in `mask >= 0.5`"
                )
            values = values.astype(np.int64)
        origins = (
            np.full(len(lines), MARGIN_VOXELS * sum(self.steps)) - np.arange(len(lines)) * width
        )
        for axis, indices in zip(self.order, rows, strict=False):
            origins += indices << self.shifts[axis]
        origins = origins[first // width]
        return Runs(first + origins, edges[kept + 1] + origins, values)

    def paint(self, runs: Runs, dtype: type) -> Array:
        """An array with each run's value, in the memory order of the frame's own array."""
        stored: Array = np.zeros([self.shape[axis] for axis in self.order], dtype)
        indices = self._stored_indices(runs.start)
        first = np.ravel_multi_index([indices[axis] for axis in self.order], stored.shape)
        stored.ravel()[ranges(first, runs.lengths)] = np.repeat(runs.value, runs.lengths)
        return stored.transpose(np.argsort(self.order))[self.flips]

    def indices(self, keys: Array) -> list[Array]:
        """The array indices of keys, one array for each axis."""
        return [
            index if flip.step > 0 else size - 1 - index
            for index, flip, size in zip(
                self._stored_indices(keys), self.flips, self.shape, strict=True
            )
        ]

    def neighbours(self, connectivity: int, axes: Sequence[int] | None = None) -> dict[int, int]:
        """A neighbourhood as rows: each row's key offset, and its reach (0 or 1) along the row."""
        if connectivity not in (1, 2, 3):
            raise UsageError(f"connectivity is {connectivity!r}; give 1, 2 or 3 (6, 18 or 26)")
        axes = self.order if axes is None else axes
        across = [self.steps[axis] for axis in axes if axis != self.order[-1]]
        return {
            int(np.dot(moves, across)): int(self.order[-1] in axes and used < connectivity)
            for moves in product((-1, 0, 1), repeat=len(across))
            if (used := np.count_nonzero(moves)) <= connectivity
        }

    @property
    def long_axes(self) -> list[int]:
        """A volume that is one voxel thick is a slice: its two faces are no surface."""
        return [axis for axis in self.order if self.shape[axis] > 1] or self.order

    def spacing(self, spacing_mm: ArrayLike | None) -> Array:
        """The voxel size along each axis, checked; by default, what an image stated."""
        if self.stated_mm is not None and spacing_mm is None:
            return self.stated_mm
        sizes = np.asarray(spacing_mm, dtype=np.float64)
        if (
            sizes.shape not in ((), (len(self.shape),))
            or not (np.isfinite(sizes) & (sizes > 0)).all()
        ):
            raise UsageError(
                f"spacing_mm is {spacing_mm!r}; give one positive number, or one for each of the "
                f"{len(self.shape)} axes"
            )
        if self.stated_mm is not None and not np.allclose(sizes, self.stated_mm, rtol=1e-3):
            raise UsageError(
                f"spacing_mm is {spacing_mm!r}, but the image states {self.stated_mm}; leave it out"
            )
        return np.broadcast_to(sizes, len(self.shape))

    def _stored(self, array: Array) -> Array:
        return array[self.flips].transpose(self.order)

    def _stored_indices(self, keys: Array) -> list[Array]:
        return [
            (keys >> shift & (1 << bits) - 1) - MARGIN_VOXELS
            for shift, bits in zip(self.shifts, self.bits, strict=True)
        ]


def _occupied_rows(stored: Array) -> tuple[tuple[Array, ...], Array]:
    """The indices and the content of the rows that are not all zero."""
    if stored.ndim == 1:
        return (), stored[None]
    # NumPy's `any` is vectorised only for bool; a byte is true whenever it is not zero.
    truth = stored.view(bool) if stored.itemsize == 1 else stored != 0
    slabs = np.flatnonzero(truth.any(axis=tuple(range(1, stored.ndim))))
    first, last = (slabs[0], slabs[-1]) if slabs.size else (0, -1)
    rows = np.nonzero(truth[first : last + 1].any(axis=-1))
    rows = (rows[0] + first, *rows[1:])
    return rows, stored[rows]


def read_masks(*masks: Mask) -> tuple[Frame, list[Runs]]:
    """One frame for arrays of one shape, and the foreground of each."""
    frame, maps = read_maps(*masks)
    return frame, [runs.joined() for runs in maps]


def read_maps(*maps: Mask) -> tuple[Frame, list[Runs]]:
    """One frame for arrays of one shape, and the non-zero labels of each."""
    arrays, stated_mm = arrays_of(maps)
    frame = Frame(arrays[0], stated_mm)
    return frame, map_pair(frame.read, arrays, arrays[0].size // _VOXELS_PER_RUN)
