"""Blobs: their shape, their places, and adding them to a run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsgate.imaging import Array, Grid
from bidsgate.imaging.grid import transformed

CORE_MM = 4.5  # the flat top's radius; the blob is at half its height at 6 mm
EDGE_MM = 7.5
VOLUME_MM3 = np.pi / 3 * (CORE_MM + EDGE_MM) * (CORE_MM**2 + EDGE_MM**2)
APART_MM = 24.0
_MIRROR_MM = CORE_MM + EDGE_MM
_CANDIDATES = 4000
_TRIES = 8


def profile(distance_mm: Array) -> Array:
    """A flat-topped sphere with a linear ramp."""
    return np.clip((EDGE_MM - distance_mm) / (EDGE_MM - CORE_MM), 0, 1)


def left_right_axis(grid: Grid) -> int:
    return int(np.abs(grid.affine[0, :3] / grid.spacing_mm).argmax())


def array_mirror(grid: Grid) -> Array:
    """The world transform that reversing the array's left-right axis amounts to."""
    axis = left_right_axis(grid)
    flip = np.eye(4)
    flip[axis, axis], flip[axis, 3] = -1, grid.shape[axis] - 1
    return grid.affine @ flip @ grid.inverse


def place(
    sites_mm: Array, merits: Array, mirror: Array, count: int, rng: np.random.Generator
) -> Array:
    """Up to `count` sites of high merit (0 to 1), well apart.

    Their mirror images stay empty, so that a flip shows.
    """
    some = rng.permutation(len(sites_mm))[:_CANDIDATES]
    sites_mm, merits = sites_mm[some], merits[some]
    mirrored = transformed(mirror, sites_mm)
    off_midline = np.linalg.norm(sites_mm - mirrored, axis=1) > _MIRROR_MM
    best: list[int] = []
    for attempt in range(_TRIES):
        # Chance alone leaves gaps. Where room is short, later tries fill it from one side.
        sweep = sites_mm @ rng.standard_normal(3) * attempt / 400
        order = 0.15 * rng.random(len(sites_mm)) - merits + sweep
        free = off_midline.copy()
        chosen: list[int] = []
        while free.any() and len(chosen) < count:
            chosen.append(int(np.where(free, order, np.inf).argmin()))
            free &= np.linalg.norm(sites_mm - sites_mm[chosen[-1]], axis=1) > APART_MM
            free &= np.linalg.norm(mirrored - sites_mm[chosen[-1]], axis=1) > _MIRROR_MM
        best = max(best, chosen, key=len)
        if len(best) == count:
            break
    return sites_mm[best]


def add_blob(
    series: Array,
    grid: Grid,
    path_mm: Array,
    change: Array,
    slice_axis: int,
    zero: float,
    rng: np.random.Generator,
) -> None:
    """Multiply the stored values about a moving centre by one plus a change, in place.

    Parameters
    ----------
    path_mm
        The centre in each volume.
    change
        At the blob's top, for each slice and volume.
    zero
        The stored value that stands for no signal.
    """
    box = grid.box_around(path_mm, EDGE_MM)
    voxels = np.mgrid[box].reshape(3, -1)
    offsets, path = grid.to_world(voxels.T) - path_mm[0], path_mm - path_mm[0]
    squares = (offsets**2).sum(axis=1)[:, None] + (path**2).sum(axis=1) - 2 * offsets @ path.T
    inside, volume = np.nonzero(squares < EDGE_MM**2)
    where = (*voxels[:, inside], volume)
    height = profile(np.sqrt(np.abs(squares[inside, volume])))
    values = series[where].astype(np.float64)
    values += (values - zero) * height * change[where[slice_axis], volume]
    if series.dtype.kind != "f":
        # Plain rounding would lose a change of less than half a step, or double it.
        limits = np.iinfo(series.dtype)
        values = np.clip(np.floor(values + rng.random(len(values))), limits.min, limits.max)
    series[where] = values


def labels(grid: Grid, centres_mm: Sequence[Sequence[float]]) -> Array:
    """Each blob's number, from 1, where it is above half its height."""
    numbers = np.zeros(grid.shape, np.uint8, order="F")
    for number, centre in enumerate(centres_mm, 1):
        box = grid.box_around(centre, EDGE_MM)
        points = grid.to_world(np.moveaxis(np.mgrid[box], 0, -1))
        numbers[box][profile(np.linalg.norm(points - centre, axis=-1)) >= 0.5] = number
    return numbers
