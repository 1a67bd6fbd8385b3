"""A picture of each break: the case at the severity that is named, with the tool's output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import by_region, reader_for
from bidsgate.errors import BidsgateError
from bidsgate.experiments.robustness.corruptions import move_mask
from bidsgate.experiments.robustness.records import (
    Break,
    CaseScore,
    RobustnessEvidence,
    RobustnessScore,
    RobustnessTruth,
)
from bidsgate.experiments.robustness.truths import Truths
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel, strip
from bidsgate.imaging.resample import resample_like
from bidsgate.parallel import prefetch
from bidsgate.results.base import Picture
from bidsgate.results.cases import Case
from bidsgate.stats.figures import Results

_PIXELS = 230


@dataclass(frozen=True)
class Wanted:
    """A case to draw, and the structure that broke in it; None for all that the tool marks."""

    condition: str
    structure: str | None


def worst_cases(results: Results, total: RobustnessEvidence) -> dict[str, list[Wanted]]:
    """By scan: for each break, the worst case at its severity."""
    wanted = defaultdict(list)
    for corruption, curve in total.by_corruption.items():
        found = curve.first_break
        if found is None:
            continue
        cases = [
            (-_harm(case, result.score.cases[0], found), result.scan, case.condition)
            for result in results
            for case in result.score.cases
            if case.corruption == corruption and case.severity == found.severity
        ]
        if cases:
            _, scan, condition = min(cases)
            wanted[scan].append(Wanted(condition, found.structure))
    return wanted


def _harm(case: CaseScore, clean: CaseScore, found: Break) -> float:
    if found.cause == "volume":
        return abs(case.volume_change_pct_by_structure.get(found.structure or "", 0))
    if found.cause == "unmoved":
        return case.unmoved
    if found.structure:
        return 1 - case.dice_by_structure.get(found.structure, 1)
    return 0 if case.dice is None else (clean.dice or 0) - case.dice


def with_pictures(
    context: ScoringContext, score: RobustnessScore, wanted: Sequence[Wanted]
) -> RobustnessScore:
    record = context.truth_record("robustness", "truth", RobustnessTruth)
    cases = {case.condition: case for case in context.record.cases}
    clean = cases[record.uncorrupted]
    truths = Truths.of(record, by_region(reader_for(context, clean)))
    clean_image = context.image(clean, truths.modality)
    brain = context.found_brain(clean, truths.modality)
    clean_stripped = _within(clean_image, brain)

    def draw(each: Wanted) -> Picture | None:
        case, plan = cases[each.condition], record.plans[each.condition]
        before, after = (_outlines(truths, one, each.structure) for one in (clean, case))
        if context.has_image(case, truths.modality):
            image = context.image(case, truths.modality)
        elif after:  # with --discard-cases, the outlines are drawn on black
            image = clean_image.with_data(np.zeros_like(clean_image.data))
        else:
            return None
        shown, clean_shown = brain, clean_image
        if plan.moves:
            # Each image is cut to its own brain, or a large movement would show the face.
            moved = move_mask(brain, plan)
            shown = brain.with_data(brain.data | moved.data)
            clean_shown = clean_stripped
            image = _within(image, moved)
        panels = [
            Panel(clean_shown, "before", before, window="before"),
            Panel(image, f"severity {plan.severity}", after, window="after"),
        ]
        at_mm = _most_harmed([] if plan.moves else before, after, shown)
        return strip(panels, shown, at_mm=at_mm, pixels=_PIXELS)

    conditions = [each.condition for each in wanted]
    pictures = dict(zip(conditions, prefetch(draw, wanted, clean_image.grid.size), strict=True))
    drawn = [
        case.model_copy(update={"picture": pictures.get(case.condition)}) for case in score.cases
    ]
    return score.model_copy(update={"cases": drawn})


def _within(image: Image, brain: Image) -> Image:
    return image.with_data(image.data * resample_like(brain, image.grid).data)


def _outlines(truths: Truths, case: Case, structure: str | None) -> list[Outline]:
    """The truth and the marks that are judged, on one grid. A table has neither."""
    truth = truths.of_case(case.condition)
    if truth.image is None:
        return []
    try:
        labels = truths.reader.read(case).labels
    except BidsgateError:  # the case failed, and counts as empty
        labels = None
    marked = np.zeros_like(truth.image.data)
    if labels:
        marked = resample_like(labels, truth.image.grid).data
    if structure and truths.reader.several_labels:
        true, marked = (truths.reader.mask(each, structure) for each in (truth.image.data, marked))
    else:
        true, marked = truth.image.data != 0, marked != 0
    if truth.unjudged is not None:
        marked &= ~truth.unjudged
    return [
        Outline(truth.image.with_data(true), BLUE),
        Outline(truth.image.with_data(marked), ORANGE),
    ]


def _most_harmed(
    before: Sequence[Outline], after: Sequence[Outline], brain: Image
) -> Sequence[float] | None:
    """A point on the axial slice with most voxels of the brain that are wrong only `after`."""
    if not after:
        return None
    true, marked = (outline.mask for outline in after)
    wrong = true.data != marked.data
    if before:
        wrong &= before[0].mask.data == before[1].mask.data
    if brain.data.any():  # nothing else is shown
        wrong &= resample_like(brain, true.grid).data != 0
    if not wrong.any():
        return None
    upright = true.with_data(wrong).canonical()
    level = np.count_nonzero(upright.data, axis=(0, 1)).argmax()
    across, along = np.argwhere(upright.data[:, :, level]).mean(axis=0)
    return upright.grid.to_world([across, along, level]).tolist()
