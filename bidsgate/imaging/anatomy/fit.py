"""Finding the template in a scan: a search over poses, then an affine fit.

Images here are axis-aligned and at 2 mm. Transforms lead from the template to the image.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bidsgate.imaging.anatomy.prior import prior
from bidsgate.imaging.axis_aligned import (
    Matcher,
    Regridder,
    Sampler,
    apply_affine,
    coarsened,
    lattice,
    points_mm,
    regrid,
    rotation,
    scalped,
    solve,
)
from bidsgate.imaging.filters import masked_mean
from bidsgate.imaging.grid import Array, bounding_box
from bidsgate.imaging.image import Image

TISSUES = ("grey", "white", "fluid")
# Only a start: the contrast is measured in each scan once the template is roughly in place.
USUAL_CONTRAST = {"T1w": (0.7, 1.0, 0.25), "FLAIR": (1.05, 0.9, 0.2)}
RIM_MM = 4.0  # of dark fluid and bone around the brain, which takes part in the fit
_SEARCH_MM = 8.0
_SURE = 0.85  # a coarse correlation above which no further poses are tried
# Scale, then a rotation vector in degrees. The template is larger than almost every real brain.
_USUAL_POSES = list(product((0.72, 0.82, 0.92, 1.02), (-22, 0, 22), [0], [0]))
_OTHER_POSES = [
    *product((0.62, 1.12), (-22, 0, 22), [0], [0]),
    *product((0.77, 0.92), (-44, 44), [0], [0]),
    *product((0.77, 0.92), (-15, 15), (-25, 25), [0]),
    *product((0.77, 0.92), (-15, 15), [0], (-25, 25)),
]
# A cube's 23 rotations, about its faces, corners and edges: what a wrong header does to a head.
_TURNED_POSES = [
    (scale, *(degrees * np.array(axis) / np.sqrt(np.count_nonzero(axis))))
    for scale in (0.78, 0.92)
    for axis in product((-1, 0, 1), repeat=3)
    for degrees in ((), (90, 180), (180,), (120,))[np.count_nonzero(axis)]
    if degrees < 180 or axis > (0, 0, 0)
]

# The parameters of `refine`: a 3×4 affine by rows, the terms of the gain, and an offset.
_AFFINE, _GAIN, _OFFSET, _PARAMETERS = slice(0, 12), slice(12, 22), 22, 23
_LINEAR = np.arange(12).reshape(3, 4)[:, :3].ravel()  # the affine without its translation
_CONSTANT = 3  # the gain's term that does not vary
_UNIT_MM = 100.0  # positions are in these units, so that all terms are near 1
_OUTLIER = 0.25  # the residual at which a point's weight is halved
# Heads are nearly scaled copies of each other. That settles what a slab does not show.
_SHAPE_COST = 4e-6
# Most of the bias is gone already, and a free gain could paint a brain on anything.
_GAIN_COST = 5e-3
_OVERSTEP = 1.6  # where the two differ in detail, Gauss-Newton's steps are too short


@dataclass(frozen=True)
class Pose:
    """An affine fit, and the correlation that it reached."""

    matrix: Array
    correlation: float


def correct_bias(image: Image) -> Image:
    """The occupied part of the image, with the bias removed and the brain's level near 1."""
    small = coarsened(image, 6.0)
    floor = np.percentile(small.data, 2)  # of noise
    values = small.data - floor
    level = values[values > values.mean()].mean()
    blur = Regridder(small.grid, small.grid, 30.0)
    gain: Array = np.full_like(values, level)
    for _ in range(3):
        # Fat is capped, so that a bright scalp does not darken the brain beneath it.
        gain = masked_mean(blur, np.minimum(values, 1.4 * gain), values > 0.5 * gain, level, 0.002)
    data = (image.data - floor) / Regridder(small.grid, image.grid)(gain)
    np.clip(data, 0, 1.5, out=data)
    # Empty slices say nothing: a slab resampled into a larger grid still ends where it ended.
    box = bounding_box(data > 0.4)
    flat = Image(data, image.grid)
    return flat.crop(box) if min(data[box].shape) > 8 else flat


def synthetic(contrast: Array | tuple[float, ...], outside: float = 0.0) -> Image:
    """The template with given levels of grey matter, white matter and fluid."""
    data = np.full_like(prior("grey").data, outside)
    for level, name in zip(contrast, TISSUES, strict=True):
        data += np.float32(level - outside) * prior(name).data
    return prior("grey").with_data(data)


def find_pose(image: Image, modality: str, *, turned: bool = False) -> Pose:
    """The affine transform that lays the template on the brain in a bias-corrected image.

    With `turned`, the search starts from heads that lie along the wrong axes.
    """
    opened = coarsened(scalped(image), 4.0)
    _, points, values = _coarse_template(modality)
    matcher = Matcher(coarsened(opened, _SEARCH_MM), margin_mm=64)
    smooth = regrid(opened, opened.grid, 2.0)
    best = Pose(np.eye(4), -1.0)
    for poses, starts in [(_TURNED_POSES, 6)] if turned else [(_USUAL_POSES, 3), (_OTHER_POSES, 3)]:
        found = sorted((_place(matcher, modality, *p) for p in poses), key=lambda p: -p.correlation)
        for start in found[:starts]:
            pose = refine(smooth, start.matrix, points, values, steps=12)
            if pose.correlation > best.correlation:
                best = pose
        if best.correlation > _SURE:
            break
    return best


@cache
def _coarse_template(modality: str) -> tuple[Image, Array, Array]:
    """The template as the search sees it, and its points and values at 8 mm."""
    opened = coarsened(scalped(synthetic(USUAL_CONTRAST[modality])), 4.0)
    depth = coarsened(prior("depth_mm"), 7.0)
    points = points_mm(depth.grid, depth.data > -RIM_MM - 2)
    values = Sampler(opened.grid, points)(regrid(opened, opened.grid, 2.0).data)
    return regrid(opened, opened.grid, 3.0), points, values


def _place(matcher: Matcher, modality: str, *pose: float) -> Pose:
    linear, offsets, values = _pattern(modality, *pose)
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    score, matrix[:3, 3] = matcher.best(offsets, values)
    return Pose(matrix, score)


@cache
def _pattern(modality: str, scale: float, *angles_deg: float) -> tuple[Array, Array, Array]:
    """The template in one pose: its 3×3 matrix, and its points and values on the search's grid."""
    template, matrix = _coarse_template(modality)[0], np.eye(4)
    matrix[:3, :3] = (scale * rotation(np.radians(angles_deg))).round(6)
    reach = int(105 * scale / _SEARCH_MM)
    around = lattice([2 * reach + 1] * 3, _SEARCH_MM, -reach * _SEARCH_MM)
    offsets = points_mm(around, np.ones(around.shape, bool))
    sources = apply_affine(np.linalg.inv(matrix).round(7), offsets)
    kept = Sampler(prior("depth_mm").grid, sources)(prior("depth_mm").data) > -RIM_MM - 2
    return matrix[:3, :3], offsets[:, kept], Sampler(template.grid, sources[:, kept])(template.data)


def refine(image: Image, matrix: Array, points: Array, values: Array, steps: int) -> Pose:
    """Gauss-Newton steps on an affine A, a quadratic gain g and an offset b, to lower

        mean ρ(T(p) − g(p)·I(Ap) − b) + `_SHAPE_COST`·‖A − sR‖² + `_GAIN_COST`·‖g − g₀‖²

    over the template's points p and values T. sR is the scaled rotation nearest to A, g₀ is the
    gain's constant term, and ρ is Cauchy's loss, by iteratively reweighted least squares (Holland
    and Welsch 1977). Fitting the intensities with the transform follows Friston et al. (Human
    Brain Mapping 1995). The image is scaled to the template, not the reverse, so shrinking into a
    blank region gains nothing.
    """
    matrix = matrix.copy()
    x, y, z = points / np.float32(_UNIT_MM)
    terms = np.array([x, y, z, np.ones_like(x), x * x, y * y, z * z, x * y, x * z, y * z])
    # In float64, whose rounding differs between BLAS kernels by far less than float32 resolves.
    columns, exact_terms = np.ones((_PARAMETERS + 1, len(x))), terms.astype(float)
    gain, offset = np.eye(len(terms))[_CONSTANT], 0.0
    costs = np.full(_PARAMETERS, 1e-8)
    costs[_LINEAR], costs[_GAIN] = _SHAPE_COST, _GAIN_COST * (1 - gain) + 1e-8
    for step in range(steps + 1):
        sampler = Sampler(image.grid, apply_affine(matrix, points))
        seen, slopes = sampler.with_gradient(image.data)
        factor = (gain @ exact_terms).astype(np.float32)
        residual = values - factor * seen - np.float32(offset)
        if step == steps or sampler.inside.mean() < 0.1:
            break
        weights = sampler.inside / (1 + (residual / np.float32(_OUTLIER)) ** 2)
        roots = np.sqrt(weights / weights.sum())
        columns[_AFFINE] = ((slopes * (factor * roots))[:, None] * terms[:4]).reshape(12, -1)
        columns[_GAIN], columns[_OFFSET], columns[-1] = (
            terms * (seen * roots),
            roots,
            residual * roots,
        )
        products = (columns @ columns.T)[:-1]

        u, stretch, v = np.linalg.svd(matrix[:3, :3])
        wanted = np.zeros(_PARAMETERS)
        wanted[_LINEAR] = _UNIT_MM * (stretch.mean() * u @ v - matrix[:3, :3]).ravel()
        wanted[_GAIN] = -gain
        change = solve(products[:, :-1] + np.diag(costs), products[:, -1] + costs * wanted)
        matrix[:3] += _OVERSTEP * change[_AFFINE].reshape(3, 4) / [_UNIT_MM, _UNIT_MM, _UNIT_MM, 1]
        gain += change[_GAIN]
        offset += change[_OFFSET]
    inside = sampler.inside
    return Pose(matrix, correlation((factor * seen)[inside], values[inside]) * inside.mean() ** 0.1)


def correlation(a: Array, b: Array) -> float:
    """Pearson's correlation; 0 where either is constant."""
    if a.size < 2:
        return 0.0
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).sum() / max(np.sqrt((a * a).sum() * (b * b).sum()), 1e-9))
