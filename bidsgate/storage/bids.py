"""Finding a dataset's scans, with their metadata and companion files."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from bidsgate.errors import BidsgateError, InvalidDatasetError, NothingSelectedError
from bidsgate.settings.channels import Channel
from bidsgate.settings.common import Selection
from bidsgate.settings.inputs import ANATOMICAL, Inputs
from bidsgate.storage import validation
from bidsgate.storage.channel_files import files_by_channel, filter_keys, filter_of
from bidsgate.storage.companions import companions_of
from bidsgate.storage.index import Index, Query, Visit, read_filters, visit_of
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, name_of, suffix_of
from bidsgate.storage.selection import labels, linked_subset, subjects_in
from bidsgate.storage.sidecars import Sidecars
from bidsgate.storage.visits import WITHIN_A_RUN, scans_of

log = logging.getLogger("bidsgate")


def find_scans(
    root: Path, selection: Selection, kinds: Sequence[Inputs] = (ANATOMICAL,)
) -> list[ScanFiles]:
    """Every scan asked for, of each kind. One that cannot be used comes too, with its problem."""
    subjects = labels(selection.participant_label, "sub")
    sessions = labels(selection.session_label, "ses")
    filters = read_filters(selection.bids_filter_file, {k for each in kinds for k in _keys(each)})
    datatypes = {datatype for each in kinds for datatype in each.datatypes}
    with linked_subset(root, subjects) as subset, ThreadPoolExecutor(1) as beside:
        checked = None
        if not selection.skip_bids_validator:
            validation.check_description(root)
            checked = beside.submit(validation.find_issues, subset, datatypes)
        index = Index(subset, root, selection.bids_filter_file)
        searches = [_Search(root, index, each, filters, sessions) for each in kinds]
        found = [list(search.scans()) for search in searches]
        issues = checked.result() if checked else []
    issues = [issue for issue in issues if not _is_named_outside_bids(issue, kinds)]
    if not any(found) and issues:
        raise _invalid(issues[0], root)
    scans = [
        scan
        for search, own in zip(searches, found, strict=True)
        for scan in search.with_issues(own, issues)
    ]
    for kind in kinds:
        if not scans or not (subjects or any(scan.inputs is kind for scan in scans)):
            raise NothingSelectedError(
                f"{root}: no {' or '.join(kind.main)} matches; check the folder, the labels and "
                "the filter file"
            )
    wanted = " or ".join(suffix for kind in kinds for suffix in kind.main)
    absent = NothingSelectedError(f"has no {wanted} that matches; check the labels and filters")
    without = sorted(set(subjects) - {scan.name.subject for scan in scans})
    return scans + [search.refused((each, None), absent) for each in without for search in searches]


def _keys(inputs: Inputs) -> Iterator[str]:
    """Those of a filter file that concern scans of this kind."""
    names = inputs.names
    if inputs.kind == ANATOMICAL.kind:
        names += ANATOMICAL.names
    for name in names:
        yield from filter_keys(inputs.channel(name))
    if inputs.companions:
        yield from ("t1w", "t2w", "flair", "fmap", "sbref")


def _is_named_outside_bids(issue: validation.Issue, kinds: Sequence[Inputs]) -> bool:
    """Whether it is about a file that we take under another name than BIDS's, as ISLES's `_adc`."""
    channels = [each.channel(name) for each in (*kinds, ANATOMICAL) for name in each.names]
    return any(suffix_of(Path(issue.location)) in each.other_suffixes for each in channels)


def _invalid(issue: validation.Issue, root: Path) -> InvalidDatasetError:
    return InvalidDatasetError(f"{issue.describe(root)}; {validation.REMEDY}")


@dataclass(frozen=True)
class _Search:
    """For scans of one kind."""

    root: Path
    index: Index
    inputs: Inputs
    filters: Mapping[str, Query | None]
    sessions: Sequence[str]

    def scans(self) -> Iterator[ScanFiles]:
        main = map(self.inputs.channel, self.inputs.main)
        everything = sorted(path for channel in main for path in self._unfiltered(channel))
        runs = Counter(b.split("_")[0] for b in {base_of(p, *WITHIN_A_RUN) for p in everything})
        places = {subject: place for place, subject in enumerate(subjects_in(self.root))}
        earlier: dict[str, list[Visit]] = {}
        for visit in dict.fromkeys(map(visit_of, everything)):
            earlier.setdefault(visit[0], []).append(visit)
        candidates, sidecars = self._candidates(), Sidecars(self.root)
        for visit, found in self._visits().items():
            subject = visit[0]
            try:
                scans = scans_of(found, self.inputs)
            except BidsgateError as error:
                yield self.refused(visit, error)
                continue
            if not scans and not found.keys() <= set(self.inputs.spare):
                wanted = " or ".join(self.inputs.main)
                log.warning("%s has no %s, so it is not a scan here", _base(visit), wanted)
            for number, scan in enumerate(scans):
                visits = earlier.get(subject, [visit])
                turn = number * len(visits) + (visits.index(visit) if visit in visits else 0)
                several = self.inputs.per_run and runs[subject] > 1
                rank = places.get(subject, 0) + turn * len(places)
                scan = replace(scan, rank=rank, one_of_several=several)
                try:
                    metadata = {key: sidecars.of(path) for key, path in scan.paths.items()}
                    scan = replace(scan, metadata=metadata)
                    companions = companions_of(scan, candidates.get(subject, []), sidecars)
                    yield replace(scan, companions=companions)
                except BidsgateError as error:
                    yield replace(scan, problem=error)

    def refused(self, visit: Visit, problem: Exception) -> ScanFiles:
        name = name_of(_base(visit), (), self.inputs.datatype)
        return ScanFiles(name, {}, {}, problem=problem, inputs=self.inputs)

    def _is_selected(self, visit: Visit) -> bool:
        """Files without a session belong to every session."""
        return not (self.sessions and visit[1]) or visit[1] in self.sessions

    def _unfiltered(self, channel: Channel) -> list[Path]:
        suffixes = [channel.suffix, *channel.other_suffixes]
        return self.index.images({"datatype": channel.datatype, "suffix": suffixes})

    def _visits(self) -> dict[Visit, dict[str, list[Path]]]:
        """Each selected visit's images by channel."""
        visits: dict[Visit, dict[str, list[Path]]] = {}
        for name, paths in files_by_channel(self.index, self.inputs, self.filters).items():
            for path in paths:
                visits.setdefault(visit_of(path), {}).setdefault(name, []).append(path)
        left_out: set[Visit] = set()
        for channel in map(self.inputs.channel, self.inputs.main):
            given = filter_of(channel, self.filters)
            if given:
                for path in self._unfiltered(channel):
                    visits.setdefault(visit_of(path), {}).setdefault(channel.name, [])
                left_out |= self._deselected(given)
        chosen = [visit for visit in visits if visit not in left_out and self._is_selected(visit)]
        return {visit: visits[visit] for visit in sorted(chosen, key=_base)}

    def _deselected(self, given: Query) -> set[Visit]:
        """A filter that names subjects or sessions leaves the others out whole."""
        named: Query = {key: given[key] for key in ("subject", "session") if key in given}
        every, kept = ({visit_of(p) for p in self.index.images(query)} for query in ({}, named))
        return every - kept

    def _candidates(self) -> dict[str, list[Path]]:
        """By subject: the images that could be companions, as far as the filters allow."""
        found: dict[str, list[Path]] = {}
        for datatype, _, suffix in (each.partition("/") for each in self.inputs.companions):
            phases = self.inputs.main if datatype == self.inputs.datatype else ()
            suffixes = {} if suffix == "*" else {"suffix": [suffix, *phases]}
            paths = self.index.images({"datatype": datatype, **suffixes})
            for key, given in self.filters.items():
                concerned = {p for p in paths if key in (suffix_of(p).lower(), datatype)}
                if concerned and key not in map(str.lower, self.inputs.main):
                    allowed = set() if given is None else set(self.index.images(given))
                    paths = [path for path in paths if path in allowed or path not in concerned]
            for path in paths:
                found.setdefault(visit_of(path)[0], []).append(path)
        return found

    def with_issues(
        self, scans: list[ScanFiles], issues: Sequence[validation.Issue]
    ) -> list[ScanFiles]:
        """An error in one subject or visit refuses just that; any other refuses the dataset."""
        first: dict[Visit, InvalidDatasetError] = {}
        own: set[Visit] = set()
        main_datatypes = {self.inputs.channel(name).datatype for name in self.inputs.main}
        for issue in (each for each in issues if each.bears_on(self.inputs.datatypes)):
            subject, session, *_ = [*issue.location.strip("/").split("/"), ""]
            if not subject.startswith("sub-"):
                raise _invalid(issue, self.root)
            visit = (subject, session if session.startswith("ses-") else None)
            if self._is_selected(visit):
                first.setdefault(visit, _invalid(issue, self.root))
                if issue.bears_on(main_datatypes):
                    own.add(visit)
        marked = []
        for scan in scans:
            name = scan.name
            found = first.get((name.subject, name.session)) or first.get((name.subject, None))
            marked.append(replace(scan, problem=scan.problem or found))
        # A subject or a visit whose only image is misnamed must not vanish.
        present = {(s.name.subject, session) for s in scans for session in (s.name.session, None)}
        return marked + [self.refused(v, first[v]) for v in sorted(own - present, key=_base)]


def _base(visit: Visit) -> str:
    return "_".join(filter(None, visit))
