"""Drawing a plan: a shape, a direction and a place for each requested lesion."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

import cc3d
import numpy as np

from bidsgate.imaging import Array
from bidsgate.results.injection import LOCATIONS, LesionPlan, Location, PlannedLesion
from bidsgate.transforms.lesions.placement_map import PlacementMap, boxed, flat
from bidsgate.transforms.lesions.render import SOFT_MM, distinct_grids, render
from bidsgate.transforms.lesions.search import Fit, Search
from bidsgate.transforms.lesions.shapes import ShapeSource, ellipsoid, rounded

_SHAPES = 4  # tried at a location before the next location is
_LAST_SHAPES = 60  # and before a lesion is given up
_TRIES_WHOLE = 4  # positions within which a label that falls into pieces is drawn again
_TRIES_BRIGHT = 24  # and one that reaches half its contrast in no voxel


@dataclass(frozen=True)
class Request:
    """A lesion that is wanted."""

    volume_mm3: float
    contrasts: dict[str, float]


def draw(
    placement_map: PlacementMap,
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
    placer = _Placer(placement_map, rng, shapes, keep_faint)
    placed: dict[int, PlannedLesion] = {}
    turns: list[Location] = []
    # Largest first, while there is room. Each run of four sizes is dealt one to a location.
    for number in sorted(range(len(requests)), key=lambda n: -requests[n].volume_mm3):
        request = requests[number]
        turns = turns or [LOCATIONS[n] for n in rng.permutation(4)]
        seen = {lesion.location for lesion in placed.values()}
        order = dict.fromkeys([turns.pop(), *(LOCATIONS[n] for n in rng.permutation(4))])
        wanted = sorted(order, key=seen.__contains__) if placement_map.anatomy.has_locations else []
        if lesion := placer.place(request, [*wanted, None]):
            placed[number] = lesion
    return LesionPlan(
        requested=len(requests),
        white_matter_medians=placement_map.white_matter_medians,
        lesions=[placed[number] for number in sorted(placed)],
    )


class _Placer:
    def __init__(
        self,
        placement_map: PlacementMap,
        rng: np.random.Generator,
        shapes: ShapeSource,
        keep_faint: bool,
    ) -> None:
        self.placement_map, self.rng, self.shapes, self.keep_faint = (
            placement_map,
            rng,
            shapes,
            keep_faint,
        )
        self.search = Search(placement_map, rng)
        self.grids = [
            placement_map.scan.images[name].grid for name in distinct_grids(placement_map.scan)
        ]
        self.taken: list[tuple[Fit, list[Array]]] = []
        self.voxel_mm = max(float(np.linalg.norm(grid.spacing_mm)) for grid in self.grids)
        self.misfits: dict[tuple[int, Location | None], list[float]] = {}

    def place(self, request: Request, locations: Sequence[Location | None]) -> PlannedLesion | None:
        """The lesion at the first of the locations that has room, as cautiously as it can be."""
        # A location is worth the two safest zones; after that, safety alone counts.
        safe = self.placement_map.cautions[:-1][:2]
        others = self.placement_map.cautions[len(safe) :]
        for location, caution in [*product(locations, safe), *product([None], others)]:
            # A search that fails is the slowest kind, so it is not repeated for a like volume,
            # except as the last resort.
            misfits = self.misfits.setdefault((caution, location), [])
            patience, shapes = (1, _SHAPES) if caution or location else (2, _LAST_SHAPES)
            if sum(volume <= 1.3 * request.volume_mm3 for volume in misfits) >= patience:
                continue
            forms = (self.shapes(request.volume_mm3, self.rng) for _ in range(shapes))
            fits = (fit for form in forms for fit in self.search.fits(form, location, caution))
            if best := self._best_of(fits):
                return self._take(request, *best)
            misfits.append(request.volume_mm3)
        return None

    def _best_of(self, fits: Iterator[Fit]) -> tuple[Fit, list[Array]] | None:
        """The first that renders well, or else the least bad, with its label on each grid."""
        best, merit = None, (False, False)
        for tried, fit in enumerate(islice(fits, _TRIES_BRIGHT), 1):
            patches = [render(fit.solid, fit.centre_mm, fit.axes, grid) for grid in self.grids]
            labels = [patch.label for patch in patches]
            if any(any(map(_touch, labels, others)) for others in self._labels_near(fit)):
                continue
            bright = self.keep_faint or all(patch.reaches_half for patch in patches)
            whole = _is_one_piece(labels[0])
            if best is None or (bright, whole) > merit:
                best, merit = (fit, labels), (bright, whole)
            # Thick slices cut most branching lesions into pieces, as they do real ones.
            if merit[0] and (merit[1] or tried >= _TRIES_WHOLE):
                break
        return best

    def _labels_near(self, fit: Fit) -> Iterator[list[Array]]:
        reach_mm = math.hypot(*fit.solid.shape.reach_mm) + 2 * (self.voxel_mm + SOFT_MM)
        for other, labels in self.taken:
            apart_mm = math.dist(fit.centre_mm, other.centre_mm)
            if apart_mm < reach_mm + math.hypot(*other.solid.shape.reach_mm):
                yield labels

    def _take(self, request: Request, fit: Fit, labels: list[Array]) -> PlannedLesion:
        self.taken.append((fit, labels))
        self.search.occupy(fit)
        placement_map = self.placement_map
        height = (fit.centre_mm[2] - placement_map.bottom_mm) / (
            placement_map.top_mm - placement_map.bottom_mm
        )
        return PlannedLesion(
            centre_mm=rounded(fit.centre_mm),
            axes=rounded(fit.axes),
            nominal_volume_mm3=request.volume_mm3,
            height=round(float(np.clip(height, 0, 1)), 4),
            depth_mm=round(float(flat(placement_map.anatomy.depth_mm.data)[fit.voxel]), 2),
            location=placement_map.location(fit.voxel, fit.body),
            contrasts=request.contrasts,
            shape=fit.solid.shape,
        )


def _is_one_piece(label: Array) -> bool:
    return cc3d.connected_components(boxed(label, 0)[0], connectivity=18).max() == 1


def _touch(first: Array, second: Array) -> bool:
    """Whether two labels share so much as a corner, as they can across thick slices."""
    low = np.maximum(first.min(axis=0), second.min(axis=0)) - 1
    high = np.minimum(first.max(axis=0), second.max(axis=0)) + 1
    if (low >= high).any():
        return False
    a, b = (each[((each >= low) & (each <= high)).all(axis=1)] for each in (first, second))
    return any((np.abs(b - voxel).max(axis=1) <= 1).any() for voxel in a)
