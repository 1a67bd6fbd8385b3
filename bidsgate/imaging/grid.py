"""Where voxels lie in the world (RAS, millimetres)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]

# Headers hold float32, and tools round them again; no real shift is this small.
SAME_PLACE_VOXELS = 0.01
_MOST_SHEAR_VOXELS = 0.5  # within this, every voxel is still nearest to itself


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and the affine from voxel indices to world millimetres."""

    shape: tuple[int, ...]
    affine: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "affine", np.array(self.affine, dtype=np.float64))
        self.affine.flags.writeable = False

    @classmethod
    def covering(cls, points_mm: ArrayLike, spacing_mm: float, margin_mm: float = 0.0) -> Grid:
        """The isotropic RAS grid that holds the points (N×3) with a margin."""
        points = np.asarray(points_mm)
        low, high = points.min(axis=0) - margin_mm, points.max(axis=0) + margin_mm
        affine = np.diag([spacing_mm] * 3 + [1.0])
        affine[:3, 3] = low
        return cls(tuple(np.ceil((high - low) / spacing_mm - 1e-6).astype(int) + 1), affine)

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.affine)

    @cached_property
    def spacing_mm(self) -> Array:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def voxel_mm3(self) -> float:
        a, b, c = self.affine[:3, :3].T
        return float(abs(a @ np.cross(b, c)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def corners_mm(self) -> Array:
        """The centres of the eight corner voxels."""
        return self.to_world(list(product(*[(0, n - 1) for n in self.shape])))

    @property
    def centre_mm(self) -> Array:
        return self.to_world((np.array(self.shape) - 1) / 2)

    @property
    def diagonal_mm(self) -> float:
        return float(np.linalg.norm(self.spacing_mm * self.shape))

    def to_world(self, voxels: ArrayLike) -> Array:
        """World positions of voxel indices (…×3)."""
        return transformed(self.affine, voxels)

    def to_voxels(self, points_mm: ArrayLike) -> Array:
        """Fractional voxel indices of world positions (…×3)."""
        return transformed(self.inverse, points_mm)

    def contains(self, points_mm: ArrayLike) -> Array:
        """Whether each point (…×3) lies in one of the voxels."""
        voxels = self.to_voxels(points_mm)
        return ((voxels >= -0.5) & (voxels <= np.array(self.shape) - 0.5)).all(axis=-1)

    def matches(self, other: Grid) -> bool:
        """Whether both have the same voxels in the same order, but for a slight shear.

        A qform cannot hold a shear and ITK refuses one, so tools square their input's axes.
        """
        if self.shape != other.shape:
            return False
        apart = self.to_voxels(other.corners_mm) - self.to_voxels(self.corners_mm)
        furthest = float(np.abs(apart).max())
        if furthest <= SAME_PLACE_VOXELS:
            return True
        if furthest >= _MOST_SHEAR_VOXELS:
            return False
        shear = np.abs(self._axis_cosines() - other._axis_cosines()).max()
        diagonal_voxels = np.linalg.norm(self.spacing_mm * self.shape) / self.spacing_mm.min()
        return bool(furthest <= SAME_PLACE_VOXELS + shear * diagonal_voxels)

    def _axis_cosines(self) -> Array:
        """Of the angle between each two axes."""
        directions = self.affine[:3, :3] / self.spacing_mm
        return directions.T @ directions

    def box_around(self, points_mm: ArrayLike, margin_mm: float = 0.0) -> Box:
        """The voxels within a margin of the points' bounding box, cut at the grid's edge."""
        voxels = self.to_voxels(np.atleast_2d(points_mm))
        margin = margin_mm * np.linalg.norm(self.inverse[:3, :3], axis=1)
        # Rounded first, or the last bit of a product would decide about a point on a voxel.
        low = np.floor((voxels.min(axis=0) - margin).round(9)).tolist()
        high = (np.ceil((voxels.max(axis=0) + margin).round(9)) + 1).tolist()
        return tuple(
            slice(int(min(max(a, 0), size)), int(min(max(b, 0), size)))
            for a, b, size in zip(low, high, self.shape, strict=True)
        )

    def crop(self, box: Box) -> Grid:
        """The grid of `data[box]`; the slices may have steps."""
        kept = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        selection = np.diag([*(float(axis.step) for axis in kept), 1.0])
        selection[:3, 3] = [axis.start for axis in kept]
        return Grid(tuple(len(axis) for axis in kept), self.affine @ selection)

    def transpose(self, order: tuple[int, ...]) -> Grid:
        return Grid(tuple(self.shape[axis] for axis in order), self.affine[:, [*order, 3]])

    def moved(self, matrix: Array) -> Grid:
        """The same voxels, carried by a 4×4 world transform."""
        return Grid(self.shape, matrix @ self.affine)

    def reordering(self, directions: Array) -> tuple[tuple[int, ...], Box]:
        """The transposition, then the flips, that point our axes most nearly along the columns."""
        x, y, z = cosines = (directions.T @ (self.affine[:3, :3] / self.spacing_mm)).tolist()
        order = max(
            permutations(range(3)), key=lambda o: abs(x[o[0]]) + abs(y[o[1]]) + abs(z[o[2]])
        )
        return order, tuple(
            slice(None, None, 1 if cosines[new][old] > 0 else -1) for new, old in enumerate(order)
        )

    def __str__(self) -> str:
        directions = self.affine[:3, :3]
        axes = "".join(
            ("LPI", "RAS")[bool(column[np.abs(column).argmax()] > 0)][np.abs(column).argmax()]
            for column in directions.T
        )
        return (
            f"{'×'.join(map(str, self.shape))} {axes} voxels of "
            f"{'×'.join(f'{s:.3g}' for s in self.spacing_mm)} mm centred at "
            f"({', '.join(f'{x:.2f}' for x in self.centre_mm)})"
        )


def transformed(matrix: Array, points: ArrayLike) -> Array:
    """Points (…×3) under a 4×4 transform."""
    points = np.asarray(points)
    # Each coordinate is stored in one piece: NumPy is slow on many rows of three.
    columns = matrix[:3, :3] @ points.reshape(-1, 3).T + matrix[:3, 3:]
    return columns.T.reshape(points.shape)


def forwards(data: Array) -> Box:
    """The flips that make an array's axes run forwards in memory.

    NumPy takes up to ten times as long over a view that runs backwards, as `Image.canonical` gives.
    """
    return tuple(slice(None, None, -1 if stride < 0 else 1) for stride in data.strides)


def bounding_box(mask: Array, margin: int | ArrayLike = 0) -> Box:
    """The smallest box that holds the non-zero voxels, plus a margin in voxels; empty if none."""
    flips = forwards(mask)
    mask = mask[flips]
    if mask.dtype != bool:
        mask = mask != 0
    box = [slice(None)] * mask.ndim
    # The slowest axis first: each later pass then reads only the slabs that hold something.
    for axis in np.argsort(np.abs(mask.strides))[::-1]:
        others = tuple(other for other in range(mask.ndim) if other != axis)
        present = np.flatnonzero(mask[tuple(box)].any(axis=others))
        if not present.size:
            return (slice(0, 0),) * mask.ndim
        box[axis] = slice(int(present[0]), int(present[-1]) + 1)
    for axis, size in enumerate(mask.shape):
        if flips[axis].step < 0:
            box[axis] = slice(size - box[axis].stop, size - box[axis].start)
    return grow_box(tuple(box), margin, mask.shape)


def grow_box(box: Box, margin: int | ArrayLike, shape: tuple[int, ...]) -> Box:
    """A box with a margin in voxels (one number, or one per axis), cut at the array's edge."""
    margins = np.broadcast_to(np.ceil(margin).astype(int), len(shape))
    return tuple(
        slice(max(part.start - int(extra), 0), min(part.stop + int(extra), size))
        for part, extra, size in zip(box, margins, shape, strict=True)
    )
