"""Whose each option is, and at which level it acts. None is dropped without a word."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from bidsgate.engine.registry import experiment, experiments
from bidsgate.errors import UsageError
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.base import Options, Settings, flag
from bidsgate.settings.common import Pipeline, Planning, Writing
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.tool import ToolSettings

WHICH_TOOL = ("cmd", "docker", "apptainer", "boutiques", "preset", "tool_output", "channels")
"""The options that say what is run. The others of `ToolSettings` say how."""


def names_in(*groups: type[Settings]) -> set[str]:
    return {each.name for group in groups for each in group.declared()}


def given(options: Options) -> dict[str, Any]:
    """Without those that stand for "not given"."""
    return {k: v for k, v in options.items() if not (v is None or v is False or v in ((), []))}


def with_scored(chosen: Iterable[str], options: Options) -> list[str]:
    """The experiments, and those that an option asks for on the same cases."""
    asked = [
        name
        for name, each in experiments().items()
        if each.is_chosen_by_option and options.get(name)
    ]
    return [name for name in experiments() if name in (*chosen, *asked)]


def refuse_unowned(options: Options, chosen: Collection[str]) -> None:
    """Refuse an option of experiments that are not in use."""
    for name in options:
        owners = [
            n for n, each in experiments().items() if name in names_in(each.settings, each.scoring)
        ]
        if owners and not set(owners) & set(chosen):
            raise UsageError(
                f"{flag(name)} is an option of {' and '.join(owners)}, not of "
                f"{' or '.join(chosen)}; leave it out, or add {owners[0]} to --experiments"
            )


def refuse_other_kind(scoring: Mapping[str, Any]) -> None:
    """Refuse experiments, given with their scoring options, that cannot score `--tool-kind`."""
    for name, settings in scoring.items():
        kind, kinds = getattr(settings, "tool_kind", None), experiment(name).tool_kinds
        if kind and kinds and kind not in kinds:
            fitting = [n for n, each in experiments().items() if kind in each.tool_kinds]
            raise UsageError(
                f"{name} cannot score a tool of the kind {kind}; choose --experiments among "
                f"{', '.join(fitting)}"
            )


def refuse_without_a_tool(options: Options) -> None:
    idle = sorted(options.keys() & (names_in(ToolSettings) - names_in(Pipeline) - {"channels"}))
    if idle and not ToolSettings.pick(options).given:
        raise UsageError(f"{flag(idle[0])} is for running a tool; name one, as with --cmd")


def for_the_group(options: Options, chosen: Collection[str]) -> dict[str, Any]:
    """Those that the participant level must pass on. Wrong values are refused now."""
    groups: list[type[Settings]] = [GateSettings, Pipeline]
    groups += [experiment(name).scoring for name in chosen]
    for group in groups:
        group.pick(options)
    refuse_other_kind({name: experiment(name).scoring.pick(options) for name in chosen})
    return {name: value for name, value in options.items() if name in names_in(*groups)}


def check_made_with(
    options: Options, records: Sequence[CaseManifest], chosen: Collection[str]
) -> None:
    """At the group level, options for making cases must be those that the cases were made with."""
    scoring = names_in(*(experiment(name).scoring for name in chosen))
    late = {name: value for name, value in options.items() if name not in scoring}
    ready = [record for record in records if record.status == "ready"]
    for record in (record for record in ready if record.experiment in chosen):
        group = experiment(record.experiment).settings
        asked = group.pick(options).recorded() if late.keys() & names_in(group) else {}
        for name in late.keys() & asked.keys() & record.settings.keys():
            if asked[name] != record.settings[name]:
                made = f"were made with {_shown(record.settings[name])}"
                raise _too_late(name, f"the {record.experiment} cases of {record.base} {made}")
    files = {key.partition(":")[0] for record in ready for key in record.inputs}
    groups = [experiment(name).settings for name in chosen]
    paths = {each.name for group in groups for each in group.declared() if each.is_path}
    unused = (late.keys() & {*paths, "extra_input"}) - files
    if ready and unused:
        raise _too_late(min(unused), "the cases were made without it")
    _check_budget(Planning.pick(options), [r for r in ready if r.experiment in chosen])
    how = names_in(ToolSettings, Writing) - names_in(Pipeline) - set(WHICH_TOOL)
    past = sorted(options.keys() & {*how, "omp_nthreads", "work_dir"})
    if past:
        flags = ", ".join(map(flag, past))
        logging.getLogger("bidsgate").info("For the participant level only: %s.", flags)


def _check_budget(planning: Planning, records: Sequence[CaseManifest]) -> None:
    if planning.dry_run:
        raise UsageError("--dry-run is for the participant level; leave it out here")
    cases: dict[str, set[str]] = {}
    for record in records:
        cases.setdefault(record.base, set()).update(case.base for case in record.cases)
    for base, own in cases.items():
        if planning.budget and len(own) > planning.budget:
            raise _too_late("budget", f"{base} has {len(own)} cases")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return "its default" if value is None or value is False else str(value)


def _too_late(name: str, fact: str) -> UsageError:
    return UsageError(
        f"{flag(name)} acts at the participant level, and {fact}; leave it out here, or make the "
        "cases again with it"
    )
