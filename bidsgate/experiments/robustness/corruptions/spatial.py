"""Corruptions of geometry, which change all of a scan's images together, and its truth."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.random import Generator

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.filters import along_axes, linear_matrix
from bidsgate.imaging.grid import Box, bounding_box, grow_box
from bidsgate.imaging.resample import Order, resample, to_itk
from bidsgate.parallel import inner_threads
from bidsgate.results.acquisition import Rigid
from bidsgate.results.base import Matrix, Record
from bidsgate.transforms.signal import draw_rigid

Direction = Literal["left-right", "posterior-anterior", "inferior-superior"]
DIRECTIONS: tuple[Direction, ...] = ("left-right", "posterior-anterior", "inferior-superior")

CONTROL_POINTS = 7
_CELLS = CONTROL_POINTS - 3
# The spline is sampled this often in a cell and interpolated linearly between, which misplaces a
# point by under 0.2 % of the largest displacement of a control point.
_STEPS_PER_CELL = 24
# Voxels this near to the target spacing are left alone: a header's rounding is no downsampling.
_SAME_SPACING = 1.001
_THICKEST_MM = 2.0  # a direction with thicker voxels has little left to lose at severity 1


def draw_affine(severity: int, grid: Grid, rng: Generator) -> Rigid:
    return draw_rigid(grid, rng, 6 * severity, 8 * severity)


def move(image: Image, plan: Rigid, order: Order = "linear") -> Array:
    """What enters the field of view has the image's minimum."""
    matrix = np.array(plan.matrix)
    content, low = _content(image)
    box = image.grid.box_around(content.grid.moved(matrix).corners_mm, image.grid.spacing_mm.max())
    target = image.grid.crop(box)
    if not target.size or not content.grid.size:
        return np.full_like(image.data, low)
    moved = resample(content, target, order, pull=np.linalg.inv(matrix), fill=low)
    return _padded(moved.data, box, image, low)


class Elastic(Record):
    frame: Matrix
    """From the unit cube to the world box that the spline's mesh spans."""
    control_points_mm: list[float]
    """7×7×7×3 in C order: how far away, along R, A and S, a point takes its value from."""


def draw_elastic(severity: int, grid: Grid, rng: Generator) -> Elastic:
    points = np.zeros((CONTROL_POINTS,) * 3 + (3,))
    free = points[2:-2, 2:-2]  # the sides are held; the top and the bottom are not
    free[:] = 6 * severity * rng.uniform(-1, 1, free.shape)
    return Elastic(
        frame=frame_of(grid).tolist(), control_points_mm=points.round(3).ravel().tolist()
    )


def deform(image: Image, plan: Elastic, order: Order = "linear") -> Array:
    """A cubic B-spline deformation, interpolated and padded like `move`."""
    import SimpleITK as sitk

    content, low = _content(image)
    field, lattice = _displacement(plan, image.grid)
    reach_mm = np.linalg.norm(field, axis=-1).max() + image.grid.spacing_mm.max()
    box = image.grid.box_around(content.grid.corners_mm, reach_mm)
    target = image.grid.crop(box)
    if not target.size or not content.grid.size:
        return np.full_like(image.data, low)
    warp = sitk.WarpImageFilter()
    warp.SetNumberOfThreads(inner_threads())
    warp.SetOutputSize(target.shape)
    warp.SetOutputOrigin(target.affine[:3, 3].tolist())
    warp.SetOutputSpacing(target.spacing_mm.tolist())
    warp.SetOutputDirection((target.affine[:3, :3] / target.spacing_mm).ravel().tolist())
    warp.SetEdgePaddingValue(low)
    warp.SetInterpolator(sitk.sitkNearestNeighbor if order == "nearest" else sitk.sitkLinear)
    warped = warp.Execute(to_itk(content.data, content.grid), to_itk(field, lattice))
    return _padded(sitk.GetArrayFromImage(warped).T, box, image, low)


class Downsampling(Record):
    spacing_mm: float
    directions: list[Direction]


def draw_isotropic(severity: int, grid: Grid, rng: Generator) -> Downsampling:
    return Downsampling(spacing_mm=1 + 0.6 * severity, directions=list(DIRECTIONS))


def draw_anisotropic(severity: int, grid: Grid, rng: Generator) -> Downsampling:
    fine = np.flatnonzero(grid.spacing_mm <= max(_THICKEST_MM, grid.spacing_mm.min()) + 1e-3)
    return Downsampling(spacing_mm=1 + 1.8 * severity, directions=[DIRECTIONS[rng.choice(fine)]])


def downsample(image: Image, plan: Downsampling, order: Order = "linear") -> Array:
    """Keep the nearest voxel at each coarse position, unfiltered, and interpolate back."""
    data, matrices = image.data, {}
    for axis in reversed(coarsened_axes(image.grid, plan)):
        size, factor = data.shape[axis], plan.spacing_mm / image.grid.spacing_mm[axis]
        centres = (np.arange(np.ceil(size / factor - 1e-6)) + 0.5) * factor
        data = data.T.take((centres + 1e-6).astype(int).clip(max=size - 1), axis=2 - axis).T
        matrices[axis] = linear_matrix((np.arange(size) + 0.5) / factor - 0.5, len(centres))
    if order != "nearest":
        return along_axes(data, [matrices.get(axis) for axis in range(3)])
    for axis in sorted(matrices):
        data = data.T.take(matrices[axis].argmax(axis=1), axis=2 - axis).T
    return data


def coarsened_axes(grid: Grid, plan: Downsampling) -> list[int]:
    """The plan's axes on which a grid in anatomical order is finer than the plan's spacing."""
    axes = sorted(map(DIRECTIONS.index, plan.directions))
    return [axis for axis in axes if grid.spacing_mm[axis] * _SAME_SPACING < plan.spacing_mm]


def frame_of(grid: Grid) -> Array:
    """From the unit cube to a grid's field of view and, as with ITK's mesh, ⅛ voxel more."""
    cube = np.diag([*np.add(grid.shape, 0.25), 1.0])
    cube[:3, 3] = -0.625
    return (grid.affine @ cube).round(9)


def _content(image: Image) -> tuple[Image, float]:
    """The part of an image that is above its minimum, with a rim of that minimum."""
    low = float(image.data.min())
    box = bounding_box(image.data > low)
    return image.crop(grow_box(box, 1, image.grid.shape)), low


def _padded(values: Array, box: Box, image: Image, low: float) -> Array:
    if values.shape == image.grid.shape:
        return values
    result = np.full_like(image.data, low)
    result[box] = values
    return result


def _displacement(plan: Elastic, grid: Grid) -> tuple[Array, Grid]:
    """The field in mm on the part of one lattice, fixed by the plan, that covers a grid."""
    steps = _CELLS * _STEPS_PER_CELL
    whole = Grid((steps + 1,) * 3, np.array(plan.frame) @ np.diag([1 / steps] * 3 + [1]))
    corners = whole.to_voxels(grid.corners_mm)
    first, last = np.floor(corners.min(axis=0)) - 1, np.ceil(corners.max(axis=0)) + 1
    start = np.eye(4)
    start[:3, 3] = first
    # Another image may reach beyond the mesh; there the field keeps its value at the edge.
    x, y, z = (
        _spline_weights(np.arange(a, b + 1).clip(0, steps) / _STEPS_PER_CELL)
        for a, b in zip(first, last, strict=True)
    )
    points = np.reshape(plan.control_points_mm, (CONTROL_POINTS,) * 3 + (3,))
    field = np.einsum("ijkc,xi,yj,zk->xyzc", points, x, y, z, optimize=True)
    return field, Grid(field.shape[:3], whole.affine @ start)


def _spline_weights(cells: Array) -> Array:
    """Each control point's cubic B-spline at positions from 0 to `_CELLS`."""
    distance = np.abs(cells[:, None] + 1 - np.arange(CONTROL_POINTS))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
