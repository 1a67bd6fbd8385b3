"""One visit: its images after a single resampling, and the truth measured on its warped labels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.longitudinal.series.labels import draw_labels
from bidsgate.experiments.longitudinal.series.plan import Series, factors
from bidsgate.imaging import Array, Image, Scan
from bidsgate.results.acquisition import RescanPlan
from bidsgate.transforms import acquisition, lesions
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.warps import Chain, Warp


@dataclass(frozen=True)
class MadeVisit:
    """The arrays have an entry for each of the series' courses."""

    scan: Scan
    labels: Image
    brain: Image
    move: Callable[[Image], Image]
    """Carries a label map of the baseline along with the anatomy."""
    brain_factor: float
    volumes_mm3: Array
    atrophy_factors: Array
    centres_mm: Array


def make_visit(series: Series, number: int) -> MadeVisit:
    settings, plan = series.settings, series.rescans[number]
    years = settings.times[number] - settings.times[0]
    brain_factor = settings.atrophy**years
    local, loss = warps(series, years)
    movement = acquisition.movement_matrix(plan)
    chain = Chain([*local, *loss, movement])
    scan = _acquired(_with_lesions(series, number), chain, plan, series.new.zeros)

    samples = series.samples
    points_mm, local_mm3 = samples.points_mm.copy(), samples.volumes_mm3.copy()
    deformed = points_mm[samples.deformed]
    local_mm3[samples.deformed] *= Chain(local).jacobian_at(deformed)
    points_mm[samples.deformed] = Chain(local).forward(deformed)
    volumes_mm3 = local_mm3 * Chain(loss).jacobian_at(points_mm)
    points_mm = Chain([*loss, movement]).forward(points_mm)

    def total(values: Array) -> Array:
        return np.bincount(samples.lesions, values, len(series.courses))

    seen = scan.primary.grid.contains(points_mm)
    seen &= np.array([number in course.visits for course in series.courses])[samples.lesions]
    whole_mm3 = total(volumes_mm3)
    brain = series.baseline.anatomy.brain  # nothing moves at its edge, as the skull is still
    return MadeVisit(
        scan,
        draw_labels(scan.primary, points_mm[seen], volumes_mm3[seen], samples.lesions[seen] + 1),
        acquisition.move_labels(brain, movement),
        chain.move_labels,
        brain_factor,
        total(volumes_mm3 * seen),
        whole_mm3 / total(local_mm3),
        np.transpose([total(along * volumes_mm3) / whole_mm3 for along in points_mm.T]),
    )


def warps(series: Series, years: float) -> tuple[list[Warp], list[Warp]]:
    """Those of the lesions, and that of the brain if it changes."""
    if not years:
        return [], []
    loss = [series.atrophy.step(series.settings.atrophy**years).warp] if series.atrophy else []
    factor = factors(series.settings, years)
    return [f.growth.warp(factor[f.design], loss) for f in series.fated if f.growth], loss


def _acquired(scan: Scan, chain: Chain, plan: RescanPlan, zeros: dict[str, float]) -> Scan:
    """From a scan whose zeros are at 0, to one with the source's."""
    images = {}
    for names in distinct_grids(scan).values():
        moved = chain.render_alike([scan.images[name] for name in names])
        for name in names:
            images[name] = acquisition.acquire(
                _raised(moved.pop(0), zeros[name]), plan.images[name]
            )
    return scan.map(lambda name, _: images[name])


def _raised(image: Image, by: float) -> Image:
    return image.with_data(image.data + np.float32(by)) if by else image


def _with_lesions(series: Series, number: int) -> Scan:
    """The baseline, less what has resolved by this visit and with what has appeared, and with
    each image's true zero at 0."""
    gone = [
        series.refills[course.body.index]
        for course in series.courses
        if course.design == "resolving" and number not in course.visits
    ]

    def refilled(modality: str, image: Image) -> Image:
        image = _raised(image, -series.new.zeros[modality])
        if not gone:
            return image
        result = image.with_data(np.array(image.data, order="F"))
        turned = result.canonical()
        level = series.new.white_matter_medians[modality] - series.new.zeros[modality]
        for refill in gone:
            box, values = refill.patch(turned, level)
            turned.data[box] = values
        return result

    courses = [course for course in series.courses if course.design == "new"]
    present = [
        lesion
        for lesion, course in zip(series.new.lesions, courses, strict=True)
        if number in course.visits
    ]
    scan = series.baseline.scan
    if present:
        scan = lesions.apply(scan, series.new.model_copy(update={"lesions": present})).scan
    return scan.map(refilled)
