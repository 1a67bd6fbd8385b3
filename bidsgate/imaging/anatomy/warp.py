"""Bending the template, once it is in place, to one brain's outline and ventricles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bidsgate.imaging.anatomy.edge import Edge, find_edge, peeled
from bidsgate.imaging.anatomy.fit import (
    RIM_MM,
    TISSUES,
    USUAL_CONTRAST,
    correct_bias,
    correlation,
    find_pose,
    refine,
    synthetic,
)
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.anatomy.prior import prior
from bidsgate.imaging.axis_aligned import (
    Regridder,
    Sampler,
    angle_deg,
    apply_affine,
    coarsened,
    points_mm,
    regrid,
    respaced,
    solve,
)
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image
from bidsgate.imaging.morphology import dilate
from bidsgate.parallel import thread_map

# Wide enough for a newborn, and for a large head or one scaled to MNI space (about 1,900 ml).
PLAUSIBLE_ML = (300.0, 2700.0)
LEAST_CORRELATION = 0.65
LEAST_INNER_CORRELATION = 0.45
MOST_TURN_DEG = 55.0  # from the header's axes; no head lies so in a scanner
# Inner correlations: what a head fitted the wrong way round can reach, and what it cannot.
_ANY_OVAL, _BEYOND_DOUBT = 0.55, 0.7
_CLEAN_SCALP = 0.03  # the share of the edge above which the fit is tried without the scalp
_TEMPLATE_ML = 1887.0
_STEPS = 12
_SPACING_MM = 4.0
_SIGMA_MM = 1.6  # smoothing of both images at that spacing


@dataclass(frozen=True)
class TemplateFit:
    """Where the template lies in an axis-aligned image, and how well it matches there."""

    image: Image  # at 2 mm, bias-corrected
    matrix: Array  # the affine part, from the template to the image
    grid: Grid  # at 2 mm, around the brain
    sources_mm: Array  # for each voxel of `grid`, its place in the template (3×X×Y×Z)
    correlation: float  # over the brain and its rim
    inner_correlation: float  # away from the edge, where any oval would match
    better_side_correlation: float  # the same in the hemisphere that matches better
    seen: float  # the share of the template's brain within the image

    @property
    def fault(self) -> str | None:
        """Why the fit may not be used, if so."""
        if self.mismatch or self.turn_deg <= MOST_TURN_DEG:
            return self.mismatch or self.edge.fault
        return (
            f"its header seems to have the axes exchanged or reversed (the head lies "
            f"{self.turn_deg:.0f}° from where the header says)"
        )

    @property
    def mismatch(self) -> str | None:
        """How the template fails to match, if it does."""
        stretch = np.linalg.svd(self.matrix[:3, :3], compute_uv=False)
        volume_ml = _TEMPLATE_ML * np.linalg.det(self.matrix)
        if self.correlation < LEAST_CORRELATION:
            return f"the template correlates {self.correlation:.2f}, under {LEAST_CORRELATION}"
        # A tumour or a cavity spoils one hemisphere, and a wrong fit both.
        one_side_fits = self.better_side_correlation > _ANY_OVAL
        if self.inner_correlation < LEAST_INNER_CORRELATION and not one_side_fits:
            return (
                f"the template's interior correlates {self.inner_correlation:.2f}, under "
                f"{LEAST_INNER_CORRELATION}"
            )
        if not PLAUSIBLE_ML[0] <= volume_ml <= PLAUSIBLE_ML[1]:
            return f"the best fit has an implausible volume of {volume_ml:.0f} ml"
        if stretch[0] > 1.5 * stretch[2]:
            return "the best fit has an implausible shape"
        if self.seen < 0.3:
            return f"only {self.seen:.0%} of the best fit lies within the image"
        return None

    @property
    def turn_deg(self) -> float:
        u, _, v = np.linalg.svd(self.matrix[:3, :3])
        return angle_deg(u @ v)

    @lazy
    def edge(self) -> Edge:
        # The depth is smooth, so every other voxel is enough.
        sparse, depth = self.grid.crop((slice(None, None, 2),) * 3), prior("depth_mm")
        sources = self.sources_mm[:, ::2, ::2, ::2].reshape(3, -1, order="F")
        data = Sampler(depth.grid, sources)(depth.data).reshape(sparse.shape, order="F")
        return find_edge(self.image, regrid(Image(data, sparse), self.grid))

    def pull(self, where: Array, *names: str) -> list[Image]:
        """Maps of the template on `grid`, within a mask; zero elsewhere."""
        flat = np.flatnonzero(where.T)
        sources = np.array([axis.ravel(order="F").take(flat) for axis in self.sources_mm])
        sampler = Sampler(prior("grey").grid, sources)

        def pulled(name: str) -> Image:
            data = np.zeros(self.grid.size, np.float32)
            touched, part = sampler.near(_support(name))
            data[flat[touched]] = part(prior(name).data)
            return Image(data.reshape(self.grid.shape, order="F"), self.grid)

        return thread_map(pulled, names)


def fit_template(image: Image, modality: str) -> TemplateFit:
    """Fit the template to an axis-aligned 2 mm image."""
    flat = correct_bias(image)
    fit = _fitted(image.grid, flat, modality)
    if not fit.fault and fit.edge.scalp <= _CLEAN_SCALP and fit.inner_correlation >= _BEYOND_DOUBT:
        return fit
    # Over a child's thin skull, the scalp passes for cortex. The image itself is still the judge.
    bare = peeled(flat)
    if fit.fault or fit.edge.scalp > _CLEAN_SCALP:
        again = replace(_fitted(image.grid, bare, modality), image=flat)
        sound = not again.fault and again.inner_correlation > _ANY_OVAL
        if sound and (fit.fault or again.edge.scalp < fit.edge.scalp - _CLEAN_SCALP):
            fit = again
    if fit.fault or fit.inner_correlation < _BEYOND_DOUBT:
        # A brain is oval enough to fit passably back to front, with every location wrong.
        turned = replace(_fitted(image.grid, bare, modality, turned=True), image=flat)
        if not turned.mismatch and turned.inner_correlation > fit.inner_correlation + 0.1:
            return turned
    return fit


def _fitted(whole: Grid, flat: Image, modality: str, *, turned: bool = False) -> TemplateFit:
    matrix = find_pose(flat, modality, turned=turned).matrix
    smooth = regrid(flat, flat.grid, _SIGMA_MM)
    points, tissues, depth_mm = _template_points()
    contrast = np.array([*USUAL_CONTRAST[modality], 0.0], np.float32)
    for steps in (4, 4):
        matrix = refine(
            smooth, matrix, points, (contrast[:, None] * tissues).sum(axis=0), steps
        ).matrix
        sampler = Sampler(smooth.grid, apply_affine(matrix, points))
        contrast = _contrast(tissues, sampler(smooth.data), sampler.inside, modality)
    brain_mm = apply_affine(matrix, points[:, depth_mm > 0]).T
    grid = whole.crop(whole.box_around(brain_mm, 12.0))
    if min(grid.shape) < 4:  # the fit has left the image
        grid = whole
    template = synthetic(contrast[:3], contrast[3])
    template = regrid(template, template.grid, _SIGMA_MM)
    coarse = respaced(grid, _SPACING_MM)
    everywhere = points_mm(coarse, np.ones(coarse.shape, bool))
    to_template = np.linalg.inv(matrix).round(7)
    shifts, overall, inner, better_side = _demons(smooth, template, coarse, everywhere, to_template)
    finer = Regridder(coarse, grid)
    inverse = (to_template @ grid.affine).round(8)
    indices = np.indices(grid.shape, np.float32, sparse=True)
    sources = np.empty((3, *grid.shape[::-1]), np.float32).transpose(0, 3, 2, 1)
    for axis, (*steps, origin) in enumerate(inverse[:3].astype(np.float32)):
        x, y, z = (index.T * step for index, step in zip(indices, steps, strict=True))
        sources[axis] = (finer(shifts[axis]).T + x + (y + z + origin)).T
    seen = float(sampler.inside[depth_mm > 0].mean())
    return TemplateFit(flat, matrix, grid, sources, overall, inner, better_side, seen)


@cache
def _support(name: str) -> Array:
    return dilate(prior(name).data > 0, np.sqrt(3))


@cache
def _template_points() -> tuple[Array, Array, Array]:
    """Points over the brain and its rim; their shares of each tissue and of the outside; depth."""
    depth = coarsened(prior("depth_mm"), 5.0)
    kept = depth.data > -RIM_MM
    shares = [regrid(prior(name), depth.grid, _SIGMA_MM).data[kept] for name in TISSUES]
    return points_mm(depth.grid, kept), np.array([*shares, 1 - sum(shares)]), depth.data[kept]


def _contrast(tissues: Array, values: Array, inside: Array, modality: str) -> Array:
    """The levels of the three tissues and of the outside, held loosely to the usual ones."""
    usual = np.array([*USUAL_CONTRAST[modality], 0.2])
    weighted = tissues.astype(float) * inside / max(inside.sum(), 1)
    levels = solve(weighted @ tissues.T + 0.01 * np.eye(4), weighted @ values + 0.01 * usual)
    # Misplaced folds dilute the measured contrast; the mean with the usual one restores some.
    return ((levels + usual) / 2).astype(np.float32)


def _demons(
    image: Image, template: Image, grid: Grid, points: Array, to_template: Array
) -> tuple[list[Array], float, float, float]:
    """Smooth shifts (mm in the template) on a grid, and the three correlations of `TemplateFit`.

    Thirion's demons (Medical Image Analysis 1998), on the squared difference after a smooth gain,
    with Cauchy weights. Each step is a local least-squares one, as in Lucas and Kanade (1981).
    """
    start = apply_affine(to_template, points)
    depth = prior("depth_mm")
    sampler = Sampler(image.grid, points)
    near = sampler.inside & (Sampler(depth.grid, start)(depth.data) > -RIM_MM - 6)
    start, seen = start[:, near], sampler(image.data)[near]
    flat = np.ravel_multi_index(np.nonzero(near.reshape(grid.shape)), grid.shape, order="F")
    blurs = {sigma_mm: Regridder(grid, grid, sigma_mm) for sigma_mm in (3.0, 7.0, 24.0)}

    def spread(values: Array, sigma_mm: float) -> Array:
        volume = np.zeros(grid.size, np.float32)
        volume[flat] = values
        return blurs[sigma_mm](volume.reshape(grid.shape, order="F"))

    def taken(volume: Array) -> Array:
        return volume.ravel(order="F").take(flat)

    shifts = [np.zeros(grid.shape, np.float32, order="F") for _ in range(3)]
    for step in range(_STEPS + 1):
        sampler = Sampler(template.grid, start + np.array([taken(shift) for shift in shifts]))
        expected, slopes = sampler.with_gradient(template.data)
        if step % 3 == 0:
            depth_mm = sampler(depth.data)
            within = np.clip(depth_mm + np.float32(RIM_MM + 0.5), 0, 1)
            tissue = depth_mm > 2
            gain = (spread(expected * tissue, 24.0) + 1e-3) / (spread(seen * tissue, 24.0) + 1e-3)
            scaled = seen * taken(gain)
        if step == _STEPS:
            break
        residual = scaled - expected
        # Fat and muscle beside the brain would draw its edge outward, so there little that is
        # brighter than expected is believed.
        tolerance = np.where((depth_mm < 6) & (residual > 0), np.float32(0.1), np.float32(0.3))
        weights = within / (1 + (residual / tolerance) ** 2)
        stiffness = spread(weights * (slopes**2).sum(axis=0), 7.0) + np.float32(1e-4)
        for axis in range(3):
            force = spread(weights * residual * slopes[axis], 7.0)
            shifts[axis] = blurs[3.0](shifts[axis] + 2 * force / stiffness)
    whole, inner = depth_mm > -RIM_MM, depth_mm > 10
    sides = inner & (start[0] < 0), inner & (start[0] >= 0)
    return (
        shifts,
        correlation(scaled[whole], expected[whole]),
        correlation(scaled[inner], expected[inner]),
        max(correlation(scaled[side], expected[side]) for side in sides),
    )
