"""Requirements: bounds on the figures of a card."""

from __future__ import annotations

import difflib
import math
import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from bidsgate.engine.registry import evidence_key, experiment, experiments
from bidsgate.errors import UsageError
from bidsgate.results.base import Record
from bidsgate.results.card import COST, Cost, Judgement, UntouchedEvidence
from bidsgate.results.groups import BY, in_group, without_group
from bidsgate.results.untouched import UNTOUCHED
from bidsgate.stats.figures import ANY_GROUP, Figure
from bidsgate.storage.files import read_text

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_DEMANDS = {">=": "at least", "<=": "at most", "==": "exactly", ">": "above", "<": "below"}
# Anchored at the end, because a name may hold such signs too: by_region.a<b.recovered>=3.
_BOUND = re.compile(
    r"(?P<name>.*[^\s<>=!])\s*(?P<sign>[<>=]=|[<>])\s*"
    r"(?P<number>[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)\s*(?P<percent>%?)",
    re.ASCII,
)
_SHARE = re.compile(
    r"(fraction|sensitivity|specificity|precision|recall|f1|accuracy|dice|positive_rate)"
    r"[^.]*(\.mean|\.median)?$"
)
_RATIO = re.compile(r"(ratio|recovery|slope|mean|median)[^.]*$")
_UNIT = re.compile(r"_mm|seconds|_mb")
_MAX_LETTERS = 300
_MAX_FILE_BYTES = 2**20
_BARE_NAMES = "injection"  # where a name without its experiment is sought first
_NOT_FIGURES = ("intervals", "undefined")
_ENDS = {"low": "lower", "high": "upper"}


@dataclass(frozen=True)
class Requirement:
    text: str
    figure: str
    """Its full name, starting with its key under `evidence`."""
    end: str | None
    """The end of the confidence interval that is bounded, if not the figure itself."""
    sign: str
    bound: float


def read_requirements(given: Sequence[str]) -> list[Requirement]:
    """Each value of `--require` is a bound, or a file of them with `#` comments."""
    found = []
    for text in given:
        if _BOUND.fullmatch(text.strip()[:_MAX_LETTERS]) or not os.path.isfile(text):  # noqa: PTH113
            found.append(parse(text))
            continue
        bounds = []
        for number, line in enumerate(read_text(Path(text), _MAX_FILE_BYTES).splitlines(), 1):
            without_comment = re.split(r"(?:^|\s)#", line)[0].strip()
            if without_comment:
                bounds.append((number, without_comment))
        if not bounds:
            raise UsageError(f"{text}: holds no requirement; write one on each line")
        for number, bound in bounds:
            try:
                found.append(parse(bound))
            except UsageError as error:
                raise UsageError(f"{text}, line {number}: {error}") from error
    return found


def parse(text: str) -> Requirement:
    """
    >>> bound = parse("by_size.0-100mm3.recovered_fraction.low >= 80%")
    >>> bound.figure, bound.end, bound.sign, bound.bound
    ('injection.by_size.0-100mm3.recovered_fraction', 'low', '>=', 0.8)
    """
    text = text.strip()
    plain = text.replace("≥", ">=").replace("≤", "<=").replace("−", "-")
    match = _BOUND.fullmatch(plain) if len(plain) <= _MAX_LETTERS else None
    if not match or not math.isfinite(float(match["number"])):
        raise UsageError(
            f"--require {text[:_MAX_LETTERS]!r} is neither a bound nor a file; write a name, "
            f"one of {' '.join(_OPERATORS)} and a number, in quotes: 'recovered_fraction>=0.9'"
        )
    bound = float(match["number"])
    name, _, end = match["name"].rpartition(".")
    if end not in _ENDS:
        name, end = match["name"], ""
    of_cohort, group = without_group(name.removeprefix("evidence."))
    figure = full_name(of_cohort)
    is_share, is_ratio, is_percentage = _scale_of(figure)
    if match["percent"] and not is_percentage:
        if not (is_share or is_ratio):
            raise UsageError(f"--require {text!r}: {name} is not a share; leave out the %")
        bound /= 100
    if is_share and bound > 1:  # such a bound could never be met, or never be missed
        raise UsageError(f"--require {text!r}: {name} is a share from 0 to 1; write 0.9 or 90%")
    if group:
        figure = in_group(figure, group)
    return Requirement(text, figure, end or None, match["sign"], bound)


def _scale_of(full_name: str) -> tuple[bool, bool, bool]:
    """Whether a figure is a share of 1, whether it is a ratio, and whether it is in per cent."""
    key, _, name = full_name.partition(".")
    for figure in _declared(key):
        if _matches(figure.name, name):
            return figure.is_share, figure.target == 1, figure.unit in ("%", "points")
    # The evidence's other numbers carry their units in their names.
    is_ratio = bool(_RATIO.search(full_name)) and not _UNIT.search(full_name)
    return bool(_SHARE.search(full_name)), is_ratio, "pct" in full_name


def _declared(key: str) -> list[Figure]:
    for each in experiments().values():
        if each.key == key:
            return each.section.figures_of()
    return []


def full_name(name: str, option: str = "--require") -> str:
    """A name without its experiment means that of the injected lesions, or else the only one."""
    keys = [*map(evidence_key, experiments()), COST]
    first, _, rest = name.partition(".")
    if _is_figure(evidence_key(first), rest):
        return f"{evidence_key(first)}.{rest}"
    if _is_figure(_BARE_NAMES, name):
        return f"{_BARE_NAMES}.{name}"
    matches = [f"{key}.{name}" for key in keys if _is_figure(key, name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UsageError(f"{option}: {name!r} is ambiguous; write {' or '.join(matches)}")
    known = [f"{key}.{each}" for key in keys for each in figure_names(key)]
    stem = name.rpartition(".")[0]
    if any(stem in (each, each.partition(".")[2]) for each in known):
        raise UsageError(
            f"{option}: no figure is called {name!r}; is it {stem}.low or {stem}.high?"
        )
    raise UsageError(
        f"{option}: no figure is called {name!r}; the nearest is {_nearest(name, known)}"
    )


def _nearest(name: str, known: Sequence[str]) -> str:
    def likeness(full: str) -> float:
        forms = (full, full.partition(".")[2])
        return max(difflib.SequenceMatcher(None, name, form).ratio() for form in forms)

    nearest = max(known, key=likeness)
    key, _, bare = nearest.partition(".")
    return bare if key == _BARE_NAMES else nearest


def _is_figure(key: str, name: str) -> bool:
    if set(_NOT_FIGURES) & set(name.split(".")):
        return False
    return any(_matches(pattern, name) for pattern in figure_names(key))


def _matches(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(".+".join(map(re.escape, pattern.split(ANY_GROUP))), name))


@cache
def figure_names(key: str) -> tuple[str, ...]:
    """The numbers that one kind of evidence can hold, with * for a key that the data decide."""
    if key == UNTOUCHED:
        return tuple(_names_in(UntouchedEvidence, ()))
    if key == COST:
        return tuple(_names_in(Cost, ()))
    names = {evidence_key(name): name for name in experiments()}
    if key not in names:
        return ()
    owner = experiment(names[key])
    found = [name for figure in owner.section.figures_of() for name in figure.labels]
    found += _names_in(owner.scores.model_fields["summary"].annotation, ())
    return tuple(dict.fromkeys(found))


def _names_in(hint: Any, path: tuple[str, ...]) -> Iterator[str]:
    origin, parts = get_origin(hint), get_args(hint)
    if hint in (int, float, bool):
        yield ".".join(path)
    elif origin in (Union, UnionType):
        yield from dict.fromkeys(name for part in parts for name in _names_in(part, path))
    elif origin in (dict, list):
        yield from _names_in(parts[-1], (*path, ANY_GROUP))
    elif origin is None and isinstance(hint, type) and issubclass(hint, Record):
        for name, declared in hint.model_fields.items():
            if name not in _NOT_FIGURES:
                yield from _names_in(declared.annotation, (*path, name))


def _figures_in(content: Any, name: str, owner: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each number or null, by its full name, with its interval and the reason why it is null."""
    if isinstance(content, list):
        content = dict(enumerate(content))
    if isinstance(content, dict):
        is_record = "undefined" in content
        for key, value in content.items():
            if is_record and key in _NOT_FIGURES:
                continue
            notes = {part: content.get(part, {}).get(key) for part in _NOT_FIGURES if is_record}
            yield from _figures_in(value, f"{name}.{key}", notes)
    elif not isinstance(content, str):
        yield name, (content, owner.get("intervals"), owner.get("undefined"))


def judge(
    requirements: Sequence[Requirement],
    evidence: Mapping[str, Any],
    doubts: Mapping[str, str] | None = None,
) -> list[Judgement]:
    """What cannot be shown to hold is missed. `doubts` say why some evidence shows nothing."""
    figures = dict(item for key, each in evidence.items() for item in _figures_in(each, key, {}))
    judged = []
    for each in _for_each_group(requirements, evidence):
        value, finding = _look_up(each, figures)
        met = False
        if value is not None:
            # Sums of floats must not miss a bound that they meet on paper.
            exact = each.bound if math.isclose(value, each.bound, rel_tol=1e-12) else value
            met = _OPERATORS[each.sign](exact, each.bound)
            finding = finding.format(_digits(value, each.bound))
        doubt = (doubts or {}).get(each.figure.partition(".")[0])
        if met and doubt:
            value, met, finding = None, False, f"{finding}, but {doubt}"
        judged.append(
            Judgement(
                requirement=each.text,
                figure=each.figure,
                value=value,
                met=met,
                finding=finding,
                demand=f"{_DEMANDS[each.sign]} {Decimal(f'{each.bound:.12g}'):f}",
            )
        )
    return judged


def _for_each_group(
    requirements: Sequence[Requirement], evidence: Mapping[str, Any]
) -> Iterator[Requirement]:
    """A bound on `by.<column>.*` stands for one on each group of the column."""
    for requirement in requirements:
        of_cohort, group = without_group(requirement.figure)
        column = group.removesuffix(f".{ANY_GROUP}")
        values = evidence.get(of_cohort.partition(".")[0], {}).get(BY, {}).get(column)
        if not values:
            yield requirement
            continue
        for value in values:
            yield replace(requirement, figure=in_group(of_cohort, f"{column}.{value}"))


def _look_up(wanted: Requirement, figures: Mapping[str, Any]) -> tuple[float | None, str]:
    """The number to bound, and a finding with {} in its place; or None, and why there is none."""
    key = wanted.figure.partition(".")[0]
    if wanted.figure not in figures:
        column = without_group(wanted.figure)[1].partition(".")[0]
        is_split = any(name.startswith(f"{key}.{BY}.{column}.") for name in figures)
        if column and not is_split:
            return None, f"the card has no groups of {key} by {column}; give --by {column}"
        known = [name for name in figures if name.startswith(f"{key}.")]
        if known:
            nearest = _nearest(wanted.figure, known)
            return None, f"the card has no such figure; the nearest is {nearest}"
        return None, f"the {key} evidence is missing"
    value, interval, reason = figures[wanted.figure]
    if value is None:
        return None, f"it is undefined: {reason}" if reason else "it is undefined"
    if wanted.end is None:
        return float(value), "it is {}"
    if interval is None:
        return None, "it has no confidence interval (only some means do, from three subjects up)"
    slack = 1e-9 * abs(value)
    if not interval["low"] - slack <= value <= interval["high"] + slack:
        return None, "its saved interval is another statistic's; score the predictions again"
    scope = "" if interval["over"] == "subjects" else ", for these scans only"
    return interval[wanted.end], f"its {_ENDS[wanted.end]} 95 % bound is {{}}{scope}"


def _digits(value: float, bound: float) -> str:
    """As few digits as tell the value from the bound.

    >>> _digits(0.83333, 0.9), _digits(0.89996, 0.9)
    ('0.833', '0.89996')
    """
    whole_digits = len(f"{abs(value):.0f}")
    text = f"{value:.12g}"
    for digits in range(max(3, whole_digits), 13):
        text = f"{value:.{digits}g}"
        if float(text) != bound:
            break
    return f"{Decimal(text):f}"  # without an exponent
