"""From cases to a cohort, such that an empty or missing prediction is never a gain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.experiments.reference.figures import FIGURES, NO_CASE, with_false_labels
from bidsgate.experiments.reference.records import (
    MeasureInfo,
    ReferenceEvidence,
    RegionScore,
    RegionSummary,
    Spread,
)
from bidsgate.metrics.measures import Region
from bidsgate.metrics.protocols import STRUCTURES, Protocol
from bidsgate.stats import pooled
from bidsgate.stats.figures import evidence_fields

_OF_THE_REFERENCE = ("reference_volume_mm3", "tp", "fn")  # known even without a prediction
_STATISTICS = ("minimum", "lower_quartile", "median", "upper_quartile", "maximum")
_RANGES = {"mm": (0.0, inf), "pct": (-100.0, inf)}  # by unit; any other measure is a share


def region_score(region: Region, protocol: Protocol, failure: str | None = None) -> RegionScore:
    """A region's record. With a `failure`, the region's empty prediction stands in for none."""
    values, undefined = region.values, region.reasons
    if failure:
        values = {key: values[key] if key in _OF_THE_REFERENCE else None for key in values}
        undefined = {key: failure for key in values if values[key] is None}
    counted = {m.key: region.counted(m, failed=bool(failure)) for m in protocol.measures}
    return RegionScore(
        values=values,
        undefined=undefined,
        counted={k: None if v == inf else v for k, v in counted.items() if v != values[k]},
        empty_prediction=not failure and not region.masks[0] and bool(region.masks[1]),
    )


def summarise(
    results: Sequence[Any], protocol: Protocol | None, label_names: Mapping[int, str]
) -> ReferenceEvidence:
    """The evidence from one or more cases. Without a protocol, they hold Dice alone."""
    measures = {"dice": MeasureInfo(title="Dice", better="higher")}
    if protocol:
        measures = {
            each.key: MeasureInfo(title=each.title, better=each.better, note=each.note)
            for each in (*protocol.measures, *protocol.counts)
        }
    scores = with_false_labels([result.score for result in results])
    subjects = [result.subject for result in results]
    names = {f"class{label}": name for label, name in label_names.items()}
    regions = {}
    for key in dict.fromkeys(key for score in scores for key in score.regions):
        having = [i for i, score in enumerate(scores) if key in score.regions]
        cases, owners = [scores[i].regions[key] for i in having], [subjects[i] for i in having]
        regions[key] = _summary(names.get(key), cases, owners, protocol)
    return ReferenceEvidence(
        **evidence_fields(FIGURES, results, known={"regions": regions}),
        protocol=protocol.name if protocol else None,
        protocol_title=protocol.title if protocol else None,
        lesion_rule=str(protocol.rule) if protocol and protocol is not STRUCTURES else None,
        measures=measures,
    )


def _summary(
    name: str | None,
    cases: Sequence[RegionScore],
    subjects: Sequence[str],
    protocol: Protocol | None,
) -> RegionSummary:
    if protocol is None:
        return RegionSummary(measures={"dice": _spread(cases, subjects, "dice")})
    measures = {m.key: _spread(cases, subjects, m.key, m.worst) for m in protocol.measures}
    totals = {m.key: sum(case.values[m.key] or 0 for case in cases) for m in protocol.counts}
    overall, undefined = _isbi(cases, measures) if protocol.name == "isbi2015" else ({}, {})
    return RegionSummary(
        name=name, measures=measures, totals=totals, overall=overall, undefined=undefined
    )


def _spread(
    cases: Sequence[RegionScore], subjects: Sequence[str], key: str, worst: float | None = None
) -> Spread:
    own = [value for case in cases if (value := case.values[key]) is not None]
    counted = [value for case in cases if (value := case.counts_as(key)) is not None]
    unbounded = sum(case.counted.get(key, 0) is None for case in cases)
    figures: dict[str, float | None] = dict.fromkeys(("mean", "sd", *_STATISTICS))
    low, high = _RANGES.get(key.rpartition("_")[2], (0.0, 1.0))
    if key.startswith("abs_"):
        low = 0.0
    mean = pooled.mean([case.counts_as(key) for case in cases], subjects, low, high)
    if unbounded:
        why = "a prediction is empty or absent, and this measure has no worst value to count for it"
    elif counted:
        figures |= zip(_STATISTICS, np.percentile(counted, range(0, 101, 25)).tolist(), strict=True)
        figures["mean"] = mean.value
        figures["sd"] = float(np.std(counted, ddof=1)) if len(counted) > 1 else None
        why = "there is only one case"
    else:
        why = NO_CASE
    undefined = {name: why for name, value in figures.items() if value is None}
    if not own:
        undefined["mean_of_defined"] = "no case has a value"
    return Spread(
        cases=len(counted) + unbounded,
        penalised=sum(
            key in case.counted
            or (case.empty_prediction and worst is not None and case.values[key] == worst)
            for case in cases
        ),
        not_applicable=len(cases) - len(counted) - unbounded,
        mean_of_defined=fmean(own) if own else None,
        undefined=undefined,
        intervals={"mean": mean.interval} if mean.interval and not unbounded else {},
        **figures,
    )


def _isbi(
    cases: Sequence[RegionScore], measures: Mapping[str, Spread]
) -> tuple[dict[str, float | None], dict[str, str]]:
    """ISBI 2015's volume correlation and score, and the reason for each that is null."""
    keys = "reference_volume_mm3", "predicted_volume_mm3"
    volumes = np.array([[case.values[key] or 0 for case in cases] for key in keys])
    dice, precision, ltpr, lfpr = (measures[k].mean for k in ("dice", "precision", "ltpr", "lfpr"))
    if dice is None or precision is None or ltpr is None or lfpr is None:
        why = "no reference has a lesion"
    elif any(case.empty_prediction or case.values[keys[1]] is None for case in cases):
        why = "a prediction is empty or absent, which could raise the correlation"
    elif len(cases) < 3 or not np.ptp(volumes, axis=1).all():
        why = "a correlation needs three cases, of different volumes"
    else:
        correlation = float(np.corrcoef(volumes)[0, 1])
        score = dice / 8 + precision / 8 + (1 - lfpr) / 4 + ltpr / 4 + correlation / 4
        return {"volume_correlation": correlation, "isbi_score": score}, {}
    names = "volume_correlation", "isbi_score"
    return dict.fromkeys(names), dict.fromkeys(names, why)
