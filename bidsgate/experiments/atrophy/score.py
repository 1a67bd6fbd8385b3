"""Atrophy scores pooled over scans: recovery, the dose-response and its noise floor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.atrophy.measuring import NEAR_ZERO, score
from bidsgate.experiments.atrophy.options import AtrophyScoring
from bidsgate.experiments.atrophy.records import (
    AtrophyEvidence,
    AtrophyScore,
    Change,
    Dose,
    MeanStructure,
    Pair,
    Structure,
)
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CaseManifest
from bidsgate.stats import intervals
from bidsgate.stats.repeatability import repeatability_coefficient
from bidsgate.storage.volumes import VolumeTable

_NO_FLOOR = "needs unchanged pairs; give several factors, or --unchanged"
_NO_RESPONSE = "the measured change does not follow the true one"


def summarise(results: Sequence[ScanResult[AtrophyScore]], _: Any = None) -> AtrophyEvidence:
    if len({result.score.measures for result in results}) > 1:
        raise DataError("some outputs are numbers and some are images; say --measures for both")
    pairs: dict[str, list[tuple[str, Pair]]] = defaultdict(list)
    structures: dict[int, list[tuple[str, Structure]]] = defaultdict(list)
    # A scan whose largest change failed has a smaller one in its place, and so a smaller error.
    scored = [pair for each in results for pair in each.score.pairs]
    largest = max(scored, key=lambda pair: abs(pair.factor - 1)).condition
    for result in results:
        for pair in result.score.pairs:
            pairs[pair.condition].append((result.subject, pair))
            for structure in pair.structures if pair.condition == largest else ():
                structures[structure.label].append((result.subject, structure))

    subjects = [result.subject for result in results]
    figures = _means(pairs[largest])
    figures["scans"] = len(results)
    for name in ("slope", "intercept_pct"):
        values = [getattr(result.score, name) for result in results]
        _add_mean(figures, name, values, subjects, results[0].score.undefined.get(name, ""))

    # About zero and not about their mean: a tool that always reports a loss has a high floor.
    noise = [p.measured_change_pct for each in pairs.values() for _, p in each if p.factor == 1]
    floor_pct = repeatability_coefficient(noise) if noise else None
    slope, smallest_pct, undefined = figures["slope"], None, figures["undefined"]
    if floor_pct is None:
        undefined["floor_pct"] = undefined["smallest_detectable_change_pct"] = _NO_FLOOR
    elif slope is None or slope < 0.01:
        undefined["smallest_detectable_change_pct"] = undefined.get("slope", _NO_RESPONSE)
    else:
        smallest_pct = floor_pct / slope

    return AtrophyEvidence(
        **figures,
        subjects=len(set(subjects)),
        measures=results[0].score.measures,
        pairs=sum(map(len, pairs.values())),
        unchanged_pairs=len(noise),
        floor_pct=floor_pct,
        smallest_detectable_change_pct=smallest_pct,
        by_condition={condition: _dose(each, floor_pct) for condition, each in pairs.items()},
        by_structure={
            str(label): MeanStructure(
                **_means(each),
                name=each[0][1].name,
                volume_before_mm3_mean=fmean(s.volume_before_mm3 or 0 for _, s in each),
            )
            for label, each in sorted(structures.items())
        },
    )


def _dose(pairs: Sequence[tuple[str, Pair]], floor_pct: float | None) -> Dose:
    figures, detected = _means(pairs), None
    if floor_pct is None or figures["recovery_mean"] is None:
        figures["undefined"]["detected"] = _NO_FLOOR if floor_pct is None else NEAR_ZERO
    else:
        detected = sum(
            (pair.recovery or 0) > 0 and abs(pair.measured_change_pct) > floor_pct
            for _, pair in pairs
        )
    return Dose(**figures, factor=pairs[0][1].factor, detected=detected)


def _means(owned: Sequence[tuple[str, Change]]) -> dict[str, Any]:
    """The fields of a `MeanChange`, from each scan's subject and change."""
    subjects, changes = zip(*owned, strict=True)
    figures: dict[str, Any] = {"scans": len(changes), "undefined": {}, "intervals": {}}
    figures["injected_change_pct_mean"] = fmean(each.injected_change_pct for each in changes)
    for name in ("measured_change_pct", "recovery"):
        values = [getattr(each, name) for each in changes]
        _add_mean(figures, f"{name}_mean", values, subjects, NEAR_ZERO)
    errors = [abs(each.error_pct) for each in changes]
    _add_mean(figures, "abs_error_pct_mean", errors, subjects, "", low=0)
    return figures


def _add_mean(
    figures: dict[str, Any],
    name: str,
    values: Sequence[float | None],
    subjects: Sequence[str],
    why_null: str,
    **limits: Any,
) -> None:
    known = [value for value in values if value is not None]
    figures[name] = fmean(known) if known else None
    if known:
        figures["intervals"] |= intervals.present(
            **{name: intervals.mean(values, subjects, **limits)}
        )
    else:
        figures["undefined"][name] = why_null


def _select(records: Sequence[CaseManifest], scoring: AtrophyScoring) -> list[CaseManifest]:
    if scoring.volumes:
        VolumeTable.read(scoring.volumes)  # an unreadable table is refused once, not for each scan
    return [record for record in records if record.experiment == "atrophy"]


SCORER = Scorer(
    score=score, summarise=summarise, case_failures=lambda score: score.failures, select=_select
)
