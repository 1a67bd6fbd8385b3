"""Which of a dataset's scans have no cases. A cluster task that never started leaves no trace."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bidsgate.engine.channel_sets import ImagesRead, resolve
from bidsgate.engine.manifests import stand_in
from bidsgate.engine.registry import experiment
from bidsgate.errors import BidsgateError, MissingInputError, NothingSelectedError
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.channels import CHANNELS, Channel
from bidsgate.settings.common import Selection
from bidsgate.settings.inputs import ANATOMICAL, Inputs
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, name_of, suffix_of, without
from bidsgate.storage.selection import labels, subjects_in


def covering(
    source: Path, records: Sequence[CaseManifest], chosen: Collection[str], selection: Selection
) -> list[CaseManifest]:
    """The selected scans' manifests, with a stand-in wherever an experiment lacks one."""
    found = list(records)
    for session in labels(selection.session_label, "ses"):
        if any(source.glob("sub-*/ses-*")) and not any(source.glob(f"sub-*/{session}")):
            raise NothingSelectedError(f"no subject of {source} has {session}; check the labels")
    declared = [experiment(name).inputs for name in chosen]
    for inputs in resolve(declared, _images_in(records), source):
        made = {
            name: [record for record in records if record.experiment == name]
            for name in chosen
            if experiment(name).inputs.kind == inputs.kind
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
                if experiment(record.experiment).inputs.kind != inputs.kind
                or without(record.base) in kept
                or (record.subject, record.session) in unclear
            ]
    return sorted(found, key=lambda record: record.base)


def _images_in(records: Sequence[CaseManifest]) -> ImagesRead:
    """The channels that carry the cases' truth. Any visit with one of them should have cases."""
    channels = {}
    for record in records:
        if record.cases and record.datatype == ANATOMICAL.datatype:
            name = record.truth_channel
            if name in CHANNELS:
                channels[name] = CHANNELS[name]
            elif name in record.cases[0].images:  # a preset's or a plug-in's
                path = Path(record.cases[0].images[name].path)
                channels[name] = Channel(
                    name=name, datatype=path.parent.name, suffix=suffix_of(path)
                )
    return ImagesRead(tuple(channels.values()), complete=True)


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
    main = [inputs.channel(name) for name in inputs.main]
    suffixes = "|".join(suffix for each in main for suffix in (each.suffix, *each.other_suffixes))
    is_main = re.compile(rf"_({suffixes})\.nii(\.gz)?$").search
    folders = {f"{visit}{each.datatype}/sub-*" for each in main for visit in ("", "ses-*/")}
    doubted = []
    for subject in labels(selection.participant_label, "sub") or subjects_in(source):
        paths = (path for folder in folders for path in (source / subject).glob(folder))
        bases = {base_of(path, "echo", "part") for path in paths if is_main(path.name)}
        bases = {b for b in bases if not sessions or name_of(b).session in (*sessions, None)}
        if any(bases - each for each in known):
            doubted.append(subject)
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
