"""Growing or shrinking a real lesion's shape within white matter, until its truth has a volume."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Box, Grid
from bidsgate.imaging.morphology import label
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import blurred, has_thick_slices

_LEAST_ROOM = 0.3  # of the shape, and of the volume
_SHAPE_SIGMA_MM = 0.7
_GUIDE_WEIGHTS = {0.7: 3.0, 3.0: 0.3}  # against the shape's 1, by the Gaussian's sigma (mm)
_SWELLING_WEIGHT = 0.05
_WALL_WEIGHT, _WALL_SIGMA_MM = 8.0, 1.5
_CRUMB_MM3 = 300


@dataclass(frozen=True, eq=False)
class Outline:
    """One lesion, in a box of the host's grid."""

    box: Box
    mask: Array
    truth_mm3: float
    """About its volume on the image that carries the truth."""


def outlined_share(grid: Grid) -> float:
    """The share of a voxel that a lesion must fill for the voxel to be in its truth.

    On a thick slice a lesion shows long before it fills half, and raters outline what shows.
    """
    return 1 / 3 if has_thick_slices(grid) else 1 / 2


def grown_outline(
    host: Host, free: Array, shape: Array, guide: Array | None, volume_mm3: float
) -> Outline | None:
    """The free voxels that lie most within a shape; None if there is too little room.

    Parameters
    ----------
    shape, guide
        Voxels (N×3) of the host's grid. The guide draws the lesion towards itself, and so gives it
        the confluence of the lesion that it stands for.
    """
    if free[tuple(shape.T)].mean() < _LEAST_ROOM:
        return None
    reach = 4 + int(volume_mm3 ** (1 / 3) / 3)
    both = shape if guide is None else np.vstack([shape, guide])
    start = np.maximum(both.min(axis=0) - reach, 0)
    box = tuple(map(slice, start, both.max(axis=0) + reach + 1))
    room = free[box]

    drawn = _marked(room.shape, shape - start) & room
    score = blurred(drawn, _SHAPE_SIGMA_MM) + _SWELLING_WEIGHT * blurred(drawn, reach / 2)
    if guide is not None:
        drawn = _marked(room.shape, guide - start)
        for sigma_mm, weight in _GUIDE_WEIGHTS.items():
            score += weight * blurred(drawn, sigma_mm)
        # Or the fluid, in which nothing is drawn, would keep the lesion off the ventricles' walls.
        score *= 1 + _WALL_WEIGHT * blurred(host.ventricles[box], _WALL_SIGMA_MM)
    candidates = room & (score > 1e-4)
    order = np.argsort(-score[candidates].round(5), kind="stable")
    voxels = np.argwhere(candidates)[order[: int(3 * volume_mm3) + 60]]

    volumes_mm3 = _truth_volumes_mm3(host, voxels + start)
    # The fewest voxels that come nearest to the volume, and show at all.
    misses = np.where(volumes_mm3 > 0, np.abs(volumes_mm3 - volume_mm3), np.inf)
    count = int(misses.argmin()) + 1
    if volumes_mm3[count - 1] < _LEAST_ROOM * volume_mm3:
        return None
    mask = _without_crumbs(_marked(room.shape, voxels[:count]))
    return Outline(box, mask, float(volumes_mm3[count - 1] * mask.sum() / count))


def _marked(shape: tuple[int, ...], voxels: Array) -> Array:
    mask = np.zeros(shape, bool, order="F")
    mask[tuple(voxels.T)] = True
    return mask


def _truth_volumes_mm3(host: Host, voxels: Array) -> Array:
    """The volume of the truth as each of these voxels is added to a lesion."""
    grid = host.scan.primary.canonical().grid
    if not has_thick_slices(grid):
        return np.arange(1.0, len(voxels) + 1)
    # The image's voxels, with any side that is shorter than 1 mm made that long.
    sides_mm = np.maximum(grid.spacing_mm, 1)
    places = (grid.to_voxels(host.grid.to_world(voxels)) + 0.501) * grid.spacing_mm // sides_mm
    places = (places - places.min(axis=0)).astype(int)
    cells = np.ravel_multi_index(tuple(places.T), places.max(axis=0) + 1)
    by_cell = np.argsort(cells, kind="stable")
    earlier_in_cell = np.arange(len(cells)) - np.searchsorted(cells[by_cell], cells[by_cell])
    needed = math.ceil(outlined_share(grid) * sides_mm.prod() - 1e-3)
    completes_cell = np.zeros(len(cells), bool)
    completes_cell[by_cell] = earlier_in_cell == needed - 1
    return np.cumsum(completes_cell) * sides_mm.prod()


def _without_crumbs(mask: Array) -> Array:
    """Carrying and cutting break crumbs off a lesion, which must not count as lesions."""
    pieces, _ = label(mask, 6)
    sizes = np.bincount(pieces[mask])
    return mask & (sizes >= min(sizes.max() / 2, _CRUMB_MM3))[pieces]
