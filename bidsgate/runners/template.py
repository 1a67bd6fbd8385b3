"""Shell commands with placeholders."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bidsgate.errors import UsageError

Mode = Literal["scan", "app", "pair", "series"]

_OF_MODE: dict[Mode, tuple[str, ...]] = {"pair": ("before", "after"), "series": ("manifest",)}
OUTPUTS = ("out", "out_dir", "output_dir")
BUILT_IN = (
    *(name for names in _OF_MODE.values() for name in names),
    *("bids_dir", "in_dir", *OUTPUTS, "threads", "device"),
    *("subject", "session", "base", "participant_label", "source_subject"),
)
_AWK = ("print", "next", "nextfile", "exit", "getline")
_OPENING = ("'", '"', "`", "$(", "(")
_OPENING_WITHIN = {"'": (), '"': ("$(", "`")}  # inside quotes, the other marks are plain text
_NAME = r"[A-Za-z_]\w*(?:-\w+)*"
_TOKEN = re.compile(
    rf"\{{(?P<literal>\{{{_NAME}\}})\}}"
    rf"|\$\{{{_NAME}\}}"
    rf"|\{{(?P<name>{_NAME})\}}"
    rf"|(?P<unpaired>(?<!\$)\{{ ?{_NAME}(?![\w,.]))"
    r"|\$\(|.",
    re.DOTALL,
)


@dataclass(frozen=True)
class Slot:
    """A placeholder, and the quotes, brackets and backticks that are open around it."""

    name: str
    within: tuple[str, ...]
    alone: bool
    """Whether it is all that its quotes hold."""

    def words(self, values: str | Sequence[str]) -> str:
        """Several values as several words, and none as an empty one."""
        between = f"{self.within[-1]} {self.within[-1]}" if self.alone else " "
        each = [values] if isinstance(values, str) else values or [""]
        return between.join(map(self.quoted, each))

    def quoted(self, value: str) -> str:
        inner = self.within[-1] if self.within else ""
        if inner == "'":
            text = value.replace("'", "'\\''")
        elif inner == '"':
            text = re.sub(r'([\\"$`])', r"\\\1", value)
        else:
            text = shlex.quote(value)
        return re.sub(r"([\\$`])", r"\\\1", text) if "`" in self.within else text


@dataclass(frozen=True)
class Template:
    """A command in which each placeholder becomes its value, whatever quotes stand around it.

    >>> Template.parse("tool {t1} '{out}' ${HOME}", ["t1"]).filled({"t1": "a b", "out": "c d"})
    "tool 'a b' 'c d' ${HOME}"
    """

    text: str
    parts: tuple[str | Slot, ...]
    files: tuple[str, ...]
    """The placeholders that stand for one case's files."""
    mounted: frozenset[str] = frozenset()
    """Those of folders that a container finds at fixed places, without being told."""

    @classmethod
    def parse(cls, text: str, files: Sequence[str]) -> Template:
        template = cls(text, tuple(_parts(text, (*files, *BUILT_IN))), tuple(files))
        kinds = ((*files, "in_dir"), *_OF_MODE.values())
        used = [sorted(template.names & set(names)) for names in kinds]
        used = [names for names in used if names]
        if len(used) > 1:
            raise UsageError(
                f"--cmd has both {{{used[0][0]}}} and {{{used[1][0]}}}; a tool gets one scan, "
                "a pair or a series, so keep one kind"
            )
        if len(template.names & {"before", "after"}) == 1:
            raise UsageError("--cmd has only one of {before} and {after}; give both")
        return template

    @property
    def names(self) -> set[str]:
        return {part.name for part in self.parts if isinstance(part, Slot)} | self.mounted

    @property
    def mode(self) -> Mode:
        for mode, names in _OF_MODE.items():
            if self.names & set(names):
                return mode
        per_scan = self.names & {*self.files, "in_dir"}
        return "app" if "bids_dir" in self.names and not per_scan else "scan"

    @property
    def is_arguments(self) -> bool:
        """Whether it names no program, and so goes to an image's entry point."""
        return bool(re.match(r"""\s*["']?(-|\{\w)""", self.text))

    def filled(self, values: Mapping[str, str | Sequence[str]]) -> str:
        return "".join(p.words(values[p.name]) if isinstance(p, Slot) else p for p in self.parts)


def _parts(text: str, known: Sequence[str]) -> Iterator[str | Slot]:
    within: list[str] = []
    position = 0
    while match := _TOKEN.match(text, position):
        token, inner = match[0], within[-1] if within else ""
        quoted = inner in ("'", '"')
        position = match.end()
        alone = quoted and text[match.start() - 1] == inner == text[position:][:1]
        if match["name"] in known:
            yield Slot(match["name"], tuple(within), alone)
            continue
        if match["name"]:
            _check_unknown(match["name"], known, in_code=quoted and not alone)
        elif match["unpaired"] and not quoted and token.strip("{ ") in known:
            name = token.strip("{ ")
            raise UsageError(f"--cmd has {token!r} with no brace after it; write {{{name}}}")
        elif token == "\\" and inner != "'":
            token, position = text[position - 1 : position + 1], position + 1
        elif token == "#" and not quoted and not text[: match.start()][-1:].strip():
            token = text[match.start() :].partition("\n")[0]
            position = match.start() + len(token)
        else:
            _follow(token, within)
        yield match["literal"] or token
    unclosed = [mark for mark in within if mark != "("]
    if unclosed:
        raise UsageError(f"--cmd opens {unclosed[-1]} and never closes it: {text}")


def _follow(token: str, within: list[str]) -> None:
    """Keep track of what is open, as the shell does."""
    inner = within[-1] if within else ""
    closing = ")" if inner in ("$(", "(") else inner
    if token == closing:
        within.pop()
    elif token in _OPENING_WITHIN.get(inner, _OPENING):
        within.append(token)


def _check_unknown(name: str, known: Sequence[str], in_code: bool) -> None:
    """Inside a quoted program (awk's, Python's), only a near miss is taken for a placeholder."""
    near = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    if name in _AWK or (in_code and not near):
        return
    guess = f" (is it {{{near[0]}}}?)" if near else ""
    listed = " ".join(f"{{{each}}}" for each in known)
    raise UsageError(
        f"--cmd has {{{name}}}{guess}; templates know {listed}; "
        f"write {{{{{name}}}}} for the braces themselves"
    )
