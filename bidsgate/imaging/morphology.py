"""Growing, shrinking and labelling masks of two or three axes."""

from __future__ import annotations

from functools import lru_cache
from itertools import product
from typing import Literal

import cc3d
import edt
import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array, bounding_box

_Offsets = frozenset[tuple[int, ...]]
_SLACK = 1.001  # a header's rounding must not decide whether a voxel is within reach
_MOST_SHIFTS = 1500  # voxels of a ball's box; for a larger one, a distance transform is faster


def dilate(mask: Array, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> Array:
    """The voxels whose centres lie within a radius of one of the mask's, in Fortran order."""
    spacing = np.full(mask.ndim, spacing_mm, float)
    radius_mm *= _SLACK
    reach = (radius_mm / spacing).astype(int)
    mask = np.asfortranarray(mask, bool)
    if np.prod(2 * reach + 1) <= _MOST_SHIFTS:
        ball = _ball(float(radius_mm), tuple(spacing.tolist()))
        # Eight voxels of the first axis go in a byte, and each line gets room to grow into.
        packed = np.packbits(mask.T, axis=-1)
        room = np.zeros((*packed.shape[:-1], reach[0] // 8 + 1), np.uint8)
        packed = _shifted_by(np.concatenate([packed, room], axis=-1).T, ball, {})
        return np.unpackbits(packed.T, axis=-1, count=len(mask)).T.view(bool)
    grown, box = np.zeros_like(mask), bounding_box(mask, reach)
    if mask[box].size:
        grown[box] = distance_mm(mask[box], spacing) <= radius_mm
    return grown


def erode(mask: Array, radius_mm: float, spacing_mm: ArrayLike = 1.0) -> Array:
    """The voxels with nothing but mask within a radius. The array's faces are no edge."""
    return ~dilate(np.logical_not(mask), radius_mm, spacing_mm)


def distance_mm(mask: Array, spacing_mm: ArrayLike = 1.0) -> Array:
    """From each voxel's centre to the nearest of the mask's, as float32."""
    outside = np.asfortranarray(np.logical_not(mask))
    return edt.edt(outside, anisotropy=tuple(np.broadcast_to(spacing_mm, mask.ndim)))


def label(mask: Array, connectivity: Literal[4, 6, 8, 18, 26]) -> tuple[Array, int]:
    """The connected pieces numbered from 1, whatever the memory order, and how many there are."""
    return cc3d.connected_components(
        np.asfortranarray(mask, bool), connectivity=connectivity, return_N=True
    )


def fill_holes(mask: Array) -> Array:
    """The mask with whatever it encloses."""
    outside, _ = label(~np.pad(mask, 1), 6 if mask.ndim == 3 else 4)
    return outside[(slice(1, -1),) * mask.ndim] != outside.flat[0]


@lru_cache(maxsize=64)
def _ball(radius_mm: float, spacing_mm: tuple[float, ...]) -> _Offsets:
    """The offsets within a radius that have no negative part."""
    offsets = product(*(range(int(radius_mm / step) + 1) for step in spacing_mm))
    return frozenset(e for e in offsets if np.hypot.reduce(np.multiply(e, spacing_mm)) <= radius_mm)


def _shifted_by(packed: Array, offsets: _Offsets, known: dict[_Offsets, Array]) -> Array:
    """The union of a packed mask's shifts by ± each offset. Like layers are made once."""
    if len(offsets) == 1:
        return packed
    if offsets in known:
        return known[offsets]
    axis = len(next(iter(offsets))) - 1
    if axis == 0:
        union = _widened(_shifted_by(packed, offsets - {max(offsets)}, known))
    else:
        union = np.zeros_like(packed)
        for step in range(max(each[axis] for each in offsets) + 1):
            layer = frozenset(each[:axis] for each in offsets if each[axis] == step)
            source = _shifted_by(packed, layer, known).swapaxes(0, axis)
            target = union.swapaxes(0, axis)
            target[step:] |= source[: max(len(source) - step, 0)]
            if step:
                target[:-step] |= source[step:]
    known[offsets] = union
    return union


def _widened(packed: Array) -> Array:
    """A packed mask, one voxel wider each way along its first axis."""
    line = packed.ravel(order="F")
    wider = line | (line >> 1) | (line * 2)
    # The bits that cross into the next byte, and into the one before.
    wider[1:] |= line[:-1] * 128
    wider[:-1] |= line[1:] >> 7
    return wider.reshape(packed.shape, order="F")
