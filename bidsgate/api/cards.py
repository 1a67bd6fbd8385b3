"""The segcard: from the group level's scores, or from saved results."""

from __future__ import annotations

import gc
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bidsgate.console import report
from bidsgate.engine.gate import read_requirements
from bidsgate.engine.groups import chosen
from bidsgate.engine.registry import experiments
from bidsgate.engine.saved import pool, read_findings, read_saved
from bidsgate.engine.segcard import Findings, build_segcard, informed_by_other_experiments, runs_of
from bidsgate.errors import CannotCreateError, UsageError
from bidsgate.reports import exports, suspects
from bidsgate.reports.card import Beside, segcard_page
from bidsgate.reports.index import write_index
from bidsgate.reports.summary import described
from bidsgate.reports.svg import OPENING
from bidsgate.results.base import Scores
from bidsgate.results.card import Segcard
from bidsgate.results.groups import Groups
from bidsgate.results.launches import Launch
from bidsgate.results.redact import command_without_paths, shareable, tool_command, without_paths
from bidsgate.settings.base import Options, flag
from bidsgate.settings.gate import GateSettings, SavedResults
from bidsgate.storage.files import file_stem, write_text, writing
from bidsgate.storage.layout import Layout
from bidsgate.storage.segcards import write_segcard
from bidsgate.storage.tables import write_table

_NEAR = 4  # parts of a relative path
_FILES = {
    "scans": "a row for each scan, and a column for each figure",
    "cases": "a row for each case",
    "lesions": "a row for each lesion, or whatever else was added",
    "suspects": "the real scans on which the tool probably failed",
    "json": "every figure, with no picture; keep it for bidsgate compare",
}


def check_requirements(gate: GateSettings) -> None:
    """Refuse a bound that cannot be read, or that names no figure, before any work is done."""
    read_requirements(gate.require)


def publish(
    where: Layout | Path,
    pipeline: str,
    scores: Mapping[str, Scores[Any, Any]],
    *,
    launches: Sequence[Launch] = (),
    gate: GateSettings | None = None,
    notes: Sequence[str] = (),
    groups: Groups | None = None,
    command: str = "",
) -> Segcard:
    """Judge the scores and write the card's files, in an output folder or at a path's stem."""
    tools = {each.tool.digest: each.tool for each in launches}
    in_order = [tools[key] for key in sorted(tools)]
    found = Findings(pipeline, scores, runs_of(launches), in_order, notes, groups=groups or {})
    return _publish(where, found, gate or GateSettings(), command)


@contextmanager
def uncollected() -> Iterator[None]:
    """Records hold no cycles, and searching a large cohort's for some takes a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@uncollected()
def segcard(name: str, **options: Any) -> Segcard:
    """Pool a tool's saved results on one card: `<out>.html`, with JSON and the rest beside it."""
    saved, gate = SavedResults.pick(options), GateSettings.pick(options)
    if not name.strip():
        raise UsageError("the tool's name is empty; give one")
    check_requirements(gate)
    stem = card_stem(name, saved.out)
    readers: dict[tuple[str, Callable[[Path], Findings]], Sequence[Path]]
    readers = {("bidsgate", read_findings): saved.bidsgate}
    for each in experiments().values():
        given = vars(each.saved.pick(options)) if each.saved else {}
        for option, value in given.items():
            if value:
                files = value if isinstance(value, tuple) else (value,)
                readers[option, partial(read_saved, each.name)] = files
    inputs = [path for paths in readers.values() for path in paths]
    refuse_replacing(inputs, [*_paths(stem, name).values()])
    parts = [read(path) for (_, read), paths in readers.items() for path in paths]
    words = ["bidsgate", "segcard", name]
    for (option, _), paths in readers.items():
        if paths:
            words += [flag(option), *(path.name for path in paths)]
    words += [word for bound in gate.require for word in ("--require", bound)]
    words += [word for column in gate.by for word in ("--by", column)]
    found = pool(name, parts)
    return _publish(
        stem, replace(found, groups=chosen(found.groups, gate.by)), gate, shlex.join(words)
    )


def card_stem(name: str, out: Path | None) -> Path:
    return stem_of(out, f"{file_stem(name)}_segcard")


def stem_of(out: Path | None, default: str) -> Path:
    """What `--out` means. It may be a folder, or have the extension of one of the files."""
    if out is None or out.is_dir():
        return (out or Path()) / default
    return out.with_suffix("") if out.suffix in (".html", ".json") else out


def refuse_replacing(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    for path in inputs:
        if path.resolve() in [output.resolve() for output in outputs]:
            raise CannotCreateError(
                f"{path}: an input, which would be replaced; choose another --out"
            )


def page_address(page: Path, folder: Path) -> str:
    """The way to a card's page, if it is short. A long one would give away the machine's paths."""
    way = Path(os.path.relpath(page, folder))
    return quote(way.as_posix()) if page.is_file() and len(way.parts) <= _NEAR else ""


def _paths(where: Layout | Path, name: str) -> dict[str, Path]:
    stem = where.result(name, "segcard") if isinstance(where, Layout) else where
    tables = str(stem).removesuffix("_segcard")
    return (
        {kind: Path(f"{stem}.{kind}") for kind in ("html", "json", "xml", "md")}
        | {kind: Path(f"{tables}_{kind}.tsv") for kind in ("scans", "cases", "lesions", "suspects")}
        | {"plots": Path(f"{tables}_plots")}
    )


def _publish(where: Layout | Path, found: Findings, gate: GateSettings, command: str) -> Segcard:
    paths = _paths(where, found.segmenter)
    found = Findings(
        without_paths(found.segmenter),
        {
            name: shareable(each)
            for name, each in informed_by_other_experiments(found.scores).items()
        },
        found.runs,
        [shareable(t.model_copy(update={"command": tool_command(t.command)})) for t in found.tools],
        [without_paths(note) for note in found.notes],
        groups=found.groups,
    )
    card = build_segcard(found, read_requirements(gate.require), command_without_paths(command))
    card = described(card, found.scores)
    files = {paths[kind].name: what for kind, what in _FILES.items()}
    beside = Beside(paths["plots"].name, files, isinstance(where, Layout))
    html, plots = segcard_page(card, found.scores, found.runs, beside)
    _write_plots(paths["plots"], plots)
    for kind, table in exports.tables(found.scores).items():
        write_table(paths[kind], *table)
    write_table(paths["suspects"], *suspects.table(suspects.of_card(card)))
    write_text(paths["xml"], exports.card_junit(card))
    write_text(paths["md"], exports.card_markdown(card, found.scores))
    card = write_segcard(paths["json"], card, found.scores)
    write_text(paths["html"], html)
    if isinstance(where, Layout):
        write_index(where.root)
    return card


def _write_plots(folder: Path, plots: Mapping[str, str]) -> None:
    """An earlier card's plots go, and nothing else."""
    for path in folder.glob("*.svg"):
        with writing(path):
            if path.name not in plots and path.read_bytes().startswith(OPENING.encode()):
                path.unlink()
    for name, text in plots.items():
        write_text(folder / name, text)


def show_segcard(card: Segcard, options: Options) -> int:
    failed = report(card.failures)
    print(*card.verdict.lines, f"{card_stem(options['name'], options.get('out'))}.html", sep="\n")
    return card.verdict.exit_code or failed
