"""Finding one file for each scan, from a pattern or in a folder."""

from __future__ import annotations

import difflib
import glob
import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from bidsgate.errors import MissingInputError, NeedsOptionError, UsageError
from bidsgate.results.cases import Name
from bidsgate.settings.base import flag
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.case_names import (
    OTHER_DATATYPES,
    SCAN,
    TEMPLATE_SPACE,
    WILDCARD,
    case_of,
    expression_of,
    looser_names,
    numbered,
    plain_name,
)
from bidsgate.storage.case_names import entities as entities
from bidsgate.storage.datasets import DESCRIPTION, holds_truth
from bidsgate.storage.images import strip_extension
from bidsgate.storage.segmentations import read_segmentation

PLACEHOLDERS = ("subject", "session", "base")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_NEAR_MATCHES = 20  # unpaired names tried for each miss, so that many misses stay quick
_NOT_OUTPUT = ("sourcedata", "code")
_BIDS_FOLDER = re.compile(r"(sub|ses)-.+|anat")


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
_LESIONS = r"label-l_|lesion|(?<![a-z])(wmh|p?les|lst)(?![a-z])"
_BRAIN_MASK = r"brain[-_]?mask|(desc|label)-brain|[-_]bet[-_]mask"
_ANATOMY = rf"^(?!.*({_LESIONS})).*(brain|(?<![a-z])(bet|gm|wm|csf))[-_]?(mask|probseg)$"
_SEGMENTED = r"mask|seg|label|bin|pred|result|output"
_BY_HAND = r"truth|manual|expert|consensus|(?<![a-z])(gt|ref|reference)(?![a-z])"
_SOFT = r"prob|posterior|logit|(?<![a-z])(pve|soft|ples)(?![a-z])"


def _obvious(reading: PredictionSettings) -> tuple[str, ...]:
    """What narrows a tool's files down, in turn. One that would leave none is passed over."""

    def without(expression: str) -> str:
        return rf"^(?!.*({expression}))"

    graded = without(_SOFT) if reading.threshold is None else _SOFT
    if reading.tool_kind == "structure":
        return without(_LESIONS), graded, _SEGMENTED, "mask"
    if reading.tool_kind == "labels":
        return graded, without(_BRAIN_MASK), "seg|label|parc", "dseg$"
    return _LESIONS, without(f"{_BRAIN_MASK}|uncertain"), graded, _SEGMENTED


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


def is_table(output: Path) -> bool:
    """Whether a tool's output is text, or a folder without any image."""
    if output.is_dir():
        return not any(images_below(output))
    return not strip_extension(output.name)


def choose(
    candidates: list[Path], option: str, wanted: str, reading: PredictionSettings | None = None
) -> Path:
    """The one image of the kind that an option takes; if that is unclear, they are named."""

    # A case's own name, as sub-01xlesions, says nothing of what a file holds.
    own = [re.escape(label) for key, label in entities(wanted).items() if key in ("sub", "ses")]
    labels = re.compile(rf"(?<![^\W_])({'|'.join(own)})(?![^\W_])")

    def named(expression: str, paths: list[Path]) -> list[Path]:
        stems = (labels.sub("", strip_extension(path.name) or "").lower() for path in paths)
        return [p for p, stem in zip(paths, stems, strict=True) if re.search(expression, stem)]

    scans = named(SCAN, candidates)
    if option == "image":  # any scan will do, and lesions show best on a FLAIR
        return (named("flair|t2f", scans) or scans or candidates)[0]
    left = [path for path in candidates if path not in scans or option == "extra_input"]
    # Some tools name their output as its scan was named, so there the voxels decide.
    # Among the scans of a dataset, one that was scaled to 1 would pass for probabilities.
    taken = ("mask", "labels", *["probabilities"] * (option == "pred"))
    left = left or [p for p in scans if read_segmentation(p).content in taken]
    if not left:
        raise MissingInputError(
            f"no {flag(option)} for {wanted}: {scans[0]} is a scan, not a mask; check that the "
            "mask was written, or give a pattern that names it"
        )
    usual: tuple[str, ...] = (_LESION,)
    if option == "pred":  # a reference beside the output would pass for a perfect one
        usual = (rf"^(?!.*({_BY_HAND}))", *_obvious(reading or PredictionSettings()))
    for expression in _USUAL.get(option, usual):
        left = named(expression, left) or left
    if len(left) > 1:
        listed = ", ".join(map(str, left[:6])) + (", …" if len(left) > 6 else "")
        remedy = ", or --tool-output for a tool that bidsgate runs" if option == "pred" else ""
        raise NeedsOptionError(
            f"{len(left)} files could be the {flag(option)} of {wanted}: {listed}; "
            f"give a pattern that names one{remedy}"
        )
    if option == "pred" and reading and reading.tool_kind == "lesions" and named(_ANATOMY, left):
        raise MissingInputError(
            f"no --pred for {wanted}: by its name, {left[0]} marks no lesions; check that the "
            "tool's mask was written, or name this file with --pred or --tool-output"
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

    @cached_property
    def is_file(self) -> bool:
        return not self.is_folder and (os.path.lexists(self.text) or not WILDCARD.search(self.text))

    def find(self, name: Name, cases: Container[str] = ()) -> Path:
        """The file (or, from a pattern, the folder) for one scan or case.

        A file that is named exactly after another of the `cases` is never taken.
        """
        listed = self.is_folder or not (self.is_file or "{" in self.text)
        path = self.filled(name)
        if not listed and os.path.lexists(path):
            return Path(path)
        for matches in self._listed(name) if listed else [self._own(path, name)]:
            found = matches
            if cases:
                bases = [self.names.get(each, name).base for each in found]
                found = [
                    p for p, b in zip(found, bases, strict=True) if b == name.base or b not in cases
                ]
            if found:
                return choose(found, self.option, name.base, self.reading)
        problem = (
            f"{path} does not exist{_near_match(path)}"
            if not listed
            else self._unnamed(name, cases)
        )
        raise MissingInputError(f"no {flag(self.option)} for {name.base}: {problem}")

    @cached_property
    def names(self) -> dict[Path, Name]:
        """Every image that matches, with the case that it is named after.

        That is what the placeholders match; else the BIDS entities of the scan; else its path,
        less the words that only say what it holds, such as `_seg` or `_pred`.
        """
        if self.is_file:
            return {Path(self.text): case_of(Path(self.text).name, {})}
        if self.is_folder:
            below = images_below(Path(self.text))
            return {path: case_of(path.relative_to(self.text).as_posix(), {}) for path in below}
        found: dict[Path, Name] = {}
        fixed = Path(WILDCARD.split(self.text)[0] + "*").parent
        without_visits = self.filled(Name(subject="{subject}", base="{base}"))
        for variant in dict.fromkeys([self.text, without_visits]):
            for path in _glob(_PLACEHOLDER.sub("*", variant)):
                match = expression_of(variant).fullmatch(os.path.normpath(path))
                if (
                    match
                    and (path.is_dir() or strip_extension(path.name) is not None)
                    and not _in_truth(path, fixed)
                ):
                    found.setdefault(path, case_of(os.path.relpath(path, fixed), match.groupdict()))
        return found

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
        matches = _glob(filled)
        spelled_out = {pair for part in filled.split("/") for pair in entities(part).items()}
        sidecars = {path.parent / f"{strip_extension(path.name)}.json" for path in matches}
        fixed = Path(filled.partition("*")[0] + "*").parent
        bounded = re.compile(rf"(?<![0-9]){re.escape(name.subject)}(?![0-9])")
        numbered_case = "sub" not in entities(name.base) and name.subject in filled
        return [
            path
            for path in matches
            if path not in sidecars
            and not _in_truth(path, fixed)
            and _bases_of(dict(entities(path.as_posix()).items() - spelled_out), name)
            and not (numbered_case and not bounded.search(path.as_posix()))
        ]

    def _listed(self, name: Name) -> Iterator[list[Path]]:
        """A scan's files in a folder, or among all that stars match: the surest matches first."""
        wanted = entities(name.base)
        if "sub" in wanted:
            own = self._of_visit(name, wanted)
            for base in _bases_of({}, name):
                yield [path for path, found in own if base in _bases_of(found, name)]
            if not self.is_folder and len(self.names) == 1:  # one file for all, such as an atlas
                yield self._own(self.text, name)
        for key in (name.base, plain_name(name.base), *name.other_bases):
            # What two stars matched cannot make one subject's file another's.
            named = self._by_name.get(key, [])
            yield [p for p in named if _bases_of(entities(self.names[p].base), name)]
        for key in (name.base, numbered(name.base)):
            yield self._by_name.get(f"/{key}", [])

    def _of_visit(self, name: Name, wanted: dict[str, str]) -> list[tuple[Path, dict[str, str]]]:
        own = Path(self.text, name.subject)  # spares a walk through every other subject
        if self.is_folder and own.is_dir():
            paths, root = list(images_below(own)), self.text
        else:
            paths = self._by_name.get(f"//{wanted['sub']}", [])
            root = (
                self.text if self.is_folder else str(Path(self.text.partition("*")[0] + "*").parent)
            )
        files = [(path, entities(os.path.relpath(path, root))) for path in paths]
        files = [(path, found) for path, found in files if found.get("sub") == wanted["sub"]]
        if not self.is_folder:
            return files
        never = _NEVER.get(self.option)
        any_space = any("space" in entities(base) for base in (name.base, *name.other_bases))
        files = [
            (path, found)
            for path, found in files
            if found.get("ses") == wanted.get("ses")
            and not (never and re.search(never, path.name.lower()))
            # fMRIPrep also writes each mask in a template's space, and for each BOLD run.
            and (any_space or not TEMPLATE_SPACE.match(found.get("space", "")))
        ]
        in_own_folder = [each for each in files if each[0].parent.name == name.datatype != "anat"]
        usual = [each for each in files if each[0].parent.name not in OTHER_DATATYPES]
        beside_images = [each for each in files if each[0].parent.name in name.other_datatypes]
        return in_own_folder or usual or beside_images

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        """Keys of looser names start with a slash, and those of subjects with two."""
        index: dict[str, list[Path]] = {}
        for path, name in self.names.items():
            keys = {base for base in name.other_bases if base.startswith("*")}
            if subject := entities(name.base).get("sub"):
                keys.add(f"//{subject}")
            else:
                keys |= {name.base, *(f"/{key}" for key in looser_names(name.base))}
            for key in keys:
                index.setdefault(key, []).append(path)
        return index

    def _unnamed(self, name: Name, cases: Container[str]) -> str:
        spare = (each.base for each in self.names.values() if cases and each.base not in cases)
        near = difflib.get_close_matches(name.base, list(islice(spare, _NEAR_MATCHES)), n=1)
        remedy = f"is it {near[0]}?" if near else "name the files after the scan, or give a pattern"
        return f"no image in {self.text} is named after it; {remedy}"


def _in_truth(path: Path, asked_for: Path) -> bool:
    return any(_is_truth(folder, asked_for) for folder in path.parents)


def _bases_of(found: dict[str, str], name: Name) -> list[str]:
    """Those of a scan's base names that a file's entities do not contradict.

    A mask may be named after the FLAIR, whose acq- or run- need not be the T1w's.
    """
    return [
        base
        for base in (name.base, *name.other_bases)
        if not base.startswith("*")
        and all(found.get(key, value) == value for key, value in entities(base).items())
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
