"""Turning changed intensities back into the numbers that their source file can hold.

A case in another type would leave a tool untested on the user's own scans, and fractions among
whole numbers would show where a scan was changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import forwards

# Steps of 1/g, 1/g² and 1/g³ of a turn, where g⁴ = g + 1 (Roberts' R3 sequence). They spread the
# thresholds evenly over any few neighbouring voxels, and sum without overflow checks as uint16.
_DITHER_STEPS = (53685, 43977, 36025)
_TURN = 2**16
# A value this near to a whole number is that number: it was left alone, and only float32 moved it.
_UNTOUCHED = 0.03
_OVERSHOOT = 0.01  # of a type's range; interpolation passes a limit by less
_SLAB_VOXELS = 2**17  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class Encoding:
    """How a file holds intensities: each is a stored number times `slope`, plus `intercept`."""

    dtype: np.dtype
    slope: float = 1.0
    intercept: float = 0.0
    whole: bool = False
    """Whether it stores whole numbers alone, as a floating-point file may too."""

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest intensity that it can hold."""
        if self.dtype.kind == "f":
            return -np.inf, np.inf
        ends = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        low, high = sorted(end * self.slope + self.intercept for end in ends)
        return low, high

    def saturated_voxels(self, image: Image) -> int:
        """How many voxels lie so far beyond the limits that `slabs` changes their contrast."""
        if self.dtype.kind == "f":
            return 0
        low, high = self.limits
        slack = _OVERSHOOT * (high - low)
        data = image.data[forwards(image.data)]
        if low - slack <= data.min() and data.max() <= high + slack:
            return 0
        return int(np.count_nonzero((data < low - slack) | (data > high + slack)))

    def slabs(self, data: Array, grid: Grid) -> Iterator[Array]:
        """The stored numbers, a few slices at a time. They stop at the type's limits.

        A fraction is rounded up as often as its size says, so that a faint change keeps its mean.
        Rounding to the nearest would lose every change of under a half.
        """
        x, y, z = _dither_phases(grid)
        in_plane = np.asfortranarray(x[:, None] + y)[:, :, None]
        step = max(1, _SLAB_VOXELS // in_plane.size)
        for first in range(0, data.shape[2], step):
            stored = np.asfortranarray(data[:, :, first : first + step])
            if (self.slope, self.intercept) != (1.0, 0.0):
                stored = (stored.astype(np.float64) - self.intercept) / self.slope
            if self.whole and stored.dtype.kind == "f":
                phases = np.add(in_plane, z[first : first + step], order="F")
                stored = self._rounded(stored, phases)
            yield stored.astype(self.dtype, copy=False)

    def _rounded(self, stored: Array, phases: Array) -> Array:
        thresholds = phases * np.float32((1 - 2 * _UNTOUCHED) / _TURN)
        thresholds += np.float32(_UNTOUCHED)
        whole = np.floor(stored)
        whole += stored - whole > thresholds
        if self.dtype.kind == "f":
            return whole
        if self.dtype.itemsize > 2:  # float32 would round the limit itself out of range
            whole = whole.astype(np.float64, copy=False)
        limits = np.iinfo(self.dtype)
        return np.clip(whole, limits.min, limits.max, out=whole)


def _dither_phases(grid: Grid) -> list[Array]:
    """For each stored axis. They follow the anatomy, so the order of storage changes nothing."""
    order, flips = grid.reordering(np.eye(3))
    phases = {}
    for axis, flip, step in zip(order, flips, _DITHER_STEPS, strict=True):
        phases[axis] = (np.arange(grid.shape[axis]) * step % _TURN).astype(np.uint16)[flip]
    return [phases[axis] for axis in range(3)]
