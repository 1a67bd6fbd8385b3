"""Spending a budget's runs on finding where the tool breaks.

A scan first gets one dealt severity of each corruption, as every tool does. Each further run halves
the widest gap between a severity that the tool withstood on this scan and one that broke it. Runs
that are left after that go in the dealt order.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from bidsgate.engine.experiment import Search
from bidsgate.engine.source import Source
from bidsgate.experiments.robustness.design import condition_of, in_dealt_order
from bidsgate.experiments.robustness.options import RobustnessSettings
from bidsgate.experiments.robustness.start import corrupted_scan, start_of, write_case
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import Case
from bidsgate.storage.cases import CaseWriter

if TYPE_CHECKING:
    from bidsgate.engine.searching import Trials

Trial = tuple[str, int]
"""A corruption and its severity."""


def reserve(settings: RobustnessSettings) -> RobustnessSettings:
    first_round = len(settings.corruptions)
    further = (settings.corrupted_cases or 0) - first_round
    if further <= 0:
        return settings
    searched = settings.searched_cases + further
    return replace(settings, corrupted_cases=first_round, searched_cases=searched)


def next_trial(suite: Sequence[Trial], broke: Mapping[Trial, bool]) -> Trial | None:
    """The case to run next, from the suite in its dealt order and whether each run broke the tool.

    >>> suite = [("motion", severity) for severity in (3, 1, 5, 2, 4)]
    >>> next_trial(suite, {("motion", 3): False}), next_trial(suite, {("motion", 3): True})
    (('motion', 4), ('motion', 1))
    """
    untried = [trial for trial in suite if trial not in broke]
    gaps = [_gap(name, untried, broke) for name in dict.fromkeys(name for name, _ in untried)]
    widest = max(gaps, key=len, default=[])
    if widest:
        return widest[(len(widest) - 1) // 2]
    return untried[0] if untried else None


def _gap(corruption: str, untried: Sequence[Trial], broke: Mapping[Trial, bool]) -> list[Trial]:
    """The cases of one corruption at which it may yet turn out to break the tool first."""
    tried = {severity: broken for (name, severity), broken in broke.items() if name == corruption}
    breaks_at = min((severity for severity in tried if tried[severity]), default=float("inf"))
    holds_to = max((severity for severity in tried if severity < breaks_at), default=0)
    own = (trial for trial in untried if trial[0] == corruption)
    return sorted(trial for trial in own if holds_to < trial[1] < breaks_at)


def run(source: Source, settings: RobustnessSettings, trials: Trials) -> None:
    # Imported here, since making cases does without scoring them.
    from bidsgate.experiments.robustness import breaks
    from bidsgate.experiments.robustness.score import CaseScorer
    from bidsgate.experiments.robustness.tables import case_tables

    scorer, record = CaseScorer(trials.context), trials.context.record
    plans = scorer.record.plans
    clean, _ = scorer.score(scorer.reader.first)
    start = cache(partial(start_of, source, settings))

    def breaks_the_tool(case: Case) -> bool:
        score = scorer.of_scan([clean, scorer.score(case)[0]])
        results = [
            ScanResult(
                subject=record.subject, scan=record.base, cases_digest="", seed=0, score=score
            )
        ]
        table = case_tables(results)[plans[case.condition].corruption]
        return bool(breaks.breaks(table, breaks.Structures.of(results)))

    def write(condition: str, writer: CaseWriter) -> None:
        plan = plans[condition]
        write_case(writer, condition, corrupted_scan(start().scan, plan), plan)

    broke = {}
    for case in record.cases:
        if case.condition in plans:
            plan = plans[case.condition]
            broke[plan.corruption, plan.severity] = breaks_the_tool(case)
    suite = in_dealt_order(settings, record.rank)
    for _ in range(settings.searched_cases):
        trial = next_trial(suite, broke)
        if trial is None:
            return
        condition = condition_of(*trial)
        broke[trial] = breaks_the_tool(trials.run(condition, partial(write, condition)))


SEARCH = Search(
    reserve=reserve, wanted=lambda settings: bool(settings.get("searched_cases")), run=run
)
