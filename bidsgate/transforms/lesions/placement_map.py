"""Where in a scan lesions may lie, and what lies near each such voxel."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.imaging.resample import resample_like
from bidsgate.parallel import thread_map, together
from bidsgate.results.injection import Location
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.contrasts import showing_in
from bidsgate.transforms.host.fields import flat, voxel_means
from bidsgate.transforms.host.locations import INFRATENTORIAL, location_of
from bidsgate.transforms.host.painting import has_signal
from bidsgate.transforms.lesions.render import SOFT_MM

# The bits of `PlacementMap.zones`. A location is decided at 3 mm. Lesions are aimed within 2 mm
# (BY) or beyond 5 mm (NEAR), so that a millimetre's error in the anatomy does not change it.
BLOCKED, BY_VENTRICLE, NEAR_VENTRICLE, BY_CORTEX, NEAR_CORTEX = 1, 2, 4, 8, 16
CROWDED = 32  # near a lesion that was placed before
BELOW = 64  # in or beside the brainstem or the cerebellum
WIDER = 2  # the factor from a BY to its NEAR
# A scan's own faintest lesions cannot be told from noise, so the darkest tissue with room is used.
# These zones hold what is brighter than white matter on FLAIR (without one, darker on T1w) by a
# share, with a wide margin (3 mm) or a narrow one (1 mm).
_DOUBTS = {128: (0.11, True), 256: (0.14, True), 512: (0.11, False), 1024: (0.135, False)}
# A lesion shows about half as strongly on a T1w, and a large one is not taken for white matter. So
# with a T1w alone each zone also holds what is darker by a share, with a margin in mm, wherever the
# template expects white matter.
_T1W_DOUBTS = {128: (0.06, 2), 256: (0.08, 2), 512: (0.08, 1), 1024: (0.11, 1)}
_TEMPLATE_WHITE = 0.8  # the least chance
_TOO_BRIGHT = 0.16  # the share beyond which tissue is never used
_USUAL_NOISE = 0.07  # the shares suit this much noise or less, and grow with more
_SURE_MARGIN_MM = 2  # from those that were found and are likelier than not; 1 mm from the others
_MASK_MARGIN_MM = 3  # from lesions whose outline is known
_SCATTER = 2_654_435_761  # 2³² over the golden ratio, and odd, so that it can be undone
_CENTRES = 50_000  # about as many are kept to choose from
_MOST_OF_IT = 0.9
_BORDER = 5  # voxels kept clear, so that no step between flat indices wraps round the array
_BRAIN_ERROR_MM = 1.5  # by which the estimate of the brain's edge may lie too far out


@dataclass(frozen=True)
class PlacementMap:
    """The survey of a scan as placement needs it, on the host's 1 mm grid.

    Voxels are named by their index in Fortran order.
    """

    host: Host
    zones: Array
    free: Array
    """An even sample of the voxels that are not blocked, `scattered`."""
    cautions: tuple[int, ...]
    """The zones to keep out of besides, from the first attempt at a lesion to the last."""
    covered: dict[str, float]
    """The share of the free white matter that each image shows."""
    bottom_mm: float
    top_mm: float

    @property
    def grid(self) -> Grid:
        return self.host.grid

    @property
    def allowed(self) -> Image:
        """Where lesions may lie."""
        return Image(self.zones & BLOCKED == 0, self.grid)

    @property
    def notes(self) -> Iterator[str]:
        """On the images that cover only part of the white matter."""
        for name, share in self.covered.items():
            if share >= _MOST_OF_IT:
                continue
            coverage = f"The {name} covers {share:.0%} of the white matter."
            if confines_lesions(self.host.scan, name):
                yield f"{coverage} Lesions lie in that part."
            else:
                yield f"{coverage} Lesions lie anywhere, and it shows those within it."

    def positions_mm(self, indices: Array) -> Array:
        return _positions_mm(self.grid, indices)

    def location(self, body: Array) -> Location | None:
        """That of a lesion that holds these voxels."""
        if not self.host.anatomy.has_locations:
            return None
        return location_of(flat(self.host.locations)[body])


def build_placement_map(
    host: Host, place_in: Image | None = None, keep_off: Image | None = None
) -> PlacementMap:
    """Find the white matter that is free for lesions, within view of the T1w and the FLAIR.

    Parameters
    ----------
    place_in
        A mask that confines lesions.
    keep_off
        A mask that they keep away from, as they do from the scan's own lesions.
    """
    free = _deep_white_matter(host)
    doubts: dict[int, Array] = {}
    if host.lesion_mask is None:
        own, doubts = _own_lesion_zones(host)
        free &= ~own
    for mask in (host.lesion_mask, keep_off):
        if mask is not None:
            free &= ~_with_margin(mask, host.grid)
    if place_in is not None:
        free &= resample_like(place_in, host.grid).data
    covered, in_view = _coverage(host, free)
    for view in in_view:
        free &= view

    zones = np.zeros(host.grid.shape, np.uint16, order="F")
    for bit, zone in {BLOCKED: ~free, **doubts, **_anatomical_zones(host)}.items():
        zones |= zone * np.uint16(bit)
    cautions = [bit | CROWDED for bit in doubts] or [CROWDED]
    centres = scattered(free, _CENTRES)
    return PlacementMap(host, zones, centres, (*cautions, 0), covered, *_extent_mm(host))


def confines_lesions(scan: Scan, name: str) -> bool:
    """Whether every lesion must show in this channel."""
    return name in (scan.truth_channel, scan.anatomy_channel)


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


def _deep_white_matter(host: Host) -> Array:
    """Deep enough that the soft edge, and the thickest voxel that it touches, stay in the brain."""
    voxel_mm = max(np.linalg.norm(image.grid.spacing_mm) for image in host.scan.images.values())
    deep = host.anatomy.depth_mm.data > SOFT_MM + voxel_mm / 2 + _BRAIN_ERROR_MM
    white = np.zeros(host.grid.shape, bool, order="F")
    inner = (slice(_BORDER, -_BORDER),) * 3
    white[inner] = (host.anatomy.white_matter.data & deep & ~host.fluid)[inner]
    return white


def _with_margin(mask: Image, grid: Grid) -> Array:
    # Not by nearest neighbours, whose ties depend on the axis order.
    covered = voxel_means(mask, grid) > 0.3
    # That alone would lose the specks of a mask with finer voxels.
    specks = holding(grid, _positions_mm(mask.grid, np.flatnonzero(flat(mask.data))))
    return dilate(covered | specks.data, _MASK_MARGIN_MM)


def _own_lesion_zones(host: Host) -> tuple[Array, dict[int, Array]]:
    """What is never used for fear of the scan's own lesions, and the zones of `_DOUBTS`."""
    own = host.own
    sure = dilate(own.chances > 0.5, _SURE_MARGIN_MM)
    excess = _excess_over_noise(host)
    brightness = excess * _amid_white_matter(host)

    def doubted(share: float, wide: bool) -> Array:
        bright = brightness > share
        if wide:
            return dilate(dilate(bright, 1) | sure, 2)
        return dilate(bright | sure, 1)

    zones = thread_map(lambda doubt: doubted(*doubt), _DOUBTS.values())
    doubts = dict(zip(_DOUBTS, zones, strict=True))
    if host.scan.truth_channel != "FLAIR":
        darkness = excess * (host.likely_white + host.likely_ventricles > _TEMPLATE_WHITE)
        for bit, (share, margin_mm) in _T1W_DOUBTS.items():
            doubts[bit] |= dilate(darkness > share, margin_mm)
    never = sure | dilate(own.mask | (brightness > _TOO_BRIGHT), 1)
    return never, doubts


def _excess_over_noise(host: Host) -> Array:
    """The host's excess, scaled down where white matter is noisy or uneven."""
    anatomy = host.anatomy
    white = anatomy.white_matter.data & (host.relative > 0)
    # Noise is judged from the side that lesions do not reach.
    sign = showing_in(host.scan, host.scan.truth_channel).sign
    sample = sign * flat(host.smoothed)[scattered(white, 40_000)]
    noise = np.subtract(*np.percentile(sample, [50, 16])) if sample.size else 0.0
    brightness = host.excess / np.float32(max(noise / _USUAL_NOISE, 1))
    if anatomy.has_locations:
        # Healthy white matter is twice as uneven here: the pons is brighter than the cerebellum's.
        np.divide(brightness, 2, out=brightness, where=anatomy.infratentorial.data)
    return brightness


def _amid_white_matter(host: Host) -> Array:
    """Cortex looks like a faint lesion, so it must be left out. On a T1w, its edge must be too."""
    white = host.anatomy.white_matter.data & (host.relative > 0)
    if host.anatomy.has_locations:
        white |= host.ventricles
    edge_mm = 0 if host.scan.truth_channel == "FLAIR" else 2
    return erode(dilate(white, 2), 2 + edge_mm)


def _coverage(host: Host, free: Array) -> tuple[dict[str, float], list[Array]]:
    """The share of the free white matter that each image shows.

    Also the masks of what is well in view, for those that confine lesions and show only a part.
    """
    sample_mm = _positions_mm(host.grid, scattered(free, 10_000))
    covered, in_view = {}, []
    for name, image in host.scan.images.items():
        voxels = image.grid.to_voxels(sample_mm).round()
        inside = ((voxels > 1) & (voxels < np.array(image.grid.shape) - 2)).all(axis=1)
        shown = inside & has_signal(image.at(sample_mm), name, host.intensities)
        covered[name] = float(shown.mean()) if shown.size else 1.0
        if confines_lesions(host.scan, name) and not shown.all():
            view = image.with_data(has_signal(image.data, name, host.intensities))
            margin_mm = SOFT_MM + image.grid.spacing_mm.max()
            in_view.append(erode(resample_like(view, host.grid).data, margin_mm))
    return covered, in_view


def _anatomical_zones(host: Host) -> dict[int, Array]:
    if not host.anatomy.has_locations:
        return {}
    # Asked for first, or each thread would compute what they rest on.
    ventricles, cortex = host.ventricles, host.cortex
    by_ventricle, by_cortex, below = together(
        lambda: _beside(ventricles, BY_VENTRICLE),
        lambda: _beside(cortex, BY_CORTEX),
        lambda: {BELOW: host.locations == INFRATENTORIAL},
    )
    return by_ventricle | by_cortex | below


def _extent_mm(host: Host) -> tuple[float, float]:
    """The lowest and the highest point of the brain, along the world's vertical."""
    sparse = host.anatomy.depth_mm.crop((slice(None, None, 3), slice(None, None, 3), slice(None)))
    heights = sparse.grid.to_world(np.argwhere((sparse.data > 0) & (sparse.data < 3)))[:, 2]
    return float(heights.min()), float(heights.max())
