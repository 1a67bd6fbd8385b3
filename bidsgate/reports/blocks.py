"""What pages are made of. Every string is plain text, and is escaped when it is shown.

Plots and small tables take half of a wide page, side by side; the rest take all of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bidsgate.results.base import Interval, Picture


@dataclass(frozen=True)
class Link:
    text: str
    address: str


Cell = str | float | bool | Link | None


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph; a `warning` stands out, and `code` follows on a line of its own."""

    text: str
    warning: bool = False
    code: str = ""


@dataclass(frozen=True)
class Bullets:
    rows: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Numbers are rounded for reading, and None reads n/a.

    Attributes
    ----------
    by_scan
        The first cell of a row is a scan's name, and the section's points lead to that row.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    by_scan: bool = False


@dataclass(frozen=True)
class Axis:
    """An axis takes in all values, and `low` and `high` too.

    Attributes
    ----------
    percent
        The values are shares of 1. Unless `low` or `high` is given, it runs from 0 to 100 %.
    reference
        Where to draw a dashed line, such as the perfect score.
    reference_label
        What that line means, for the legend.
    """

    label: str = ""
    low: float | None = None
    high: float | None = None
    percent: bool = False
    log: bool = False
    reference: float | None = None
    ticks: Sequence[float] = ()
    reference_label: str = "reference"


@dataclass(frozen=True)
class Row:
    """A line of `Dots`: a point for each (scan, value), and the pooled value with its interval."""

    label: str
    points: Sequence[tuple[str, float | None]] = ()
    value: float | None = None
    interval: Interval | None = None
    note: str = ""
    """The denominator, as "2 of 14"."""


@dataclass(frozen=True)
class Dots:
    """Rows along one horizontal axis."""

    title: str
    rows: Sequence[Row]
    axis: Axis = Axis()
    caption: str = ""
    point: str = "scan"
    """For the legend, as are the next two: what one point is."""
    pooled: str = "all together"
    interval: str = "95 % interval"


@dataclass(frozen=True)
class Series:
    """Any of a line (x, y), a band around it (x, low, high) and points (scan, x, y)."""

    label: str = ""
    line: Sequence[tuple[float, float | None]] = ()
    band: Sequence[tuple[float, float, float]] = ()
    points: Sequence[tuple[str, float, float | None]] = ()
    estimated: Sequence[float] = ()
    """The values of x at which the line is an estimate."""
    named: bool = False
    """Whether each point's name is written beside it, as far as there is room."""


@dataclass(frozen=True)
class Curves:
    """Up to six series, which differ in colour and in dashes. `diagonal` draws y = x."""

    title: str
    series: Sequence[Series]
    x: Axis = Axis()
    y: Axis = Axis()
    caption: str = ""
    diagonal: bool = False
    band: str = "95 % interval"
    """For the legend: what a band is."""


@dataclass(frozen=True)
class Heatmap:
    """A table whose cells are (shade from 0 to 1, text), or None where there is nothing."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[tuple[float | None, str] | None]]
    corner: str = ""
    caption: str = ""
    darker: str = "a higher value"
    """For the key: what a darker cell has."""


@dataclass(frozen=True)
class Pictures:
    """The most telling first: the page shows what it has room for, and counts the rest.

    Attributes
    ----------
    legend
        What outlines mean, by their colour from `imaging.pictures`.
    """

    title: str
    pictures: Sequence[Picture]
    caption: str = ""
    legend: Sequence[tuple[tuple[int, int, int], str]] = ()
    limit: int = 24


Block = Heading | Text | Bullets | Table | Dots | Curves | Heatmap | Pictures
