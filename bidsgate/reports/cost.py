"""The tool's run time and memory on a card."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bidsgate.reports.blocks import Axis, Block, Dots, Row, Table
from bidsgate.reports.numbers import counted
from bidsgate.reports.section import Headline, headline
from bidsgate.results.card import Cost, Run

TITLE = "Time and memory"
QUESTION = "What does one launch of the tool take, on the machine that ran it?"
COMMAND = "bidsgate BIDS OUT participant --cmd TOOL"

_SLOWEST = 5


def headlines(cost: Cost) -> Iterator[Headline]:
    threads = counted(cost.threads_max, "thread")
    yield headline(cost, "seconds_median", "Median time", f"per launch, {threads}", unit="s")
    yield headline(cost, "seconds_max", "Longest time", "wall clock", unit="s")
    yield headline(cost, "peak_memory_mb_max", "Peak memory", "of any launch", unit="MB")


def body(cost: Cost, runs: Sequence[Run]) -> Iterator[Block]:
    caption = "Each point is a launch, and the diamond is the median."
    times = [(run.name, run.seconds) for run in runs]
    yield Dots(
        "Wall-clock time",
        [Row("Per launch", times, cost.seconds_median)],
        Axis("seconds", low=0),
        caption,
    )
    if cost.peak_memory_mb_median is not None:
        peaks = [(run.name, run.peak_memory_mb) for run in runs]
        row = Row("Of all its processes", peaks, cost.peak_memory_mb_median)
        yield Dots("Peak memory", [row], Axis("MB", low=0), caption)
    slowest = sorted(runs, key=lambda run: -run.seconds)[:_SLOWEST]
    yield Table(
        "The slowest launches",
        ["Case", "Seconds", "Peak MB", "Threads", "Failed"],
        [[r.name, r.seconds, r.peak_memory_mb, r.threads, r.failed] for r in slowest],
        by_scan=True,
    )
