"""What trackers write: a table of calls, lesiontrack's folder, or an image for each visit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from bidsgate.errors import DataError, MissingInputError
from bidsgate.experiments.longitudinal.records import FATES
from bidsgate.imaging import Array, Image
from bidsgate.storage.choosing import choose
from bidsgate.storage.files import read_text, require_file, stamp
from bidsgate.storage.images import read_values
from bidsgate.storage.patterns import images_below
from bidsgate.storage.tables import Row, read_table

FRAGMENT = "fragment"
TRACKING = "lesion_tracking.tsv"
_FAILED = "FAILED.txt"
_WORDS = {word: word for word in (*FATES, FRAGMENT)} | {
    "enlarged": "enlarging",
    "growing": "enlarging",
    "shrunk": "shrinking",
    "resolving": "resolved",
    "unchanged": "stable",
    # lesiontrack's: its trends lie within the band of ±9 % a year.
    "trend_up": "stable",
    "trend_down": "stable",
    "adjacent_fragment": FRAGMENT,
}
_POSITION = ("x_mm", "y_mm", "z_mm")
_LARGEST_MM3 = 1e7


@dataclass(frozen=True)
class CallRow:
    """One call. Visits are places in the series; the first visit is 0."""

    row: Row
    visit: int
    call: str
    before_mm3: float | None
    after_mm3: float | None


@dataclass(frozen=True)
class TableCall(CallRow):
    lesion: int | None
    position_mm: Array | None
    space: int
    change_pct: float | None


@dataclass(frozen=True)
class Group(CallRow):
    """A row of lesiontrack's, with its components' labels at the first visit and the follow-up."""

    before: list[int]
    after: list[int]


def read_calls(path: Path, visits: Sequence[str], subjects: Sequence[str]) -> list[TableCall]:
    """The calls for one series, whose subject may go by any of these names."""
    by_subject = _rows_by_subject(path, stamp(require_file(path)))
    names = {"", *(name.removeprefix("sub-") for name in subjects)}
    rows = [row for name in sorted(names) for row in by_subject.get(name, [])]
    if by_subject and not rows:
        raise MissingInputError(f"{path}: has no row whose subject is {subjects[0]}; add its calls")
    calls = []
    for row in rows:
        if row.cells.get("call", "").lower() == "n/a":  # as truth.tsv has for the first visit
            continue
        call = _call(row, "call")
        visit = _follow_up(row, "visit", visits) if "visit" in row.cells else len(visits) - 1
        placed = any(map(row.has, _POSITION))
        if not placed and not row.has("lesion"):
            raise row.error("does not say which lesion it calls; give x_mm, y_mm and z_mm")
        before_mm3, after_mm3 = _volume(row, "volume_before_mm3"), _volume(row, "volume_after_mm3")
        lesion, position_mm, change_pct = None, None, None
        if placed:
            position_mm = np.array([row.number(column, -1e4, 1e4) for column in _POSITION])
        else:
            lesion = row.integer("lesion")
        if row.has("space"):
            space = _visit(row, "space", visits)
        elif call == "new":
            space = visit  # the first visit does not show it
        else:
            space = 0
        if row.has("change_pct"):
            change_pct = row.number("change_pct", -100, 1e9)
        calls.append(
            TableCall(
                row,
                visit,
                call,
                before_mm3,
                after_mm3,
                lesion=lesion,
                position_mm=position_mm,
                space=space,
                change_pct=change_pct,
            )
        )
    return calls


def names_subjects(path: Path) -> bool:
    """Whether a table or a folder says which series each of its calls belongs to."""
    if path.is_dir():
        return any(path.rglob("sub-*"))
    return "" not in _rows_by_subject(path, stamp(require_file(path)))


@lru_cache(maxsize=1)  # or each of a thousand series would parse the whole table again
def _rows_by_subject(path: Path, _stamp: str) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in read_table(path, [("call", "class", "fate")]):
        # Left unread, a column of visits would turn all calls into those of the last one.
        for alias in {"session", "follow_up"} & set(row.cells):
            if "visit" not in row.cells:
                raise DataError(f"{path}: has a column {alias}; name it visit")
        subject = row.text("subject").removeprefix("sub-") if "subject" in row.cells else ""
        found.setdefault(subject, []).append(row)
    return found


def _call(row: Row, column: str) -> str:
    word = row.text(column).lower()
    if word not in _WORDS:
        known = ", ".join((*FATES, FRAGMENT))
        raise row.error(f"{column} is {row.cells[column]!r}; write one of {known}")
    return _WORDS[word]


def _visit(row: Row, column: str, visits: Sequence[str]) -> int:
    name = row.text(column).lower().removeprefix("ses-")
    name = f"v{name.removeprefix('v')}"
    if name not in visits:
        raise row.error(f"{column} is {row.cells[column]!r}; the visits are {', '.join(visits)}")
    return visits.index(name)


def _follow_up(row: Row, column: str, visits: Sequence[str]) -> int:
    visit = _visit(row, column, visits)
    if not visit:
        raise row.error(f"{column} is the first visit; name the follow-up that is compared with it")
    return visit


def _volume(row: Row, column: str) -> float | None:
    return row.number(column, 0, _LARGEST_MM3) if row.has(column) else None


def visit_images(folder: Path, visits: Sequence[str], subject: str) -> list[Path] | None:
    """Each visit's image in a folder, by a v0, v1… in its path; `None` if no image has one."""
    found: dict[str, list[Path]] = {visit: [] for visit in visits}
    for path in images_below(_own(folder, subject)):
        words = re.split(r"[/_.]", path.relative_to(folder).as_posix())
        if all(word == subject for word in words if word.startswith("sub-")):
            for visit in found.keys() & {word.rpartition("-")[2] for word in words}:
                found[visit].append(path)
    if not any(found.values()):
        return None
    absent = [visit for visit, paths in found.items() if not paths]
    if absent:
        raise MissingInputError(f"{folder}: has no image for {absent[0]}; give one for each visit")
    return [choose(paths, "pred", visit) for visit, paths in found.items()]


def _own(folder: Path, subject: str) -> Path:
    return folder / subject if (folder / subject).is_dir() else folder


def table_in(folder: Path, subject: str) -> Path:
    folder = _own(folder, subject)
    tables = sorted(path for ending in ("*.tsv", "*.csv") for path in folder.rglob(ending))
    if len(tables) != 1:
        raise MissingInputError(
            f"{folder}: holds neither lesiontrack's {TRACKING}, nor an image for each visit with "
            "v0, v1… in its name, nor just one table of calls; name the tracker's output"
        )
    return tables[0]


@dataclass(frozen=True)
class Lesiontrack:
    """One subject's folder in the output of lesiontrack 0.2."""

    folder: Path
    subject: str

    @classmethod
    def find(cls, top: Path, subject: str) -> Lesiontrack | None:
        for folder in (top / subject, top, *sorted(top.glob(f"*/{subject}"))):
            if (folder / _FAILED).is_file():
                raise DataError(f"{folder / _FAILED}: lesiontrack failed on this series; see why")
            if (folder / TRACKING).is_file():
                return cls(folder, subject)
        other = next(top.glob(f"*/{TRACKING}"), None)
        if other:
            raise MissingInputError(
                f"{top}: has lesiontrack's output for {other.parent.name}, but none for {subject}; "
                "run it on this series' manifest"
            )
        return None

    def groups(self, visits: Sequence[str]) -> list[Group]:
        columns = ["follow_up", "baseline_ids", "followup_ids", "class"]
        rows = read_table(self.folder / TRACKING, ["subject", *columns])
        other = next((row for row in rows if row.text("subject") != self.subject), None)
        if other:
            raise other.error(f"is not of {self.subject}; run the tool on this series' manifest")
        return [
            Group(
                row,
                _follow_up(row, "follow_up", visits),
                _call(row, "class"),
                _volume(row, "volume_baseline_mm3"),
                _volume(row, "volume_followup_mm3"),
                _labels(row, "baseline_ids"),
                _labels(row, "followup_ids"),
            )
            for row in rows
        ]

    def labels(self, visit: str | None, last: str) -> Image:
        """A follow-up's components, or else the first visit's, in the first visit's world."""
        name = f"lesion_labels_ses-{visit}" if visit else "baseline_lesion_labels"
        path = self.folder / "reg" / f"ses-{last}_halfway.mat"
        try:
            halfway = np.array(read_text(path, 2**16).split(), float).reshape(4, 4)
            if not abs(np.linalg.det(halfway) - 1) < 0.01:
                raise ValueError("it changes volumes")
        except ValueError as error:
            raise DataError(f"{path}: is not a rigid 4×4 transform; run the tool again") from error
        # It leads from the halfway space to the last visit, and its inverse to the first.
        return read_values(self.folder / f"{name}.nii.gz").moved(np.linalg.inv(halfway))


def _labels(row: Row, column: str) -> list[int]:
    cell = row.cells[column] if row.has(column) else ""
    if not re.fullmatch(r"(\d{1,9}(\.0)?([,; ]+|$))*", cell):
        raise row.error(f"{column} is {cell!r}, not a list of labels; give the file as written")
    return [int(float(word)) for word in re.split(r"[,; ]+", cell) if word]
