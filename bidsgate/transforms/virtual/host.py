"""What must be known of a scan before another patient's lesions are put into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.anatomy.prior import CENTRE_MM
from bidsgate.imaging.axis_aligned import Regridder, lattice, respaced
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.transforms.lesions.placement_map import _covered_by, grown
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fields import blurred, flat, voxel_means
from bidsgate.transforms.virtual.own_lesions import OwnLesions, find_own_lesions

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

PLACES = ("deep", "juxtacortical", "periventricular", "infratentorial")
NOISE_SIGMA_MM = 0.6
_FLUID = {"FLAIR": 0.7, "T1w": 0.45}  # shares of white matter's level, under which it is fluid
_T1_EXCESS = -1.0  # a lesion's change on FLAIR for each unit of its change on T1w


@dataclass(frozen=True, eq=False)
class Host:
    """A scan as a place for lesions. Arrays are on the anatomy's 1 mm grid."""

    scan: Scan
    anatomy: Anatomy
    levels: dict[str, Image]
    """White matter's smooth level in each image."""
    excess: Array
    own: OwnLesions
    unjudged: dict[str, Array]
    """On each of the scan's distinct grids."""
    allowed: Array
    """Where a lesion may lie."""
    near: Array
    """The voxels that a lesion may be carried to, before it is shifted into `allowed`."""
    near_mni_mm: Array
    tissues: Array
    """0 outside the brain, 1 in fluid, 2 in grey matter and 3 in white matter."""
    places: Array
    """Indices into `PLACES`."""


def survey_host(scan: Scan, anatomy: Anatomy, lesion_mask: Image | None = None) -> Host:
    """Measure a scan. Its own lesions are those of `lesion_mask`, or else are looked for."""
    grid, modality = anatomy.grid, scan.primary_modality
    fit = anatomy._fit
    if fit is None:
        raise DataError(
            "the template does not fit, and virtual patients need it; give --experiments lesions"
        )
    up = Regridder(fit.grid, anatomy._inside.grid)
    pulled = fit.pull(fit.depth_mm.data > -4, "placeable", "ventricles", "infratentorial", "nuclei")
    smooth_up = Regridder(fit.grid, anatomy._inside.grid, 2.0)
    white, ventricles, below = (smooth_up(p.data) for p in pulled[:3])
    brain = anatomy.depth_mm.data > 0
    values = resample(scan.primary.canonical(), grid).data
    levels = _levels(scan, anatomy, white, below)
    level = Regridder(levels[modality].grid, lattice(grid.shape, 1.0))(levels[modality].data)
    ratio = values / level
    fluid = blurred(ratio, NOISE_SIGMA_MM) < _FLUID[modality]
    if modality == "FLAIR":
        # With a floor, or the dark ventricles would hide the lesions that line them.
        excess = blurred(np.maximum(ratio, 0.9), NOISE_SIGMA_MM) - 1
    else:
        fluid |= anatomy.ventricles.data
        excess = (blurred(ratio, NOISE_SIGMA_MM) - 1) * _T1_EXCESS * ~grown(fluid, 2)
    excess *= brain
    if lesion_mask is None:
        own = find_own_lesions(excess, white, ventricles)
    else:
        volume_mm3 = np.count_nonzero(lesion_mask.data) * lesion_mask.grid.voxel_mm3
        own = OwnLesions.given(_covered_by(lesion_mask, grid), volume_mm3)
    zone = Image((blurred(own.mask, 0.8) > 0.04).view(np.uint8), grid)
    unjudged = {}
    for first in distinct_grids(scan):
        target = scan.images[first].grid
        unjudged[first] = voxel_means(zone, target) > 0.25
        if lesion_mask is not None:
            unjudged[first] |= resample_like(lesion_mask, target).data

    deep = anatomy.depth_mm.data > 3
    allowed = grown(anatomy.white_matter.data, 1) | (white + ventricles > 0.75) | own.mask
    allowed &= deep & ~fluid
    near = np.flatnonzero(flat(deep))
    mni = (
        np.array([flat(up(axis))[near] for axis in fit.sources_mm]) + np.float32(CENTRE_MM)[:, None]
    )
    grey = anatomy.cortex.data | ~allowed
    tissues = np.where(fluid, np.uint8(1), 3 - grey.view(np.uint8)) * brain
    places = np.zeros(grid.shape, np.uint8, order="F")
    for code, structure in enumerate(
        (anatomy.cortex.data & ~own.mask, anatomy.ventricles.data & fluid), 1
    ):
        np.maximum(places, grown(grown(structure, 2), 1) * np.uint8(code), out=places)
    places[anatomy.infratentorial.data] = 3
    return Host(scan, anatomy, levels, excess, own, unjudged, allowed, near, mni, tissues, places)


def _levels(scan: Scan, anatomy: Anatomy, white: Array, below: Array) -> dict[str, Image]:
    """Means over normal white matter nearby, which follow the bias field and not the lesions."""
    every = (slice(None, None, 2),) * 3
    world = anatomy.grid.crop(every)
    grid, white, below = lattice(world.shape, 2.0), white[every], below[every]
    small = respaced(grid, 4.0)
    back = Regridder(small, grid)

    def mean(values: Array, where: Array, sigma_mm: float, usual: Array | float) -> Array:
        blur = Regridder(grid, small, sigma_mm)
        return (blur(values * where) + 1e-4 * usual) / (blur(where) + 1e-4)

    images = {name: resample(each.canonical(), world).data for name, each in scan.images.items()}
    likely = (white > 0.7) & (anatomy.depth_mm.data[every] > 0)
    usual = {}
    for name, values in images.items():
        seen = values[likely & (values != 0)]
        usual[name] = float(np.median(seen)) if seen.size else 0.0
        if usual[name] <= 0:
            raise DataError(
                f"the {name} shows no white matter above zero, and contrasts are shares of its "
                "level; give the image before it was normalised, or leave it out with "
                "--bids-filter-file"
            )
    modality = scan.primary_modality
    values, level = images[modality], np.full(small.shape, usual[modality], np.float32)
    low, high = (0.82, 1.12) if modality == "FLAIR" else (0.88, 1.18)
    for _ in range(3):
        ratio = values / back(level)
        normal = likely & (ratio > low) & (ratio < high)
        level = mean(values, normal, 18.0, usual[modality])
    # The healthy brainstem is brighter on FLAIR than the cerebrum's white matter, and less even.
    stem = (white > 0.5) & (below > 0.1) & (ratio > low) & (ratio < 1.45)
    share = np.minimum(4 * Regridder(grid, small, 2.0)(below), 1)
    levels = {}
    for name, values in images.items():
        level = mean(values, normal & (values != 0), 18.0, usual[name])
        local = mean(values, stem & (values != 0), 6.0, level)
        levels[name] = Image(level + share * (local - level), small)
    return levels
