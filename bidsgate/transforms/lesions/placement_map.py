"""Where in a scan lesions may lie, and what lies near each such voxel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.imaging.resample import resample_like
from bidsgate.parallel import together
from bidsgate.results.injection import Location
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import flat, voxel_means
from bidsgate.transforms.host.locations import INFRATENTORIAL, location_of
from bidsgate.transforms.host.painting import has_signal
from bidsgate.transforms.lesions.own_lesion_zones import own_lesion_zones
from bidsgate.transforms.lesions.render import SOFT_MM
from bidsgate.transforms.lesions.voxel_indices import mask_of_points, scattered, voxel_positions_mm

# The bits of `PlacementMap.zones`. A location is decided at 3 mm. Lesions are aimed within 2 mm
# (BY) or beyond 5 mm (NEAR), so that a millimetre's error in the anatomy does not change it.
BLOCKED, BY_VENTRICLE, NEAR_VENTRICLE, BY_CORTEX, NEAR_CORTEX = 1, 2, 4, 8, 16
CROWDED = 32  # near a lesion that was placed before
BELOW = 64  # in or beside the brainstem or the cerebellum
# The bits from 128 on are those of `own_lesion_zones`.
WIDER = 2  # the factor from a BY to its NEAR
_MASK_MARGIN_MM = 3  # from lesions whose outline is known
_CENTRES = 50_000  # about as many are kept to choose from
_FULL_COVERAGE = 0.9  # an image that shows less of the white matter gets a note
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
        return Image((self.zones & BLOCKED) == 0, self.grid)

    @property
    def notes(self) -> Iterator[str]:
        """On the images that cover only part of the white matter."""
        for name, share in self.covered.items():
            if share >= _FULL_COVERAGE:
                continue
            coverage = f"The {name} covers {share:.0%} of the white matter."
            if confines_lesions(self.host.scan, name):
                yield f"{coverage} Lesions lie in that part."
            else:
                yield f"{coverage} Lesions lie anywhere, and it shows those within it."

    def positions_mm(self, indices: Array) -> Array:
        return voxel_positions_mm(self.grid, indices)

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
        own, doubts = own_lesion_zones(host)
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
    cautions = [CROWDED]
    if doubts:
        cautions = [bit | CROWDED for bit in doubts]
    centres = scattered(free, _CENTRES)
    return PlacementMap(host, zones, centres, (*cautions, 0), covered, *_extent_mm(host))


def confines_lesions(scan: Scan, name: str) -> bool:
    """Whether every lesion must show in this channel."""
    return name in (scan.truth_channel, scan.anatomy_channel)


def _beside(structure: Array, by: int) -> dict[int, Array]:
    """A structure's zones BY and NEAR."""
    close = dilate(structure, 2)
    return {by: close, by * WIDER: dilate(dilate(close, 2), 1)}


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
    specks = mask_of_points(grid, voxel_positions_mm(mask.grid, np.flatnonzero(flat(mask.data))))
    return dilate(covered | specks.data, _MASK_MARGIN_MM)


def _coverage(host: Host, free: Array) -> tuple[dict[str, float], list[Array]]:
    """The share of the free white matter that each image shows.

    Also the masks of what is well in view, for those that confine lesions and show only a part.
    """
    sample_mm = voxel_positions_mm(host.grid, scattered(free, 10_000))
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
