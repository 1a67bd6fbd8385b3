"""Artefacts of acquisition. Both weight k-space along one axis only, so no 3D FFT is needed."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from numpy.random import Generator

from bidsgate.experiments.robustness.corruptions.spatial import DIRECTIONS, Direction, move
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.filters import along_axis
from bidsgate.results.acquisition import Rigid
from bidsgate.results.base import Record
from bidsgate.transforms.maps import through_its_images
from bidsgate.transforms.signal import draw_rigid


class Ghosting(Record):
    ghosts: int
    intensity: float
    direction: Direction


def draw_ghosts(severity: int, grid: Grid, rng: Generator) -> Ghosting:
    direction = DIRECTIONS[rng.integers(2)]
    return Ghosting(ghosts=1 + 2 * severity, intensity=0.5 * severity, direction=direction)


def add_ghosts(image: Image, plan: Ghosting) -> Array:
    """Weaken every nth plane of k-space, sparing the central one."""
    axis = DIRECTIONS.index(plan.direction)
    weights = np.ones(image.grid.shape[axis])
    weights[:: plan.ghosts] = 1 - plan.intensity
    weights[len(weights) // 2] = 1
    result = _filtered(image.data, weights, axis)
    return np.maximum(result, 0, out=result)


def add_ghosts_to_map(image: Image, plan: Ghosting) -> Array:
    return through_its_images(image, lambda each: add_ghosts(each, plan))


class Motion(Record):
    movements: list[Rigid]
    times: list[float]
    """When each movement happens, as a share of k-space."""
    direction: Direction
    """Along which k-space is filled."""


def draw_motion(severity: int, grid: Grid, rng: Generator) -> Motion:
    count = 2 * severity
    movements = [draw_rigid(grid, rng, severity, 2 * severity) for _ in range(count)]
    times = (np.arange(1, count + 1) + rng.uniform(-0.3, 0.3, count)) / (count + 1)
    return Motion(movements=movements, times=times.tolist(), direction="inferior-superior")


def add_motion(image: Image, plan: Motion) -> Array:
    """Fill each slab of k-space from the head in another position."""
    axis = DIRECTIONS.index(plan.direction)
    size = image.grid.shape[axis]
    # The unmoved head fills the centre, so the anatomy stays where the truth has it.
    positions = [None, *plan.movements]
    central = sum(time <= 0.5 for time in plan.times)
    positions[0], positions[central] = positions[central], positions[0]
    cuts = [0, *(int(size * time) for time in plan.times), size]
    result = np.zeros_like(image.data)
    for position, (start, stop) in zip(positions, pairwise(cuts), strict=True):
        if stop > start:
            weights = np.zeros(size)
            weights[start:stop] = 1
            head = image.data if position is None else move(image, position)
            result += _filtered(head, weights, axis)
    return np.maximum(result, 0, out=result)


def add_motion_to_map(image: Image, plan: Motion) -> Array:
    return through_its_images(image, lambda each: add_motion(each, plan))


def _filtered(data: Array, weights: Array, axis: int) -> Array:
    """The real part of each line after its centred spectrum was weighted."""
    kernel = np.fft.ifft(np.fft.ifftshift(weights)).real
    index = np.arange(len(weights))
    return along_axis(data, kernel[index[:, None] - index], axis)
