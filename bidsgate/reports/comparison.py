"""A comparison in words, for the terminal and for CI systems."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import get_args

from bidsgate.engine.registry import experiment
from bidsgate.reports import exports
from bidsgate.reports.blocks import Cell, Table
from bidsgate.reports.numbers import NBSP, counted, figure, listed, number, span
from bidsgate.results.comparison import (
    Challenger,
    Comparison,
    Contrast,
    Finding,
    Status,
    UnexplainedChange,
)
from bidsgate.results.groups import in_group
from bidsgate.results.untouched import UNTOUCHED

HOW = (
    "Each figure has a smallest change that matters, and a change within it passes. A larger fall "
    "in a main figure fails. So does a loss of four times that in a minor figure, and a collapse "
    "on one scan. A fall may be chance if it comes with gains and its 95 % interval holds "
    "zero († over lesions, for these scans only). A change on the untouched scans fails unless "
    "the known truth explains it."
)
ACCEPT = "If that change is meant, keep the new card as the one to compare with."

_FINDINGS: dict[Finding, str] = {
    "worse": "WORSE",
    "trade-off": "trade-off",
    "minor loss": "a loss, in a minor figure",
    "better": "better",
    "unclear": "may be chance",
    "tolerated": "too small to matter",
    "identical": "identical",
}
_NAMED = 4  # scans or structures in one sentence
_MINOR_ROWS = 5
_LISTED_ROWS = 20
_SKETCH_SLACK = 1.2  # a sketch may overstate a difference by a fifth


def status(comparison: Comparison) -> Status:
    """The worst of the later tools'."""
    return min((other.status for other in comparison.others), key=get_args(Status).index)


def sentence(first: str, other: Challenger) -> str:
    """What became of a tool. It is called worse only where the reverse would not be said too."""
    said = {
        "regression": "is worse than",
        "undecided": "is not shown to be as good as",
        "improved": "is better than",
        "no clear change": "shows no clear difference from",
        "identical": "has the same figures as",
    }[other.status]
    if other.status == "regression":
        gains = [each.label for each in other.contrasts if each.main and each.finding == "better"]
        if gains and not any(each.leads for each in _with_finding(other, "worse")):
            return f"{other.segmenter} gains on {first} in {_some(gains)}, but fails in other ways."
        if not (_with_finding(other, "worse") or other.new_failures or other.lacking):
            if other.worse_groups:
                return f"{other.segmenter} is worse than {first} in a group of scans."
            if other.objections:
                return f"{other.segmenter} differs from {first} in a way that no figure shows."
            return f"{other.segmenter} differs from {first} on the untouched scans, unexplained."
    return f"{other.segmenter} {said} {first}."


def reasons(other: Challenger) -> list[str]:
    """Why, a sentence or two for each cause, with those that fail the gate first."""
    found = [_lacks(name) for name in other.lacking if "." not in name]
    if other.new_failures:
        scans = _some(list(dict.fromkeys(each.scan for each in other.new_failures)))
        failures = counted(len(other.new_failures), "new failure")
        why = other.new_failures[0].reason.rstrip(".")
        found.append(f"It has {failures}, on {scans}. The first: {why}.")
    found += _losses(_with_finding(other, "worse"))
    for column, group, each in other.worse_groups[:_LISTED_ROWS]:
        found.append(f"Where {column} is {group}, {_moved(each)}.")
    found += _unexplained_changes(other)
    found += [f"In {where}: {text}" for where, text in other.objections.items()][:_NAMED]
    found += [_lacks(name) for name in other.lacking if "." in name]
    found += [f"Its {name} results differ, and have no figure to test." for name in other.untested]
    found += [_undecided(each) for each in other.contrasts if each.undecided]
    for each in deciding(other):
        if each.finding == "better" and each.main:
            found.append(f"{_moved(each)}, which is better.")
        elif each.finding == "trade-off":
            found.append(f"Trade-off: {_moved(each)}, which the main gain outweighs.")
        elif each.finding == "minor loss" and not other.regressed:
            found.append(f"{_moved(each)}; such a loss in a minor figure passes.")
        elif each.leads and not each.undecided and each.finding in ("unclear", "tolerated"):
            found.append(_no_change(each))
    return found


def deciding(other: Challenger) -> list[Contrast]:
    """The few figures that the verdict rests on: the main ones, and the minor that moved most."""
    order = get_args(Finding)
    moved = [each for each in other.contrasts if each.finding in order[:4] and not each.main]
    moved.sort(key=lambda each: (order.index(each.finding), -abs(each.steps)))
    main = [each for each in other.contrasts if each.main or each.leads]
    chosen = [*main, *(each for each in moved[:_MINOR_ROWS] if not each.leads)]
    return sorted(chosen, key=lambda each: each.finding != "worse")


def _with_finding(other: Challenger, finding: Finding) -> list[Contrast]:
    return [each for each in other.contrasts if each.finding == finding]


def _losses(worse: Sequence[Contrast]) -> Iterator[str]:
    """Each cause once, with the figures that show it."""
    by_fault: dict[str, list[Contrast]] = defaultdict(list)
    for each in sorted(worse, key=lambda each: not each.main):
        by_fault[each.fault].append(each)
    for fault, figures in by_fault.items():
        sentences = [fault]
        for each in figures:
            if each.collapsed:
                sentences.append(f"{_moved(each)}, and collapses on {_some(each.collapsed)}.")
            else:
                sentences.append(f"{_moved(each)}.")
        yield " ".join(sentences).lstrip()


def _unexplained_changes(other: Challenger) -> Iterator[str]:
    """A sentence for each of the structures that changed most, with its scans."""
    by_name: dict[str, list[tuple[str, UnexplainedChange]]] = defaultdict(list)
    for scan, change in unexplained(other):
        by_name[change.name].append((scan, change))
    if not by_name:
        return
    scans = counted(sum(bool(each.unexplained) for each in other.untouched), "untouched scan")
    yield f"Its output on {scans} changes more than the known truth explains. {ACCEPT}"
    names = list(by_name)
    for name in names[:_NAMED]:
        where = [f"{_before_and_after(change)} on {scan}" for scan, change in by_name[name]]
        yield f"{name[:1].upper()}{name[1:]}: {_some(where)}."
    if names[_NAMED:]:
        yield f"It also changes in {_some(names[_NAMED:])}."


def unexplained(other: Challenger) -> list[tuple[str, UnexplainedChange]]:
    """Each change with its scan, the least alike first."""

    def likeness(change: UnexplainedChange) -> float:
        if change.dice is not None:
            return change.dice
        return 2 * min(change.volumes_mm3) / sum(change.volumes_mm3)

    changes = [(scan.scan, change) for scan in other.untouched for change in scan.unexplained]
    return sorted(changes, key=lambda each: likeness(each[1]))


def _before_and_after(change: UnexplainedChange) -> str:
    before_mm3, after_mm3 = change.volumes_mm3
    text = f"{number(before_mm3 / 1000)} to {number(after_mm3 / 1000, 'ml')}"
    dice_if_nested = 2 * min(change.volumes_mm3) / sum(change.volumes_mm3)
    if change.swapped_with:
        text += f" (swapped with {change.swapped_with})"
    elif change.dice is not None and 1 - change.dice > _SKETCH_SLACK * (1 - dice_if_nested) + 0.02:
        text += f" in other places (Dice {change.dice:.2f})"
    return text


def _lacks(name: str) -> str:
    if name == UNTOUCHED:
        return "Its card lacks the output on some untouched scans; run it on the clean twins too."
    own, _, figure_name = name.partition(".")
    if not figure_name:
        return f"Its card lacks the {own} experiment; run it with --experiments {own} too."
    labels = {each.name: each.label for each in experiment(own).section.figures_of()}
    return f"Its card has no value for a figure of {own}: {labels.get(figure_name, figure_name)}."


def _some(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return listed([*names[:_NAMED], f"{len(names) - _NAMED:,} more"])
    return listed(names)


def _amount(each: Contrast, value: float | None) -> str:
    return figure(value, each.unit, each.percent)


def _difference(each: Contrast, value: float, signed: bool = False) -> str:
    """A difference between percentages is in points."""
    return figure(value, each.unit, each.percent, signed).replace("%", "points")


def _moved(each: Contrast) -> str:
    before, after = _amount(each, each.first), _amount(each, each.second)
    if each.first is None:
        text = f"{each.label} is {after}"
    elif before == after:
        text = f"{each.label} stays at {after}"
    else:
        text = f"{each.label} goes from {before} to {after}"
    if each.target is not None:
        text += f" (ideally {number(each.target)})"
    return text


def _no_change(each: Contrast) -> str:
    if each.margin is not None:
        margin = _difference(each, each.margin)
        return f"{_moved(each)}, and is shown to be within the margin of {margin}."
    if each.finding == "unclear":
        return f"{_moved(each)}, which may be chance."
    return f"{_moved(each)}; a change within {_difference(each, each.matters)} does not matter."


def _undecided(each: Contrast) -> str:
    margin = _difference(each, each.margin or 0)
    text = f"{_moved(each)}, and is not shown to be within the margin of {margin}."
    if each.subjects_needed:
        return f"{text} About {each.subjects_needed:,} subjects would decide it."
    return f"{text} No cohort of a usual size would decide it."


def _finding(each: Contrast) -> str:
    if each.collapsed:
        return f"WORSE: collapsed on {counted(len(each.collapsed), 'scan')}"
    if each.undecided:
        return "NOT SHOWN within the margin"
    return _FINDINGS[each.finding]


def _change(each: Contrast) -> str:
    """As "−0.04 (−0.06 to −0.02)"."""
    text = _difference(each, each.difference, signed=True)
    if each.interval:
        text += f" ({span(each.interval, each.percent).replace('%', 'points')})"
    if each.target is not None:
        text += f" in the distance from {number(each.target)}"
    return text


def figures_table(title: str, first: str, other: Challenger, rows: Sequence[Contrast]) -> Table:
    columns = [
        "Figure",
        "Finding",
        first,
        other.segmenter,
        "Change (95 % interval)",
        "Matters from",
    ]
    cells: list[list[Cell]] = [
        [
            f"{each.label} (main)" if each.main else each.label,
            _finding(each),
            _amount(each, each.first),
            _amount(each, each.second),
            _change(each),
            _difference(each, each.matters),
        ]
        for each in rows
    ]
    return Table(title, columns, cells)


def groups_table(first: str, other: Challenger, column: str) -> Table:
    """The main figures in each group of a `--by` column, the greatest loss first."""
    named = [
        each.model_copy(update={"label": f"{group}: {each.label}", "main": False})
        for group, contrasts in other.by[column].items()
        for each in contrasts
    ]
    named.sort(key=lambda each: (each.finding != "worse", -each.steps))
    return figures_table(f"By {column}", first, other, named)


def unexplained_table(first: str, other: Challenger) -> Table:
    rows: list[list[Cell]] = [
        [
            scan,
            change.name,
            *(number(mm3 / 1000) for mm3 in change.volumes_mm3),
            number(change.dice),
        ]
        for scan, change in unexplained(other)
    ]
    columns = ["Scan", "Structure", f"{first}, ml", f"{other.segmenter}, ml", "Dice between them"]
    return Table("Changes that the known truth does not explain", columns, rows, ACCEPT)


def untouched(first: str, other: Challenger) -> list[str]:
    """How two lesion tools differ where nothing was injected, if both cards say."""
    counts = [each.lesions for each in other.untouched if each.lesions]
    if not counts:
        return []
    volumes_mm3 = zip(*(each.volumes_mm3 for each in other.untouched), strict=True)
    ml = [number(fmean(own) / 1000, "ml") for own in volumes_mm3]
    pieces = [number(fmean(own)) for own in zip(*counts, strict=True)]
    text = (
        f"On an untouched scan, {first} marks {ml[0]} in {pieces[0]} pieces on average, and "
        f"{other.segmenter} marks {ml[1]} in {pieces[1]}."
    )
    overlaps = [each.dice for each in other.untouched if each.dice is not None]
    if overlaps:
        text += f" The mean Dice between them is about {number(fmean(overlaps))}."
    return [text]


def _in_a_line(each: Contrast) -> str:
    if each.finding == "identical":
        return f"{_amount(each, each.second)}: identical"
    values = f"{_amount(each, each.first)} to {_amount(each, each.second)}"
    return f"{values}, {_change(each)}: {_finding(each)}"


def comparison_lines(comparison: Comparison) -> list[str]:
    """What to print."""
    lines = []
    for other in comparison.others:
        lines += [f"{each.label}: {_in_a_line(each)}" for each in deciding(other)]
        lines += [*untouched(comparison.first, other), *other.notes]
        lines.append(f"{other.status.capitalize()}: {sentence(comparison.first, other)}")
        lines += [f"  {reason}" for reason in reasons(other)]
    return [line.replace(NBSP, " ") for line in lines]


def comparison_junit(comparison: Comparison) -> str:
    tests: list[exports.Test] = []
    for other in comparison.others:
        group = f"bidsgate.compare.{other.segmenter}"
        for each in other.contrasts:
            passed = each.finding != "worse" and not each.undecided
            said = f"{_in_a_line(each)}. {each.fault}".rstrip()
            tests.append((group, f"{each.experiment}.{each.name}", said, passed))
        for column, value, each in other.worse_groups:
            name = in_group(f"{each.experiment}.{each.name}", f"{column}.{value}")
            tests.append((group, name, _in_a_line(each), False))
        for scan in other.untouched:
            changes = [f"{each.name}: {_before_and_after(each)}" for each in scan.unexplained]
            tests.append((group, f"untouched: {scan.scan}", "; ".join(changes), not changes))
        tests += [(group, f"{f.experiment}: {f.scan}", f.reason, False) for f in other.new_failures]
        tests += [(group, name, _lacks(name), False) for name in other.lacking]
        tests += [(group, where, text, False) for where, text in other.objections.items()]
        tests += [(group, name, "it has no figure to test", False) for name in other.untested]
    return exports.junit(f"bidsgate: against {comparison.first}", tests)


def comparison_markdown(comparison: Comparison) -> str:
    lines, first = [f"## {status(comparison).capitalize()}", ""], comparison.first
    for other in comparison.others:
        said = exports.plain(sentence(first, other))
        lines += exports.markdown_list(said, reasons(other)) or [said, ""]
        for table in (
            figures_table("", first, other, deciding(other)),
            *(groups_table(first, other, column) for column in other.by),
            unexplained_table(first, other),
        ):
            lines += exports.markdown_table(table.columns, table.rows[:_LISTED_ROWS])
        failures = [f"{each.scan}: {each.reason}" for each in other.new_failures[:_LISTED_ROWS]]
        lines += exports.markdown_list("New failures", failures)
        lines += exports.markdown_list("Notes", [*untouched(first, other), *other.notes])
    return "\n".join([*lines, HOW]) + "\n"
