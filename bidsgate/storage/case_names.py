"""The case that a file is named after, whether or not its name follows BIDS."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

from bidsgate.results.cases import Name
from bidsgate.storage.images import strip_extension

_ENTITY = re.compile(r"(?:^|[_/])([a-z]+)-([a-zA-Z0-9+]+)")
OTHER_DATATYPES = {"func", "dwi", "fmap", "perf", "pet"}
TEMPLATE_SPACE = re.compile(r"MNI|ICBM|IXI|OASIS|NKI|Talairach|UNCInfant", re.IGNORECASE)
WILDCARD = re.compile(r"(\{[a-z]+\}|\*\*/|\*+)")
# Entities that tell one scan from another, as opposed to one of its derivatives from another.
OF_A_SCAN = ("sub", "ses", "task", "acq", "ce", "rec", "run", "echo", "part", "chunk")
_ROLE = (
    r"seg|segmentation|mask|labels?|lesions?|gt|truth|ref|reference|expert|manual|consensus"
    r"|pred|prediction|predicted|output|result"
)
_SCAN = r"t1w?|t1ce?|t1n|t2[wf]?|flair|pdw?"
SCAN = rf"(?:^|[-_. ])(?:{_SCAN})$"
_ROLES = rf"^((?:{_ROLE})[-_. ])+|((?:^|[-_. ])(?:{_ROLE}))+$"
# nnU-Net numbers its inputs' channels. MONAI names an output after its input, and adds a word.
_APPENDED = rf"[-_. /](?:{_ROLE}|{_SCAN}|000\d|trans|out|restored|probs?|images?|img|vol)$"


def entities(name: str) -> dict[str, str]:
    """The BIDS entities in a name or a relative path; the last of a key counts."""
    found = dict(_ENTITY.findall(name))
    if "run" in found and found["run"].isdecimal():
        found["run"] = found["run"].lstrip("0") or "0"
    return found


def case_of(relative: str, matched: dict[str, str]) -> Name:
    """From a file's path below the pattern's folder, and what the pattern's wildcards matched."""
    found = entities(relative)
    labels = {key: f"{key}-{found[key]}" for key in OF_A_SCAN if key in found}
    if "sub" in entities(matched.get("subject", "")):
        labels["sub"] = matched["subject"]
    given = [matched[key] for key in ("subject", "session") if key in matched]
    base = matched.get("base") or "_".join(labels.values() if "sub" in found else given)
    base = base or plain_name(relative)
    stars = "_".join(text for key, text in matched.items() if key.startswith("star") and text)
    others = [f"*{stars}"] if stars and not given and "base" not in matched else []
    if TEMPLATE_SPACE.match(found.get("space", "")):
        others.append(f"{base}_space-{found['space']}")
    folder = Path(relative).parent.name
    return Name(
        subject=matched.get("subject") or labels.get("sub", base),
        session=matched.get("session") or labels.get("ses"),
        base=base,
        other_bases=tuple(others),
        datatype=folder if folder in OTHER_DATATYPES else "anat",
    )


@cache
def expression_of(pattern: str) -> re.Pattern[str]:
    """The pattern as a regular expression with a named group for each wildcard."""
    usual = {"subject": "sub-[A-Za-z0-9+]+|", "session": "ses-[A-Za-z0-9+]+|"}
    parts, seen = [], set()
    for index, part in enumerate(WILDCARD.split(os.path.normpath(pattern))):
        name = part.strip("{}")
        if not index % 2:
            parts.append(re.escape(part))
        elif "*" in part:
            parts.append(f"(?P<star{index}>{'(?:.*/)?' if '/' in part else '[^/]*'})")
        elif name in seen:
            parts.append(f"(?P={name})")
        else:
            parts.append(f"(?P<{name}>{usual.get(name, '')}[^/]+?)")
            seen.add(name)
    return re.compile("".join(parts), re.DOTALL)


def plain_name(relative: str) -> str:
    """A path less the words that only say what it holds. A folder that its file repeats goes."""
    *folders, name = relative.split("/")
    stem = strip_extension(name) or name
    bare = re.sub(_ROLES, "", re.sub(SCAN, "", stem, flags=re.I), flags=re.I)
    parts = [
        folder
        for folder in folders
        if not (bare and (stem.startswith(folder) or bare.startswith(folder)))
    ]
    return "/".join(filter(None, [*parts, bare])) or stem


def shortened_names(name: str) -> list[str]:
    """What else a file of this name may belong to.

    >>> shortened_names("case_1_0000_trans")
    ['case_1_0000', 'case_1']
    """
    names: list[str] = []
    while True:
        shorter = re.sub(_APPENDED, "", name, flags=re.I)
        if shorter in (name, ""):
            return names
        names.append(shorter)
        name = shorter
