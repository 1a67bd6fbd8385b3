"""Checking that a scan's images agree on where the head is, by rigid registration.

`patch_matching` has the measure of agreement, and the steps that raise it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.axis_aligned import (
    Matcher,
    Sampler,
    angle_deg,
    apply_affine,
    axis_aligned,
    coarse_head,
    coarsened,
    lattice,
    points_mm,
    regrid,
    respaced,
    rotation,
    scalped,
)
from bidsgate.imaging.grid import Array, bounding_box, transformed
from bidsgate.imaging.image import Image, Scan
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.patch_matching import (
    SLAB_MM,
    edge_patches,
    fit_rigid,
    patch_agreement,
    patch_agreement_aside,
)
from bidsgate.parallel import thread_map
from bidsgate.settings.channels import Channel

LEAST_AGREEMENT = 0.25
# Agreement over that 5 mm away. One head gives 1.8 to 3.1; two people up to 1.5, however smooth.
LEAST_PEAK = 1.6
# Blurred images of one head agree by over 0.3, with a peak of 1.15, usually within 1 mm of where
# they lie. Two people in the space of one template agree by up to 0.3, from 1.4 mm off.
_FAINT_AGREEMENT, _FAINT_PEAK, _STRAYED_MM = 0.3, 1.1, 1.5
# A brain is so nearly symmetric that its mirror image agrees by up to 0.38, and can pass for it.
# So below this agreement the mirror image is tried too, and must not do better by the factor.
_SURELY_UNMIRRORED, _MIRROR_GAIN = 0.45, 1.1
_DISTORTION_MM = 5.0  # of a diffusion image, which no rigid transform undoes
# Of the outlines of two stripped images: over 0.95 is the same under one mask, under 0.5 otherwise.
_SAME_OUTLINE = 0.7
_MOST_BRAIN_MM3 = 2_500_000
_REGISTERED_MM = 3.0  # images that were co-registered are moved only if they lie farther apart
_LEAST_HEAD_MM3 = 50_000
_CRANIUM_MM = 125  # from the top of the head down
_SURE = 0.4  # an agreement at which no further starts are tried
ACCURACY_MM = 0.5  # root mean square over the head; a twentieth of the thickest slice is added


class _Level(NamedTuple):
    spacing_mm: float
    """Between the points of a patch."""
    patches: int
    most_steps: int


_LEVELS = (_Level(7.0, 400, 20), _Level(4.0, 600, 20), _Level(2.0, 1500, 30))


@dataclass(frozen=True, eq=False)
class Offset:
    """How far an image lay from the scan's primary image.

    `matrix` is what was applied to the image's world: the identity if the measured offset
    (`shift_mm` at the centre of the head, and `rotation_deg`) is within the method's accuracy.
    `agreement` is the mean squared correlation of patches inside the brain, once aligned.
    """

    matrix: Array
    shift_mm: float
    rotation_deg: float
    agreement: float

    @property
    def applied(self) -> bool:
        return not np.array_equal(self.matrix, np.eye(4))


class AlignmentError(DataError):
    """One of a scan's images does not show the head that the others do."""

    def __init__(self, message: str, channel: str) -> None:
        super().__init__(message)
        self.channel = channel


def align(scan: Scan) -> tuple[Scan, dict[str, Offset]]:
    """The scan with every image moved into its primary's world, and each other image's offset.

    Raises
    ------
    DataError
        If an image does not show the same head as the primary.
    """
    others = [name for name in scan.images if name != scan.truth_channel]
    if not others:
        return scan, {}
    names = [scan.truth_channel, *others]
    made = thread_map(lambda name: _Pyramid(scan.images[name], scan.channel(name)), names)
    pyramids = dict(zip(names, made, strict=True))
    primary = pyramids[scan.truth_channel]
    # A map lies with the image that it was computed from, and must be moved just as that is.
    follows_trace = False
    if "trace" in others and "ADC" in others:
        follows_trace = scan.images["ADC"].grid.matches(scan.images["trace"].grid)
    measured = [name for name in others if name != "ADC" or not follows_trace]
    found = thread_map(lambda name: _offset(primary, pyramids[name]), measured)
    offsets = dict(zip(measured, found, strict=True))
    if follows_trace:
        offsets["ADC"] = offsets["trace"]
    moved = {name: scan.images[name].moved(o.matrix) for name, o in offsets.items() if o.applied}
    return scan.with_images({**scan.images, **moved}), offsets


class _Pyramid:
    """An axis-aligned image at each level, with tissue near 1."""

    def __init__(self, image: Image, channel: Channel) -> None:
        self.image, self.is_diffusion = image, channel.datatype == "dwi"
        self.modality = modality = channel.name
        standing, self.to_world = axis_aligned(_unpadded(as_magnitude(image, modality)))
        self.thickness_mm = float(standing.grid.spacing_mm.max())
        self.extent_mm = float((standing.grid.spacing_mm * standing.grid.shape).min())
        finest = coarse_head(standing, modality, 1.5, least_mm=8.0)
        # The scalp is bright on some images and dark on others, and from afar that looks like a
        # shift. So the coarsest level has none, and little more than the outline of the rest.
        bulk = coarsened(scalped(regrid(finest, respaced(finest.grid, 2.0))), 4.0)
        level = max(float(np.median(bulk.data[bulk.data >= bulk.data.mean()])), 1e-12)
        bulk = bulk.with_data(np.clip(bulk.data / level, 0, 1))
        finest = finest.with_data(np.clip(finest.data / level, 0, 2.5))
        middle = regrid(finest, respaced(finest.grid, 3.0), 1.8)
        self.levels = [regrid(bulk, bulk.grid, 3.5), middle, finest]
        solid = self.levels[0].data >= min(0.35, self.levels[0].data.max())
        if np.count_nonzero(solid) * bulk.grid.voxel_mm3 < _LEAST_HEAD_MM3:
            raise AlignmentError(
                f"the {modality} shows no head; check how it was converted", modality
            )
        self.head_mm = points_mm(bulk.grid, solid)
        self.centre_mm = self.head_mm.mean(axis=1, dtype=float)
        # The neck and jaw move against the skull, so they serve only to get near.
        heights_mm = self.head_mm[2]
        top_mm = np.percentile(heights_mm, 99)
        self.cranium_mm = self.head_mm[:, heights_mm > top_mm - _CRANIUM_MM]
        enclosed = regrid(bulk.with_data(solid), bulk.grid, 10.0)
        depth = Sampler(bulk.grid, self.cranium_mm)(enclosed.data)
        self.interior_mm = self.cranium_mm[:, depth >= np.percentile(depth, 65)]


def _unpadded(image: Image) -> Image:
    """A slab without the zeros that it was padded with; any other image as it is."""
    sparse = image.crop((slice(None, None, 4),) * 3)
    spans_mm = sparse.grid.spacing_mm * sparse.data[bounding_box(sparse.data)].shape
    if 16 < spans_mm.min() < SLAB_MM:
        return image.crop(bounding_box(image.data))
    return image


def _offset(primary: _Pyramid, other: _Pyramid) -> Offset:
    by_headers = np.linalg.inv(other.to_world) @ primary.to_world
    # The patches come from a slab, since few of the whole head's would fall within it.
    if other.extent_mm < min(SLAB_MM, primary.extent_mm):
        backward, agreement = _register(other, primary, np.linalg.inv(by_headers))
        best = np.linalg.inv(backward)
        head_mm = apply_affine(backward, other.head_mm)
    else:
        best, agreement = _register(primary, other, by_headers)
        head_mm = primary.head_mm
    if agreement < _SURELY_UNMIRRORED and _is_mirrored(primary, other, best):
        raise AlignmentError(
            f"the {other.modality} matches the {primary.modality} better with left and right "
            "exchanged; correct the header of the one that is mirrored, or leave it out with "
            "--bids-filter-file",
            other.modality,
        )
    are_masked_alike = _share_a_brain_mask(primary.image, other.image)
    if agreement < LEAST_AGREEMENT:
        # Folds that are too faint or blurred to match do not show that the headers are wrong.
        if are_masked_alike or _headers_hold(primary, other, by_headers):
            return Offset(np.eye(4), 0.0, 0.0, round(agreement, 3))
        raise AlignmentError(
            f"the {other.modality} cannot be aligned with the {primary.modality} (their folds "
            "match nowhere); check that both show the same head, or leave one out with "
            "--bids-filter-file",
            other.modality,
        )
    error = np.linalg.inv(best) @ by_headers  # in the primary image's axis-aligned frame
    accuracy_mm = ACCURACY_MM + max(primary.thickness_mm, other.thickness_mm) / 20
    if are_masked_alike:
        accuracy_mm = max(accuracy_mm, _REGISTERED_MM)
    negligible = _rms_mm(error, head_mm) < accuracy_mm
    in_world = primary.to_world @ error @ np.linalg.inv(primary.to_world)
    shift_mm = float(np.linalg.norm(transformed(error, primary.centre_mm) - primary.centre_mm))
    # Rounded, because the last digits differ between BLAS kernels. Adding 0.0 turns −0.0 into 0.0.
    return Offset(
        matrix=np.eye(4) if negligible else in_world.round(7) + 0.0,
        shift_mm=round(shift_mm, 3),
        rotation_deg=round(angle_deg(error[:3, :3]), 3),
        agreement=round(agreement, 3),
    )


def _rms_mm(matrix: Array, points_mm: Array) -> float:
    """How far a transform moves some points."""
    apart_mm = np.linalg.norm(apply_affine(matrix, points_mm) - points_mm, axis=0)
    return float(np.sqrt(np.mean(apart_mm**2)))


def _share_a_brain_mask(first: Image, second: Image) -> bool:
    """Whether one mask stripped both on one grid, which is done only after co-registration.

    Either may lack a part of the brain, so it is enough that most of their outline is the same.
    """
    on_one_grid = second.on_voxels_of(first.grid)
    if on_one_grid is None:
        return False
    rows = (slice(None), slice(None, None, 3), slice(None, None, 3))
    first, second = (each.canonical().crop(rows) for each in (first, on_one_grid))
    masks = [first.data != 0, second.data != 0]
    if max(map(np.count_nonzero, masks)) * first.grid.voxel_mm3 > _MOST_BRAIN_MM3:
        return False
    in_both = masks[0].any(axis=0) & masks[1].any(axis=0)
    # For each row from left to right, how far from either end the brain begins.
    ends = [
        np.stack([each.argmax(axis=0), each[::-1].argmax(axis=0)])[:, in_both] for each in masks
    ]
    same = (ends[0] == ends[1]) & (ends[0] > 0)
    return np.count_nonzero(same) > _SAME_OUTLINE * same.size


def _headers_hold(primary: _Pyramid, other: _Pyramid, by_headers: Array) -> bool:
    """Whether the images agree best where their headers put them, however faintly."""
    matrix = _refined(primary, other, by_headers, coarsest=1)
    strayed_mm = _rms_mm(np.linalg.inv(matrix) @ by_headers, primary.head_mm)
    folds = _folds(primary)
    there = patch_agreement(*folds, other.levels[-1], matrix)
    if there <= _FAINT_PEAK * patch_agreement_aside(*folds, other.levels[-1], matrix):
        return False
    if primary.is_diffusion != other.is_diffusion:
        return strayed_mm < _DISTORTION_MM
    return strayed_mm < _STRAYED_MM and there > _FAINT_AGREEMENT


def _is_mirrored(primary: _Pyramid, other: _Pyramid, matrix: Array) -> bool:
    """Whether the folds agree clearly better once left and right are exchanged."""
    if min(primary.extent_mm, other.extent_mm) < SLAB_MM:
        return False  # a slab's centre does not tell where the midline is
    mirror = np.diag([-1.0, 1, 1, 1])
    mirror[0, 3] = 2 * other.centre_mm[0]
    folds = _folds(primary)
    finest = other.levels[-1]
    as_it_is = patch_agreement(*folds, finest, _refined(primary, other, matrix, coarsest=1))
    mirrored = patch_agreement(
        *folds, finest, _refined(primary, other, mirror @ matrix, coarsest=0)
    )
    return mirrored > max(_MIRROR_GAIN * as_it_is, _FAINT_AGREEMENT)


def _refined(fixed: _Pyramid, moving: _Pyramid, matrix: Array, coarsest: int) -> Array:
    """The best transform near a given one, from one level down to the finest."""
    for level in range(coarsest, len(_LEVELS)):
        spacing_mm, count, steps = _LEVELS[level]
        patches = edge_patches(fixed.levels[level], fixed.cranium_mm, spacing_mm, count)
        matrix = fit_rigid(*patches, moving.levels[level], matrix, steps)
    return matrix


def _folds(pyramid: _Pyramid) -> tuple[Array, Array]:
    """The patches on which a match is judged. They lie deep, since any two skulls can agree."""
    return edge_patches(pyramid.levels[-1], pyramid.interior_mm, 2.5, 600)


def _register(fixed: _Pyramid, moving: _Pyramid, by_headers: Array) -> tuple[Array, float]:
    """The transform from one axis-aligned frame to the other, and the agreement; 0 for no peak."""
    regions = (fixed.head_mm, fixed.cranium_mm, fixed.cranium_mm)
    patches = []
    for image, region, settings in zip(fixed.levels, regions, _LEVELS, strict=True):
        patches.append(edge_patches(image, region, settings.spacing_mm, settings.patches))
    folds = _folds(fixed)
    best, agreement = by_headers, 0.0
    for matrix, coarsest in _starts(fixed, moving, by_headers):
        for level in range(coarsest, len(_LEVELS)):
            matrix = fit_rigid(
                *patches[level], moving.levels[level], matrix, _LEVELS[level].most_steps
            )
        reached = patch_agreement(*folds, moving.levels[-1], matrix)
        aside = patch_agreement_aside(*folds, moving.levels[-1], matrix)
        if reached > max(agreement, LEAST_PEAK * aside):
            best, agreement = matrix, reached
        if agreement >= _SURE and fixed.extent_mm >= SLAB_MM:
            break
    return best, agreement


def _starts(fixed: _Pyramid, moving: _Pyramid, by_headers: Array) -> Iterator[tuple[Array, int]]:
    """Transforms, each with its first level: the headers' word, then searches at a few turns."""
    yield by_headers, 1
    if fixed.extent_mm < SLAB_MM:
        # A slab's outline says little about where it lies across itself, and can lead astray.
        across = np.argmin(fixed.levels[-1].grid.shape)
        for shift_mm in (0, -4, 4, -8, 8):
            matrix = by_headers.copy()
            matrix[:, 3] += shift_mm * by_headers[:, across]
            yield matrix, 2
    yield by_headers, 0
    for matrix in _best_searched(fixed, moving, by_headers):
        yield matrix, 0


def _best_searched(fixed: _Pyramid, moving: _Pyramid, by_headers: Array) -> list[Array]:
    """Search for the best shift at each of seven turns, and give the four best transforms."""
    target = coarsened(moving.levels[0], 8.0)
    matcher = Matcher(target.with_data(np.minimum(target.data, 0.7)), margin_mm=96)
    around = lattice([25] * 3, 8.0, -96.0)
    offsets = points_mm(around, np.ones(around.shape, bool))
    centre_mm = fixed.centre_mm[:, None].astype(np.float32)
    found = []
    for turn in (np.zeros(3), *np.eye(3), *-np.eye(3)):
        matrix = np.eye(4)
        matrix[:3, :3] = rotation(np.radians(15) * turn) @ by_headers[:3, :3]
        sources = apply_affine(np.linalg.inv(matrix), offsets) + centre_mm
        sampler = Sampler(fixed.levels[0].grid, sources)
        values = np.minimum(sampler(fixed.levels[0].data), 0.7)[sampler.inside]
        score, place_mm = matcher.best(offsets[:, sampler.inside], values)
        matrix[:3, 3] = place_mm - matrix[:3, :3] @ fixed.centre_mm
        found.append((score, matrix))
    found.sort(key=lambda pair: -pair[0])
    return [matrix for _, matrix in found[:4]]
