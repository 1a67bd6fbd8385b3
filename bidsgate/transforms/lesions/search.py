"""Searching the free white matter for places where a shape fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from bidsgate.imaging import Array
from bidsgate.results.injection import Location, Shape
from bidsgate.transforms.lesions import placement_map as zone
from bidsgate.transforms.lesions.placement_map import (
    PlacementMap,
    boxed,
    flat,
    from_random_start,
    grown,
    scattered,
    strides,
)
from bidsgate.transforms.lesions.render import SOFT_MM, distances_in_box, render
from bidsgate.transforms.lesions.shapes import Cloud, random_axes
from bidsgate.transforms.lesions.solids import Solid, lattice_points

_TURNS = 6  # directions tried for one shape
_CANDIDATES = 20_000  # centres tried for one direction, at most
_POSITIONS = 2  # of those that fit, offered before another direction is tried
_BODY_MM = 0.2  # a voxel whose centre is this near the surface counts as the lesion's
_POINTS_AWAY = np.cos(np.radians(35))

# The zones that a lesion must touch, and those that it must not. `None` is anywhere.
_RULES: dict[Location | None, tuple[int, int]] = {
    "periventricular": (zone.BY_VENTRICLE, 0),
    "juxtacortical": (zone.BY_CORTEX, zone.NEAR_VENTRICLE),
    "deep": (0, zone.NEAR_VENTRICLE | zone.NEAR_CORTEX),
    "infratentorial": (0, 0),
    None: (0, 0),
}


@dataclass(frozen=True)
class Fit:
    """A solid that lies wholly in free white matter."""

    solid: Solid
    axes: Array
    centre_mm: Array
    voxel: int
    """Of the ground, at the centre."""
    body: Array
    """The ground's voxels that it holds."""


class Search:
    """The ground of one case, which fills up as lesions are placed."""

    def __init__(self, placement_map: PlacementMap, rng: np.random.Generator) -> None:
        self.placement_map, self.grid, self.rng = placement_map, placement_map.grid, rng
        self.zones = placement_map.zones.copy(order="F")
        self._steps = np.ravel([strides(self.grid.shape), -strides(self.grid.shape)])
        self._rooms: dict[tuple[Location | None, int, int], Array] = {}

    def fits(self, form: Shape | Cloud, location: Location | None, caution: int) -> Iterator[Fit]:
        """Some random places and directions at a location, outside the zones of `caution`."""
        needed, barred = _RULES[location]
        barred |= caution
        solid = Solid(form.core if isinstance(form, Cloud) else form)
        # An ellipsoid holds a ball around the voxel of its centre, whichever way it is turned.
        radius = 0 if solid.shape.outline else int(max(solid.shape.semi_axes_mm[2] - 0.7, 0))
        pool = self._room(location, barred, radius)
        plain = isinstance(form, Shape) and form.outline is None
        away = location == "periventricular" and not plain
        for _ in range(_TURNS if len(pool) else 0):
            longest = (
                self._outward(from_random_start(self._lining, 1, self.rng))[0] if away else None
            )
            axes = random_axes(self.rng, longest)
            # A core need only come near what the whole lesion must touch.
            rule = (needed * zone.WIDER if isinstance(form, Cloud) else needed), barred
            least_depth_mm = solid.shape.semi_axes_mm[0] if plain else 0
            found = self._positions(solid, axes, pool, rule, least_depth_mm, away)
            for fit in islice(found, _POSITIONS):
                whole = (
                    self._carved(form, fit, (needed, barred), away)
                    if isinstance(form, Cloud)
                    else fit
                )
                if whole:
                    yield whole

    def occupy(self, fit: Fit) -> None:
        """Keep later lesions away from this one."""
        voxels = np.transpose(np.unravel_index(fit.body, self.grid.shape, order="F"))
        mask, corner = boxed(voxels, 6)
        # 4 mm keeps the soft edges apart, and 6 mm the default margins of scoring too.
        for bit in (0, zone.BLOCKED, zone.CROWDED):
            mask = grown(mask, 2)
            around = np.clip(np.argwhere(mask) + corner, 0, np.array(self.grid.shape) - 1)
            self.zones[tuple(around.T)] |= bit

    def _room(self, location: Location | None, barred: int, radius: int) -> Array:
        """The centres that had room for six points of a ball when they were first asked for."""
        if (key := (location, barred, radius)) not in self._rooms:
            pool = self._room(location, barred, radius - 1) if radius else self._pools[location]
            self._rooms[key] = self._clear(pool, radius * self._steps, 0, barred)
        return self._rooms[key]

    def _positions(
        self,
        solid: Solid,
        axes: Array,
        pool: Array,
        rule: tuple[int, int],
        least_depth_mm: float,
        away: bool,
    ) -> Iterator[Fit]:
        """One sub-voxel offset is drawn, so that the solid covers the same pattern of voxels
        wherever it is put, and thousands of places can be tried by look-ups alone."""
        grid = self.grid
        middle = np.array(grid.shape) // 2
        shift_mm = grid.affine[:3, :3] @ self.rng.uniform(-0.5, 0.5, 3)
        at_mm = grid.to_world(middle) + shift_mm
        voxels, points, _ = distances_in_box(solid, at_mm, axes, grid, _BODY_MM)
        if not len(voxels):
            voxels, points = middle[None], np.zeros((3, 1))
        # Far voxels first, in no order among themselves: they rule out most places.
        remote = np.linalg.norm(points, axis=0) * (1 + np.arange(len(voxels)) * 0.618 % 1)
        pattern = (voxels[np.argsort(-remote)] - middle) @ strides(grid.shape)
        order = from_random_start(pool, _CANDIDATES, self.rng)
        tried, batch = 0, 256
        while tried < len(order):
            centres = self._clear(order[tried : tried + batch], pattern, *rule)
            tried, batch = tried + batch, 4 * batch
            centres = centres[
                flat(self.placement_map.anatomy.depth_mm.data)[centres] > least_depth_mm
            ]
            if not len(centres):
                continue
            if away:
                centres = centres[:200]
                centres = centres[np.abs(self._outward(centres) @ axes[0]) > _POINTS_AWAY]
            positions = np.round(self.placement_map.positions_mm(centres) + shift_mm, 4)
            shown = self._in_view(positions, solid)
            for centre, position in zip(centres[shown], positions[shown], strict=True):
                yield Fit(solid, axes, position, centre, centre + pattern)

    def _clear(self, centres: Array, pattern: Array, needed: int, barred: int) -> Array:
        """The centres at which the pattern touches the needed zones, and no barred one."""
        zones, touched = flat(self.zones), np.zeros(len(centres), self.zones.dtype)
        done = 0
        while done < len(pattern) and len(centres):
            part = pattern[done : done + max(3, done)]
            touched |= np.bitwise_or.reduce(zones.take(part[:, None] + centres, mode="clip"))
            kept = touched & (zone.BLOCKED | barred) == 0
            centres, touched, done = centres[kept], touched[kept], done + len(part)
        return centres[touched & needed == needed]

    def _carved(self, cloud: Cloud, core: Fit, rule: tuple[int, int], away: bool) -> Fit | None:
        """The whole lesion, grown around its core through the free white matter."""
        grid, shape, (needed, barred) = self.grid, cloud.field.shape, rule
        steps = grid.inverse[:3, :3] @ core.axes.T * cloud.voxel_mm
        first = grid.to_voxels(core.centre_mm) - steps @ (np.array(shape) - 1) / 2
        voxels = np.rint(lattice_points(shape, steps, first)).astype(np.intp)
        zones = flat(self.zones)[np.ravel_multi_index(tuple(voxels), grid.shape, "clip", "F")]
        allowed = (zones & (zone.BLOCKED | barred) == 0).reshape(shape, order="F")
        if not (carved := cloud.carved(allowed, self.rng)):
            return None
        solid, axes = Solid(carved[0]), np.round(carved[2] @ core.axes, 6)
        centre_mm = np.round(core.centre_mm + carved[1] @ core.axes, 4)
        # The label, which may close over a notch that was carved out.
        body = render(solid, centre_mm, axes, grid).label @ strides(grid.shape)
        voxel = np.rint(grid.to_voxels(centre_mm)).astype(int) @ strides(grid.shape)
        touched = np.bitwise_or.reduce(flat(self.zones)[body])
        if touched & (needed | zone.BLOCKED) != needed or not self._in_view(centre_mm[None], solid):
            return None
        if away and abs(self._outward(voxel[None])[0] @ axes[0]) < 0.7:
            return None
        return Fit(solid, axes, centre_mm, voxel, body)

    def _in_view(self, positions_mm: Array, solid: Solid) -> Array:
        """Whether every image shows the whole lesion."""
        shown = np.ones(len(positions_mm), bool)
        for image in self.placement_map.scan.images.values():
            margin = (max(solid.shape.reach_mm) + SOFT_MM) / image.grid.spacing_mm
            half = np.array(image.grid.shape) / 2
            apart = np.abs(image.grid.to_voxels(positions_mm) + 0.5 - half)
            shown &= (apart < half - margin).all(axis=1) & (image.at(positions_mm) != 0)
        return shown

    @cached_property
    def _pools(self) -> dict[Location | None, Array]:
        """The voxels that a centre is drawn from."""
        free = self.placement_map.free
        if not self.placement_map.anatomy.has_locations:
            return {None: free}
        below = flat(self.placement_map.anatomy.infratentorial.data)[free]
        above = free[~below]
        zones = flat(self.placement_map.zones)[above]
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
        return self.placement_map.free[
            flat(self.placement_map.zones)[self.placement_map.free] & zone.BY_VENTRICLE > 0
        ]

    @cached_property
    def _ventricles_mm(self) -> Array:
        return self.placement_map.positions_mm(
            scattered(self.placement_map.anatomy.ventricles.data, 1000)
        )

    def _outward(self, centres: Array) -> Array:
        """Unit vectors from the nearest stretch of ventricle to each centre."""
        positions, ventricles = self.placement_map.positions_mm(centres), self._ventricles_mm
        squares = (positions**2).sum(axis=1)[:, None] + (ventricles**2).sum(axis=1)
        apart_mm = np.sqrt(np.abs(squares - 2 * positions @ ventricles.T))
        nearest = apart_mm < apart_mm.min(axis=1, keepdims=True) + 3
        vectors = positions - nearest @ ventricles / nearest.sum(axis=1, keepdims=True)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
