"""The tools in order, with how sure that order is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median

import numpy as np

import bidsgate
from bidsgate.engine.ranking.criteria import Criterion, choose_figures, merit, shared_figures
from bidsgate.engine.ranking.disagreement import scan_agreements, stands_out
from bidsgate.engine.ranking.entrants import Entrant, Measured
from bidsgate.engine.ranking.notes import ranking_notes
from bidsgate.errors import UsageError
from bidsgate.results.base import Interval
from bidsgate.results.groups import Groups
from bidsgate.results.ranking import Gap, GapFinding, RankedFigure, RankedTool, Ranking, Reading
from bidsgate.stats import ranking as tests
from bidsgate.stats.figures import Figure
from bidsgate.stats.groups import scans_by_group
from bidsgate.stats.intervals import MIN_SUBJECTS
from bidsgate.stats.ranking import Jackknife

_DIGITS = 9  # scores are compared to this many decimals, since the rest is rounding error

_SHORTFALL = RankedFigure(
    name="shortfall", label="Mean shortfall", unit="", percent=False, better="lower"
)


@dataclass(frozen=True)
class _Scored:
    entrant: Entrant
    merit: Jackknife | None
    lacks: dict[str, str]

    @property
    def standing(self) -> tuple[int, float]:
        """A key that sorts the best tool first. One that lacks figures follows all that do not."""
        score = round(self.merit.value, _DIGITS) if self.merit else 0.0
        return len(self.lacks), -score


def rank_entrants(
    entrants: Sequence[Entrant], groups: Groups, asked: str | None, at_own_best: bool
) -> Ranking:
    """Their names must differ. The result does not depend on their order."""
    entrants = sorted(entrants, key=lambda each: each.name)
    names = _ranked_by(entrants, asked, at_own_best)
    criteria = [Criterion.of(name, entrants, at_own_best) for name in names]
    subjects = sorted({name for each in criteria for seen in each.seen for name in seen.subjects})
    scored = [
        _Scored(entrant, merit(criteria, place, subjects), _lacking_figures(criteria, place))
        for place, entrant in enumerate(entrants)
    ]
    scored.sort(key=lambda each: each.standing)
    merits = {each.entrant.name: each.merit for each in scored if each.merit and not each.lacks}
    can_test = len(subjects) >= MIN_SUBJECTS
    gaps = _gaps(merits, _smallest_gap(criteria), can_test)
    chance_by_tool = {}
    if can_test and merits:
        chances = tests.chances_of_best(list(merits.values()))
        if chances is not None:
            chance_by_tool = dict(zip(merits, chances, strict=True))
    shown = _shown_figures(entrants, names)
    agreements = scan_agreements({each.entrant.name: each.entrant.untouched for each in scored})
    return Ranking(
        bidsgate_version=bidsgate.__version__,
        tools=[
            _ranked_tool(each, scored, gaps, chance_by_tool, criteria, shown, groups)
            for each in scored
        ],
        ranked_by=names,
        score=_score_figure(criteria, at_own_best),
        smallest_change=_smallest_gap(criteria),
        at_own_best=at_own_best,
        subjects=len(subjects),
        figures=shown,
        gaps=gaps,
        agreement=median(each.agreement for each in agreements) if agreements else None,
        disagreements=list(filter(stands_out, agreements)),
        notes=list(ranking_notes(entrants, criteria, at_own_best, can_test)),
    )


def _ranked_by(entrants: Sequence[Entrant], asked: str | None, at_own_best: bool) -> list[str]:
    if not at_own_best:
        return choose_figures(entrants, asked)
    name = asked or "virtual.dice"
    if not any(each.tuned(name) for each in entrants):
        raise UsageError(
            f"--tuned: no card has a tuned {name}; score the tools' probability maps with "
            "group --tune, and rank by virtual.dice or virtual.lesion_f1"
        )
    return choose_figures(entrants, name)


def _smallest_gap(criteria: Sequence[Criterion]) -> float:
    """The smallest gap between two scores that matters: that of one main figure."""
    if len(criteria) == 1:
        return criteria[0].smallest_change
    return 1 / sum(each.weight for each in criteria)


def _lacking_figures(criteria: Sequence[Criterion], tool: int) -> dict[str, str]:
    lacking = [each for each in criteria if not len(each.seen[tool])]
    return {each.name: each.measured[tool].on_card.why for each in lacking}


def _gaps(merits: dict[str, Jackknife], smallest_gap: float, can_test: bool) -> list[Gap]:
    """The gap between each pair of tools. `merits` has the best tool first."""
    pairs = list(combinations(merits, 2))
    identical = {(a, b) for a, b in pairs if _is_identical(merits[a], merits[b])}
    tested = {}
    for ahead, behind in pairs:
        if can_test and (ahead, behind) not in identical:
            test = tests.paired_test(merits[ahead], merits[behind], smallest_gap)
            if test:
                tested[ahead, behind] = test
    p_values = tests.holm([test.p for test in tested.values()])
    adjusted = dict(zip(tested, p_values, strict=True))

    gaps = []
    for pair in pairs:
        ahead, behind = pair
        lead = max(merits[ahead].value - merits[behind].value, 0.0)
        p = adjusted.get(pair)
        interval = None
        if pair in tested:
            interval = Interval(low=tested[pair].low, high=tested[pair].high, over="subjects")
        finding: GapFinding = "identical"
        if pair not in identical:
            finding = _gap_finding(lead, p, smallest_gap)
        gaps.append(
            Gap(ahead=ahead, behind=behind, lead=lead, interval=interval, p=p, finding=finding)
        )
    return gaps


def _gap_finding(lead: float, p: float | None, smallest_gap: float) -> GapFinding:
    if p is None:
        return "untested"
    if p >= tests.ALPHA:
        return "unclear"
    if lead < smallest_gap:
        return "clear but small"
    return "clear"


def _is_identical(first: Jackknife, second: Jackknife) -> bool:
    own, other = (np.append(each.without, each.value) for each in (first, second))
    return np.allclose(own, other, rtol=0, atol=10**-_DIGITS, equal_nan=True)


def _ranked_tool(
    own: _Scored,
    everyone: Sequence[_Scored],
    gaps: Sequence[Gap],
    chances: dict[str, float],
    criteria: Sequence[Criterion],
    shown: Sequence[RankedFigure],
    groups: Groups,
) -> RankedTool:
    entrant, leading = own.entrant, criteria[0]
    best_rank, worst_rank = _possible_ranks(own, everyone, gaps)
    score = None
    if own.merit:
        sign = leading.sign if len(criteria) == 1 else -1
        score = sign * own.merit.value + 0.0  # adding 0.0 turns −0.0 into 0.0
    tuned = entrant.tuned(leading.name)
    readings = {}
    for figure in shown:
        on_card = entrant.figures[figure.name].on_card
        readings[figure.name] = Reading(value=on_card.value, interval=on_card.interval)
    return RankedTool(
        pipeline=entrant.name,
        rank=1 + sum(other.standing < own.standing for other in everyone),
        best_rank=best_rank,
        worst_rank=worst_rank,
        chance_best=chances.get(entrant.name, 0.0) if chances else None,
        score=score,
        lacks=own.lacks,
        figures=readings,
        tuned=tuned.setting if tuned else None,
        by=_by_group(entrant.figures[leading.name], groups),
        weakest_point=next(iter(entrant.weakest_points), None),
        failed_scans=sorted(set().union(*entrant.failed.values())),
        seconds_median=entrant.cost.seconds_median if entrant.cost else None,
        peak_memory_mb_max=entrant.cost.peak_memory_mb_max if entrant.cost else None,
    )


def _possible_ranks(
    own: _Scored, everyone: Sequence[_Scored], gaps: Sequence[Gap]
) -> tuple[int, int]:
    """A tool's best and worst rank, given the tools that are clearly ahead of it or behind it."""
    name = own.entrant.name
    better = sum(gap.is_clear and gap.behind == name for gap in gaps)
    better += sum(len(other.lacks) < len(own.lacks) for other in everyone)
    worse = sum(gap.is_clear and gap.ahead == name for gap in gaps)
    worse += sum(len(other.lacks) > len(own.lacks) for other in everyone)
    return 1 + better, len(everyone) - worse


def _by_group(measured: Measured, groups: Groups) -> dict[str, dict[str, Reading]]:
    found: dict[str, dict[str, Reading]] = {}
    for column, group_of in groups.items():
        found[column] = {}
        for group, scans in scans_by_group(group_of, measured.seen.scans).items():
            pooled = measured.figure.estimate_from(measured.seen.of_scans(scans), [])
            found[column][group] = Reading(value=pooled.value, interval=pooled.interval)
    return found


def _shown_figures(entrants: Sequence[Entrant], ranked_by: Sequence[str]) -> list[RankedFigure]:
    """The figures that the order is by, and then the others that the cards share."""
    shared = shared_figures(entrants)
    others = [name for name, each in shared.items() if not each.figure.group]
    return [_described(name, shared[name].figure) for name in dict.fromkeys([*ranked_by, *others])]


def _described(name: str, figure: Figure) -> RankedFigure:
    assert figure.better is not None
    return RankedFigure(
        name=name,
        label=figure.label,
        unit=figure.unit,
        percent=figure.percent,
        better=figure.better,
    )


def _score_figure(criteria: Sequence[Criterion], at_own_best: bool) -> RankedFigure:
    if len(criteria) > 1:
        return _SHORTFALL
    (criterion,) = criteria
    figure = criterion.figure
    label, better = figure.label, figure.better
    if at_own_best:
        label += " at its own best"
    if figure.target is not None:
        label, better = f"{label}, distance from {figure.target:g}", "lower"
    if criterion.counts_failures:
        label += " with failures"
    return _described(criterion.name, figure).model_copy(update={"label": label, "better": better})
