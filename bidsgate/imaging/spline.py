"""Cubic-spline interpolation at millions of points, and rigid moves by it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bidsgate.imaging.filters import along_axes
from bidsgate.imaging.grid import Array, Box, bounding_box, forwards
from bidsgate.imaging.image import Image

_NEGLIGIBLE = 1e-7  # below what float32 resolves


def move_rigidly(image: Image, matrix: Array) -> Image:
    """The image's content carried by a 4×4 world transform, in the same voxels, as float32.

    A cubic spline (see `Spline` for the edges) blurs far less than linear interpolation would.
    """
    source = image.canonical()
    pull = (source.grid.inverse @ np.linalg.inv(matrix) @ source.grid.affine).round(6)
    if np.array_equal(pull[:3, :3], np.eye(3)):
        values = shifted(source.data, pull[:3, 3].tolist())
    else:
        values = _pulled(source, matrix, pull.astype(np.float32))
    return image.with_data(source.with_data(values).reordered_like(image.grid).data)


def _pulled(source: Image, matrix: Array, pull: Array) -> Array:
    values = np.zeros(source.grid.shape, np.float32, order="F")
    content = source.grid.crop(bounding_box(source.data, 1))
    if not content.size:
        return values
    # Where the content reaches a face of the array, it goes on beyond it.
    reach_mm = np.linalg.norm(content.moved(matrix).corners_mm - content.corners_mm, axis=1).max()
    box = source.grid.box_around(content.corners_mm, reach_mm)
    spline = Spline(source.data, source.grid.box_around(content.corners_mm, 2 * reach_mm))
    y, x = np.mgrid[box[1], box[0]].reshape(2, -1).astype(np.float32)
    plane = pull[:3, :1] * x + pull[:3, 1:2] * y + pull[:3, 3:]
    for z in range(box[2].start, box[2].stop):
        target = values.T[z, box[1], box[0]]
        target[...] = spline.at(plane + pull[:3, 2:3] * np.float32(z)).reshape(target.shape)
    return values


def shifted(data: Array, voxels: Sequence[float]) -> Array:
    """What `Spline.at` gives at every voxel's index plus a shift, many times faster."""
    data = np.asfortranarray(data)
    matrices, occupied = [], data != 0
    for axis, (size, shift) in enumerate(zip(data.shape, voxels, strict=True)):
        positions = np.clip(np.arange(size) + shift, 0, size - 1)
        low = positions.astype(np.intp)
        taps = zip(_weights(positions - low), low + np.arange(4)[:, None], strict=True)
        prefilter = _prefilter(size)
        terms = (weight[:, None] * prefilter[row] for weight, row in taps)
        matrices.append(_banded(sum(terms, np.zeros((size, size)))))
        stored = occupied.T
        high = np.minimum(low + 1, size - 1)
        occupied = (stored.take(low, 2 - axis) | stored.take(high, 2 - axis)).T
    values = along_axes(data, matrices)
    values *= occupied
    return np.maximum(values, min(data.min(), 0), out=values)


class Spline:
    """The cubic spline through an array's voxels.

    Beyond the array the edge is repeated, so nothing turns black. Between voxels that are all zero
    it is zero, so ringing does not spread into the background of a stripped image; and an image
    with no negative value gets none.
    """

    def __init__(self, data: Array, box: Box | None = None) -> None:
        """Only points within the box may be asked for."""
        box = box or tuple(slice(0, size) for size in data.shape)
        self._first = np.array([[part.start] for part in box], np.float32)
        self._last = np.array([[part.stop - 1] for part in box], np.float32)
        self._least = min(float(data[forwards(data)].min()), 0.0)
        matrices = [
            _banded(_prefilter(size)[part.start : part.stop + 3])
            for size, part in zip(data.shape, box, strict=True)
        ]
        used = [np.flatnonzero(matrix.any(axis=0))[[0, -1]] for matrix in matrices]
        reach = tuple(slice(first, last + 1) for first, last in used)
        coefficients = along_axes(
            data[reach], [matrix[:, part] for matrix, part in zip(matrices, reach, strict=True)]
        )
        self._row, self._slice = coefficients.shape[0], coefficients[..., 0].size
        self._coefficients = coefficients.ravel(order="F")

        occupied = np.zeros(coefficients.shape, bool, order="F")
        known = data[tuple(slice(part.start, part.stop + 1) for part in box)]
        occupied[tuple(map(slice, known.shape))] = known != 0
        self._occupied = occupied.ravel(order="F")
        for step in (1, self._row, self._slice):
            self._occupied[:-step] |= self._occupied[step:]

    def at(self, voxels: Array) -> Array:
        """The values at fractional indices (3×N, float32). Fastest with N of some ten thousand."""
        positions = np.clip(voxels, self._first, self._last) - self._first
        low = np.floor(positions)
        x, y, z = low.astype(np.intp)
        first = x + y * self._row + z * self._slice
        values = np.zeros(len(first), np.float32)
        wanted = np.flatnonzero(self._occupied[first])
        first = first[wanted]
        along_x, along_y, along_z = _weights((positions - low).take(wanted, 1)).swapaxes(0, 1)
        taps = np.empty((4, len(first)), np.float32)
        rows, planes = np.empty_like(taps), np.empty_like(taps)
        for k in range(4):
            for j in range(4):
                for i in range(4):
                    start = i + j * self._row + k * self._slice
                    self._coefficients[start:].take(first, out=taps[i], mode="wrap")
                _weighted_sum(taps, along_x, rows[j])
            _weighted_sum(rows, along_y, planes[k])
        values[wanted] = _weighted_sum(planes, along_z, taps[0])
        return np.maximum(values, self._least, out=values)


def _weighted_sum(values: Array, weights: Array, out: Array) -> Array:
    return np.einsum("kn,kn->n", values, weights, out=out)


def _weights(t: Array) -> Array:
    """Of the four coefficients about each point, from its distance past the second."""
    s = 1 - t
    tt, ss = t * t, s * s
    return np.array([ss * s / 6, 2 / 3 - tt * (1 - t / 2), 2 / 3 - ss * (1 - s / 2), tt * t / 6])


@lru_cache(maxsize=8)
def _prefilter(size: int) -> Array:
    """The matrix from voxels to coefficients, with one mirrored before them and two after."""
    mirror = np.pad(np.eye(size), ((1, 2), (0, 0)), mode="reflect")
    return mirror @ np.linalg.inv((mirror[:-3] + 4 * mirror[1:-2] + mirror[2:-1]) / 6)


def _banded(matrix: Array) -> Array:
    return matrix * (np.abs(matrix) > _NEGLIGIBLE)
