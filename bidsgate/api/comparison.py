"""`compare`."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bidsgate.api.cards import refuse_replacing, stem_of, uncollected
from bidsgate.engine.compare import compare_findings
from bidsgate.engine.saved import read_findings
from bidsgate.errors import UsageError
from bidsgate.reports import comparison as report
from bidsgate.reports.comparison_page import comparison_page
from bidsgate.reports.pages import INDEX, write_index
from bidsgate.results.card import Comparison
from bidsgate.results.redact import shareable, without_paths
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import CompareSettings
from bidsgate.storage.files import write_text
from bidsgate.storage.records import write_record

DEFAULT_STEM = "comparison"
_NEAR = 4  # parts of a relative path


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
    tools = [read_findings(path) for path in inputs]
    # Two releases of a tool often have one name.
    times = Counter(tool.segmenter for tool in tools)
    tools = [
        replace(
            tool,
            segmenter=without_paths(tool.segmenter) + f" ({place})" * (times[tool.segmenter] > 1),
        )
        for place, tool in enumerate(tools, 1)
    ]
    comparison = shareable(compare_findings(tools, settings.margin))
    write_record(paths["json"], comparison)
    write_text(paths["xml"], report.comparison_junit(comparison))
    write_text(paths["md"], report.comparison_markdown(comparison))
    pages = [_address(path.with_suffix(".html"), stem.parent) for path in inputs]
    in_output = (stem.parent / INDEX).exists()
    scores = [tool.scores for tool in tools]
    write_text(paths["html"], comparison_page(comparison, scores, pages, INDEX * in_output))
    if in_output:
        write_index(stem.parent)
    return comparison


def _address(page: Path, folder: Path) -> str:
    """The way to a card's page, if it is short. A long one would give away the machine's paths."""
    way = Path(os.path.relpath(page, folder))
    return quote(way.as_posix()) if page.is_file() and len(way.parts) <= _NEAR else ""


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
