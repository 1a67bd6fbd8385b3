"""The tools in order, with how sure that order is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median

import numpy as np

import bidsgate
from bidsgate.engine.ranking.criteria import Criterion, choose_figures, merit, shared_figures
from bidsgate.engine.ranking.disagreement import scan_agreements, stands_out
from bidsgate.engine.ranking.entrants import Entrant, Measured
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
        notes=list(_notes(entrants, criteria, at_own_best, can_test)),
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


def _gaps(merits: dict[str, Jackknife], matters: float, can_test: bool) -> list[Gap]:
    """The gap between each pair of tools. `merits` has the best tool first."""
    pairs = list(combinations(merits, 2))
    identical = {(a, b) for a, b in pairs if _is_identical(merits[a], merits[b])}
    tested = {}
    for ahead, behind in pairs:
        if can_test and (ahead, behind) not in identical:
            test = tests.paired_test(merits[ahead], merits[behind], matters)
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
        finding = "identical" if pair in identical else _gap_finding(lead, p, matters)
        gaps.append(
            Gap(ahead=ahead, behind=behind, lead=lead, interval=interval, p=p, finding=finding)
        )
    return gaps


def _gap_finding(lead: float, p: float | None, matters: float) -> GapFinding:
    if p is None:
        return "untested"
    if p >= tests.ALPHA:
        return "unclear"
    if lead < matters:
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
    better = sum(gap.is_clear and gap.behind == entrant.name for gap in gaps)
    better += sum(len(other.lacks) < len(own.lacks) for other in everyone)
    worse = sum(gap.is_clear and gap.ahead == entrant.name for gap in gaps)
    worse += sum(len(other.lacks) > len(own.lacks) for other in everyone)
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
        best_rank=1 + better,
        worst_rank=len(everyone) - worse,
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


def _notes(
    entrants: Sequence[Entrant], criteria: Sequence[Criterion], at_own_best: bool, can_test: bool
) -> Iterator[str]:
    if not can_test and len(entrants) > 1:
        yield (
            f"With under {MIN_SUBJECTS} subjects no difference can be tested, so this order holds "
            "for these scans only."
        )
    if any(each.counts_failures for each in criteria):
        yield (
            "A scan that a tool could not be scored on, and another could, counts at the worst in "
            "the order. The tool's own card leaves it out."
        )
    for name in dict.fromkeys(name for each in entrants for name in each.scored):
        without = [each.name for each in entrants if name not in each.scored]
        if without:
            yield f"The {name} experiment is left out, since {', '.join(without)} did not take it."
    ranked_on = {each.measured[0].experiment for each in criteria}
    yield from _doubt_notes(entrants, ranked_on)
    if at_own_best:
        yield from _tuning_notes(entrants, criteria[0], can_test)


def _doubt_notes(entrants: Sequence[Entrant], experiments: set[str]) -> Iterator[str]:
    """A note for each doubt about these experiments, which names the tools that it concerns."""
    doubts: list[str] = []
    for entrant in entrants:
        doubts += [doubt for name, doubt in entrant.doubts.items() if doubt and name in experiments]
    for doubt in dict.fromkeys(doubts):
        doubted = ", ".join(each.name for each in entrants if doubt in each.doubts.values())
        yield f"Do not rely on the rank of {doubted}: {doubt}."


def _tuning_notes(
    entrants: Sequence[Entrant], criterion: Criterion, can_test: bool
) -> Iterator[str]:
    if can_test:
        yield "Each subject counts at the setting that the other subjects chose."
    yield from _overfitted(entrants, criterion)
    yield "The weakest points are those of the settings that the cards were scored with."
    untuned = [each.name for each in entrants if not each.tuned(criterion.name)]
    if untuned:
        yield f"Not tuned, and so ranked as scored: {', '.join(untuned)}."


def _overfitted(entrants: Sequence[Entrant], criterion: Criterion) -> Iterator[str]:
    """A note on each tool whose best does not hold on subjects that did not choose the setting."""
    for entrant in entrants:
        tuned, held_out = entrant.tuned(criterion.name), entrant.held_out(criterion.name)
        if tuned is None or held_out is None:
            continue
        best, expected = tuned.on_card.value or 0.0, held_out.on_card.value or 0.0
        if best - expected > criterion.smallest_change:
            yield (
                f"Do not rely on the setting of {entrant.name}: it scores {best:.2f} on the "
                f"subjects that chose it, but {expected:.2f} on those held out. "
                "Tune it on more subjects."
            )
