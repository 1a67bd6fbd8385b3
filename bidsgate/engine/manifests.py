"""Reading the manifests of an output folder's scans."""

from __future__ import annotations

from pathlib import Path

from bidsgate.errors import BidsgateError, NothingSelectedError
from bidsgate.results.cases import CaseManifest, Name
from bidsgate.settings.common import Selection
from bidsgate.storage.layout import Layout
from bidsgate.storage.names import name_of
from bidsgate.storage.records import read_record
from bidsgate.storage.selection import labels


def read_records(layout: Layout, selection: Selection | None = None) -> list[CaseManifest]:
    """The records of the selected scans."""
    selection = selection or Selection()
    subjects = labels(selection.participant_label, "sub")
    sessions = labels(selection.session_label, "ses")
    paths = {subject: layout.records(subject) for subject in subjects or ["sub-*"]}
    records = [read_manifest(path) for found in paths.values() for path in found]
    if sessions:  # what has no session belongs to each
        records = [r for r in records if r.session in sessions or not r.session]
    absent = sorted(set(subjects) - {record.subject for record in records})
    if not records or absent:
        which = f" of {', '.join(absent)}" if absent else ""
        raise NothingSelectedError(
            f"{layout.top} holds no cases{which}; make them first, at the participant level"
        )
    return records


def read_manifest(path: Path) -> CaseManifest:
    """A record. One that is damaged comes back as refused, so that its scan does not vanish."""
    try:
        return read_record(path, CaseManifest)
    except BidsgateError as error:
        base, _, rest = path.name.rpartition("_desc-")
        return stand_in(name_of(base, (), path.parent.name), rest.split("_")[0], error)


def stand_in(name: Name, experiment: str, error: BidsgateError) -> CaseManifest:
    """For a scan that has no readable manifest."""
    return CaseManifest(
        **dict(name),
        experiment=experiment,
        status="refused",
        reason=str(error),
        exit_code=error.exit_code,
        bidsgate_version="unknown",
        generator_version=0,
        settings={},
        seed=0,
    )
