"""A comparison as a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bidsgate.engine.registry import evidence_key, experiment
from bidsgate.reports import comparison as words
from bidsgate.reports.blocks import Axis, Block, Bullets, Cell, Dots, Pictures, Row, Table, Text
from bidsgate.reports.glossary import glossary
from bidsgate.reports.lesion_pictures import LEGEND, outcome, pictured
from bidsgate.reports.numbers import counted, listed
from bidsgate.reports.pages import Part, render_page
from bidsgate.reports.render import Sheet
from bidsgate.reports.summary import AllScores
from bidsgate.results.card import Challenger, Comparison, Contrast

_STAMPS = {"regression": "failed", "undecided": "incomplete", "improved": "passed"}
_PLOTTED = 2  # figures of an experiment, besides those that changed
_PICTURES = 24


def comparison_page(
    comparison: Comparison, scores: Sequence[AllScores], cards: Sequence[str], index: str = ""
) -> str:
    """`scores` and the addresses of the `cards` are each tool's, in the comparison's order."""
    sheet, first, others = Sheet(), comparison.first, comparison.others
    opening: list[Block] = []
    parts: list[Part] = []

    def add(title: str, blocks: Sequence[Block], lead: str = "") -> None:
        key = f"part{len(parts)}"
        if shown := sheet.lay_out(key, blocks, len(others), title):
            parts.append(Part(key, title, lead, shown))

    for other, own, card in zip(others, scores[1:], cards[1:], strict=True):
        whose = f"{other.segmenter}: " * (len(others) > 1)
        opening += [Text(words.sentence(first, other))] * bool(whose)
        opening += [Bullets(words.reasons(other)), *(Text(n, warning=True) for n in other.notes)]
        failures = [[each.scan, each.experiment, each.reason] for each in other.new_failures]
        add(f"{whose}New failures", [Table("", ["Scan", "Experiment", "Why"], failures)])
        for table, group in words.tables(first, other):
            name = group[0].experiment
            scans = {scan for each in group for scan in each.by_scan}
            sheet.pages = dict.fromkeys(scans, card and f"{card}#{evidence_key(name)}")
            changed = _changed_lesions(first, other, name, scores[0], own)
            blocks = [replace(table, title=""), *_by_scan(group), *changed]
            add(whose + table.title, blocks, experiment(name).section.question)
        sheet.pages = {}
        add(f"{whose}Untouched scans", list(_untouched(first, other)))
    add("How to read this", [Text(words.HOW)])
    status, names = words.status(comparison), [first, *(other.segmenter for other in others)]
    said = " ".join(words.sentence(first, other) for other in others)
    return render_page(
        listed(names),
        "The same cases, paired scan by scan and lesion by lesion.",
        "comparison",
        sheet.lay_out("opening", opening),
        parts,
        verdict=(_STAMPS.get(status, "measured"), status.capitalize(), said),
        links=[("Their cards", [link for link in zip(cards, names, strict=True) if link[0]])],
        glossary=glossary(scores[0]),
        index=index,
    )


def _by_scan(group: Sequence[Contrast]) -> Iterator[Block]:
    changed = [each for each in group if each.finding != "identical"]
    shown = [c for i, c in enumerate(changed) if i < _PLOTTED or c.finding in ("worse", "better")]
    for each in shown:
        share = each.kind == "proportion"
        label = f"difference{f' in {each.unit}' * bool(each.unit)}; {each.better} is better"
        low, high = (-0.1, 0.1) if share else (None, None)
        axis = Axis(label, low, high, share, reference=0, reference_label="no change")
        row = Row("Difference", list(each.by_scan.items()), each.difference, each.interval)
        yield Dots(words.label(each), [row], axis, interval="interval")
    if shown:
        lead = shown[0]
        scans = sorted(lead.by_scan, key=lead.by_scan.__getitem__, reverse=lead.better == "lower")
        yield Table(
            "The difference on each scan, worst first",
            ["Scan", *map(words.label, shown)],
            [[scan, *(each.by_scan.get(scan) for each in shown)] for scan in scans],
            by_scan=True,
        )


def _untouched(first: str, other: Challenger) -> Iterator[Block]:
    yield from map(Text, words.untouched(first, other))
    names = (first, other.segmenter)
    yield Table(
        "Each scan, least alike first",
        ["Scan", *(f"{n}: ml" for n in names), *(f"{n}: lesions" for n in names), "Dice"],
        [
            [each.scan, *(volume / 1000 for volume in each.volumes_mm3), *each.lesions, each.dice]
            for each in sorted(other.untouched, key=lambda e: 1 if e.dice is None else e.dice)
        ],
        "These marks may be the subjects' own lesions, so a difference is not judged. Dice is "
        "approximate, since the cards keep no masks.",
        by_scan=True,
    )


def _changed_lesions(
    first: str, other: Challenger, name: str, before: AllScores, after: AllScores
) -> Iterator[Block]:
    if not (outcomes := experiment(name).section.outcomes):
        return
    for change, scores, found, missed in (
        ("lost", after, first, other.segmenter),
        ("gained", before, other.segmenter, first),
    ):
        changed = [c for c in other.changed_lesions if (c.experiment, c.change) == (name, change)]
        by_scan = {result.scan: result.score for result in scores[name].results}
        pictures = []
        rows: list[list[Cell]] = []
        for each in sorted(changed, key=lambda each: -each.nominal_volume_mm3):
            lesion = list(outcomes(by_scan[each.scan]))[each.position]
            pictures.append(pictured(each.scan, lesion))
            rows.append([each.scan, each.index, each.nominal_volume_mm3, outcome(lesion)])
        title = f"{counted(len(changed), 'lesion')} that {found} recovers and {missed} does not"
        caption = f"The prediction shown is that of {missed}."
        yield Pictures(title, list(filter(None, pictures)), caption, LEGEND, _PICTURES)
        if len(changed) > _PICTURES or not all(pictures):
            yield Table(title, ["Scan", "Lesion", "mm³", "Outcome"], rows)
