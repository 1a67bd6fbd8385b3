"""Atrophy scores pooled over scans: recovery, the dose-response and its noise floor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.atrophy.figures import FIGURES, FLOOR, structure_changes
from bidsgate.experiments.atrophy.measuring import score
from bidsgate.experiments.atrophy.options import AtrophyScoring
from bidsgate.experiments.atrophy.records import (
    NEAR_ZERO,
    AtrophyEvidence,
    AtrophyScore,
    Dose,
    MeanStructure,
)
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CaseManifest
from bidsgate.results.structures import SPECK_MM3
from bidsgate.results.untouched import WHOLE_MASK, SketchedStructure, UntouchedOutput
from bidsgate.stats.figures import Results, evidence_fields
from bidsgate.stats.pooled import Estimate
from bidsgate.storage.volumes import VolumeTable


def summarise(results: Sequence[ScanResult[AtrophyScore]], _: Any = None) -> AtrophyEvidence:
    if len({result.score.measures for result in results}) > 1:
        raise DataError("some outputs are numbers and some are images; say --measures for both")
    fields = evidence_fields(FIGURES, results)
    floor = FLOOR.read(fields)
    fields["by_condition"] = {
        condition: _dose(results, condition, figures, floor)
        for condition, figures in fields["by_condition"].items()
    }
    structures = [
        (label, _structure(results, label, figures))
        for label, figures in fields.get("by_structure", {}).items()
    ]
    structures.sort(key=lambda item: _badness(item[1]), reverse=True)
    fields["by_structure"] = dict(structures)
    return AtrophyEvidence(**fields, measures=results[0].score.measures)


def _structure(results: Results, label: str, figures: Mapping[str, Any]) -> MeanStructure:
    changes = [change for change in structure_changes(results, label) if change]
    return MeanStructure(
        **figures,
        scans=len(changes),
        name=changes[0].name,
        in_total=any(change.in_total for change in changes),
        scans_in_total=sum(change.in_total for change in changes),
        volume_before_mm3_mean=fmean(change.volume_before_mm3 for change in changes),
    )


def _badness(structure: MeanStructure) -> tuple[bool, float, float]:
    """By the size of the error, or else of the structure; the smallest come last."""
    size_mm3 = structure.volume_before_mm3_mean
    return size_mm3 >= SPECK_MM3, structure.abs_error_pct_mean or 0, size_mm3


def _dose(results: Results, condition: str, figures: dict[str, Any], floor: Estimate) -> Dose:
    every = [pair for result in results for pair in result.score.pairs]
    pairs = [pair for pair in every if pair.condition == condition]
    detected = None
    if floor.value is None:
        figures["undefined"]["detected"] = floor.why
    elif figures["recovery_mean"] is None:
        figures["undefined"]["detected"] = NEAR_ZERO
    else:
        beyond = [pair for pair in pairs if abs(pair.measured_change_pct) > floor.value]
        detected = sum((pair.recovery or 0) > 0 for pair in beyond)
    return Dose(**figures, detected=detected, scans=len(pairs), factor=pairs[0].factor)


def _select(records: Sequence[CaseManifest], scoring: AtrophyScoring) -> list[CaseManifest]:
    if scoring.volumes:
        VolumeTable.read(scoring.volumes)  # an unreadable table is refused once, not for each scan
    return [record for record in records if record.experiment == "atrophy"]


def _untouched(context: ScoringContext, score: AtrophyScore) -> UntouchedOutput | None:
    """The output on the sham; or the volumes before, from a tool that gets both visits at once."""
    sham = context.record.cases[0]
    if context.has_output(sham):
        return untouched.on_case(context, sham)
    if score.volume_before_mm3 is None:
        return None
    main = next(pair for pair in score.pairs if pair.condition == score.condition)
    structures = {
        str(each.label): SketchedStructure(name=each.name, volume_mm3=each.volume_before_mm3)
        for each in main.structures
        if each.volume_before_mm3 is not None
    }
    total = {WHOLE_MASK: SketchedStructure(name="the volume", volume_mm3=score.volume_before_mm3)}
    return UntouchedOutput(
        read_on=sham.condition, tool_kind="volumes", structures=structures or total
    )


SCORER = Scorer(
    score=score,
    summarise=summarise,
    untouched=_untouched,
    case_failures=lambda score: score.failures,
    select=_select,
)
