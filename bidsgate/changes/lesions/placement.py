"""Drawing a plan: a shape, a direction and a place for each requested lesion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from bidsgate.changes.lesions import ground as zone
from bidsgate.changes.lesions.ground import Ground, flat, grown, strides
from bidsgate.changes.lesions.render import SOFT_MM, distances_in_box, distinct_grids, render
from bidsgate.changes.lesions.shapes import ShapeSource, ellipsoid, random_axes, rounded
from bidsgate.changes.lesions.solids import Solid
from bidsgate.imaging import Array, Grid
from bidsgate.results.injection import LOCATIONS, LesionPlan, Location, PlannedLesion

_SHAPES, _TURNS = 4, 6  # tried at a location before the next location is
_CANDIDATES = 40_000  # centres tried for one shape in one direction, at most
_POSITIONS = 3  # of those that fit, rendered before another direction is tried
_BODY_MM = 0.2  # a voxel whose centre is this near the surface counts as the lesion's
_GAP = 6  # voxels between lesions: beyond both soft edges and the default margin of scoring
_POINTS_AWAY = np.cos(np.radians(30))

# The zones that a lesion must touch, and those that it must not. `None` is anywhere.
_RULES: dict[Location | None, tuple[int, int]] = {
    "periventricular": (zone.BY_VENTRICLE, 0),
    "juxtacortical": (zone.BY_CORTEX, zone.NEAR_VENTRICLE),
    "deep": (0, zone.NEAR_VENTRICLE | zone.NEAR_CORTEX),
    "infratentorial": (0, 0),
    None: (0, 0),
}


@dataclass(frozen=True)
class Request:
    """A lesion that is wanted."""

    volume_mm3: float
    contrasts: dict[str, float]


def draw(
    ground: Ground,
    requests: Sequence[Request],
    rng: np.random.Generator,
    shapes: ShapeSource = ellipsoid,
    *,
    keep_faint: bool = False,
) -> LesionPlan:
    """Place the lesions that fit, over all four locations; the plan keeps the requests' order.

    A lesion that reaches half its contrast in no voxel of some image is moved, unless
    `keep_faint` is set or no position would do.
    """
    placer = _Placer(ground, rng, shapes)
    placed: dict[int, PlannedLesion] = {}
    turns: list[Location] = []
    no_room_mm3 = np.inf
    # Largest first, while there is room. Each run of four sizes is dealt one to a location.
    for number in sorted(range(len(requests)), key=lambda n: -requests[n].volume_mm3):
        request = requests[number]
        turns = turns or [LOCATIONS[n] for n in rng.permutation(4)]
        if request.volume_mm3 >= no_room_mm3:
            continue
        seen = {lesion.location for lesion in placed.values()}
        order = dict.fromkeys([turns.pop(), *(LOCATIONS[n] for n in rng.permutation(4))])
        wanted = sorted(order, key=seen.__contains__) if ground.anatomy.has_locations else []
        if lesion := placer.place(request, [*wanted, None], keep_faint):
            placed[number] = lesion
        else:
            no_room_mm3 = request.volume_mm3
    return LesionPlan(
        requested=len(requests),
        white_matter_medians=ground.white_matter_medians,
        lesions=[placed[number] for number in sorted(placed)],
    )


@dataclass(frozen=True)
class _Fit:
    """A solid that lies wholly in free white matter."""

    solid: Solid
    axes: Array
    centre_mm: Array
    voxel: int
    body: Array


class _Placer:
    def __init__(self, ground: Ground, rng: np.random.Generator, shapes: ShapeSource) -> None:
        self.ground, self.rng, self.shapes = ground, rng, shapes
        self.zones = ground.zones.copy(order="F")
        self.grids = [ground.scan.images[name].grid for name in distinct_grids(ground.scan)]
        self.labels: list[list[Array]] = []

    def place(
        self, request: Request, locations: Sequence[Location | None], keep_faint: bool
    ) -> PlannedLesion | None:
        faint = None
        for location in locations:
            for fit in self._fits(request.volume_mm3, location):
                patches = [render(fit.solid, fit.centre_mm, fit.axes, g) for g in self.grids]
                labels = [patch.label for patch in patches]
                if any(any(map(_touch, labels, others)) for others in self.labels):
                    continue
                if keep_faint or all(patch.reaches_half for patch in patches):
                    return self._take(request, fit, labels)
                faint = faint or (fit, labels)
        return faint and self._take(request, *faint)

    def _fits(self, volume_mm3: float, location: Location | None) -> Iterator[_Fit]:
        pool = self._pools[location]
        for _ in range(_SHAPES if len(pool) else 0):
            solid = Solid(self.shapes(volume_mm3, self.rng))
            away = location == "periventricular" and solid.shape.outline is not None
            for _ in range(_TURNS):
                longest = self._outward(self.rng.choice(self._lining, 1))[0] if away else None
                axes = random_axes(self.rng, longest)
                yield from islice(self._positions(solid, axes, location, away), _POSITIONS)

    def _positions(
        self, solid: Solid, axes: Array, location: Location | None, away: bool
    ) -> Iterator[_Fit]:
        """One sub-voxel offset is drawn, so that the solid covers the same pattern of voxels
        wherever it is put, and thousands of places can be tried by look-ups alone."""
        grid, pool = self.ground.grid, self._pools[location]
        middle = np.array(grid.shape) // 2
        shift_mm = grid.affine[:3, :3] @ self.rng.uniform(-0.5, 0.5, 3)
        voxels, points, _ = distances_in_box(
            solid, grid.to_world(middle) + shift_mm, axes, grid, _BODY_MM
        )
        if not len(voxels):
            voxels, points = middle[None], np.zeros((3, 1))
        # Far voxels first, in no order among themselves: they rule out most places.
        remote = np.linalg.norm(points, axis=0) * self.rng.uniform(0.5, 1, len(voxels))
        pattern = (voxels[np.argsort(-remote)] - middle) @ strides(grid.shape)
        tried, batch = 0, 256
        while tried < min(_CANDIDATES, 3 * len(pool)):
            centres = self._clear(self.rng.choice(pool, batch), pattern, *_RULES[location])
            tried, batch = tried + batch, 4 * batch
            if solid.shape.outline is None:
                depths = flat(self.ground.anatomy.depth_mm.data)[centres]
                centres = centres[depths > solid.shape.semi_axes_mm[0]]
            if away:
                centres = centres[:200]
                centres = centres[np.abs(self._outward(centres) @ axes[0]) > _POINTS_AWAY]
            for centre in centres[self._in_view(centres, solid)]:
                position = np.round(self.ground.positions_mm(centre) + shift_mm, 4)
                yield _Fit(solid, axes, position, centre, centre + pattern)

    def _clear(self, centres: Array, pattern: Array, needed: int, barred: int) -> Array:
        """The centres at which the pattern touches the needed zones, and no barred one."""
        zones, touched = flat(self.zones), np.zeros(len(centres), np.uint8)
        done = 0
        while done < len(pattern) and len(centres):
            part = pattern[done : done + max(3, done)]
            touched |= np.bitwise_or.reduce(zones.take(part[:, None] + centres, mode="clip"))
            kept = touched & (zone.BLOCKED | barred) == 0
            centres, touched, done = centres[kept], touched[kept], done + len(part)
        return centres[touched & needed == needed]

    def _in_view(self, centres: Array, solid: Solid) -> Array:
        """Whether every image shows the whole lesion."""
        positions = self.ground.positions_mm(centres)
        shown = np.ones(len(centres), bool)
        for image in self.ground.scan.images.values():
            margin = (max(solid.shape.reach_mm) + SOFT_MM) / image.grid.spacing_mm
            half = np.array(image.grid.shape) / 2
            apart = np.abs(image.grid.to_voxels(positions) + 0.5 - half)
            shown &= (apart < half - margin).all(axis=1) & (image.at(positions) != 0)
        return shown

    def _take(self, request: Request, fit: _Fit, labels: list[Array]) -> PlannedLesion:
        self.labels.append(labels)
        _block(self.zones, fit.body, self.ground.grid)
        ground = self.ground
        height = (fit.centre_mm[2] - ground.bottom_mm) / (ground.top_mm - ground.bottom_mm)
        return PlannedLesion(
            centre_mm=rounded(fit.centre_mm),
            axes=rounded(fit.axes),
            nominal_volume_mm3=request.volume_mm3,
            height=round(float(np.clip(height, 0, 1)), 4),
            depth_mm=round(float(flat(ground.anatomy.depth_mm.data)[fit.voxel]), 2),
            location=ground.location(fit.voxel, fit.body),
            contrasts=request.contrasts,
            shape=fit.solid.shape,
        )

    @cached_property
    def _pools(self) -> dict[Location | None, Array]:
        """The voxels that a centre is drawn from."""
        free = self.ground.free
        if not self.ground.anatomy.has_locations:
            return {None: free}
        below = flat(self.ground.anatomy.infratentorial.data)[free]
        above = free[~below]
        zones = flat(self.ground.zones)[above]
        return {
            "periventricular": above if (zones & zone.BY_VENTRICLE).any() else above[:0],
            "juxtacortical": above,
            "deep": above[zones & _RULES["deep"][1] == 0],
            "infratentorial": free[below],
            None: free,
        }

    @cached_property
    def _lining(self) -> Array:
        """The free voxels beside the ventricles."""
        return self.ground.free[flat(self.ground.zones)[self.ground.free] & zone.BY_VENTRICLE > 0]

    @cached_property
    def _ventricles_mm(self) -> Array:
        voxels = np.flatnonzero(flat(self.ground.anatomy.ventricles.data))
        return self.ground.positions_mm(voxels[:: 1 + len(voxels) // 1500])

    def _outward(self, centres: Array) -> Array:
        """Unit vectors from the nearest stretch of ventricle to each centre."""
        positions, ventricles = self.ground.positions_mm(centres), self._ventricles_mm
        squares = (
            (positions**2).sum(1)[:, None] + (ventricles**2).sum(1) - 2 * positions @ ventricles.T
        )
        apart_mm = np.sqrt(np.abs(squares))
        nearest = apart_mm < apart_mm.min(axis=1, keepdims=True) + 3
        vectors = positions - nearest @ ventricles / nearest.sum(axis=1, keepdims=True)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _block(zones: Array, body: Array, grid: Grid) -> None:
    """Keep later lesions away from one."""
    voxels = np.transpose(np.unravel_index(body, grid.shape, order="F"))
    corner = voxels.min(axis=0) - _GAP
    mask = np.zeros(np.ptp(voxels, axis=0) + 2 * _GAP + 1, bool, order="F")
    mask[tuple((voxels - corner).T)] = True
    for _ in range(_GAP // 2):
        mask = grown(mask, 2)
    around = np.clip(np.argwhere(mask) + corner, 0, np.array(grid.shape) - 1)
    zones[tuple(around.T)] |= zone.BLOCKED


def _touch(first: Array, second: Array) -> bool:
    """Whether two labels share so much as a corner, as they can across thick slices."""
    low = np.maximum(first.min(axis=0), second.min(axis=0)) - 1
    high = np.minimum(first.max(axis=0), second.max(axis=0)) + 1
    if (low >= high).any():
        return False
    a, b = (each[((each >= low) & (each <= high)).all(axis=1)] for each in (first, second))
    return any((np.abs(b - voxel).max(axis=1) <= 1).any() for voxel in a)
