"""What must be known of a scan before another patient's lesions are put into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import Regridder, Sampler, lattice, respaced
from bidsgate.imaging.filters import masked_mean
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.resample import resample_like
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fields import blurred, flat, scatter, voxel_means, voxels_of
from bidsgate.transforms.virtual.own_lesions import MARGIN_MM, OwnLesions, find_own_lesions

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

PLACES = ("deep", "juxtacortical", "periventricular", "infratentorial")
NOISE_SIGMA_MM = 0.6
_FIT_SIGMA_MM = 2.0  # about the error of the template's fit
_PLACE_MM = 3.0  # a lesion this near to the ventricles or the cortex is named after them
_RIM_MM = 3.0  # no lesion lies this near to the brain's edge
# Shares of white matter's level: under the first it is fluid, and between the others it is normal.
_LIMITS = {"FLAIR": (0.7, 0.82, 1.12), "T1w": (0.45, 0.88, 1.18)}
_OFF_CENTRE = 0.003  # so that a tie between two voxels is settled alike in any axis order
_FADE = 6.0  # so that an island fades wholly, with its blurred edge
_LEFT = 0.03  # about the noise that smoothing leaves
_MOST_PER_FLAIR = {"FLAIR": 1.0, "T1w": 1.8, "T2w": 4.0, "PDw": 1.5}
_EVERY_OTHER = (slice(None, None, 2),) * 3


@dataclass(frozen=True, eq=False)
class Level:
    """One image's true zero, and how far above it white matter lies, as a smooth field."""

    zero: float
    white: Image

    def measure(self, image: Image, grid: Grid, voxels: Array) -> tuple[Array, Array]:
        """At voxels (3×N) of the host's grid: the level, and the image's excess as its share."""
        white, points_mm = (
            Sampler(self.white.grid, voxels)(self.white.data),
            grid.to_world(voxels.T + _OFF_CENTRE),
        )
        excess = (image.at(points_mm) - self.zero) / white - 1
        return white, excess * image.grid.contains(points_mm)


@dataclass(frozen=True, eq=False)
class OwnChange:
    """What the scan's own lesions add to one image, in its units, at voxels of the host's grid."""

    indices: Array
    excess: Array
    mean: float
    """Over the lesions, as a share of white matter's level."""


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
    grid, modality = anatomy.grid, scan.primary_modality
    white, ventricles = (
        blurred(anatomy.template_map(name).data, _FIT_SIGMA_MM)
        for name in ("placeable", "ventricles")
    )
    magnitudes = scan.map(lambda name, image: as_magnitude(image, name))
    levels = _levels(magnitudes, anatomy, white)
    level = levels[modality].white
    main = magnitudes.primary.canonical()
    main = resample_like(main.crop(main.grid.box_around(grid.corners_mm, -0.01)), grid, "linear")
    ratio = np.asfortranarray(main.data) / Regridder(level.grid, lattice(grid.shape, 1.0))(
        level.data
    )
    smooth = blurred(ratio, NOISE_SIGMA_MM)
    fluid, brain = smooth < _LIMITS[modality][0], anatomy.depth_mm.data > 0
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
    changes = (
        _own_changes(scan, grid, levels, own, excess, brain & ~fluid) if modality == "FLAIR" else {}
    )
    mni_mm = _in_mni(anatomy, inner)
    return Host(
        scan,
        anatomy,
        levels,
        excess,
        own,
        changes,
        unjudged,
        allowed,
        inner,
        mni_mm,
        tissues,
        places,
    )


def _on(zone: Image, grid: Grid) -> Array:
    same = zone.on_voxels_of(grid)
    return voxel_means(zone, grid) > 0.25 if same is None else same.data


def _own_changes(
    scan: Scan, grid: Grid, levels: dict[str, Level], own: OwnLesions, flair: Array, tissue: Array
) -> dict[str, OwnChange]:
    """Smoothed, so that taking them away leaves the noise; and less of those that are in doubt."""
    sure = scatter(grid.shape, own.indices, own.weights.astype(np.float32))
    near = blurred(sure, 1.0)
    indices = np.flatnonzero(flat((near > 0.01) & tissue))
    voxels = voxels_of(grid.shape, indices).astype(np.float32)
    share = np.minimum(flat(near)[indices] * _FADE, 1) * (flat(near)[indices] > 0.03)
    sure, bright = flat(sure)[indices], np.maximum(flat(flair)[indices], 0)

    def smooth(values: Array) -> Array:
        return flat(blurred(scatter(grid.shape, indices, values), NOISE_SIGMA_MM))[indices]

    weights, changes = smooth(np.ones(1, bool)), {}
    for name, image in scan.images.items():
        white, excess = levels[name].measure(image, grid, voxels)
        mean = float(excess @ sure / max(sure.sum(), 1))
        sign = -1 if name == "T1w" else 1
        excess = np.maximum(sign * smooth(excess.astype(np.float32)) / weights - _LEFT, 0)
        # What the FLAIR does not bear out is fluid or cortex beside the lesion.
        excess = np.minimum(excess, _MOST_PER_FLAIR[name] * bright)
        changes[name] = OwnChange(indices, sign * excess * share * white, mean)
    return changes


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
    indices = np.flatnonzero(flat(white > 0.5))
    points_mm = world.to_world(voxels_of(world.shape, indices).T + _OFF_CENTRE)
    images = {
        name: scatter(world.shape, indices, each.at(points_mm))
        for name, each in magnitudes.images.items()
    }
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
