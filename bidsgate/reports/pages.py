"""Pages that are plain lists of blocks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import bidsgate
from bidsgate.reports.blocks import Block, Heading, Pictures, Table, Text
from bidsgate.reports.numbers import number
from bidsgate.reports.render import Sheet, render
from bidsgate.results.cases import CaseManifest, Gallery
from bidsgate.results.redact import without_paths

HASH_DIGITS = 12


def page(title: str, blocks: Iterable[Block], lead: str = "", kind: str = "report") -> str:
    """One offline HTML file. `lead` stands under the title, and `kind` above it."""
    shown = Sheet().lay_out("row", blocks)
    return render(
        "page.html", title=title, lead=lead, kind=kind, shown=shown, version=bidsgate.__version__
    )


def settings_text(settings: Mapping[str, Any]) -> str:
    """The settings that have a value, as their flags."""
    flags = []
    for name, value in settings.items():
        if value is None or value is False or value == []:
            continue
        values = [] if value is True else value if isinstance(value, list) else [value]
        flags.append(" ".join([f"--{name.replace('_', '-')}", *map(str, values)]))
    return without_paths("  ".join(flags))


def hashes_text(inputs: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {digest[:HASH_DIGITS]}" for name, digest in inputs.items())


def subject_page(subject: str, items: Sequence[tuple[CaseManifest, Gallery | None]]) -> str:
    """What was done to one subject's scans, in pictures."""
    sheet = Sheet(picture_bytes=8_000_000)
    ordered = sorted(items, key=lambda item: (item[0].base, item[0].experiment != "lesions"))
    shown = [
        each
        for index, item in enumerate(ordered)
        for each in sheet.lay_out("row", _preparation(*item), len(ordered) - index)
    ]
    lead = "What was done to this subject's scans. The tool under test must not see this page."
    return render(
        "page.html",
        title=subject,
        lead=lead,
        kind="cases",
        shown=shown,
        version=bidsgate.__version__,
    )


def _preparation(record: CaseManifest, gallery: Gallery | None) -> Iterator[Block]:
    yield Heading(f"{record.base}: {record.experiment}")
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
        [f"Offset of the {name}", f"{number(each.shift_mm, 'mm')}, {number(each.rotation_deg)}°"]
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
