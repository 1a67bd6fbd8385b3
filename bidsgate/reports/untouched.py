"""The tool's output on the untouched scans, on a card."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from bidsgate.reports import suspects
from bidsgate.reports.blocks import Axis, Block, Cell, Dots, Row, Table, Text
from bidsgate.reports.numbers import listed
from bidsgate.results.base import ScanResult
from bidsgate.results.card import UntouchedEvidence
from bidsgate.results.cases import CLEAN
from bidsgate.results.untouched import UntouchedOutput

TITLE = "Untouched scans"
QUESTION = "What does the tool give on the scans themselves, where no truth is known?"


def body(total: UntouchedEvidence, results: Sequence[ScanResult[Any]]) -> Iterator[Block]:
    yield from suspects.body(total.suspects, results)
    if not results:
        return
    outputs = {result.scan: result.untouched for result in results if result.untouched}
    stand_ins = sorted({each.read_on for each in outputs.values()} - {CLEAN})
    if stand_ins:
        yield Text(
            f"Where the tool was not run on the scan itself, its output on the case "
            f"{listed(stand_ins)} stands in, less any marks on lesions that were added."
        )
    if total.volume_mm3_per_scan is not None:
        points = [(scan, each.volume_mm3) for scan, each in outputs.items()]
        interval = total.intervals.get("volume_mm3_per_scan")
        row = Row("Volume", points, total.volume_mm3_per_scan, interval)
        yield Dots("All that the tool marks", [row], Axis("mm³", low=0))
    if total.by_structure:
        rows: list[list[Cell]] = [
            [each.name, each.volume_mm3_per_scan / 1000, each.missing_scans]
            for each in total.by_structure.values()
        ]
        yield Table("Each structure", ["Structure", "Mean volume, ml", "Scans without it"], rows)
    yield _scans_table(total, outputs)


def _scans_table(total: UntouchedEvidence, outputs: dict[str, UntouchedOutput]) -> Table:
    columns = ["Scan"]
    rows: dict[str, list[Cell]] = {scan: [scan] for scan in outputs}

    def add_column(title: str, values: Sequence[Cell]) -> None:
        columns.append(title)
        for row, value in zip(rows.values(), values, strict=True):
            row.append(value)

    if total.volume_mm3_per_scan is not None:
        add_column("Marked, ml", [each.volume_mm3 / 1000 for each in outputs.values()])
    if total.lesions_per_scan is not None:
        add_column("Lesions", [each.lesions for each in outputs.values()])
    if total.by_structure:
        add_column("Structures", [len(each.structures) for each in outputs.values()])
    return Table("Each scan", columns, list(rows.values()), by_scan=True)
