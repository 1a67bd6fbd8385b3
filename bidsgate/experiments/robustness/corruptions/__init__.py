"""Eleven corruptions at five severities, after ROOD-MRI (Boone et al. 2022).

A corruption is a function that draws its parameters, a function that applies them, and an entry
in `CORRUPTIONS`. Lengths are millimetres and directions are anatomical.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bidsgate.experiments.robustness.corruptions import intensity, kspace, spatial
from bidsgate.experiments.robustness.plans import (
    DIRECTIONS,
    Bias,
    Contrast,
    CorruptionPlan,
    Downsampling,
    Elastic,
    Ghosting,
    Motion,
    Noise,
    Parameters,
    Smoothing,
)
from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.results.acquisition import Rigid
from bidsgate.transforms.signal import CUBIC_TERMS, draw_rigid, in_anatomical_order, stored_like

_THICKEST_MM = 2.0  # a direction with thicker voxels has little left to lose at severity 1


@dataclass(frozen=True)
class Corruption:
    draw: Callable[[int, Grid, Generator], Parameters]
    """(severity, a grid in anatomical order, generator)"""
    apply: Callable[[Image, Any], Array]
    """(an image in anatomical order, what `draw` gave)"""
    spatial: bool = False
    """Whether one draw serves all images, and moves the truth too."""


def _noise(severity: int, grid: Grid, rng: Generator) -> Noise:
    return Noise(relative_sd=0.16 * severity, seed=int(rng.integers(2**48)))


def _compression(severity: int, grid: Grid, rng: Generator) -> Contrast:
    return Contrast(gamma=1 - 0.14 * severity)


def _expansion(severity: int, grid: Grid, rng: Generator) -> Contrast:
    return Contrast(gamma=1 + 0.4 * severity)


def _smoothing(severity: int, grid: Grid, rng: Generator) -> Smoothing:
    return Smoothing(sigma_mm=0.8 * severity)


def _bias(severity: int, grid: Grid, rng: Generator) -> Bias:
    return Bias(coefficients=(0.3 * severity * rng.uniform(-1, 1, len(CUBIC_TERMS))).tolist())


def _affine(severity: int, grid: Grid, rng: Generator) -> Rigid:
    return draw_rigid(grid, rng, 6 * severity, 8 * severity)


def _elastic(severity: int, grid: Grid, rng: Generator) -> Elastic:
    points = np.zeros((spatial.CONTROL_POINTS,) * 3 + (3,))
    free = points[2:-2, 2:-2]  # the sides are held; the top and the bottom are not
    free[:] = 6 * severity * rng.uniform(-1, 1, free.shape)
    return Elastic(
        frame=spatial.frame_of(grid).tolist(), control_points_mm=points.round(3).ravel().tolist()
    )


def _isotropic(severity: int, grid: Grid, rng: Generator) -> Downsampling:
    return Downsampling(spacing_mm=1 + 0.6 * severity, directions=list(DIRECTIONS))


def _anisotropic(severity: int, grid: Grid, rng: Generator) -> Downsampling:
    fine = np.flatnonzero(grid.spacing_mm <= max(_THICKEST_MM, grid.spacing_mm.min()) + 1e-3)
    return Downsampling(spacing_mm=1 + 1.8 * severity, directions=[DIRECTIONS[rng.choice(fine)]])


def _motion(severity: int, grid: Grid, rng: Generator) -> Motion:
    count = 2 * severity
    movements = [draw_rigid(grid, rng, severity, 2 * severity) for _ in range(count)]
    times = (np.arange(1, count + 1) + rng.uniform(-0.3, 0.3, count)) / (count + 1)
    return Motion(movements=movements, times=times.tolist(), direction="inferior-superior")


def _ghosting(severity: int, grid: Grid, rng: Generator) -> Ghosting:
    direction = DIRECTIONS[rng.integers(2)]
    return Ghosting(ghosts=1 + 2 * severity, intensity=0.5 * severity, direction=direction)


CORRUPTIONS = {
    "ricianNoise": Corruption(_noise, intensity.add_noise),
    "contrastCompression": Corruption(_compression, intensity.adjust_contrast),
    "contrastExpansion": Corruption(_expansion, intensity.adjust_contrast),
    "smoothing": Corruption(_smoothing, intensity.smooth),
    "biasField": Corruption(_bias, intensity.add_bias),
    "affine": Corruption(_affine, spatial.move, spatial=True),
    "elasticDeformation": Corruption(_elastic, spatial.deform, spatial=True),
    "isoDownsample": Corruption(_isotropic, spatial.downsample, spatial=True),
    "anisoDownsample": Corruption(_anisotropic, spatial.downsample, spatial=True),
    "motion": Corruption(_motion, kspace.add_motion),
    "ghosting": Corruption(_ghosting, kspace.add_ghosts),
}


def draw(scan: Scan, rng: Generator, corruption: str, severity: int) -> CorruptionPlan:
    """Draw a corruption. Generators in one state give one pattern, scaled by the severity."""
    kind = CORRUPTIONS[corruption]
    if kind.spatial:
        shared = kind.draw(severity, scan.primary.canonical().grid, rng)
        return CorruptionPlan(corruption=corruption, severity=severity, spatial=shared)
    images = {
        modality: kind.draw(severity, scan.images[modality].canonical().grid, own)
        for modality, own in zip(sorted(scan.images), rng.spawn(len(scan.images)), strict=True)
    }
    return CorruptionPlan(corruption=corruption, severity=severity, images=images)


def apply(scan: Scan, plan: CorruptionPlan) -> Scan:
    """The corrupted scan as float32, on the same grids."""
    return scan.map(lambda name, image: _apply(image, plan, plan.spatial or plan.images[name]))


def move_mask(mask: Image, plan: CorruptionPlan) -> Image:
    """A mask after a corruption: transformed like an image if it is spatial, and cut at 0.5."""
    if plan.spatial is None:
        return mask
    return mask.with_data(_apply(mask, plan, plan.spatial).data >= 0.5)


def spared(scan: Scan, plan: CorruptionPlan) -> list[str]:
    """The images that a downsampling leaves as they are, since their voxels are that coarse."""
    if not isinstance(plan.spatial, Downsampling):
        return []
    return [
        modality
        for modality, image in scan.images.items()
        if not spatial.coarsened_axes(image.canonical().grid, plan.spatial)
    ]


def _apply(image: Image, plan: CorruptionPlan, parameters: Parameters) -> Image:
    canonical = in_anatomical_order(image)
    changed = CORRUPTIONS[plan.corruption].apply(canonical, parameters)
    return stored_like(canonical.with_data(changed), image)
