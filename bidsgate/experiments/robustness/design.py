"""Which corrupted cases a scan gets when there are too few runs for all of them.

A scan goes through the corruptions in rounds, with one severity of each in a round. Scans start at
different places, so that five of them cover every severity of every corruption in one round. A
scan's order never depends on how many cases it gets, so more runs only add cases.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable

from bidsgate.experiments.robustness.options import CORRUPTIONS, RobustnessSettings

# The middle severity tells most about a curve, so a single scan gets it. Three scans span it.
_ORDERS = ((3, 1, 5, 2, 4), (3, 5, 1, 4, 2), (3, 2, 4, 1, 5), (3, 4, 2, 5, 1))
_STRIDE = 4  # between two scans' first corruptions: three scans with four runs each cover all


def dealt(
    settings: RobustnessSettings, rank: int, exists: Callable[[str], bool] = lambda _: False
) -> list[tuple[str, int]]:
    """The corruption and severity of each case of the scan at this place in the dataset.

    When a corruption is added under the same budget, the conditions that `exists` names stay. The
    new corruption gets what is left of the budget, or its first round if that is more.

    >>> settings = RobustnessSettings(corruptions="motion", corrupted_cases=1)
    >>> sorted(dealt(settings, rank)[0][1] for rank in range(5))
    [1, 2, 3, 4, 5]
    """
    turns = _turns(settings, rank)
    ordered, count = in_dealt_order(settings, rank), settings.corrupted_cases or len(turns)
    chosen = ordered[:count]
    had = [case for case in ordered if exists(condition_of(*case))]
    if len(had) <= count:
        new = [case for case in chosen if case not in had]
        in_first_round = sum(turns[case][0] == 0 for case in new)
        chosen = had + new[: max(count - len(had), in_first_round)]
    return in_suite_order(chosen)


def condition_of(corruption: str, severity: int) -> str:
    return f"{corruption}{severity}"


def in_suite_order(cases: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    return sorted(cases, key=lambda case: (list(CORRUPTIONS).index(case[0]), case[1]))


def in_dealt_order(settings: RobustnessSettings, rank: int) -> list[tuple[str, int]]:
    """The whole suite, in the order in which this scan gets it."""
    turns = _turns(settings, rank)
    return sorted(turns, key=turns.__getitem__)


def _turns(settings: RobustnessSettings, rank: int) -> dict[tuple[str, int], tuple[int, int]]:
    """Each case's round, and its place in that round."""
    names = list(CORRUPTIONS)
    first_order = hashlib.sha256(str(settings.seed).encode()).digest()[0]
    turns = {}
    for name in settings.corruptions:
        place = names.index(name)
        order = _ORDERS[(first_order + place) % len(_ORDERS)]
        severities = (order[(rank + step) % len(order)] for step in range(len(order)))
        for turn, severity in enumerate(s for s in severities if s in settings.severities):
            turns[name, severity] = (turn, (place - _STRIDE * rank) % len(names))
    return turns
