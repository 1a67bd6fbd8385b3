"""Searching the free white matter for places where a shape fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import dilate
from bidsgate.results.injection import Location, Shape
from bidsgate.transforms.host.fields import flat
from bidsgate.transforms.lesions import placement_map as zone
from bidsgate.transforms.lesions.placement_map import PlacementMap
from bidsgate.transforms.lesions.render import distances_in_box, render
from bidsgate.transforms.lesions.shapes import OpenShape, boxed, principal_axes, random_axes
from bidsgate.transforms.lesions.solids import Solid
from bidsgate.transforms.lesions.voxel_indices import from_random_start, scattered, strides

Region = Location | Literal["supratentorial", "anywhere"]

_TURNS = 5  # directions tried for one shape
_CANDIDATES = 20_000  # centres tried for one direction, at most
_POSITIONS = 2  # of those that fit, offered before another direction is tried
_BODY_MM = 0.2  # a voxel whose centre is this near the surface counts as the lesion's
_POINTS_AWAY = np.cos(np.radians(35))

# The zones that a lesion must touch, and those that it must not.
_RULES: dict[Region, tuple[int, int]] = {
    "periventricular": (zone.BY_VENTRICLE, zone.BELOW),
    "juxtacortical": (zone.BY_CORTEX, zone.BELOW | zone.NEAR_VENTRICLE),
    "deep": (0, zone.BELOW | zone.NEAR_VENTRICLE | zone.NEAR_CORTEX),
    "supratentorial": (0, zone.BELOW),
    "infratentorial": (0, 0),
    "anywhere": (0, 0),
}


@dataclass(frozen=True)
class PlacedSolid:
    """A solid that lies wholly in free white matter. Voxels are those of the placement map."""

    solid: Solid
    axes: Array
    centre_mm: Array
    voxel: int
    """That of its centre."""
    body: Array
    """The voxels that it holds."""


class Search:
    """The white matter of one case, which fills up as lesions are placed."""

    def __init__(self, placement_map: PlacementMap, rng: np.random.Generator) -> None:
        self.map, self.grid, self.rng = placement_map, placement_map.grid, rng
        self.host = placement_map.host
        self._zones = flat(placement_map.zones).copy()
        self._strides = strides(self.grid.shape)
        self._rooms: dict[tuple[Region, int, int], Array] = {}

    def places(
        self, form: Shape | OpenShape, region: Region, caution: int
    ) -> Iterator[PlacedSolid]:
        """Some random places and directions in a region, outside the zones of `caution`."""
        needed, barred = _RULES[region]
        barred |= caution | zone.BLOCKED
        solid = Solid(form.core if isinstance(form, OpenShape) else form)
        longest_mm, _, shortest_mm = solid.shape.semi_axes_mm
        # An ellipsoid holds a ball around the voxel of its centre, whichever way it is turned.
        radius = 0 if solid.shape.outline else int(max(shortest_mm - 0.7, 0))
        pool = self._room(region, barred, radius)
        plain = isinstance(form, Shape) and form.outline is None
        away = region == "periventricular" and bool(form.texture)
        # A core need only come near what the whole lesion must touch.
        rule = (needed * zone.WIDER if isinstance(form, OpenShape) else needed), barred
        for turn in range(_TURNS if len(pool) else 0):
            if away:
                lining = from_random_start(self._lining, 1, self.rng)
                axes = random_axes(self.rng, self._outward(lining)[0])
            elif turn:
                axes = self._along(pool, barred, longest_mm)
            else:
                axes = random_axes(self.rng)
            found = self._positions(solid, axes, pool, rule, longest_mm if plain else 0, away)
            for place in islice(found, _POSITIONS):
                if isinstance(form, Shape):
                    yield place
                    continue
                whole = self._grown(form, place, (needed, barred), away)
                if whole is not None:
                    yield whole

    def occupy(self, place: PlacedSolid) -> None:
        """Keep later lesions away from this one."""
        voxels = np.transpose(np.unravel_index(place.body, self.grid.shape, order="F"))
        mask, corner = boxed(voxels, 6)
        zones = self._zones.reshape(self.grid.shape, order="F")
        part = zones[tuple(map(slice, np.maximum(corner, 0), corner + mask.shape))]
        start = np.maximum(-corner, 0)
        # 4 mm keeps the soft edges apart, and 6 mm the default margins of scoring too.
        for bit in (0, zone.BLOCKED, zone.CROWDED):
            mask = dilate(mask, 2)
            part |= mask[tuple(map(slice, start, start + part.shape))] * np.uint16(bit)

    def pool(self, region: Region) -> Array:
        """The voxels that a centre is drawn from."""
        free, (needed, barred) = self.map.free, _RULES[region]
        if region == "infratentorial":
            return free[flat(self.host.anatomy.infratentorial.data)[free]]
        zones = flat(self.map.zones)[free]
        return free[zones & barred == 0] if (zones & needed == needed).any() else free[:0]

    def _room(self, region: Region, barred: int, radius: int) -> Array:
        """The centres that had room for six points of a ball when they were first asked for."""
        key = region, barred, radius
        if key not in self._rooms:
            if radius:
                pool = self._room(region, barred, radius - 1)
                steps = np.concatenate([self._strides, -self._strides]) * radius
            else:
                pool, steps = self.pool(region), np.zeros(1, int)
            self._rooms[key] = self._clear(pool, steps, 0, barred)
        return self._rooms[key]

    def _along(self, pool: Array, barred: int, radius_mm: float) -> Array:
        """The principal axes of the room around some centre, in which a long shape fits best."""
        (centre,) = from_random_start(pool, 1, self.rng)
        steps = np.rint(self.rng.normal(0, 0.6 * radius_mm + 1, (400, 3))).astype(int)
        steps = steps[self._zones.take(centre + steps @ self._strides, mode="clip") & barred == 0]
        if len(steps) < 8:
            return random_axes(self.rng)
        return np.round(principal_axes(steps @ self.grid.affine[:3, :3].T.round(4))[1], 6)

    def _positions(
        self,
        solid: Solid,
        axes: Array,
        pool: Array,
        rule: tuple[int, int],
        least_depth_mm: float,
        away: bool,
    ) -> Iterator[PlacedSolid]:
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
        pattern = (voxels[np.argsort(-remote)] - middle) @ self._strides
        order = from_random_start(pool, _CANDIDATES, self.rng)
        tried, batch = 0, 256
        while tried < len(order):
            centres = self._clear(order[tried : tried + batch], pattern, *rule)
            tried, batch = tried + batch, 8 * batch
            centres = centres[flat(self.host.anatomy.depth_mm.data)[centres] > least_depth_mm]
            if away and len(centres):
                centres = centres[:100]
                centres = centres[np.abs(self._outward(centres) @ axes[0]) > _POINTS_AWAY]
            for centre in centres:
                position = np.round(self.map.positions_mm(centre) + shift_mm, 4)
                yield PlacedSolid(solid, axes, position, centre, centre + pattern)

    def _clear(self, centres: Array, pattern: Array, needed: int, barred: int) -> Array:
        """The centres at which the pattern touches the needed zones, and no barred one."""
        touched, done = np.zeros(len(centres), self._zones.dtype), 0
        while done < len(pattern) and len(centres):
            part = pattern[done : done + max(3, done, 4000 // len(centres))]
            touched |= np.bitwise_or.reduce(self._zones.take(part[:, None] + centres, mode="clip"))
            kept = np.flatnonzero(touched & barred == 0)
            centres, touched, done = centres[kept], touched[kept], done + len(part)
        return centres[touched & needed == needed]

    def _grown(
        self, form: OpenShape, core: PlacedSolid, rule: tuple[int, int], away: bool
    ) -> PlacedSolid | None:
        """The whole lesion, grown around its core through the free white matter."""
        grid, (needed, barred) = self.grid, rule
        voxels = form.points_mm @ (core.axes @ grid.inverse[:3, :3].T)
        voxels += grid.to_voxels(core.centre_mm)
        zones = self._zones.take((np.rint(voxels) @ self._strides).astype(np.intp), mode="clip")
        closed = form.closed(zones & barred == 0, zones & needed == needed)
        if closed is None:
            return None
        shape, centroid_mm = closed
        assert shape.outline
        axes = np.round(shape.outline.axes @ core.axes, 6)
        centre_mm = np.round(core.centre_mm + centroid_mm @ core.axes, 4)
        voxel = np.rint(grid.to_voxels(centre_mm)).astype(int) @ self._strides
        if away and abs(self._outward(voxel[None])[0] @ axes[0]) < 0.7:
            return None
        # The label, which may close over a notch that was left out.
        solid = Solid(shape)
        body = render(solid, centre_mm, axes, grid).label @ self._strides
        if np.bitwise_or.reduce(self._zones[body]) & (needed | zone.BLOCKED) != needed:
            return None
        return PlacedSolid(solid, axes, centre_mm, voxel, body)

    @cached_property
    def _lining(self) -> Array:
        """The free voxels beside the ventricles."""
        return self.map.free[flat(self.map.zones)[self.map.free] & zone.BY_VENTRICLE > 0]

    @cached_property
    def _ventricles_mm(self) -> Array:
        return self.map.positions_mm(scattered(self.host.ventricles, 500))

    def _outward(self, centres: Array) -> Array:
        """Unit vectors from the nearest stretch of ventricle to each centre."""
        positions, ventricles = self.map.positions_mm(centres), self._ventricles_mm
        squares = (positions**2).sum(axis=1)[:, None] + (ventricles**2).sum(axis=1)
        apart_mm = np.sqrt(np.abs(squares - 2 * positions @ ventricles.T))
        nearest = apart_mm < apart_mm.min(axis=1, keepdims=True) + 3
        vectors = positions - nearest @ ventricles / nearest.sum(axis=1, keepdims=True)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
