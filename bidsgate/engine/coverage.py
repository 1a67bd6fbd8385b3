"""Which of a dataset's scans have no cases. A cluster task that never started leaves no trace."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bidsgate.engine.group import stand_in
from bidsgate.engine.registry import experiment
from bidsgate.errors import BidsgateError, MissingInputError, NothingSelectedError
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.common import Selection
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, name_of, without
from bidsgate.storage.selection import labels, subjects_in


def covering(
    source: Path, records: Sequence[CaseManifest], chosen: Collection[str], selection: Selection
) -> list[CaseManifest]:
    """The selected scans' manifests, with a stand-in wherever an experiment lacks one."""
    found = list(records)
    for session in labels(selection.session_label, "ses"):
        if any(source.glob("sub-*/ses-*")) and not any(source.glob(f"sub-*/{session}")):
            raise NothingSelectedError(f"no subject of {source} has {session}; check the labels")
    for inputs in dict.fromkeys(experiment(name).inputs for name in chosen):
        made = {
            name: [record for record in records if record.experiment == name]
            for name in chosen
            if experiment(name).inputs == inputs
        }
        made = {name: own for name, own in made.items() if own}
        if not made:
            continue
        filtered = bool(selection.bids_filter_file)
        doubted = _doubted(source, inputs, list(made.values()), selection)
        scans = _scans(source, inputs, selection, doubted) if doubted or filtered else []
        for name, own in made.items():
            found += [stand_in(scan.name, name, _absent(name)) for scan in _lacking(scans, own)]
        if filtered:
            kept = {scan.name.base for scan in scans}
            unclear = {(scan.name.subject, scan.name.session) for scan in scans if not scan.paths}
            found = [
                record
                for record in found
                if experiment(record.experiment).inputs != inputs
                or without(record.base) in kept
                or (record.subject, record.session) in unclear
            ]
    return sorted(found, key=lambda record: record.base)


def require_source(source: Path, records: Sequence[CaseManifest]) -> None:
    """A gate must know which subjects there are to cover, and another folder cannot tell it."""
    if not {record.subject for record in records} & set(subjects_in(source)):
        raise NothingSelectedError(
            f"{source} holds none of the subjects that have cases, such as {records[0].subject}; "
            "give the dataset that they were made from, or name them with --participant-label"
        )


def _doubted(
    source: Path, inputs: Inputs, made: Sequence[Sequence[CaseManifest]], selection: Selection
) -> list[str]:
    """The subjects with an image that some experiment does not know. File names alone are quick."""
    known = [
        {without(b, "echo", "part") for r in own for b in (r.base, *r.other_bases)} for own in made
    ]
    sessions = labels(selection.session_label, "ses")
    main = re.compile(rf"_({'|'.join(inputs.main)})\.nii(\.gz)?$")
    doubted = []
    for subject in labels(selection.participant_label, "sub") or subjects_in(source):
        folders = (f"{visit}{inputs.datatype}/sub-*" for visit in ("", "ses-*/"))
        paths = (path for folder in folders for path in (source / subject).glob(folder))
        bases = {base_of(path, "echo", "part") for path in paths if main.search(path.name)}
        bases = {b for b in bases if not sessions or name_of(b).session in (*sessions, None)}
        doubted += [subject] * any(bases - each for each in known)
    return doubted


def _scans(
    source: Path, inputs: Inputs, selection: Selection, doubted: Sequence[str]
) -> list[ScanFiles]:
    from bidsgate.storage.bids import find_scans

    if not selection.bids_filter_file:
        selection = replace(selection, participant_label=tuple(doubted))
    try:
        scans = find_scans(source, replace(selection, skip_bids_validator=True), [inputs])
    except NothingSelectedError:
        if selection.bids_filter_file:
            raise
        return []  # all their images are ignored ones
    return [scan for scan in scans if not isinstance(scan.problem, NothingSelectedError)]


def _lacking(scans: Sequence[ScanFiles], records: Sequence[CaseManifest]) -> list[ScanFiles]:
    bases = {without(base) for record in records for base in (record.base, *record.other_bases)}
    visits = {(record.subject, record.session) for record in records}
    # A visit that is ambiguous here was settled by a filter file at the participant level.
    return [
        scan
        for scan in scans
        if not bases & {scan.name.base, *scan.name.other_bases}
        and (scan.paths or (scan.name.subject, scan.name.session) not in visits)
    ]


def _absent(name: str) -> BidsgateError:
    return MissingInputError(
        f"it has no {name} cases; run the participant level on it, or select the same scans here "
        "as there (--participant-label, --session-label, --bids-filter-file)"
    )
