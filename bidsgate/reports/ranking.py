"""A ranking in words and rows: for the terminal, Markdown and the TSV, and for its page."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from bidsgate.reports import numbers
from bidsgate.reports.blocks import Table
from bidsgate.reports.exports import markdown_list, markdown_table, plain
from bidsgate.reports.numbers import NBSP, counted, listed, number, percent, span
from bidsgate.results.ranking import RankedFigure, RankedTool, Ranking, Reading, ScanAgreement

_NAMED = 4  # tools in one sentence
_SHOWN_SCANS = 10  # in the terminal and in Markdown


def value_text(figure: RankedFigure, value: float | None) -> str:
    return numbers.figure(value, figure.unit, figure.percent)


def reading_text(figure: RankedFigure, reading: Reading) -> str:
    text = value_text(figure, reading.value)
    if reading.interval:
        text += f" ({span(reading.interval, figure.percent)})"
    return text


def contenders(ranking: Ranking) -> list[RankedTool]:
    """The tools that no other is clearly better than."""
    return [tool for tool in ranking.tools if tool.best_rank == 1]


def title(ranking: Ranking) -> str:
    leaders = contenders(ranking)
    if len(ranking.tools) == 1:
        return "One tool"
    if len(leaders) == 1:
        return f"{leaders[0].pipeline} is best"
    return "No clear winner"


def conclusion(ranking: Ranking) -> str:
    first, *rivals = contenders(ranking)
    score = f"{ranking.score.label}: {value_text(ranking.score, first.score)}"
    evidence = f"{score}, on {counted(ranking.subjects, 'subject')}"
    if len(ranking.tools) == 1:
        return f"{first.pipeline} has nothing to be ranked against ({evidence})."
    if rivals:
        names = [tool.pipeline for tool in rivals]
        if len(names) > _NAMED:
            names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1} more"]
        sentences = [f"{first.pipeline} comes first ({evidence})."]
        sentences.append(f"It is not clearly ahead of {listed(names)}.")
    else:
        sentences = [f"{first.pipeline} is clearly ahead of every other tool ({evidence})."]
    near = _about_as_good(ranking)
    if near and first.seconds_median is not None:
        fastest = min([first, *near], key=lambda tool: tool.seconds_median or math.inf)
        if fastest is not first:
            sentences.append(f"Faster, and perhaps as good, is {fastest.pipeline}.")
    return " ".join(sentences)


def _about_as_good(ranking: Ranking) -> list[RankedTool]:
    """The tools that trail the first by too little to matter.

    An unclear lead is not enough: with few subjects, even that over a broken tool is unclear.
    """
    first, *others = ranking.tools
    close = {
        gap.behind
        for gap in ranking.gaps
        if gap.ahead == first.pipeline and gap.lead <= ranking.smallest_change
    }
    return [tool for tool in others if tool.pipeline in close]


def basis(ranking: Ranking) -> str:
    """What the order is by."""
    if len(ranking.ranked_by) == 1:
        return f"Ranked by {ranking.score.label}; {ranking.score.better} is better."
    labels = [each.label for each in ranking.figures if each.name in ranking.ranked_by]
    return (
        f"Ranked by the mean shortfall in {listed(labels)}: how far a tool lies behind the best in "
        "each, counted in smallest changes that matter. 0 is the best in all."
    )


def notes(ranking: Ranking) -> list[str]:
    found = list(ranking.notes)
    labels = {figure.name: figure.label for figure in ranking.figures}
    for tool in ranking.tools:
        for name, why in list(tool.lacks.items())[:1]:
            found.append(f"{tool.pipeline} comes last for want of {labels[name]}: {why}.")
    return found


def _possible_ranks(tool: RankedTool) -> str:
    if tool.best_rank == tool.worst_rank:
        return str(tool.best_rank)
    return f"{tool.best_rank} to {tool.worst_rank}"


def _setting(tool: RankedTool) -> str:
    if tool.tuned is None:
        return "as scored"
    setting = f"--min-mm3 {tool.tuned.min_mm3:g}"
    if tool.tuned.threshold is not None:
        setting = f"--threshold {tool.tuned.threshold:g} {setting}"
    return setting


def _tuned(tool: RankedTool) -> str:
    if tool.tuned is None:
        return "not tuned"
    return f"{number(tool.tuned.value)} with {_setting(tool)}"


def weakest_point(tool: RankedTool) -> str:
    return tool.weakest_point or "None was found."


def standings(ranking: Ranking, with_weakest_points: bool = True) -> Table:
    """A row for each tool. A column that no tool has a value in is left out."""
    tools = ranking.tools
    columns: dict[str, Callable[[RankedTool], str]] = {
        "Tool": lambda tool: tool.pipeline,
        "Rank": lambda tool: str(tool.rank),
        "Could be": _possible_ranks,
    }
    if tools[0].chance_best is not None:
        columns["Chance of best"] = lambda tool: percent(tool.chance_best)
    columns[ranking.score.label] = lambda tool: value_text(ranking.score, tool.score)
    if ranking.at_own_best:
        columns["Setting"] = _setting
    elif any(tool.tuned for tool in tools):
        columns["Tuned"] = _tuned
    if any(tool.seconds_median is not None for tool in tools):
        columns["Time a run"] = lambda tool: number(tool.seconds_median, "s")
    if any(tool.failed_scans for tool in tools):
        columns["Failed scans"] = lambda tool: f"{len(tool.failed_scans):,}"
    if with_weakest_points:
        columns["Weakest point"] = weakest_point
    rows = [[cell(tool) for cell in columns.values()] for tool in tools]
    return Table("", list(columns), rows)


def disagreement_text(scan: ScanAgreement) -> str:
    """Who differs, and how much the tools mark."""
    volumes_ml = {tool: volume / 1000 for tool, volume in scan.volumes_mm3.items()}
    opening = "The tools give"
    if scan.odd_one_out:
        own = number(volumes_ml.pop(scan.odd_one_out), "ml")
        opening = f"{scan.odd_one_out} differs, with {own}; the others give"
    least, most = number(min(volumes_ml.values())), number(max(volumes_ml.values()))
    if least == most:
        return f"{opening} {most}{NBSP}ml."
    return f"{opening} {least} to {most}{NBSP}ml."


def _disagreements(ranking: Ranking) -> list[str]:
    scans = ranking.disagreements
    found = [f"{each.scan}: {disagreement_text(each)}" for each in scans[:_SHOWN_SCANS]]
    if len(scans) > _SHOWN_SCANS:
        found.append(f"and {len(scans) - _SHOWN_SCANS:,} more")
    return found


def ranking_lines(ranking: Ranking) -> Iterator[str]:
    """What to print."""
    table = standings(ranking)
    rows = [[str(cell).replace(NBSP, " ") for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield basis(ranking)
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
    for text in _disagreements(ranking):
        yield f"They disagree on {text}".replace(NBSP, " ")
    yield from notes(ranking)
    yield conclusion(ranking).replace(NBSP, " ")


def ranking_markdown(ranking: Ranking) -> str:
    table = standings(ranking)
    lines = [
        f"## {plain(title(ranking))}",
        "",
        plain(f"{conclusion(ranking)} {basis(ranking)}"),
        "",
        *markdown_table(table.columns, table.rows),
        *markdown_list("Scans on which the tools disagree", _disagreements(ranking)),
        *markdown_list("Notes", notes(ranking)),
        f"bidsgate {ranking.bidsgate_version} tests software, not disease.",
    ]
    return "\n".join(lines) + "\n"


def ranking_table(ranking: Ranking) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns and rows of the TSV."""
    rows = []
    for tool in ranking.tools:
        row = tool.model_dump(exclude={"lacks", "figures", "tuned", "by"})
        row["failed_scans"] = len(tool.failed_scans)
        for name, reading in tool.figures.items():
            row[name] = reading.value
            row[f"{name}.low"] = reading.interval.low if reading.interval else None
            row[f"{name}.high"] = reading.interval.high if reading.interval else None
        if tool.tuned:
            row |= {f"tuned.{name}": value for name, value in tool.tuned}
        rows.append(row)
    return list(dict.fromkeys(column for row in rows for column in row)), rows
