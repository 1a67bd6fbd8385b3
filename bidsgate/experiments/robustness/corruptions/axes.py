"""Linear operations along one axis, as matrix products: several times faster than filters."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array
from bidsgate.transforms.signal import chunks

_BLOCK_ROWS = 32


def along(data: Array, matrix: Array, axis: int) -> Array:
    """Each line of a Fortran-ordered float32 volume along an axis, multiplied by a matrix."""
    matrix = matrix.astype(np.float32)
    shape = list(data.shape)
    shape[axis] = len(matrix)
    result = np.empty(shape, np.float32, order="F")
    # A filter's matrix is a band, so a block of its rows needs only a few of its columns.
    step = len(matrix) if 2 * np.count_nonzero(matrix) > matrix.size else _BLOCK_ROWS
    for rows in chunks(len(matrix), step):
        used = np.flatnonzero(matrix[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
        block = matrix[rows, columns]
        if axis == 0:
            lines, out = (a.T.reshape(-1, a.shape[0]) for a in (data, result))
            np.matmul(lines[:, columns], block.T, out=out[:, rows])
        elif axis == 1:
            np.matmul(block, data.T[:, columns], out=result.T[:, rows])
        else:
            lines, out = (a.T.reshape(a.shape[2], -1) for a in (data, result))
            np.matmul(block, lines[columns], out=out[rows])
    return result


def gaussian_matrix(size: int, sigma_voxels: float) -> Array:
    """A Gaussian cut at 4 σ, with the line mirrored at its ends."""
    radius = int(4 * sigma_voxels + 0.5)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma_voxels) ** 2)
    rows = np.arange(size)[:, None]
    mirrored = np.pad(np.arange(size), radius, mode="symmetric")[rows + offsets + radius]
    matrix = np.zeros((size, size))
    np.add.at(matrix, (rows, mirrored), weights / weights.sum())
    return matrix


def spectral_matrix(weights: Array) -> Array:
    """Weighting a line's centred spectrum, and keeping the real part of the result."""
    kernel = np.fft.ifft(np.fft.ifftshift(weights)).real
    index = np.arange(len(weights))
    return kernel[index[:, None] - index]
