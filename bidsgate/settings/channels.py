"""Channels: the kinds of image that a scan can hold, and the part that each plays in it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

ANY_LABEL = "*"


@dataclass(frozen=True, kw_only=True)
class Channel:
    """One kind of image: how BIDS names it, how a command asks for it, and what it shows."""

    name: str
    """Its key in scans and manifests. In lower case, it is its key in a filter file."""
    datatype: str
    suffix: str
    entities: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Those that tell it from other images of its suffix. The label `*` matches any."""
    placeholder: str | None = None
    """Its name in `--cmd` and `--channels`."""
    other_suffixes: tuple[str, ...] = ()
    """Those that it has outside BIDS. Such a file is taken only if it is 3D."""
    quantitative: bool = False
    """Whether its values are in physical units, which no gain and no coil changes."""
    like: str | None = None
    """The channel whose contrast it has, if that is another."""
    stands_in_for: str | None = None
    """The channel whose place and name it takes in a visit that lacks that one."""

    def has_entities(self, entities: Mapping[str, str]) -> bool:
        """Whether a file's entities include this channel's."""
        return all(
            key in entities and label.lower() in (ANY_LABEL, entities[key].lower())
            for key, label in self.entities.items()
        )

    @property
    def is_structural(self) -> bool:
        """Whether its contrast is one of those on which white-matter lesions are outlined."""
        return (self.like or self.name) in STRUCTURAL

    @property
    def file_names(self) -> str:
        """For messages, as `anat/*_ce-*_T1w`."""
        entities = "".join(f"_{key}-{label}" for key, label in self.entities.items())
        names = [f"{self.datatype}/*{entities}_{self.suffix}"]
        names += [f"a 3D *_{each}" for each in self.other_suffixes]
        return " or ".join(names)


_BUILT_IN = (
    Channel(name="T1w", datatype="anat", suffix="T1w", placeholder="t1"),
    Channel(name="FLAIR", datatype="anat", suffix="FLAIR", placeholder="flair"),
    Channel(name="T2w", datatype="anat", suffix="T2w", placeholder="t2"),
    Channel(name="PDw", datatype="anat", suffix="PDw", placeholder="pd"),
    Channel(
        name="T1c",
        datatype="anat",
        suffix="T1w",
        entities={"ce": ANY_LABEL},
        placeholder="t1c",
        like="T1w",
        stands_in_for="T1w",
    ),
    Channel(
        name="trace", datatype="dwi", suffix="trace", placeholder="trace", other_suffixes=("dwi",)
    ),
    Channel(
        name="ADC",
        datatype="dwi",
        suffix="ADC",
        placeholder="adc",
        other_suffixes=("adc",),
        quantitative=True,
    ),
    # BIDS has no suffix for it, so it is told from a plain T2*w by `acq-swi`.
    Channel(
        name="swi",
        datatype="anat",
        suffix="T2starw",
        entities={"acq": "swi"},
        placeholder="swi",
        other_suffixes=("swi",),
    ),
    Channel(name="T2starw", datatype="anat", suffix="T2starw", placeholder="t2star"),
)
CHANNELS = {channel.name: channel for channel in _BUILT_IN}

STRUCTURAL = ("T1w", "FLAIR", "T2w", "PDw", "T1c")
DIFFUSION = ("trace", "ADC")
WITH_ANATOMY: tuple[str, ...] = ("T1w", "FLAIR")
"""The channels that anatomy can be estimated from, the better one first."""
MAY_BE_EMPTY = ("t1", "flair", "t2", "pd")
"""Placeholders that are empty for a scan without that image. One that lacks another is refused."""
_WITH_TRUTH = ("FLAIR", "T1w", "trace")


def channel_named(name: str, declared: Sequence[Channel] = (), datatype: str = "anat") -> Channel:
    """A declared or a built-in channel. Any other name is taken as a BIDS suffix."""
    for channel in (*declared, *_BUILT_IN):
        if channel.name == name:
            return channel
    return Channel(name=name, datatype=datatype, suffix=name)


def truth_channel(names: Collection[str]) -> str:
    """Which of a scan's channels carries the truth: the one on which lesions are usually drawn."""
    return next(name for name in (*_WITH_TRUTH, *names) if name in names)


def anatomy_channel(names: Collection[str]) -> str:
    """Which of a scan's channels shows its anatomy best."""
    return next(name for name in (*WITH_ANATOMY, truth_channel(names)) if name in names)
