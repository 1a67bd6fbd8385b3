"""Where in a scan lesions may lie, and what lies near each such voxel."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.axis_aligned import lattice, local_mean, regrid
from bidsgate.imaging.intensity import as_magnitude, find_background
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.imaging.resample import resample_like
from bidsgate.parallel import thread_map, together
from bidsgate.results.injection import Intensities, Location
from bidsgate.transforms.lesions.render import SOFT_MM, has_signal

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

# The bits of `PlacementMap.zones`. A location is decided at 3 mm. Lesions are aimed within 2 mm
# (BY) or beyond 5 mm (NEAR), so that a millimetre's error in the anatomy does not change it.
BLOCKED, BY_VENTRICLE, NEAR_VENTRICLE, BY_CORTEX, NEAR_CORTEX = 1, 2, 4, 8, 16
CROWDED = 32  # near a lesion that was placed before
BELOW = 64  # in or beside the brainstem or the cerebellum
WIDER = 2  # the factor from a BY to its NEAR
_LOCATION_MM = 3
# A scan's own faint lesions cannot be told from noise, so the darkest tissue with room is used.
# These zones hold what is brighter than white matter on FLAIR by a share, with a wide margin
# (3 mm) or a narrow one (1 mm).
_DOUBTS = {128: (0.11, True), 256: (0.14, True), 512: (0.11, False), 1024: (0.135, False)}
_FAINT, _CLEAR = 0.16, 0.3  # the shares beyond which tissue is never used
_SCATTER = 2_654_435_761  # 2³² over the golden ratio, and odd, so that it can be undone
_CENTRES = 50_000  # about as many are kept to choose from
_MOST_OF_IT = 0.9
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
    """An even sample of the voxels that are not blocked, `scattered`."""
    cautions: tuple[int, ...]
    """The zones to keep out of besides, from the first attempt at a lesion to the last."""
    intensities: Intensities
    covered: dict[str, float]
    """The share of the free white matter that each image shows."""
    bottom_mm: float
    top_mm: float

    @property
    def grid(self) -> Grid:
        return self.anatomy.grid

    @property
    def allowed(self) -> Image:
        """Where lesions may lie."""
        return Image(self.zones & BLOCKED == 0, self.grid)

    @property
    def notes(self) -> Iterator[str]:
        """On the images that cover only part of the white matter."""
        for modality, share in self.covered.items():
            confines = modality in (self.scan.truth_channel, self.scan.anatomy_channel)
            where = "lie in that part" if confines else "lie anywhere, and it shows those within it"
            if share < _MOST_OF_IT:
                yield f"The {modality} covers {share:.0%} of the white matter. Lesions {where}."

    def positions_mm(self, indices: Array) -> Array:
        return _positions_mm(self.grid, indices)

    def location(self, centre: int, body: Array) -> Location | None:
        """That of a lesion, from the voxel of its centre and those that it holds."""
        if not self.anatomy.has_locations:
            return None
        if flat(self.zones)[centre] & BELOW:
            return "infratentorial"
        steps = np.array(list(product(range(-_LOCATION_MM, _LOCATION_MM + 1), repeat=3)))
        ball = steps[(steps**2).sum(axis=1) <= _LOCATION_MM**2] @ strides(self.grid.shape)
        near = body[flat(self.zones)[body] & (NEAR_VENTRICLE | NEAR_CORTEX) > 0]
        around = near[:, None] + ball
        if flat(self.anatomy.ventricles.data)[around].any():
            return "periventricular"
        return "juxtacortical" if flat(self.anatomy.cortex.data)[around].any() else "deep"


def build_placement_map(
    scan: Scan, anatomy: Anatomy, existing: Image | None = None, place_in: Image | None = None
) -> PlacementMap:
    """Find the white matter that is free for lesions, within view of the T1w and the FLAIR.

    Parameters
    ----------
    existing
        A mask of the scan's own lesions. Without one, tissue that is bright on FLAIR is avoided.
    place_in
        A mask that confines lesions.
    """
    grid, intensities = anatomy.grid, _intensities(scan, anatomy)
    free = np.zeros(grid.shape, bool, order="F")
    inner = (slice(_BORDER, -_BORDER),) * 3
    # Deep enough that the soft edge, and the thickest voxel that it touches, stay in the brain.
    voxel_mm = max(np.linalg.norm(image.grid.spacing_mm) for image in scan.images.values())
    deep = anatomy.depth_mm.data[inner] > SOFT_MM + voxel_mm / 2 + _BRAIN_ERROR_MM
    np.logical_and(anatomy.white_matter.data[inner], deep, out=free[inner])
    doubts: dict[int, Array] = {}
    if existing is not None:
        marked = _positions_mm(existing.grid, np.flatnonzero(flat(existing.data)))
        free &= ~dilate(resample_like(existing, grid).data | holding(grid, marked).data, 3)
    elif "FLAIR" in scan.images:
        doubts = _bright_tissue(scan.images["FLAIR"], anatomy)
        free &= ~doubts.pop(BLOCKED)
    if place_in is not None:
        free &= resample_like(place_in, grid).data
    covered, sample_mm = {}, _positions_mm(grid, scattered(free, 10_000))
    for modality, image in scan.images.items():
        inside = image.grid.to_voxels(sample_mm).round()
        inside = ((inside > 1) & (inside < np.array(image.grid.shape) - 2)).all(axis=1)
        shown = inside & has_signal(image.at(sample_mm), modality, intensities)
        covered[modality] = float(shown.mean()) if shown.size else 1.0
        if modality in (scan.truth_channel, scan.anatomy_channel) and not shown.all():
            view = image.with_data(has_signal(image.data, modality, intensities))
            free &= erode(resample_like(view, grid).data, SOFT_MM + image.grid.spacing_mm.max())

    masks = doubts | {BLOCKED: ~free}
    if anatomy.has_locations:
        cortex = anatomy.cortex.data  # first, or each thread might classify the tissues
        for some in together(
            lambda: _beside(anatomy.ventricles.data, BY_VENTRICLE),
            lambda: _beside(cortex, BY_CORTEX),
            lambda: {BELOW: anatomy.infratentorial.data | dilate(anatomy.brainstem.data, 2)},
        ):
            masks |= some
    zones = np.zeros(grid.shape, np.uint16, order="F")
    for bit, mask in masks.items():
        zones |= mask * np.uint16(bit)
    cautions = (*(bit | CROWDED for bit in doubts or [0]), 0)
    centres = scattered(free, _CENTRES)
    return PlacementMap(
        scan, anatomy, zones, centres, cautions, intensities, covered, *_extent_mm(anatomy)
    )


def flat(data: Array) -> Array:
    return data.ravel(order="F")


def strides(shape: tuple[int, ...]) -> Array:
    return np.array([1, shape[0], shape[0] * shape[1]])


def scattered(mask: Array, about: int) -> Array:
    """Some of a mask's voxels, from `about` to twice as many, in an order that jumps all over.

    A voxel's rank depends on its index alone. So when rounding moves a few voxels in or out of a
    mask, as another processor or axis order may, the same lesions are still drawn.
    """
    ranks = np.flatnonzero(flat(mask)).astype(np.uint32) * np.uint32(_SCATTER)
    if len(ranks) > 2 * about:
        ranks = ranks[ranks < 2**32 >> (len(ranks) // about).bit_length() - 1]
    return (np.sort(ranks) * np.uint32(pow(_SCATTER, -1, 2**32))).astype(np.intp)


def from_random_start(voxels: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` of some `scattered` voxels, from a random rank on and round the end."""
    start = 0
    if len(voxels):
        ranks = 1 << (_rank(voxels[-1])).bit_length()
        start = bisect(voxels, rng.random() * ranks, key=_rank)
    rest = voxels[start : start + count]
    return np.concatenate([rest, voxels[: min(start, count - len(rest))]])


def holding(grid: Grid, points_mm: Array) -> Image:
    """The mask of the voxels that hold any of these points (N×3)."""
    mask = np.zeros(grid.shape, bool, order="F")
    voxels = np.rint(grid.to_voxels(points_mm)).astype(int)
    mask[tuple(voxels[((voxels >= 0) & (voxels < grid.shape)).all(axis=1)].T)] = True
    return Image(mask, grid)


def _beside(structure: Array, by: int) -> dict[int, Array]:
    """A structure's zones BY and NEAR."""
    close = dilate(structure, 2)
    return {by: close, by * WIDER: dilate(dilate(close, 2), 1)}


def _rank(voxel: int) -> int:
    return int(voxel) * _SCATTER % 2**32


def _positions_mm(grid: Grid, indices: Array) -> Array:
    return grid.to_world(np.transpose(np.unravel_index(indices, grid.shape, order="F")))


def _intensities(scan: Scan, anatomy: Anatomy) -> Intensities:
    levels = {modality: anatomy.white_level(modality) for modality in scan.images}
    fills = {name: find_background(image, name).fill for name, image in scan.images.items()}
    return Intensities(
        white_matter_medians={name: zero + level for name, (zero, level) in levels.items()},
        zeros={name: zero for name, (zero, _) in levels.items()},
        fills={name: fill for name, fill in fills.items() if fill is not None},
    )


def _bright_tissue(flair: Image, anatomy: Anatomy) -> dict[int, Array]:
    """What may be a lesion of the scan's own, with a margin, by zone."""
    fine = lattice(anatomy.grid.shape, 1.0)
    values = resample_like(as_magnitude(flair, "FLAIR").canonical(), anatomy.grid, "linear").data
    white = anatomy.white_matter.data & (values > 0)
    if not white.any():
        return {BLOCKED: ~white}
    smooth = regrid(Image(values, fine), fine, _NOISE_SIGMA_MM)
    sample = scattered(white, 40_000)
    level = usual = np.median(flat(smooth.data)[sample])
    # Twice: the second time, lesions no longer raise the level that they are compared with.
    sparse = (slice(None, None, 2),) * 3
    some = smooth.crop(sparse)
    for brightest in (1.35, 1.15):
        level = local_mean(some, white[sparse] & (some.data < brightest * level), 20.0, usual).data
    level = regrid(some.with_data(level), fine).data
    # Noise is judged from the dark side, which lesions do not reach. The shares suit 7 % or less.
    ratios = flat(smooth.data)[sample] / flat(level)[sample]
    scale = max(np.subtract(*np.percentile(ratios, [50, 16])) / 0.07, 1)
    # Smoothed again with a floor, or the dark ventricles would hide the lesions that line them.
    floored = Image(np.maximum(values / level, 0.9), fine)
    excess = (regrid(floored, fine, _NOISE_SIGMA_MM).data - 1) / np.float32(scale)
    clear = dilate(excess > _CLEAR, 2)
    # Cortex is as bright as a faint lesion, so faint tissue counts only amid white matter.
    beside = anatomy.ventricles.data if anatomy.has_locations else False
    excess *= erode(dilate(white | beside, 2), 2)
    if anatomy.has_locations:
        # Healthy white matter is twice as uneven here: the pons is brighter than the cerebellum's.
        np.divide(excess, 2, out=excess, where=anatomy.infratentorial.data)

    def doubted(share: float, wide: bool) -> Array:
        bright = excess > share
        return dilate(dilate(bright, 1) | clear, 2) if wide else dilate(bright | clear, 1)

    zones = thread_map(lambda doubt: doubted(*doubt), _DOUBTS.values())
    return {BLOCKED: clear | dilate(excess > _FAINT, 1), **dict(zip(_DOUBTS, zones, strict=True))}


def _extent_mm(anatomy: Anatomy) -> tuple[float, float]:
    """The lowest and the highest point of the brain, along the world's vertical."""
    sparse = anatomy.depth_mm.crop((slice(None, None, 3), slice(None, None, 3), slice(None)))
    heights = sparse.grid.to_world(np.argwhere((sparse.data > 0) & (sparse.data < 3)))[:, 2]
    return float(heights.min()), float(heights.max())
