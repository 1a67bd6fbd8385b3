"""Rendering planned lesions on each image's own grid, and measuring what they became."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Scan
from bidsgate.results.base import Point
from bidsgate.results.injection import (
    InjectedLesion,
    LesionPlan,
    PlannedLesion,
    Rows,
    Site,
)
from bidsgate.transforms.host.painting import Canvas, Painted, distinct_grids
from bidsgate.transforms.lesions.solids import Solid, lattice_points, single

SOFT_MM = 1.0  # the field falls from 1 to 0 over this much either side of the surface
_SAMPLE_MM = 0.6  # at most, between quadrature points; a voxel's mean is then right to about 0.01


@dataclass(frozen=True)
class Patch:
    """One lesion on one grid: the voxels (N×3) that it changes."""

    voxels: Array
    field: Array
    """The soft field's mean over each voxel."""
    weights: Array
    """The share of the contrast that each voxel gets: the field, times the interior's texture."""

    @property
    def reaches_half(self) -> bool:
        return bool(self.field.max(initial=0) >= 0.5)

    @property
    def labelled(self) -> Array:
        """Which voxels are at half maximum or, if none is, at half of the lesion's own peak."""
        return self.field >= (0.5 if self.reaches_half else self.field.max(initial=0) / 2)

    @property
    def label(self) -> Array:
        return self.voxels[self.labelled]


@dataclass(frozen=True, eq=False)
class Injected(Painted):
    """A scan with a plan's lesions, and what they became on the image that carries the truth."""

    lesions: list[InjectedLesion]


def distances_in_box(
    solid: Solid, centre_mm: Point | Array, axes: Rows | Array, grid: Grid, margin_mm: float
) -> tuple[Array, Array, Array]:
    """The voxels (N×3) whose centres are within a margin of a solid; those centres in the solid's
    frame (3×N); and their signed distances."""
    turn = np.array(axes)
    corners = np.array(list(product((-1, 1), repeat=3))) * solid.shape.reach_mm @ turn
    box = grid.box_around(corners + centre_mm, margin_mm)
    part = grid.crop(box)
    points = lattice_points(
        part.shape, turn @ part.affine[:3, :3], turn @ (part.affine[:3, 3] - centre_mm)
    )
    reach = single(solid.shape.reach_mm)[:, None] + np.float32(margin_mm)
    kept = np.flatnonzero((np.abs(points) <= reach).all(axis=0))
    distances = solid.distance_mm(points[:, kept])
    near = distances <= margin_mm
    kept = kept[near]
    voxels = np.transpose(np.unravel_index(kept, np.maximum(part.shape, 1), order="F"))
    return voxels + np.array([side.start for side in box]), points[:, kept], distances[near]


def render(solid: Solid, centre_mm: Point | Array, axes: Rows | Array, grid: Grid) -> Patch:
    """A lesion's soft field, integrated over each voxel of a grid."""
    band_mm = SOFT_MM + float(np.linalg.norm(grid.spacing_mm)) / 2
    voxels, points, distances = distances_in_box(solid, centre_mm, axes, grid, band_mm)
    field = np.ones(len(voxels), np.float32)
    edge = np.flatnonzero(distances > -band_mm)
    within, shares = _quadrature(tuple(np.ceil(grid.spacing_mm / _SAMPLE_MM - 1e-3).astype(int)))
    offsets = single(np.array(axes) @ grid.affine[:3, :3] @ within)
    # In pieces that stay in the processor's cache.
    for part in np.array_split(edge, 1 + len(edge) * len(shares) // 20_000):
        samples = (offsets[:, :, None] + points[:, None, part]).reshape(3, -1)
        soft = np.clip(0.5 - solid.distance_mm(samples) / (2 * SOFT_MM), 0, 1)
        field[part] = np.minimum(shares @ soft.reshape(len(shares), -1), 1)
    changed = field > 0
    field = field[changed]
    return Patch(voxels[changed], field, field * solid.unevenness(points[:, changed]))


@cache
def _quadrature(counts: tuple[int, ...]) -> tuple[Array, Array]:
    """Gauss-Legendre points (3×N) in a voxel, and their weights."""
    rules = [np.polynomial.legendre.leggauss(max(count, 2)) for count in counts]
    points, weights = (np.array(list(product(*each))) / 2 for each in zip(*rules, strict=True))
    return points.T, weights.prod(axis=1)


def apply(scan: Scan, plan: LesionPlan) -> Injected:
    """The scan with the plan's lesions. Every voxel away from them keeps its value exactly.

    An image that covers part of the head shows as much of each lesion as lies within it.
    """
    for known in (plan.white_matter_medians, *(lesion.contrasts for lesion in plan.lesions)):
        absent = sorted(scan.images.keys() - known.keys())
        if absent:
            raise DataError(f"the plan has no contrast for the {absent[0]}; it is another scan's")
    solids = [Solid(lesion.shape) for lesion in plan.lesions]
    canvas = Canvas(scan, plan)
    labels, measured = {}, []
    for first, names in distinct_grids(scan).items():
        grid = scan.images[first].grid
        label_map = np.zeros(grid.shape, np.uint8 if len(solids) < 256 else np.int16, order="F")
        for index, (lesion, solid) in enumerate(zip(plan.lesions, solids, strict=True), 1):
            patch = render(solid, lesion.centre_mm, lesion.axes, grid)
            if first == scan.truth_channel:
                measured.append(_measure(index, lesion, patch, scan))
            for name in names:
                step = lesion.contrasts[name] * plan.white_level(lesion, name)
                canvas.add(name, patch.voxels, step * patch.weights)
            # A lesion that only grazes the end of a slab is not a faint lesion within it.
            if patch.reaches_half or grid.contains(np.array(lesion.centre_mm)):
                label_map[tuple(patch.label.T)] = index
        for name in names:
            labels[name] = scan.images[name].with_data(label_map)
    return Injected(canvas.scan, labels, measured)


def _measure(index: int, lesion: PlannedLesion, patch: Patch, scan: Scan) -> InjectedLesion:
    if not len(patch.voxels):
        raise DataError(
            f"lesion {index} lies outside the {scan.truth_channel}; the plan is not its own"
        )
    site = {name: getattr(lesion, name) for name in Site.model_fields}
    site["contrasts"] = {name: lesion.contrasts[name] for name in scan.images}
    contrast = lesion.contrasts[scan.truth_channel]
    return InjectedLesion(
        **site,
        index=index,
        semi_axes_mm=lesion.shape.semi_axes_mm,
        voxels=len(patch.label),
        label_volume_mm3=round(len(patch.label) * scan.primary.grid.voxel_mm3, 3),
        peak_contrast=round(contrast * float(patch.weights.max()), 4),
        mean_contrast=round(contrast * float(patch.weights[patch.labelled].mean()), 4),
        label_rule="half maximum" if patch.reaches_half else "half of own peak",
    )
