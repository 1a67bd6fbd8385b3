"""Plots as lists of SVG elements. The template writes them out, and escapes them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bidsgate.reports.blocks import Axis, Curves, Dots, Row
from bidsgate.reports.numbers import figure, span

WIDTH = 420  # a phone shows this at nearly full size, and a wide page two side by side
STYLES = 6

_LINKS_PER_PLOT = 2_500
_EXTREMES = 3  # at each end of a crowded row, points keep their names and links
_LETTER = 6.6  # the mean width of a letter
_GOLDEN = 0.6180339887


@dataclass
class Links:
    """Where a scan's point leads, and how many more points of the page may have a name."""

    anchors: dict[str, str] = field(default_factory=dict)
    left: int = 14_000

    def afford(self, points: int) -> bool:
        enough = points <= min(self.left, _LINKS_PER_PLOT)
        self.left -= points * enough
        return enough


@dataclass(frozen=True)
class Mark:
    tag: str
    attributes: dict[str, Any]
    text: str = ""
    tip: str = ""
    link: str = ""


@dataclass
class Drawing:
    height: float
    marks: list[Mark] = field(default_factory=list)

    def add(
        self, tag: str, style: str, text: str = "", tip: str = "", link: str = "", **at: Any
    ) -> None:
        rounded = {
            k: f"{v:.1f}".removesuffix(".0") if isinstance(v, float) else v for k, v in at.items()
        }
        self.marks.append(Mark(tag, {"class": style, **rounded}, text, tip, link))

    def line(self, style: str, *points: tuple[float, float]) -> None:
        self.add("path", style, d="M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points))

    def points(
        self, style: str, points: Sequence[tuple[str, str, float, float]], links: Links, named: bool
    ) -> None:
        """Points as (scan, value in words, x, y), in the order of their values."""
        style += " dense" * (len(points) > 150)
        if not named and len(points) > 2 * _EXTREMES:
            crowd = points[_EXTREMES:-_EXTREMES]
            self.add(
                "path", f"crowd {style}", d="".join(f"M{x:.0f} {y:.0f}h0" for _, _, x, y in crowd)
            )
            points = [*points[:_EXTREMES], *points[-_EXTREMES:]]
        for scan, value, x, y in points:
            link = links.anchors.get(scan, "")
            self.add("circle", style, tip=f"{scan}: {value}", link=link, cx=x, cy=y, r=3)


@dataclass(frozen=True)
class Scale:
    axis: Axis
    low: float
    high: float
    ticks: Sequence[float]
    start: float
    stop: float

    @classmethod
    def fit(cls, axis: Axis, values: Iterable[float | None], start: float, stop: float) -> Scale:
        whole = (0.0, 1.0) if axis.percent and axis.low is None and axis.high is None else ()
        wanted = (*values, *whole, axis.low, axis.high, axis.reference, *axis.ticks)
        known = [v for v in wanted if _finite(v) and v is not None and (v > 0 or not axis.log)]
        low, high = min(known, default=1.0), max(known, default=1.0)
        if axis.log:
            low, high = low / 1.15, high * 1.15
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            steps = (1, 2, 5) if high / low < 200 else (1,)
            ticks = [t for p in powers for s in steps if low <= (t := s * 10.0**p) <= high]
            return cls(axis, low, high, axis.ticks or ticks[:: len(ticks) // 8 + 1], start, stop)
        if high - low <= 1e-9 * abs(high):
            low, high = min(low, 0.0), max(high, 0.0) or float(low >= 0)
        if axis.ticks:
            return cls(axis, low, high, axis.ticks, start, stop)
        unit = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(s * unit for s in (1, 2, 5, 10) if (high - low) / (s * unit) <= 6)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [round(n * step, 12) for n in range(first, last + 1)]
        return cls(axis, first * step, last * step, ticks, start, stop)

    def __call__(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if self.axis.log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return self.start + share * (self.stop - self.start)

    def words(self, value: float | None) -> str:
        return figure(value, is_share=self.axis.percent)

    def tick(self, value: float) -> str:
        """Unrounded, so that close ticks stay apart."""
        text = f"{value * (100 if self.axis.percent else 1):,.8g}".replace("-", "−")
        return f"{text}\u00a0%" if self.axis.percent else text


def _finite(*values: float | None) -> bool:
    return all(value is not None and math.isfinite(value) for value in values)


def _shortened(text: str, width: float) -> str:
    letters = max(int(width / _LETTER), 8)
    return text if len(text) <= letters else f"{text[: letters - 1]}…"


def dots(block: Dots, links: Links) -> Drawing:
    """Each row: its label and figures, a point for each scan, and the pooled value's diamond."""
    values = [value for row in block.rows for _, value in row.points]
    pooled = [row.value for row in block.rows]
    ends = [
        end for row in block.rows if row.interval for end in (row.interval.low, row.interval.high)
    ]
    x = Scale.fit(block.axis, [*values, *pooled, *ends], 16, WIDTH - 22)
    named = links.afford(len(values))
    drawing = Drawing(0)
    for row in block.rows:
        _draw_row(drawing, row, x, links, named)
    for tick in x.ticks:
        drawing.add("text", "tick middle", x.tick(tick), x=x(tick), y=drawing.height + 10)
    drawing.height += 16
    if block.axis.label:
        drawing.add("text", "tick middle", block.axis.label, x=WIDTH / 2, y=drawing.height + 10)
        drawing.height += 16
    return drawing


def _draw_row(drawing: Drawing, row: Row, x: Scale, links: Links, named: bool) -> None:
    known = sorted(
        (value, scan) for scan, value in row.points if value is not None and _finite(value)
    )
    parts = [row.note, "" if row.value is None and (known or row.note) else x.words(row.value)]
    figures = " · ".join(filter(None, parts))
    if row.interval:
        figures += f" ({span(row.interval, x.axis.percent)})"
    top = drawing.height + 19
    label = _shortened(row.label, WIDTH - 12 - 0.9 * _LETTER * len(figures))
    drawing.add("text", "label", label, tip=row.label * (label != row.label), x=0, y=top - 5)
    drawing.add("text", "tick end", figures, x=WIDTH, y=top - 5)

    scatter = 0 if not known else 17 if len(known) <= 150 else 34
    bottom = top + scatter + (16 if row.value is not None or not known else 6)
    drawing.add(
        "rect", "lane", x=x.start - 8, y=top, width=x.stop - x.start + 16, height=bottom - top, rx=4
    )
    drawing.add("path", "grid", d="".join(f"M{x(t):.1f} {top}V{bottom}" for t in x.ticks))
    if x.axis.reference is not None:
        drawing.line("reference", (x(x.axis.reference), top), (x(x.axis.reference), bottom))
    points = [
        (scan, x.words(value), x(value), top + 5 + (scatter - 4) * ((0.5 + rank * _GOLDEN) % 1))
        for rank, (value, scan) in enumerate(known)
    ]
    drawing.points("s0", points, links, named)
    level = bottom - 8
    if row.interval:
        drawing.line("interval", (x(row.interval.low), level), (x(row.interval.high), level))
    if row.value is not None:
        drawing.add(
            "path", "pooled", d=f"M{x(row.value):.1f} {level - 5.5}l5.5 5.5-5.5 5.5-5.5-5.5z"
        )
    drawing.height = bottom + 4


def curves(block: Curves, links: Links) -> Drawing:
    """Lines, bands and points on two axes."""
    xs: list[float | None] = []
    ys: list[float | None] = []
    for series in block.series:
        for across, *ups in (*series.line, *series.band, *(point[1:] for point in series.points)):
            xs.append(across)
            ys += ups
    if block.diagonal:
        xs = ys = xs + ys
    x, y = Scale.fit(block.x, xs, 52, WIDTH - 20), Scale.fit(block.y, ys, 216, 26)
    drawing = Drawing(256)
    drawing.add("text", "tick", block.y.label, x=0, y=12)
    drawing.add("text", "tick middle", block.x.label, x=(x.start + x.stop) / 2, y=252)
    drawing.add(
        "rect",
        "lane",
        x=x.start - 6,
        y=y.stop - 6,
        width=x.stop - x.start + 12,
        height=y.start - y.stop + 12,
        rx=4,
    )
    for tick in x.ticks:
        drawing.line("grid", (x(tick), y.start + 6), (x(tick), y.stop - 6))
        drawing.add("text", "tick middle", x.tick(tick), x=x(tick), y=y.start + 20)
    for tick in y.ticks:
        drawing.line("grid", (x.start - 6, y(tick)), (x.stop + 6, y(tick)))
        drawing.add("text", "tick end", y.tick(tick), x=x.start - 10, y=y(tick) + 4)
    if block.x.reference is not None:
        drawing.line("reference", (x(block.x.reference), y.start), (x(block.x.reference), y.stop))
    if block.y.reference is not None:
        drawing.line("reference", (x.start, y(block.y.reference)), (x.stop, y(block.y.reference)))
    if block.diagonal:
        ends = max(x.low, y.low), min(x.high, y.high)
        drawing.line("reference", *((x(end), y(end)) for end in ends))

    named = links.afford(sum(len(series.points) for series in block.series))
    for index, series in enumerate(block.series):
        style = f"s{index % STYLES}"
        if band := [each for each in series.band if _finite(*each)]:
            lower = [(x(across), y(low)) for across, low, _ in band]
            drawing.line(f"band {style}", *lower, *((x(a), y(high)) for a, _, high in band[::-1]))
        known = sorted(
            (up, a, scan) for scan, a, up in series.points if up is not None and _finite(a, up)
        )
        points = [(scan, f"{y.words(up)} at {x.words(a)}", x(a), y(up)) for up, a, scan in known]
        drawing.points(style, points, links, named)
    for index, series in enumerate(block.series):
        line = [(x(a), y(up)) for a, up in series.line if up is not None and _finite(a, up)]
        if line:  # its first point twice, so that a line of one point shows
            drawing.line(f"curve s{index % STYLES}", line[0], *line)
    return drawing
