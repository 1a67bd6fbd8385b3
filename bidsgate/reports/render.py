"""Blocks into HTML, within one page's budget of bytes."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from io import BytesIO
from itertools import chain, count
from typing import Any
from urllib.parse import quote

import bidsgate
from bidsgate.reports import numbers, plots
from bidsgate.reports.blocks import Block, Cell, Curves, Dots, Heatmap, Link, Pictures, Table
from bidsgate.reports.svg import Drawing
from bidsgate.results.base import Picture, ScanPicture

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
    drawing: str = ""
    items: Sequence[Any] = ()
    left_out: int = 0
    folded: bool = False
    file: str = ""
    """The address of a plot that stands alone."""
    anchor: str = ""


@dataclass(frozen=True)
class ShownPicture:
    source: str
    caption: str
    frames: str
    """An animation's frames side by side, for paper."""
    scan: str
    address: str
    """Of the scan's page, or else of its row."""


@dataclass
class Sheet:
    """One page's budgets.

    Attributes
    ----------
    pages
        By scan, the address of its own page, if there is one.
    folder
        Beside the page, for the plots' `files`. Without it, the page itself holds them.
    """

    pages: Mapping[str, str] = field(default_factory=dict)
    folder: str = ""
    files: dict[str, str] = field(default_factory=dict)
    picture_bytes: int = _PICTURE_BYTES
    anchors: set[str] = field(default_factory=set)
    links: plots.Links = field(default_factory=plots.Links)

    def lay_out(
        self, name: str, blocks: Iterable[Block], parts_left: int = 1, title: str = ""
    ) -> list[Shown]:
        """One part of the page, which may use its share of what is left for pictures."""
        blocks = [block for block in blocks if not _is_empty(block)]
        self.links.anchors = {}
        tables = {i: self._table(name, b) for i, b in enumerate(blocks) if isinstance(b, Table)}
        galleries = sum(isinstance(block, Pictures) for block in blocks)
        share = self.picture_bytes // (parts_left * max(galleries, 1))
        shown = []
        for place, block in enumerate(blocks):
            laid_out = tables.get(place) or self._other(block, share, name, title)
            shown.append(replace(laid_out, anchor=self._anchor(name, getattr(block, "title", ""))))
        return shown

    def _anchor(self, name: str, title: str) -> str:
        """A block's id, if it has a title that no earlier block of its part has."""
        anchor = f"{name}--{_slug(title)}"
        if not title or anchor in self.anchors:
            return ""
        self.anchors.add(anchor)
        return anchor

    def _table(self, name: str, table: Table) -> Shown:
        rows = table.rows[: _TABLE_CELLS // len(table.columns)]
        items = []
        for row in rows:
            anchor, cells = "", [_cell(cell) for cell in row]
            if table.by_scan:
                scan, anchors = str(row[0]), self.links.anchors
                if self.pages.get(scan):
                    cells[0] = Link(scan, self.pages[scan])
                if scan not in anchors:
                    anchor = anchors[scan] = f"{name}-{len(anchors) + 1}"
            items.append((anchor, cells))
        wide = table.by_scan or len(table.columns) > _NARROW_COLUMNS or len(rows) > _OPEN_ROWS
        wide |= not table.title or any(len(cell.text) > 40 for _, cells in items for cell in cells)
        left_out = len(table.rows) - len(rows)
        folded = len(rows) > 2 * _OPEN_ROWS
        return Shown("table", table, wide, "", items, left_out, folded)

    def _other(self, block: Block, share: int, name: str, title: str) -> Shown:
        if isinstance(block, Dots | Curves):
            if isinstance(block, Dots):
                drawn = plots.dots(block, self.links)
            else:
                drawn = plots.curves(block, self.links)
            file = self._file(block, drawn, name, title)
            return Shown("plot", block, False, drawn.inline(block.title), file=file)
        if isinstance(block, Heatmap):
            file = self._file(block, plots.heatmap(block), name, title)
            wide = len(block.columns) > _NARROW_COLUMNS + 1
            return Shown("heatmap", block, wide, file=file)
        if isinstance(block, Pictures):
            return self._pictures(block, share)
        return Shown(type(block).__name__.lower(), block)

    def _pictures(self, block: Pictures, share: int) -> Shown:
        kept: list[ShownPicture] = []
        for picture in block.pictures:
            is_blank = picture.source.endswith(",")  # a saved card had no room for it
            if len(kept) == block.limit or is_blank or len(picture.source) > share:
                continue
            scan = picture.scan if isinstance(picture, ScanPicture) else ""
            address = self.pages.get(scan, "")
            if not address and scan in self.links.anchors:
                address = f"#{self.links.anchors[scan]}"
            frames = _frames(picture)
            kept.append(ShownPicture(picture.source, picture.caption, frames, scan, address))
            size = len(picture.source) + len(frames)
            share -= size
            self.picture_bytes -= size
        return Shown("pictures", block, items=kept, left_out=len(block.pictures) - len(kept))

    def _file(self, block: Dots | Curves | Heatmap, drawn: Drawing, name: str, title: str) -> str:
        text = drawn.standalone(": ".join(filter(None, [title, block.title])), block.caption)
        if not self.folder:
            return f"data:image/svg+xml;base64,{b64encode(text.encode()).decode()}"
        stem = _slug(f"{name} {block.title}")
        names = chain([f"{stem}.svg"], (f"{stem}-{number}.svg" for number in count(2)))
        file = next(each for each in names if each not in self.files)
        self.files[file] = text
        return quote(f"{self.folder}/{file}")


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:80]


def _frames(picture: Picture) -> str:
    """An animation's frames side by side, for paper; nothing for a still picture."""
    content = b64decode(picture.source.partition(",")[2])
    if content[30:34] != b"ANIM":  # the chunk that follows the header of an animated WebP
        return ""
    from PIL import Image, ImageSequence

    with Image.open(BytesIO(content)) as animation:
        frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(animation)]
    strip = Image.new("RGB", (frames[0].width * len(frames), frames[0].height))
    for place, frame in enumerate(frames):
        strip.paste(frame, (place * frame.width, 0))
    stream = BytesIO()
    strip.save(stream, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{b64encode(stream.getvalue()).decode()}"


def _is_empty(block: Block) -> bool:
    parts = (getattr(block, name, True) for name in ("rows", "series", "pictures", "text"))
    return not all(parts)


def _cell(cell: Cell) -> Link:
    """A cell's text, with its address if it has one."""
    if isinstance(cell, Link):
        return cell
    if isinstance(cell, bool):
        return Link("yes" if cell else "no", "")
    return Link(cell if isinstance(cell, str) else numbers.number(cell), "")


def _is_prose(rows: Sequence[Sequence[Cell]], column: int) -> bool:
    """Whether a column holds words, which go to the left, and not figures."""
    cells = (row[column] for row in rows[:20] if column < len(row))
    return any(
        isinstance(cell, str) and cell != numbers.ABSENT and (cell[:1].isalpha() or len(cell) > 36)
        for cell in cells
    )


def _compiled_templates() -> Any:
    """Jinja's cache in the user's temporary folder, if there can be one.

    Compiling the templates would take a fifth of a short command's time.
    """
    import jinja2

    class Cache(jinja2.FileSystemBytecodeCache):
        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):  # a full or cleared folder must not cost the page
                super().dump_bytecode(bucket)

    try:
        return Cache(pattern=f"bidsgate-{bidsgate.__version__}-%s.cache")
    except (OSError, RuntimeError):
        return None


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bidsgate.reports"),
        bytecode_cache=_compiled_templates(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    script = (files("bidsgate.reports") / "templates/enlarge.js").read_text(encoding="utf-8")
    environment.globals.update(
        script=script,
        # The page's policy lets this script run, and no other.
        script_sha256=b64encode(sha256(script.encode()).digest()).decode(),
        span=numbers.span,
        counted=numbers.counted,
        first_clauses=numbers.first_clauses,
        is_prose=_is_prose,
        shading=plots.shading,
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
