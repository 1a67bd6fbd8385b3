"""Scoring one scan's injected lesions, and pooling the scans."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.lesions.figures import FIGURES
from bidsgate.experiments.lesions.records import InjectionEvidence
from bidsgate.injection.scoring import score_case
from bidsgate.results.base import ScanResult
from bidsgate.results.lesions import LesionScore, Outcome
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.settings.lesions import LesionScoring
from bidsgate.stats.figures import evidence_fields


def score(context: ScoringContext, scoring: LesionScoring) -> LesionScore:
    return score_case(context, context.record.cases[-1], scoring)


def summarise(results: Sequence[ScanResult[LesionScore]], _: Any = None) -> InjectionEvidence:
    if len({result.score.twin for result in results}) > 1:
        raise DataError("results with and without a clean twin are never pooled; score them apart")
    ended = Counter(lesion.outcome for result in results for lesion in result.score.per_lesion)
    return InjectionEvidence(
        **evidence_fields(FIGURES, results),
        twin=results[0].score.twin,
        outcomes={outcome: ended[outcome] for outcome in get_args(Outcome)},
    )


def _untouched(context: ScoringContext, _: LesionScore) -> UntouchedOutput:
    case = context.record.cases[-1]
    added = context.truth_image(case.condition, "dseg")
    return untouched.beside_added_lesions(context, case, added)


SCORER = Scorer(score=score, summarise=summarise, untouched=_untouched)
