"""White matter's level in each image of a scan, of which contrasts are shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import Regridder, Sampler, lattice, respaced, solve
from bidsgate.imaging.filters import masked_mean
from bidsgate.transforms.host.fields import flat, scatter, voxels_of

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

_NORMAL = {"FLAIR": (0.82, 1.12), "T1w": (0.88, 1.18)}  # white matter without lesions, by its level
_OFF_CENTRE = 0.003  # so that a tie between two voxels is settled alike in any axis order
_TREND_STEP = 7  # the trend is fitted to every seventh voxel
_LEAST_FOR_TREND = 100  # of those
_EVERY_OTHER = (slice(None, None, 2),) * 3


@dataclass(frozen=True, eq=False)
class Level:
    """One image's true zero, and how far above it white matter lies, as a smooth field."""

    zero: float
    median: float
    """Over all white matter. The field falls back on it where no white matter is near."""
    white: Image
    """The field, on a coarse lattice whose millimetres are the voxels of the host's grid."""

    def at(self, voxels: Array) -> Array:
        """The level at voxels (3×N) of the host's grid."""
        return Sampler(self.white.grid, voxels)(self.white.data)

    def excess(self, image: Image, grid: Grid, points_mm: Array) -> Array:
        """How far the image lies above the level at points (N×3), as a share of the level.

        `grid` is the host's. Points that the image does not show have none.
        """
        points_mm = points_mm + _OFF_CENTRE
        white = self.at(grid.to_voxels(points_mm).T.astype(np.float32))
        values = image.at(points_mm)
        return np.where(values > self.zero, (values - self.zero) / white - 1, 0)


def white_levels(magnitudes: Scan, anatomy: Anatomy, white: Array) -> dict[str, Level]:
    """Means over normal white matter nearby, which follow the bias field and not the lesions."""
    world, white = anatomy.grid.crop(_EVERY_OTHER), white[_EVERY_OTHER]
    below = np.zeros(world.shape, bool, order="F")
    if anatomy.has_locations:
        below = anatomy.infratentorial.data[_EVERY_OTHER]
    grid = lattice(world.shape, 2.0)
    small = respaced(grid, 4.0)
    wide, narrow = (Regridder(grid, small, sigma_mm) for sigma_mm in (18.0, 6.0))
    indices = np.flatnonzero(flat(white > 0.5))
    points_mm = world.to_world(voxels_of(world.shape, indices).T + _OFF_CENTRE)
    images = {
        name: scatter(world.shape, indices, each.at(points_mm))
        for name, each in magnitudes.images.items()
    }
    usual = {name: anatomy.white_level(name) for name in images}

    channel = magnitudes.truth_channel
    values, (low, high) = images[channel], _NORMAL[channel]
    finer = Regridder(small, grid)
    median = usual[channel][1]
    level = np.full(small.shape, median, np.float32)
    # The level follows normal white matter outward from the median, step by step. A fit to all
    # white matter at once would be pulled by a heavy load of lesions, or by a tumour.
    for _ in range(4):
        ratio = values / finer(level)
        normal = (white > 0.7) & (ratio > low) & (ratio < high)
        trend = _trend(values, normal, small, median)
        level = trend * masked_mean(wide, values / finer(trend), normal, 1.0, 1e-4)
    # The healthy brainstem is brighter on FLAIR than the cerebrum's white matter, and less even.
    near = Regridder(grid, grid, 3.0)(below)
    stem = (white > 0.5) & (near > 0.1) & (ratio > low) & (ratio < 1.45)
    share = np.minimum(4 * Regridder(grid, small)(near), 1)
    levels = {}
    for name, values in images.items():
        zero, median = usual[name]
        trend = _trend(values, normal, small, median)
        level = trend * masked_mean(wide, values / finer(trend), normal & (values > 0), 1.0, 1e-4)
        rise = values / finer(level) - 1
        level *= 1 + share * masked_mean(narrow, rise, stem & (values > 0), 0.0)
        levels[name] = Level(zero, median, Image(level, small))
    return levels


def _trend(values: Array, white: Array, small: Grid, median: float) -> Array:
    """The steady slope of a 2 mm image's white matter across the head, as a field on `small`.

    A mean over a wide neighbourhood lags behind a slope at the brain's edge, so this is taken out
    first. It is a plane through the logarithms, fitted again without the outliers. A curved
    surface would follow the bright white matter around a patient's ventricles.
    """
    indices = np.flatnonzero(flat(white & (values > 0)))[::_TREND_STEP]
    if len(indices) < _LEAST_FOR_TREND:
        return np.full(small.shape, median, np.float32)
    terms = _terms(2.0 * voxels_of(values.shape, indices))
    logs = np.log(flat(values)[indices] / median)
    kept = np.ones(len(indices), bool)
    damping = 1e-3 * np.eye(terms.shape[1])  # a thin slab does not decide every term
    for _ in range(4):
        coefficients = solve(terms[kept].T @ terms[kept] + damping, logs[kept] @ terms[kept])
        fitted = terms @ coefficients
        errors = np.abs(logs - fitted)
        kept = errors <= 2.5 * np.median(errors)
    nodes_mm = small.spacing_mm[:, None] * voxels_of(small.shape, np.arange(small.size))
    # No further than the white matter bears it out, as beyond a slab.
    heights = (_terms(nodes_mm) @ coefficients).clip(fitted.min(), fitted.max())
    return (median * np.exp(heights)).astype(np.float32).reshape(small.shape, order="F")


def _terms(points_mm: Array) -> Array:
    """Those of a plane (N×4), each about as large as the others."""
    return np.column_stack([np.ones(points_mm.shape[1]), *(points_mm / 80 - 1)])
