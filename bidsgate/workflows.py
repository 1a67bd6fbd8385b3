"""What commands share: options into settings, and the two levels joined to their pages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bidsgate.engine import registry
from bidsgate.errors import BidsgateError, UsageError
from bidsgate.settings import Settings
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Pipeline, Planning, Resources, Selection, Writing
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.files import sweep, write_text
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.records import read_record, write_record

if TYPE_CHECKING:
    from bidsgate.engine.participant import Prepared
    from bidsgate.results.base import Failure, Scores


def raise_first(failures: Sequence[Failure]) -> None:
    """For a command on a single scan, whose failure leaves nothing to report."""
    if failures:
        raise BidsgateError(failures[0].reason, failures[0].exit_code)


def prepare(
    layout: Layout,
    scans: Sequence[ScanFiles],
    settings: Mapping[str, Settings],
    options: Options,
    tool: ToolSettings | None = None,
) -> Prepared:
    """Make the cases, run the tool if there is one, and write each subject's page."""
    from bidsgate.engine.participant import prepare_all

    planning, subjects = Planning.pick(options), sorted({scan.name.subject for scan in scans})
    reading = options
    if tool and tool.given and layout.options.exists():
        from bidsgate.engine.remembered_options import overridden, recall
        from bidsgate.engine.tool import ToolUnderTest

        pipeline = ToolUnderTest(tool, layout, list(planning.extra_inputs())).pipeline
        reading = overridden(recall(layout, pipeline), options)
    scoring = {}
    if tool:
        scoring = {name: registry.experiment(name).scoring.pick(reading) for name in settings}
    return prepare_all(
        layout,
        scans,
        settings,
        resources=Resources.pick(options),
        writing=Writing.pick(options),
        tool=tool,
        planning=planning,
        scoring=scoring,
        on_made=lambda: write_subject_pages(layout, subjects),
    )


def prepare_dataset(
    bids_dir: PathName,
    layout: Layout,
    experiments: Iterable[str],
    options: Options,
    tool: ToolSettings | None = None,
) -> Prepared:
    """As `prepare`, for the selected scans of a BIDS dataset."""
    from bidsgate.engine import channel_sets
    from bidsgate.engine.budget import with_searches, within_budget
    from bidsgate.engine.tool_command import ToolCommand
    from bidsgate.storage.bids import find_scans
    from bidsgate.storage.datasets import refuse_writing_into

    settings = {name: registry.experiment(name).settings.pick(options) for name in experiments}
    budget = Planning.pick(options).budget
    if budget:
        settings = within_budget(settings, budget, options)
        if tool and tool.given and tool.batch == 1:  # a search launches one case at a time
            settings = with_searches(settings, options)
    refuse_writing_into(Path(bids_dir), layout)
    tool_settings = tool or ToolSettings()
    read = ToolCommand(tool_settings, list(Planning.pick(options).extra_inputs())).images_read
    painting = [name for name in settings if registry.experiment(name).paints_lesions(options)]
    channel_sets.require_structural(read, painting)
    declared = [registry.experiment(name).inputs for name in settings]
    kinds = channel_sets.resolve(declared, read, Path(bids_dir))
    scans = find_scans(Path(bids_dir), Selection.pick(options), kinds)
    return prepare(layout, scans, settings, options, tool)


def inject(bids_dir: PathName, layout: Layout, experiment: str, options: Options) -> Prepared:
    """One experiment's cases, for an `inject-` command."""
    return prepare_dataset(bids_dir, layout, [experiment], options)


def with_preset(layout: Layout, pipeline: str, options: Options) -> Options:
    """The options, with a preset's way of reading predictions where the user named none."""
    from bidsgate.engine.ownership import given
    from bidsgate.engine.remembered_options import overridden
    from bidsgate.storage.launches import prediction_defaults
    from bidsgate.storage.presets import read_preset

    if options.get("preset") and options.get("pred"):  # the user ran it
        return overridden(read_preset(options["preset"]).prediction(), given(options))
    return overridden(prediction_defaults(layout, pipeline), given(options))


def score(truth_dir: PathName, experiment: str, options: Options) -> Any:
    """One experiment's scores, for a `score-` command. `options` hold the pipeline's name."""
    from bidsgate.engine.group import score_all

    scoring = registry.experiment(experiment).scoring
    scores = score_all(
        Layout.existing(Path(truth_dir)),
        Pipeline.pick(options).name,
        {experiment: scoring.pick(options)},
        resources=Resources.pick(options),
        selection=Selection.pick(options),
    )
    if experiment not in scores:
        raise UsageError(f"{truth_dir} holds no {experiment} cases; make them first")
    return scores[experiment]


def write_scores(out: PathName, scores: Scores[Any, Any]) -> None:
    """Write `scores_<experiment>.json`, its tables, and `scorecard_<experiment>.html`."""
    from bidsgate.reports import exports
    from bidsgate.reports.card import scorecard
    from bidsgate.storage.tables import write_table

    for kind, table in exports.tables({scores.experiment: scores}).items():
        write_table(Path(out, f"scores_{scores.experiment}_{kind}.tsv"), *table)
    write_record(Path(out, f"scores_{scores.experiment}.json"), scores)
    write_text(Path(out, f"scorecard_{scores.experiment}.html"), scorecard(scores))


def write_subject_pages(layout: Layout, subjects: Iterable[str]) -> None:
    """Each subject's page, with links to the folder's cards and its own failures on them."""
    from bidsgate.engine.manifests import read_manifest
    from bidsgate.reports.index import links_to, write_index
    from bidsgate.reports.pages import subject_page
    from bidsgate.results.cases import CaseManifest, Gallery

    def gallery(record: CaseManifest) -> Gallery | None:
        file = record.truth.get(f"desc-{record.experiment}_gallery.json")
        try:
            return read_record(layout.root / file.path, Gallery) if file else None
        except BidsgateError:
            return None  # another job is replacing it, and will write this page again

    cards = sorted(layout.root.glob("[!.]*_segcard.html"))
    links, failures = links_to(cards), _failures_on(cards)
    for subject in subjects:
        page = layout.subject_page(subject)
        with layout.locked(page.name):
            sweep(layout.root, page.name)
            records = [read_manifest(path) for path in layout.records(subject)]
            if records:
                shown = [(record, gallery(record)) for record in records]
                write_text(page, subject_page(subject, shown, links, failures.get(subject)))
    with layout.locked("index"):
        write_index(layout.root)


def _failures_on(cards: Iterable[Path]) -> dict[str, dict[str, list[Failure]]]:
    """By subject, and then by tool. A refused scan's own part of the page already says why."""
    from bidsgate.results.card import Segcard

    found: dict[str, dict[str, list[Failure]]] = {}
    for path in cards:
        try:
            card = read_record(path.with_suffix(".json"), Segcard)
        except BidsgateError:
            continue  # the page is all that is left of that card
        for each in card.failures:
            if each.stage != "prepare":
                found.setdefault(each.subject, {}).setdefault(card.segmenter, []).append(each)
    return found
