"""Which of a visit's images belong together."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.settings.channels import Channel
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.case_names import entities
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, name_of, with_entities

Found = Mapping[str, list[Path]]
"""Images by channel. An empty list says that the filter file matched none of those present."""

WITHIN_A_RUN = ("echo", "part")
_NATIVE = (None, "orig", "T1w", "anat")


def scans_of(found: Found, inputs: Inputs) -> list[ScanFiles]:
    """A visit's scans. Raises if it is unclear what they are."""
    visit = {name: _in_native_space(paths) for name, paths in found.items()}
    stand_ins = {}
    for name in found:
        absent = inputs.channel(name).stands_in_for
        if absent in inputs.names and absent not in visit:
            stand_ins[absent] = name
            visit[absent] = visit.pop(name)
    visit = {name: visit[name] for name in inputs.names if name in visit}
    main = {name: visit[name] for name in inputs.main if name in visit}
    if not any(main.values()):
        logging.getLogger("bidsgate").debug("no %s matches: %s", " or ".join(inputs.main), found)
        return []
    for name, paths in main.items():
        if not paths:
            # Going on with the other image alone would test the tool on something else.
            raise DataError(
                f"--bids-filter-file matches none of its {name} images; mend the filter, or "
                f'set "{name.lower()}" to null to do without them'
            )
    for name in inputs.required:
        if not _holds(found, inputs.channel(name)):
            raise DataError(
                f"has no {name} ({inputs.channel(name).file_names}), which the tool reads; add it, "
                "choose it with --bids-filter-file, or leave this scan out"
            )
    scans = _runs(visit, inputs) if inputs.per_run else _sets(visit, main, inputs, stand_ins)
    if len({scan.name.base for scan in scans}) < len(scans):
        raise _ambiguous(path for paths in main.values() for path in paths)
    return scans


def _holds(found: Found, channel: Channel) -> bool:
    """A filter file may have chosen the enhanced T1w as the T1w, which then serves as both."""
    in_its_place = found.get(channel.stands_in_for or "", [])
    return bool(found.get(channel.name)) or any(
        channel.has_entities(entities(path.name)) for path in in_its_place
    )


def _in_native_space(paths: list[Path]) -> list[Path]:
    """An image in a template's space is used for want of others."""
    return [path for path in paths if _space(path) is None] or paths


def _space(path: Path) -> str | None:
    space = entities(path.name).get("space")
    return None if space in _NATIVE else space


def _ambiguous(paths: Iterable[Path]) -> DataError:
    names = ", ".join(sorted({path.name for path in paths}))
    return DataError(
        f"which of {names} belong together is ambiguous; choose with --bids-filter-file"
    )


def _sets(
    visit: Found, main: Found, inputs: Inputs, stand_ins: Mapping[str, str]
) -> list[ScanFiles]:
    """One scan, or one for each run or acquisition that has a whole set of images."""
    leads = next(iter(main.values()))
    channels = {name: inputs.channel(stand_ins.get(name, name)) for name in visit}
    partners: dict[str, list[Path]] = {}
    left_out = {}
    for name in visit:
        try:
            partners[name] = _partners(leads, channels[name], name, visit, main)
        except DataError as error:
            if name not in inputs.spare:
                raise
            left_out[name] = str(error)
    # As one T2w beside two runs: each case's copy then takes its own run's name.
    is_shared = any(
        len(set(map(base_of, paths))) < len(leads)
        for name, paths in partners.items()
        if name not in inputs.spare
    )
    scans = []
    for index, lead in enumerate(leads):
        paths = {name: each[index] for name, each in partners.items()}
        bases = {}
        for name, path in paths.items():
            uses = Counter(map(base_of, partners[name]))[base_of(path)]
            base = base_of(lead if is_shared or uses > 1 else path)
            bases[name] = with_entities(base, channels[name], entities(path.name))
        scan_name = name_of(base_of(lead), (), inputs.datatype)
        scan = ScanFiles(scan_name, paths, bases, inputs=inputs, left_out=left_out)
        scans.append(scan.only(paths))
    return scans


def _partners(
    leads: list[Path], channel: Channel, name: str, visit: Found, main: Found
) -> list[Path]:
    """A channel's image for each of the leading images."""
    paths, chosen = visit[name], []
    unclear = _ambiguous(path for each in {*main, name} for path in visit[each])
    for lead in leads:
        fitting = _fitting(lead, channel, paths)
        if len(fitting) > 1:
            raise unclear
        if _space(fitting[0]) != _space(lead):
            raise DataError(
                f"{lead.name}, {fitting[0].name} lie in different spaces; choose with "
                "--bids-filter-file"
            )
        chosen.append(fitting[0])
    if name in main and sorted(chosen) != sorted(paths):
        raise unclear
    return chosen


def _fitting(lead: Path, channel: Channel, paths: list[Path]) -> list[Path]:
    """Those with the lead's entities, or else of its run, or else all."""

    def shared_entities(path: Path) -> dict[str, str]:
        return {k: v for k, v in entities(path.name).items() if k not in channel.entities}

    ours = shared_entities(lead)
    identical = [path for path in paths if entities(path.name) == entities(lead.name)]
    alike = [path for path in paths if shared_entities(path) == ours]
    same_run = [path for path in paths if entities(path.name).get("run") == ours.get("run")]
    return identical or alike or same_run or paths


def _runs(visit: Found, inputs: Inputs) -> list[ScanFiles]:
    """A scan for each run, with its echoes in order."""
    runs: dict[str, dict[str, Path]] = {}
    for name, paths in visit.items():
        # A contrast-enhanced run is used for want of others.
        paths = [path for path in paths if "ce" not in entities(path.name)] or paths
        for path in sorted(paths, key=lambda each: entities(each.name).get("echo", "").zfill(9)):
            echo = entities(path.name).get("echo")
            key = f"echo-{echo}_{name}" if echo else name
            run = runs.setdefault(base_of(path, *WITHIN_A_RUN), {})
            if run.setdefault(key, path) != path:
                raise _ambiguous([path, run[key]])
    return [
        ScanFiles(
            name_of(base, (), inputs.datatype),
            run,
            {key: base_of(path) for key, path in run.items()},
            inputs=inputs,
        )
        for base, run in sorted(runs.items())
    ]
