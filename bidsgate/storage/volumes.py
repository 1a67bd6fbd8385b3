"""The volumes and percent changes that morphometry tools report, as tables or as one number."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.results.cases import Name
from bidsgate.storage.files import read_text, require_file, stamp
from bidsgate.storage.patterns import entities
from bidsgate.storage.tables import Columns, Row, read_table

BEFORE, AFTER, CHANGE, VOLUME = "volume_before_mm3", "volume_after_mm3", "change_pct", "volume_mm3"
_SUBJECT = ("subject", "participant_id", "participant", "scan", "case", "base")
_FORMS: tuple[Columns, ...] = (
    [BEFORE, AFTER],
    [(CHANGE, "volume_change_pct", "measured_change_pct", "percent_change", "pbvc")],
    [VOLUME],
)
_COLUMNS = f"{BEFORE} and {AFTER}, or {CHANGE}, or {VOLUME}"


@dataclass(frozen=True)
class Measurement:
    """What a tool says of one pair."""

    change_pct: float
    before_mm3: float | None = None
    after_mm3: float | None = None

    @classmethod
    def of_volumes(cls, before_mm3: float, after_mm3: float) -> Measurement:
        return cls(100 * (after_mm3 / before_mm3 - 1), before_mm3, after_mm3)


def is_of_pair(row: Row) -> bool:
    """Whether a row gives a change, as opposed to one case's volume."""
    return BEFORE in row.cells or CHANGE in row.cells or VOLUME not in row.cells


def volume(row: Row, column: str = VOLUME) -> float:
    if (value := row.number(column, 0, 1e12)) < 1e-6:
        raise row.error(f"{column} is {row.cells[column]}; the tool found nothing to measure")
    return value


def measurement(row: Row) -> Measurement:
    if row.has(BEFORE) or row.has(AFTER) or CHANGE not in row.cells:
        return Measurement.of_volumes(volume(row, BEFORE), volume(row, AFTER))
    return Measurement(row.number(CHANGE, -100, 200))


def read_output(path: Path) -> Row:
    """What one launch wrote: a table of one row, or just a percent change."""
    words = read_text(path, MAX_TABLE_BYTES).replace("%", " ").split()
    if len(words) == 1:
        return Row(path, 1, {CHANGE: words[0]}, None)
    rows = _read(path, [])
    if len(rows) != 1:
        raise DataError(f"{path}: has {len(rows)} rows; write one for each launch")
    return rows[0]


@dataclass(frozen=True)
class VolumeTable:
    """`--volumes`. A row names a source scan or a case, by as many entities as it takes."""

    path: Path
    _by_subject: Mapping[str, list[tuple[Row, dict[str, str]]]]

    @classmethod
    def read(cls, path: Path) -> VolumeTable:
        return _read_table(path, stamp(require_file(path)))

    def rows(self, name: Name, others: Sequence[Name] = ()) -> Iterator[Row]:
        """The rows that name this scan or case. One that fits any of the others too is refused."""
        for row, given in self._by_subject.get(name.subject.removeprefix("sub-"), []):
            if _fits(given, name):
                if also := next((other for other in others if _fits(given, other)), None):
                    raise row.error(
                        f"fits both {name.base} and {also.base}; add a session column, or give the "
                        "scan's whole name as the subject"
                    )
                yield row


def _fits(given: Mapping[str, str], name: Name) -> bool:
    return given.items() <= entities(name.base).items()


def _read(path: Path, more: Columns) -> list[Row]:
    for form in _FORMS:
        try:
            return read_table(path, [*more, *form])
        except DataError as error:
            if "no header line" not in str(error):
                raise
    needed = f"subject with {_COLUMNS}" if more else _COLUMNS
    raise DataError(f"{path}: no header line has the columns {needed}; name them so")


@lru_cache(maxsize=1)  # or each of a thousand scans would parse the whole table again
def _read_table(path: Path, _stamp: str) -> VolumeTable:
    by_subject: dict[str, list[tuple[Row, dict[str, str]]]] = {}
    for row in _read(path, [_SUBJECT]):
        given = entities(f"sub-{row.text('subject').removeprefix('sub-')}")
        for column in filter(row.has, ("session", "session_id")):
            given["ses"] = row.cells[column].removeprefix("ses-")
        by_subject.setdefault(given.get("sub", ""), []).append((row, given))
    return VolumeTable(path, by_subject)
