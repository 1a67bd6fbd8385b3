"""Dice and HD95 of each corrupted case, and their summary over scans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, DataError
from bidsgate.experiments.robustness import degradation
from bidsgate.experiments.robustness.corruptions import move_mask
from bidsgate.experiments.robustness.make import UNCORRUPTED
from bidsgate.experiments.robustness.plans import CorruptionPlan
from bidsgate.experiments.robustness.records import (
    CaseScore,
    RobustnessEvidence,
    RobustnessScore,
    RobustnessTruth,
)
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics import confusion, hd95
from bidsgate.parallel import prefetch
from bidsgate.results.base import Failure, ScanResult
from bidsgate.results.cases import CLEAN, Case, Gallery
from bidsgate.settings.lesions import RecoveryScoring


def score(context: ScoringContext, scoring: RecoveryScoring) -> RobustnessScore:
    """A corrupted case without a usable prediction counts as null; the clean one must have one."""
    record = context.truth_record("robustness", "truth", RobustnessTruth)
    cases = {case.condition: case for case in context.record.cases}
    modality, anyway = record.grid, None
    if record.truth == "consistency":
        clean = context.prediction(cases[CLEAN])
        modality, truth = clean.modality, clean.mask
        if not truth.data.any():
            raise DataError(
                f"{clean.path}: marks nothing, so there is nothing to be consistent with; give "
                "--reference, or --robustness-truth lesions"
            )
    else:
        truth = _stored_truth(context, UNCORRUPTED, modality)
    if record.truth == "lesions":
        twin = resample_like(context.prediction(cases[CLEAN]).mask, truth.grid)
        anyway = (twin, _grown(twin, scoring.fp_margin)) if twin.data.any() else None

    scorer = _Scorer(context, record, truth, anyway)
    conditions = [record.uncorrupted, *record.plans]
    done = list(prefetch(scorer.score, map(cases.__getitem__, conditions), truth.grid.size))
    return RobustnessScore(
        truth=record.truth,
        grid=modality,
        cases=[case for case, _ in done],
        failures=[each for _, each in done if each],
        strips=context.truth_record("robustness", "gallery", Gallery).pictures,
    )


def summarise(
    results: Sequence[ScanResult[RobustnessScore]], scoring: RecoveryScoring
) -> RobustnessEvidence:
    clean = [(result.subject, result.score.cases[0]) for result in results]
    grouped: dict[str, dict[int, list[tuple[str, CaseScore]]]] = defaultdict(dict)
    for result in results:
        for case in result.score.cases:
            if case.corruption:
                grouped[case.corruption].setdefault(case.severity, []).append(
                    (result.subject, case)
                )
    curves = {name: degradation.curve(clean, cases) for name, cases in grouped.items()}
    start = degradation.level(0, clean)
    return RobustnessEvidence(
        **degradation.overall(start, list(curves.values())),
        scans=len(results),
        subjects=len({result.subject for result in results}),
        truth=results[0].score.truth,
        severities=sorted({severity for cases in grouped.values() for severity in cases}),
        cases=sum(len(result.score.cases) for result in results),
        clean=start,
        by_corruption=curves,
        intervals=degradation.mean_intervals(results),
    )


@dataclass(frozen=True)
class _Scorer:
    context: ScoringContext
    record: RobustnessTruth
    truth: Image
    anyway: tuple[Image, Image] | None
    """What the tool marks on the twin without lesions, and the same with a margin."""

    def score(self, case: Case) -> tuple[CaseScore, Failure | None]:
        plan = self.record.plans.get(case.condition)
        truth, grid = self._truth(case, plan), self.truth.grid
        truth_mm3 = np.count_nonzero(truth) * grid.voxel_mm3
        dice: float | None = 0.0
        distance_mm: float | None = grid.diagonal_mm
        predicted_mm3, failed, undefined = None, None, {}
        try:
            marked = self._marked(case, plan, truth)
        except BidsgateError as error:
            if plan is None:
                raise
            ran = self.context.scoring.pred or self.context.has_output(case)
            failed = failure(self.context.record, "robustness", "score" if ran else "run", error)
            failed = failed.model_copy(update={"reason": f"{case.condition}: {failed.reason}"})
            undefined["predicted_mm3"] = "there is no usable prediction"
        else:
            counts = confusion(marked, truth)
            predicted_mm3 = (counts.tp + counts.fp) * grid.voxel_mm3
            if predicted_mm3 and truth_mm3:
                dice, distance_mm = counts.dice, hd95(marked, truth, grid.spacing_mm)
        if not truth_mm3:
            undefined |= dict.fromkeys(("dice", "hd95_mm"), degradation.NO_TRUTH)
        return CaseScore(
            condition=case.condition,
            corruption=plan.corruption if plan else None,
            severity=plan.severity if plan else 0,
            outcome="failed" if failed else "scored" if predicted_mm3 else "null",
            dice=dice if truth_mm3 else None,
            hd95_mm=distance_mm if truth_mm3 else None,
            truth_mm3=truth_mm3,
            predicted_mm3=predicted_mm3,
            unchanged=case.condition in self.record.unchanged,
            undefined=undefined,
        ), failed

    def _truth(self, case: Case, plan: CorruptionPlan | None) -> Array:
        if plan is None or plan.spatial is None:
            return self.truth.data
        if self.record.truth == "consistency":
            return move_mask(self.truth, plan).data
        return _stored_truth(self.context, case.condition, self.record.grid).data

    def _marked(self, case: Case, plan: CorruptionPlan | None, truth: Array) -> Array:
        marked = resample_like(self.context.prediction(case).mask, self.truth.grid).data
        if self.anyway is None:
            return marked
        twin, near = (move_mask(mask, plan).data if plan else mask.data for mask in self.anyway)
        # The margin spares the tool a patient's own lesions, but takes nothing from ours.
        return marked & ~twin & (truth | ~near)


def _stored_truth(context: ScoringContext, condition: str, modality: str) -> Image:
    mask = context.truth_image(condition, "mask", modality)
    return mask.with_data(mask.data != 0)


def _grown(mask: Image, margin_mm: float) -> Image:
    from edt import edt

    spacing_mm = mask.grid.spacing_mm
    box = bounding_box(mask.data, margin_mm / spacing_mm)
    grown = np.zeros_like(mask.data)
    distance_mm = edt(np.asfortranarray(~mask.data[box]), anisotropy=spacing_mm)
    grown[box] = mask.data[box] | (distance_mm <= margin_mm * 1.001)
    return mask.with_data(grown)


SCORER = Scorer(score=score, summarise=summarise, case_failures=lambda score: score.failures)
