"""Tables as people save them, and as spreadsheets may safely open them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bidsgate.errors import DataError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.storage.files import read_text, write_text

Columns = Sequence[str | Sequence[str]]

_BLANK = ("", "n/a", "na", "nan", "null", "none", "#n/a")
_TITLE_LINES = 20
_COMMENT = re.compile(r"#(?![0-9a-fA-F]{6}$)")  # not a colour, as a dseg.tsv has
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 1,234 and 1.234 are each a decimal in one country and a thousand in another.
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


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
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
            raise self.error(f"{column} is {cell!r}; write a plain number, such as 1234.5")
        if not low <= value <= high:
            raise self.error(f"{column} is {cell}, but must lie from {low:g} to {high:g}")
        return value

    def integer(self, column: str) -> int:
        if not (value := self.number(column)).is_integer():
            raise self.error(f"{column} is {self.cells[column]}; write a whole number")
        return int(value)


def read_table(path: Path, columns: Columns) -> list[Row]:
    """The rows under the first line that names all `columns`, whatever the separator.

    A column given as several names may have any of them, and is read under the first.
    """
    text = read_text(path, MAX_TABLE_BYTES)
    wanted = [[column] if isinstance(column, str) else list(column) for column in columns]
    try:
        for separator in "\t,;|":
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            for cells in islice(filter(any, reader), _TITLE_LINES):
                names = [
                    re.sub(r"[\W_]+", "_", c.lower().replace("³", "3")).strip("_") for c in cells
                ]
                if all(set(choices) & set(names) for choices in wanted):
                    for choices in wanted:
                        names[names.index(next(c for c in choices if c in names))] = choices[0]
                    return _rows(path, reader, names)
    except csv.Error as error:
        raise DataError(f"{path}: not a readable table ({error}); save it as TSV") from error
    listed = ", ".join(choices[0] for choices in wanted)
    raise DataError(f"{path}: no header line has the columns {listed}; name them so")


def _rows(path: Path, reader: Any, names: list[str]) -> list[Row]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise DataError(f"{path}: the column {twice[0]} appears twice; remove one")
    width = max(i for i, name in enumerate(names) if name) + 1
    lines = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells[width:]):
            raise DataError(
                f"{path}, line {reader.line_num}: has more cells than the header; "
                "quote cells that hold the separator"
            )
        if any(cells) and not _COMMENT.match(cells[0]):
            lines.append((reader.line_num, cells))
    marks = {
        match[1]
        for _, cells in lines
        for cell in cells
        if (match := re.fullmatch(r"[+−-]?\d+([.,])\d+%?", cell))
        and not _MAY_BE_THOUSANDS.fullmatch(cell)
    }
    comma = marks == {","} if marks else None
    return [Row(path, n, dict(zip(names, cells, strict=False)), comma) for n, cells in lines]


def index_rows(rows: Iterable[Row], key: Any) -> dict[Any, Row]:
    """Rows by `key(row)`; two rows with one key are refused."""
    found: dict[Any, Row] = {}
    for row in rows:
        if (first := found.setdefault(key(row), row)) is not row:
            raise row.error(f"repeats line {first.line}; keep one of the two")
    return found


def read_label_names(path: Path | None) -> dict[int, str]:
    """Names by label, from a table like a dseg.tsv; none without one."""
    if path is None:
        return {}
    rows = read_table(path, [("index", "label", "id", "value"), ("name", "region", "label_name")])
    by_index = index_rows(rows, lambda row: row.integer("index"))
    return {index: row.text("name") for index, row in by_index.items()}


def _cell(value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else "n/a"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return str(value)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Write a BIDS-style TSV, with n/a for absent values, and return its SHA-256."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return write_text(path, text.getvalue())
