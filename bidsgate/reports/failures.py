"""Failed cases, on a card and on a subject's page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from bidsgate.reports.blocks import Block, Cell, Link, Table, Text
from bidsgate.reports.numbers import counted
from bidsgate.results.base import Failure

_REASON_LETTERS = 600
_FEWEST_LETTERS = 100
_ALL_LETTERS = 400_000
_NAMED_SUBJECTS = 20
_STAGES = {"prepare": "Refused for", "run": "The tool failed in", "score": "Not scored in"}


def on_a_card(failures: Sequence[Failure], in_output_folder: bool) -> Iterator[Block]:
    yield Text(
        f"{counted(len(failures), 'case')} failed. A scan that was not scored is in no figure, "
        "unless its section says that it counts at the worst, so the figures may flatter the tool.",
        warning=True,
    )
    yield from failure_blocks("", failures, in_output_folder)


def failure_blocks(
    title: str, failures: Sequence[Failure], in_output_folder: bool
) -> Iterator[Block]:
    """Why each failed, and how to run it again. Only a page in the output folder can link logs."""
    letters = max(min(_REASON_LETTERS, _ALL_LETTERS // len(failures)), _FEWEST_LETTERS)
    with_logs = in_output_folder and any(each.log for each in failures)
    columns = ["Scan", "What happened"]
    if with_logs:
        columns.insert(1, "Log")
    rows = []
    for each in failures:
        reason = each.reason if len(each.reason) <= letters else f"{each.reason[:letters]}…"
        row: list[Cell] = [each.scan, f"{_STAGES[each.stage]} {each.experiment}. {reason}"]
        if with_logs:
            row.insert(1, _log_link(each))
        rows.append(row)
    yield Table(title, columns, rows, by_scan=True)
    launched = [each for each in failures if each.stage == "run"]
    if launched:
        yield Text(
            "A log's first line is the command that was run. To run these cases again with the "
            "same tool, add this to the participant level's command; then repeat the group level.",
            code=_flags_for(launched),
        )


def _log_link(failure: Failure) -> Cell:
    """A log's path comes from a file, so it must not lead out of the folder."""
    if not failure.log or not failure.log.startswith("derivatives/") or "/../" in failure.log:
        return ""
    return Link("log", quote(failure.log))


def _flags_for(failures: Sequence[Failure]) -> str:
    labels = sorted({each.subject.removeprefix("sub-") for each in failures})
    if len(labels) > _NAMED_SUBJECTS:
        labels = [*labels[:_NAMED_SUBJECTS], "…"]
    return " ".join(["--participant-label", *labels])
