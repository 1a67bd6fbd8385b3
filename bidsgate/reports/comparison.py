"""A comparison in words, for the terminal and for CI systems."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean
from typing import get_args

from bidsgate.engine.registry import experiment
from bidsgate.reports import exports
from bidsgate.reports.blocks import Table
from bidsgate.reports.numbers import NBSP, counted, figure, listed, number, span
from bidsgate.results.card import Challenger, Comparison, Contrast, Status

HOW = (
    "A difference is the later tool's figure less the first's, on what both scored. A figure is "
    "worse on any of three grounds. It collapses: one scan loses much of its value. Or its mean "
    "falls by a large amount, which for a share of lesions takes more than a few. Or it falls "
    "beyond chance: its interval leaves out zero. The first two need no interval. With one later "
    "tool, the main figure's is a 95 % interval. The others are wider, to allow for their number "
    "(† over lesions, for these scans only). Inconclusive does not mean equal: the interval says "
    "how large a change may be."
)
_FINDINGS = {
    "worse": "WORSE",
    "better": "better",
    "identical": "identical",
    "tolerated": "within the margin",
    "unclear": "inconclusive",
    "untested": "UNTESTED: under 3 subjects",
}
_NAMED_SCANS = 4


def status(comparison: Comparison) -> Status:
    """The worst of the later tools'."""
    return min((other.status for other in comparison.others), key=get_args(Status).index)


def sentence(first: str, other: Challenger) -> str:
    """What became of a tool."""
    said = {
        "regression": "is worse than",
        "undecided": "is not shown to be as good as",
        "improved": "is better than",
        "no clear change": "shows no clear difference from",
        "identical": "has the same figures as",
    }
    return f"{other.segmenter} {said[other.status]} {first}."


def reasons(other: Challenger) -> list[str]:
    """Why, a sentence or two for each cause, with those that fail the gate first."""
    found = [_lacks(name) for name in other.lacking if "." not in name]
    if failures := other.new_failures:
        scans = _some(list(dict.fromkeys(each.scan for each in failures)))
        found.append(f"It has {counted(len(failures), 'new failure')}, on {scans}.")
    worse = [each for each in other.contrasts if each.finding == "worse"]
    for place, each in enumerate(worse):
        is_new = all(each.fault != earlier.fault for earlier in worse[:place])
        found.append(f"{each.fault * is_new} {_worse(each)}.".lstrip())
    found += [_lacks(name) for name in other.lacking if "." in name]
    found += [f"Its {name} results differ, and have no figure to test." for name in other.untested]
    if untested := [each for each in other.contrasts if each.finding == "untested"]:
        names = _some([label(each) for each in untested])
        found.append(f"What changed cannot be tested with under three subjects: {names}.")
    for each in other.contrasts:
        if each.finding == "better":
            found.append(f"{_moved(each)}, which is better.")
        elif each.main and each.finding in ("unclear", "untested", "tolerated"):
            found.append(_undecided(each))
    if changes := [each.change for each in other.changed_lesions]:
        gained, lost = (f"{changes.count(each) or 'none'}" for each in ("gained", "lost"))
        found.append(f"Of the injected lesions, it loses {lost} and gains {gained}.")
    return found


def label(each: Contrast) -> str:
    return each.label + ("" if each.target is None else f", distance from {number(each.target)}")


def _lacks(name: str) -> str:
    own, _, figure_name = name.partition(".")
    if not figure_name:
        return f"Its card lacks the {own} experiment; run it with --experiments {own} too."
    labels = {check.name: check.label for check in experiment(own).section.checks}
    return f"Its card has no value for a figure of {own}: {labels[figure_name]}."


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_SCANS
    return listed([*names[:_NAMED_SCANS], *[f"{more:,} more"] * (more > 0)])


def _amount(each: Contrast, value: float, signed: bool = False) -> str:
    return figure(value, each.unit, each.kind == "proportion", signed)


def _moved(each: Contrast) -> str:
    title = experiment(each.experiment).section.title
    before, after = _amount(each, each.first), _amount(each, each.second)
    way = f"stays at {after}" if before == after else f"goes from {before} to {after}"
    return f"{label(each)}{f' ({title})' * (title.lower() not in each.label.lower())} {way}"


def _worse(each: Contrast) -> str:
    text = _moved(each)
    if each.collapsed:
        text += f", and collapses on {_some(each.collapsed)}"
    elif each.margin is not None:
        text += f", which is not shown to be within the margin of {_amount(each, each.margin)}"
    return text


def _undecided(each: Contrast) -> str:
    text = _moved(each)
    if each.margin is not None:
        shown = "is shown" if each.finding == "tolerated" else "is not shown"
        text += f", and {shown} to be within the margin of {_amount(each, each.margin)}"
    if each.subjects_needed:
        return f"{text}. About {each.subjects_needed:,} subjects would decide it."
    return f"{text}." + " No cohort of a usual size would decide it." * (each.finding == "unclear")


def _cells(each: Contrast) -> list[str]:
    share, finding = each.kind == "proportion", _FINDINGS[each.finding]
    if each.collapsed:
        finding += f": collapsed on {counted(len(each.collapsed), 'scan')}"
    elif each.grounds == ["large fall"]:
        finding += ": a large change on these scans"
    elif each.finding == "tolerated" and not each.interval:
        finding = "no large change"
    interval = span(each.interval, share)
    return [
        label(each) + " (main figure)" * each.main,
        finding,
        _amount(each, each.first),
        _amount(each, each.second),
        _amount(each, each.difference, signed=True).replace("%", "points"),
        interval.replace("%", "points") or ("not needed" if each.grounds else "n/a"),
        f"{counted(each.pairs, 'lesion' if share else 'value')} "
        f"in {counted(each.subjects, 'subject')}",
    ]


def tables(first: str, other: Challenger) -> Iterator[tuple[Table, list[Contrast]]]:
    """For each experiment."""
    columns = ["Figure", "Finding", first, other.segmenter, "Difference", "Interval", "From"]
    for name, group in groupby(other.contrasts, lambda each: each.experiment):
        own = list(group)
        yield Table(experiment(name).section.title, columns, [*map(_cells, own)]), own


def untouched(first: str, other: Challenger) -> list[str]:
    """How the tools differ where nothing was injected, if both cards say."""
    if not (scans := other.untouched):
        return []
    ml = [number(fmean(each.volumes_mm3[i] for each in scans) / 1000, "ml") for i in (0, 1)]
    lesions = [number(fmean(each.lesions[i] for each in scans)) for i in (0, 1)]
    text = (
        f"On an untouched scan, {first} marks {ml[0]} in {lesions[0]} pieces on average, and "
        f"{other.segmenter} marks {ml[1]} in {lesions[1]}."
    )
    if dice := [each.dice for each in scans if each.dice is not None]:
        text += f" The mean Dice between them is about {number(fmean(dice))}."
    return [text]


def _finding(each: Contrast) -> str:
    _, finding, first, second, difference, interval, _ = _cells(each)
    if each.finding == "identical":
        return f"{first}: {finding}"
    return f"{first} to {second}, {difference}{f' ({interval})' * bool(each.interval)}: {finding}"


def comparison_lines(comparison: Comparison) -> list[str]:
    """What to print."""
    lines = []
    for other in comparison.others:
        lines += [f"{label(c)} ({c.experiment}): {_finding(c)}" for c in other.contrasts]
        lines += [*untouched(comparison.first, other), *other.notes]
        lines.append(f"{other.status.capitalize()}: {sentence(comparison.first, other)}")
        lines += [f"  {reason}" for reason in reasons(other)]
    return [line.replace(NBSP, " ") for line in lines]


def comparison_junit(comparison: Comparison) -> str:
    tests: list[exports.Test] = []
    for other in comparison.others:
        group = f"bidsgate.compare.{other.segmenter}"
        tests += [
            (
                group,
                f"{each.experiment}.{each.name}",
                f"{_finding(each)}. {each.fault}".rstrip(),
                each.finding != "worse" and not each.undecided,
            )
            for each in other.contrasts
        ]
        tests += [(group, f"{f.experiment}: {f.scan}", f.reason, False) for f in other.new_failures]
        tests += [(group, name, _lacks(name), False) for name in other.lacking]
        tests += [(group, name, "it has no figure to test", False) for name in other.untested]
    return exports.junit(f"bidsgate: against {comparison.first}", tests)


def comparison_markdown(comparison: Comparison) -> str:
    lines, first = [f"## {status(comparison).capitalize()}", ""], comparison.first
    for other in comparison.others:
        said = exports.plain(sentence(first, other))
        lines += exports.markdown_list(said, reasons(other)) or [said, ""]
        for table, _ in tables(first, other):
            lines += exports.markdown_table([table.title, *table.columns[1:]], table.rows)
        failures = [f"{each.scan}: {each.reason}" for each in other.new_failures[:20]]
        lines += exports.markdown_list("New failures", failures)
        lines += exports.markdown_list("Notes", [*untouched(first, other), *other.notes])
    return "\n".join([*lines, HOW]) + "\n"
