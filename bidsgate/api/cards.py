"""The segcard: from the group level's scores, or from saved results."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bidsgate.api.common import refuse_unknown
from bidsgate.cards import exports, segcard_page
from bidsgate.cards.card import described
from bidsgate.errors import CannotCreateError, UsageError
from bidsgate.experiments.gate import read_requirements
from bidsgate.experiments.saved import pool, read_findings, read_rescan
from bidsgate.experiments.segcard import Findings, build_segcard, runs_of
from bidsgate.results.base import Scores
from bidsgate.results.card import Segcard
from bidsgate.results.launches import Launch
from bidsgate.results.private import command_without_paths, shareable, without_paths
from bidsgate.settings.gate import GateSettings, SavedResults
from bidsgate.storage.files import file_stem, write_text
from bidsgate.storage.layout import Layout
from bidsgate.storage.segcards import write_segcard
from bidsgate.storage.tables import write_table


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
    command: str = "",
) -> Segcard:
    """Judge the scores and write the card's files, in an output folder or at a path's stem."""
    tools = {each.tool.digest: each.tool for each in launches}
    found = Findings(
        pipeline, scores, runs_of(launches), [tools[key] for key in sorted(tools)], notes
    )
    return _publish(where, found, gate or GateSettings(), command)


def segcard(name: str, **options: Any) -> Segcard:
    """Pool a tool's saved results on one card: `<out>.html`, with JSON and the rest beside it."""
    refuse_unknown(options, SavedResults, GateSettings)
    saved, gate = SavedResults.pick(options), GateSettings.pick(options)
    if not name.strip():
        raise UsageError("the tool's name is empty; give one")
    check_requirements(gate)
    stem = card_stem(name, saved.out)
    inputs = [*saved.bidsgate, *saved.rescan, *filter(None, [saved.reference])]
    refuse_replacing(inputs, [*_paths(stem, name).values()])
    parts = [read_findings(path) for path in saved.bidsgate]
    parts += [read_rescan(path) for path in saved.rescan]
    if saved.reference:
        parts.append(_reference(saved.reference))
    flags = {
        "--bidsgate": saved.bidsgate,
        "--rescan": saved.rescan,
        "--reference": [saved.reference],
    }
    words = ["bidsgate", "segcard", name]
    for flag, paths in flags.items():
        words += [flag, *(path.name for path in paths if path)] * any(paths)
    words += [word for bound in gate.require for word in ("--require", bound)]
    return _publish(stem, pool(name, parts), gate, shlex.join(words))


def _reference(path: Path) -> Findings:
    from bidsgate.experiments.reference import scores_from_table

    return Findings("", {"reference": scores_from_table(path, "")}, source=str(path))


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


def _paths(where: Layout | Path, name: str) -> dict[str, Path]:
    stem = where.result(name, "segcard") if isinstance(where, Layout) else where
    tables = str(stem).removesuffix("_segcard")
    return {kind: Path(f"{stem}.{kind}") for kind in ("html", "json", "xml", "md")} | {
        kind: Path(f"{tables}_{kind}.tsv") for kind in ("cases", "lesions")
    }


def _publish(where: Layout | Path, found: Findings, gate: GateSettings, command: str) -> Segcard:
    paths = _paths(where, found.segmenter)
    found = Findings(
        without_paths(found.segmenter),
        {name: shareable(each) for name, each in found.scores.items()},
        found.runs,
        [shareable(tool) for tool in found.tools],
        [without_paths(note) for note in found.notes],
    )
    card = build_segcard(found, read_requirements(gate.require), command_without_paths(command))
    card = described(card, found.scores)
    html = segcard_page(card, found.scores, found.runs, subject_pages=isinstance(where, Layout))
    for kind, table in exports.tables(found.scores).items():
        write_table(paths[kind], *table)
    write_text(paths["xml"], exports.card_junit(card))
    write_text(paths["md"], exports.card_markdown(card, found.scores))
    write_segcard(paths["json"], card)
    write_text(paths["html"], html)
    return card
