"""The page of `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator

from bidsgate.experiments.reference.blocks import cohort_blocks
from bidsgate.experiments.reference.records import EvaluationResult
from bidsgate.reports.blocks import Block, Heading, Table, Text
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.reports.pages import page


def evaluation_page(result: EvaluationResult) -> str:
    lead = "No case could be scored."
    total = result.summary
    if total and total.nothing_scored:
        lead = (
            f"No prediction could be scored: of {counted(total.scans, 'case')}, "
            f"{total.missing_predictions:,} had none and {total.refused_predictions:,} had one "
            "that was refused. The reasons are below."
        )
    elif total:
        count = len(total.regions)
        names = listed(map(total.title, total.regions)) if count <= 6 else f"{count} labels"
        over = f" over {names}" if count > 1 else ""
        lead = (
            f"Mean Dice {number(total.dice_mean)}{over} in {counted(total.scans, 'case')}, by the "
            f"{total.protocol_title} protocol."
        )
        failed = total.missing_predictions + total.refused_predictions
        if failed:
            lead += f" That counts {counted(failed, 'case')} without a usable prediction as 0."
    return page(f"{result.pipeline} against reference masks", list(_blocks(result)), lead=lead)


def _blocks(result: EvaluationResult) -> Iterator[Block]:
    unscored = len({f.scan for f in result.failures} - {case.scan for case in result.results})
    if unscored:
        text = f"The reference of {counted(unscored, 'case')} could not be used; see Failures."
        yield Text(text, warning=True)
    if result.summary and not result.summary.nothing_scored:
        yield from cohort_blocks(result)
    yield Heading("Failures")
    rows = [(each.scan, each.reason) for each in result.failures]
    rows += [(path, "no reference belongs to it") for path in result.unpaired_predictions]
    yield Table("", ("Case", "Reason"), rows) if rows else Text("None.")
    yield Heading("How this was made")
    given = [(name.replace("_", "-"), str(value)) for name, value in result.scoring.items()]
    yield Table(
        "",
        ("Setting", "Value"),
        [("bidsgate", result.bidsgate_version), *given],
        "Each input's SHA-256 is in evaluation.json.",
    )
