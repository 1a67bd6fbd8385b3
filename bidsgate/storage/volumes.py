"""The volumes and percent changes that morphometry tools report, as tables or as one number."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from bidsgate.errors import DataError, MissingInputError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.results.cases import Name
from bidsgate.results.structures import Structure
from bidsgate.storage.case_names import OF_A_SCAN, entities
from bidsgate.storage.files import read_text, require_file, stamp
from bidsgate.storage.tables import Columns, NoHeaderError, Row, column_name, index_rows, read_table

BEFORE, AFTER, CHANGE, VOLUME = "volume_before_mm3", "volume_after_mm3", "change_pct", "volume_mm3"
# asegstats2table heads its subjects with Measure:volume.
_SUBJECT = ("subject", "participant_id", "participant", "scan", "case", "base", "measure_volume")
_FORMS: tuple[Columns, ...] = (
    [BEFORE, AFTER],
    [(CHANGE, "volume_change_pct", "measured_change_pct", "percent_change", "pbvc")],
    [VOLUME],
)
_STRUCTURE = ("structure", "name", "structname", "label_name", "region", "roi", "label")
_SIZE = (VOLUME, "volume", "vol_mm3", "volume_ml", "volume_cm3")
# Headings of columns whose numbers are no volumes.
_NO_VOLUME = re.compile(
    rf"({'|'.join(_SUBJECT)}|session|visit|run|index|condition|factor|age|sex|unnamed_\d+|"
    r"site|group|scanner|field_strength|tr|te|seed|threads|year|)"
    r"|(.*_)?(id|date|time|timestamp|runtime|duration|seconds|version|file|filename|path)"
    r"|(.*_)?(qc|score|dice|snr|cnr|count|n?voxels|thickness|intensity)|(qc|n|num|number)_.*"
    r"|.*(_to_etiv|holes|_pct|_percent|_fraction|_ratio|_mm|_mm2|_s|_sec|_years)|[lr]h_.*_area"
)
_BACKGROUND = re.compile(r"(unknown|background|clear_label)(_0|_mm3|_ml)?|0")
# SAMSEG lists them beside the brain's structures. How much of them a scan shows is chance.
_OUTSIDE_THE_BRAIN = ("skull", "soft_nonbrain_tissue", "fluid_inside_eyes")
_NUMBER_OR_ERROR = re.compile(r"\d|^#(?!n/a)|^[-+]?inf", re.IGNORECASE)
_NUMBER_AMONG_WORDS = re.compile(r"(^|\s)\d{3,}([.,]\d+)?(\s|$)")
_DATE_OR_VERSION = re.compile(r"\d[-:]\d+[-:]\d|^\d\d?[ -][A-Za-z]{3,}[ -]\d|^v\d|\d\.\d\d?\.\d")
_NAME_OR_PATH = re.compile(r"^(?!err|inf)[^\W\d][^\W\d]|^[^\W\d][-_:]|^[^#]*[/\\]|\.nii", re.I)
_SEPARATOR = re.compile(r"[\t,;|]")
_MAX_MM3 = 1e12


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
    return BEFORE in row.cells or CHANGE in row.cells or not _volume_columns(row)


def _volume(row: Row, column: str) -> float:
    value = row.number(column, 0, _MAX_MM3)
    if value < 1e-6:
        raise row.error(f"{column} is {row.cells[column]}; the tool found nothing to measure")
    return value


def measurement(row: Row) -> Measurement:
    if row.has(BEFORE) or row.has(AFTER) or CHANGE not in row.cells:
        return Measurement.of_volumes(_volume(row, BEFORE), _volume(row, AFTER))
    return Measurement(row.number(CHANGE, -100, 200))


def read_change(path: Path) -> Measurement | None:
    """What a tool wrote for a pair: a table of one row, or just a percent change; else None."""
    words = read_text(path, MAX_TABLE_BYTES).replace("%", " ").split()
    if len(words) == 1:
        return measurement(Row(path, 1, {CHANGE: words[0]}, None))
    rows = _first_form(path, _FORMS[:2])
    return None if rows is None else measurement(_only(path, rows))


def volumes_of(row: Row) -> dict[str, Structure]:
    """A case's volumes by column. A blank cell is a structure that the tool did not find."""
    columns = _volume_columns(row)
    if not columns:
        raise row.error("has no volume; fill it in, or remove the row")
    return {name: _structure(name.replace("_", " "), row, name) for name in columns}


def read_volumes(path: Path) -> dict[str, Structure]:
    """What a tool wrote for one case, by label number or else by name.

    It may be FreeSurfer's stats file, or a table with a row for each structure, or with a column
    for each; or a folder that holds one of those.
    """
    path = _table_in(path) if path.is_dir() else path
    lines = read_text(path, MAX_TABLE_BYTES).strip().splitlines()
    if any(line.startswith(("# Measure ", "# ColHeaders ")) for line in lines):
        return _freesurfer_stats(path, lines)
    rows = _first_form(path, [[_STRUCTURE, size] for size in _SIZE])
    if rows:
        size = next(name for name in _SIZE if name in rows[0].cells)
        rows = [row for row in rows if size in row.cells]
        by_name = index_rows(rows, lambda row: column_name(row.text("structure")))
        return {
            key: _structure(row.text("structure"), row, size)
            for key, row in by_name.items()
            if not _BACKGROUND.fullmatch(key)
        }
    rows = _first_form(path, [[_SUBJECT], [VOLUME], *map(_last_column, lines[-2::-1][:3])])
    if rows is None:
        raise DataError(
            f"{path}: is the output for one image, so it needs a header line that says {VOLUME}, "
            "or names the structures, with the volumes below it"
        )
    return volumes_of(_only(path, rows))


def _table_in(folder: Path) -> Path:
    tables = sorted(p for p in folder.rglob("*") if p.suffix in (".stats", ".csv", ".tsv"))
    tables = [path for path in tables if path.name in ("aseg.stats", "samseg.stats")] or tables
    if not tables:
        raise MissingInputError(f"{folder}: holds no image and no table of volumes")
    if len(tables) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in tables[:6])
        raise DataError(f"{folder}: holds several tables ({names}); name one with --pred")
    return tables[0]


def _freesurfer_stats(path: Path, lines: Sequence[str]) -> dict[str, Structure]:
    """The rows under `# ColHeaders`, and each `# Measure [key,] name, [words,] value, mm^3`."""
    found: dict[str, Structure] = {}
    columns: list[str] = []
    for number, line in enumerate(lines, 1):
        if line.startswith("# Measure ") and line.rstrip().endswith("mm^3"):
            *names, value, _ = (part.strip() for part in line.removeprefix("# Measure").split(","))
            row, name = Row(path, number, {VOLUME: value}, False), (names[1:] or names)[0]
            found[column_name(name)] = _structure(name, row, VOLUME)
        elif line.startswith("# ColHeaders "):
            columns = line.lower().split()[2:]
        elif line.strip() and not line.startswith("#"):
            has_columns = {"segid", "structname", VOLUME}.issubset(columns)
            if not has_columns or len(line.split()) != len(columns):
                raise DataError(
                    f"{path}, line {number}: is not a whole row with SegId, Volume_mm3 and "
                    "StructName; give aseg.stats as FreeSurfer wrote it"
                )
            row = Row(path, number, dict(zip(columns, line.split(), strict=True)), False)
            found[str(row.integer("segid"))] = _structure(row.text("structname"), row, VOLUME)
    for key, structure in list(found.items()):
        if _BACKGROUND.fullmatch(column_name(structure.name)) or key in _OUTSIDE_THE_BRAIN:
            del found[key]
    if not found:
        raise DataError(f"{path}: has no volume; give aseg.stats as FreeSurfer wrote it")
    return found


def _volume_columns(row: Row) -> list[str]:
    if VOLUME in row.cells:
        return [VOLUME] if row.has(VOLUME) else []
    return [
        name
        for name, cell in row.cells.items()
        if not (_NO_VOLUME.fullmatch(name) or _BACKGROUND.fullmatch(name))
        and _is_meant_as_number(cell)
    ]


def _is_meant_as_number(cell: str) -> bool:
    """A damaged number must be refused, not taken for a structure that the tool did not find."""
    if _DATE_OR_VERSION.search(cell) or not _NUMBER_OR_ERROR.search(cell):
        return False
    return bool(_NUMBER_AMONG_WORDS.search(cell) or not _NAME_OR_PATH.search(cell))


def _structure(name: str, row: Row, column: str) -> Structure:
    scale = 1000 if column.endswith(("_ml", "_cm3")) else 1
    volume = row.number(column, 0, _MAX_MM3) if row.has(column) else 0.0
    return Structure(name=name, volume_mm3=scale * volume)


def _last_column(header: str) -> Columns:
    names = [column_name(cell) for cell in _SEPARATOR.split(header)]
    return [name for name in names if name][-2:] if re.search(r"[^\W\d]", header) else [VOLUME]


def _only(path: Path, rows: Sequence[Row]) -> Row:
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
                also = next((other for other in others if _fits(given, other)), None)
                if also:
                    raise row.error(
                        f"fits both {name.base} and {also.base}; add a session column, or give the "
                        "scan's whole name as the subject"
                    )
                yield row


def _fits(given: Mapping[str, str], name: Name) -> bool:
    return any(given.items() <= entities(base).items() for base in (name.base, *name.other_bases))


def _first_form(path: Path, forms: Sequence[Columns]) -> list[Row] | None:
    """The rows under the first of these headers that the table has."""
    for form in forms:
        try:
            return read_table(path, form)
        except NoHeaderError:
            continue
    return None


@lru_cache(maxsize=1)  # or each of a thousand scans would parse the whole table again
def _read_table(path: Path, _stamp: str) -> VolumeTable:
    subject = (*_SUBJECT, *_headings_above_a_case(path))
    rows = _first_form(path, [[subject, *form] for form in (*_FORMS, [])])
    if rows is None or (rows and not any(_has_result(row) for row in rows)):
        raise DataError(
            f"{path}: no header line has the columns subject with {BEFORE} and {AFTER}, or "
            f"{CHANGE}, or {VOLUME}, or one for each structure; name them so"
        )
    by_subject: dict[str, list[tuple[Row, dict[str, str]]]] = {}
    for row in rows:
        given = _entities_named(row.text("subject"))
        for column in filter(row.has, ("session", "session_id")):
            given["ses"] = row.cells[column].removeprefix("ses-")
        by_subject.setdefault(given.get("sub", ""), []).append((row, given))
    return VolumeTable(path, by_subject)


def _headings_above_a_case(path: Path) -> list[str]:
    """Those over a cell that names a subject, in the first row that has one, as Input-file."""
    lines = [line for line in read_text(path, MAX_TABLE_BYTES).splitlines() if line.strip()]
    for header, line in pairwise(lines):
        if "sub-" in line and "sub-" not in header:
            cells = zip(_SEPARATOR.split(header), _SEPARATOR.split(line), strict=False)
            return [column_name(heading) for heading, cell in cells if "sub-" in cell]
    return []


def _entities_named(cell: str) -> dict[str, str]:
    """From a subject's label, or the name or whole path of a tool's input or output."""
    if "sub-" not in cell:
        cell = f"sub-{cell}"
    cell = cell.replace("\\", "/")
    # Folders above the subject's, such as run-3, say nothing of the scan.
    start = max(cell.find(f"sub-{entities(cell).get('sub')}"), 0)
    return {key: label for key, label in entities(cell[start:]).items() if key in OF_A_SCAN}


def _has_result(row: Row) -> bool:
    return bool({BEFORE, CHANGE, VOLUME} & row.cells.keys() or _volume_columns(row))
