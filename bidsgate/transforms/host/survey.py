"""What must be known of a scan before lesions are put into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.axis_aligned import Regridder, lattice, regrid, respaced
from bidsgate.imaging.intensity import as_magnitude, find_background
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.imaging.resample import resample_like
from bidsgate.results.injection import Intensities
from bidsgate.transforms.host.blur import blur_sigma_mm
from bidsgate.transforms.host.fields import (
    NOISE_SIGMA_MM,
    blurred,
    flat,
    has_thick_slices,
    voxel_means,
)
from bidsgate.transforms.host.levels import Level, white_levels
from bidsgate.transforms.host.locations import location_map
from bidsgate.transforms.host.network import Weights, lesion_chances, shipped_weights
from bidsgate.transforms.host.normal_brightness import discounted
from bidsgate.transforms.host.own_lesions import OwnLesions
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.host.specks import speck_chances
from bidsgate.transforms.host.template import Carrier
from bidsgate.transforms.host.usual_contrast import with_usual_contrast

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

_FIT_SIGMA_MM = 2.0  # about the error of the template's fit
_RIM_MM = 3.0  # no lesion lies this near to the brain's edge
_FLUID = {"FLAIR": 0.7, "T1w": 0.45}  # of white matter's level, at most
_CAVITY_MM = 3.0  # a dark place with room for a ball of this radius is fluid, wherever it lies


@dataclass(frozen=True, eq=False)
class Host:
    """A scan as a place for lesions.

    Each fact is computed when it is first asked for, and kept. Arrays are on `grid`.
    """

    scan: Scan
    anatomy: Anatomy
    lesion_mask: Image | None = None
    """The scan's own lesions. Without it they are looked for."""
    network: Weights | None = None
    """What looks for them, if not the package's own: the validation leaves a cohort out."""

    @property
    def grid(self) -> Grid:
        """The anatomy's: 1 mm, and cropped to the brain."""
        return self.anatomy.grid

    @lazy
    def brain(self) -> Array:
        return self.anatomy.depth_mm.data > 0

    @lazy
    def likely_white(self) -> Array:
        """The chance of white matter by the template, which no lesion changes."""
        if self.anatomy.has_template:
            return blurred(self.anatomy.template_map("placeable").data, _FIT_SIGMA_MM)
        return blurred(self.anatomy.white_matter.data, _FIT_SIGMA_MM)

    @lazy
    def likely_ventricles(self) -> Array:
        """The same for the lateral ventricles; zero if nothing tells where they are."""
        if self.anatomy.has_template:
            return blurred(self.anatomy.template_map("ventricles").data, _FIT_SIGMA_MM)
        if self.anatomy.has_locations:
            return blurred(self.anatomy.ventricles.data, _FIT_SIGMA_MM)
        return np.zeros(self.grid.shape, np.float32, order="F")

    @lazy
    def magnitudes(self) -> Scan:
        """The images with their true zero at 0."""
        return self.scan.map(lambda name, image: as_magnitude(image, name))

    @lazy
    def levels(self) -> dict[str, Level]:
        """White matter's level in each image, of which every contrast is a share."""
        return white_levels(self.magnitudes, self.anatomy, self.likely_white)

    @lazy
    def intensities(self) -> Intensities:
        """Each image's zero, padding and usual white matter."""
        medians, zeros, fills = {}, {}, {}
        for name, level in self.levels.items():
            medians[name] = level.zero + level.median
            zeros[name] = level.zero
            fill = find_background(self.scan.images[name], name).fill
            if fill is not None:
                fills[name] = fill
        return Intensities(white_matter_medians=medians, zeros=zeros, fills=fills)

    @lazy
    def relative(self) -> Array:
        """The image that carries the truth, divided by white matter's level."""
        return self.relative_of(self.scan.truth_channel)

    def relative_of(self, name: str) -> Array:
        """Any of the images, divided by white matter's level; zero where it shows nothing."""
        image = self.magnitudes.images[name].canonical()
        image = image.crop(image.grid.box_around(self.grid.corners_mm, -0.01))
        values = resample_like(image, self.grid, "linear").data
        level = regrid(self.levels[name].white, lattice(self.grid.shape, 1.0)).data
        return np.asfortranarray(values) / level

    @lazy
    def smoothed(self) -> Array:
        """`relative`, with most of its noise smoothed away."""
        return blurred(self.relative, NOISE_SIGMA_MM)

    @lazy
    def blur_mm(self) -> float:
        """That of the image that carries the truth, which a lesion's edge shares."""
        return blur_sigma_mm(self.scan.primary, self.anatomy.white_matter)

    @property
    def fluid_level(self) -> float:
        """The value of `smoothed` below which a voxel is as dark as fluid."""
        return _FLUID[self.scan.truth_channel]

    @lazy
    def fluid(self) -> Array:
        """Ventricles, sulci and cavities."""
        dark = self.smoothed < self.fluid_level
        if self.scan.truth_channel == "FLAIR":
            return dark
        # A lesion can be as dark on T1w as fluid is, so the template and the size tell them apart.
        cavities = dilate(erode(dark & self.brain, _CAVITY_MM), _CAVITY_MM + 1) & dark
        if self.anatomy.has_locations:
            dark |= self.anatomy.ventricles.data
        return cavities | (dark & (self.likely_white < 0.7))

    @lazy
    def excess(self) -> Array:
        """How much brighter than white matter the FLAIR is (or, without one, darker the T1w)."""
        if self.scan.truth_channel == "FLAIR":
            # With a floor, or the dark ventricles would hide the lesions that line them.
            return (blurred(np.maximum(self.relative, 0.9), NOISE_SIGMA_MM) - 1) * self.brain
        return (1 - self.smoothed) * (self.brain & ~dilate(self.fluid, 2.0))

    @lazy
    def guides(self) -> list[Array]:
        """What the network is told of the anatomy, beside the FLAIR."""
        below = np.zeros(self.grid.shape, bool, order="F")
        if self.anatomy.has_locations:
            below = self.anatomy.infratentorial.data
        depth = np.minimum(self.anatomy.depth_mm.data / 20, 1.5)
        return [self.likely_white, self.likely_ventricles, depth, below]

    @lazy
    def standardised(self) -> Array:
        """`relative`, with the contrast between cortex and white matter that is usual on FLAIR."""
        return with_usual_contrast(self)

    @lazy
    def own(self) -> OwnLesions:
        """The scan's own lesions. Only a FLAIR shows them well enough to be searched."""
        if self.lesion_mask is not None:
            return OwnLesions.given(self.lesion_mask, self.grid)
        if self.scan.truth_channel != "FLAIR":
            none = np.zeros(self.grid.shape, bool, order="F")
            return OwnLesions.given(Image(none, self.grid), self.grid)
        weights = self.network or shipped_weights()
        slice_mm = float(self.scan.primary.grid.spacing_mm.max())
        chances = lesion_chances(self.standardised, self.guides, slice_mm, self.brain, weights)
        white = self.likely_white + self.likely_ventricles
        thick = has_thick_slices(self.scan.primary.grid)
        specks = speck_chances(self.excess, white, chances, thick)
        return OwnLesions.found(self, discounted(self, chances), specks)

    @lazy
    def unjudged(self) -> dict[str, Array]:
        """The own lesions' zone, on each of the scan's `distinct_grids`."""
        zones = {}
        for name in distinct_grids(self.scan):
            zones[name] = _zone_on(self.own.zone, self.scan.images[name].grid)
        return zones

    @lazy
    def cortex(self) -> Array:
        """The anatomy's, less the own lesions that it took for cortex."""
        return self.anatomy.cortex.data & ~self.own.mask

    @lazy
    def ventricles(self) -> Array:
        """The anatomy's, less the own lesions that it took for their fluid."""
        return self.anatomy.ventricles.data & self.fluid

    @lazy
    def locations(self) -> Array:
        """Each voxel's code for `location_of`. The anatomy must have locations."""
        return location_map(self.anatomy, self.ventricles, self.cortex)

    @lazy
    def allowed(self) -> Array:
        """White matter, generously and with the own lesions: where real lesions are found."""
        allowed = dilate(self.anatomy.white_matter.data, 1.0) | self.own.mask
        allowed |= (self.likely_white + self.likely_ventricles > 0.75) & ~self.cortex
        return allowed & (self.anatomy.depth_mm.data > _RIM_MM) & ~self.fluid

    @lazy
    def tissues(self) -> Array:
        """0 outside the brain, 1 in fluid, 2 in grey matter and 3 in white matter."""
        white = self.allowed & ~self.cortex
        return np.where(self.fluid, np.uint8(1), 2 + white.view(np.uint8)) * self.brain

    @lazy
    def carrier(self) -> Carrier:
        """The way from MNI space to `grid`. The template must fit."""
        return Carrier(self.anatomy, self.brain)

    @lazy
    def inner(self) -> Array:
        """The indices of the voxels that are not at the brain's edge."""
        return np.flatnonzero(flat(self.anatomy.depth_mm.data > _RIM_MM))

    @lazy
    def inner_mni_mm(self) -> Array:
        """Their MNI coordinates (3×N), interpolated, since the template's warp is smooth."""
        fine = lattice(self.grid.shape, 1.0)
        coarse = respaced(fine, 4.0)
        nodes = np.ravel_multi_index(tuple(4 * np.indices(coarse.shape)), fine.shape, order="F")
        finer = Regridder(coarse, fine)
        axes = [axis.reshape(coarse.shape, order="F") for axis in self.anatomy.to_mni(flat(nodes))]
        return np.array([flat(finer(axis))[self.inner] for axis in axes])


def _zone_on(zone: Image, grid: Grid) -> Array:
    same = zone.on_voxels_of(grid)
    if same is not None:
        return same.data
    return voxel_means(zone, grid) > 0.4
