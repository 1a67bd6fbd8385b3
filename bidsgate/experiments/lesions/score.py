"""Scoring one scan's injected lesions, and pooling the scans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.lesions.records import InjectionEvidence
from bidsgate.injection.scoring import NO_LESIONS, NO_TWIN, breakdowns, score_case
from bidsgate.results.base import ScanResult
from bidsgate.results.injection import LOCATIONS
from bidsgate.results.lesions import SIZE_BINS, LesionScore, Outcome, Tally
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.settings.lesions import LesionScoring
from bidsgate.stats import pooled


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
        detected, recovered = [e.detected for e in chosen], [e.recovered for e in chosen]
        shares = pooled.fields(
            sensitivity=pooled.proportion(detected, whose, why=NO_LESIONS),
            recovered_fraction=pooled.proportion(recovered, whose, why=NO_LESIONS),
        )
        return Tally(n=len(chosen), detected=sum(detected), recovered=sum(recovered), **shares)

    def values(name: str, records: Sequence[Any] = scores) -> list[float | None]:
        return [each and getattr(each, name) for each in records]

    untouched = [each.untouched for each in scores]
    unknown = "these scores are from a release that did not count it" if twin else NO_TWIN
    figures = pooled.fields(
        sensitivity=pooled.proportion(values("detected", lesions), owners, why=NO_LESIONS),
        recovered_fraction=pooled.proportion(values("recovered", lesions), owners, why=NO_LESIONS),
        dice_injected_mean=pooled.mean(values("dice"), subjects, 0, 1, why=NO_LESIONS),
        volume_ratio_mean=pooled.mean(values("volume_ratio"), subjects, 0, why=NO_LESIONS),
        fp_components_per_scan=pooled.rate(values("false_positive_components"), subjects),
        fp_volume_mm3_per_scan=pooled.mean(values("false_positive_volume_mm3"), subjects, 0),
        induced_fp_components_per_scan=pooled.rate(
            values("induced_fp_components"), subjects, why=NO_TWIN
        ),
        induced_fp_volume_mm3_per_scan=pooled.mean(
            values("induced_fp_volume_mm3"), subjects, 0, why=NO_TWIN
        ),
        untouched_volume_mm3_per_scan=pooled.mean(
            values("volume_mm3", untouched), subjects, 0, why=unknown
        ),
        untouched_lesions_per_scan=pooled.rate(values("lesions", untouched), subjects, why=unknown),
    )
    ended = Counter(lesion.outcome for lesion in lesions)
    cells: dict[tuple[str | None, str], list[int]] = {}
    for position, lesion in enumerate(lesions):
        cells.setdefault((lesion.location, lesion.bin), []).append(position)
    return InjectionEvidence(
        **figures,
        **breakdowns(lesions, count),
        scans=len(results),
        subjects=len(set(subjects)),
        twin=twin,
        requested=sum(each.requested for each in scores),
        injected=len(lesions),
        detected=sum(each.detected for each in lesions),
        recovered=sum(each.recovered for each in lesions),
        outcomes={outcome: ended[outcome] for outcome in get_args(Outcome)},
        by_location_and_size={
            location: {size: count(cells.get((location, size), [])) for size in SIZE_BINS}
            for location in LOCATIONS
        },
    )


def _untouched(context: ScoringContext, _: LesionScore) -> UntouchedOutput:
    case = context.record.cases[-1]
    added = context.truth_image(case.condition, "dseg")
    return untouched.beside_added_lesions(context, case, added)


SCORER = Scorer(score=score, summarise=summarise, untouched=_untouched)
