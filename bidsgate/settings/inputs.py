"""Which of a dataset's files make one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bidsgate.settings.channels import CHANNELS, WITH_ANATOMY, Channel, channel_named


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A set of channels, by name. Each experiment declares one, and a run resolves them into one.

    A name that is neither built in nor `declared` is a BIDS suffix of `datatype`.
    """

    datatype: str
    """The folder of a scan's truth. It is `anat` for 3D images, wherever they lie themselves."""
    main: tuple[str, ...]
    """A scan has at least one of these, and is named after the first that it has.

    An experiment that names none works on whatever images the tool reads.
    """
    others: tuple[str, ...] = ()
    """Further images of the visit, which get the change too."""
    spare: tuple[str, ...] = ()
    """As `others`, but one that cannot be used is left out, and the scan is not refused."""
    required: tuple[str, ...] = ()
    """Those without which a scan is refused."""
    declared: tuple[Channel, ...] = ()
    """Channels that are not built in."""
    per_run: bool = False
    """Whether each run is a scan with all its echoes, instead of one image of each channel."""
    companions: tuple[str, ...] = ()
    """Files that go with every case as they are, as `anat/T1w` or `fmap/*`."""
    placeholders: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """For `--cmd`, besides the channels' own: each stands for the first of these files."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.main, *self.others, *self.spare)))

    def channel(self, name: str) -> Channel:
        """That of an image's key, which for one of several echoes is as `echo-1_bold`."""
        return channel_named(name.rpartition("_")[2], self.declared, self.datatype)

    @property
    def datatypes(self) -> set[str]:
        """Those of the files without which a scan may be refused."""
        needed = {self.channel(name).datatype for name in (*self.main, *self.others)}
        return needed | {each.partition("/")[0] for each in self.companions}

    @property
    def kind(self) -> tuple[str, bool]:
        """Experiments whose inputs are of one kind share their scans."""
        return self.datatype, self.per_run


ANATOMICAL = Inputs(
    datatype="anat",
    main=WITH_ANATOMY,
    others=("T2w", "PDw"),
    spare=tuple(name for name in CHANNELS if name not in (*WITH_ANATOMY, "T2w", "PDw")),
)
"""For an experiment that needs the anatomy, and so a T1w or a FLAIR."""

ANY_IMAGES = replace(ANATOMICAL, main=())
"""For an experiment that works on any 3D images."""
