"""`--budget`: how a scan's tool runs are shared among the experiments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from bidsgate.engine.registry import experiment
from bidsgate.errors import UsageError
from bidsgate.settings.base import Options

_FIRST_SHARE = 0.25


def runs_per_scan(settings: Mapping[str, Any]) -> int:
    """Of experiments on one kind of scan. They share the clean twin."""
    twins = [experiment(name).has_twin for name in settings]
    return sum(experiment(n).count_cases(s) for n, s in settings.items()) - sum(twins) + any(twins)


def within_budget(settings: Mapping[str, Any], budget: int, given: Options) -> dict[str, Any]:
    """The settings cut down to `budget` runs a scan, except for the options in `given`.

    Runs are added in one fixed order, so a larger budget never takes any from an experiment: first
    until each has a quarter of its cases, then to the one that has the fewest.
    """
    chosen: dict[str, Any] = {}
    kinds = {name: experiment(name).inputs.kind for name in settings}
    for kind in dict.fromkeys(kinds.values()):
        own = {name: each for name, each in settings.items() if kinds[name] == kind}
        chosen |= _shared_out(own, budget, given)
    return {name: chosen[name] for name in settings}


def with_searches(settings: Mapping[str, Any], given: Options) -> dict[str, Any]:
    """Settings within a budget, with runs left for each experiment that can search."""
    reserved = dict(settings)
    for name, own in settings.items():
        search = experiment(name).maker.search
        if search:
            changed = search.reserve(own)
            if all(vars(changed)[key] == vars(own)[key] for key in given.keys() & vars(own).keys()):
                reserved[name] = changed
    return reserved


def _shared_out(settings: Mapping[str, Any], budget: int, given: Options) -> dict[str, Any]:
    chosen, steps = {}, []
    for name, whole in settings.items():
        ladder = _ladder(name, whole, given)
        chosen[name] = ladder[min(ladder)]
        counts = sorted(ladder)
        for had, count in pairwise(counts):
            share = had / counts[-1]
            turn = (0, share) if share < _FIRST_SHARE else (1, had)
            steps.append((turn, experiment(name).order, name, ladder[count]))
    least = runs_per_scan(chosen)
    if least > budget:
        raise UsageError(
            f"--budget is {budget}, but {', '.join(settings)} need at least {least} runs a scan "
            "with these options; raise it, or choose fewer --experiments"
        )
    for _, _, name, more in sorted(steps, key=lambda step: step[:3]):
        if runs_per_scan(chosen | {name: more}) > budget:
            break
        chosen[name] = more
    return chosen


def _ladder(name: str, whole: Any, given: Options) -> dict[int, Any]:
    """An experiment's possible settings, by their number of cases."""
    own = experiment(name)
    cheaper = [replace(whole, **c) for c in own.cheaper(whole) if not c.keys() & given.keys()]
    ladder = {own.count_cases(each): each for each in (*cheaper, whole)}
    return {count: each for count, each in ladder.items() if count <= own.count_cases(whole)}
