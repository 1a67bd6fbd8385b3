"""Dice, HD95 and volume change of each corrupted case."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal, cast

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Illustrator, Scorer
from bidsgate.engine.readers import Output, by_region, reader_for
from bidsgate.engine.structures import change_pct
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, DataError
from bidsgate.experiments.robustness import degradation
from bidsgate.experiments.robustness.breaks import WIDER_TOLERANCE
from bidsgate.experiments.robustness.corruptions import CorruptionPlan
from bidsgate.experiments.robustness.corruptions.spatial import Elastic
from bidsgate.experiments.robustness.curves import NO_DISTANCE, NO_TRUTH
from bidsgate.experiments.robustness.figures import FIGURES
from bidsgate.experiments.robustness.options import INJECTED, RobustnessScoring
from bidsgate.experiments.robustness.pictures import with_pictures, worst_cases
from bidsgate.experiments.robustness.records import (
    CaseScore,
    RobustnessEvidence,
    RobustnessScore,
    RobustnessTruth,
)
from bidsgate.experiments.robustness.truths import CaseTruth, Truths
from bidsgate.imaging import Array, Image
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics import confusion, hd95
from bidsgate.parallel import prefetch
from bidsgate.results.base import Failure
from bidsgate.results.cases import UNCORRUPTED, Case, CaseManifest, Gallery
from bidsgate.results.structures import LARGE_MM3, SPECK_MM3, Structure, at_least
from bidsgate.stats.figures import Results, evidence_fields

Figures = dict[str, Any]


def score(context: ScoringContext, scoring: RobustnessScoring) -> RobustnessScore:
    """A corrupted case without a usable prediction counts as null; the clean one must have one."""
    scorer = CaseScorer(context)
    record, truths = scorer.record, scorer.truths
    cases = {case.condition: case for case in context.record.cases}
    run = [cases[name] for name in (record.uncorrupted, *record.plans) if name in cases]
    voxels = truths.clean.image.grid.size if truths.clean.image else 0
    done = list(prefetch(scorer.score, run, voxels))
    scored = [case for case, _ in done]
    failures = [failed for _, failed in done if failed]
    try:
        _require_input_read(truths, scored)
    except DataError as error:
        failures.append(failure(context.record, "robustness", "score", error))
    strips = context.truth_record("robustness", "gallery", Gallery).pictures
    return scorer.of_scan(scored).model_copy(update={"failures": failures, "strips": strips})


def _require_input_read(truths: Truths, scored: Sequence[CaseScore]) -> None:
    """Refuse an output that is the same in every case: it would meet every bound on a change."""
    if len({case.predicted_mm3 for case in scored}) > 1:
        return
    if any(case.unmoved for case in scored):
        raise DataError(
            f"{truths.output.path}: is the same in every case, although the head moved; check that "
            "the tool reads its input"
        )
    if truths.truth == "consistency" and truths.reader.outlines_nothing(truths.output):
        raise DataError(
            f"{truths.output.path}: is the same in every case, and outlines nothing in the scan; "
            "check that the tool reads its input"
        )


def _select(records: Sequence[CaseManifest], scoring: RobustnessScoring) -> list[CaseManifest]:
    """For a lesion tool, refuse the scans without a virtual patient if other scans have one.

    Dice on virtual lesions cannot be averaged with Dice against the tool's own output.
    """
    own = [record for record in records if record.experiment == "robustness"]
    hosts = set()
    for record in own:
        if any(case.condition == UNCORRUPTED for case in record.cases):
            hosts.add(record.base)
    if scoring.tool_kind != "lesions" or not hosts:
        return own
    selected = []
    for record in own:
        if record.status == "ready" and record.base not in hosts:
            reason = (
                "it cannot host a virtual patient, as the other scans do (its page says why); give "
                "--reference or --robustness-truth consistency, or select the other scans"
            )
            refusal = {"status": "refused", "reason": reason, "exit_code": DataError.exit_code}
            record = record.model_copy(update=refusal)
        selected.append(record)
    return selected


class CaseScorer:
    """Scores the cases of one scan."""

    def __init__(self, context: ScoringContext) -> None:
        self.record = context.truth_record("robustness", "truth", RobustnessTruth)
        first = context.case(self.record.uncorrupted)
        self.truths = Truths.of(self.record, by_region(reader_for(context, first)))
        self.reader = self.truths.reader
        self.uncorrupted_output = self.truths.output  # without it, the scan cannot be scored
        self.invented: dict[str, Structure] = {}
        """Labels that only corrupted cases have, at their largest."""

    def of_scan(self, cases: list[CaseScore]) -> RobustnessScore:
        """The scan's score from these cases, of which the uncorrupted is the first."""
        context = self.reader.context
        tolerance_pct = cast(RobustnessScoring, context.scoring).volume_tolerance
        if self.reader.protocol:
            tolerance_pct *= WIDER_TOLERANCE  # a tumour's edges are gradual
        settings = context.record.settings
        suite = {}
        if settings.get("corrupted_cases"):
            suite = {name: list(settings["severities"]) for name in settings["corruptions"]}
        return RobustnessScore(
            truth=self.truths.truth,
            grid=self.truths.modality,
            cases=cases,
            failures=[],
            tool_kind=self.reader.kind,
            protocol=self.reader.protocol,
            structures=dict(sorted(self.invented.items())) | self.truths.structures,
            invented=sorted(self.invented),
            volume_tolerance_pct=tolerance_pct,
            suite=suite,
            why_not_virtual=self.record.why_not_virtual,
        )

    def score(self, case: Case) -> tuple[CaseScore, Failure | None]:
        plan = self.record.plans.get(case.condition)
        truth = self.truths.of_case(case.condition)
        output, failed = self._read_output(case, plan)
        predicted_mm3, figures = self._overlap(output, truth)
        if self.reader.of_anatomy:
            figures |= self._volumes(output, truth, plan, case.condition)
            figures["unmoved"] = bool(predicted_mm3) and self._unmoved(output, truth, plan)

        undefined = _why_undefined(figures, truth)
        outcome: Literal["scored", "null", "failed"] = "scored"
        if failed:
            outcome = "failed"
            undefined["predicted_mm3"] = "there is no usable prediction"
        elif not predicted_mm3:
            outcome = "null"
        case_score = CaseScore(
            **figures,
            condition=case.condition,
            corruption=plan.corruption if plan else None,
            severity=plan.severity if plan else 0,
            outcome=outcome,
            truth_mm3=self.reader.total_mm3(truth.volumes_mm3),
            predicted_mm3=None if failed else predicted_mm3,
            unchanged=case.condition in self.record.unchanged,
            undefined=undefined,
        )
        return case_score, failed

    def _read_output(
        self, case: Case, plan: CorruptionPlan | None
    ) -> tuple[Output | None, Failure | None]:
        """The tool's output on a case, or the failure that says why there is none."""
        if plan is None:
            return self.uncorrupted_output, None
        context = self.reader.context
        try:
            return self.reader.read(case), None
        except BidsgateError as error:
            ran = context.scoring.pred or self.reader.scoring.volumes or context.has_output(case)
            failed = failure(context.record, "robustness", "score" if ran else "run", error)
            return None, failed.model_copy(update={"reason": f"{case.condition}: {failed.reason}"})

    def _overlap(self, output: Output | None, truth: CaseTruth) -> tuple[float, Figures]:
        """The predicted volume in mm³, and the figures of Dice and HD95."""
        if truth.image is None:
            predicted_mm3 = sum(output.volumes_mm3.values()) if output else 0.0
            return predicted_mm3, {"dice": None, "hd95_mm": None}
        marked = np.zeros_like(truth.image.data)
        if output and output.labels:
            marked = resample_like(output.labels, truth.image.grid).data
        if truth.unjudged is not None:
            marked = marked * ~truth.unjudged
        predicted_mm3 = np.count_nonzero(marked) * truth.image.grid.voxel_mm3
        if self.reader.several_labels:
            return predicted_mm3, self._overlap_of_labels(marked, truth.image, truth)
        return predicted_mm3, self._overlap_of_mask(marked, truth.image, truth)

    def _overlap_of_mask(self, marked: Array, true: Image, truth: CaseTruth) -> Figures:
        if not truth.volumes_mm3:
            return {"dice": None, "hd95_mm": None}
        dice = confusion(marked, true.data).dice
        by_structure = dict.fromkeys(self.truths.structures, dice)
        distance_mm = _distance_mm(marked, true)
        return {"dice": dice, "hd95_mm": distance_mm, "dice_by_structure": by_structure}

    def _overlap_of_labels(self, marked: Array, true: Image, truth: CaseTruth) -> Figures:
        """Dice and HD95 of each structure by itself. Labels that a reference lacks are ignored."""
        reader = self.reader
        against_itself = self.truths.truth == "consistency"
        overlaps = reader.dice(marked, true.data)
        dice = {}
        for key, value in overlaps.items():
            is_invented = against_itself and key not in self.truths.structures
            if key in truth.volumes_mm3 or is_invented:
                dice[key] = round(value, 6)
        outlined = [key for key in self._at_least(SPECK_MM3) if key in truth.volumes_mm3]
        judged = outlined
        if reader.protocol and not against_itself and truth.volumes_mm3:
            # As in BraTS, a region that the reference lacks scores 1 if the tool lacks it too, and
            # otherwise 0. An empty output scores 0 in every region.
            if_both_lack = 1.0 if marked.any() else 0.0
            dice = {
                key: round(overlaps.get(key, if_both_lack), 6) for key in self.truths.structures
            }
            judged = list(dice)
        distances_mm = []
        if not against_itself:
            for key in outlined:
                true_mask = true.with_data(reader.mask(true.data, key))
                distances_mm.append(_distance_mm(reader.mask(marked, key), true_mask))
        return {
            "dice": fmean(dice[key] for key in judged) if judged else None,
            "hd95_mm": fmean(distances_mm) if distances_mm else None,
            "dice_by_structure": dice,
        }

    def _volumes(
        self, output: Output | None, truth: CaseTruth, plan: CorruptionPlan | None, condition: str
    ) -> Figures:
        """Changes from the tool's own uncorrupted volumes, or from the true ones if it has none."""
        moves = bool(plan and plan.moves)
        clean = self.truths.output.volumes_mm3
        found = output.volumes_mm3 if output else {}
        # Without an outline, the true volumes after a movement are known only for cases in view.
        unknown = moves and not truth.image and condition not in self.record.in_view
        if plan is None or (unknown and found):
            return {}
        changes, sampling = {}, {}
        for key, true_mm3 in truth.volumes_mm3.items():
            before_mm3 = self.truths.clean.volumes_mm3[key]
            factor = true_mm3 / before_mm3
            expected_mm3 = clean.get(key, before_mm3)
            if moves:
                expected_mm3 *= factor
            # Adding 0.0 turns −0.0 into 0.0.
            changes[key] = round(change_pct(expected_mm3, found.get(key, 0.0)), 4) + 0.0
            if factor != 1 and not moves:
                sampling[key] = round(100 * (factor - 1), 4)
        large = [changes[key] for key in self._at_least(LARGE_MM3) if key in changes]
        if output and self.truths.truth == "consistency":
            for key in found.keys() - clean.keys():
                changes[key] = change_pct(0, found[key])
                each = output.structures[key]
                self.invented[key] = max(
                    each, self.invented.get(key, each), key=lambda s: s.volume_mm3
                )
        return {
            "volume_change_pct": max(large, key=abs, default=None),
            "volume_change_pct_by_structure": dict(sorted(changes.items())),
            "sampling_pct_by_structure": sampling,
        }

    def _unmoved(
        self, output: Output | None, truth: CaseTruth, plan: CorruptionPlan | None
    ) -> bool:
        """A tool that ignores its input is as steady as can be, until the head moves."""
        clean = self.truths.output
        if not (plan and plan.moves and output and output.structures == clean.structures):
            return False
        if not (output.labels and clean.labels and truth.image and self.truths.clean.image):
            return isinstance(plan.spatial, Elastic)
        moved = not np.array_equal(truth.image.data, self.truths.clean.image.data)
        return moved and np.array_equal(output.labels.data, clean.labels.data)

    def _at_least(self, least_mm3: float) -> list[str]:
        return at_least(self.truths.clean.volumes_mm3, least_mm3)


def _why_undefined(figures: Figures, truth: CaseTruth) -> dict[str, str]:
    """The reason for each of Dice and HD95 that a case lacks."""
    missing = [name for name in ("dice", "hd95_mm") if figures[name] is None]
    if truth.image is None:
        return dict.fromkeys(missing, "a table has no outlines")
    if figures["dice"] is None:
        return dict.fromkeys(missing, NO_TRUTH)
    return dict.fromkeys(missing, NO_DISTANCE)


def _distance_mm(marked: Array, truth: Image) -> float:
    """HD95, or the image's diagonal where that is undefined."""
    if marked.any():
        distance_mm = hd95(marked, truth.data, truth.grid.spacing_mm)
        if distance_mm is not None:
            return distance_mm
    return truth.grid.diagonal_mm


def summarise(results: Results, _: Any = None) -> RobustnessEvidence:
    known = dict(degradation.summarise(results))
    return RobustnessEvidence(**evidence_fields(FIGURES, results, known))


SCORER = Scorer(
    score=score,
    summarise=summarise,
    illustrator=Illustrator(worst_cases, with_pictures),
    case_failures=lambda score: score.failures,
    select=_select,
    tests_lesions=lambda record: record.settings.get("robustness_truth") in INJECTED,
)
