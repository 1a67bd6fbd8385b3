"""`--by` on a card: the main figures in each group, and the groups that are plainly worse."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.engine.groups import splittable, worse_groups
from bidsgate.engine.registry import evidence_key, experiment
from bidsgate.reports import numbers
from bidsgate.reports.blocks import Block, Cell, Dots, Row, Table
from bidsgate.reports.figure_blocks import axis_of
from bidsgate.reports.numbers import counted
from bidsgate.results.base import Scores
from bidsgate.results.card import Segcard
from bidsgate.results.groups import BY, GroupEvidence, Groups
from bidsgate.stats.figures import Figure, Plot
from bidsgate.stats.groups import scans_by_group

QUESTION = (
    "Does the tool do worse in some group of scans? A group may also differ because its patients "
    "do, as in their lesion load."
)

_PLOTTED_GROUPS = 12
_NAMED_GROUPS = 2  # among the weakest points


def title(column: str) -> str:
    return f"By {column}"


def weak_groups(scores: Mapping[str, Scores[Any, Any]], groups: Groups) -> list[tuple[str, str]]:
    """For each of the worst groups, its column and a sentence on the figure that falls most."""
    sentences: dict[tuple[str, str], str] = {}
    for each in sorted(worse_groups(scores, groups), key=lambda each: -each.shortfall.share):
        figure, found = each.figure, each.shortfall
        sentences.setdefault(
            (each.column, each.group),
            f"Does worse where {each.column} is {each.group}: {figure.label} is "
            f"{_text(figure, found.value)} in {counted(each.scans, 'scan')}, against "
            f"{_text(figure, found.elsewhere)} in the others.",
        )
    return [(column, text) for (column, _), text in sentences.items()][:_NAMED_GROUPS]


def anchor(column: str, groups: Groups) -> str:
    """The id of a column's section."""
    return f"by{list(groups).index(column)}"


def body(card: Segcard, scores: Mapping[str, Scores[Any, Any]], column: str) -> Iterator[Block]:
    """For each experiment, a table of the groups and a plot of each main figure."""
    for name, own in scores.items():
        section = experiment(name).section
        stored = card.evidence[evidence_key(name)][BY][column]
        by_group = {group: GroupEvidence.model_validate(each) for group, each in stored.items()}
        figures = [
            figure
            for figure in splittable(section.figures_of(own.results))
            if figure.main and figure.read(own.summary).value is not None
        ]
        yield _table(section.title, column, figures, by_group)
        for figure in figures:
            yield _plot(figure, own, card.groups[column], by_group)


def _table(
    title: str, column: str, figures: list[Figure], by_group: Mapping[str, GroupEvidence]
) -> Table:
    rows: list[list[Cell]] = []
    for group, evidence in by_group.items():
        values = [_text(figure, figure.read(evidence).value) for figure in figures]
        rows.append([group, evidence.scans, evidence.failed_scans, *values])
    return Table(title, [column, "Scans", "Failed", *(each.label for each in figures)], rows)


def _plot(
    figure: Figure,
    scores: Scores[Any, Any],
    group_of: Mapping[str, str],
    by_group: Mapping[str, GroupEvidence],
) -> Dots:
    by_scan = figure.observe(scores.results).by_scan()
    rows = []
    for group, scans in scans_by_group(group_of, by_scan).items():
        found = figure.read(by_group[group])
        points = [(scan, by_scan[scan]) for scan in sorted(scans)]
        rows.append(Row(group, points, found.value, found.interval, counted(len(scans), "scan")))
    rows.sort(key=lambda row: _goodness(figure, row.value or 0))
    caption = "The worst group is first."
    if len(rows) > _PLOTTED_GROUPS:
        caption = f"The worst {_PLOTTED_GROUPS} of {len(rows)} groups."
    return Dots(
        figure.label, rows[:_PLOTTED_GROUPS], axis_of(figure, Plot()), caption, pooled="the group"
    )


def _goodness(figure: Figure, value: float) -> float:
    if figure.target is not None:
        return -abs(value - figure.target)
    return value if figure.better == "higher" else -value


def _text(figure: Figure, value: float | None) -> str:
    return numbers.figure(value, figure.unit, figure.percent)
