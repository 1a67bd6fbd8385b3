"""Choosing which of a baseline's lesions enlarge, shrink and resolve."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from bidsgate.experiments.longitudinal.bodies import Body, world_points
from bidsgate.experiments.longitudinal.records import Design
from bidsgate.experiments.longitudinal.series.baseline import Baseline
from bidsgate.experiments.longitudinal.series.growth import Growth
from bidsgate.experiments.longitudinal.series.refill import REACH_MM
from bidsgate.imaging import Image

# Smaller than the first, a change of a tenth is under a voxel or two. The second is a last resort.
GOOD_MM3, LEAST_MM3, MOST_MM3 = 30.0, 10.0, 3000.0
LEAST_VOXELS = 8
# The share of white matter around a lesion that is to be refilled with it: ample, and least.
_AMPLE_WHITE, _LEAST_WHITE = 0.5, 0.15


@dataclass(frozen=True)
class Fated:
    body: Body
    design: Design
    zone: Image
    """Where the image changes."""
    growth: Growth | None
    neighbours: frozenset[int]
    """The other lesions within the zone."""
    flaws: float
    """0 for a lesion that suits its fate as well as any."""


def choose(
    baseline: Baseline,
    counts: Mapping[Design, int],
    last_factors: Mapping[Design, float],
    rng: np.random.Generator,
) -> list[Fated]:
    """Deal the fates in turn, so that all of them share a shortfall.

    Lesions of a good size come first, and among those, the ones that disturb no other. No lesion
    that changes lies in the zone of another.
    """
    usable = [
        body
        for body in (baseline.bodies[n] for n in rng.permutation(len(baseline.bodies)))
        if LEAST_MM3 <= body.volume_mm3 <= MOST_MM3 and len(body.voxels) >= LEAST_VOXELS
    ]
    if not usable:
        return []
    judge = cache(_Judge(baseline, last_factors))
    chosen: list[Fated] = []

    def free(design: Design) -> Iterator[Fated]:
        taken = {each.body.index for each in chosen}
        blocked = taken.union(*(each.neighbours for each in chosen))
        for good in (True, False):
            crowded = []
            for body in usable:
                if (body.volume_mm3 >= GOOD_MM3) != good or body.index in blocked:
                    continue
                fated = judge(body, design)
                if fated and not fated.flaws:
                    yield fated
                elif fated and not fated.neighbours & taken:
                    crowded.append(fated)
            yield from sorted(crowded, key=lambda each: each.flaws)

    for turn in range(max(counts.values())):
        for design in (design for design, count in counts.items() if turn < count):
            found = next(free(design), None)
            if found:
                chosen.append(found)
    return chosen


class _Judge:
    """Whether a lesion can meet a fate, whatever happens to the others."""

    def __init__(self, baseline: Baseline, last_factors: Mapping[Design, float]) -> None:
        self.anatomy, self.last_factors = baseline.anatomy, last_factors
        bodies = baseline.bodies
        self.points_mm = np.concatenate([body.points_mm for body in bodies]).T.copy()
        self.indices = np.concatenate([np.full(len(body.voxels), body.index) for body in bodies])

    def __call__(self, body: Body, design: Design) -> Fated | None:
        if design == "resolving":
            return self._resolving(body)
        growth = Growth.around(body, self.last_factors[design])
        moving = growth.zone.with_data(np.logical_or.reduce(growth.pattern.displacement_mm != 0))
        skull_is_still = self.anatomy.brain.at(world_points(moving)).all()
        if not skull_is_still or growth.folds(self.last_factors[design]):
            return None
        neighbours = self._within(growth.zone, body)
        return Fated(body, design, growth.zone, growth, neighbours, len(neighbours))

    def _resolving(self, body: Body) -> Fated | None:
        distances = body.distances(REACH_MM + 1)
        refilled, zone = (distances.with_data(distances.data < REACH_MM + n) for n in (0, 1))
        if self._within(refilled, body):
            return None  # the refill would take a bite out of them
        rim = zone.with_data(zone.data & (distances.data >= 2))
        white = self.anatomy.white_matter.at(world_points(rim)).mean()
        if white < _LEAST_WHITE:
            return None
        neighbours = self._within(zone, body)
        flaws = len(neighbours) + max(1 - white / _AMPLE_WHITE, 0)
        return Fated(body, "resolving", zone, None, neighbours, flaws)

    def _within(self, zone: Image, body: Body) -> frozenset[int]:
        low, high = zone.grid.corners_mm[[0, -1], :, None]
        near = ((self.points_mm > low) & (self.points_mm < high)).all(axis=0)
        within = self.indices[near][zone.at(self.points_mm[:, near].T)]
        return frozenset(within.tolist()) - {body.index}
