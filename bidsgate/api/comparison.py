"""`compare`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsgate.api.cards import page_address, refuse_replacing, stem_of, uncollected
from bidsgate.engine.at_hand import AtHand
from bidsgate.engine.compare import compare_findings
from bidsgate.engine.saved import read_findings
from bidsgate.engine.segcard import Findings
from bidsgate.errors import UsageError
from bidsgate.reports import comparison as report
from bidsgate.reports.comparison_page import ShownTool, comparison_page
from bidsgate.reports.comparison_pictures import outlines
from bidsgate.reports.index import write_index
from bidsgate.reports.pages import INDEX
from bidsgate.results.comparison import Comparison
from bidsgate.results.redact import shareable, without_paths
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import CompareSettings
from bidsgate.storage.files import write_text
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import write_record

DEFAULT_STEM = "comparison"


@uncollected()
def compare(*cards: PathName, **options: Any) -> Comparison:
    """Compare each later segcard, or scores file, with the first; see the result's `regressed`.

    Writes `<out>.html`, with JSON, JUnit XML and Markdown beside it.
    """
    if len(cards) < 2:
        raise UsageError("there is nothing to compare with; give two cards or more")
    settings = CompareSettings.pick(options)
    stem = stem_of(settings.out, DEFAULT_STEM)
    inputs = [Path(card) for card in cards]
    paths = {kind: Path(f"{stem}.{kind}") for kind in ("html", "json", "xml", "md")}
    refuse_replacing(inputs, list(paths.values()))
    tools = _with_distinct_names([read_findings(path) for path in inputs])
    comparison = shareable(compare_findings(tools, settings.margin, settings.by))
    write_record(paths["json"], comparison)
    write_text(paths["xml"], report.comparison_junit(comparison))
    write_text(paths["md"], report.comparison_markdown(comparison))
    in_output = (stem.parent / INDEX).exists()
    shown = _shown(comparison, tools, inputs, stem.parent)
    write_text(paths["html"], comparison_page(comparison, shown, INDEX if in_output else ""))
    if in_output:
        write_index(stem.parent)
    return comparison


def _shown(
    comparison: Comparison, tools: list[Findings], cards: list[Path], folder: Path
) -> list[ShownTool]:
    """What the page in `folder` has of each tool, whose outputs may lie beside its card."""
    at_hand = [
        AtHand(Layout.existing(card.parent), tool.scores)
        for tool, card in zip(tools, cards, strict=True)
    ]
    shown = []
    for tool, card, other in zip(at_hand, cards, [None, *comparison.others], strict=True):
        pictures = outlines(comparison.first, other, (at_hand[0], tool)) if other else []
        address = page_address(card.with_suffix(".html"), folder)
        shown.append(ShownTool(tool.scores, address, pictures))
    return shown


def _with_distinct_names(tools: list[Findings]) -> list[Findings]:
    """Two releases of a tool often have one name."""
    times = Counter(tool.segmenter for tool in tools)
    renamed = []
    for place, tool in enumerate(tools, 1):
        name = without_paths(tool.segmenter)
        if times[tool.segmenter] > 1:
            name += f" ({place})"
        renamed.append(replace(tool, segmenter=name))
    return renamed


def show_compare(comparison: Comparison, options: Options) -> int:
    settings = CompareSettings.pick(options)
    print(
        *report.comparison_lines(comparison),
        f"{stem_of(settings.out, DEFAULT_STEM)}.html",
        sep="\n",
    )
    return int(
        (settings.fail_on_regression or settings.margin is not None) and comparison.regressed
    )
