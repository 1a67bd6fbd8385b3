"""What a ranking keeps of each card, so that only a few cards are in memory at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bidsgate.engine import untouched_evidence
from bidsgate.engine.registry import evidence_key, experiment
from bidsgate.engine.segcard import Findings, cost_of
from bidsgate.results.base import Scores
from bidsgate.results.card import Cost
from bidsgate.results.groups import Groups
from bidsgate.results.ranking import TunedSetting
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.stats.figures import Figure
from bidsgate.stats.intervals import MIN_SUBJECTS
from bidsgate.stats.observations import Observations
from bidsgate.stats.pooled import Estimate

TUNED = {
    "virtual.dice": "virtual.tuned.dice",
    "virtual.lesion_f1": "virtual.tuned_for_f1.lesion_f1",
}
"""The figures that `--tune` gives a tool's best of."""
_HELD_OUT = {
    "virtual.dice": "virtual.tuned.held_out_dice",
    "virtual.lesion_f1": "virtual.tuned_for_f1.held_out_lesion_f1",
}


@dataclass(frozen=True)
class Measured:
    """One figure of one tool."""

    experiment: str
    figure: Figure
    on_card: Estimate
    seen: Observations
    smallest_change: float | None
    """The smallest that matters. None if the figure declares none, or has no value."""
    setting: TunedSetting | None = None


@dataclass(frozen=True)
class Entrant:
    name: str
    figures: Mapping[str, Measured]
    """Those that may decide the order, by their full names."""
    counted: Sequence[str]
    """The names of those that make up the mean shortfall."""
    scored: Mapping[str, set[str]]
    """The scans, by experiment."""
    failed: Mapping[str, set[str]]
    """The scans with a failure, by experiment."""
    untouched: Mapping[str, UntouchedOutput]
    """By scan."""
    groups: Groups
    cost: Cost | None
    weakest_points: Sequence[str]
    doubts: Mapping[str, str]
    """By experiment, why a bad tool could have the same figures, if it could."""

    @classmethod
    def of(cls, found: Findings, asked: str | None, weakest_points: Sequence[str]) -> Entrant:
        wanted = {asked, *TUNED, *TUNED.values(), *_HELD_OUT.values()}
        figures, counted = {}, []
        scored, failed, doubts = {}, {}, {}
        for name, scores in found.scores.items():
            section = experiment(name).section
            scored[name] = {result.scan for result in scores.results}
            failed[name] = {failure.scan for failure in scores.failures}
            if scores.summary:
                doubts[name] = section.doubt(scores)
            declared = section.figures_of(scores.results)
            counting = {figure.name for figure in _counted_figures(declared)}
            for figure in declared:
                full_name = f"{evidence_key(name)}.{figure.name}"
                if figure.name in counting:
                    counted.append(full_name)
                elif full_name not in wanted:
                    continue
                as_judged = not figure.main and full_name not in wanted
                figures[full_name] = _measured(name, figure, scores, as_judged)
        on_untouched = untouched_evidence.by_scan(found.scores)
        return cls(
            name=found.segmenter,
            figures=figures,
            counted=counted,
            scored=scored,
            failed=failed,
            untouched={
                result.scan: result.untouched for result in on_untouched if result.untouched
            },
            groups=found.groups,
            cost=cost_of(found.runs) if found.runs else None,
            weakest_points=weakest_points,
            doubts=doubts,
        )

    def tuned(self, name: str) -> Measured | None:
        """A figure at the tool's best setting for it, if the tool was tuned."""
        if name not in TUNED:
            return None
        found = self.figures.get(TUNED[name])
        return found if found and found.setting else None

    def held_out(self, name: str) -> Measured | None:
        """A tuned figure, with each subject at the setting that the others chose."""
        if name not in _HELD_OUT:
            return None
        found = self.figures.get(_HELD_OUT[name])
        return found if found and len(found.seen) else None

    def at_own_best(self, name: str) -> Measured:
        """The figure that `--tuned` ranks by.

        It is the held-out one, since a tuned figure is too high on the subjects it was tuned on.
        With only two subjects it is the tuned one: each would get the other's setting, which says
        little about the setting that both choose.
        """
        held_out = self.held_out(name)
        if held_out and len(set(held_out.seen.subjects)) >= MIN_SUBJECTS:
            return held_out
        return self.tuned(name) or self.figures[name]


def _counted_figures(declared: Sequence[Figure]) -> list[Figure]:
    """An experiment's main figures, with its minor ones if a bad tool could lead in the main ones.

    A tool does well in a one-sided figure by marking too much, and an exact figure sees only one
    kind of fault.
    """
    judged = [figure for figure in declared if figure.is_judged and not figure.group]
    main = [figure for figure in judged if figure.main]
    if all(figure.one_sided or figure.exact for figure in main):
        return judged
    return main


def _measured(name: str, figure: Figure, scores: Scores[Any, Any], as_judged: bool) -> Measured:
    observe = figure.observe_judged if as_judged else figure.observe
    seen, on_card = observe(scores.results), figure.read(scores.summary)
    if not scores.results:
        on_card = Estimate(None, why="no scan could be scored")
    smallest_change = None
    if figure.is_judged and len(seen):
        smallest_change = figure.smallest_change(scores.results)
    setting = None
    beside = figure.holder_in(scores.summary)
    if figure.group and beside.get("min_mm3") is not None:
        setting = TunedSetting(
            threshold=beside["threshold"], min_mm3=beside["min_mm3"], value=on_card.value
        )
    return Measured(name, figure, on_card, seen, smallest_change, setting)
