"""Blocks as drawings, each with its legend."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from colorsys import hls_to_rgb
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from html import escape

from bidsgate.reports.blocks import Axis, Curves, Dots, Heatmap, Row
from bidsgate.reports.numbers import figure, span
from bidsgate.reports.svg import INK, LETTER, WIDTH, Drawing

_LINKS_PER_PLOT = 2_500
_CROWDED = 150  # more points are drawn smaller, and in a taller row
_EXTREMES = 3  # at each end of a crowded row, points keep their names and links
_GOLDEN = 0.6180339887  # its multiples scatter points evenly across a row


@dataclass
class Links:
    """Where a scan's point leads, and how many more points of the page may have a name."""

    anchors: dict[str, str] = field(default_factory=dict)
    left: int = 14_000
    named: bool = True
    """Whether every point of the present plot has a name."""

    def begin_plot(self, points: int) -> None:
        self.named = points <= min(self.left, _LINKS_PER_PLOT)
        if self.named:
            self.left -= points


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
        wanted = list(values)
        if axis.percent and axis.low is None and axis.high is None:
            wanted += [0.0, 1.0]
        wanted += [axis.low, axis.high, axis.reference, *axis.ticks]
        known = [value for value in wanted if value is not None and math.isfinite(value)]
        if axis.log:
            known = [value for value in known if value > 0]
        low, high = min(known, default=1.0), max(known, default=1.0)
        if axis.log:
            low, high = low / 1.15, high * 1.15
            return cls(axis, low, high, axis.ticks or _log_ticks(low, high), start, stop)
        if high - low <= 1e-9 * abs(high):
            low, high = _range_of_equal_values(low, high)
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
        unit = ""
        if self.axis.percent:
            value, unit = 100 * value, "\u00a0%"
        without_exponent = f"{Decimal(f'{value:.8g}'):,f}"
        return without_exponent.replace("-", "−") + unit


def _log_ticks(low: float, high: float) -> list[float]:
    """At most eight round values from `low` to `high`."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if high / low < 200 else (1,)
    round_values = [step * 10.0**power for power in powers for step in steps]
    ticks = [value for value in round_values if low <= value <= high]
    return ticks[:: len(ticks) // 8 + 1]


def _range_of_equal_values(low: float, high: float) -> tuple[float, float]:
    """The range for values that are all alike: between them and 0, or 0 to 1 if they are 0."""
    if low < 0:
        return low, 0.0
    if high > 0:
        return 0.0, high
    return 0.0, 1.0


def _finite(*values: float | None) -> bool:
    return all(value is not None and math.isfinite(value) for value in values)


def _shortened(text: str, width: float) -> str:
    letters = max(int(width / LETTER), 8)
    if len(text) <= letters:
        return text
    return f"{text[: letters - 1]}…"


def _draw_points(
    drawing: Drawing,
    series: int,
    points: Sequence[tuple[str, float, float, float]],
    words: Callable[[float], str],
    links: Links,
) -> None:
    """Points as (scan, value, x, y), in the order of their values."""
    words = cache(words)  # shares of a few lesions repeat
    radius = 2 if len(points) > _CROWDED else 3
    if not links.named and len(points) > 2 * _EXTREMES:
        crowd = "".join(f"M{x:.0f} {y:.0f}h0" for _, _, x, y in points[_EXTREMES:-_EXTREMES])
        drawing.add("path", "crowd", series=series, d=crowd)
        points = [*points[:_EXTREMES], *points[-_EXTREMES:]]
    for scan, value, x, y in points:
        tip = f"<title>{escape(scan)}: {words(value)}</title>"
        mark = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}">{tip}</circle>'
        anchor = links.anchors.get(scan)
        if anchor:
            mark = f'<a href="#{escape(anchor)}" tabindex="-1">{mark}</a>'
        drawing.marks.append(("point", series, mark))


def _references(*axes: Axis) -> list[tuple[str, int, str]]:
    labels = (axis.reference_label for axis in axes if axis.reference is not None)
    return [("reference", 0, label) for label in dict.fromkeys(labels)]


def _legend(drawing: Drawing, keys: Iterable[tuple[str, int, str]]) -> None:
    """Below the plot, from each key's style, series and meaning."""
    x = float(WIDTH)
    for style, series, meaning in keys:
        meaning = _shortened(meaning, WIDTH - 30)
        width = 30 + 0.92 * LETTER * len(meaning)
        if x + width > WIDTH:
            x, drawing.height = 0.0, drawing.height + 17
        y = drawing.height - 7
        if style in ("point", "estimate"):
            drawing.add("circle", style, series=series, cx=x + 16, cy=y, r=3.5)
        elif style == "band":
            drawing.add("rect", style, series=series, x=x, y=y - 5, width=24, height=10)
        else:
            drawing.line(style, (x + 1, y), (x + 23, y), series=series)
        if style == "interval":
            drawing.diamond(x + 12, y)
        drawing.add("text", "tick", meaning, x=x + 28, y=y + 4)
        x += width + 14


def dots(block: Dots, links: Links) -> Drawing:
    """Each row: its label and figures, a point for each scan, and the pooled value's diamond."""
    values = [value for row in block.rows for _, value in row.points]
    pooled = [row.value for row in block.rows]
    ends = []
    for row in block.rows:
        if row.interval:
            ends += [row.interval.low, row.interval.high]
    x = Scale.fit(block.axis, [*values, *pooled, *ends], 16, WIDTH - 22)
    links.begin_plot(len(values))
    drawing = Drawing(0)
    for row in block.rows:
        _draw_row(drawing, row, x, links)
    for tick in x.ticks:
        drawing.add("text", "tick middle", x.tick(tick), x=x(tick), y=drawing.height + 10)
    drawing.height += 16
    if block.axis.label:
        drawing.add("text", "tick middle", block.axis.label, x=WIDTH / 2, y=drawing.height + 10)
        drawing.height += 16
    keys = []
    if any(value is not None for value in values):
        keys.append(("point", 0, f"one {block.point}"))
    if any(value is not None for value in pooled):
        meaning = block.pooled
        if ends:
            meaning += f", with its {block.interval}"
        keys.append(("interval", 0, meaning))
    _legend(drawing, keys + _references(block.axis))
    if any(row.interval and row.interval.over != "subjects" for row in block.rows):
        drawing.paragraph("tick", "† The interval holds for these scans only.", 70)
    return drawing


def _row_figures(row: Row, x: Scale, has_points: bool) -> str:
    """The text at the right of a row: its note, its pooled value and its interval."""
    parts = [row.note]
    is_empty = not has_points and not row.note
    if row.value is not None or is_empty:
        parts.append(x.words(row.value))
    figures = " · ".join(filter(None, parts))
    if row.interval:
        figures += f" ({span(row.interval, x.axis.percent)})"
    return figures


def _draw_row(drawing: Drawing, row: Row, x: Scale, links: Links) -> None:
    known = sorted(
        (value, scan) for scan, value in row.points if value is not None and _finite(value)
    )
    figures = _row_figures(row, x, has_points=bool(known))
    top = drawing.height + 19
    label = _shortened(row.label, WIDTH - 12 - 0.9 * LETTER * len(figures))
    drawing.add("text", "label", label, tip="" if label == row.label else row.label, x=0, y=top - 5)
    drawing.add("text", "tick end", figures, x=WIDTH, y=top - 5)

    if not known:
        scatter = 0
    elif len(known) <= _CROWDED:
        scatter = 17
    else:
        scatter = 34
    below_points = 6 if known and row.value is None else 16  # the diamond needs room
    bottom = top + scatter + below_points
    drawing.add(
        "rect", "lane", x=x.start - 8, y=top, width=x.stop - x.start + 16, height=bottom - top, rx=4
    )
    drawing.add("path", "grid", d="".join(f"M{x(t):.1f} {top}V{bottom}" for t in x.ticks))
    if x.axis.reference is not None:
        drawing.line("reference", (x(x.axis.reference), top), (x(x.axis.reference), bottom))
    points = [
        (scan, value, x(value), top + 5 + (scatter - 4) * ((0.5 + rank * _GOLDEN) % 1))
        for rank, (value, scan) in enumerate(known)
    ]
    _draw_points(drawing, 0, points, x.words, links)
    level = bottom - 8
    if row.interval:
        drawing.line("interval", (x(row.interval.low), level), (x(row.interval.high), level))
    if row.value is not None:
        drawing.diamond(x(row.value), level)
    drawing.height = bottom + 4


def curves(block: Curves, links: Links) -> Drawing:
    """Lines, bands and points on two axes."""
    xs: list[float | None] = []
    ys: list[float | None] = []
    for series in block.series:
        for across, up in series.line:
            xs.append(across)
            ys.append(up)
        for across, low, high in series.band:
            xs.append(across)
            ys += [low, high]
        for _, across, up in series.points:
            xs.append(across)
            ys.append(up)
    if block.diagonal:
        xs = ys = xs + ys
    x, y = Scale.fit(block.x, xs, 52, WIDTH - 20), Scale.fit(block.y, ys, 216, 26)
    drawing = Drawing(256)
    _draw_axes(drawing, block, x, y)
    _draw_bands_and_points(drawing, block, x, y, links)
    _draw_lines(drawing, block, x, y)
    _legend(drawing, _curve_keys(block))
    return drawing


def _draw_axes(drawing: Drawing, block: Curves, x: Scale, y: Scale) -> None:
    """The labels, the grid and the lines of reference."""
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


def _draw_bands_and_points(
    drawing: Drawing, block: Curves, x: Scale, y: Scale, links: Links
) -> None:
    links.begin_plot(sum(len(series.points) for series in block.series))
    named: list[tuple[str, float, float]] = []
    for index, series in enumerate(block.series):
        band = [each for each in series.band if _finite(*each)]
        if band:
            lower = [(x(across), y(low)) for across, low, _ in band]
            upper = [(x(across), y(high)) for across, _, high in band[::-1]]
            drawing.line("band", *lower, *upper, series=index)
        known = sorted(
            (up, a, scan) for scan, a, up in series.points if up is not None and _finite(a, up)
        )
        points = [(scan, up, x(a), y(up)) for up, a, scan in known]
        _draw_points(drawing, index, points, y.words, links)
        if series.named:
            named += [(name, across, up) for name, _, across, up in reversed(points)]
    _name_points(drawing, named)


def _draw_lines(drawing: Drawing, block: Curves, x: Scale, y: Scale) -> None:
    for index, series in enumerate(block.series):
        line = [(x(a), y(up)) for a, up in series.line if up is not None and _finite(a, up)]
        if line:  # its first point twice, so that a line of one point shows
            drawing.line("curve", line[0], *line, series=index)
        for across, up in series.line:
            if across in series.estimated and up is not None and _finite(across, up):
                drawing.add("circle", "estimate", series=index, cx=x(across), cy=y(up), r=3.5)


def _curve_keys(block: Curves) -> list[tuple[str, int, str]]:
    keys = [
        ("curve" if series.line else "point", index, series.label)
        for index, series in enumerate(block.series)
        if series.label
    ]
    if any(series.points and not series.label for series in block.series):
        keys.append(("point", 0, "one scan"))
    if any(series.band for series in block.series):
        keys.append(("band", 0, block.band))
    if any(series.estimated for series in block.series):
        keys.append(("estimate", 0, "estimated"))
    keys += _references(block.x, block.y)
    if block.diagonal:
        keys.append(("reference", 0, "equal on both axes"))
    return keys


def _name_points(drawing: Drawing, points: Sequence[tuple[str, float, float]]) -> None:
    """Write each name beside its point, unless it would cover an earlier one."""
    taken: list[tuple[float, float, float]] = []
    for name, x, y in points:
        text = _shortened(name, WIDTH / 3)
        width = LETTER * len(text)
        style, edge, left = "tick", x + 6, x + 6
        if left + width > WIDTH:
            style, edge, left = "tick end", x - 6, x - 6 - width
        if not any(abs(y - level) < 12 and a < left + width and left < b for a, b, level in taken):
            taken.append((left, left + width, y))
            drawing.add("text", style, text, x=edge, y=y + 4)


def shading(shade: float) -> tuple[str, str]:
    """The colours of a cell and its text. It skips the middle tones, on which no text is clear."""
    shade = min(max(shade, 0.0), 1.0)
    if shade < 0.6:
        lightness, text_colour = 0.96 - 0.3 * shade, INK
    else:
        lightness, text_colour = 0.56 - 0.28 * shade, "#fff"
    rgb = hls_to_rgb(205 / 360, lightness, 0.55 + 0.35 * shade)
    digits = bytes(round(255 * part) for part in rgb).hex()
    return f"#{digits}", text_colour


def heatmap(block: Heatmap) -> Drawing:
    """For its file. A page shows it as a table."""
    left = min(LETTER * max(map(len, [block.corner, *block.rows])), 150)
    width = (WIDTH - left) / len(block.columns)
    drawing = Drawing(20)
    drawing.add("text", "tick", _shortened(block.corner, left), x=0, y=14)
    for place, column in enumerate(block.columns):
        drawing.fitted("tick middle", column, left + (place + 0.5) * width, 14, width - 6)
    for label, cells in zip(block.rows, block.cells, strict=True):
        top, drawing.height = drawing.height, drawing.height + 26
        drawing.add("text", "label", _shortened(label, left + LETTER), x=0, y=top + 16)
        for place, cell in enumerate(cells):
            shade, text = cell or (None, "–")
            if shade is None:
                back, front = "#f1f4f7", INK
            else:
                back, front = shading(shade)
            x = left + place * width
            drawing.add("rect", "cell", x=x + 1, y=top, width=width - 2, height=24, fill=back)
            drawing.fitted("cell middle", text, x + width / 2, top + 16, width, fill=front)
    drawing.paragraph("tick", f"A darker cell has {block.darker}.", 70)
    return drawing
