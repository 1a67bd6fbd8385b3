"""Which files belong to one case, among masks that need not follow BIDS."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.results.cases import Name
from bidsgate.settings.base import flag
from bidsgate.storage.images import strip_extension
from bidsgate.storage.patterns import Pattern, choose, entities, image_in

_NEAR_MATCHES = 20  # unpaired names tried for each miss, so that many misses stay quick
_WILD = re.compile(r"(\{[a-z]+\}|\*\*/|\*+)")
# Entities that tell one scan from another, as opposed to one of its derivatives from another.
_OF_A_SCAN = ("sub", "ses", "task", "acq", "ce", "rec", "run", "echo", "part", "chunk")
_ROLE = (
    r"seg|segmentation|mask|labels?|lesions?|gt|truth|ref|reference|expert|manual|consensus"
    r"|pred|prediction|predicted|output|result"
)
_SCAN = r"t1w?|t1ce?|t1n|t2[wf]?|flair|pdw?"
_ROLES = re.compile(rf"^((?:{_ROLE})[-_. ])+|((?:^|[-_. ])(?:{_ROLE}))+$", re.IGNORECASE)
_SCANS = re.compile(rf"(?:^|[-_. ])(?:{_SCAN})$", re.IGNORECASE)


class Listing:
    """The images that a file, a folder or a pattern stands for, by case.

    A case is named by what the placeholders match; else by the BIDS entities of the scan; else by
    the file's path, less the words that only say what it holds, such as `_seg` or `_pred`.
    """

    def __init__(self, text: str, option: str) -> None:
        self.pattern, self.option = Pattern(text, option), option
        self.is_literal = os.path.lexists(text) or not _WILD.search(text)
        self.is_file = self.is_literal and not self.pattern.is_folder
        self.has_placeholders = not self.is_literal and "{" in text

    @cached_property
    def files(self) -> dict[Path, Name]:
        """Every image with its case; none if nothing matches."""
        if self.is_file:
            path = Path(self.pattern.text)
            return {path: self._name(path)}
        found: dict[Path, Name] = {}
        without_visits = self.pattern.filled(Name(subject="{subject}", base="{base}"))
        for variant in dict.fromkeys([self.pattern.text, without_visits]):
            with suppress(MissingInputError):
                for path in Pattern(variant, self.option).all_files():
                    if path not in found and (name := self._matching(path, variant)):
                        found[path] = name
        return found

    @cached_property
    def cases(self) -> dict[str, Name]:
        return {name.base: name for name in sorted(self.files.values(), key=lambda n: n.base)}

    def assign(self, cases: Mapping[str, Name]) -> dict[str, Path | BidsgateError]:
        """For each case of some listing, its image here, or why it has none."""
        found: dict[str, Path | BidsgateError] = {}
        claims: dict[Path, list[str]] = {}
        spare = sorted(self.cases.keys() - cases.keys())[:_NEAR_MATCHES]
        for base, name in cases.items():
            try:
                found[base] = path = self._find(name, cases, spare)
                claims.setdefault(path, []).append(base)
            except BidsgateError as error:
                found[base] = error
        for path, bases in claims.items():
            if len(bases) > 1 and self.option != "image":
                found |= dict.fromkeys(
                    bases,
                    DataError(
                        f"{path} would be the {flag(self.option)} of both {bases[0]} and "
                        f"{bases[1]}; give a folder or a pattern with a file for each"
                    ),
                )
        return found

    def _find(self, name: Name, cases: Mapping[str, Name], spare: list[str]) -> Path:
        found = [
            path
            for path in ([] if self.is_file else self._candidates(name))
            if self.files[path].base == name.base or self.files[path].base not in cases
        ]
        if not found and (self.is_file or self.has_placeholders):
            found = [self.pattern.find(name)]
        if not found:
            near = difflib.get_close_matches(name.base, spare, n=1)
            raise MissingInputError(
                f"no {flag(self.option)} for {name.base}: no image in {self.pattern.text} is named "
                "after it; "
                + (f"is it {near[0]}?" if near else "name them alike, or give a pattern")
            )
        scans = [path for path in found if _SCANS.search(_stem(path.name))]
        if self.option == "image":  # any scan will do, and lesions show best on a FLAIR
            return max(scans or found, key=lambda p: bool(re.search("flair|t2f", p.name.lower())))
        masks = [path for path in found if path not in scans]
        return image_in(choose(masks or found, self.option, name.base), self.option, name.base)

    def _candidates(self, name: Name) -> list[Path]:
        for key in (name.base, _plain(name.base), *name.other_bases):
            if found := self._index.get(key):
                return found
        # A mask may leave out an entity that the scan has, or the reverse, but not contradict it.
        wanted = entities(name.base)
        return [
            path
            for path in self._index.get(f"/{name.subject}/{name.session}", [])
            if all(wanted.get(k, v) == v for k, v in entities(self.files[path].base).items())
        ]

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = {}
        for path, name in self.files.items():
            visit = [f"/{name.subject}/{name.session}"] if "sub" in entities(name.base) else []
            for key in {name.base, *name.other_bases, *visit}:
                index.setdefault(key, []).append(path)
        return index

    def _matching(self, path: Path, variant: str) -> Name | None:
        if self.is_literal:
            return self._name(path)
        if not (path.is_dir() or strip_extension(path.name) is not None):
            return None
        match = _expression(variant).fullmatch(os.path.normpath(path))
        return match and self._name(path, match.groupdict())

    def _name(self, path: Path, matched: dict[str, str] | None = None) -> Name:
        matched = matched or {}
        stars = "_".join(text for key, text in matched.items() if key.startswith("star") and text)
        if self.is_file:
            relative = path.name
        else:
            fixed = self.pattern.text
            if not self.is_literal:
                fixed = os.path.dirname(_WILD.split(fixed)[0])  # noqa: PTH120 (ends in a separator)
            relative = os.path.relpath(path, fixed or ".")
        found = entities(relative)
        labels = {key: f"{key}-{found[key]}" for key in _OF_A_SCAN if key in found}
        if "base" in matched:
            base = matched["base"]
        elif "sub" in found:
            base = "_".join(labels.values())
        else:
            given = [matched[key] for key in ("subject", "session") if key in matched]
            base = "_".join(given) or _plain(relative) or _stem(path.name)
        anonymous = "sub" not in found and not self.has_placeholders
        return Name(
            subject=matched.get("subject") or labels.get("sub", base),
            session=matched.get("session") or labels.get("ses"),
            base=base,
            other_bases=(f"*{stars}",) if stars and anonymous else (),
        )


def _stem(name: str) -> str:
    return strip_extension(name) or name


def _plain(relative: str) -> str:
    """A path as a case's name. A folder that its file's name repeats is said once."""
    *folders, name = relative.split("/")
    stem = _ROLES.sub("", _SCANS.sub("", _stem(name)))
    parts = [folder for folder in folders if not stem.startswith(folder)]
    return "/".join(filter(None, [*parts, stem]))


def _expression(pattern: str) -> re.Pattern[str]:
    """The pattern as a regular expression with a named group for each wildcard."""
    usual = {"subject": "sub-[A-Za-z0-9+]+|", "session": "ses-[A-Za-z0-9+]+|"}
    parts, seen = [], set()
    for index, part in enumerate(_WILD.split(os.path.normpath(pattern))):
        name = part.strip("{}")
        if not index % 2:
            parts.append(re.escape(part))
        elif "*" in part:
            parts.append(f"(?P<star{index}>{'(?:.*/)?' if '/' in part else '[^/]*'})")
        else:
            parts.append(
                f"(?P={name})" if name in seen else f"(?P<{name}>{usual.get(name, '')}[^/]+?)"
            )
            seen.add(name)
    return re.compile("".join(parts), re.DOTALL)
