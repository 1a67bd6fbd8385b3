"""The one set of channels that a run's experiments and its tool share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bidsgate.errors import UnreadLesionsError
from bidsgate.settings.channels import CHANNELS, DIFFUSION, STRUCTURAL, WITH_ANATOMY, Channel
from bidsgate.settings.inputs import ANATOMICAL, Inputs
from bidsgate.storage.selection import has_images

T = TypeVar("T")


@dataclass(frozen=True)
class ImagesRead:
    """What is known of the images that the tool under test reads."""

    channels: tuple[Channel, ...] = ()
    required: tuple[str, ...] = ()
    """The names of those that it cannot do without."""
    any_image: bool = False
    """Whether it also reads the image that carries the truth, whichever that is."""
    complete: bool = False
    """Whether it reads no others. A BIDS App, or a tool that the user runs, may read any."""


def require_structural(read: ImagesRead, painting: Sequence[str]) -> None:
    """Refuse the experiments that paint lesions, for a tool that would see only guesses of them."""
    are_all_named = read.complete and read.channels and not read.any_image
    if painting and are_all_named and not any(each.is_structural for each in read.channels):
        names = " and the ".join(each.name for each in read.channels)
        raise UnreadLesionsError(
            f"the tool reads only the {names}, where the contrast of a painted lesion is a guess, "
            f"so {' and '.join(painting)} cannot score it; if it reads a FLAIR, T1w, T2w or PDw "
            "too, name that in --cmd or --channels"
        )


def resolve(declared: Iterable[Inputs], read: ImagesRead, dataset: Path) -> list[Inputs]:
    """One channel set for each kind of scan among the experiments' inputs."""
    by_kind: dict[tuple[str, bool], list[Inputs]] = {}
    for inputs in declared:
        by_kind.setdefault(inputs.kind, []).append(inputs)
    resolved = []
    for kind, own in by_kind.items():
        inputs = _union(own)
        if kind == ANATOMICAL.kind:
            if not all(each.main for each in own):
                inputs = replace(inputs, main=_joined(inputs.main, _main_for(read, dataset)))
            inputs = _for_tool(inputs, read)
        resolved.append(inputs)
    return resolved


def _union(declared: Sequence[Inputs]) -> Inputs:
    return replace(
        declared[0],
        main=_joined(*(each.main for each in declared)),
        others=_joined(*(each.others for each in declared)),
        spare=_joined(*(each.spare for each in declared)),
        required=_joined(*(each.required for each in declared)),
        declared=_joined(*(each.declared for each in declared)),
        companions=_joined(*(each.companions for each in declared)),
    )


def _main_for(read: ImagesRead, dataset: Path) -> tuple[str, ...]:
    """What makes a visit a scan, for an experiment that works on any images."""
    names = [channel.name for channel in read.channels]
    if any((channel.stands_in_for or channel.name) in WITH_ANATOMY for channel in read.channels):
        return (*WITH_ANATOMY, *(name for name in DIFFUSION if name in names))
    if names and not read.any_image:
        return tuple(names)
    if has_images(dataset, [CHANNELS[name] for name in WITH_ANATOMY]):
        return WITH_ANATOMY
    if has_images(dataset, [CHANNELS[name] for name in DIFFUSION]):
        return DIFFUSION
    return WITH_ANATOMY


def _for_tool(inputs: Inputs, read: ImagesRead) -> Inputs:
    named = [channel.name for channel in read.channels]
    others, spare = _joined(inputs.others, named), inputs.spare
    if read.complete:
        # A tool's related images come along, so that a release which reads one more or one less of
        # them still gets the same cases, and can be compared.
        related: tuple[str, ...] = ()
        if set(inputs.main) & set(WITH_ANATOMY):
            related += STRUCTURAL
        if {*inputs.main, *named} & set(DIFFUSION):
            related += DIFFUSION
        of_plug_ins = [name for name in inputs.others if name not in ANATOMICAL.others]
        others = _joined(of_plug_ins, named)
        spare = tuple(name for name in inputs.names if name in related or name not in CHANNELS)
    # In one order whoever asked for them, since a scan is named after its first main channel.
    main = tuple(sorted(inputs.main, key=_place))
    added = [channel for channel in read.channels if CHANNELS.get(channel.name) != channel]
    return replace(
        inputs,
        main=main,
        others=tuple(name for name in others if name not in main),
        spare=tuple(name for name in spare if name not in (*main, *others)),
        required=_joined(inputs.required, read.required),
        declared=_joined(added, inputs.declared),
    )


def _place(name: str) -> int:
    return [*CHANNELS, name].index(name)


def _joined(*lists: Iterable[T]) -> tuple[T, ...]:
    """Their items in order, each once."""
    return tuple(dict.fromkeys(item for each in lists for item in each))
