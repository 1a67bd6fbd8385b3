"""Scoring one case with injected lesions."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bidsgate.engine.context import (
    ScoringContext,
)
from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.imaging.pictures import BLUE, ORANGE, PINK, Outline, Panel, close_up
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics.recovery import Recovery, score_recovery
from bidsgate.results.base import Picture
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.injection import LOCATIONS, InjectedLesion, LesionTruth
from bidsgate.results.lesions import (
    HEIGHT_BINS,
    NO_LESIONS,
    NO_TWIN,
    SIZE_BINS,
    LesionOutcome,
    LesionScore,
    Outcome,
    Tally,
)
from bidsgate.results.sketch import MaskSketch
from bidsgate.settings.lesions import RecoveryScoring
from bidsgate.stats.sketch import sketch
from bidsgate.storage.segmentations import read_segmentation
from bidsgate.storage.tables import read_label_names

TWIN_FIGURES = (
    "induced_fp_components",
    "induced_fp_volume_mm3",
    "preexisting_fp_components",
    "preexisting_fp_volume_mm3",
)


def score_case(
    context: ScoringContext, case: Case, scoring: RecoveryScoring, details: bool = True
) -> LesionScore:
    """One case's score; with `details`, also pictures of the misses and a sketch of the twin's."""
    truth = context.truth_record(case.condition, "dseg", LesionTruth)
    prediction = context.prediction(case)
    modality, labels = labels_for(context, case, truth, prediction.modality)
    mask = resample_like(prediction.mask, labels.grid)
    untouched = _twin(context, case, prediction.path)
    twin = untouched and resample_like(untouched, labels.grid)
    found = score_recovery(
        mask.data,
        labels.data,
        len(truth.lesions),
        mask.grid.spacing_mm,
        scoring.fp_margin,
        twin.data if twin else None,
    )
    regions = _regions(context, case, labels, len(truth.lesions))
    missed = [lesion for lesion in truth.lesions if not found.recovered[lesion.index - 1]]
    shown = _pictures(context, case, missed, labels, mask, twin) if details and missed else {}
    outcomes = [
        LesionOutcome(
            id=lesion.index,
            centre_mm=lesion.centre_mm,
            nominal_volume_mm3=lesion.nominal_volume_mm3,
            volume_mm3=found.voxels[i] * mask.grid.voxel_mm3,
            contrast=lesion.contrasts[context.record.truth_channel],
            voxels=found.voxels[i],
            height_frac=lesion.height,
            depth_mm=lesion.depth_mm,
            bin=_size_bin(lesion.nominal_volume_mm3),
            height=HEIGHT_BINS[bisect_right((1 / 3, 2 / 3), lesion.height)],
            location=lesion.location,
            region=regions[i],
            detected=bool(found.covered[i] > 0),
            recovered=bool(found.recovered[i]),
            outcome=_outcome(found, i),
            overlap_fraction=found.covered[i],
            picture=shown.get(lesion.index),
        )
        for i, lesion in enumerate(truth.lesions)
    ]
    total, false, induced = _tally(outcomes), found.false, found.induced
    undefined = dict(total.undefined)
    if not twin:
        undefined = dict.fromkeys(TWIN_FIGURES, NO_TWIN) | undefined
    if not outcomes:
        undefined |= dict.fromkeys(("dice", "volume_ratio"), NO_LESIONS)
    twin_sketch = None
    if untouched and details:
        twin_sketch = _sketch(untouched, context.grid(case, context.record.truth_channel))
    return LesionScore(
        **total.model_dump(exclude={"undefined", "intervals", "n"}),
        lesions=total.n,
        undefined=undefined,
        twin=twin is not None,
        grid=modality,
        requested=truth.requested,
        dice=found.dice,
        volume_ratio=found.volume_ratio,
        false_positive_components=false.components,
        false_positive_volume_mm3=false.volume_mm3,
        induced_fp_components=induced.components if induced else None,
        induced_fp_volume_mm3=induced.volume_mm3 if induced else None,
        preexisting_fp_components=false.components - induced.components if induced else None,
        preexisting_fp_volume_mm3=false.volume_mm3 - induced.volume_mm3 if induced else None,
        **breakdowns(outcomes, lambda chosen: _tally([outcomes[i] for i in chosen])),
        per_lesion=outcomes,
        untouched=twin_sketch,
    )


def _size_bin(volume_mm3: float) -> str:
    small, medium, large = SIZE_BINS
    if volume_mm3 < 100:
        return small
    return medium if volume_mm3 <= 500 else large


def labels_for(
    context: ScoringContext, case: Case, truth: LesionTruth, modality: str
) -> tuple[str, Image]:
    """The grid to score on, and its labels: the tool's own, unless lesions lie beyond it."""
    centres_mm = np.reshape([lesion.centre_mm for lesion in truth.lesions], (-1, 3))
    if not context.grid(case, modality).contains(centres_mm).all():
        modality = context.record.truth_channel
    labels = context.truth_image(truth.labels[modality], "dseg", modality)
    return modality, resample_like(labels, context.grid(case, modality))


def _twin(context: ScoringContext, case: Case, prediction: Path) -> Image | None:
    """What the tool marks without the lesions."""
    twin, baseline = context.case(CLEAN), context.inputs.get("baseline")
    if not (twin or baseline):
        return None
    if baseline and baseline.resolve() == prediction.resolve():
        raise DataError(f"{baseline} is both --pred and --baseline; give the source scan's output")
    return context.prediction(twin or case, baseline).mask


def _sketch(mask: Image, grid: Grid) -> MaskSketch:
    """Counted on the tool's grid, and sketched on the one that all tools share."""
    marked = mask.data[bounding_box(mask.data)]
    shared = sketch(resample_like(mask, grid).data, grid.affine, label(marked, 18)[1])
    return shared.model_copy(update={"volume_mm3": np.count_nonzero(marked) * mask.grid.voxel_mm3})


def _tally(lesions: Sequence[LesionOutcome]) -> Tally:
    if not lesions:
        return Tally(
            n=0,
            detected=0,
            recovered=0,
            sensitivity=None,
            recovered_fraction=None,
            undefined=dict.fromkeys(("sensitivity", "recovered_fraction"), NO_LESIONS),
        )
    detected = sum(lesion.detected for lesion in lesions)
    recovered = sum(lesion.recovered for lesion in lesions)
    return Tally(
        n=len(lesions),
        detected=detected,
        recovered=recovered,
        sensitivity=detected / len(lesions),
        recovered_fraction=recovered / len(lesions),
        undefined={},
    )


def breakdowns(
    lesions: Sequence[LesionOutcome], count: Callable[[list[int]], Tally]
) -> dict[str, Any]:
    """`by_size` and its like. `count` tallies the lesions at some positions."""

    def by(key: str, groups: Iterable[str]) -> dict[str, Tally]:
        members: dict[str, list[int]] = {group: [] for group in groups}
        for position, lesion in enumerate(lesions):
            members.get(getattr(lesion, key), []).append(position)
        return {group: count(positions) for group, positions in members.items()}

    return {
        "by_size": by("bin", SIZE_BINS),
        "by_height": by("height", HEIGHT_BINS),
        "by_location": by("location", LOCATIONS),
        "by_region": by("region", sorted({each.region for each in lesions if each.region})),
    }


def _outcome(found: Recovery, i: int) -> Outcome:
    if found.recovered[i]:
        return "recovered"
    if not found.covered[i]:
        return "untouched"
    if found.marked_on_twin[i]:
        return "marked on the twin"
    return "swamped" if found.covered[i] > 0.1 else "too little covered"


def _regions(context: ScoringContext, case: Case, labels: Image, count: int) -> list[str | None]:
    """The region that holds most of each lesion."""
    if "regions" not in context.inputs:
        return [None] * count
    path = context.inputs["regions"]
    given = read_segmentation(path, option="regions").whole
    _, regions = context.placed(given, case, context.record.anatomy_channel, path)
    names = {0: "outside all regions"} | read_label_names(context.inputs.get("region_names"))
    occupied = labels.crop(bounding_box(labels.data))
    voxels = np.argwhere(occupied.data)
    lesion: Array = occupied.data[tuple(voxels.T)]
    region = regions.at(occupied.grid.to_world(voxels))
    found: list[str | None] = []
    for index in range(1, count + 1):
        votes = Counter(sorted(region[lesion == index].tolist()))  # the lowest label wins a tie
        winner, _ = votes.most_common(1)[0]
        found.append(names.get(winner, str(winner)))
    return found


def _pictures(
    context: ScoringContext,
    case: Case,
    lesions: Sequence[InjectedLesion],
    labels: Image,
    mask: Image,
    twin_marks: Image | None,
) -> dict[int, Picture]:
    brain = context.truth_image("brain", "mask", context.record.anatomy_channel)
    after, twin = context.image(case), context.case(CLEAN)
    marked = [Outline(twin_marks, PINK)] if twin_marks else []
    panels = [Panel(context.image(twin), "before", marked)] if twin else []
    panels.append(Panel(after, "after"))
    panels.append(Panel(after, "outlines", [Outline(labels, BLUE), Outline(mask, ORANGE)]))
    return {lesion.index: close_up(panels, brain, lesion.centre_mm) for lesion in lesions}
