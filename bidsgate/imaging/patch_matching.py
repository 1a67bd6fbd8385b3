"""Matching two contrasts of one head by small patches.

Within a patch of a few voxels, one contrast is close to a linear function of another, rising or
falling. So the measure is the squared correlation within small patches, which needs no model of
the two contrasts or of the bias field, and Gauss-Newton steps can raise it.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from bidsgate.imaging.axis_aligned import Sampler, apply_affine, rotation, solve
from bidsgate.imaging.grid import Array
from bidsgate.imaging.image import Image

SLAB_MM = 80.0  # an image no thicker than this is a slab
_PATCH = np.array(list(product((-1, 0, 1), repeat=3)), np.float32).T


def edge_patches(
    image: Image, region_mm: Array, spacing_mm: float, count: int
) -> tuple[Array, Array]:
    """Points (3×27×N) of patches that hold an edge, and their values at mean 0 and length 1."""
    # Off the voxel centres, or interpolation would smooth least, and score worst, at no offset.
    rng = np.random.default_rng(0)
    centres = region_mm[:, rng.integers(region_mm.shape[1], size=2 * count)]
    centres = centres + rng.uniform(-2, 2, centres.shape).astype(np.float32)
    # In a thin slab, the patches are flatter and keep to its middle.
    extent_mm = image.grid.spacing_mm * np.subtract(image.grid.shape, 1)
    extent_mm = extent_mm.astype(np.float32)[:, None]
    steps_mm = np.minimum(np.float32(spacing_mm), extent_mm / 3)
    centres = np.where(extent_mm < SLAB_MM, centres.clip(steps_mm, extent_mm - steps_mm), centres)
    points = centres[:, None] + (steps_mm * _PATCH)[:, :, None]
    sampler = Sampler(image.grid, points.reshape(3, -1))
    values = sampler(image.data).reshape(27, -1)
    values -= values.mean(axis=0)
    lengths = np.linalg.norm(values, axis=0) * sampler.inside.reshape(27, -1).all(axis=0)
    kept = np.flatnonzero(lengths > max(np.median(lengths), 1e-3))
    return np.ascontiguousarray(points[:, :, kept]), values[:, kept] / lengths[kept]


def _normalised(seen: Array, sampler: Sampler) -> tuple[Array, Array, Array]:
    """Samples by patch at mean 0 and length 1; their lengths before; and which are usable."""
    seen = seen.reshape(27, -1)
    seen -= seen.mean(axis=0)
    lengths = np.linalg.norm(seen, axis=0)
    # Blank patches are where one image was stripped or defaced and the other was not.
    usable = sampler.inside.reshape(27, -1).all(axis=0) & (lengths > 1e-3)
    if usable.sum() < max(0.1 * len(usable), 20):
        usable[:] = False
    lengths += np.float32(0.01)
    return seen / lengths, lengths, usable


def patch_agreement(points: Array, values: Array, image: Image, matrix: Array) -> float:
    """The mean squared correlation of the patches with the image, where `matrix` lays them."""
    sampler = Sampler(image.grid, apply_affine(matrix, points.reshape(3, -1)))
    seen, _, usable = _normalised(sampler(image.data), sampler)
    correlations = (seen * values).sum(axis=0)[usable]
    return float((correlations**2).sum() / max(usable.sum(), 1))


def patch_agreement_aside(points: Array, values: Array, image: Image, matrix: Array) -> float:
    """The mean agreement 5 mm off along each axis: what likeness in general accounts for."""
    shifts = np.float32(5) * np.vstack([np.eye(3), -np.eye(3)], dtype=np.float32)
    aside = (
        patch_agreement(points + shift[:, None, None], values, image, matrix) for shift in shifts
    )
    return sum(aside) / len(shifts)


def fit_rigid(points: Array, values: Array, image: Image, matrix: Array, steps: int) -> Array:
    """The rigid transform, near a given one, that best lays the patches on the image."""
    for _ in range(steps):
        moved = apply_affine(matrix, points.reshape(3, -1))
        sampler = Sampler(image.grid, moved)
        seen, slopes = sampler.with_gradient(image.data)
        seen, lengths, usable = _normalised(seen, sampler)
        if not usable.any():
            break
        match = (seen * values).sum(axis=0) * usable
        centre = moved.mean(axis=1, keepdims=True)
        (x, y, z), (dx, dy, dz) = moved - centre, slopes
        columns = np.array([dx, dy, dz, y * dz - z * dy, z * dx - x * dz, x * dy - y * dx])
        columns = columns.reshape(6, 27, -1)
        columns -= columns.mean(axis=1, keepdims=True)
        columns -= seen * (columns * seen).sum(axis=1, keepdims=True)
        # Patches that already match well are the ones to believe.
        weights = 1 / np.sqrt(np.float32(1.15) - match**2)
        columns = (columns * (match * weights / lengths)).reshape(6, -1).astype(float)
        residual = ((values - match * seen) * weights).ravel()
        change = 1.5 * solve(columns @ columns.T + 1e-6 * np.eye(6), columns @ residual)
        step = np.eye(4)
        step[:3, :3] = rotation(change[3:])
        step[:3, 3] = change[:3] + centre[:, 0] - step[:3, :3] @ centre[:, 0]
        matrix = step @ matrix
        moved_mm = np.linalg.norm(change[:3]) + 70 * np.linalg.norm(change[3:])
        if moved_mm < 0.01 * image.grid.spacing_mm[0]:
            break
    return matrix
