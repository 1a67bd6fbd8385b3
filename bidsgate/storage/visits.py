"""Which of a visit's images belong together."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.names import base_of, name_of
from bidsgate.storage.patterns import entities

Found = Mapping[str, list[Path]]
"""Images by suffix. An empty list says that the filter file matched none of those present."""

WITHIN_A_RUN = ("echo", "part")
_NATIVE = (None, "orig", "T1w", "anat")


def scans_of(found: Found, inputs: Inputs) -> list[ScanFiles]:
    """A visit's scans. Raises if it is unclear what they are."""
    visit = {suffix: _preferred(paths) for suffix, paths in found.items()}
    main = {suffix: visit[suffix] for suffix in inputs.main if suffix in visit}
    if not any(main.values()):
        logging.getLogger("bidsgate").debug("no %s matches: %s", " or ".join(inputs.main), found)
        return []
    if unmatched := [suffix for suffix, paths in main.items() if not paths]:
        # Going on with the other image alone would test the tool on something else.
        raise DataError(
            f"--bids-filter-file matches none of its {unmatched[0]} images; mend the filter, or "
            f'set "{unmatched[0].lower()}" to null to do without them'
        )
    scans = _runs(visit, inputs) if inputs.per_run else _sets(visit, main, inputs)
    if len({scan.name.base for scan in scans}) < len(scans):
        raise _ambiguous([path for paths in main.values() for path in paths])
    return scans


def _preferred(paths: list[Path]) -> list[Path]:
    """A contrast-enhanced image, or one in a template's space, is used for want of others."""
    paths = [path for path in paths if "ce" not in entities(path.name)] or paths
    return [path for path in paths if _space(path) is None] or paths


def _space(path: Path) -> str | None:
    return None if (space := entities(path.name).get("space")) in _NATIVE else space


def _ambiguous(paths: Sequence[Path]) -> DataError:
    names = ", ".join(sorted({path.name for path in paths}))
    return DataError(
        f"which of {names} belong together is ambiguous; choose with --bids-filter-file"
    )


def _sets(visit: Found, main: Found, inputs: Inputs) -> list[ScanFiles]:
    """One scan, or one for each run or acquisition that has a whole set of images."""
    leads = next(iter(main.values()))
    sets = [{suffix: _partners(lead, paths) for suffix, paths in visit.items()} for lead in leads]
    for suffix, paths in visit.items():
        chosen = [each[suffix] for each in sets]
        unclear = any(len(partners) > 1 for partners in chosen)
        if unclear or (suffix in main and sorted(p for (p,) in chosen) != sorted(paths)):
            raise _ambiguous([path for each in {*main, suffix} for path in visit[each]])
    scans = []
    for lead, each in zip(leads, sets, strict=True):
        chosen_paths = {suffix: partner for suffix, (partner,) in each.items()}
        if len(set(map(_space, chosen_paths.values()))) > 1:
            names = ", ".join(path.name for path in chosen_paths.values())
            raise DataError(f"{names} lie in different spaces; choose with --bids-filter-file")
        bases = {suffix: base_of(path) for suffix, path in chosen_paths.items()}
        name = name_of(base_of(lead), bases.values(), inputs.datatype)
        scans.append(ScanFiles(name, chosen_paths, bases, inputs=inputs))
    if len({base for scan in scans for base in scan.bases.items()}) < len(scans) * len(visit):
        # One T2w beside two runs: each case's copy takes its own run's name.
        scans = [replace(s, bases=dict.fromkeys(s.bases, s.name.base)) for s in scans]
    return scans


def _partners(lead: Path, paths: list[Path]) -> list[Path]:
    ours = entities(lead.name)
    same_run = [path for path in paths if entities(path.name).get("run") == ours.get("run")]
    return [path for path in paths if entities(path.name) == ours] or same_run or paths


def _runs(visit: Found, inputs: Inputs) -> list[ScanFiles]:
    """A scan for each run, with its echoes in order."""
    runs: dict[str, dict[str, Path]] = {}
    for suffix, paths in visit.items():
        for path in sorted(paths, key=lambda each: entities(each.name).get("echo", "").zfill(9)):
            echo = entities(path.name).get("echo")
            run = runs.setdefault(base_of(path, *WITHIN_A_RUN), {})
            if (other := run.setdefault(f"echo-{echo}_{suffix}" if echo else suffix, path)) != path:
                raise _ambiguous([path, other])
    return [
        ScanFiles(
            name_of(base, (), inputs.datatype),
            run,
            {key: base_of(path) for key, path in run.items()},
            inputs=inputs,
        )
        for base, run in sorted(runs.items())
    ]
