"""A deformation: where each point of the head goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid
from bidsgate.imaging.axis_aligned import Sampler, apply_affine, lattice
from bidsgate.parallel import thread_map

# Squeezed to less than this, tissue is as good as folded: its voxels can no longer be told apart.
LEAST_JACOBIAN = 0.05
# Points at a time. With fewer, threads would spend their time in waiting for the interpreter.
CHUNK = 2**17
_SETTLED = 0.004  # of a cell; Newton's method leaves a small part of its last step as error
_ITERATIONS = 500


@dataclass(frozen=True, eq=False)
class Warp:
    """A displacement in world millimetres, trilinear between the nodes of a coarse grid.

    The tissue at x goes to x + displacement(x). The outermost nodes are still, and so is all
    beyond them.
    """

    grid: Grid
    displacement_mm: Array
    """Of shape (3, *grid.shape)."""

    def __post_init__(self) -> None:
        field = self.displacement_mm
        if any(field.take([0, -1], axis).any() for axis in (1, 2, 3)):
            raise ValueError("a warp must be still on the outermost nodes of its grid")

    @classmethod
    def sampled(cls, grid: Grid, displacement: Callable[[Array], Array]) -> Warp:
        """From a function of world points (…×3) that gives their displacements (…×3)."""
        nodes_mm = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        return cls(grid, np.moveaxis(displacement(nodes_mm), -1, 0).astype(np.float32))

    def scaled(self, scale: float) -> Warp:
        return Warp(self.grid, self.displacement_mm * np.float32(scale))

    @cached_property
    def in_cells(self) -> list[Array]:
        """The displacement along each axis of the grid, in its own steps."""
        matrix = self.grid.inverse[:3, :3].astype(np.float32)
        return [np.asfortranarray(part) for part in np.tensordot(matrix, self.displacement_mm, 1)]

    @cached_property
    def moving_cells(self) -> Array:
        """Whether anything moves in the cell that starts at each node."""
        moving = np.asfortranarray(self.displacement_mm.any(axis=0))
        for axis in range(3):
            moving |= np.roll(moving, -1, axis)
        return moving

    @cached_property
    def _bounds_mm(self) -> Array:
        corners = self.grid.corners_mm
        return np.array([corners.min(axis=0), corners.max(axis=0)], np.float32)[..., None]

    @cached_property
    def largest_mm(self) -> float:
        return float(np.sqrt(np.square(self.displacement_mm).sum(axis=0).max()))

    def forward(self, points_mm: ArrayLike) -> Array:
        """Where the tissue at these points (…×3) goes."""

        def steps(cells: Array) -> Array:
            return np.array(list(map(self._sampler(cells), self.in_cells)))

        return points_mm + self._at(points_mm, steps) @ self.grid.affine[:3, :3].T

    def inverse(self, points_mm: ArrayLike) -> Array:
        """Where the tissue that ends at these points (…×3) came from."""
        return points_mm + self._at(points_mm, self._steps_back) @ self.grid.affine[:3, :3].T

    def jacobian_at(self, points_mm: ArrayLike) -> Array:
        """The factor by which the volume of the tissue at these points (…×3) changes."""

        def change(cells: Array) -> Array:
            return determinant(self._linearised(cells)[1])[None] - 1

        return 1 + self._at(points_mm, change, 1)[..., 0]

    def pull(self, points_mm: Array) -> Array:
        """`inverse` in place, for one chunk (3×N, float32); gives the indices of those moved."""
        low, high = self._bounds_mm
        within = np.flatnonzero(((points_mm > low) & (points_mm < high)).all(axis=0))
        if not within.size:
            return within
        cells = apply_affine(self.grid.inverse, points_mm.take(within, 1))
        moving = self._moving(cells)
        steps, moved = self._steps_back(cells.take(moving, 1)), within[moving]
        axes = self.grid.affine[:3, :3].astype(np.float32)
        for coordinate, step_mm in zip(points_mm, axes @ steps, strict=True):
            coordinate[moved] += step_mm
        return moved

    def least_jacobian(self) -> float:
        return float(cell_jacobians(self.in_cells).min())

    def refuse_folds(self, remedy: str) -> float:
        """The least Jacobian, if it is safely above zero."""
        least = self.least_jacobian()
        if least < LEAST_JACOBIAN:
            raise DataError(
                f"the warp would fold the image (its Jacobian falls to {least:.2f}); {remedy}"
            )
        return least

    def _sampler(self, cells: Array) -> Sampler:
        return Sampler(lattice(self.grid.shape, 1.0), cells)

    def _moving(self, cells: Array) -> Array:
        """The indices of the points that lie in a moving cell. No other point ends in one."""
        shape = self.grid.shape
        # Clipped into the last layer, which never moves, from either side.
        x, y, z = (
            np.minimum(np.floor(along).astype(np.int32).view(np.uint32), size - 1)
            for along, size in zip(cells, shape, strict=True)
        )
        return np.flatnonzero(self.moving_cells.ravel(order="F")[x + shape[0] * (y + shape[1] * z)])

    def _at(
        self, points_mm: ArrayLike, function: Callable[[Array], Array], width: int = 3
    ) -> Array:
        """A function of positions in cells (3×N) that is zero wherever nothing moves."""
        voxels = self.grid.to_voxels(points_mm)
        flat = voxels.reshape(-1, 3)
        result = np.zeros((len(flat), width))
        for start in range(0, len(flat), CHUNK):
            cells = np.ascontiguousarray(flat[start : start + CHUNK].T, np.float32)
            moving = self._moving(cells)
            result[start + moving] = function(cells.take(moving, 1)).T
        return result.reshape(*voxels.shape[:-1], width)

    def _linearised(self, cells: Array) -> tuple[Array, list[Array]]:
        """The displacement, and the rows of the map's derivative."""
        steps, rows = zip(*map(self._sampler(cells).with_gradient, self.in_cells), strict=True)
        for axis, row in enumerate(rows):
            row[axis] += 1
        return np.array(steps), list(rows)

    def _steps_back(self, cells: Array) -> Array:
        """Newton's method; plain fixed-point iteration diverges where CSF more than doubles."""
        back = np.zeros_like(cells)
        unsettled = np.arange(cells.shape[1])
        guess, goal = back, cells
        for iteration in range(_ITERATIONS):
            steps, rows = self._linearised(goal + guess)
            correction = _solve(rows, guess + steps)
            length = np.abs(correction).max(axis=0)
            # Ever shorter steps, of a cell at most, end the cycles that kinks between cells set up.
            guess = guess - correction * (min(4 / (iteration + 1), 1) / np.maximum(length, 1))
            for axis in range(3):
                back[axis, unsettled] = guess[axis]
            again = np.flatnonzero(length > _SETTLED)
            if not again.size:
                return back
            unsettled, guess, goal = unsettled[again], guess.take(again, 1), goal.take(again, 1)
        raise DataError("the warp is too near to folding to be inverted; ask for a smaller change")


def cell_jacobians(parts: Sequence[Array]) -> Array:
    """`corner_jacobians` for a whole grid, in slabs that threads share."""
    least = np.empty(np.subtract(parts[0].shape, 1), np.float32, order="F")
    depth = max(CHUNK // least[..., 0].size, 1)

    def fill(start: int) -> None:
        slabs = [part[..., start : start + depth + 1] for part in parts]
        least[..., start : start + depth] = corner_jacobians(slabs)

    thread_map(fill, range(0, least.shape[-1], depth))
    return least


def corner_jacobians(parts: Sequence[Array]) -> Array:
    """Each cell's least Jacobian at its eight corners; central differences can step over a fold.

    `parts` are the displacements along the grid's axes, in cells. They may have a fourth axis.
    """
    edges = [[np.diff(part, axis=axis) for axis in range(3)] for part in parts]
    for axis in range(3):
        edges[axis][axis] += 1
    least = np.full_like(parts[0][1:, 1:, 1:], np.inf)
    for corner in product((slice(None, -1), slice(1, None)), repeat=3):
        boxes = [(*corner[:axis], slice(None), *corner[axis + 1 :]) for axis in range(3)]
        matrix = [[row[axis][boxes[axis]] for axis in range(3)] for row in edges]
        np.minimum(least, determinant(matrix), out=least)
    return least


def determinant(rows: Any) -> Array:
    """Of a 3×3 matrix whose entries are arrays."""
    (a, b, c), (d, e, f), (g, h, i) = rows
    return a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)


def _solve(rows: list[Array], right: Array) -> Array:
    (a, b, c), (d, e, f), (g, h, i) = rows
    x, y, z = right
    first, second, third = e * i - f * h, f * g - d * i, d * h - e * g
    p, q, r = y * i - f * z, d * z - y * g, e * z - y * h
    numerators = np.array(
        [x * first - b * p - c * r, a * p + x * second + c * q, a * r - b * q + x * third]
    )
    numerators /= np.maximum(a * first + b * second + c * third, LEAST_JACOBIAN)
    return numerators
