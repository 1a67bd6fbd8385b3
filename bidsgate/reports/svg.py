"""A drawing as SVG. Its styles are attributes, so that it looks the same wherever it is pasted."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from typing import Any

WIDTH = 420  # a phone shows this at nearly full size, and a wide page two side by side
LETTER = 6.6  # the mean width of a letter
OPENING = '<svg xmlns="http://www.w3.org/2000/svg" data-by="bidsgate"'

INK, SOFT = "#17222c", "#55626e"
# Okabe and Ito's colours, which stay apart with colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", INK)
_DASHES = ("none", "7 5", "1 5", "9 5 1 5", "3 5", "15 5")
_STYLES = {
    "title": f'fill="{INK}" font-size="14" font-weight="bold"',
    "label": f'fill="{INK}" font-size="12.5"',
    "tick": f'fill="{SOFT}" font-size="12"',
    "middle": 'text-anchor="middle"',
    "end": 'text-anchor="end"',
    "lane": 'fill="#f1f4f7"',
    "grid": 'stroke="#fff" stroke-width="1.5"',
    "reference": f'stroke="{SOFT}" stroke-dasharray="3 3"',
    "interval": f'stroke="{INK}" stroke-width="2" stroke-linecap="round"',
    "pooled": f'fill="{INK}" stroke="#fff"',
    "cell": 'font-size="11.5"',
    "point": 'fill="{colour}" fill-opacity=".6"',
    "crowd": 'stroke="{colour}" stroke-width="4" stroke-linecap="round" stroke-opacity=".5"',
    "estimate": 'fill="white" stroke="{colour}" stroke-width="1.5" pointer-events="none"',
    "band": 'fill="{colour}" fill-opacity=".14" pointer-events="none"',
    "curve": 'fill="none" stroke="{colour}" stroke-width="2.2" stroke-linecap="round" '
    'stroke-linejoin="round" stroke-dasharray="{dashes}" pointer-events="none"',
}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LINK = re.compile("</?a\\b[^>]*>")


def xml_safe(text: str) -> str:
    """Without the characters that XML cannot hold, even escaped."""
    return _NOT_IN_XML.sub("?", text)


@dataclass
class Drawing:
    height: float = 0
    marks: list[tuple[str, int, str]] = field(default_factory=list)
    """Each element's styles, series and markup."""

    def add(
        self, tag: str, style: str, text: str = "", tip: str = "", series: int = 0, **at: Any
    ) -> None:
        where = "".join(
            f' {key}="{round(value, 1) if isinstance(value, float) else value}"'
            for key, value in at.items()
        )
        inside = escape(text)
        if tip:
            inside += f"<title>{escape(tip)}</title>"
        self.marks.append((style, series, f"<{tag}{where}>{inside}</{tag}>"))

    def line(self, style: str, *points: tuple[float, float], series: int = 0) -> None:
        path = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
        self.add("path", style, series=series, d=path)

    def diamond(self, x: float, y: float) -> None:
        self.add("path", "pooled", d=f"M{x:.1f} {y - 5.5}l5.5 5.5-5.5 5.5-5.5-5.5z")

    def fitted(self, style: str, text: str, x: float, y: float, room: float, **at: Any) -> None:
        """Text, in smaller letters if it would not fit."""
        wanted = LETTER * len(text)
        if wanted > room:
            at["font-size"] = 12 * room / wanted
        self.add("text", style, text, x=x, y=y, **at)

    def paragraph(self, style: str, text: str, letters: int) -> None:
        for line in textwrap.wrap(text, letters):
            self.height += 16
            self.add("text", style, line, x=0, y=self.height - 4)

    def inline(self, title: str) -> str:
        """For a page."""
        box = f'viewBox="0 0 {WIDTH} {self.height:g}"'
        return f'<svg {box} role="group" aria-label="{escape(title)}">{self._markup()}</svg>'

    def standalone(self, title: str, caption: str) -> str:
        """For a file: on white, between its title and its caption, and with no link."""
        frame = Drawing()
        frame.paragraph("title", title, 52)
        top = frame.height + 4
        frame.height = top + self.height + 4
        frame.paragraph("tick", caption, 68)
        width, height = WIDTH + 24, frame.height + 24
        return xml_safe(
            f'{OPENING} viewBox="0 0 {width} {height:g}" width="{2 * width}" '
            f'height="{2 * height:g}" font-family="Arial, Liberation Sans, sans-serif">'
            f'<rect width="{width}" height="{height:g}" fill="#fff"/>'
            f'<g transform="translate(12 12)">{frame._markup()}<g transform="translate(0 {top})">'
            f"{_LINK.sub('', self._markup())}</g></g></svg>\n"
        )

    def _markup(self) -> str:
        groups = []
        for (style, series), marks in groupby(self.marks, lambda mark: mark[:2]):
            place = series % len(_COLOURS)
            attributes = " ".join(_STYLES[each] for each in style.split())
            attributes = attributes.format(colour=_COLOURS[place], dashes=_DASHES[place])
            groups.append(f"<g {attributes}>{''.join(mark[2] for mark in marks)}</g>")
        return "\n".join(groups)
