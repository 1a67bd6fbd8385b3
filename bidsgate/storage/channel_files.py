"""Each channel's files in a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import nibabel as nib

from bidsgate.settings.channels import CHANNELS, Channel
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.case_names import entities
from bidsgate.storage.images import UNREADABLE
from bidsgate.storage.index import Index, Query, visit_of

Filters = Mapping[str, Query | None]
_DAMAGED: tuple[type[Exception], ...] = (*UNREADABLE, nib.filebasedimages.ImageFileError)


def filter_keys(channel: Channel) -> list[str]:
    """What a filter file may call a channel."""
    return [channel.name.lower(), *filter(None, [channel.placeholder])]


def filter_of(channel: Channel, filters: Filters) -> Query | None:
    """A channel's entities in a filter file; `None` if that leaves it out."""
    return next((filters[key] for key in filter_keys(channel) if key in filters), {})


def files_by_channel(index: Index, inputs: Inputs, filters: Filters) -> dict[str, list[Path]]:
    """No file belongs to two channels.

    A channel that a filter describes has the first pick, and then one that its entities tell apart,
    as the enhanced T1w from the plain one. These pick also where the run does not take them.
    """
    channels = [inputs.channel(name) for name in inputs.names]
    suffixes = {channel.suffix for channel in channels}
    channels += [
        each
        for each in CHANNELS.values()
        if each.entities and each.suffix in suffixes and each.name not in inputs.names
    ]
    channels.sort(key=lambda each: (not filter_of(each, filters), not each.entities))
    found: dict[str, list[Path]] = {}
    taken: set[Path] = set()
    for channel in channels:
        given = filter_of(channel, filters)
        paths = [path for path in _matching(index, channel, given or {}) if path not in taken]
        paths = _plain_first(paths, channel)
        taken.update(paths)
        found[channel.name] = [] if given is None else paths
        # An image that nobody asked for must not take the place of one that the filter leaves out.
        is_unasked = channel.name in inputs.spare and not given
        other = channel.stands_in_for
        if other and is_unasked and filter_of(inputs.channel(other), filters) is None:
            found[channel.name] = []
    return {name: found[name] for name in inputs.names}


def _matching(index: Index, channel: Channel, given: Query) -> list[Path]:
    paths = index.images({"datatype": channel.datatype, "suffix": channel.suffix} | given)
    if not given:
        paths = [path for path in paths if channel.has_entities(entities(path.name))]
    if channel.other_suffixes and "suffix" not in given:
        with_bids_name = set(map(visit_of, paths))
        for path in index.images({"suffix": list(channel.other_suffixes)} | given):
            if visit_of(path) not in with_bids_name and not _is_series(path):
                paths.append(path)
    if "part" in given:
        return paths
    return [path for path in paths if entities(path.name).get("part", "mag") == "mag"]


def _plain_first(paths: list[Path], channel: Channel) -> list[Path]:
    """An enhanced image that is no channel of its own is used for want of a plain one."""
    if channel.entities or channel.datatype != "anat":
        return paths
    with_plain = {visit_of(path) for path in paths if "ce" not in entities(path.name)}
    return [p for p in paths if "ce" not in entities(p.name) or visit_of(p) not in with_plain]


def _is_series(path: Path) -> bool:
    try:
        shape = nib.load(path).shape  # type: ignore[attr-defined]
    except _DAMAGED:
        return False  # the reason is given when it is read
    return any(size > 1 for size in shape[3:])
