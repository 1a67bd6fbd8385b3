"""Judging a tracker's claims against what each lesion's volume did."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import UsageError
from bidsgate.experiments.longitudinal.figures import FIGURES
from bidsgate.experiments.longitudinal.options import SeriesScoring
from bidsgate.experiments.longitudinal.pictures import Still, miscalled
from bidsgate.experiments.longitudinal.records import (
    CONDITION,
    MISSED,
    LesionCall,
    SeriesEvidence,
    SeriesScore,
    SeriesTruth,
    Stray,
    Tracking,
)
from bidsgate.experiments.longitudinal.sites import Claim, Sites
from bidsgate.experiments.longitudinal.tally import change_pct, fate_of, tracking
from bidsgate.experiments.longitudinal.tracker_outputs import FRAGMENT, TRACKING, names_subjects
from bidsgate.experiments.longitudinal.trackers import read_claims
from bidsgate.imaging.pictures import find_brain
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CaseManifest, Gallery
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.stats.figures import evidence_fields

_PICTURED = 8


@dataclass
class _Verdicts:
    """Those of one follow-up."""

    calls: list[LesionCall] = field(default_factory=list)
    false: list[Stray] = field(default_factory=list)
    fragments: list[Stray] = field(default_factory=list)
    unscored: Counter[str] = field(default_factory=Counter)


def select(records: Sequence[CaseManifest], scoring: SeriesScoring) -> list[CaseManifest]:
    own = [record for record in records if record.experiment == "longitudinal"]
    for_all = scoring.calls
    if own and not for_all and scoring.pred and os.path.lexists(scoring.pred):
        pred = Path(scoring.pred)
        if any(pred.glob(f"*/{TRACKING}")):
            raise UsageError(f"{pred}: is lesiontrack's output; give it as --calls")
        for_all = pred if pred.is_file() else None
    if len(own) > 1 and for_all and not names_subjects(for_all):
        raise UsageError(
            f"{for_all}: would be the calls of all {len(own)} series; name each one's subject, in "
            "a column or in the files' names"
        )
    return own


def score(context: ScoringContext, scoring: SeriesScoring) -> SeriesScore:
    truth = context.truth_record(CONDITION, "truth", SeriesTruth)
    sites = Sites(context, truth)
    form, claims = read_claims(context, scoring, sites)
    last = len(truth.visits) - 1
    verdicts = {n: _judge(sites, n, claims.get(n, []), scoring) for n in sorted({*claims, last})}
    verdicts[last].calls = _pictured(context, truth, verdicts[last].calls)
    by_visit = {
        truth.visits[n].name: tracking(v.calls, [s.call for s in v.false], len(v.fragments))
        for n, v in verdicts.items()
    }
    return SeriesScore(
        **dict(by_visit[truth.visits[last].name]),
        form=form,
        last_visit=truth.visits[last].name,
        times_years={visit.name: visit.time_years for visit in truth.visits},
        by_visit=by_visit,
        disturbed=verdicts[last].unscored["disturbed"],
        too_small=verdicts[last].unscored["too_small"],
        shortfall=truth.shortfall,
        own_lesions_known=truth.own_lesions_known,
        per_lesion=[call for each in verdicts.values() for call in each.calls],
        false_calls=[stray for each in verdicts.values() for stray in each.false],
        fragment_calls=[stray for each in verdicts.values() for stray in each.fragments],
        flicker=context.truth_record("longitudinal", "gallery", Gallery).pictures[0],
    )


def _judge(sites: Sites, number: int, claims: list[Claim], scoring: SeriesScoring) -> _Verdicts:
    """A lesion's call is the claim that has most of it. Every other claim on it is a fragment."""
    truth, verdicts = sites.truth, _Verdicts()
    visit = truth.visits[number]
    years = visit.time_years - truth.visits[0].time_years
    # By lesion: each claim on it, as a pair that sorts the claim with most of it first.
    claims_on: dict[int, list[tuple[float, int]]] = {}
    for place, claim in enumerate(claims):
        if claim.call == FRAGMENT:
            continue
        for index, weight in claim.lesions.items():
            claims_on.setdefault(index, []).append((-weight, place))
    real = {each.index for each in truth.lesions if each.volumes_mm3[0] or each.volumes_mm3[number]}
    places = {index: min(claims_on[index])[1] for index in real & set(claims_on)}
    used = Counter(places.values())
    for lesion in truth.lesions:
        before, after = lesion.volumes_mm3[0], lesion.volumes_mm3[number]
        fate = fate_of(before, after, years, scoring.band)
        if not fate:
            continue
        own = claims[places[lesion.index]] if lesion.index in places else None
        # The change of several lesions together is no measurement of any one of them.
        measured = own.change_pct if own and used[places[lesion.index]] == 1 else None
        # Half a voxel can take a small lesion across the band, so that its true masks mislead.
        early, late = (sites.labelled_mm3(n, lesion.index) for n in (0, number))
        if (
            max(before, after) < scoring.counted_from_mm3
            or fate_of(early, late, years, scoring.band) != fate
        ):
            verdicts.unscored["too_small"] += 1
        elif lesion.design == "disturbed":
            verdicts.unscored["disturbed"] += 1
        else:
            verdicts.calls.append(
                LesionCall(
                    visit=visit.name,
                    lesion=lesion.index,
                    fate=fate,
                    call=own.call if own else MISSED,  # type: ignore[arg-type]  # no fragment
                    before_mm3=before,
                    after_mm3=after,
                    **_changes(change_pct(before, after), measured),
                )
            )
    for place, claim in enumerate(claims):
        if place in used:
            continue
        index = max(real & set(claim.lesions), key=claim.lesions.__getitem__, default=0)
        small = claim.volume_mm3 is not None and claim.volume_mm3 < scoring.counted_from_mm3
        # A scan's own lesions do not change, so any other call on one is wrong too.
        its_own = claim.call == "stable" and sites.may_be_own(number, claim.points_mm)
        excused = index or small or its_own or claim.call == FRAGMENT
        centre_mm = None
        if claim.points_mm is not None:
            centre_mm = tuple(claim.points_mm.mean(axis=0).round(2))
        strays = verdicts.fragments if excused else verdicts.false
        strays.append(
            Stray(
                visit=visit.name,
                call=claim.call,
                centre_mm=centre_mm,
                volume_mm3=claim.volume_mm3,
                lesion=index or None,
            )
        )
    return verdicts


def _changes(true_pct: float | None, measured: float | None) -> dict[str, Any]:
    figures = {
        "change_pct": true_pct,
        "measured_change_pct": measured,
        "change_error_pct": None if true_pct is None or measured is None else measured - true_pct,
    }
    reason = "absent at the first visit" if true_pct is None else "none was given for it alone"
    undefined = {name: reason for name, value in figures.items() if value is None}
    return {n: value and round(value, 3) for n, value in figures.items()} | {"undefined": undefined}


def _pictured(
    context: ScoringContext, truth: SeriesTruth, calls: list[LesionCall]
) -> list[LesionCall]:
    """With pictures of the largest lesions whose call is wrong."""
    wrong = [each for each in calls if not each.correct]
    wrong = sorted(wrong, key=lambda each: -max(each.before_mm3, each.after_mm3))[:_PICTURED]
    if not wrong:
        return calls
    first, last = (
        Still(visit, context.image(case), context.truth_image(visit.name, "dseg"))
        for visit, case in ((truth.visits[n], context.record.cases[n]) for n in (0, -1))
    )
    brain = find_brain(first.image, context.record.truth_channel).moved(first.back)
    lesions = {lesion.index: lesion for lesion in truth.lesions}

    def pictured(call: LesionCall) -> LesionCall:
        said = MISSED if call.call == MISSED else f"called {call.call}"
        caption = f"{call.fate} ({call.before_mm3:.0f} to {call.after_mm3:.0f} mm³), {said}"
        picture = miscalled(lesions[call.lesion], first, last, brain, caption)
        return call.model_copy(update={"picture": picture})

    return [pictured(call) if call in wrong else call for call in calls]


def summarise(results: Sequence[ScanResult[SeriesScore]], scoring: SeriesScoring) -> SeriesEvidence:
    scores = [result.score for result in results]

    def together(visit: str) -> Tracking:
        return tracking(
            [call for each in scores for call in each.per_lesion if call.visit == visit],
            [stray.call for each in scores for stray in each.false_calls if stray.visit == visit],
            sum(each.by_visit[visit].fragments for each in scores if visit in each.by_visit),
        )

    by_visit = {
        visit: together(visit)
        for visit in scores[0].times_years
        if any(visit in each.by_visit for each in scores)
    }
    last = by_visit[scores[0].last_visit]
    return SeriesEvidence(
        **evidence_fields(FIGURES, results),
        **last.model_dump(include={"false_lesions", "false_new", "fragments", "confusion"}),
        by_visit=by_visit,
        shortfall=sum((Counter(each.shortfall) for each in scores), Counter()),
    )


def _untouched(context: ScoringContext, _: SeriesScore) -> UntouchedOutput:
    """The output on the first visit, which has added lesions unless the scan's own are known."""
    truth = context.truth_record(CONDITION, "truth", SeriesTruth)
    first = context.record.cases[0]
    if truth.own_lesions_known:
        return untouched.on_case(context, first)
    added = context.truth_image(truth.visits[0].name, "dseg")
    return untouched.beside_added_lesions(context, first, added)


SCORER = Scorer(score=score, summarise=summarise, untouched=_untouched, select=select)
