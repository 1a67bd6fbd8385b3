"""Dice and HD95 of each corrupted case, and their summary over scans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.changes.corruptions import move_mask
from bidsgate.errors import BidsgateError, DataError
from bidsgate.experiments.ahead import ahead
from bidsgate.experiments.robustness.cases import UNCORRUPTED
from bidsgate.experiments.trial import Trial
from bidsgate.experiments.workers import failure
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import onto
from bidsgate.metrics import confusion, degradation, hd95
from bidsgate.results.base import Failure, ScanResult
from bidsgate.results.cases import CLEAN, Case, Gallery
from bidsgate.results.corruptions import CorruptionPlan
from bidsgate.results.robustness import (
    CaseScore,
    RobustnessEvidence,
    RobustnessScore,
    RobustnessTruth,
)
from bidsgate.settings.common import RecoveryScoring


def score(trial: Trial, scoring: RecoveryScoring) -> RobustnessScore:
    """A corrupted case without a usable prediction counts as null; the clean one must have one."""
    record = trial.truth_record("robustness", "truth", RobustnessTruth)
    cases = {case.condition: case for case in trial.record.cases}
    modality, anyway = record.grid, None
    if record.truth == "consistency":
        clean = trial.prediction(cases[CLEAN])
        modality, truth = clean.modality, clean.mask
        if not truth.data.any():
            raise DataError(
                f"{clean.path}: marks nothing, so there is nothing to be consistent with; give "
                "--reference, or --robustness-truth lesions"
            )
    else:
        truth = _stored_truth(trial, UNCORRUPTED, modality)
    if record.truth == "lesions":
        twin = onto(trial.prediction(cases[CLEAN]).mask, truth.grid)
        anyway = (twin, _grown(twin, scoring.fp_margin)) if twin.data.any() else None

    scorer = _Scorer(trial, record, truth, anyway)
    conditions = [record.uncorrupted, *record.plans]
    done = list(ahead(scorer.score, map(cases.__getitem__, conditions), truth.grid.size))
    return RobustnessScore(
        truth=record.truth,
        grid=modality,
        cases=[case for case, _ in done],
        failures=[each for _, each in done if each],
        strips=trial.truth_record("robustness", "gallery", Gallery).pictures,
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
    trial: Trial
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
            ran = self.trial.scoring.pred or self.trial.has_output(case)
            failed = failure(self.trial.record, "robustness", "score" if ran else "run", error)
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
        return _stored_truth(self.trial, case.condition, self.record.grid).data

    def _marked(self, case: Case, plan: CorruptionPlan | None, truth: Array) -> Array:
        marked = onto(self.trial.prediction(case).mask, self.truth.grid).data
        if self.anyway is None:
            return marked
        twin, near = (move_mask(mask, plan).data if plan else mask.data for mask in self.anyway)
        # The margin spares the tool a patient's own lesions, but takes nothing from ours.
        return marked & ~twin & (truth | ~near)


def _stored_truth(trial: Trial, condition: str, modality: str) -> Image:
    mask = trial.truth_image(condition, "mask", modality)
    return mask.with_data(mask.data != 0)


def _grown(mask: Image, margin_mm: float) -> Image:
    from edt import edt

    spacing_mm = mask.grid.spacing_mm
    box = bounding_box(mask.data, margin_mm / spacing_mm)
    grown = np.zeros_like(mask.data)
    distance_mm = edt(np.asfortranarray(~mask.data[box]), anisotropy=spacing_mm)
    grown[box] = mask.data[box] | (distance_mm <= margin_mm * 1.001)
    return mask.with_data(grown)
