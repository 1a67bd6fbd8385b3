"""Scoring the whole image of each virtual patient, as against an expert's mask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.engine import untouched
from bidsgate.engine.context import Prediction, ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.engine.worlds import share_outside
from bidsgate.experiments.virtual.figures import NO_LESION, NO_MARK
from bidsgate.experiments.virtual.options import VirtualScoring
from bidsgate.experiments.virtual.records import (
    PICTURED_MISSES,
    SIZES,
    TISSUES,
    CaseScore,
    FalseMark,
    FoundLesion,
    VirtualLesion,
    VirtualScore,
    VirtualTruth,
)
from bidsgate.experiments.virtual.sweeping import (
    graded_output,
    graded_reading,
    mean_sweep,
    sweep_case,
)
from bidsgate.imaging import Array, Image
from bidsgate.imaging.pictures import BLUE, GREEN, ORANGE, Outline, Panel, close_up, levels
from bidsgate.imaging.resample import resample_like
from bidsgate.injection.virtual import judged, score_lesions
from bidsgate.metrics import label
from bidsgate.metrics.lesion_scores import LesionScores
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.untouched import UntouchedOutput

_WHY = {"lesion_f1": NO_LESION, "lesion_recall": NO_LESION, "lesion_precision": NO_MARK}
# Pictures hide the face, so a mark with no brain this near would be a black square.
_AROUND_MM = 7 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
_VISIBLE_MM3 = 5
_GRAZED = 0.02  # of the truth, which may lie beyond the grid that is scored on
_MEANS = (
    *("dice", "volume_ratio", "load_ml", "unjudged_ml", "false_lesions", "false_volume_mm3"),
    *_WHY,
)


@dataclass(frozen=True)
class _Truth:
    """A virtual patient's lesions and unjudged zone, on the grid of one of its images."""

    modality: str
    labels: Image
    mask: Image
    zone: Image
    lesions: list[VirtualLesion]


def score(context: ScoringContext, scoring: VirtualScoring) -> VirtualScore:
    tissues = context.truth_image("tissues", "dseg")
    cases = [case for case in context.record.cases if case.condition != CLEAN]
    twin = _twin(context)
    if twin:
        context.prediction(twin)  # to fail on the scan itself is to fail
    truths = [context.truth_record(case.condition, "dseg", VirtualTruth) for case in cases]
    per_case: list[CaseScore] = []
    sweeps = []
    for case, record in zip(cases, truths, strict=True):
        prediction = context.prediction(case)
        truth = _truth_for(context, case, record, prediction.modality)
        per_case.append(_score_case(context, case, prediction, truth, tissues, earlier=per_case))
        if scoring.tune:
            graded = graded_output(context, scoring, case, prediction)
            sweeps.append(sweep_case(graded, truth.mask, truth.zone))
    means: dict[str, Any] = {}
    for name in _MEANS:
        known = [value for each in per_case if (value := getattr(each, name)) is not None]
        means[name] = fmean(known) if known else None
    return VirtualScore(
        **means,
        undefined={name: why for name, why in _WHY.items() if means[name] is None},
        own_load_ml=truths[0].own_load_ml,
        load_source=truths[0].load_source,
        generator_version=truths[0].generator_version,
        per_case=per_case,
        sweep=mean_sweep(sweeps, scoring) if sweeps else None,
    )


def _score_case(
    context: ScoringContext,
    case: Case,
    prediction: Prediction,
    known: _Truth,
    tissues: Image,
    earlier: Sequence[CaseScore],
) -> CaseScore:
    """On the grid that the tool chose, against the truth on that grid.

    Only a scan's first case is pictured, but for the misses that are larger than the `earlier`.
    """
    truth, labels, zone = known.mask, known.labels, known.zone
    voxel_mm3 = truth.grid.voxel_mm3
    mask = resample_like(prediction.mask, truth.grid)
    counted = judged(mask.data, zone.data)
    false = mask.with_data(counted & ~truth.data)
    true_voxels, marked, wrong = map(np.count_nonzero, (truth.data, counted, false.data))

    # Lesions are numbered along anatomical axes, whatever the order in which they are stored.
    region = score_lesions(mask.canonical(), truth.canonical(), zone.canonical())
    outcomes = _outcomes_by_index(region.lesions, labels.canonical())
    kept = [each for each in known.lesions if each.index in outcomes]
    lesionwise = {each.key: region.value(each) for each in region.measures if each.key in _WHY}

    tissue = resample_like(tissues, mask.grid).data.T[false.data.T]
    by_tissue = np.bincount(tissue, minlength=len(TISSUES)) * voxel_mm3
    marks, picture = _largest_false_marks(false, tissue), None
    covered = np.bincount(labels.data.T[counted.T], minlength=int(labels.data.max()) + 1)
    missed = _largest_misses([each for each in kept if outcomes[each.index] != "tp"], earlier)
    close_ups = {}
    if missed or not earlier:
        image, brain = context.image(case), tissues.with_data(tissues.data > 0)
        outlines = [Outline(truth, BLUE), Outline(zone, GREEN), Outline(mask, ORANGE)]
        panels = [Panel(image), Panel(image, outlines=outlines)]
        close_ups = {each.index: close_up(panels, brain, each.centre_mm) for each in missed}
        if not earlier:
            picture = levels(image, brain, outlines)
            marks = [_pictured(mark, panels, brain) for mark in marks]
    return CaseScore(
        **lesionwise,
        undefined={name: why for name, why in _WHY.items() if lesionwise[name] is None},
        condition=case.condition,
        grid=known.modality,
        dice=2 * (marked - wrong) / (marked + true_voxels),
        volume_ratio=marked / true_voxels,
        load_ml=true_voxels * voxel_mm3 / 1000,
        unjudged_ml=np.count_nonzero(zone.data) * voxel_mm3 / 1000,
        true_marks=region.lesions.matched_predictions,
        false_lesions=region.lesions.fp,
        false_volume_mm3=wrong * voxel_mm3,
        false_volume_mm3_by_tissue=dict(zip(TISSUES, by_tissue.tolist(), strict=True)),
        marked_unjudged_mm3=(np.count_nonzero(mask.data) - marked) * voxel_mm3,
        per_lesion=[
            FoundLesion(
                **dict(lesion),
                size=next(name for name, most in SIZES.items() if lesion.volume_mm3 <= most),
                found=outcomes[lesion.index] == "tp",
                covered_fraction=round(
                    min(covered[lesion.index] * voxel_mm3 / lesion.volume_mm3, 1), 3
                ),
                picture=close_ups.get(lesion.index),
            )
            for lesion in kept
        ],
        largest_false_marks=marks,
        picture=picture,
    )


def _largest_misses(
    missed: Sequence[VirtualLesion], earlier: Sequence[CaseScore]
) -> list[VirtualLesion]:
    """Those of a case's misses that are among the largest of its scan so far."""
    others = [lesion for case in earlier for lesion in case.per_lesion if not lesion.found]
    largest = sorted([*others, *missed], key=lambda each: -each.volume_mm3)[:PICTURED_MISSES]
    return [lesion for lesion in missed if lesion in largest]


def _pictured(mark: FalseMark, panels: Sequence[Panel], brain: Image) -> FalseMark:
    if mark.volume_mm3 < _VISIBLE_MM3 or not brain.at(_AROUND_MM + mark.centre_mm).any():
        return mark
    return mark.model_copy(update={"picture": close_up(panels, brain, mark.centre_mm)})


def _truth_for(context: ScoringContext, case: Case, record: VirtualTruth, modality: str) -> _Truth:
    """The truth on the grid to score on: the tool's own, unless that leaves lesions out."""
    grid, primary = context.grid(case, modality), context.record.truth_channel
    ending = record.grids[modality]
    if ending:
        centres_mm = [lesion.centre_mm for lesion in record.lesions[case.condition]]
        if (
            not record.lesions[case.condition + ending]
            or not grid.contains(centres_mm).all()
            or share_outside(context.truth_image(case.condition, "dseg"), grid) > _GRAZED
        ):
            return _truth_for(context, case, record, primary)
    labels = context.truth_image(case.condition + ending, "dseg", modality)
    labels = resample_like(labels, grid)
    zone = context.truth_image(f"{case.condition}Unjudged{ending}", "mask", modality)
    return _Truth(
        modality,
        labels,
        mask=labels.with_data(labels.data > 0),
        zone=resample_like(zone.with_data(zone.data > 0), grid),
        lesions=record.lesions[case.condition + ending],
    )


def _outcomes_by_index(scores: LesionScores, labels: Image) -> dict[int, str]:
    """The outcome of each lesion of the label map that is large enough for the protocol."""
    outcomes, voxels = scores.reference_outcomes(), scores.reference_voxels()
    return {int(labels.data[voxel]): str(outcomes[number]) for number, voxel in voxels.items()}


def _largest_false_marks(false: Image, tissue: Array) -> list[FalseMark]:
    """In each tissue, the piece with the most voxels there. `tissue` is that of each voxel."""
    indices = np.flatnonzero(false.data.T)
    piece = label(false.data, 1)[0].T.ravel()[indices]
    marks = []
    for code in np.unique(tissue):
        largest = np.bincount(piece[tissue == code]).argmax()
        own = indices[(tissue == code) & (piece == largest)]
        voxels = np.transpose(np.unravel_index(own, false.grid.shape, order="F"))
        # One of its own voxels, since the centre of a rim lies far from it.
        middle = voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()]
        marks.append(
            FalseMark(
                volume_mm3=len(own) * false.grid.voxel_mm3,
                centre_mm=false.grid.to_world(middle).round(2).tolist(),
                tissue=TISSUES[code],
            )
        )
    return marks


def _twin(context: ScoringContext) -> Case | None:
    """The clean twin, unless the user ran the tool and left it out: no figure here needs it."""
    twin = context.case(CLEAN)
    if twin and context.scoring.pred and not context.has_output(twin):
        return None
    return twin


def _untouched(context: ScoringContext, score: VirtualScore) -> UntouchedOutput | None:
    if _twin(context) is None:
        return None
    case = context.record.cases[0]
    added = context.truth_image(case.condition, "dseg")
    zone = context.truth_image(f"{case.condition}Unjudged", "mask")
    return untouched.beside_added_lesions(context, case, added, zone, 1000 * score.own_load_ml)


SCORER = Scorer(score=score, second_reading=graded_reading, untouched=_untouched)
