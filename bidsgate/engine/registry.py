"""The installed experiments, found through entry points."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from bidsgate.engine.experiment import Experiment
from bidsgate.errors import UsageError
from bidsgate.settings.base import Settings, flag
from bidsgate.settings.common import Planning, Resources, Selection, Writing
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.tool import ToolSettings

GROUP = "bidsgate.experiments"
ENGINE_OPTIONS = (Selection, ToolSettings, Planning, Writing, GateSettings, Resources)


@cache
def experiments() -> dict[str, Experiment]:
    """By name, in their order on cards."""
    found = sorted(map(_load, entry_points(group=GROUP)), key=lambda each: (each.order, each.name))
    check_distinct(found)
    return {each.name: each for each in found}


def experiment(name: str) -> Experiment:
    return experiments()[name]


def evidence_key(name: str) -> str:
    """An experiment's name under `evidence`. Any other name is returned as it is."""
    return experiment(name).key if name in experiments() else name


def _load(point: EntryPoint) -> Experiment:
    try:
        found = point.load()
    except Exception as error:
        raise UsageError(
            f"the experiment {point.name} ({point.value}) cannot be loaded: {error!r}; "
            "mend or uninstall its package"
        ) from error
    named = isinstance(found, Experiment) and found.name == point.name
    if not (named and point.name.isascii() and point.name.isalnum()):
        raise UsageError(
            f"{point.value} is not an Experiment named {point.name}, in letters and digits; "
            "mend or uninstall its package"
        )
    return found


def check_distinct(found: Iterable[Experiment]) -> None:
    """Refuse two of one name, key, command or flag. Experiments share a flag by inheriting it."""
    taken: dict[str, tuple[object, str]] = {}

    def claim(what: str, meaning: object, by: str) -> None:
        earlier, other = taken.setdefault(what, (meaning, by))
        if earlier is not meaning:
            raise UsageError(f"{other} and {by} both declare {what}; rename or uninstall one")

    def claim_flags(groups: Iterable[type[Settings]], by: str) -> None:
        for each in (each for group in groups for each in group.declared()):
            for name in (flag(each.name), *each.option.aliases):
                claim(name, each.option, by)

    claim_flags(ENGINE_OPTIONS, "bidsgate")
    for each in found:
        for name in {each.name, each.key}:
            claim(f"the experiment {name}", each, each.package)
        for command in each.commands:
            claim(f"the command {command.name}", command, each.package)
        claim_flags((each.settings, each.scoring), each.package)
