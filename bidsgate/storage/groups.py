"""Each scan's group for `--by`: from sessions.tsv, participants.tsv or its image's sidecar."""

from __future__ import annotations

import difflib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bidsgate.errors import BidsgateError, DataError, UsageError
from bidsgate.input_bounds import MAX_GROUPS
from bidsgate.results.cases import CaseManifest
from bidsgate.results.groups import NO_GROUP
from bidsgate.settings.channels import channel_named
from bidsgate.storage.names import base_of, suffix_of
from bidsgate.storage.sidecars import Sidecars
from bidsgate.storage.tables import Row, column_name, index_rows, read_table

log = logging.getLogger("bidsgate")

# Not "NA" or "none", which may be a region or a treatment.
_UNKNOWN = ("", "n/a", "#n/a", "nan", "null", "undefined")

Facts = Mapping[str, Any]
"""What a row or a sidecar says of a scan, by `column_name`."""


def read_groups(
    root: Path, records: Sequence[CaseManifest], columns: Sequence[str]
) -> dict[str, dict[str, str]]:
    """For each column, each scan's value. A scan that has none is in the group `n/a`."""
    if not columns:
        return {}
    dataset = _Dataset(root)
    scans = {record.base: record for record in records}
    return {column: _column(dataset, scans, column) for column in columns}


def _column(dataset: _Dataset, scans: Mapping[str, CaseManifest], column: str) -> dict[str, str]:
    wanted = column_name(column)
    values = {base: _value(dataset.facts_of(scan), wanted) for base, scan in scans.items()}
    unknown = [base for base, value in values.items() if value == NO_GROUP]
    if len(unknown) == len(values):
        raise _absent(dataset, scans, column)
    if unknown:
        log.warning(
            "--by %s: %d of %d scans, such as %s, have no row or no value for it, and form the "
            "group %s.",
            *(column, len(unknown), len(values), unknown[0], NO_GROUP),
        )
    values = _spelled_alike(values)
    count = len(set(values.values()))
    if count > MAX_GROUPS:
        raise UsageError(
            f"--by {column} gives {count:,} groups, and the limit is {MAX_GROUPS}; add a column "
            "with fewer values, such as bands of age, to participants.tsv"
        )
    return values


def _value(sources: Iterator[Facts], wanted: str) -> str:
    for facts in sources:
        text = _as_text(facts.get(wanted))
        if text.lower() not in _UNKNOWN:
            return text
    return NO_GROUP


def _as_text(value: Any) -> str:
    """
    >>> _as_text(3.0), _as_text("3.0"), _as_text(["SE", "IR"]), _as_text(" Siemens  ")
    ('3', '3', 'SE IR', 'Siemens')
    """
    if value is None:
        return ""
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    return re.sub(r"^(\d+)\.0+$", r"\1", text)


def _spelled_alike(values: Mapping[str, str]) -> dict[str, str]:
    """SIEMENS and Siemens are one group, with the commoner spelling."""
    spellings: dict[str, str] = {}
    for value, _ in Counter(values.values()).most_common():
        spellings.setdefault(value.casefold(), value)
    return {base: spellings[value.casefold()] for base, value in values.items()}


def _absent(dataset: _Dataset, scans: Mapping[str, CaseManifest], column: str) -> BidsgateError:
    first = next(iter(scans.values()))
    if any(column_name(column) in row.cells for row in dataset.participants.values()):
        return DataError(
            f"{dataset.root / 'participants.tsv'}: has no {column} for any subject that has "
            f"cases, such as {first.subject}; give each a row with its whole label, and a value"
        )
    known = {name for scan in scans.values() for facts in dataset.facts_of(scan) for name in facts}
    near = difflib.get_close_matches(column_name(column), sorted(known - {column_name(column)}), 1)
    hint = f"is it {near[0]}?" if near else "add it to participants.tsv"
    return UsageError(
        f"--by {column}: no participants.tsv, sessions.tsv or sidecar in {dataset.root} gives "
        f"it for these scans; {hint}"
    )


class _Dataset:
    """A dataset's tables and sidecars. Each is read once, and only if it is needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.participants = _rows_by_visit(root / "participants.tsv")
        self._sessions = _rows_by_visit(root / "sessions.tsv")
        self._subjects_read: set[str] = set()
        self._sidecars = Sidecars(root)

    def facts_of(self, scan: CaseManifest) -> Iterator[Facts]:
        """The session's row, the subject's row, and then the image's sidecar."""
        if scan.subject not in self._subjects_read:
            self._subjects_read.add(scan.subject)
            own_table = self.root / scan.subject / f"{scan.subject}_sessions.tsv"
            self._sessions |= _rows_by_visit(own_table, scan.subject)
        for table in (self._sessions, self.participants):
            for visit in ((scan.subject, scan.session), (scan.subject, None)):
                if visit in table:
                    yield table[visit].cells
        yield self._metadata(scan)

    def _metadata(self, scan: CaseManifest) -> Facts:
        """That of the image which carries the truth or, if it has none, of another of the scan."""
        visit = self.root / scan.subject / (scan.session or "")
        bases = {scan.base, *scan.other_bases}
        images = [p for p in visit.glob("*/sub-*.nii*") if base_of(p, "echo", "part") in bases]
        truth_suffix = channel_named(scan.truth_channel).suffix
        for path in sorted(images, key=lambda path: (suffix_of(path) != truth_suffix, path)):
            try:
                metadata = self._sidecars.of(path)
            except DataError as error:
                log.warning("%s", error)
                break
            if metadata:
                return {column_name(key): value for key, value in metadata.items()}
        return {}


def _rows_by_visit(path: Path, subject: str | None = None) -> dict[tuple[str, str | None], Row]:
    """By subject and session; the session is None in a table without sessions."""
    if not path.exists():
        return {}

    def visit(row: Row) -> tuple[str, str | None]:
        session = None
        if row.has("session_id"):
            session = _prefixed("ses-", row.text("session_id"))
        return subject or _prefixed("sub-", row.text("participant_id")), session

    return index_rows(read_table(path, ["session_id" if subject else "participant_id"]), visit)


def _prefixed(prefix: str, label: str) -> str:
    return prefix + label.removeprefix(prefix)
