"""Finding one file for each scan, from a pattern or in a folder."""

from __future__ import annotations

import difflib
import glob
import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from bidsgate.errors import MissingInputError, UsageError
from bidsgate.results.cases import Name
from bidsgate.settings.base import flag
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.case_names import (
    OTHER_DATATYPES,
    TEMPLATE_SPACE,
    WILDCARD,
    case_of,
    entities,
    expression_of,
    plain_name,
    shortened_names,
)
from bidsgate.storage.choosing import choose, is_of_another_kind
from bidsgate.storage.datasets import DESCRIPTION, holds_truth
from bidsgate.storage.images import strip_extension

PLACEHOLDERS = ("subject", "session", "base")
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_LISTED = 3
_NEAR_MATCHES = 20  # unpaired names tried for each miss, so that many misses stay quick
_NOT_OUTPUT = ("sourcedata", "code")
_BIDS_FOLDER = re.compile(r"(sub|ses)-.+|anat")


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


def image_in(
    path: Path, option: str, wanted: str, reading: PredictionSettings | None = None
) -> Path:
    """The path itself or, if it is a folder, the one image in it that the option takes."""
    if not path.is_dir():
        return path
    candidates = list(images_below(path))
    if candidates:
        return choose(candidates, option, wanted, reading)
    raise MissingInputError(f"no {flag(option)} for {wanted}: {path} holds no image")


def pick_output(path: Path, reading: PredictionSettings, wanted: str) -> Path:
    """A tool's file or, of a folder of them, the obvious one for its kind (lesions, if unknown)."""
    return image_in(path, "pred", wanted, reading)


@dataclass(frozen=True)
class _Index:
    """A pattern's files, by what they are named after."""

    by_subject: dict[str, list[Path]] = field(default_factory=dict)
    """Those with BIDS entities, by the label of `sub-`."""
    by_name: dict[str, list[Path]] = field(default_factory=dict)
    """The others by their stem; and any by what a pattern's stars matched."""
    by_shortened_name: dict[str, list[Path]] = field(default_factory=dict)
    """The others again, less what nnU-Net and MONAI append."""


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
            found = [each for each in matches if not self._is_anothers(each, name, cases)]
            if found:
                return choose(found, self.option, name.base, self.reading)
        if listed:
            problem = self._unnamed(name, cases)
        else:
            problem = f"{path} does not exist{_near_match(path)}"
        raise MissingInputError(f"no {flag(self.option)} for {name.base}: {problem}")

    def _is_anothers(self, path: Path, name: Name, cases: Container[str]) -> bool:
        if not cases:
            return False
        owner = self.names.get(path, name).base
        return owner != name.base and owner in cases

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
        fixed = _fixed_folder(self.text)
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
        if self.is_folder:
            files = list(images_below(Path(self.text)))
        else:
            files = _glob(_PLACEHOLDER.sub("*", self.text))
        if files:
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
        fixed = _fixed_folder(filled)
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
            named = self._index.by_name.get(key, [])
            yield [p for p in named if _bases_of(entities(self.names[p].base), name)]
        yield self._index.by_shortened_name.get(name.base, [])

    def _of_visit(self, name: Name, wanted: dict[str, str]) -> list[tuple[Path, dict[str, str]]]:
        own = Path(self.text, name.subject)  # spares a walk through every other subject
        if self.is_folder and own.is_dir():
            paths, root = list(images_below(own)), self.text
        else:
            paths = self._index.by_subject.get(wanted["sub"], [])
            root = self.text if self.is_folder else str(_fixed_folder(self.text))
        files = [(path, entities(os.path.relpath(path, root))) for path in paths]
        files = [(path, found) for path, found in files if found.get("sub") == wanted["sub"]]
        if not self.is_folder:
            return files
        any_space = any("space" in entities(base) for base in (name.base, *name.other_bases))
        files = [
            (path, found)
            for path, found in files
            if found.get("ses") == wanted.get("ses")
            and not is_of_another_kind(path, self.option)
            # fMRIPrep also writes each mask in a template's space, and for each BOLD run.
            and (any_space or not TEMPLATE_SPACE.match(found.get("space", "")))
        ]
        in_own_folder = [each for each in files if each[0].parent.name == name.datatype]
        if name.datatype == "anat":  # its masks may lie anywhere but with another datatype
            in_own_folder = []
        usual = [each for each in files if each[0].parent.name not in OTHER_DATATYPES]
        beside_images = [each for each in files if each[0].parent.name in name.other_datatypes]
        return in_own_folder or usual or beside_images

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        for path, name in self.names.items():
            for base in name.other_bases:
                if base.startswith("*"):
                    index.by_name.setdefault(base, []).append(path)
            subject = entities(name.base).get("sub")
            if subject:
                index.by_subject.setdefault(subject, []).append(path)
                continue
            index.by_name.setdefault(name.base, []).append(path)
            for shortened in shortened_names(name.base):
                index.by_shortened_name.setdefault(shortened, []).append(path)
        return index

    def _unnamed(self, name: Name, cases: Container[str]) -> str:
        """Why no file was found, with those that belong to no case and are named most like it."""
        problem = f"no image in {self.text} is named after it"
        remedy = "name the files after the scan, or give a pattern"
        if not cases:
            return f"{problem}; {remedy}"
        unpaired = (each.base for each in self.names.values() if each.base not in cases)
        candidates = list(dict.fromkeys(islice(unpaired, _NEAR_MATCHES)))
        near = difflib.get_close_matches(name.base, candidates, n=_LISTED, cutoff=0)
        if not near:
            return f"{problem}; {remedy}"
        return f"{problem}; is it {' or '.join(near)}? If so, {remedy}"


def _fixed_folder(pattern: str) -> Path:
    """The folder that a pattern names before its first wildcard."""
    return Path(WILDCARD.split(pattern)[0] + "*").parent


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
