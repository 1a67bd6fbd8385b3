"""BIDS file names, taken apart and put together."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from bidsgate.results.cases import Name

# A derivative's entities, which raw data such as the cases may not have.
_DERIVED = ("space", "cohort", "res", "den", "desc")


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


def name_of(base: str, all_bases: Iterable[str] = (), datatype: str = "anat") -> Name:
    subject, *rest = base.split("_")
    session = rest[0] if rest and rest[0].startswith("ses-") else None
    others = tuple(sorted(set(all_bases) - {base}))
    return Name(subject=subject, session=session, base=base, other_bases=others, datatype=datatype)
