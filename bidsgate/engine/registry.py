"""The installed experiments, found through entry points.

A plug-in that is broken, or that clashes with an experiment before it, is reported and left out.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from bidsgate.engine.experiment import EVIDENCE_KEYS, Experiment, Maker, Scorer
from bidsgate.errors import UsageError
from bidsgate.settings.base import Settings, flag
from bidsgate.settings.common import Planning, Resources, Selection, Writing
from bidsgate.settings.gate import GateSettings, SavedResults
from bidsgate.settings.tool import ToolSettings

log = logging.getLogger("bidsgate")

GROUP = "bidsgate.experiments"
ENGINE_OPTIONS = (Selection, ToolSettings, Planning, Writing, GateSettings, Resources)

# What bidsgate itself uses, besides `ENGINE_OPTIONS`, and no experiment may therefore declare.
_OWN_EVIDENCE = ("cost", "untouched")
_OWN_COMMANDS = ("participant", "group", "demo", "segcard", "compare", "rank")
_OWN_FLAGS = [
    "-h",
    "--help",
    "--version",
    "-v",
    "--verbose",
    "--experiments",
    "--command",
    "--invocation",
    "--notrack",
    "--bids-exec-spec",
    "--bids-dir",
    "--output-dir",
    "--input-dataset",
    "--output-location",
    "--analysis-level",
]

Claim = tuple[str, object]
"""A name in words, and what it stands for. Experiments share a flag by inheriting its option."""


@cache
def experiments() -> dict[str, Experiment]:
    """By name, in their order on cards."""
    owners = {name: (meaning, "bidsgate") for name, meaning in _own_claims()}
    found = []
    for point in sorted(entry_points(group=GROUP), key=_built_in_first):
        try:
            loaded = _load(point)
            owners |= _claimed(loaded, owners)
        except (Exception, SystemExit) as error:
            _report_left_out(point.name, point.module, error)
        else:
            found.append(loaded)
    found.sort(key=lambda each: (each.order, each.name))
    return {each.name: each for each in found}


def experiment(name: str) -> Experiment:
    if name not in experiments():
        raise UsageError(f"the experiment {name} is not available; install or mend its package")
    return experiments()[name]


def evidence_key(name: str) -> str:
    """An experiment's name under `evidence`. Any other name is returned as it is."""
    return EVIDENCE_KEYS.get(name, name)


@cache
def leave_out_broken_plug_ins() -> None:
    """Import the rest of each plug-in, which `--help` does without. Commands call this first."""
    for each in list(experiments().values()):
        if _is_built_in(each.package):
            continue
        try:
            _import_modules(each)
        except (Exception, SystemExit) as error:
            _report_left_out(each.name, each.package, error)
            del experiments()[each.name]


def _is_built_in(module: str) -> bool:
    return module.startswith("bidsgate.experiments.")


def _built_in_first(point: EntryPoint) -> tuple[bool, str, str]:
    return not _is_built_in(point.module), point.name, point.value


def _report_left_out(name: str, module: str, error: BaseException) -> None:
    cause = str(error) if isinstance(error, UsageError) else repr(error)
    log.warning(
        "The experiment %s (%s) is left out: %s. Mend or uninstall its package.",
        name,
        module,
        cause,
    )
    log.debug("It failed here:", exc_info=error)


def _load(point: EntryPoint) -> Experiment:
    found = point.load()
    if not isinstance(found, Experiment) or found.name != point.name:
        raise UsageError(f"{point.value} is not an Experiment named {point.name}")
    if not (found.name.isascii() and found.name.isalnum()):
        raise UsageError("its name may hold only letters and digits")
    return found


def _import_modules(plug_in: Experiment) -> None:
    if not isinstance(plug_in.maker, Maker):
        raise UsageError("its make.MAKER is not a Maker")
    if not isinstance(plug_in.scorer, Scorer):
        raise UsageError("its score.SCORER is not a Scorer")
    plug_in.scores.model_rebuild()
    plug_in.section.figures_of()


def _claimed(
    claimant: Experiment, owners: dict[str, tuple[object, str]]
) -> dict[str, tuple[object, str]]:
    """The names that an experiment adds, each with its meaning and its owner's package."""
    added: dict[str, tuple[object, str]] = {}
    for name, meaning in _claims_of(claimant):
        earlier, owner = owners.get(name) or added.setdefault(name, (meaning, claimant.package))
        if earlier is not meaning:
            raise UsageError(f"{owner} already declares {name}")
    return added


def _own_claims() -> Iterator[Claim]:
    for name in _OWN_EVIDENCE:
        yield f"the name {name}", None
    for name in _OWN_COMMANDS:
        yield f"the command {name}", None
        yield f"the function {name}", None
    for name in _OWN_FLAGS:
        yield name, None
        yield f"segcard {name}", None
    yield from _flags(ENGINE_OPTIONS)
    yield from _flags([SavedResults, GateSettings], "segcard ")


def _claims_of(claimant: Experiment) -> Iterator[Claim]:
    yield f"the name {claimant.name}", claimant
    yield f"the name {claimant.key}", claimant
    for command in claimant.commands:
        yield f"the command {command.name}", command
        yield f"the function {command.function}", command
    yield from _flags([claimant.settings, claimant.scoring])
    if claimant.saved:
        yield from _flags([claimant.saved], "segcard ")


def _flags(groups: Iterable[type[Settings]], command: str = "") -> Iterator[Claim]:
    for group in groups:
        for declared in group.declared():
            for name in (flag(declared.name), *declared.option.aliases):
                yield command + name, declared.option
