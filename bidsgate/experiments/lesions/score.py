"""Scoring one scan's injected lesions, and pooling the scans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, get_args

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.lesions.records import InjectionEvidence
from bidsgate.injection.scoring import NO_LESIONS, NO_TWIN, breakdowns, score_case, tally
from bidsgate.results.base import ScanResult
from bidsgate.results.injection import LOCATIONS
from bidsgate.results.lesions import SIZE_BINS, LesionScore, Outcome, Tally
from bidsgate.settings.lesions import LesionScoring
from bidsgate.stats import intervals


def score(context: ScoringContext, scoring: LesionScoring) -> LesionScore:
    return score_case(context, context.record.cases[-1], scoring)


def summarise(results: Sequence[ScanResult[LesionScore]], _: Any = None) -> InjectionEvidence:
    """Lesions are pooled; Dice, volume ratio and false positives are means over scans."""
    scores, subjects = [each.score for each in results], [each.subject for each in results]
    if len({each.twin for each in scores}) > 1:
        raise DataError("results with and without a clean twin are never pooled; score them apart")
    twin = scores[0].twin
    lesions = [lesion for each in scores for lesion in each.per_lesion]
    owners = [each.subject for each in results for _ in each.score.per_lesion]

    def count(positions: Sequence[int]) -> Tally:
        chosen, whose = [lesions[i] for i in positions], [owners[i] for i in positions]
        bounds = intervals.present(
            sensitivity=intervals.proportion([each.detected for each in chosen], whose),
            recovered_fraction=intervals.proportion([each.recovered for each in chosen], whose),
        )
        return tally(chosen).model_copy(update={"intervals": bounds})

    total = count(range(len(lesions)))
    figures: dict[str, Any] = {}
    bounds, undefined = dict(total.intervals), dict(total.undefined)
    for name, field in _MEANS.items():
        values = [getattr(each, field) for each in scores]
        known = [value for value in values if value is not None]
        figures[name] = fmean(known) if known else None
        if not known:
            undefined[name] = NO_TWIN if name.startswith("induced") else NO_LESIONS
        elif field.endswith("components"):
            bounds |= intervals.present(**{name: intervals.rate(values, subjects)})
        else:
            high = 1 if field == "dice" else float("inf")
            bounds |= intervals.present(**{name: intervals.mean(values, subjects, 0, high)})
    ended = Counter(lesion.outcome for lesion in lesions)
    cells: dict[tuple[str | None, str], list[int]] = {}
    for position, lesion in enumerate(lesions):
        cells.setdefault((lesion.location, lesion.bin), []).append(position)
    return InjectionEvidence(
        **total.model_dump(exclude={"undefined", "intervals", "n"}),
        **figures,
        **breakdowns(lesions, count),
        scans=len(results),
        subjects=len(set(subjects)),
        twin=twin,
        requested=sum(each.requested for each in scores),
        injected=total.n,
        outcomes={outcome: ended[outcome] for outcome in get_args(Outcome)},
        by_location_and_size={
            location: {size: count(cells.get((location, size), [])) for size in SIZE_BINS}
            for location in LOCATIONS
        },
        intervals=bounds,
        undefined=undefined,
    )


_MEANS = {
    "dice_injected_mean": "dice",
    "volume_ratio_mean": "volume_ratio",
    "fp_components_per_scan": "false_positive_components",
    "fp_volume_mm3_per_scan": "false_positive_volume_mm3",
    "induced_fp_components_per_scan": "induced_fp_components",
    "induced_fp_volume_mm3_per_scan": "induced_fp_volume_mm3",
}


SCORER = Scorer(score=score, summarise=summarise)
