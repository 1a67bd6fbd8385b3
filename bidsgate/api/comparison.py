"""`compare`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsgate.api.cards import refuse_replacing, stem_of
from bidsgate.engine.compare import compare_findings
from bidsgate.engine.saved import read_findings
from bidsgate.errors import UsageError
from bidsgate.reports import comparison as report
from bidsgate.results.card import Comparison
from bidsgate.results.redact import shareable, without_paths
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import CompareSettings
from bidsgate.storage.files import write_text
from bidsgate.storage.records import write_record

DEFAULT_STEM = "comparison"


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
    write_text(paths["html"], report.comparison_page(comparison, [tool.scores for tool in tools]))
    return comparison


def show_compare(comparison: Comparison, options: Options) -> int:
    settings = CompareSettings.pick(options)
    print(
        *report.comparison_lines(comparison),
        f"{stem_of(settings.out, DEFAULT_STEM)}.html",
        sep="\n",
    )
    return int((settings.fail_on_regression or settings.margin is not None) and comparison.regressed)
