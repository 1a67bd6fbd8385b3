"""Headlines, plots and tables, made from figures' declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from bidsgate.reports import numbers
from bidsgate.reports.blocks import Axis, Cell, Dots, Row, Table
from bidsgate.reports.numbers import counted, percent
from bidsgate.results.base import Interval, ScanResult
from bidsgate.stats.figures import Declared, Figure, Plot, expand


class Scored(Protocol):
    """Each scan's result and their summary, as `Scores` has them."""

    @property
    def results(self) -> Sequence[Any]: ...

    @property
    def summary(self) -> Any: ...


@dataclass(frozen=True)
class Headline:
    """A figure of the first page.

    Attributes
    ----------
    of
        Its denominator, as "30 of 36 lesions"; or why it is null.
    percent
        It is a share of 1.
    name
        Its name under the experiment's evidence, by which a bound on it is marked.
    shown
        Words in place of a value that is known only in part, as "under 5 mm³".
    """

    label: str
    value: float | None
    of: str = ""
    interval: Interval | None = None
    unit: str = ""
    percent: bool = False
    name: str = ""
    shown: str = ""

    @property
    def text(self) -> str:
        return self.shown or numbers.figure(self.value, self.unit, self.percent)


def headline_of(figure: Figure, scores: Scored, of: str = "") -> Headline:
    """A figure with its interval, or with the reason why it is null.

    Unless `of` says otherwise, its denominator is the lesions counted, or else the scans.
    """
    found, counts = figure.read(scores.summary), figure.read_counts(scores.summary)
    if found.value is None:
        of = found.why
    elif not of and counts:
        of = f"{counts[0]:,} of {counted(counts[1], 'lesion')}"
    elif not of:
        of = f"in {counted(len(scores.results), 'scan')}"
    return Headline(
        figure.label, found.value, of, found.interval, figure.unit, figure.percent, figure.name
    )


def row_of(figure: Figure, scores: Scored) -> Row:
    """A point for each scan, and the pooled value with its interval."""
    found, counts = figure.read(scores.summary), figure.read_counts(scores.summary)
    points = list(figure.observe(scores.results).by_scan().items())
    note = f"{counts[0]:,} of {counts[1]:,}" if counts else ""
    return Row(figure.short_label or figure.label, points, found.value, found.interval, note)


def plots(declared: Declared, scores: Scored) -> Iterator[Dots]:
    """The plots that the figures name, but for those in which no figure has a value."""
    members: dict[Plot, list[Figure]] = {}
    for figure in expand(declared, scores.results):
        if figure.shown and figure.plot:
            plot = figure.plot
            if not plot.title:
                plot = Plot(figure.label, plot.caption, plot.axis)
            members.setdefault(plot, []).append(figure)
    for plot, figures in members.items():
        rows = [row_of(figure, scores) for figure in figures]
        if [row.label for row in rows] == [plot.title]:
            rows = [replace(rows[0], label="")]
        # An empty group keeps its row, which says "0 of 0".
        rows = [row for row in rows if row.value is not None or row.note]
        if any(row.value is not None for row in rows):
            yield Dots(plot.title, rows, axis_of(figures[0], plot), plot.caption)


def axis_of(figure: Figure, plot: Plot) -> Axis:
    label = plot.axis or figure.unit
    if figure.percent:
        return Axis(label, percent=True)
    perfect = figure.target
    if figure.is_share and figure.better == "higher":
        perfect = 1
    if figure.low < 0 and not perfect:
        return Axis(label, reference=0, reference_label="none")
    return Axis(label, low=0, high=1, reference=perfect, reference_label="perfect")


def worst_first(figure: Figure, scores: Scored) -> list[ScanResult[Any]]:
    """The results by a figure. Those without a value come last."""
    values = figure.observe(scores.results).by_scan()

    def goodness(result: ScanResult[Any]) -> tuple[bool, float, str]:
        value = values.get(result.scan, 0.0)
        if figure.target is not None:
            value = -abs(value - figure.target)
        elif figure.better == "lower":
            value = -value
        return result.scan not in values, value, result.scan

    return sorted(scores.results, key=goodness)


def scan_table(declared: Declared, scores: Scored, caption: str = "") -> Table:
    """A row for each scan and a column for each figure, by the first judged figure with a value."""
    figures = [each for each in expand(declared, scores.results) if each.shown and each.column]
    values = [figure.observe(scores.results).by_scan() for figure in figures]
    columns = [(figure, own) for figure, own in zip(figures, values, strict=True) if own]
    order: Sequence[ScanResult[Any]] = scores.results
    if columns:
        order = worst_first(leading_first(figure for figure, _ in columns)[0], scores)
    rows = [
        [result.scan, *(_cell(figure, own.get(result.scan)) for figure, own in columns)]
        for result in order
    ]
    headings = ["Scan", *(heading(figure) for figure, _ in columns)]
    return Table("Every scan, worst first", headings, rows, caption, by_scan=True)


def group_table(
    title: str,
    heading_of_groups: str,
    groups: Sequence[tuple[str, Iterable[Figure]]],
    scores: Scored,
    caption: str = "",
) -> Table:
    """A row for each group, by its name in words, and a column for each figure that has a value."""
    cells: dict[str, dict[int, Cell]] = {}
    for row, (_, figures) in enumerate(groups):
        for figure in figures:
            column = cells.setdefault(heading(figure, short=True), {})
            value = figure.read(scores.summary).value
            if value is not None:
                column[row] = _cell(figure, value)
    columns = {column: own for column, own in cells.items() if own}
    rows = [
        [name, *(own.get(row) for own in columns.values())] for row, (name, _) in enumerate(groups)
    ]
    return Table(title, [heading_of_groups, *columns], rows, caption)


def leading_first(figures: Iterable[Figure]) -> list[Figure]:
    """The main figures, then the other judged ones, then the rest."""
    return sorted(figures, key=lambda figure: (not figure.main, not figure.is_judged))


def heading(figure: Figure, short: bool = False) -> str:
    """A figure's label and unit, as a column's heading."""
    label = figure.short_label if short and figure.short_label else figure.label
    return f"{label}, {figure.unit}" if figure.unit else label


def _cell(figure: Figure, value: float | None) -> Cell:
    return percent(value) if figure.percent else value
