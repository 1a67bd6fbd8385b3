"""Any number of tools on the same cases, best first."""

from typing import Literal

from bidsgate.results.base import Document, Interval, Record


class RankedFigure(Record):
    """A figure that every tool's entry has."""

    name: str
    """Its full name under a card's `evidence`."""
    label: str
    unit: str
    percent: bool
    better: Literal["higher", "lower"] | float
    """Which way is better, or the best value."""


class Reading(Record):
    """A figure as the tool's card has it."""

    value: float | None
    interval: Interval | None = None


class TunedSetting(Record):
    """The setting at which a tool does best on virtual patients, and what it scores there."""

    threshold: float | None
    """Null for a tool that writes masks."""
    min_mm3: float
    value: float | None


class RankedTool(Record):
    pipeline: str
    rank: int
    """Tools with equal scores share a rank."""
    best_rank: int
    """One more than the number of tools that are clearly better."""
    worst_rank: int
    """The number of tools, less those that are clearly worse."""
    chance_best: float | None
    """That it would lead with many more subjects. Null with under three."""
    score: float | None
    """What the order is by. A scan that only other tools were scored on counts at the worst."""
    lacks: dict[str, str] = {}
    """Why it has no value of a figure that the order is by. Such a tool comes after the others."""
    figures: dict[str, Reading]
    tuned: TunedSetting | None = None
    by: dict[str, dict[str, Reading]] = {}
    """The first figure that the order is by, in each group of each `--by` column."""
    weakest_point: str | None
    failed_scans: list[str]
    seconds_median: float | None
    """Of one run, if bidsgate ran the tool."""
    peak_memory_mb_max: float | None


GapFinding = Literal["clear", "clear but small", "unclear", "identical", "untested"]


class Gap(Record):
    """How far one tool is ahead of a later one, in the score's unit."""

    ahead: str
    behind: str
    lead: float
    interval: Interval | None
    """For this pair alone."""
    p: float | None
    """Two-sided, and adjusted for the number of pairs."""
    finding: GapFinding
    """`clear but small` is under the smallest change that matters."""

    @property
    def is_clear(self) -> bool:
        return self.finding in ("clear", "clear but small")


class ScanAgreement(Record):
    """How alike the tools' outputs are on one untouched scan, from 0 to 1.

    Between two masks that is their Dice; between two tables, 1 less their relative difference.
    """

    scan: str
    agreement: float
    """The mean over pairs of tools."""
    volumes_mm3: dict[str, float]
    """By tool."""
    fall: float
    """The most by which one tool agrees less with the others than usual. From 1 it stands out."""
    odd_one_out: str | None
    """That tool, if the others agree among themselves as usual."""


class Ranking(Document):
    """`ranking.json`."""

    bidsgate_version: str
    tools: list[RankedTool]
    """Best first."""
    ranked_by: list[str]
    """The figures' names. With several, `score` is the weighted mean shortfall from the best tool
    in each, counted in smallest changes that matter."""
    score: RankedFigure
    smallest_change: float = 0.0
    """The smallest difference in `score` that matters."""
    at_own_best: bool
    """Whether each tool that was tuned is ranked at its tuned setting."""
    subjects: int
    figures: list[RankedFigure]
    gaps: list[Gap]
    agreement: float | None = None
    """On the median untouched scan."""
    disagreements: list[ScanAgreement] = []
    """The untouched scans on which the tools agree far less than usual, worst first."""
    notes: list[str] = []
