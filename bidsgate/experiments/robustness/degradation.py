"""ROOD-MRI's summaries over all corruptions, arranged so that a null prediction improves none."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np

from bidsgate.experiments.robustness import breaks
from bidsgate.experiments.robustness.curves import (
    COUNTS,
    NOTHING_TO_LOSE,
    Degradation,
    mean_of_known,
    pooled_figures,
    why_null,
    withhold_loss,
)
from bidsgate.experiments.robustness.records import (
    Aggregates,
    Level,
    RobustnessEvidence,
)
from bidsgate.experiments.robustness.tables import Results, case_tables
from bidsgate.results.structures import LARGE_MM3
from bidsgate.stats.observations import Weighted


def summarise(results: Results, _: Any = None) -> RobustnessEvidence:
    first, structures = results[0].score, breaks.Structures.of(results)
    tables = case_tables(results)
    tried = {
        name: Degradation(table, structures, first)
        for name, table in tables.items()
        if table.harshest
    }
    curves = {name: each.curve for name, each in tried.items()}
    untried = [name for name in tables if name not in tried]
    clean = next(iter(tried.values())).level(0)
    all_breaks = chain.from_iterable(each.breaks for each in tried.values())
    found = breaks.by_structure(results, structures, all_breaks)
    changes = [found[key].volume_change_pct for key in structures.at_least(LARGE_MM3)]
    largest_pct = max((each for each in changes if each is not None), key=abs, default=None)
    figures = _overall(list(tried.values()), clean)
    if largest_pct is None:
        figures["undefined"]["volume_change_pct"] = why_null("volume", first)
    if untried:
        figures["holds_to"] = 0
    if first.truth == "consistency":
        clean = _without_overlap(clean)
    return RobustnessEvidence(
        **figures,
        scans=len(results),
        subjects=len({result.subject for result in results}),
        truth=first.truth,
        tool_kind=first.tool_kind,
        severities=sorted({s for table in tables.values() for s in table.severities[1:]}),
        cases=sum(len(result.score.cases) for result in results),
        estimated_cases=sum(each.estimated_cases for c in curves.values() for each in c.levels),
        untried=untried,
        clean=clean,
        by_corruption=curves,
        volume_change_pct=largest_pct,
        by_structure=found,
    )


def _without_overlap(clean: Level) -> Level:
    """Withhold the Dice and HD95 of an output against itself, which would meet any bound."""
    names = ("dice", "hd95_mm", "hd95_without_nulls_mm")
    undefined = clean.undefined | dict.fromkeys(names, breaks.OWN_TRUTH)
    return clean.model_copy(
        update={**dict.fromkeys(names), "undefined": undefined, "intervals": {}}
    )


def scan_means(
    measure: Literal["dice", "hd95", "volume"], results: Results, only: str = ""
) -> list[Weighted | None]:
    """Each scan's part in a weighted mean over all corruptions, or over `only` one.

    The parts pool to the cohort's figure, so under a budget they include the estimated cases.
    """
    structures = breaks.Structures.of(results)
    corruptions = [
        Degradation(table, structures, results[0].score)
        for name, table in case_tables(results).items()
        if only in ("", name) and table.harshest
    ]
    sums, weights = np.zeros((2, len(results)))
    for corruption in _judged(corruptions):
        if measure == "volume":
            responses, first = corruption.worst_volume_bias, 1
        else:
            responses, first = getattr(corruption.table, measure), corruption.first_severity
        own = responses.weights(first)
        sums += (own * np.nan_to_num(responses.filled)).sum(axis=1)
        weights += own.sum(axis=1)
    return [
        Weighted(total / weight, weight) if weight else None
        for total, weight in zip(sums.tolist(), weights.tolist(), strict=True)
    ]


def _judged(corruptions: Sequence[Degradation]) -> Sequence[Degradation]:
    """The corruptions that leave some truth to judge the tool by, or all if none does."""
    return [each for each in corruptions if each.is_judged] or corruptions


def _overall(corruptions: Sequence[Degradation], clean: Level) -> dict[str, Any]:
    """The fields of `Aggregates`, with every corruption weighing the same."""
    counts = {}
    for name in COUNTS:
        counts[name] = getattr(clean, name) + sum(getattr(each.curve, name) for each in corruptions)
    judged = _judged(corruptions)
    curves = [each.curve for each in judged]
    found = judged[0].fields(pooled_figures(judged)) | counts
    if curves[0].undefined.get("dice_degradation") == NOTHING_TO_LOSE:
        withhold_loss(found, "dice_degradation")
    broken = [each for each in curves if each.breaks_at]
    found["breaks_at"] = min((each.breaks_at for each in curves if each.breaks_at), default=None)
    if broken:
        holds_to = min(each.holds_to for each in broken)
    else:
        holds_to = max(each.holds_to for each in curves)
        found["undefined"]["breaks_at"] = curves[0].undefined["breaks_at"]
    found["holds_to"] = min(holds_to, *(each.table.harshest for each in judged))
    for name in Aggregates.model_fields.keys() - found.keys():
        reasons = [each.undefined[name] for each in curves if name in each.undefined]
        if reasons and "volume" not in name:
            found[name] = None
        else:
            found[name] = mean_of_known([getattr(each, name) for each in curves])
        if found[name] is None:
            found["undefined"][name] = reasons[0]
    return found | {"undefined": dict(sorted(found["undefined"].items()))}
