"""A comparison as a page: the few figures that decide, what they look like, and then the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bidsgate.engine.registry import evidence_key, experiment
from bidsgate.reports import comparison as words
from bidsgate.reports.blocks import Axis, Block, Bullets, Cell, Dots, Pictures, Row, Table, Text
from bidsgate.reports.glossary import glossary
from bidsgate.reports.lesion_pictures import LEGEND, outcome, pictured
from bidsgate.reports.numbers import counted, listed
from bidsgate.reports.pages import Part, render_page
from bidsgate.reports.render import Sheet
from bidsgate.reports.summary import AllScores
from bidsgate.results.comparison import Challenger, Comparison, Contrast

_STAMPS = {"regression": "failed", "undecided": "incomplete", "improved": "passed"}
_PICTURES = 24  # of the lesions that only one tool recovers


@dataclass(frozen=True)
class ShownTool:
    """What the page has of one tool."""

    scores: AllScores
    card: str
    """The address of its card's page; empty if there is none."""
    outlines: Sequence[Block] = ()
    """Pictures of its outlines beside the first tool's."""


def comparison_page(comparison: Comparison, tools: Sequence[ShownTool], index: str = "") -> str:
    """`tools` are in the comparison's order, the first one included."""
    sheet, first, others = Sheet(), comparison.first, comparison.others
    opening: list[Block] = []
    parts: list[Part] = []

    def add(title: str, blocks: Sequence[Block], lead: str = "") -> None:
        key = f"part{len(parts)}"
        shown = sheet.lay_out(key, blocks, len(others), title)
        if shown:
            parts.append(Part(key, title, lead, shown))

    for other, tool in zip(others, tools[1:], strict=True):
        whose = ""
        if len(others) > 1:
            whose = f"{other.segmenter}: "
            opening.append(Text(words.sentence(first, other)))
        opening.append(Bullets(words.reasons(other)))
        opening.append(words.figures_table("", first, other, words.deciding(other)))
        opening += map(Text, other.notes)
        failures = [[each.scan, each.experiment, each.reason] for each in other.new_failures]
        add(f"{whose}New failures", [Table("", ["Scan", "Experiment", "Why"], failures)])
        add(f"{whose}Where they differ most", tool.outlines)
        add(f"{whose}By group", [words.groups_table(first, other, column) for column in other.by])
        add(f"{whose}Untouched scans", list(_untouched(first, other)))
        for name, contrasts in _by_experiment(other).items():
            section = experiment(name).section
            if tool.card:
                scans = {scan for each in contrasts for scan in each.by_scan}
                sheet.pages = dict.fromkeys(scans, f"{tool.card}#{evidence_key(name)}")
            blocks = [
                words.figures_table("", first, other, contrasts),
                *_by_scan(first, other, contrasts),
                *_changed_lesions(first, other, name, tools[0].scores, tool.scores),
            ]
            add(whose + section.title, blocks, section.question)
            sheet.pages = {}
    add("How to read this", [Text(words.HOW)])
    status = words.status(comparison)
    names = [first, *(other.segmenter for other in others)]
    cards = [(tool.card, name) for tool, name in zip(tools, names, strict=True) if tool.card]
    said = " ".join(words.sentence(first, other) for other in others)
    return render_page(
        listed(names),
        "The same cases, paired scan by scan and lesion by lesion.",
        "comparison",
        sheet.lay_out("opening", opening),
        parts,
        verdict=(_STAMPS.get(status, "measured"), status.capitalize(), said),
        links=[("Their cards", cards)],
        glossary=glossary(tools[0].scores),
        index=index,
    )


def _by_experiment(other: Challenger) -> dict[str, list[Contrast]]:
    groups = defaultdict(list)
    for each in other.contrasts:
        groups[each.experiment].append(each)
    return groups


def _by_scan(first: str, other: Challenger, contrasts: Sequence[Contrast]) -> Iterator[Block]:
    """Plots and a table of those among the contrasts that decide."""
    deciding = words.deciding(other)
    shown = [each for each in contrasts if each in deciding and each.finding != "identical"]
    if not shown:
        return
    for each in shown:
        yield _plot(first, other.segmenter, each)
    lead = shown[0]
    scans = sorted(lead.by_scan, key=lead.by_scan.__getitem__, reverse=lead.better == "lower")
    yield Table(
        f"{other.segmenter} less {first} on each scan, worst first",
        ["Scan", *map(_judged_name, shown)],
        [[scan, *(each.by_scan.get(scan) for each in shown)] for scan in scans],
        by_scan=True,
    )


def _plot(first: str, later: str, contrast: Contrast) -> Dots:
    favoured = later if contrast.better == "higher" else first
    unit = f", in {contrast.unit}" if contrast.unit else ""
    axis = Axis(
        f"{later} less {first}{unit}",
        low=-contrast.matters,
        high=contrast.matters,
        percent=contrast.percent,
        reference=0,
        reference_label="no change",
    )
    row = Row("Difference", list(contrast.by_scan.items()), contrast.difference, contrast.interval)
    return Dots(_judged_name(contrast), [row], axis, f"Points to the right favour {favoured}.")


def _judged_name(contrast: Contrast) -> str:
    if contrast.target is None:
        return contrast.label
    return f"{contrast.label}, distance from {contrast.target:g}"


def _untouched(first: str, other: Challenger) -> Iterator[Block]:
    yield from map(Text, words.untouched(first, other))
    yield words.unexplained_table(first, other)
    has_lesions = all(each.lesions for each in other.untouched)
    columns = ["Scan", f"{first}, ml", f"{other.segmenter}, ml"]
    if has_lesions:
        columns += [f"{first}, lesions", f"{other.segmenter}, lesions", "Dice between them"]
    else:
        columns.append("Lowest Dice of a structure")
    rows = []
    # A table's columns have no outlines, and no total that means anything.
    outlined = [each for each in other.untouched if each.dice is not None]
    for each in sorted(outlined, key=lambda each: each.dice or 0):
        row: list[Cell] = [each.scan, *(volume / 1000 for volume in each.volumes_mm3)]
        if has_lesions and each.lesions:
            row += each.lesions
        rows.append([*row, each.dice])
    caption = "Dice is approximate, since the cards keep no masks."
    yield Table("Each scan, least alike first", columns, rows, caption, by_scan=True)


def _changed_lesions(
    first: str, other: Challenger, name: str, before: AllScores, after: AllScores
) -> Iterator[Block]:
    outcomes = experiment(name).section.outcomes
    if outcomes is None:
        return
    for change, scores, finder, misser in (
        ("lost", after, first, other.segmenter),
        ("gained", before, other.segmenter, first),
    ):
        changed = [c for c in other.changed_lesions if (c.experiment, c.change) == (name, change)]
        by_scan = {result.scan: result.score for result in scores[name].results}
        pictures = []
        rows: list[list[Cell]] = []
        for each in sorted(changed, key=lambda each: -each.nominal_volume_mm3):
            lesion = next(own for own in outcomes(by_scan[each.scan]) if own.id == each.index)
            pictures.append(pictured(each.scan, lesion))
            rows.append([each.scan, each.index, each.nominal_volume_mm3, outcome(lesion)])
        title = f"{counted(len(changed), 'lesion')} that {finder} recovers and {misser} does not"
        caption = f"The prediction shown is that of {misser}."
        yield Pictures(title, list(filter(None, pictures)), caption, LEGEND, _PICTURES)
        if len(changed) > _PICTURES or not all(pictures):
            yield Table(title, ["Scan", "Lesion", "mm³", "Outcome"], rows)
