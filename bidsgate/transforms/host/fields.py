"""Arrays on the anatomy's 1 mm grid, whose voxels are named by their index in Fortran order."""

from __future__ import annotations

import base64
import zlib
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Box, Grid, Image
from bidsgate.imaging.axis_aligned import Regridder, lattice
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.imaging.resample import resample

NOISE_SIGMA_MM = 0.6  # smooths noise away, and leaves the smallest lesions
_THICK_MM = 1.5


def has_thick_slices(grid: Grid) -> bool:
    return bool(grid.spacing_mm.max() > _THICK_MM)


def flat(data: Array) -> Array:
    return data.ravel(order="F")


def blurred(data: Array, sigma_mm: ArrayLike) -> Array:
    fine = lattice(data.shape, 1.0)
    return Regridder(fine, fine, sigma_mm)(data)


def highest_nearby(data: Array, reach: int) -> Array:
    """Each voxel's maximum over the cube that reaches so many voxels from it.

    It is SciPy's `maximum_filter`, at a fifth of the time.
    """
    highest = data.copy(order="F")
    for axis in range(3):
        before, after = np.moveaxis(highest.copy(order="F"), axis, 0), np.moveaxis(highest, axis, 0)
        for shift in range(1, reach + 1):
            np.maximum(after[shift:], before[:-shift], out=after[shift:])
            np.maximum(after[:-shift], before[shift:], out=after[:-shift])
    return highest


def scatter(shape: tuple[int, ...], indices: Array, values: Array) -> Array:
    """An array that is zero but at some voxels."""
    data = np.zeros(shape, values.dtype, order="F")
    flat(data)[indices] = values
    return data


def voxels_of(shape: tuple[int, ...], indices: Array) -> Array:
    """Their places along the three axes (3×N)."""
    return np.array(np.unravel_index(indices, shape, order="F"))


def pieces(shape: tuple[int, ...], indices: Array, connectivity: Literal[6, 26]) -> Array:
    """For each of some voxels, the number of its connected piece, from 0."""
    if not indices.size:
        return indices
    voxels = voxels_of(shape, indices)
    voxels -= voxels.min(axis=1, keepdims=True)
    box = np.zeros(voxels.max(axis=1) + 1, bool, order="F")
    box[tuple(voxels)] = True
    return label(box, connectivity)[0][tuple(voxels)].astype(np.intp) - 1


def pack(mask: Array) -> str:
    """A mask as a plan holds it: packed in C order, compressed by zlib, as base64."""
    return base64.b64encode(zlib.compress(np.packbits(mask).data)).decode()


def unpack(bits: str, shape: tuple[int, ...]) -> Array:
    """The mask that was packed."""
    size = int(np.prod(shape))
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(bits), size // 8 + 1)
        return np.unpackbits(np.frombuffer(packed, np.uint8))[:size].reshape(shape).view(bool)
    except (ValueError, zlib.error) as error:
        raise DataError("a saved lesion's outline is damaged; give the plan as written") from error


def voxel_means(field: Image, grid: Grid) -> Array:
    """A field's mean over each voxel of a grid, as a scanner's thick slices would show it."""
    means = np.zeros(grid.shape, np.float32, order="F")
    box, within = voxel_means_in_box(field, grid)
    means[box] = within
    return means


def voxel_means_in_box(field: Image, grid: Grid) -> tuple[Box, Array]:
    """The same, for a box of the grid outside which all are zero."""
    part = field.crop(bounding_box(field.data != 0, 1))
    box = grid.box_around(part.grid.corners_mm)
    target = grid.crop(box)
    if not (part.grid.size and target.size):
        return box, np.zeros(target.shape, np.float32)
    turned = part.reordered_like(grid)
    start = np.rint(grid.to_voxels(turned.grid.affine[:3, 3])).astype(int)
    same = tuple(slice(max(a, 0), a + n) for a, n in zip(start, turned.grid.shape, strict=True))
    if turned.grid.matches(grid.crop(same)):
        return same, turned.data
    counts = np.maximum(np.rint(grid.spacing_mm), 1).astype(int)
    within = lattice(counts * target.shape, 1 / counts, 0.5 / counts - 0.5)
    samples = resample(part, within.moved(target.affine)).data
    shape = np.column_stack([counts, target.shape]).ravel()
    return box, samples.reshape(shape, order="F").mean(axis=(0, 2, 4))
