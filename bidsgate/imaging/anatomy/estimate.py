"""Putting the template fit, the tissues and the user's overrides together."""

from __future__ import annotations

from dataclasses import dataclass

import edt
import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.anatomy import overrides
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.anatomy.prior import CENTRE_MM, prior
from bidsgate.imaging.anatomy.tissues import Tissues, classify
from bidsgate.imaging.anatomy.warp import TemplateFit, fit_template
from bidsgate.imaging.axis_aligned import (
    Regridder,
    Sampler,
    apply_affine,
    axis_aligned,
    coarse_head,
    regrid,
    respaced,
)
from bidsgate.imaging.grid import Array, Grid, bounding_box, transformed
from bidsgate.imaging.image import Image, Scan
from bidsgate.imaging.intensity import as_magnitude, find_background, true_zero
from bidsgate.imaging.morphology import dilate, fill_holes, label
from bidsgate.imaging.resample import resample_like

_WHITE_DEPTH_MM = 5.0  # some fluid, and a cortex
_LEAST_COVERAGE = 0.75  # by the T1w, of the brain that the FLAIR shows
_ISLAND_MM3 = 3000  # white matter is of a piece; smaller ones are vessels, fat or noise


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What is known of one scan's brain.

    `brain` is a mask on the structural image's own grid. The rest is computed when first asked for,
    on `grid`: 1 mm, cropped to the brain, along the image's own axes turned nearest to RAS.
    """

    brain: Image
    brain_volume_ml: float
    quality: float  # the template's correlation with the scan; good fits exceed 0.8
    _scan: Scan
    _magnitude: Image  # the structural image above its true zero, axis-aligned
    _fit: TemplateFit | None  # None if it was poor, and overrides stand in for it
    _wm_mask: Image | None
    _dseg: Image | None

    @property
    def has_template(self) -> bool:
        """Whether the template fits, which `template_map` and `to_mni` need."""
        return self._fit is not None

    @property
    def has_locations(self) -> bool:
        """Whether `ventricles`, `cortex`, `infratentorial` and `brainstem` are known."""
        return self._fit is not None or self._dseg is not None

    @lazy
    def grid(self) -> Grid:
        return self._inside.grid.moved(axis_aligned(self.brain)[1])

    @lazy
    def depth_mm(self) -> Image:
        """The distance to the brain's edge or the image's, to about 1 mm; zero outside."""
        inside = self._inside
        coarse = inside.crop((slice(None, None, 2),) * 3)
        steps = edt.edt(np.asfortranarray(coarse.data), black_border=True)
        # Distances are between voxel centres, and the edge lies half-way to the first one outside.
        depth = Regridder(coarse.grid, inside.grid)(2 * steps - 0.7)
        np.maximum(depth, 0.5, out=depth)
        depth *= inside.data
        return Image(depth, self.grid)

    @lazy
    def white_matter(self) -> Image:
        """Where a whole lesion may lie: cerebral and cerebellar white matter and the brainstem."""
        if self._wm_mask is not None:
            return Image(
                resample_like(self._wm_mask, self.grid).data & self._inside.data, self.grid
            )
        found = self._tissue("white_matter", "--wm-mask or --dseg")
        if self._dseg is not None:
            return found
        deep = np.asfortranarray(found.data & (self.depth_mm.data > _WHITE_DEPTH_MM))
        pieces, _ = label(deep, 6)
        names = pieces.T[deep.T]
        deep.T[pieces.T > 0] = (np.bincount(names) > _ISLAND_MM3)[names]
        return found.with_data(deep)

    @lazy
    def ventricles(self) -> Image:
        """The lateral ventricles."""
        found = self._tissue("ventricles")
        if self._dseg is not None or self._scan.structural is self._scan.primary:
            return found
        # Lesions beside them can be as dark as fluid on a T1w, but are bright on a FLAIR.
        flair, voxels = self._scan.primary.canonical(), np.argwhere(found.data.T)[:, ::-1]
        white = self._in_white_matter(flair)
        if white.size:
            values = flair.at(self.grid.to_world(voxels))
            found.data[tuple(voxels[(values > np.median(white)) & (values != 0)].T)] = False
        return found

    @lazy
    def cortex(self) -> Image:
        """The cerebral cortex."""
        return self._tissue("cortex")

    @lazy
    def infratentorial(self) -> Image:
        """What lies below the tentorium: the cerebellum, and the brainstem up to the midbrain."""
        return self._tissue("infratentorial")

    @lazy
    def brainstem(self) -> Image:
        """Medulla, pons and the whole midbrain, whose top lies above the tentorium."""
        return self._tissue("brainstem")

    def white_level(self, modality: str) -> tuple[float, float]:
        """One image's true zero, and how far above that its white matter lies (the median).

        A contrast is `(value - zero) / level`, which no shift or gain of the image changes.

        Raises
        ------
        DataError
            If the zero is lost (see `true_zero`), or the image shows none of the white matter.
        """
        image = self._scan.images[modality]
        zero = true_zero(image, modality)
        values = self._in_white_matter(image)
        values = values[values > zero]
        if not values.size:
            raise DataError(
                f"the {modality} shows no white matter; leave it out with --bids-filter-file"
            )
        return zero, float(np.median(values)) - zero

    def template_map(self, name: str) -> Image:
        """One of the template's maps (see `prior`) on `grid`, warped to this brain."""
        (pulled,) = self._fitted.pull(self._near, name)
        return Image(regrid(pulled, self._inside.grid).data, self.grid)

    def to_mni(self, indices: Array) -> Array:
        """MNI coordinates (3×N, mm) of voxels of `grid`, given by flat Fortran-order indices."""
        grid, fit = self._inside.grid, self._fitted
        voxels = np.array(np.unravel_index(indices, grid.shape, order="F"), np.float32)
        sampler = Sampler(fit.grid, apply_affine(grid.affine, voxels))
        return np.array(list(map(sampler, fit.sources_mm))) + CENTRE_MM[:, None].astype(np.float32)

    def mirrored(self, points_mm: Array) -> Array:
        """World points (N×3) reflected in the plane between the hemispheres."""
        to_world = axis_aligned(self.brain)[1] @ self._fitted.matrix
        reflection = np.diag([-1.0, 1.0, 1.0, 1.0])
        reflection[0, 3] = -2 * CENTRE_MM[0]
        return transformed(to_world @ reflection @ np.linalg.inv(to_world), points_mm)

    def _in_white_matter(self, image: Image) -> Array:
        """A sample of an image's values there, less those outside it or in its padding."""
        white = self.white_matter.crop((slice(None, None, 3),) * 3)
        values = image.canonical().at(white.grid.to_world(np.argwhere(white.data)))
        return values[values != 0]

    @property
    def _fitted(self) -> TemplateFit:
        if self._fit is None:
            raise DataError(
                f"the template does not fit the {self._scan.anatomy_channel} (correlation "
                f"{self.quality:.2f}), so places in it are unknown; check the image"
            )
        return self._fit

    @lazy
    def _near(self) -> Array:
        """The brain, generously, on the fit's grid."""
        grid = self._fitted.grid
        return dilate(Regridder(self._inside.grid, grid)(self._inside.data, above=0.5), 1)

    def _tissue(self, name: str, remedy: str = "--dseg") -> Image:
        if self._dseg is not None:
            found = overrides.labelled(self._labels, name)
        elif self._fit is not None:
            found = getattr(self._estimated, name)
        else:
            raise DataError(
                f"the template does not fit the {self._scan.anatomy_channel} (correlation "
                f"{self.quality:.2f}), so its {name.replace('_', ' ')} cannot be estimated; "
                f"give {remedy}"
            )
        return Image(found & self._inside.data, self.grid)

    @lazy
    def _inside(self) -> Image:
        """The brain on the working grid, axis-aligned."""
        brain = axis_aligned(self.brain)[0]
        whole = respaced(brain.grid, 1.0)
        corners_mm = brain.grid.crop(bounding_box(brain.data)).corners_mm
        grid = whole.crop(whole.box_around(corners_mm, 3.0))
        return Image(Regridder(brain.grid, grid)(brain.data, above=0.5), grid)

    @lazy
    def _labels(self) -> Array:
        assert self._dseg is not None
        return resample_like(self._dseg, self.grid).data

    @lazy
    def _estimated(self) -> Tissues:
        modality = self._scan.anatomy_channel
        return classify(self._magnitude, modality, self._fitted, self._near, self._inside.grid)


def estimate_anatomy(
    scan: Scan,
    *,
    mask: Image | None = None,
    wm_mask: Image | None = None,
    dseg: Image | None = None,
) -> Anatomy:
    """Estimate the anatomy from the scan's T1w, or from its FLAIR if it has none.

    Parameters
    ----------
    mask, wm_mask, dseg
        A brain mask, a white-matter mask and a FreeSurfer-style label map that replace estimates.
        They may be on any grid in the scan's world. The masks take precedence over the labels.

    Raises
    ------
    DataError
        If the template fits poorly and no brain is given, or an override is not on the brain.
    """
    modality = scan.anatomy_channel
    structural = as_magnitude(scan.structural, modality)
    image, to_world = axis_aligned(structural)
    own_grid = image.grid.moved(to_world)
    coarse = coarse_head(image, modality, 2.0)
    fit = fit_template(coarse, modality)
    if not fit.fault and scan.primary is not scan.structural:
        _check_coverage(fit, scan.primary.moved(np.linalg.inv(to_world)))

    def stood_up(given: Image) -> Image:
        return Image(given.data, image.grid)

    labels = None if dseg is None else overrides.given_labels(dseg)
    given = {}
    if labels is not None:
        tissue = stood_up(overrides.labelled_brain(labels, own_grid))
        given["--dseg"] = tissue.with_data(overrides.closed(tissue, coarse.grid))
    if mask is not None:
        given["--mask"] = stood_up(overrides.given_mask(mask, own_grid, "--mask"))
    if given:
        brain = given.get("--mask") or given["--dseg"]
        for option, each in given.items():
            checked = _checked(each, option, coarse, modality, fit)
        fit = checked
    else:
        fault = fit.fault or _bright_air(scan.structural, modality)
        if fault:
            raise DataError(
                f"no brain was found in the {modality}: {fault}. Check the image and its "
                "orientation, or give --mask (and --wm-mask for lesions) or --dseg"
            )
        brain = _estimated_brain(structural, coarse, fit)
    if wm_mask is not None:
        white = stood_up(overrides.given_mask(wm_mask, own_grid, "--wm-mask"))
        overrides.check_white(white, brain, None if fit.fault else fit)
        wm_mask = overrides.as_mask(wm_mask)
    stored = np.asfortranarray(Image(brain.data, own_grid).reordered_like(structural.grid).data)
    return Anatomy(
        structural.with_data(stored),
        np.count_nonzero(stored) * image.grid.voxel_mm3 / 1000,
        fit.correlation,
        scan,
        image,
        None if fit.fault else fit,
        wm_mask,
        labels,
    )


def coarse_brain(image: Image, modality: str) -> Image:
    """The brain alone, at 2 mm, which takes half the time."""
    standing, to_world = axis_aligned(as_magnitude(image, modality))
    fit = fit_template(coarse_head(standing, modality, 2.0), modality)
    fault = fit.fault or _bright_air(image, modality)
    if fault:
        raise DataError(f"no brain was found in the {modality}: {fault}")
    return Image(fit.edge.depth_mm.data > 0, fit.grid.moved(to_world))


def _bright_air(image: Image, modality: str) -> str | None:
    if find_background(image, modality).blurred:
        return "its air and bone are as bright as tissue, as in a smoothed MP2RAGE"
    return None


def _check_coverage(fit: TemplateFit, flair: Image) -> None:
    """Refuse a T1w slab, which would confine every change to a part of what the FLAIR shows."""
    brain = prior("depth_mm").crop((slice(None, None, 4),) * 3)
    places_mm = transformed(fit.matrix, brain.grid.to_world(np.argwhere(brain.data > 0)))
    shown = np.mean(flair.at(places_mm) != 0)
    if fit.seen < _LEAST_COVERAGE * shown:
        raise DataError(
            f"the T1w shows {fit.seen:.0%} of the brain and the FLAIR {shown:.0%}; leave the T1w "
            "out with --bids-filter-file"
        )


def _checked(
    mask: Image, option: str, coarse: Image, modality: str, fit: TemplateFit
) -> TemplateFit:
    """The fit to use with a user's brain mask, which is refused if it is not on the brain."""
    inside = regrid(mask, coarse.grid).data
    small = Image(inside > 0.5, coarse.grid)
    overrides.check_on_tissue(small, coarse, option)
    if fit.fault:
        overrides.check_outline(small, coarse, option)
        # Without the rest of the head the template may fit after all.
        fit = fit_template(coarse.with_data(coarse.data * inside), modality)
    if not fit.fault:
        depth = np.full(coarse.grid.shape, -20, np.float32, order="F")
        depth[coarse.grid.box_around(fit.grid.corners_mm)] = fit.edge.depth_mm.data
        overrides.check_on_brain(small, coarse.with_data(depth), option)
    return fit


def _estimated_brain(structural: Image, coarse: Image, fit: TemplateFit) -> Image:
    """The mask, as an axis-aligned view of an array that is stored like the image."""
    image, depth = axis_aligned(structural)[0], fit.edge.depth_mm
    box = image.grid.box_around(depth.grid.crop(bounding_box(depth.data > -4.5)).corners_mm)
    finer = Regridder(depth.grid, image.grid.crop(box))
    brain = structural.with_data(np.zeros(structural.grid.shape, bool, "F")).canonical().data
    values = coarse.crop(coarse.grid.box_around(depth.grid.corners_mm)).data
    around = depth.data < -5.5
    if around.any() and (values[around] == 0).mean() > 0.9:
        # Already stripped: that outline is better than ours. Zeros within it are fluid.
        brain[box] = (image.data[box] != 0) & finer(depth.data, above=-4.5)
        brain[box] |= finer(fill_holes(values != 0) * depth.data, above=5.5)
    else:
        brain[box] = finer(depth.data, above=0)
    return Image(brain, image.grid)
