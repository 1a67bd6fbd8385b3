"""Finding one file for each scan, from a pattern or in a folder."""

from __future__ import annotations

import difflib
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bidsgate.errors import DataError, MissingInputError, UsageError
from bidsgate.results.cases import Name
from bidsgate.settings.base import flag
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.datasets import DESCRIPTION, holds_truth
from bidsgate.storage.images import strip_extension
from bidsgate.storage.segmentations import read_segmentation

PLACEHOLDERS = ("subject", "session", "base")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_ENTITY = re.compile(r"(?:^|[_/])([a-z]+)-([a-zA-Z0-9+]+)")
_NOT_OUTPUT = ("sourcedata", "code")
_BIDS_FOLDER = re.compile(r"(sub|ses)-.+|anat")
_OTHER_DATATYPES = {"func", "dwi", "fmap", "perf", "pet"}
_TEMPLATE_SPACE = re.compile(r"MNI|ICBM|IXI|OASIS|NKI|Talairach|UNCInfant", re.IGNORECASE)

# What a file of each kind is usually called, for folders that hold several kinds.
_LESION = r"label-(l|lesions?|wmh)_|desc-(lesions?|wmh)_"
_USUAL = {
    "mask": (r"(desc|label)-brain_mask",),
    "wm_mask": (r"(desc|label)-wm_",),
    "dseg": (r"_dseg$",),
    "regions": (r"_dseg$",),
    "region": (r"_dseg$",),
    "place_in": (),
}
# Where a scan's own mask is absent, one of another kind would be used without complaint.
_BRAIN, _TISSUE = r"(desc|label)-brain_mask", r"(desc|label)-(gm|csf)_"
_NEVER = {
    "mask": rf"{_LESION}|{_TISSUE}|(desc|label)-wm_",
    "wm_mask": rf"{_LESION}|{_TISSUE}|{_BRAIN}",
    "lesion_mask": rf"{_BRAIN}|{_TISSUE}|(desc|label)-wm_",
}
SCAN = r"(?:^|[-_. ])(?:t1w?|t1ce?|t1n|t2[wf]?|flair|pdw?)$"

_LESIONS = r"label-l_|lesion|(?<![a-z])(wmh|p?les|lst)(?![a-z])"
_BRAIN_MASK = r"brain[-_]?mask|(desc|label)-brain|[-_]bet[-_]mask"
_SOFT = r"prob|posterior|logit|(?<![a-z])(pve|soft|ples)(?![a-z])"


def _obvious(reading: PredictionSettings) -> tuple[str, ...]:
    """What narrows a tool's files down, in turn. One that would leave none is passed over."""

    def without(expression: str) -> str:
        return rf"^(?!.*({expression}))"

    graded = without(_SOFT) if reading.threshold is None else _SOFT
    if reading.tool_kind == "structure":
        return without(_LESIONS), graded, "mask|seg|label|bin", "mask"
    if reading.tool_kind == "labels":
        return graded, without(_BRAIN_MASK), "seg|label|parc", "dseg$"
    return _LESIONS, without(_BRAIN_MASK), without("uncertain"), graded, "mask|seg|label|bin"


def entities(name: str) -> dict[str, str]:
    """The BIDS entities in a name or a relative path; the last of a key counts."""
    found = dict(_ENTITY.findall(name))
    if "run" in found and found["run"].isdecimal():
        found["run"] = found["run"].lstrip("0") or "0"
    return found


def _is_truth(folder: Path, asked_for: Path) -> bool:
    """Whether it is a subject's folder in a truth dataset that lies below the one asked for.

    Beside a tool's output in a derivatives folder, the truth would pass for a perfect prediction.
    """
    root = folder.parent
    return folder.name.startswith("sub-") and asked_for in root.parents and holds_truth(root)


def images_below(folder: Path) -> Iterator[Path]:
    """Every image in a folder and below it, in order, leaving out hidden ones and our truth."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_OUTPUT)
            and not (DESCRIPTION in names and _is_truth(Path(parent, name), folder))
            # Workflow managers link subjects into place. Other links, as `latest`, repeat files.
            and (_BIDS_FOLDER.fullmatch(name) or not Path(parent, name).is_symlink())
        )
        for name in sorted(names):
            if not name.startswith(".") and strip_extension(name) is not None:
                yield Path(parent, name)


def choose(
    candidates: list[Path], option: str, wanted: str, reading: PredictionSettings | None = None
) -> Path:
    """The one image of the kind that an option takes; if that is unclear, they are named."""

    def named(expression: str, paths: list[Path]) -> list[Path]:
        return [p for p in paths if re.search(expression, (strip_extension(p.name) or "").lower())]

    scans = named(SCAN, candidates)
    left = [path for path in candidates if path not in scans]
    # Some tools name their output as its scan was named, so there the voxels decide.
    # Among the scans of a dataset, one that was scaled to 1 would pass for probabilities.
    taken = ("mask", "labels", *["probabilities"] * (option == "pred"))
    left = left or [p for p in scans if read_segmentation(p).content in taken]
    if not left:
        raise MissingInputError(
            f"no {flag(option)} for {wanted}: {scans[0]} is a scan, not a mask; check that the "
            "mask was written, or give a pattern that names it"
        )
    usual = _obvious(reading or PredictionSettings()) if option == "pred" else (_LESION,)
    for expression in _USUAL.get(option, usual):
        left = named(expression, left) or left
    if len(left) > 1:
        listed = ", ".join(map(str, left[:6])) + (", …" if len(left) > 6 else "")
        remedy = ", or --tool-output for a tool that bidsgate runs" if option == "pred" else ""
        raise DataError(
            f"{len(left)} files could be the {flag(option)} of {wanted}: {listed}; "
            f"give a pattern that names one{remedy}"
        )
    return left[0]


def image_in(
    path: Path, option: str, wanted: str, reading: PredictionSettings | None = None
) -> Path:
    """The path itself or, if it is a folder, the one image in it that the option takes."""
    if not path.is_dir():
        return path
    if candidates := list(images_below(path)):
        return choose(candidates, option, wanted, reading)
    raise MissingInputError(f"no {flag(option)} for {wanted}: {path} holds no image")


def pick_output(path: Path, reading: PredictionSettings, wanted: str) -> Path:
    """A tool's file or, of a folder of them, the obvious one for its kind (lesions, if unknown)."""
    return image_in(path, "pred", wanted, reading)


@dataclass(frozen=True)
class Pattern:
    """A path with `{subject}`, `{session}`, `{base}` and `*`; or a folder, or a plain file."""

    text: str
    option: str
    reading: PredictionSettings | None = None

    def __post_init__(self) -> None:
        if "\0" in self.text:
            raise UsageError(f"{flag(self.option)} holds a NUL character; remove it")
        if os.path.lexists(self.text):
            return
        for name in _PLACEHOLDER.findall(self.text):
            if name not in PLACEHOLDERS:
                known = ", ".join(f"{{{each}}}" for each in PLACEHOLDERS)
                raise UsageError(f"{flag(self.option)} has {{{name}}}; patterns know {known}")
        if set("{}") & set(_PLACEHOLDER.sub("", self.text)):
            raise UsageError(f"{flag(self.option)} has an unpaired brace: {self.text}")

    @cached_property
    def is_folder(self) -> bool:
        return os.path.isdir(self.text)  # noqa: PTH112 (Path.is_dir raises on over-long names)

    def find(self, name: Name) -> Path:
        """The file (or, from a pattern, the folder) for one scan or case."""
        if self.is_folder:
            return self._in_folder(Path(self.text), name)
        path = self.filled(name)
        if os.path.lexists(path):
            return Path(path)
        if matches := self._own(path, name):
            return choose(matches, self.option, name.base, self.reading)
        raise MissingInputError(
            f"no {flag(self.option)} for {name.base}: {path} does not exist{_near_match(path)}"
        )

    def all_files(self) -> list[Path]:
        """Every image that matches, whatever the scan."""
        found = images_below(Path(self.text)) if self.is_folder else None
        if files := list(found or _glob(_PLACEHOLDER.sub("*", self.text))):
            return files
        raise MissingInputError(f"{flag(self.option)}: no image matches {self.text}")

    def filled(self, name: Name) -> str:
        """The pattern with one scan's names in it."""
        if os.path.lexists(self.text):
            return self.text
        # Without visits, {session} goes together with the separator that it would have needed.
        text = (
            self.text if name.session else re.sub(r"_\{session\}|\{session\}[_/]?", "", self.text)
        )
        return _PLACEHOLDER.sub(lambda match: getattr(name, match[1]), text)

    def _own(self, filled: str, name: Name) -> list[Path]:
        """What the stars match, less sidecars, truth, and others' files (sub-10's for `sub-1*`)."""
        matches, spelled_out = _glob(filled), entities(self.text)
        sidecars = {path.parent / f"{strip_extension(path.name)}.json" for path in matches}
        fixed = Path(filled.partition("*")[0] + "*").parent
        return [
            path
            for path in matches
            if path not in sidecars
            and not any(_is_truth(folder, fixed) for folder in path.parents)
            and _bases_of(dict(entities(path.as_posix()).items() - spelled_out.items()), name)
        ]

    @cached_property
    def _by_subject(self) -> dict[str, list[tuple[Path, dict[str, str]]]]:
        return self._index(Path(self.text))

    def _index(self, below: Path) -> dict[str, list[tuple[Path, dict[str, str]]]]:
        index: dict[str, list[tuple[Path, dict[str, str]]]] = {}
        for path in images_below(below):
            found = entities(path.relative_to(self.text).as_posix())
            index.setdefault(found.get("sub", ""), []).append((path, found))
        return index

    def _in_folder(self, folder: Path, name: Name) -> Path:
        wanted = entities(name.base)
        own = folder / name.subject  # spares a walk through every other subject
        index = self._index(own) if own.is_dir() else self._by_subject
        never = _NEVER.get(self.option)
        same_visit = [
            (path, found)
            for path, found in index.get(wanted.get("sub", ""), [])
            if found.get("ses") == wanted.get("ses")
            and not (never and re.search(never, path.name.lower()))
            # fMRIPrep also writes each mask in a template's space, and for each BOLD run.
            and ("space" in wanted or not _TEMPLATE_SPACE.match(found.get("space", "")))
            and path.parent.name not in _OTHER_DATATYPES
        ]
        for base in (name.base, *name.other_bases):
            if fitting := [path for path, found in same_visit if base in _bases_of(found, name)]:
                return choose(fitting, self.option, name.base, self.reading)
        raise MissingInputError(
            f"no {flag(self.option)} for {name.base}: no image in {folder} has its entities; "
            "name the files after the scan, or give a pattern"
        )


def _bases_of(found: dict[str, str], name: Name) -> list[str]:
    """Those of a scan's base names that a file's entities do not contradict.

    A mask may be named after the FLAIR, whose acq- or run- need not be the T1w's.
    """
    return [
        base
        for base in (name.base, *name.other_bases)
        if all(found.get(key, value) == value for key, value in entities(base).items())
    ]


def _glob(path: str) -> list[Path]:
    if "*" not in path:
        return []
    escaped = "*".join(map(glob.escape, path.split("*")))
    return sorted(map(Path, glob.glob(escaped, recursive=True)))  # noqa: PTH207 (may be absolute)


def _near_match(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        present = {entry.lower(): entry for entry in os.listdir(folder or ".")}  # noqa: PTH208
    except OSError:
        present = {}
    subject = entities(name).get("sub", "").lower()
    same = [entry for entry in present if entities(entry).get("sub", subject) == subject]
    near = difflib.get_close_matches(name.lower(), same if subject else present, n=1, cutoff=0.7)
    return f"; is it {present[near[0]]}?" if near else "; check the pattern"
