"""A comparison as a page, and for CI systems."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from bidsgate.engine.registry import experiment
from bidsgate.reports import exports
from bidsgate.reports.blocks import Axis, Block, Cell, Dots, Heading, Pictures, Row, Table, Text
from bidsgate.reports.card import AllScores
from bidsgate.reports.lesion_pictures import LEGEND, pictured
from bidsgate.reports.numbers import counted, figure, listed, span
from bidsgate.reports.render import Sheet, render
from bidsgate.results.card import Challenger, Comparison, Contrast

_FINDINGS = {
    "worse": "WORSE",
    "better": "better",
    "unclear": "inconclusive",
    "untested": "untested: under 3 subjects",
}
_HOW = (
    "Differences are the later tool's figure less the first's, on what both scored, with 95 % "
    "intervals over subjects († over lesions, for these scans only). A figure is called worse or "
    "better only beyond chance over all figures together, so an interval may exclude zero "
    "without that. Inconclusive does not mean equal: the interval says how large a change may be."
)


def outcome(comparison: Comparison) -> tuple[str, str]:
    """The stamp's style and word."""
    findings = {each.finding for other in comparison.others for each in other.contrasts}
    if comparison.regressed:
        return "failed", "Regression"
    if findings <= {"untested"}:
        return "incomplete", "Too few subjects"
    return ("passed", "Improved") if "better" in findings else ("measured", "No clear change")


def sentence(first: str, other: Challenger) -> str:
    """What a tool changed, in words."""
    parts = []
    for finding in ("worse", "better"):
        if labels := [each.label for each in other.contrasts if each.finding == finding]:
            parts.append(f"is {finding} than {first} ({'; '.join(labels)})")
    if other.new_failures:
        parts.append(f"has {counted(len(other.new_failures), 'new failure')}")
    said = ". It ".join(parts) or f"shows no clear difference from {first}"
    if changes := [each.change for each in other.changed_lesions]:
        lost = counted(changes.count("lost"), "lesion")
        said += f". It loses {lost} and gains {changes.count('gained'):,}"
    if untested := sum(each.finding == "untested" for each in other.contrasts):
        said += f". {counted(untested, 'figure')} cannot be tested with under three subjects"
    return f"{other.segmenter} {said}."


def _cells(each: Contrast) -> list[str]:
    share = each.kind == "proportion"
    return [
        each.label,
        figure(each.first, each.unit, share),
        figure(each.second, each.unit, share),
        figure(each.difference, each.unit, share, signed=True).replace("%", "points"),
        span(each.interval, share).replace("%", "points") or "n/a",
        _FINDINGS[each.finding],
        f"{each.pairs:,} in {counted(each.subjects, 'subject')}",
    ]


def _tables(first: str, other: Challenger) -> Iterator[tuple[str, list[str], list[Contrast]]]:
    columns = ["Figure", first, other.segmenter, "Difference", "95 % interval", "Finding", "Pairs"]
    for name, group in groupby(other.contrasts, lambda each: each.experiment):
        yield experiment(name).section.title, columns, list(group)


def _blocks(first: str, other: Challenger, before: AllScores, after: AllScores) -> Iterator[Block]:
    yield Heading(f"{other.segmenter} against {first}")
    yield Text(sentence(first, other), warning=other.regressed)
    yield from (Text(note, warning=True) for note in other.notes)
    failures = [[each.scan, each.experiment, each.reason] for each in other.new_failures]
    yield Table("New failures", ["Scan", "Experiment", "Why"], failures)
    for title, columns, group in _tables(first, other):
        yield Table(title, columns, [_cells(each) for each in group])
        shares = [each for each in group if each.kind == "proportion"]
        rest = [each for each in group if each not in shares]
        # An experiment with many figures plots its first few, and any that changed.
        rest = [each for i, each in enumerate(rest) if i < 3 or each.finding in ("worse", "better")]
        yield from map(_plot, filter(None, [shares, *([each] for each in rest)]))
    for change, scores, found, missed in (
        ("lost", after, first, other.segmenter),
        ("gained", before, other.segmenter, first),
    ):
        changed = [each for each in other.changed_lesions if each.change == change]
        by_scan = {(name, r.scan): r for name, each in scores.items() for r in each.results}
        pictures = []
        rows: list[list[Cell]] = []
        for each in sorted(changed, key=lambda each: -each.nominal_volume_mm3):
            outcomes = experiment(each.experiment).section.outcomes
            assert outcomes
            lesion = list(outcomes(by_scan[each.experiment, each.scan].score))[each.position]
            pictures.append(pictured(each.scan, lesion, lesion.outcome))
            rows.append(
                [each.scan, each.experiment, each.index, each.nominal_volume_mm3, lesion.outcome]
            )
        title = f"{counted(len(changed), 'lesion')} that {found} recovers and {missed} does not"
        caption = f"The prediction shown is that of {missed}."
        yield Pictures(title, list(filter(None, pictures)), caption, LEGEND)
        if len(changed) > 24 or not all(pictures):
            yield Table(title, ["Scan", "Experiment", "Lesion", "mm³", "Outcome"], rows)


def _plot(group: Sequence[Contrast]) -> Dots:
    first = group[0]
    rows = [Row(c.label, list(c.by_scan.items()), c.difference, c.interval) for c in group]
    if first.kind == "proportion":
        axis = Axis("difference; higher is better", -0.1, 0.1, percent=True, reference=0)
    else:
        unit = f" in {first.unit}" if first.unit else ""
        axis = Axis(f"difference{unit}; {first.better} is better", reference=0)
    return Dots("", rows, axis)


def comparison_page(comparison: Comparison, scores: Sequence[AllScores]) -> str:
    """`scores` are each tool's, in the comparison's order."""
    sheet, others = Sheet(), comparison.others
    shown = []
    for place, other in enumerate(others):
        blocks = _blocks(comparison.first, other, scores[0], scores[place + 1])
        shown += sheet.lay_out("row", blocks, len(others) - place)
    shown += sheet.lay_out("row", [Heading("How to read this"), Text(_HOW)])
    findings = [each.finding for other in others for each in other.contrasts]
    counts = f"{findings.count('worse')} worse and {findings.count('better')} better"
    return render(
        "page.html",
        title=listed([comparison.first, *(other.segmenter for other in others)]),
        lead="The same cases, paired lesion by lesion. Each point is a scan.",
        kind="comparison",
        verdict=(*outcome(comparison), f"Of {counted(len(findings), 'figure')}, {counts}."),
        shown=shown,
        version=comparison.bidsgate_version,
    )


def _finding(each: Contrast) -> str:
    _, first, second, difference, interval, finding, _ = _cells(each)
    return f"{first} to {second}, {difference} ({interval}): {finding}"


def comparison_lines(comparison: Comparison) -> list[str]:
    """What to print."""
    lines = []
    for other in comparison.others:
        lines += [f"{each.label} ({each.experiment}): {_finding(each)}" for each in other.contrasts]
        lines += [*other.notes, sentence(comparison.first, other)]
    return lines


def comparison_junit(comparison: Comparison) -> str:
    tests: list[exports.Test] = []
    for other in comparison.others:
        group = f"bidsgate.compare.{other.segmenter}"
        tests += [
            (group, f"{each.experiment}.{each.name}", _finding(each), each.finding != "worse")
            for each in other.contrasts
        ]
        tests += [(group, f"{f.experiment}: {f.scan}", f.reason, False) for f in other.new_failures]
    return exports.junit(f"bidsgate: against {comparison.first}", tests)


def comparison_markdown(comparison: Comparison) -> str:
    lines = [f"## {outcome(comparison)[1]}", ""]
    for other in comparison.others:
        lines += [exports.plain(sentence(comparison.first, other)), ""]
        for title, columns, group in _tables(comparison.first, other):
            lines += exports.markdown_table([title, *columns[1:]], map(_cells, group))
        failures = [f"{each.scan}: {each.reason}" for each in other.new_failures[:20]]
        lines += exports.markdown_list("New failures", failures)
        lines += exports.markdown_list("Notes", other.notes)
    return "\n".join([*lines, _HOW]) + "\n"
