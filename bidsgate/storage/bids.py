"""Finding a dataset's scans: which images belong together, and their metadata."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from bidsgate.errors import BidsgateError, DataError, InvalidDatasetError, NothingSelectedError
from bidsgate.imaging.image import MODALITIES
from bidsgate.results.cases import Name
from bidsgate.settings.common import Selection
from bidsgate.storage import validation
from bidsgate.storage.cases import name_of
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.patterns import entities
from bidsgate.storage.records import read_json
from bidsgate.storage.selection import labels, linked_subset

log = logging.getLogger("bidsgate")

Visit = dict[str, list[Path]]
"""Images by modality. An empty list says that the filter file matched none of those present."""
_MAIN = ("T1w", "FLAIR")
# Converters leave copies of the images in other folders, such as tmp_dcm2bids.
_PLACE = re.compile(r"sub-[^/]+/(ses-[^/]+/)?[^/]+/sub-[^/]+")


def find_scans(root: Path, selection: Selection) -> list[ScanFiles]:
    """Every scan asked for. One that cannot be used is returned too, with its problem."""
    subjects = labels(selection.participant_label, "sub")
    sessions = labels(selection.session_label, "ses")
    filters = _read_filters(selection.bids_filter_file)
    with linked_subset(root, subjects) as subset, ThreadPoolExecutor(1) as beside:
        if not selection.skip_bids_validator:
            validation.check_description(root)
        checked = (
            None if selection.skip_bids_validator else beside.submit(validation.find_issues, subset)
        )
        visits = _index(subset, root, sessions, filters, selection.bids_filter_file)
        issues = checked.result() if checked else []
    sidecars = cache(_sidecars_in)
    scans = [
        _with_metadata(scan, root, sidecars)
        for key in sorted(visits)
        for scan in _pair(_visit_name(*key), visits[key])
    ]
    scans = _with_issues(scans, issues, root, sessions)
    if not scans:
        raise NothingSelectedError(
            f"{root}: no T1w or FLAIR matches; check the folder, the labels and the filter file"
        )
    without = sorted(set(subjects) - {scan.name.subject for scan in scans})
    absent = NothingSelectedError("has no T1w or FLAIR that matches; check the labels and filters")
    return scans + [_refused(name_of(subject, []), absent) for subject in without]


def _visit_name(subject: str, session: str | None) -> Name:
    return name_of(f"{subject}_{session}" if session else subject, [])


def _refused(name: Name, problem: Exception) -> ScanFiles:
    return ScanFiles(name, {}, {}, problem=problem)


def _read_filters(path: Path | None) -> dict[str, dict[str, Any] | None]:
    if path is None:
        return {}
    given = {key.strip().lower(): value for key, value in read_json(path).items()}
    filters = {m: given[m.lower()] for m in MODALITIES if m.lower() in given}
    if not filters or not all(isinstance(f, dict | None) for f in filters.values()):
        raise DataError(
            f"{path}: expected entities under t1w, flair, t2w or pdw, as in "
            '{"t1w": {"acquisition": "mprage"}}'
        )
    return filters


def _index(
    subset: Path,
    root: Path,
    sessions: list[str],
    filters: Mapping[str, dict[str, Any] | None],
    filter_file: Path | None,
) -> dict[tuple[str, str], Visit]:
    # pybids looks for the home folder as it loads, and a container's user may have none.
    if os.path.expanduser("~") == "~":  # noqa: PTH111 (never raises)
        os.environ["HOME"] = "/"
    from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

    # Metadata is read scan by scan: here, one malformed sidecar would stop every scan.
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False)
    layout = BIDSLayout(subset, validate=False, indexer=indexer)
    long_names = {"sub": "subject", "ses": "session", "acq": "acquisition", "ce": "ceagent"}
    long_names["rec"] = "reconstruction"

    def query(value: Any) -> Any:
        if isinstance(value, list):
            return [query(each) for each in value]
        return Query.NONE if value is None else Query.ANY if value == "*" else value

    def images(wanted: dict[str, Any]) -> Iterator[tuple[tuple[str, str], Path]]:
        try:
            found = layout.get(return_type="filename", **wanted)
        except (ValueError, TypeError) as error:
            raise DataError(f"{filter_file}: {str(error).split('. ')[0]}; mend it") from error
        for name in sorted(found):
            path = Path(name).relative_to(subset)
            named = entities(path.name)
            session = f"ses-{named['ses']}" if "ses" in named else ""
            magnitude = named.get("part", "mag") == "mag" or "part" in wanted
            selected = not sessions or session in sessions
            if magnitude and selected and _PLACE.fullmatch(path.as_posix()):
                yield (path.name.split("_")[0], session), root / path

    visits: dict[tuple[str, str], Visit] = {}
    for modality in MODALITIES:
        if (given := filters.get(modality, {})) is None:
            continue
        usual = {"datatype": "anat", "suffix": modality, "extension": [".nii", ".nii.gz"]}
        wanted = usual | {long_names.get(k.lower(), k.lower()): query(v) for k, v in given.items()}
        for key, path in images(wanted):
            visits.setdefault(key, {}).setdefault(modality, []).append(path)
        if given and modality in _MAIN:
            for key, _ in images(usual):
                visits.setdefault(key, {}).setdefault(modality, [])
    return visits


def _base(path: Path) -> str:
    return path.name.rpartition("_")[0]


def _pair(name: Name, found: Visit) -> list[ScanFiles]:
    """A visit's scans: one, or one for each run or acquisition that has a whole set of images."""
    visit = {  # a contrast-enhanced image stands in only where there is no plain one
        modality: [p for p in paths if "ce" not in entities(p.name)] or paths
        for modality, paths in found.items()
    }
    main = {modality: visit[modality] for modality in _MAIN if modality in visit}
    if not any(main.values()):
        log.warning("%s has no T1w or FLAIR, so it is not a scan for bidsgate", name.base)
        return []
    if unmatched := [modality for modality, paths in main.items() if not paths]:
        # Going on with the other image alone would test the tool on something else.
        problem = (
            f"--bids-filter-file matches none of its {unmatched[0]} images; mend the filter, or "
            f'set "{unmatched[0].lower()}" to null to do without them'
        )
        return [_refused(name, DataError(problem))]
    leads = next(iter(main.values()))
    sets = [{m: _partners(lead, paths) for m, paths in visit.items()} for lead in leads]
    for modality, paths in visit.items():
        chosen = [each[modality] for each in sets]
        unclear = any(len(partners) > 1 for partners in chosen)
        if unclear or (modality in main and sorted(p for (p,) in chosen) != sorted(paths)):
            names = ", ".join(sorted(p.name for m in {*main, modality} for p in visit[m]))
            problem = (
                f"which of {names} belong together is ambiguous; choose with --bids-filter-file"
            )
            return [_refused(name, DataError(problem))]
    scans = []
    for lead, each in zip(leads, sets, strict=True):
        paths_of = {modality: partner for modality, (partner,) in each.items()}
        bases = {modality: _base(path) for modality, path in paths_of.items()}
        scans.append(ScanFiles(name_of(_base(lead), bases.values()), paths_of, bases))
    if len({base for scan in scans for base in scan.bases.items()}) < len(scans) * len(visit):
        # One T2w beside two runs: each case's copy takes its own run's name.
        scans = [replace(s, bases=dict.fromkeys(s.bases, s.name.base)) for s in scans]
    return scans


def _partners(lead: Path, paths: list[Path]) -> list[Path]:
    ours = entities(lead.name)
    same_run = [path for path in paths if entities(path.name).get("run") == ours.get("run")]
    return [path for path in paths if entities(path.name) == ours] or same_run or paths


def _sidecars_in(folder: Path) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 (names are enough, and far quicker)
    return sorted(name for name in names if name.endswith(".json") and not name.startswith("."))


def _with_metadata(scan: ScanFiles, root: Path, sidecars: Callable[[Path], list[str]]) -> ScanFiles:
    """Each image's metadata, by the inheritance principle: the nearest sidecar wins."""
    metadata: dict[str, dict[str, Any]] = {}
    for modality, path in scan.paths.items():
        metadata[modality] = {}
        for level in reversed(path.relative_to(root).parents):
            applicable = [
                name
                for name in sidecars(root / level)
                if name.split("_")[-1] == f"{modality}.json"
                and entities(name).items() <= entities(path.name).items()
            ]
            for name in sorted(applicable, key=len):
                try:
                    metadata[modality] |= read_json(root / level / name)
                except BidsgateError as error:
                    return replace(scan, problem=error)
    return replace(scan, metadata=metadata)


def _with_issues(
    scans: list[ScanFiles], issues: list[validation.Issue], root: Path, sessions: list[str]
) -> list[ScanFiles]:
    """An error in one subject or visit refuses just that; any other refuses the dataset."""
    first: dict[tuple[str, str | None], InvalidDatasetError] = {}
    for issue in issues:
        subject, session, *_ = [*issue.location.strip("/").split("/"), ""]
        error = InvalidDatasetError(f"{issue.describe(root)}; {validation.REMEDY}")
        if not subject.startswith("sub-") or not scans:
            raise error
        visit = session if session.startswith("ses-") else None
        if not (sessions and visit) or visit in sessions:
            first.setdefault((subject, visit), error)
    marked = []
    for scan in scans:
        name = scan.name
        found = first.get((name.subject, name.session)) or first.get((name.subject, None))
        marked.append(replace(scan, problem=scan.problem or found))
    # A subject or a visit whose only image is misnamed must not vanish.
    present = {(each.name.subject, visit) for each in scans for visit in (each.name.session, None)}
    lost = {key: error for key, error in first.items() if key not in present}
    return marked + [_refused(_visit_name(*key), error) for key, error in lost.items()]
