"""What must be known of a scan before another patient's lesions are put into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.axis_aligned import Regridder, lattice, respaced
from bidsgate.imaging.filters import masked_mean
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.resample import resample
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fields import blurred, flat, voxel_means
from bidsgate.transforms.virtual.own_lesions import OwnLesions, find_own_lesions

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

PLACES = ("deep", "juxtacortical", "periventricular", "infratentorial")
NOISE_SIGMA_MM = 0.6
MARGIN_MM = 1.5  # of the unjudged zone
_FIT_SIGMA_MM = 2.0  # about the error of the template's fit
_PLACE_MM = 3.0  # a lesion this near to the ventricles or the cortex is named after them
_RIM_MM = 3.0  # no lesion lies this near to the brain's edge
# Shares of white matter's level: under the first it is fluid, and between the others it is normal.
_LIMITS = {"FLAIR": (0.7, 0.82, 1.12), "T1w": (0.45, 0.88, 1.18)}
_EVERY_OTHER = (slice(None, None, 2),) * 3


@dataclass(frozen=True, eq=False)
class Level:
    """One image's true zero, and how far above it white matter lies, as a smooth field."""

    zero: float
    white: Image


@dataclass(frozen=True, eq=False)
class Host:
    """A scan as a place for lesions. Arrays are on the anatomy's 1 mm grid."""

    scan: Scan
    anatomy: Anatomy
    levels: dict[str, Level]
    excess: Array
    """How much brighter than white matter the FLAIR is (or, without one, darker the T1w)."""
    own: OwnLesions
    unjudged: dict[str, Array]
    """On each of the scan's distinct grids."""
    allowed: Array
    """Where a lesion may lie."""
    inner: Array
    """The voxels that a lesion may be carried to, before it is shifted into `allowed`."""
    inner_mni_mm: Array
    tissues: Array
    """0 outside the brain, 1 in fluid, 2 in grey matter and 3 in white matter."""
    places: Array
    """Indices into `PLACES`."""


def survey_host(scan: Scan, anatomy: Anatomy, lesion_mask: Image | None = None) -> Host:
    """Measure a scan. Its own lesions are those of `lesion_mask`, or else are looked for."""
    grid, modality = anatomy.grid, scan.primary_modality
    white, ventricles = (
        blurred(anatomy.template_map(name).data, _FIT_SIGMA_MM)
        for name in ("placeable", "ventricles")
    )
    magnitudes = scan.map(lambda name, image: as_magnitude(image, name).canonical())
    levels = _levels(magnitudes, anatomy, white)
    level = levels[modality].white
    ratio = resample(magnitudes.primary, grid).data
    ratio /= Regridder(level.grid, lattice(grid.shape, 1.0))(level.data)
    smooth = blurred(ratio, NOISE_SIGMA_MM)
    fluid, brain = smooth < _LIMITS[modality][0], anatomy.depth_mm.data > 0
    if modality == "FLAIR":
        # With a floor, or the dark ventricles would hide the lesions that line them.
        excess = (blurred(np.maximum(ratio, 0.9), NOISE_SIGMA_MM) - 1) * brain
    else:
        fluid |= anatomy.ventricles.data
        excess = (1 - smooth) * (brain & ~dilate(fluid, 2.0))

    if lesion_mask is None:
        own = find_own_lesions(excess, white, ventricles)
    else:
        volume_mm3 = np.count_nonzero(lesion_mask.data) * lesion_mask.grid.voxel_mm3
        own = OwnLesions.given(voxel_means(lesion_mask, grid) >= 0.5, volume_mm3)
    unjudged = {
        first: _zone(lesion_mask or Image(own.mask, grid), scan.images[first])
        for first in distinct_grids(scan)
    }

    cortex, deep = anatomy.cortex.data & ~own.mask, anatomy.depth_mm.data > _RIM_MM
    allowed = dilate(anatomy.white_matter.data, 1.0) | own.mask
    allowed |= (white + ventricles > 0.75) & ~cortex
    allowed &= deep & ~fluid
    inner = np.flatnonzero(flat(deep))
    grey = cortex | ~allowed
    tissues = np.where(fluid, np.uint8(1), 3 - grey.view(np.uint8)) * brain
    places = dilate(cortex, _PLACE_MM).astype(np.uint8)
    places[dilate(anatomy.ventricles.data & fluid, _PLACE_MM)] = 2
    places[anatomy.infratentorial.data] = 3
    mni_mm = _in_mni(anatomy, inner)
    return Host(
        scan, anatomy, levels, excess, own, unjudged, allowed, inner, mni_mm, tissues, places
    )


def _zone(lesions: Image, image: Image) -> Array:
    """Lesions and their margin on an image's grid."""
    same = lesions.on_voxels_of(image.grid)
    if same is not None:
        return dilate(same.data, MARGIN_MM, image.grid.spacing_mm)
    grown = lesions.with_data(dilate(lesions.data, MARGIN_MM, lesions.grid.spacing_mm))
    return voxel_means(grown, image.grid) > 0.25


def _in_mni(anatomy: Anatomy, indices: Array) -> Array:
    """As `Anatomy.to_mni`, but quick for a whole brain: the template's warp is smooth."""
    fine = lattice(anatomy.grid.shape, 1.0)
    coarse = respaced(fine, 4.0)
    nodes = np.ravel_multi_index(tuple(4 * np.indices(coarse.shape)), fine.shape, order="F")
    finer = Regridder(coarse, fine)
    axes = anatomy.to_mni(flat(nodes))
    return np.array([flat(finer(axis.reshape(coarse.shape, order="F")))[indices] for axis in axes])


def _levels(magnitudes: Scan, anatomy: Anatomy, white: Array) -> dict[str, Level]:
    """Means over normal white matter nearby, which follow the bias field and not the lesions."""
    world, white = anatomy.grid.crop(_EVERY_OTHER), white[_EVERY_OTHER]
    below = anatomy.infratentorial.data[_EVERY_OTHER]
    grid = lattice(world.shape, 2.0)
    small = respaced(grid, 4.0)
    wide, narrow = (Regridder(grid, small, sigma_mm) for sigma_mm in (18.0, 6.0))
    images = {name: resample(each, world).data for name, each in magnitudes.images.items()}
    usual = {name: anatomy.white_level(name) for name in images}

    modality = magnitudes.primary_modality
    values, (_, low, high) = images[modality], _LIMITS[modality]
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
        levels[name] = Level(zero, Image(level, small))
    return levels
