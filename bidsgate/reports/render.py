"""Blocks into HTML, within one page's budget of bytes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from bidsgate.reports import numbers, plots
from bidsgate.reports.blocks import Block, Cell, Curves, Dots, Heatmap, Pictures, Table
from bidsgate.results.base import Picture

_PICTURE_BYTES = 2_800_000
_TABLE_CELLS = 16_000  # in one table; the TSV files have every row
_OPEN_ROWS = 12  # a longer table is folded
_NARROW_COLUMNS = 4


@dataclass(frozen=True)
class Shown:
    """A block, with what the template needs besides."""

    kind: str
    block: Any
    wide: bool = True
    drawing: plots.Drawing | None = None
    items: Sequence[Any] = ()
    left_out: int = 0
    folded: bool = False


@dataclass
class Sheet:
    """One page's budgets. `pages` gives the address of a scan's own page, if there is one."""

    pages: Mapping[str, str] = field(default_factory=dict)
    picture_bytes: int = _PICTURE_BYTES
    links: plots.Links = field(default_factory=plots.Links)

    def lay_out(self, name: str, blocks: Iterable[Block], parts_left: int = 1) -> list[Shown]:
        """One part of the page, which may use its share of what is left for pictures."""
        blocks = [block for block in blocks if not _is_empty(block)]
        self.links.anchors = {}
        tables = {i: self._table(name, b) for i, b in enumerate(blocks) if isinstance(b, Table)}
        galleries = sum(isinstance(block, Pictures) for block in blocks)
        share = self.picture_bytes // (parts_left * max(galleries, 1))
        return [tables.get(i) or self._other(block, share) for i, block in enumerate(blocks)]

    def _table(self, name: str, table: Table) -> Shown:
        rows = table.rows[: _TABLE_CELLS // len(table.columns)]
        items = []
        for row in rows:
            anchor = page = ""
            if table.by_scan:
                scan, anchors = str(row[0]), self.links.anchors
                page = self.pages.get(scan, "")
                if scan not in anchors:
                    anchor = anchors[scan] = f"{name}-{len(anchors) + 1}"
            items.append((anchor, page, [_cell(cell) for cell in row]))
        wide = table.by_scan or len(table.columns) > _NARROW_COLUMNS or len(rows) > _OPEN_ROWS
        wide |= not table.title or any(len(cell) > 40 for _, _, cells in items for cell in cells)
        left_out = len(table.rows) - len(rows)
        return Shown("table", table, wide, None, items, left_out, len(rows) > 2 * _OPEN_ROWS)

    def _other(self, block: Block, share: int) -> Shown:
        if isinstance(block, Dots):
            return Shown("plot", block, False, plots.dots(block, self.links))
        if isinstance(block, Curves):
            keys = [(i % plots.STYLES, each) for i, each in enumerate(block.series) if each.label]
            return Shown("plot", block, False, plots.curves(block, self.links), keys)
        if isinstance(block, Heatmap):
            return Shown("heatmap", block, len(block.columns) > _NARROW_COLUMNS + 1)
        if isinstance(block, Pictures):
            kept: list[Picture] = []
            for picture in block.pictures:
                if (
                    len(kept) < block.limit
                    and not is_blank(picture)
                    and len(picture.source) <= share
                ):
                    kept.append(picture)
                    share -= len(picture.source)
                    self.picture_bytes -= len(picture.source)
            return Shown("pictures", block, items=kept, left_out=len(block.pictures) - len(kept))
        return Shown(type(block).__name__.lower(), block)


def is_blank(picture: Picture) -> bool:
    """Whether a saved card had no room for it."""
    return picture.source.endswith(",")


def _is_empty(block: Block) -> bool:
    parts = (getattr(block, name, True) for name in ("rows", "series", "pictures", "text"))
    return not all(parts)


def _cell(cell: Cell) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return cell if isinstance(cell, str) else numbers.number(cell)


def _is_prose(rows: Sequence[Sequence[Cell]], column: int) -> bool:
    """Whether a column holds words, which go to the left, and not figures."""
    cells = (row[column] for row in rows[:20] if column < len(row))
    return any(
        isinstance(cell, str) and cell != numbers.ABSENT and (cell[:1].isalpha() or len(cell) > 36)
        for cell in cells
    )


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bidsgate.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        figure=numbers.figure,
        span=numbers.span,
        counted=numbers.counted,
        is_prose=_is_prose,
        plot_width=plots.WIDTH,
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
