"""Suspect scans: on the first page, in their section and as a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bidsgate.imaging.pictures import ORANGE
from bidsgate.reports.blocks import Block, Pictures, Table, Text
from bidsgate.reports.numbers import counted
from bidsgate.reports.section import Weakness
from bidsgate.results.base import ScanResult
from bidsgate.results.card import Segcard
from bidsgate.results.untouched import UNTOUCHED, Suspect

_TITLE = "Suspect scans"


def of_card(card: Segcard) -> list[Suspect]:
    stored = card.evidence.get(UNTOUCHED, {}).get("suspects", [])
    return [Suspect.model_validate(each) for each in stored]


def weakness(suspects: Sequence[Suspect]) -> Weakness | None:
    """A scan with another disease is no weakness of the tool."""
    failed = [each for each in suspects if each.fault != "other_disease"]
    if not failed:
        return None
    where = failed[0].scan
    if len(failed) > 1:
        where = f"{counted(len(failed), 'real scan')}, worst of all {where}"
    return Weakness(f"Probably fails on {where}: {failed[0].reason}.", 1, _TITLE)


def body(suspects: Sequence[Suspect], results: Sequence[ScanResult[Any]]) -> Iterator[Block]:
    if not suspects:
        yield Text("No scan is suspect. Only gross failures can be found without a truth.")
        return
    rows = [[each.scan, each.reason] for each in suspects]
    caption = "The tool probably failed on these. Look at each before you use its output."
    yield Table(f"{_TITLE}, worst first", ["Scan", "Why"], rows, caption)
    drawn = {result.scan: result.suspect_picture for result in results if result.suspect_picture}
    pictures = [
        drawn[each.scan].of_scan(each.scan, each.reason) for each in suspects if each.scan in drawn
    ]
    if pictures:
        yield Pictures(
            "Their outputs",
            pictures,
            "The slices follow the marks. Only the brain is shown, to hide the face.",
            [(ORANGE, "the tool's output")],
            limit=len(pictures),
        )


def table(suspects: Sequence[Suspect]) -> tuple[list[str], list[Mapping[str, Any]]]:
    """The columns and rows of `<pipeline>_suspects.tsv`."""
    return list(Suspect.model_fields), [each.model_dump() for each in suspects]
