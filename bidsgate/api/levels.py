"""The two levels of the BIDS App."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsgate import workflows
from bidsgate.api.suggestions import suggesting, suited_command
from bidsgate.engine import ownership, remembered_options
from bidsgate.engine.options import DEFAULT_EXPERIMENTS, Choice
from bidsgate.engine.participant import Prepared
from bidsgate.engine.registry import experiment, experiments
from bidsgate.errors import MissingInputError, UsageError
from bidsgate.results.card import Segcard
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Pipeline, Planning, Resources, Selection
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage import launches
from bidsgate.storage.layout import Layout

log = logging.getLogger("bidsgate")


def participant(bids_dir: PathName, output_dir: PathName, **options: Any) -> Prepared:
    """Make the cases of each selected scan and, if a tool is named, run it on them."""
    options = ownership.given(options)
    with suggesting(bids_dir, output_dir, options):
        prepared = _participant(bids_dir, output_dir, options)
    has_tumours = any(each.cause in ("mass", "cavity") for each in prepared.not_covered)
    unsuited = has_tumours or any(each.unsuitable for each in prepared.failures)
    if unsuited and "experiments" not in options:
        log.warning("%s", suited_command(bids_dir, output_dir, options))
    return prepared


def _participant(bids_dir: PathName, output_dir: PathName, options: Options) -> Prepared:
    chosen = list(dict.fromkeys(Choice.pick(options).experiments or DEFAULT_EXPERIMENTS))
    scored = ownership.with_scored(chosen, options)
    ownership.refuse_unowned(options, scored)
    ownership.refuse_without_a_tool(options)
    passed_on = ownership.for_the_group(options, scored)
    if "require" in options:
        from bidsgate.api.cards import check_requirements

        check_requirements(GateSettings.pick(options))
    layout, tool = Layout.app(Path(output_dir)), ToolSettings.pick(options)
    prepared = workflows.prepare_dataset(bids_dir, layout, chosen, options, tool)
    if prepared.records and not Planning.pick(options).dry_run:
        remembered_options.remember(layout, prepared.pipeline, passed_on, options)
    return prepared


def group(
    bids_dir: PathName, output_dir: PathName, *, command: str = "", **options: Any
) -> list[Segcard]:
    """Score the predictions and write a card: for `pipeline`, or for each tool that was run.

    `command` is shown on the card, as how it was made.
    """
    from bidsgate.api.cards import check_requirements
    from bidsgate.engine.coverage import covering, require_source
    from bidsgate.engine.manifests import read_records
    from bidsgate.storage.datasets import refuse_writing_into, update_ignored

    options = ownership.given(options)
    check_requirements(GateSettings.pick(options))
    source, layout = Path(bids_dir), Layout.existing(Path(output_dir))
    if not source.is_dir():
        raise MissingInputError(f"{source}: no such folder; give the root of the BIDS dataset")
    refuse_writing_into(source, layout)
    selection = Selection.pick(options)
    records = read_records(layout, selection)
    chosen = _made(records, Choice.pick(options).experiments, layout)
    records = covering(source, records, chosen, selection)
    tools = _tools(layout, options)
    for recalled in tools.values():
        scored = ownership.with_scored(chosen, remembered_options.overridden(recalled, options))
        ownership.refuse_unowned(options, scored)
        ownership.check_made_with(options, records, scored)
        if "require" in {**recalled, **options} and not selection.participant_label:
            require_source(source, records)
    update_ignored(layout)
    cards = []
    for pipeline, recalled in tools.items():
        remembered_options.announce(layout, recalled, options)
        merged = workflows.with_preset(
            layout, pipeline, remembered_options.overridden(recalled, options)
        )
        cards.append(_card(source, layout, pipeline, records, chosen, merged, command))
    workflows.write_subject_pages(layout, sorted({record.subject for record in records}))
    return cards


def _card(
    source: Path,
    layout: Layout,
    pipeline: str,
    records: Sequence[CaseManifest],
    chosen: Sequence[str],
    options: Options,
    command: str,
) -> Segcard:
    from bidsgate.api.cards import publish
    from bidsgate.engine.group import score_all
    from bidsgate.reports.cost import launch_notes
    from bidsgate.reports.pages import saturation_notes
    from bidsgate.storage.files import sweep
    from bidsgate.storage.groups import read_groups

    scoring = {
        n: experiment(n).scoring.pick(options) for n in ownership.with_scored(chosen, options)
    }
    gate, resources = GateSettings.pick(options), Resources.pick(options)
    groups = read_groups(source, records, gate.by)
    with layout.locked(layout.result(pipeline, "segcard").name):
        sweep(layout.root, layout.result(pipeline, "*").name)
        scores = score_all(layout, pipeline, scoring, resources=resources, records=records)
        used = [record for record in records if record.experiment in scoring]
        ran = [] if options.get("pred") else _launches(layout, pipeline, used or records)
        notes = [*launch_notes(ran), *saturation_notes(used)]
        return publish(
            layout,
            pipeline,
            scores,
            launches=ran,
            gate=gate,
            notes=notes,
            groups=groups,
            command=command,
        )


def _made(records: Sequence[CaseManifest], asked: Sequence[str], layout: Layout) -> list[str]:
    """The experiments to score."""
    made = {record.experiment for record in records}
    unknown = sorted(made - set(experiments()))
    if unknown and not asked:
        raise UsageError(
            f"{layout.top} holds cases of {unknown[0]}, which is not installed; install its "
            "package, or name the others with --experiments"
        )
    absent = [
        name for name in asked if name not in made and not experiment(name).is_chosen_by_option
    ]
    if absent:
        raise UsageError(
            f"{layout.top} holds no {absent[0]} cases; make them at the participant level, with "
            f"--experiments {absent[0]}"
        )
    return [name for name in experiments() if name in (asked or made)]


def _tools(layout: Layout, options: Options) -> dict[str, Options]:
    """The tools to score, each with the options that the participant level passed on for it."""
    declared = (each for own in experiments().values() for each in own.scoring.declared())
    outputs = {each.name for each in declared if each.option.outputs}
    ran, common = launches.pipelines(layout), remembered_options.recall(layout, None)
    named = options.get("pipeline")
    gives_outputs = bool(options.keys() & outputs)
    # Outputs that the participant level was given are scored, unless a tool that ran is meant.
    means_tool_that_ran = named in ran if named else bool(ran)
    if gives_outputs or (common.keys() & outputs and not means_tool_that_ran):
        idle = sorted((options.keys() & set(ownership.WHICH_TOOL)) - {"preset", "channels"})
        if idle and not ran:
            raise UsageError(f"--{idle[0]} acts at the participant level; leave it out here")
        recalled = remembered_options.recall(layout, named) if named in ran else common
        if gives_outputs:
            recalled = {name: value for name, value in recalled.items() if name not in outputs}
        return {Pipeline.pick({**recalled, **options}).name: recalled}
    if not ran or (named and named not in ran):
        others = f" (it has run {', '.join(ran)})" if ran else ""
        raise UsageError(
            f"bidsgate has not run {named or 'a tool'} in {layout.top}{others}; run it on "
            f"{layout.cases} and give --pred, or give --cmd at the participant level"
        )
    found = remembered_options.run_as(layout, [named] if named else ran, options)
    return {name: remembered_options.recall(layout, name) for name in found}


def _launches(layout: Layout, pipeline: str, records: Sequence[CaseManifest]) -> list[Any]:
    from bidsgate.engine.outputs import with_tried_cases

    bases = {unit.base for record in records for unit in (*record.cases, *record.visit_sets)}
    for record in records:
        tried = with_tried_cases(layout, pipeline, PredictionSettings(), record)
        bases |= {case.base for case in tried.cases}
    found = (launches.read_launch(layout, pipeline, base) for base in sorted(bases))
    return [launch for launch in found if launch]
