"""The brain's edge against the skull, and whether an estimate looks like a brain there.

From the cortex outward, a T1w or a FLAIR falls into a valley of fluid and bone, and rises again
into marrow and scalp. The template has an adult's fluid around it, which a child lacks, so the
valley is looked for in the scan itself.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging.axis_aligned import Regridder, Sampler, lattice, points_mm, scalped
from bidsgate.imaging.filters import masked_mean
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image

_USUAL_EDGE_MM = -2.0  # a brain mask takes in some fluid beyond the template's edge
_BONE_MM = 1.2  # from the bottom of the valley to the inside of the skull
_DEPTHS_MM = np.arange(-6, 13)  # of a profile; the valley is looked for in the first `_SEARCHED`
_SEARCHED = 12
_SCALP_MM = 5.0  # the outer layer of a mask, in which scalp is looked for
_CELL = 4  # voxels along each side of the cells that have a profile each
# In units of the brain's usual intensity.
_TISSUE = 0.5
_DARK = 0.55
_STEP = 0.15  # a rise or fall that is anatomy, not noise
_BEYOND = 0.25  # by which scalp is brighter than any way that leads to it from the brain

# Sound fits have at least 0.8 and 0.3, and at most 0.04.
LEAST_TISSUE, LEAST_RIM, MOST_SCALP = 0.65, 0.15, 0.15


@dataclass(frozen=True)
class Edge:
    """The depth inside the brain mask (negative outside), and three shares that judge it."""

    depth_mm: Image
    tissue: float  # of the mask, that is as bright as tissue
    rim: float  # of its surface, that has fluid or bone just outside
    scalp: float  # of its surface, that has a valley inside with something brighter beyond

    @property
    def fault(self) -> str | None:
        """Why this cannot be a brain, if so."""
        if self.tissue < LEAST_TISSUE:
            return f"only {self.tissue:.0%} of the best fit is tissue"
        if self.scalp > MOST_SCALP:
            return f"the best fit takes in skull or scalp along {self.scalp:.0%} of its edge"
        if self.rim < LEAST_RIM:
            return f"only {self.rim:.0%} of the best fit's edge meets fluid or bone"
        return None


def find_edge(image: Image, depth: Image) -> Edge:
    """Draw the warped template's edge back to the skull, in a bias-corrected 2 mm image."""
    grid = depth.grid
    cells = lattice(np.array(grid.shape) // _CELL + 1, 2.0 * _CELL, grid.affine[:3, 3] + _CELL - 1)
    profiles, area = _profiles(image, depth, cells)
    depths_mm = _DEPTHS_MM[:, None, None, None].astype(np.float32)

    # A soft minimum. The slope settles a flat valley at its outer end.
    heights = (profiles + np.float32(0.01) * depths_mm)[:_SEARCHED]
    weights = np.maximum(1 - (heights - heights.min(axis=0)) / np.float32(0.06), 0) ** 2
    valley_mm = (weights * depths_mm[:_SEARCHED]).sum(axis=0) / weights.sum(axis=0)
    edge_mm = np.maximum(valley_mm + np.float32(_BONE_MM), np.float32(_USUAL_EDGE_MM))
    smooth_mm = masked_mean(Regridder(cells, cells, 5.0), edge_mm, area, _USUAL_EDGE_MM)
    inside_mm = depth.data - Regridder(cells, grid)(smooth_mm)

    within = depths_mm > smooth_mm
    # The brightest at the edge, on the way out from each depth; and the brightest on the way in.
    outward = np.maximum.accumulate(profiles * (within & (depths_mm < smooth_mm + _SCALP_MM)))
    inward = np.maximum.accumulate(profiles[::-1])[::-1]
    has_scalp = (np.minimum(outward, inward) - profiles).max(axis=0) > _STEP
    has_rim = np.where(within, np.inf, profiles).min(axis=0) < _DARK * inward[_SEARCHED]
    if area[profiles[0] < _STEP].sum() > 0.9 * area.sum():
        has_scalp[:] = False  # a stripped scan has none, however wide its sulci
    sparse = depth.with_data(inside_mm > 0).crop((slice(None, None, 2),) * 3)
    sampler = Sampler(image.grid, points_mm(sparse.grid, sparse.data))
    tissue = sampler(image.data)[sampler.inside] > _TISSUE
    total = max(area.sum(dtype=float), 1)
    return Edge(
        depth.with_data(inside_mm),
        np.count_nonzero(tissue) / max(tissue.size, 1),
        float(area[has_rim].sum() / total),
        float(area[has_scalp].sum() / total),
    )


def _profiles(image: Image, depth: Image, cells: Grid) -> tuple[Array, Array]:
    """The mean intensity at each depth near each cell, and the cell's voxels on the edge."""
    shell = np.abs(depth.data - _DEPTHS_MM.mean().astype(np.float32)) < len(_DEPTHS_MM) / 2
    sampler = Sampler(image.grid, points_mm(depth.grid, shell))
    layer = np.rint(depth.data[shell]).astype(int) - _DEPTHS_MM[0]
    shape = (len(_DEPTHS_MM), *cells.shape)
    places = np.ravel_multi_index((layer, *(i // _CELL for i in np.nonzero(shell))), shape, "clip")
    sums, counts = (
        np.bincount(places, weights, len(_DEPTHS_MM) * cells.size).reshape(shape)
        for weights in (sampler(image.data) * sampler.inside, sampler.inside)
    )
    blur = Regridder(cells, cells, 6.0)
    means = (sums / np.maximum(counts, 1)).astype(np.float32)
    profiles = [masked_mean(blur, *each, default=1.0) for each in zip(means, counts, strict=True)]
    return np.array(profiles), counts[np.abs(_DEPTHS_MM) <= 1].sum(axis=0)


def peeled(image: Image) -> Image:
    """A bias-corrected 2 mm image less what lies beyond a valley from its bulk: the scalp.

    This is five steps of a grey-scale reconstruction by dilation from the image's opening.
    """
    reached = scalped(image).data
    for _ in range(5):
        before = reached.copy(order="F")
        for axis in range(3):
            target, source = np.moveaxis(reached, axis, 0), np.moveaxis(before, axis, 0)
            np.maximum(target[1:], source[:-1], out=target[1:])
            np.maximum(target[:-1], source[1:], out=target[:-1])
        np.minimum(reached, image.data, out=reached)
    return image.with_data(image.data * (image.data - reached < _BEYOND))
