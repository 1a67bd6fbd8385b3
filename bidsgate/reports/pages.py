"""Pages that are plain lists of blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import bidsgate
from bidsgate.engine.registry import experiments
from bidsgate.reports.blocks import Block, Heading, Pictures, Table, Text
from bidsgate.reports.failures import failure_blocks
from bidsgate.reports.glossary import glossary
from bidsgate.reports.numbers import counted, number
from bidsgate.reports.render import Sheet, Shown, render
from bidsgate.results.base import Failure, ScanResult
from bidsgate.results.cases import CaseManifest, Gallery
from bidsgate.results.redact import without_paths

HASH_DIGITS = 12
INDEX = "bidsgate_index.html"


@dataclass(frozen=True)
class Part:
    """A section of a page, which the bar of links leads to."""

    key: str
    title: str
    lead: str
    shown: Sequence[Shown]


@dataclass(frozen=True)
class PageLink:
    """Another page of the folder, with its verdict if it has one."""

    address: str
    name: str
    status: str = ""
    word: str = ""
    summary: str = ""


def page(title: str, blocks: Iterable[Block], lead: str = "", kind: str = "report") -> str:
    """One offline HTML file. `lead` stands under the title, and `kind` above it."""
    sheet, split = Sheet(), list[tuple[str, list[Block]]]([("", [])])
    for block in blocks:
        if isinstance(block, Heading):
            split.append((block.text, []))
        else:
            split[-1][1].append(block)
    opening, *parts = (
        Part(f"part{place}", name, "", sheet.lay_out(f"part{place}", own, len(split) - place, name))
        for place, (name, own) in enumerate(split)
    )
    return render_page(title, lead, kind, opening.shown, parts)


def render_page(
    title: str, lead: str, kind: str, shown: Sequence[Shown], parts: Sequence[Part], **more: Any
) -> str:
    values = {"verdict": None, "cards": (), "links": (), "glossary": (), "index": ""} | more
    return render(
        "page.html",
        title=title,
        lead=lead,
        kind=kind,
        shown=shown,
        parts=parts,
        version=bidsgate.__version__,
        **values,
    )


def subject_address(result: ScanResult[Any] | Failure) -> str:
    """The subject's page; empty if it has none."""
    if not result.subject.removeprefix("sub-").isalnum():
        return ""
    return f"{quote(result.subject)}.html"


def scan_address(result: ScanResult[Any], experiment: str) -> str:
    """Where a subject's page shows one experiment's cases of a scan; empty if it has no page."""
    page = subject_address(result)
    return f"{page}#{quote(f'{result.scan}-{experiment}')}" if page else ""


def settings_text(settings: Mapping[str, Any]) -> str:
    """The settings that have a value, as their flags."""
    flags = []
    for name, value in settings.items():
        if value is None or value is False or value == []:
            continue
        values = value if isinstance(value, list) else [value]
        if value is True:
            values = []
        flags.append(" ".join([f"--{name.replace('_', '-')}", *map(str, values)]))
    return without_paths("  ".join(flags))


def hashes_text(inputs: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {digest[:HASH_DIGITS]}" for name, digest in inputs.items())


def saturation_notes(records: Sequence[CaseManifest]) -> list[str]:
    """For a card: the cases whose change did not fit in their source's type."""
    cases = [case.base for record in records for case in record.cases if case.saturated_voxels]
    if not cases:
        return []
    return [
        f"In {counted(len(cases), 'case')}, such as {cases[0]}, some voxels stop at the limit of "
        "the scan's data type, so they have less contrast than is stated. The subjects' pages say "
        "how many."
    ]


def subject_page(
    subject: str,
    items: Sequence[tuple[CaseManifest, Gallery | None]],
    cards: Sequence[PageLink] = (),
    failures: Mapping[str, Sequence[Failure]] | None = None,
) -> str:
    """What was done to one subject's scans, in pictures. `failures` are its own, by tool."""
    sheet = Sheet(picture_bytes=8_000_000)
    order = {name: place for place, name in enumerate(experiments())}
    ordered = sorted(items, key=lambda item: (item[0].base, order.get(item[0].experiment, 0)))
    several = len({record.base for record, _ in items}) > 1
    parts = [
        Part(
            f"{record.base}-{record.experiment}",
            f"{record.base}: {record.experiment}" if several else record.experiment,
            "",
            sheet.lay_out("row", _preparation(record, gallery), len(ordered) - index),
        )
        for index, (record, gallery) in enumerate(ordered)
    ]
    lead = "What was done to this subject's scans. The tool under test must not see this page."
    failed = [
        block
        for tool, own in (failures or {}).items()
        for block in failure_blocks(f"✕ Failed cases of {tool}", own, in_output_folder=True)
    ]
    return render_page(
        subject,
        lead,
        "cases",
        sheet.lay_out("failures", failed),
        parts,
        cards=cards,
        index=INDEX,
        glossary=glossary(()),
    )


def _preparation(record: CaseManifest, gallery: Gallery | None) -> Iterator[Block]:
    if record.status == "refused":
        yield Text(f"Refused: {without_paths(record.reason or '')}", warning=True)
        return
    if record.status == "started":
        yield Text("Not finished; run the participant level on this subject again.", warning=True)
        return
    yield from (Text(without_paths(note), warning=True) for note in record.notes)
    if gallery:
        yield Pictures("", gallery.pictures, limit=len(gallery.pictures))
    offsets = [
        [
            f"The head's movement in the {name}",
            f"{number(each.shift_mm, 'mm')}, {number(each.rotation_deg)}°",
        ]
        for name, each in record.offsets.items()
    ]
    rows = [
        ["Cases", ", ".join(dict.fromkeys(case.condition for case in record.cases))],
        *offsets,
        ["Settings", settings_text(record.settings)],
        ["This scan's seed", str(record.seed)],
        ["Inputs (SHA-256)", hashes_text(record.inputs)],
    ]
    yield Table("", ["", ""], rows)
