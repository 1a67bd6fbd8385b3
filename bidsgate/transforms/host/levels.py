"""White matter's level in each image of a scan, of which contrasts are shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import Regridder, Sampler, lattice, respaced
from bidsgate.imaging.filters import masked_mean
from bidsgate.transforms.host.fields import flat, scatter, voxels_of

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

_NORMAL = {"FLAIR": (0.82, 1.12), "T1w": (0.88, 1.18)}  # white matter without lesions, by its level
_OFF_CENTRE = 0.003  # so that a tie between two voxels is settled alike in any axis order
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

    def measure(self, image: Image, grid: Grid, voxels: Array) -> tuple[Array, Array]:
        """At voxels (3×N) of the host's grid: the level, and the image's excess as its share."""
        white = self.at(voxels)
        points_mm = grid.to_world(voxels.T + _OFF_CENTRE)
        excess = (image.at(points_mm) - self.zero) / white - 1
        return white, excess * image.grid.contains(points_mm)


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

    modality = magnitudes.truth_channel
    values, (low, high) = images[modality], _NORMAL[modality]
    level = np.full(small.shape, usual[modality][1], np.float32)
    for _ in range(3):
        ratio = values / Regridder(small, grid)(level)
        normal = (white > 0.7) & (ratio > low) & (ratio < high)
        level = masked_mean(wide, values, normal, usual[modality][1], 1e-4)
    # The healthy brainstem is brighter on FLAIR than the cerebrum's white matter, and less even.
    near = Regridder(grid, grid, 3.0)(below)
    stem = (white > 0.5) & (near > 0.1) & (ratio > low) & (ratio < 1.45)
    share = np.minimum(4 * Regridder(grid, small)(near), 1)
    levels = {}
    for name, values in images.items():
        zero, median = usual[name]
        level = masked_mean(wide, values, normal & (values > 0), median, 1e-4)
        rise = values / Regridder(small, grid)(level) - 1
        level *= 1 + share * masked_mean(narrow, rise, stem & (values > 0), 0.0)
        levels[name] = Level(zero, median, Image(level, small))
    return levels
