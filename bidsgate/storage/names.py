"""BIDS file names, taken apart and put together."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from bidsgate.results.cases import Name
from bidsgate.settings.channels import ANY_LABEL, Channel

# A derivative's entities, which raw data such as the cases may not have.
_DERIVED = ("space", "cohort", "res", "den", "desc")
_ORDER = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run", "echo", "flip", "inv", "mt")


def suffix_of(path: Path) -> str:
    return path.name.rpartition("_")[2].partition(".")[0]


def base_of(path: Path, *left_out: str) -> str:
    """A file's name less its suffix, a derivative's entities, and these.

    >>> base_of(Path("sub-1_echo-2_space-T1w_desc-preproc_bold.nii.gz"), "echo")
    'sub-1'
    """
    return without(path.name.rpartition("_")[0], *left_out)


def without(base: str, *left_out: str) -> str:
    return re.sub(rf"_({'|'.join((*_DERIVED, *left_out))})-[^_]+", "", base)


def with_entities(base: str, channel: Channel, own: Mapping[str, str]) -> str:
    """A base name with the entities that tell a channel apart, in the order that BIDS wants.

    `own` are those of the source's file, whose labels are kept where they do.
    """
    found = dict(part.partition("-")[::2] for part in base.split("_"))
    if channel.has_entities(found):
        return base
    for key, label in channel.entities.items():
        found[key] = own.get(key, "yes") if label == ANY_LABEL else label
    keys = [key for key in _ORDER if key in found] + [key for key in found if key not in _ORDER]
    return "_".join(f"{key}-{found[key]}" for key in keys)


def name_of(base: str, all_bases: Iterable[str] = (), datatype: str = "anat") -> Name:
    subject, *rest = base.split("_")
    session = rest[0] if rest and rest[0].startswith("ses-") else None
    others = tuple(sorted(set(all_bases) - {base}))
    return Name(subject=subject, session=session, base=base, other_bases=others, datatype=datatype)
