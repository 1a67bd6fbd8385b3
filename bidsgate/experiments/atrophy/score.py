"""Atrophy scores pooled over scans: recovery, the dose-response and its noise floor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.atrophy.measuring import NEAR_ZERO, NO_OUTLINE, score
from bidsgate.experiments.atrophy.options import AtrophyScoring
from bidsgate.experiments.atrophy.records import (
    AtrophyEvidence,
    AtrophyScore,
    Change,
    Dose,
    MeanStructure,
    PairChange,
    StructureChange,
)
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CaseManifest
from bidsgate.results.structures import SPECK_MM3
from bidsgate.results.untouched import WHOLE_MASK, SketchedStructure, UntouchedOutput
from bidsgate.stats import pooled
from bidsgate.stats.pooled import Estimate
from bidsgate.stats.repeatability import repeatability_coefficient
from bidsgate.storage.volumes import VolumeTable

_NO_FLOOR = "needs unchanged pairs; give several factors, or --unchanged"
_NO_RESPONSE = "the measured change does not follow the true one"


def summarise(results: Sequence[ScanResult[AtrophyScore]], _: Any = None) -> AtrophyEvidence:
    if len({result.score.measures for result in results}) > 1:
        raise DataError("some outputs are numbers and some are images; say --measures for both")
    pairs: dict[str, list[tuple[str, PairChange]]] = defaultdict(list)
    structures: dict[str, list[tuple[str, StructureChange]]] = defaultdict(list)
    # A scan whose largest change failed has a smaller one in its place, and so a smaller error.
    scored = [pair for each in results for pair in each.score.pairs]
    largest = max(scored, key=lambda pair: abs(pair.factor - 1)).condition
    for result in results:
        for pair in result.score.pairs:
            pairs[pair.condition].append((result.subject, pair))
            for structure in pair.structures if pair.condition == largest else ():
                structures[str(structure.label)].append((result.subject, structure))

    subjects = [result.subject for result in results]
    figures = _means(pairs[largest])
    for name in ("slope", "intercept_pct"):
        values = [getattr(result.score, name) for result in results]
        figures[name] = pooled.mean(values, subjects, why=results[0].score.undefined.get(name, ""))

    # About zero and not about their mean: a tool that always reports a loss has a high floor.
    noise = [p.measured_change_pct for each in pairs.values() for _, p in each if p.factor == 1]
    floor_pct, slope = repeatability_coefficient(noise) if noise else None, figures["slope"]
    floor = smallest = Estimate(floor_pct, why=_NO_FLOOR)
    if floor_pct is not None:
        if slope.value is None:
            smallest = slope
        elif slope.value < 0.01:  # a constant has no noise, which must meet no bound
            floor = smallest = Estimate(None, why=_NO_RESPONSE)
        else:
            smallest = Estimate(floor_pct / slope.value)

    return AtrophyEvidence(
        **pooled.fields(
            **figures,
            floor_pct=floor,
            smallest_detectable_change_pct=smallest,
        ),
        scans=len(results),
        subjects=len(set(subjects)),
        measures=results[0].score.measures,
        pairs=sum(map(len, pairs.values())),
        unchanged_pairs=len(noise),
        by_condition={condition: _dose(each, floor_pct) for condition, each in pairs.items()},
        by_structure=_by_structure(structures),
    )


def _by_structure(
    structures: Mapping[str, Sequence[tuple[str, StructureChange]]],
) -> dict[str, MeanStructure]:
    """By the size of the error, or else of the structure; the smallest come last."""
    found = {
        key: MeanStructure(
            **pooled.fields(**_means(each)),
            scans=len(each),
            name=each[0][1].name,
            in_total=any(s.in_total for _, s in each),
            scans_in_total=sum(s.in_total for _, s in each),
            volume_before_mm3_mean=fmean(s.volume_before_mm3 for _, s in each),
        )
        for key, each in structures.items()
    }

    def badness(key: str) -> tuple[bool, float, float]:
        size_mm3 = found[key].volume_before_mm3_mean
        return size_mm3 >= SPECK_MM3, found[key].abs_error_pct_mean or 0, size_mm3

    return {key: found[key] for key in sorted(found, key=badness, reverse=True)}


def _dose(pairs: Sequence[tuple[str, PairChange]], floor_pct: float | None) -> Dose:
    figures, detected = _means(pairs), Estimate(None, why=NEAR_ZERO)
    if floor_pct is None:
        detected = Estimate(None, why=_NO_FLOOR)
    elif figures["recovery_mean"].value is not None:
        beyond = (pair for _, pair in pairs if abs(pair.measured_change_pct) > floor_pct)
        detected = Estimate(sum((pair.recovery or 0) > 0 for pair in beyond))
    return Dose(
        **pooled.fields(**figures, detected=detected), scans=len(pairs), factor=pairs[0][1].factor
    )


def _means(owned: Sequence[tuple[str, Change | StructureChange]]) -> dict[str, Estimate]:
    """The figures of a `MeanChange`, from each scan's subject and change."""
    subjects, changes = zip(*owned, strict=True)
    errors = [each.error_pct and abs(each.error_pct) for each in changes]
    why = NO_OUTLINE if errors[0] is None else NEAR_ZERO
    true = pooled.mean([each.injected_change_pct for each in changes], subjects)
    return {
        "injected_change_pct_mean": Estimate(true.value, why=why),
        "measured_change_pct_mean": pooled.mean([c.measured_change_pct for c in changes], subjects),
        "recovery_mean": pooled.mean([each.recovery for each in changes], subjects, why=why),
        "abs_error_pct_mean": pooled.mean(errors, subjects, 0, why=why),
    }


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
