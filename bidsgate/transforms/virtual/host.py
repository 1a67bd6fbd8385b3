"""What must be known of a scan before another patient's lesions are put into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import Regridder, lattice, regrid, respaced
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.resample import resample_like
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fading import OwnChange, own_changes
from bidsgate.transforms.virtual.fields import (
    NOISE_SIGMA_MM,
    blurred,
    flat,
    voxel_means,
)
from bidsgate.transforms.virtual.levels import Level, white_levels
from bidsgate.transforms.virtual.own_lesions import MARGIN_MM, OwnLesions, find_own_lesions

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

PLACES = ("deep", "juxtacortical", "periventricular", "infratentorial")
_FIT_SIGMA_MM = 2.0  # about the error of the template's fit
_PLACE_MM = 3.0  # a lesion this near to the ventricles or the cortex is named after them
_RIM_MM = 3.0  # no lesion lies this near to the brain's edge
_FLUID = {"FLAIR": 0.7, "T1w": 0.45}  # of white matter's level, at most


@dataclass(frozen=True, eq=False)
class Host:
    """A scan as a place for lesions. Arrays are on the anatomy's 1 mm grid."""

    scan: Scan
    anatomy: Anatomy
    levels: dict[str, Level]
    excess: Array
    """How much brighter than white matter the FLAIR is (or, without one, darker the T1w)."""
    own: OwnLesions
    own_changes: dict[str, OwnChange]
    """Empty without a FLAIR, since a T1w alone shows lesions too poorly."""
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
    grid, modality = anatomy.grid, scan.truth_channel
    white, ventricles = (
        blurred(anatomy.template_map(name).data, _FIT_SIGMA_MM)
        for name in ("placeable", "ventricles")
    )
    magnitudes = scan.map(lambda name, image: as_magnitude(image, name))
    levels = white_levels(magnitudes, anatomy, white)
    level = levels[modality].white
    main = magnitudes.primary.canonical()
    main = resample_like(main.crop(main.grid.box_around(grid.corners_mm, -0.01)), grid, "linear")
    ratio = np.asfortranarray(main.data) / regrid(level, lattice(grid.shape, 1.0)).data
    smooth = blurred(ratio, NOISE_SIGMA_MM)
    fluid, brain = smooth < _FLUID[modality], anatomy.depth_mm.data > 0
    if modality == "FLAIR":
        # With a floor, or the dark ventricles would hide the lesions that line them.
        excess = (blurred(np.maximum(ratio, 0.9), NOISE_SIGMA_MM) - 1) * brain
    else:
        # A lesion can be as dark on T1w as fluid is, so the template tells them apart.
        fluid = (fluid | anatomy.ventricles.data) & (white < 0.7)
        excess = (1 - smooth) * (brain & ~dilate(fluid, 2.0))

    if lesion_mask is None:
        own = find_own_lesions(excess, white, ventricles, scan.primary.grid.spacing_mm.max())
        zone = Image(own.with_margin(), grid)
    else:
        given = lesion_mask.grid
        volume_mm3 = np.count_nonzero(lesion_mask.data) * given.voxel_mm3
        own = OwnLesions.given(voxel_means(lesion_mask, grid) >= 0.5, volume_mm3)
        zone = lesion_mask.with_data(dilate(lesion_mask.data, MARGIN_MM, given.spacing_mm))
    unjudged = {first: _on(zone, scan.images[first].grid) for first in distinct_grids(scan)}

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
    tissue = brain & ~fluid
    changes = own_changes(scan, grid, levels, own, excess, tissue) if modality == "FLAIR" else {}
    return Host(
        scan=scan,
        anatomy=anatomy,
        levels=levels,
        excess=excess,
        own=own,
        own_changes=changes,
        unjudged=unjudged,
        allowed=allowed,
        inner=inner,
        inner_mni_mm=_in_mni(anatomy, inner),
        tissues=tissues,
        places=places,
    )


def _on(zone: Image, grid: Grid) -> Array:
    same = zone.on_voxels_of(grid)
    return voxel_means(zone, grid) > 0.25 if same is None else same.data


def _in_mni(anatomy: Anatomy, indices: Array) -> Array:
    """As `Anatomy.to_mni`, but quick for a whole brain: the template's warp is smooth."""
    fine = lattice(anatomy.grid.shape, 1.0)
    coarse = respaced(fine, 4.0)
    nodes = np.ravel_multi_index(tuple(4 * np.indices(coarse.shape)), fine.shape, order="F")
    finer = Regridder(coarse, fine)
    axes = anatomy.to_mni(flat(nodes))
    return np.array([flat(finer(axis.reshape(coarse.shape, order="F")))[indices] for axis in axes])
