"""The tool's run time and memory on a card."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from bidsgate.reports.blocks import Axis, Block, Dots, Row, Table
from bidsgate.reports.numbers import counted
from bidsgate.reports.section import Headline, headline
from bidsgate.results.card import Cost, Run
from bidsgate.results.launches import Launch

TITLE = "Time and memory"
QUESTION = "What does one launch of the tool take, on the machine that ran it?"
COMMAND = "bidsgate BIDS OUT participant --cmd TOOL"

_SLOWEST = 5


def launch_notes(launches: Sequence[Launch]) -> list[str]:
    """Which outputs were not made by the last command that asked for them, and which in batches."""
    reused = Counter(each.reused for each in launches if each.reused)
    notes = [
        f"{count:,} of the tool's {len(launches):,} outputs were reused from an earlier run. "
        f"The tool seemed unchanged: {grounds}."
        for grounds, count in reused.most_common(3)
    ]
    rest = reused.total() - sum(count for _, count in reused.most_common(3))
    if rest:
        notes.append(f"{rest:,} more were reused after checks of the same kind.")
    largest = max((each.batch for each in launches), default=1)
    if largest > 1:
        notes.append(f"A launch had up to {largest} cases, and its time is shared among them.")
    return notes


def headlines(cost: Cost) -> Iterator[Headline]:
    threads = counted(cost.threads_max, "thread")
    yield headline(cost, "seconds_median", "Median time", f"per launch, {threads}", unit="s")
    yield headline(cost, "seconds_max", "Longest time", "wall clock", unit="s")
    yield headline(cost, "peak_memory_mb_max", "Peak memory", "of any launch", unit="MB")


def body(cost: Cost, runs: Sequence[Run]) -> Iterator[Block]:
    times = [(run.name, run.seconds) for run in runs]
    yield Dots(
        "Wall-clock time",
        [Row("Per launch", times, cost.seconds_median)],
        Axis("seconds", low=0),
        point="launch",
        pooled="median",
    )
    if cost.peak_memory_mb_median is not None:
        peaks = [(run.name, run.peak_memory_mb) for run in runs]
        row = Row("Of all its processes", peaks, cost.peak_memory_mb_median)
        yield Dots("Peak memory", [row], Axis("MB", low=0), point="launch", pooled="median")
    slowest = sorted(runs, key=lambda run: -run.seconds)[:_SLOWEST]
    yield Table(
        "The slowest launches",
        ["Case", "Seconds", "Peak MB", "Threads", "Failed"],
        [[r.name, r.seconds, r.peak_memory_mb, r.threads, r.failed] for r in slowest],
        by_scan=True,
    )
