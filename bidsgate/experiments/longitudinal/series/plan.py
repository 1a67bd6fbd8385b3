"""Drawing a series: who changes, how, and when."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.longitudinal.bodies import (
    Body,
    bodies_of,
    subdivided,
    world_points,
)
from bidsgate.experiments.longitudinal.options import SeriesSettings
from bidsgate.experiments.longitudinal.records import Design
from bidsgate.experiments.longitudinal.series.baseline import Baseline
from bidsgate.experiments.longitudinal.series.fates import Fated, choose
from bidsgate.experiments.longitudinal.series.refill import Refill
from bidsgate.imaging import Array
from bidsgate.imaging.morphology import dilate
from bidsgate.results.acquisition import RescanPlan
from bidsgate.results.injection import LesionPlan
from bidsgate.transforms import acquisition, lesions, warps
from bidsgate.transforms.lesions.voxel_indices import mask_of_points

_NEW_MM3 = (100.0, 50.0, 300.0)
_HELD_MM = 2.1


@dataclass(frozen=True)
class Course:
    """One lesion's design, and the visits at which it is there."""

    body: Body
    design: Design
    visits: range


@dataclass(frozen=True)
class Samples:
    """Points (N×3) that stand for all lesions, with the volume and the lesion of each."""

    points_mm: Array
    volumes_mm3: Array
    lesions: Array
    """Places in `Series.courses`."""
    deformed: Array
    """Which lie in the zone of a lesion that grows or shrinks."""


@dataclass(frozen=True)
class Series:
    baseline: Baseline
    settings: SeriesSettings
    courses: list[Course]
    fated: list[Fated]
    refills: dict[int, Refill]
    """By the lesion's index."""
    new: LesionPlan
    """Those of the last courses, in order."""
    atrophy: warps.Atrophy | None
    rescans: list[RescanPlan]
    samples: Samples

    @property
    def shortfall(self) -> dict[str, int]:
        made = Counter(course.design for course in self.courses)
        asked: dict[Design, int] = {**_counts(self.settings), "new": self.settings.new}
        return {name: count - made[name] for name, count in asked.items() if count > made[name]}


def draw(baseline: Baseline, settings: SeriesSettings, rng: np.random.Generator) -> Series:
    scan, visits = baseline.scan, len(settings.times)
    for_fates, for_new, for_refills, for_rescans = rng.spawn(4)
    last = factors(settings, settings.times[-1] - settings.times[0])
    fated = choose(baseline, _counts(settings), last, for_fates)

    taken = [body.points_mm for body in baseline.bodies] + [world_points(f.zone) for f in fated]
    existing = mask_of_points(baseline.anatomy.grid, np.concatenate([np.empty((0, 3)), *taken]))
    placement_map = lesions.build_placement_map(baseline.host, baseline.place_in, existing)
    if not len(placement_map.free):
        raise DataError(
            "no white matter is free of lesions; check --mask, --wm-mask, --lesion-mask and "
            "--place-in"
        )
    new = lesions.draw(placement_map, lesions.standard(settings.new, volumes_mm3=_NEW_MM3), for_new)
    resolving = [each.body for each in fated if each.design == "resolving"]

    def turn(number: int) -> int:
        """Lesions appear, and disappear, at each follow-up in turn."""
        return 1 + number % (visits - 1)

    designs: dict[int, Design] = {n: "disturbed" for each in fated for n in each.neighbours}
    designs |= {each.body.index: each.design for each in fated}
    ends = {body.index: turn(number) for number, body in enumerate(resolving)}
    courses = [
        Course(body, designs.get(body.index, "stable"), range(ends.get(body.index, visits)))
        for body in baseline.bodies
    ]
    appearing = bodies_of(lesions.apply(scan, new).label_map, len(courses))
    courses += [Course(body, "new", range(turn(n), visits)) for n, body in enumerate(appearing)]
    if not courses:
        raise DataError("the series would have no lesion; give a --lesion-mask, or ask for --new")
    return Series(
        baseline,
        settings,
        courses,
        fated,
        {body.index: Refill.draw(body, placement_map, for_refills) for body in resolving},
        new,
        _atrophy(baseline, courses) if settings.atrophy != 1 else None,
        [acquisition.draw(scan, each, reposition=True) for each in for_rescans.spawn(visits)],
        _samples(courses, fated),
    )


def factors(settings: SeriesSettings, years: float) -> dict[Design, float]:
    """The designed volume factors after some years."""
    return {"enlarging": settings.growth**years, "shrinking": settings.shrinkage**years}


def _counts(settings: SeriesSettings) -> dict[Design, int]:
    """In the order of choosing: fewest lesions are fit to resolve."""
    return {
        "resolving": settings.resolving,
        "enlarging": settings.enlarging,
        "shrinking": settings.shrinking,
    }


def _atrophy(baseline: Baseline, courses: list[Course]) -> warps.Atrophy:
    brain = baseline.anatomy.brain
    tissue = warps.find_tissue(baseline.scan.structural, brain, baseline.scan.anatomy_channel)
    # A lesion that is dark on the T1w would swell like CSF.
    same = brain.canonical().grid.matches(courses[0].body.grid)
    parts_mm = [c.body.points_mm if same else c.body.fine_mm for c in courses]
    own = mask_of_points(brain.grid, np.concatenate(parts_mm))
    tissue = tissue.with_data(tissue.data | (own.data & brain.data))
    # So would one that shares a cell of the coarse warp with CSF, unless that is held with it.
    padded = tissue.data | (dilate(own.data, _HELD_MM, brain.grid.spacing_mm.round(4)) & brain.data)
    plan = warps.draw(brain, tissue.with_data(padded))
    return replace(
        plan, target=tissue, remedy="choose an --atrophy nearer to 1, or shorter --times"
    )


def _samples(courses: list[Course], fated: list[Fated]) -> Samples:
    """A voxel's centre is enough for the smooth atrophy, but not for a local warp."""
    grid = courses[0].body.grid
    centres_mm = np.concatenate([course.body.points_mm for course in courses])
    owners = np.repeat(np.arange(len(courses)), [len(course.body.voxels) for course in courses])
    within = np.zeros(len(owners), bool)
    for each in (each for each in fated if each.growth):
        within |= each.zone.at(centres_mm)
    fine_mm = subdivided(centres_mm[within], grid)
    parts = len(fine_mm) // max(int(within.sum()), 1)
    deformed = np.repeat([False, True], [int(np.count_nonzero(~within)), len(fine_mm)])
    return Samples(
        np.concatenate([centres_mm[~within], fine_mm]),
        np.where(deformed, grid.voxel_mm3 / max(parts, 1), grid.voxel_mm3),
        np.concatenate([owners[~within], np.repeat(owners[within], parts)]),
        deformed,
    )
