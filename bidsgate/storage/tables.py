"""Tables as people save them, and as spreadsheets may safely open them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.grid import Array
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.storage.files import read_text, write_text

Columns = Sequence[str | Sequence[str]]

_BLANK = ("", "n/a", "na", "nan", "null", "none", "#n/a")
_TITLE_LINES = 20
_INDEX = (
    "index",
    "id",
    "label_id",
    "labelid",
    "label_index",
    "roi_id",
    "segid",
    "no",
    "number",
    "value",
    "label",
)
_NAME = (
    "name",
    "label_name",
    "labelname",
    "region",
    "region_name",
    "regionname",
    "structure_name",
    "roi_name",
    "structure",
    "structname",
    "roi",
    "label",
)
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}$)")  # not a colour, as a dseg.tsv has
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 1,234 and 1.234 are each a decimal in one country and a thousand in another.
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(
    r"means?|averaged?s?|avg|ave|median|totals?|subtotal|sum|summary|overall|all|pooled|combined"
    r"|aggregated?|global|cohort|sd|std|stdev|stddev|deviation|sem|stderr|variance|iqr|range|ci"
    r"|min|minimum|max|maximum|count|quartile|quantile|percentile|%|µ|μ|σ|∑|ø"
    r"|mittelwert|mittel|durchschnitt|gesamt|summe|moyenne|somme|media|promedio|gemiddelde|totaal"
)
_LABEL = re.compile(r"^(sub|ses)-|[^\W\d][-_]?(?!(?<=ci)95$)\d|(?<![\d.,])0\d")  # as SD01 or ALL_3
_BESIDE_SUMMARY = re.compile(
    r"of|over|across|for|the|and|per|n|th|grand|group|sample|weighted|macro|micro|standard|dev|error"
    r"|arithmetic|foreground|dataset|test|validation|set|(subject|participant|patient|case|scan"
    r"|value|score|result|volume|row)s?|dice|dsc"
)
# A line of FreeSurfer's or FSLeyes' colour table, or of ITK-SNAP's label file, or a plain list.
_LISTED_NAME = re.compile(
    r'(\d+)[\s,;:=]+(?:[\d.]+[\s,;]+)*"?(.*?[^\W\d].*?)"?(?:(?:[\s,;]+[\d.]+){3,4})?[\s,;]*'
)
# FastSurfer heads its colour tables ID LabelName R G B A.
_COLOUR_HEADING = re.compile(r"\w+[\s,;]+\w+[\s,;]+R[\s,;]+G[\s,;]+B([\s,;]+A)?", re.IGNORECASE)


class NoHeaderError(DataError):
    """No line of a table names the columns that were asked for."""


@dataclass(frozen=True)
class Row:
    """A row's cells by column name, in lower case with underscores."""

    path: Path
    line: int
    cells: Mapping[str, str]
    decimal_comma: bool | None
    """What the table's other numbers show; `None` if they do not."""

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.path}, line {self.line}: {problem}")

    def has(self, column: str) -> bool:
        return self.cells.get(column, "").lower() not in _BLANK

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"{column} is blank; fill it in, or remove the row")
        return self.cells[column]

    def number(self, column: str, low: float = -math.inf, high: float = math.inf) -> float:
        cell = self.text(column)
        text = cell.replace("−", "-")
        if column.endswith("pct"):
            text = text.removesuffix("%").rstrip()
        foreign = "." if self.decimal_comma else ","
        if _MAY_BE_THOUSANDS.fullmatch(text) and foreign in text:
            raise self.error(f"{column} is {cell!r}, which is ambiguous; write it as 1234 or 1.234")
        text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise self.error(f"{column} is {cell!r}; write a plain number, such as 1234.5")
        value = float(text)
        if not low <= value <= high:
            raise self.error(f"{column} is {cell}, but must lie from {low:g} to {high:g}")
        return value

    def integer(self, column: str) -> int:
        value = self.number(column)
        if not value.is_integer():
            raise self.error(f"{column} is {self.cells[column]}; write a whole number")
        return int(value)


def column_name(text: str) -> str:
    """A heading in lower case with underscores."""
    return re.sub(r"[\W_]+", "_", text.lower().replace("³", "3")).strip("_")


def is_summary(cell: str) -> bool:
    """Whether a row's name is that of a mean or a total, as "Mean ± SD" or "All (n=12)"."""
    words = re.findall(r"[^\W\d_]+|%", re.sub(r"\bs\.d\b|\bst\.? ?dev", "sd", cell.lower()))
    if _LABEL.search(cell.lower()) or not any(map(_SUMMARY.fullmatch, words)):
        return False
    return all(_SUMMARY.fullmatch(word) or _BESIDE_SUMMARY.fullmatch(word) for word in words)


def refuse_odd_names(rows: Sequence[Row], column: str) -> None:
    """Refuse a row that may be a summary under a name that we do not know, as "Mean, site A"."""
    numbered = sum(bool(re.search(r"\d", row.cells[column])) for row in rows)
    for row in rows:
        name = row.cells[column].lower()
        first, *more = re.findall(r"[^\W\d_]+", name) or [""]
        worded = more and _SUMMARY.fullmatch(first) and not _LABEL.search(name)
        unlike = 2 * numbered > len(rows) and not re.search(r"\d|^sub-", name)
        if worded or unlike:
            raise row.error(
                f"{row.cells[column]!r} looks like a summary of the other rows; remove it or, if "
                "it is a subject, put sub- before it"
            )


def _sums_up(row: Row, wanted: list[list[str]]) -> bool:
    if wanted and row.has(wanted[0][0]):
        return is_summary(row.cells[wanted[0][0]])
    return any(map(is_summary, row.cells.values() if wanted else [*row.cells.values()][:1]))


def read_table(path: Path, columns: Columns) -> list[Row]:
    """The rows under the first line that names all `columns`, whatever the separator.

    A column given as several names may have any of them, and is read under the first.
    The first column names what a row is about; rows that only sum up the others are left out.
    """
    text = read_text(path, MAX_TABLE_BYTES)
    wanted = [[column] if isinstance(column, str) else list(column) for column in columns]
    try:
        for separator in "\t,;|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            for cells in islice(filter(any, reader), _TITLE_LINES):
                names = list(map(column_name, cells))
                for choices in wanted:
                    present = [choice for choice in choices if choice in names]
                    if present:
                        names[names.index(present[0])] = choices[0]
                if all(choices[0] in names for choices in wanted):
                    return [r for r in _rows(path, reader, names) if not _sums_up(r, wanted)]
    except csv.Error as error:
        raise DataError(f"{path}: not a readable table ({error}); save it as TSV") from error
    listed = ", ".join(choices[0] for choices in wanted)
    raise NoHeaderError(f"{path}: no header line has the columns {listed}; name them so")


def _rows(path: Path, reader: Any, names: list[str]) -> list[Row]:
    twice = [name for name in names if name and names.count(name) > 1]
    if twice:
        raise DataError(f"{path}: the column {twice[0]} appears twice; remove one")
    width = max(i for i, name in enumerate(names) if name) + 1
    lines = []
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row]
        if any(cells[width:]):
            raise DataError(
                f"{path}, line {reader.line_num}: has more cells than the header; "
                "quote cells that hold the separator"
            )
        if any(cells) and not _COMMENT.match(cells[0]):
            lines.append((reader.line_num, cells))
    comma = _has_decimal_comma(cell for _, cells in lines for cell in cells)
    return [Row(path, n, dict(zip(names, cells, strict=False)), comma) for n, cells in lines]


def _has_decimal_comma(cells: Iterable[str]) -> bool | None:
    """Whether the comma is the only decimal mark; None if no number shows one beyond doubt."""
    marks = set()
    for cell in cells:
        match = re.fullmatch(r"[+−-]?\d+([.,])\d+%?", cell)
        if match and not _MAY_BE_THOUSANDS.fullmatch(cell):
            marks.add(match[1])
    if not marks:
        return None
    return marks == {","}


def index_rows(rows: Iterable[Row], key: Any) -> dict[Any, Row]:
    """Rows by `key(row)`; two rows with one key are refused."""
    found: dict[Any, Row] = {}
    for row in rows:
        first = found.setdefault(key(row), row)
        if first is not row:
            raise row.error(f"repeats line {first.line}; keep one of the two")
    return found


def read_label_names(path: Path | None) -> dict[int, str]:
    """Names by label, from a table like a dseg.tsv, or a colour table; none without one."""
    if path is None:
        return {}
    rows = _listed_names(path) or read_table(path, [_INDEX, _NAME])
    if not rows:
        raise DataError(f"{path}: has no rows below its header; add one for each label")
    by_index = index_rows(rows, lambda row: row.integer("index"))
    return {index: row.text("name") for index, row in by_index.items()}


def _listed_names(path: Path) -> list[Row]:
    """The rows of a file in which each line is a number and a name; none if it has a header."""
    rows = []
    lines = read_text(path, MAX_TABLE_BYTES).splitlines()
    is_tsv = all("\t" in line for line in lines if line.strip())
    for number, line in enumerate(lines, 1):
        line = line.strip()[:300]
        if not line or line.startswith("#"):
            continue
        listed = _LISTED_NAME.fullmatch(line)
        if listed:
            rows.append(Row(path, number, {"index": listed[1], "name": listed[2]}, None))
        elif is_tsv or not _COLOUR_HEADING.fullmatch(line):
            return []
    return rows


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else "n/a"
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return str(value)


def write_columns(path: Path, names: Sequence[str], blocks: Iterable[Sequence[Array]]) -> str:
    """As `write_table`, for very many rows: each block holds an array for each column."""

    def cells(column: Array) -> list[str]:
        values, which = np.unique(column, return_inverse=True)
        return np.array(list(map(_cell, values.tolist())), object)[which].tolist()

    return _write(
        path, names, chain.from_iterable(zip(*map(cells, b), strict=True) for b in blocks)
    )


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Write a BIDS-style TSV, with n/a for absent values, and return its SHA-256."""
    return _write(path, columns, (map(_cell, map(row.get, columns)) for row in rows))


def _write(path: Path, names: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows(rows)
    return write_text(path, text.getvalue())
