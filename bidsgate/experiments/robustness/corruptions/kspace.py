"""Artefacts of acquisition. Both weight k-space along one axis only, so no 3D FFT is needed."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bidsgate.experiments.robustness.corruptions.axes import along, spectral_matrix
from bidsgate.experiments.robustness.corruptions.spatial import move
from bidsgate.experiments.robustness.plans import DIRECTIONS, Ghosting, Motion
from bidsgate.imaging import Array, Image


def add_ghosts(image: Image, plan: Ghosting) -> Array:
    """Weaken every nth plane of k-space, sparing the central one."""
    axis = DIRECTIONS.index(plan.direction)
    weights = np.ones(image.grid.shape[axis])
    weights[:: plan.ghosts] = 1 - plan.intensity
    weights[len(weights) // 2] = 1
    result = along(image.data, spectral_matrix(weights), axis)
    return np.maximum(result, 0, out=result)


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
            result += along(head, spectral_matrix(weights), axis)
    return np.maximum(result, 0, out=result)
