"""Cubic-spline interpolation at millions of points, and linear maps along an array's axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsgate.imaging.grid import Array, Box

_ROWS = 64  # of a banded matrix at a time: few enough that most of its zeros are skipped
_NEGLIGIBLE = 1e-7  # below what float32 resolves


def along_axes(data: Array, matrices: Sequence[Array]) -> Array:
    """An array with one matrix applied along each axis, as float32 in Fortran order."""
    result = data.T
    for matrix in matrices[::-1]:
        # Each pass works on the slowest axis and leaves it as the fastest, so three restore them.
        flat = np.ascontiguousarray(result, np.float32).reshape(len(result), -1)
        turned = np.empty((flat.shape[1], len(matrix)), np.float32)
        for start in range(0, len(matrix), _ROWS):
            rows = matrix[start : start + _ROWS].astype(np.float32)
            used = np.flatnonzero(rows.any(axis=0))
            band = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
            np.matmul(flat[band].T, rows[:, band].T, out=turned[:, start : start + _ROWS])
        result = turned.reshape(*result.shape[1:], len(matrix))
    return result.T


def shifted(data: Array, voxels: Sequence[float]) -> Array:
    """What `Spline.at` gives at every voxel's index plus a shift, many times faster."""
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
        self._least = min(float(data.min()), 0.0)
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


def _prefilter(size: int) -> Array:
    """The matrix from voxels to coefficients, with one mirrored before them and two after."""
    mirror = np.pad(np.eye(size), ((1, 2), (0, 0)), mode="reflect")
    return mirror @ np.linalg.inv((mirror[:-3] + 4 * mirror[1:-2] + mirror[2:-1]) / 6)


def _banded(matrix: Array) -> Array:
    return matrix * (np.abs(matrix) > _NEGLIGIBLE)
