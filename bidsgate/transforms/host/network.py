"""A small 3D U-Net that gives each voxel's chance of being lesion, run with NumPy.

It works on *cells* of 2×2×2 voxels, whose eight values are eight of its channels, and on the cells
of the brain alone. `tools/train_lesion_network.py` builds its weights, and
`lesion_network.LICENSE` credits the scans that they were trained on.

Weights and values are rounded to multiples of a power of two. Every sum is then exact in float32,
so the result does not depend on the order in which a processor's BLAS kernels add.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import product

import numpy as np

from bidsgate.imaging import Array
from bidsgate.parallel import thread_map
from bidsgate.transforms.host.fields import flat, scatter, voxels_of

WEIGHT_STEPS = 512  # a stored weight is a whole number of these parts of 1
Weights = Mapping[str, Array]

_VALUE_STEPS = 64
_THIN_TO_THICK_MM = (1, 6)
_CELLS_AT_ONCE = 1024  # so that their neighbours' values stay in the processor's cache


@cache
def shipped_weights() -> Weights:
    """The package's own."""
    resource = files(__package__).joinpath("lesion_network.npz")
    with resource.open("rb") as file, np.load(file) as stored:
        return dict(stored)


def lesion_chances(
    relative: Array, guides: list[Array], slice_mm: float, brain: Array, weights: Weights
) -> Array:
    """Each voxel's chance of being one that a rater would outline; zero outside the brain.

    Parameters
    ----------
    relative
        A FLAIR at 1 mm, with its axes nearest to RAS, as `Host.standardised` gives it.
    guides
        Maps of the anatomy on the same grid: see `Host.guides`.
    slice_mm
        The thickness of the FLAIR's own slices.
    """
    padding = [(0, -size % 8) for size in brain.shape]
    padded = np.pad(np.asfortranarray(relative * brain), padding)
    fine = _Level(_occupied_cells(np.pad(brain, padding)))
    middle = fine.coarser()
    coarse = middle.coarser()
    voxels = _voxels_in(fine.inside)
    inputs = _rounded(_features(padded, guides, slice_mm, voxels))

    def layer(name: str, level: _Level, values: Array) -> Array:
        sums = level.convolved(values, weights, name)
        return _rounded(np.maximum(sums, 0, out=sums))

    at_2mm = layer("down2", fine, inputs)
    at_4mm = layer("down4", middle, fine.pooled(at_2mm, middle))
    at_8mm = layer("down8", coarse, middle.pooled(at_4mm, coarse))
    at_8mm = layer("across8", coarse, at_8mm)
    at_4mm = layer("up4", middle, at_4mm + at_8mm[middle.parents(coarse)])
    at_4mm = layer("narrow4", middle, at_4mm)
    at_2mm = layer("up2", fine, at_2mm + at_4mm[fine.parents(middle)])
    mixed = layer("mix", fine, np.hstack([at_2mm, inputs]))
    logits = fine.convolved(mixed, weights, "out")

    chances = scatter(padded.shape, voxels, 1 / (1 + np.exp(-logits.clip(-20, 20))))
    x, y, z = brain.shape
    return np.multiply(chances[:x, :y, :z], brain, order="F")


def features(relative: Array, guides: list[Array], slice_mm: float) -> Array:
    """The network's input channels for every cell of an array, along the last axis."""
    cells = np.ones(np.array(relative.shape) // 2, bool)
    return _features(relative, guides, slice_mm, _voxels_in(cells)).reshape(*cells.shape, -1)


def _features(relative: Array, guides: list[Array], slice_mm: float, voxels: Array) -> Array:
    """A row for each cell in `voxels`.

    The guides are read at each cell's first voxel, and are zero where they end before `relative`.
    """
    channels = np.zeros((len(voxels), 9 + len(guides)), np.float32)
    channels[:, :8] = np.clip(3 * (flat(relative)[voxels] - 1), -3, 4)
    channels[:, 8] = np.interp(slice_mm, _THIN_TO_THICK_MM, (0, 1))
    corners = voxels_of(relative.shape, voxels[:, 0])
    for channel, guide in enumerate(guides, 9):
        within = (corners < np.array(guide.shape)[:, None]).all(axis=0)
        channels[within, channel] = guide[tuple(corners[:, within])]
    return channels


def _voxels_in(cells: Array) -> Array:
    """For each cell of a mask, a row of the flat indices of its eight voxels."""
    shape = tuple(2 * size for size in cells.shape)
    corners = np.ravel_multi_index(tuple(2 * np.array(np.nonzero(cells))), shape, order="F")
    steps = np.ravel_multi_index(tuple(np.indices((2, 2, 2)).reshape(3, -1)), shape, order="F")
    return corners[:, None] + steps


def to_cells(data: Array) -> Array:
    """An array of even sizes, with each cell's eight voxels along a fourth axis."""
    x, y, z = np.array(data.shape) // 2
    return data.reshape(x, 2, y, 2, z, 2).transpose(0, 2, 4, 1, 3, 5).reshape(x, y, z, 8)


def _rounded(values: Array) -> Array:
    """In place."""
    values *= _VALUE_STEPS
    np.rint(values, out=values)
    values /= _VALUE_STEPS
    return values


def _occupied_cells(mask: Array) -> Array:
    along_x = mask[::2] | mask[1::2]
    along_y = along_x[:, ::2] | along_x[:, 1::2]
    return along_y[:, :, ::2] | along_y[:, :, 1::2]


class _Level:
    """The brain's cells at one resolution. Values have a row for each, and a column per channel."""

    def __init__(self, inside: Array) -> None:
        self.inside = inside
        self._places = np.nonzero(inside)
        count = len(self._places[0])
        # Each cell's row, with a border. Cells outside the brain get the row after the last.
        self._rows = np.full(np.add(inside.shape, 2), count, np.int32)
        self._rows[1:-1, 1:-1, 1:-1][inside] = np.arange(count)
        self._corners = np.ravel_multi_index(self._places, self._rows.shape)

    def coarser(self) -> _Level:
        return _Level(_occupied_cells(self.inside))

    def parents(self, coarser: _Level) -> Array:
        """For each cell, the row of the coarser cell that holds it."""
        return coarser._rows[tuple(place // 2 + 1 for place in self._places)]

    def pooled(self, values: Array, coarser: _Level) -> Array:
        """The mean over the eight cells in each coarser one."""
        children = to_cells(self._rows[1:-1, 1:-1, 1:-1])[coarser.inside]
        return _rounded(_with_zero_row(values)[children].mean(axis=1))

    def convolved(self, values: Array, weights: Weights, name: str) -> Array:
        """One layer. Its kernel has a row for each neighbour and channel, or for each channel."""
        kernel = weights[name].astype(np.float32) / WEIGHT_STEPS
        bias = weights[f"{name}_bias"].astype(np.float32) / WEIGHT_STEPS
        if len(kernel) == values.shape[1]:
            return values @ kernel + bias
        around = np.transpose(list(product(range(3), repeat=3)))
        steps = np.ravel_multi_index(tuple(around), self._rows.shape)
        padded = _with_zero_row(values)
        sums = np.empty((len(values), len(bias)), np.float32)

        def fill(start: int) -> None:
            some = slice(start, start + _CELLS_AT_ONCE)
            rows = self._rows.take(self._corners[some, None] + steps)
            sums[some] = padded.take(rows, axis=0).reshape(len(rows), -1) @ kernel

        thread_map(fill, range(0, len(values), _CELLS_AT_ONCE))
        sums += bias
        return sums


def _with_zero_row(values: Array) -> Array:
    return np.pad(values, ((0, 1), (0, 0)))
