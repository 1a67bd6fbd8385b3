"""Which of a dataset's files make one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The files that an experiment needs, by their BIDS datatype and suffixes."""

    datatype: str
    main: tuple[str, ...]
    """A scan has at least one of these, and is named after the first that it has."""
    others: tuple[str, ...] = ()
    """Further images of the visit, which get the change too."""
    per_run: bool = False
    """Whether each run is a scan with all its echoes, instead of one image of each suffix."""
    companions: tuple[str, ...] = ()
    """Files that go with every case as they are, as `anat/T1w` or `fmap/*`."""
    placeholders: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """For `--cmd`: each stands for the case's first file with one of these suffixes."""

    @property
    def datatypes(self) -> set[str]:
        return {self.datatype, *(each.partition("/")[0] for each in self.companions)}


ANATOMICAL = Inputs(
    datatype="anat",
    main=("T1w", "FLAIR"),
    others=("T2w", "PDw"),
    placeholders={
        "t1": ("T1w",),
        "flair": ("FLAIR",),
        "t2": ("T2w",),
        "pd": ("PDw",),
        "image": ("FLAIR", "T1w"),
    },
)
