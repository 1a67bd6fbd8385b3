"""Where in a scan lesions may lie, and what lies near each such voxel."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import lattice, regrid, respaced
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.results.injection import Location
from bidsgate.transforms.lesions.render import SOFT_MM

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

# The bits of `Ground.zones`. A location is decided at 3 mm. Lesions are aimed within 2 mm (BY) or
# beyond 5 mm (NEAR), so that a millimetre's error in the anatomy does not change it.
BLOCKED, BY_VENTRICLE, NEAR_VENTRICLE, BY_CORTEX, NEAR_CORTEX = 1, 2, 4, 8, 16
CROWDED = 32  # near a lesion that was placed before
WIDER = 2  # the factor from a BY to its NEAR
LOCATION_MM = 3
# A scan's own faint lesions cannot be told from noise, so the darkest tissue with room is used.
# These zones hold what is brighter than white matter on FLAIR by a share, with a wide margin
# (3 mm) or a narrow one (1 mm).
_DOUBTS = {64: (0.11, True), 128: (0.14, True), 256: (0.11, False), 512: (0.135, False)}
_FAINT, _CLEAR = 0.16, 0.3  # the shares beyond which tissue is never used
_SCATTER = 2_654_435_761  # 2³² over the golden ratio, and odd, so that it can be undone
_NOISE_SIGMA_MM = 0.6
_BORDER = 5  # voxels kept clear, so that no step between flat indices wraps round the array
_BRAIN_ERROR_MM = 1.5  # by which the estimate of the brain's edge may lie too far out


@dataclass(frozen=True)
class PlacementMap:
    """A scan's anatomy as placement needs it, on the anatomy's 1 mm grid.

    Voxels are named by their index in Fortran order.
    """

    scan: Scan
    anatomy: Anatomy
    zones: Array
    free: Array
    """The voxels that are not blocked, `scattered`."""
    cautions: tuple[int, ...]
    """The zones to keep out of besides, from the first attempt at a lesion to the last."""
    white_matter_medians: dict[str, float]
    bottom_mm: float
    top_mm: float

    @property
    def grid(self) -> Grid:
        return self.anatomy.grid

    @property
    def allowed(self) -> Image:
        """Where lesions may lie."""
        return Image(self.zones & BLOCKED == 0, self.grid)

    def positions_mm(self, indices: Array) -> Array:
        return _positions_mm(self.grid, indices)

    def location(self, centre: int, body: Array) -> Location | None:
        """That of a lesion, from the voxel of its centre and those that it holds."""
        if not self.anatomy.has_locations:
            return None
        if flat(self.anatomy.infratentorial.data)[centre]:
            return "infratentorial"
        around = body[:, None] + ball(LOCATION_MM, self.grid.shape)
        if flat(self.anatomy.ventricles.data)[around].any():
            return "periventricular"
        return "juxtacortical" if flat(self.anatomy.cortex.data)[around].any() else "deep"


def build_placement_map(
    scan: Scan, anatomy: Anatomy, existing: Image | None = None, place_in: Image | None = None
) -> PlacementMap:
    """Find the white matter that is free for lesions.

    Parameters
    ----------
    existing
        A mask of the scan's own lesions. Without one, tissue that is bright on FLAIR is avoided.
    place_in
        A mask that confines lesions.
    """
    grid = anatomy.grid
    white = np.asfortranarray(anatomy.white_matter.data)
    free = np.zeros(grid.shape, bool, order="F")
    inner = (slice(_BORDER, -_BORDER),) * 3
    # Deep enough that the soft edge, and the thickest voxel that it touches, stay in the brain.
    voxel_mm = max(np.linalg.norm(image.grid.spacing_mm) for image in scan.images.values())
    deep = anatomy.depth_mm.data[inner] > SOFT_MM + voxel_mm / 2 + _BRAIN_ERROR_MM
    np.logical_and(white[inner], deep, out=free[inner])
    doubts: dict[int, Array] = {}
    if existing is not None:
        free &= ~grown(grown(_covered_by(existing, grid), 2), 1)
    elif "FLAIR" in scan.images:
        doubts = _bright_tissue(scan.images["FLAIR"], anatomy)
        free &= ~doubts.pop(BLOCKED)
    medians = _white_matter_medians(scan, grid, free if free.any() else white)
    if place_in is not None:
        free &= resample_like(place_in, grid).data

    zones: Array = (~free).astype(np.uint16 if doubts else np.uint8)
    for bit, mask in doubts.items():
        zones |= mask * np.uint16(bit)
    if anatomy.has_locations:
        for structure, by, near in (
            (anatomy.ventricles, BY_VENTRICLE, NEAR_VENTRICLE),
            (anatomy.cortex, BY_CORTEX, NEAR_CORTEX),
        ):
            close = grown(structure.data, 2)
            zones |= close.view(np.uint8) * np.uint8(by)
            zones |= grown(grown(close, 2), 1).view(np.uint8) * np.uint8(near)
    voxels = scattered(free)
    cautions = (*(bit | CROWDED for bit in doubts or [0]), 0)
    return PlacementMap(scan, anatomy, zones, voxels, cautions, medians, *_extent_mm(anatomy))


def flat(data: Array) -> Array:
    return data.ravel(order="F")


def scattered(mask: Array, about: int | None = None) -> Array:
    """A mask's voxels, or `about` so many of them, in an order that jumps all over the grid.

    A voxel's rank depends on its index alone. So when rounding moves a few voxels in or out of a
    mask, as another processor or axis order may, the same lesions are still drawn.
    """
    ranks = np.sort(np.flatnonzero(flat(mask)).astype(np.uint32) * np.uint32(_SCATTER))
    if about and len(ranks) > about:
        ranks = ranks[ranks < 2**32 >> (len(ranks) // about).bit_length() - 1]
    return (ranks * np.uint32(pow(_SCATTER, -1, 2**32))).astype(np.intp)


def from_random_start(voxels: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` of some `scattered` voxels, from a random rank on and round the end."""
    start = bisect(voxels, int(rng.integers(2**32)), key=lambda each: int(each) * _SCATTER % 2**32)
    rest = voxels[start : start + count]
    return np.concatenate([rest, voxels[: min(start, count - len(rest))]])


def strides(shape: tuple[int, ...]) -> Array:
    return np.array([1, shape[0], shape[0] * shape[1]])


def ball(radius: int, shape: tuple[int, ...]) -> Array:
    """The steps, between flat indices, to the voxels within a radius."""
    steps = np.array(list(product(range(-radius, radius + 1), repeat=3)))
    return steps[(steps**2).sum(axis=1) <= radius**2] @ strides(shape)


def grown(mask: Array, radius: int) -> Array:
    """A mask grown by a ball of 1 or 2 voxels. Near a face it also leaks to the opposite one."""

    def spread(target: Array, source: Array, step: int) -> None:
        target[step:] |= source[:-step]
        target[:-step] |= source[step:]

    source = flat(mask)
    result = source.copy()
    for step in strides(mask.shape):
        # The ball of radius 2 is a cube of side 3 with a voxel on each face.
        spread(result, source if radius == 1 else result.copy(), step)
    for step in strides(mask.shape) if radius == 2 else ():
        spread(result, source, 2 * step)
    return result.reshape(mask.shape, order="F")


def boxed(voxels: Array, margin: int) -> tuple[Array, Array]:
    """Voxels (N×3) as a mask in a box of their own, and that box's first corner."""
    corner = voxels.min(axis=0) - margin
    mask = np.zeros(np.ptp(voxels, axis=0) + 2 * margin + 1, bool, order="F")
    mask[tuple((voxels - corner).T)] = True
    return mask, corner


def _positions_mm(grid: Grid, indices: Array) -> Array:
    return grid.to_world(np.transpose(np.unravel_index(indices, grid.shape, order="F")))


def _covered_by(mask: Image, grid: Grid) -> Array:
    """A mask on the grid, without losing the specks that fall between its voxel centres."""
    covered = np.array(resample_like(mask, grid).data, bool, order="F")
    voxels = np.rint(grid.to_voxels(_positions_mm(mask.grid, np.flatnonzero(flat(mask.data)))))
    inside = ((voxels >= 0) & (voxels < grid.shape)).all(axis=1)
    covered[tuple(voxels[inside].astype(int).T)] = True
    return covered


def _bright_tissue(flair: Image, anatomy: Anatomy) -> dict[int, Array]:
    """What may be a lesion of the scan's own, with a margin, by zone."""
    fine = lattice(anatomy.grid.shape, 1.0)
    values = resample(flair.canonical(), anatomy.grid).data
    white = anatomy.white_matter.data & (values > 0)
    if not white.any():
        return {BLOCKED: ~white}
    smooth = regrid(Image(values, fine), fine, _NOISE_SIGMA_MM).data
    sample = scattered(white, 40_000)
    level: Array = np.median(flat(smooth)[sample])
    # Twice: the second time, lesions no longer raise the level that they are compared with.
    for brightest in (1.35, 1.15):
        level = _local_mean(smooth, white & (smooth < brightest * level), fine)
    ratio = smooth / level
    # Noise is judged from the dark side, which lesions do not reach. The shares suit 7 % or less.
    scale = max(np.subtract(*np.percentile(flat(ratio)[sample], [50, 16])) / 0.07, 1)
    # Smoothed again with a floor, or the dark ventricles would hide the lesions that line them.
    floored = Image(np.maximum(values / level, 0.9), fine)
    excess = (regrid(floored, fine, _NOISE_SIGMA_MM).data - 1) / np.float32(scale)
    clear = grown(excess > _CLEAR, 2)
    # Cortex is as bright as a faint lesion, so faint tissue counts only amid white matter.
    beside = anatomy.ventricles.data if anatomy.has_locations else False
    excess *= ~grown(~grown(white | beside, 2), 2)
    if anatomy.has_locations:
        # Healthy white matter is twice as uneven here: the pons is brighter than the cerebellum's.
        excess[anatomy.infratentorial.data] /= 2
    zones = {BLOCKED: clear | grown(excess > _FAINT, 1)}
    for bit, (share, wide) in _DOUBTS.items():
        bright = grown(excess > share, 1)
        zones[bit] = grown(bright | clear, 2) if wide else bright | grown(clear, 1)
    return zones


def _local_mean(values: Array, where: Array, fine: Grid) -> Array:
    """The mean over a mask within about 20 mm, which follows the bias field."""
    coarse = respaced(fine, 8.0)
    total, weight = (
        regrid(Image(data, fine), coarse, 20.0).data for data in (values * where, where)
    )
    overall = total.sum() / weight.sum()
    return regrid(Image((total + 1e-4 * overall) / (weight + 1e-4), coarse), fine).data


def _white_matter_medians(scan: Scan, grid: Grid, white: Array) -> dict[str, float]:
    points = _positions_mm(grid, scattered(white, 20_000))
    medians = {}
    for modality, image in scan.images.items():
        values = image.at(points)
        values = values[values != 0]  # outside its field of view
        if not values.size:
            raise DataError(
                f"the {modality} shows no white matter; check it and any masks, or leave it out "
                "with --bids-filter-file"
            )
        medians[modality] = float(np.median(values))
        if medians[modality] <= 0:
            raise DataError(
                f"the {modality}'s white matter has a median of {medians[modality]:.3g}, and "
                "contrasts are shares of it; give the image before it was normalised"
            )
    return medians


def _extent_mm(anatomy: Anatomy) -> tuple[float, float]:
    """The lowest and the highest point of the brain, along the world's vertical."""
    sparse = anatomy.depth_mm.crop((slice(None, None, 3), slice(None, None, 3), slice(None)))
    heights = sparse.grid.to_world(np.argwhere((sparse.data > 0) & (sparse.data < 3)))[:, 2]
    return float(heights.min()), float(heights.max())
