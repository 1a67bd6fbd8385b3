"""Drawing a plan: a shape, a direction and a place for each requested lesion."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, product

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import label
from bidsgate.results.injection import LOCATIONS, LesionPlan, Location, PlannedLesion, Shape
from bidsgate.transforms.host.contrasts import contrast_kind
from bidsgate.transforms.host.fields import flat, voxels_of
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.lesions.placement_map import PlacementMap, confines_lesions
from bidsgate.transforms.lesions.render import SOFT_MM, render
from bidsgate.transforms.lesions.requests import LesionRequest
from bidsgate.transforms.lesions.search import PlacedSolid, Region, Search
from bidsgate.transforms.lesions.shapes import (
    OpenShape,
    ShapeSource,
    boxed,
    ellipsoid,
    rounded,
    yielding,
)

# The shapes tried together, by their number: the later, the more a shape yields to its room.
_AS_DRAWN, _FLATTER, _MOULDED = range(2), range(2, 5), range(5, 10)
_TRIES_WHOLE = 4  # positions within which a label that falls into pieces is drawn again
_TRIES_BRIGHT = 24  # and one that reaches half its contrast in no voxel
_ALIKE = 1.3  # the factor within which two volumes need about the same room


def draw(
    placement_map: PlacementMap,
    requests: Sequence[LesionRequest],
    rng: np.random.Generator,
    shapes: ShapeSource = ellipsoid,
    *,
    keep_faint: bool = False,
) -> LesionPlan:
    """Place the lesions that fit, over all four locations; the plan keeps the requests' order.

    A lesion that reaches half its contrast in no voxel of the T1w or the FLAIR is moved, unless
    `keep_faint` is set or no position would do.
    """
    placer = _Placer(placement_map, rng, shapes, keep_faint)
    placed: dict[int, PlannedLesion] = {}
    turns: list[Location] = []
    # Largest first, while there is room. Each run of four sizes is dealt one to a location,
    # whatever became of the larger ones, so that a location says nothing of size.
    for number in sorted(range(len(requests)), key=lambda n: -requests[n].volume_mm3):
        if not turns:
            turns = [LOCATIONS[n] for n in rng.permutation(4)]
        lesion = placer.place(requests[number], turns.pop())
        if lesion is not None:
            placed[number] = lesion
    return LesionPlan(
        **dict(placement_map.host.intensities),
        requested=len(requests),
        lesions=[placed[n] for n in sorted(placed) if not placer.only_fits_below(placed[n])],
    )


class _Placer:
    def __init__(
        self,
        placement_map: PlacementMap,
        rng: np.random.Generator,
        shapes: ShapeSource,
        keep_faint: bool,
    ) -> None:
        self.map, self.rng, self.shapes, self.keep_faint = placement_map, rng, shapes, keep_faint
        self.host, self.search = placement_map.host, Search(placement_map, rng)
        scan = self.host.scan
        self.kinds = {name: contrast_kind(scan, name) for name in scan.images}
        self.grids = [
            scan.images[first].grid
            for first, names in distinct_grids(scan).items()
            if any(confines_lesions(scan, name) for name in names)
        ]
        self.voxel_mm = max(float(np.linalg.norm(grid.spacing_mm)) for grid in self.grids)
        self.taken: list[tuple[PlacedSolid, list[Array]]] = []
        self.misfits: dict[tuple[Region, range, int], list[float]] = defaultdict(list)
        self.largest_above_mm3, self.least_left_out_mm3 = 0.0, math.inf
        # Only a mask that confines lesions to the posterior fossa leaves less room above it.
        above = len(self.search.pool("supratentorial"))
        self.balanced = self.host.anatomy.has_locations and 2 * above > len(placement_map.free)

    def place(self, request: LesionRequest, location: Location) -> PlannedLesion | None:
        """The lesion at its location or else near it, as cautiously as it can be."""

        @cache
        def form(number: int) -> Shape | OpenShape:
            drawn = self.shapes(request.volume_mm3, self.rng)
            if number in _AS_DRAWN or isinstance(drawn, OpenShape) or drawn.outline:
                return drawn
            return yielding(drawn, self.rng, moulded=number in _MOULDED)

        for attempt in self._attempts(location):
            region, numbers, caution = attempt
            # A search that fails is the slowest kind, so it is not repeated for a like volume,
            # unless the shape yields, with which luck counts for more.
            alike = sum(volume <= _ALIKE * request.volume_mm3 for volume in self.misfits[attempt])
            failures_allowed = 2 if numbers == _MOULDED else 0
            if alike > failures_allowed:
                continue
            places = (p for n in numbers for p in self.search.places(form(n), region, caution))
            best = self._best_of(places)
            if best is not None:
                return self._take(request, *best)
            self.misfits[attempt].append(request.volume_mm3)
        self.least_left_out_mm3 = request.volume_mm3
        return None

    def only_fits_below(self, lesion: PlannedLesion) -> bool:
        """Whether it would make its size stand for its location: its like had no room above."""
        volume_mm3 = lesion.nominal_volume_mm3
        no_room = _ALIKE * self.largest_above_mm3 < volume_mm3 >= self.least_left_out_mm3
        return self.balanced and no_room and lesion.location == "infratentorial"

    def _attempts(self, location: Location) -> Iterator[tuple[Region, range, int]]:
        """A location is worth the two safest zones, and its side of the tentorium all of them.

        No lesion goes below for lack of room above: in an old brain, all large ones would.
        """
        cautions = self.map.cautions
        safe = cautions[:-1][:2]
        side: Region = "supratentorial" if self.balanced else "anywhere"
        if self.host.anatomy.has_locations:
            yield from product([location], (_AS_DRAWN, _FLATTER), safe)
        if self.balanced and location == "infratentorial":
            yield from product([location], (_AS_DRAWN, _FLATTER), cautions[len(safe) : -1])
        for some in (cautions[:-1], cautions[-1:]):
            for caution in some:
                yield from product([side], (_AS_DRAWN, _FLATTER), [caution])
            yield from product([side], [_MOULDED], some)

    def _best_of(self, places: Iterator[PlacedSolid]) -> tuple[PlacedSolid, list[Array]] | None:
        """The first that renders well, or else the least bad, with its label on each grid."""
        best, merit = None, (False, False)
        for tried, place in enumerate(islice(places, _TRIES_BRIGHT), 1):
            patches = [render(place.solid, place.centre_mm, place.axes, g) for g in self.grids]
            labels = [patch.label for patch in patches]
            if any(any(map(_touch, labels, others)) for others in self._labels_near(place)):
                continue
            bright = self.keep_faint or all(patch.reaches_half for patch in patches)
            whole = label(boxed(labels[0], 0)[0], 18)[1] == 1
            if best is None or (bright, whole) > merit:
                best, merit = (place, labels), (bright, whole)
            # Thick slices cut most branching lesions into pieces, as they do real ones.
            if merit[0] and (merit[1] or tried >= _TRIES_WHOLE):
                break
        return best

    def _labels_near(self, place: PlacedSolid) -> Iterator[list[Array]]:
        reach_mm = math.hypot(*place.solid.shape.reach_mm) + 2 * (self.voxel_mm + SOFT_MM)
        for other, labels in self.taken:
            apart_mm = math.dist(place.centre_mm, other.centre_mm)
            if apart_mm < reach_mm + math.hypot(*other.solid.shape.reach_mm):
                yield labels

    def _take(
        self, request: LesionRequest, place: PlacedSolid, labels: list[Array]
    ) -> PlannedLesion:
        self.taken.append((place, labels))
        self.search.occupy(place)
        location = self.map.location(place.body)
        if location != "infratentorial":
            self.largest_above_mm3 = max(self.largest_above_mm3, request.volume_mm3)
        height = (place.centre_mm[2] - self.map.bottom_mm) / (self.map.top_mm - self.map.bottom_mm)
        body = voxels_of(self.host.grid.shape, place.body).astype(np.float32)
        levels = {name: float(level.at(body).mean()) for name, level in self.host.levels.items()}
        return PlannedLesion(
            centre_mm=rounded(place.centre_mm),
            axes=rounded(place.axes),
            nominal_volume_mm3=request.volume_mm3,
            height=round(float(np.clip(height, 0, 1)), 4),
            depth_mm=round(float(flat(self.host.anatomy.depth_mm.data)[place.voxel]), 2),
            location=location,
            contrasts={name: request.contrasts[kind] for name, kind in self.kinds.items()},
            shape=place.solid.shape,
            white_levels=levels,
        )


def _touch(first: Array, second: Array) -> bool:
    """Whether two labels share so much as a corner, as they can across thick slices."""
    low = np.maximum(first.min(axis=0), second.min(axis=0)) - 1
    high = np.minimum(first.max(axis=0), second.max(axis=0)) + 1
    if (low >= high).any():
        return False
    a, b = (each[((each >= low) & (each <= high)).all(axis=1)] for each in (first, second))
    return any((np.abs(b - voxel).max(axis=1) <= 1).any() for voxel in a)
