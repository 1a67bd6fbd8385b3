"""The two levels of the BIDS App."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsgate import workflows
from bidsgate.engine.options import DEFAULT_EXPERIMENTS, Choice
from bidsgate.engine.participant import Prepared
from bidsgate.engine.registry import experiment, experiments
from bidsgate.errors import MissingInputError, UsageError
from bidsgate.results.card import Segcard
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Pipeline, Resources, Selection
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage import launches
from bidsgate.storage.layout import Layout
from bidsgate.storage.selection import subjects_in, visits_in


def participant(bids_dir: PathName, output_dir: PathName, **options: Any) -> Prepared:
    """Make the cases of each selected scan and, if a tool is named, run it on them."""
    chosen = dict.fromkeys(Choice.pick(options).experiments or DEFAULT_EXPERIMENTS)
    layout = Layout.app(Path(output_dir))
    return workflows.prepare_dataset(bids_dir, layout, chosen, options, ToolSettings.pick(options))


def group(
    bids_dir: PathName, output_dir: PathName, *, command: str = "", **options: Any
) -> list[Segcard]:
    """Score the predictions and write a card: for `pipeline`, or for each tool that was run.

    `command` is shown on the card, as how it was made.
    """
    from bidsgate.api.cards import check_requirements, publish
    from bidsgate.engine.group import read_records, score_all
    from bidsgate.storage.datasets import refuse_writing_into
    from bidsgate.storage.files import sweep

    gate, resources = GateSettings.pick(options), Resources.pick(options)
    check_requirements(gate)
    source, layout = Path(bids_dir), Layout.existing(Path(output_dir))
    if not source.is_dir():
        raise MissingInputError(f"{source}: no such folder; give the root of the BIDS dataset")
    refuse_writing_into(source, layout)
    selection = Selection.pick(options)
    records = read_records(layout, selection)
    made = {record.experiment for record in records}
    wanted = set(Choice.pick(options).experiments or made)
    if absent := sorted(name for name in wanted - made if not experiment(name).scored_with):
        raise UsageError(
            f"{output_dir} holds no {absent[0]} cases; make them at the participant level, with "
            f"--experiments {absent[0]}"
        )
    wanted |= {name for name, each in experiments().items() if options.get(each.scored_with or "")}
    notes = [] if selection.participant_label else _subjects_without_cases(source, records)
    notes += [] if selection.session_label else _visits_without_cases(source, records)
    cards = []
    for pipeline in _pipelines(layout, options):
        given = workflows.with_preset(layout, pipeline, options)
        scoring = {
            name: each.scoring.pick(given) for name, each in experiments().items() if name in wanted
        }
        with layout.locked(layout.result(pipeline, "segcard").name):
            sweep(layout.root, layout.result(pipeline, "*").name)
            scores = score_all(layout, pipeline, scoring, resources=resources, records=records)
            used = [record for record in records if record.experiment in wanted]
            ran = [] if options.get("pred") else _launches(layout, pipeline, used or records)
            card = publish(
                layout, pipeline, scores, launches=ran, gate=gate, notes=notes, command=command
            )
        cards.append(card)
    return cards


def _pipelines(layout: Layout, options: Options) -> list[str]:
    named, ran = Pipeline.pick(options), launches.pipelines(layout)
    declared = (each for own in experiments().values() for each in own.scoring.declared())
    if (
        any(options.get(each.name) for each in declared if each.option.outputs)
        or named.pipeline in ran
    ):
        return [named.name]
    if named.pipeline or not ran:
        others = f" (it has run {', '.join(ran)})" if ran else ""
        raise UsageError(
            f"bidsgate has not run {named.pipeline or 'a tool'} in {layout.top}{others}; run it on "
            f"{layout.cases} and give --pred, or give --cmd at the participant level"
        )
    return ran


def _launches(layout: Layout, pipeline: str, records: Sequence[CaseManifest]) -> list[Any]:
    bases = {unit.base for record in records for unit in (*record.cases, *record.visit_sets)}
    found = (launches.read_launch(layout, pipeline, base) for base in sorted(bases))
    return [launch for launch in found if launch]


def _subjects_without_cases(source: Path, records: Sequence[CaseManifest]) -> list[str]:
    """A cluster task that never started leaves no record, so the dataset is asked."""
    subjects = subjects_in(source)
    absent = sorted(set(subjects) - {record.subject for record in records})
    if not absent:
        return []
    count = f"{len(absent)} of the dataset's {len(subjects)} subjects"
    return [f"{count} have no cases: {_listed(absent)}."]


def _visits_without_cases(source: Path, records: Sequence[CaseManifest]) -> list[str]:
    """Nor does a job that was killed between two visits of a subject."""
    made = {(record.subject, record.session) for record in records}
    absent = [
        f"{subject}_{session}"
        for subject in sorted({subject for subject, session in made if session})
        for session in sorted(visits_in(source, subject))
        if (subject, session) not in made
    ]
    return [f"These visits have no cases: {_listed(absent)}."] if absent else []


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (", …" if len(names) > 10 else "")
