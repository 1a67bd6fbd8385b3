"""Pictures of the smallest lesion and the faintest one that the tool recovered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.experiments.limits.figures import extremes
from bidsgate.experiments.limits.records import GradedLesion, LimitsScore
from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel, close_up
from bidsgate.injection.scoring import labels_for
from bidsgate.results.injection import LesionTruth
from bidsgate.stats.figures import Results

_WIDTH_MM = 30.0


def extremes_by_scan(results: Results, _: Any) -> dict[str, list[GradedLesion]]:
    wanted = defaultdict(list)
    for scan, lesion in extremes(results).values():
        wanted[scan].append(lesion)
    return wanted


def with_pictures(
    context: ScoringContext, score: LimitsScore, wanted: Sequence[GradedLesion]
) -> LimitsScore:
    brain = context.truth_image("brain", "mask", context.record.anatomy_channel)
    pictures = {}
    for case in context.record.cases:
        indices = {lesion.index for lesion in wanted if lesion.condition == case.condition}
        if not indices:
            continue
        truth = context.truth_record(case.condition, "dseg", LesionTruth)
        prediction, image = context.prediction(case), context.image(case)
        _, labels = labels_for(context, case, truth, prediction.modality)
        outlines = [Outline(labels, BLUE), Outline(prediction.mask, ORANGE)]
        panels = [Panel(image), Panel(image, outlines=outlines)]
        for lesion in truth.lesions:
            if lesion.index in indices:
                picture = close_up(panels, brain, lesion.centre_mm, width_mm=_WIDTH_MM)
                pictures[case.condition, lesion.index] = picture
    lesions = [
        lesion.model_copy(update={"picture": pictures.get((lesion.condition, lesion.index))})
        for lesion in score.per_lesion
    ]
    return score.model_copy(update={"per_lesion": lesions})
