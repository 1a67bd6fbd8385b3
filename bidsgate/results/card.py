"""The segcard, and the comparison of several."""

from collections.abc import Sequence
from typing import Any, Literal

from bidsgate.results.base import Document, Failure, Figures, Interval, Record
from bidsgate.results.launches import Tool

COST = "cost"


class Run(Record):
    """What one launch of the tool took."""

    name: str
    seconds: float
    peak_memory_mb: float | None
    threads: int
    failed: bool


class Cost(Figures):
    """`evidence.cost`: the tool's run time and memory over its launches, failed ones included."""

    launches: int
    failed_launches: int
    seconds_median: float
    seconds_mean: float
    seconds_max: float
    peak_memory_mb_median: float | None
    peak_memory_mb_max: float | None
    threads_max: int


class Judgement(Record):
    """One requirement, and how it fared."""

    requirement: str
    figure: str
    """Its full name under `evidence`."""
    value: float | None
    """What was held against the bound: the figure, or its confidence bound."""
    met: bool
    finding: str
    """The same in words."""


class Verdict(Record):
    """Without requirements a card is `measured`, or `incomplete` if a case failed."""

    status: Literal["passed", "failed", "measured", "incomplete"]
    summary: str
    requirements: list[Judgement] = []
    headlines: list[str] = []
    """The first page's figures in words."""
    weakest_points: list[str] = []

    @classmethod
    def of(cls, judged: Sequence[Judgement], failures: Sequence[Failure]) -> "Verdict":
        """A failed case fails the gate, whatever the figures of the others."""
        failed = f"{len(failures):,} {'case' if len(failures) == 1 else 'cases'} failed"
        if not judged:
            unset = "No requirement was set"
            if failures:
                return cls(status="incomplete", summary=f"{unset}, and {failed}.")
            return cls(status="measured", summary=f"{unset}.")
        met = sum(each.met for each in judged)
        summary = (
            f"{met} of {len(judged)} {'requirement' if len(judged) == 1 else 'requirements'} met"
        )
        if failures:
            summary += f", {'but' if met == len(judged) else 'and'} {failed}"
        passed = met == len(judged) and not failures
        return cls(
            status="passed" if passed else "failed",
            summary=f"{summary}.",
            requirements=list(judged),
        )

    @property
    def exit_code(self) -> int:
        return int(self.status == "failed")

    @property
    def lines(self) -> list[str]:
        """What to print."""
        return [
            *self.headlines,
            *(f"Weak point: {text}" for text in self.weakest_points),
            *(
                f"{'met   ' if each.met else 'MISSED'} {each.requirement}: {each.finding}"
                for each in self.requirements
            ),
            f"{self.status.capitalize()}: {self.summary}",
        ]


class Details(Record):
    """Every scan's results, from which a card can be pooled, drawn again or compared."""

    scores: dict[str, dict[str, Any]] = {}
    """The content of each experiment's scores file. Pictures beyond a budget are blank."""
    runs: list[Run] = []


class Segcard(Document):
    """`<pipeline>_segcard.json`."""

    segmenter: str
    bidsgate_version: str
    verdict: Verdict
    evidence: dict[str, dict[str, Any]]
    """Each experiment's summary, by `evidence_key`, and `cost`."""
    missing: list[str]
    """The keys that `evidence` lacks."""
    failures: list[Failure]
    notes: list[str] = []
    command: str = ""
    tools: list[Tool] = []
    details: Details | None = None
    details_sha256: str | None = None
    """In place of `details` on a large card: they lie beside it, in `<stem>.details.json.gz`."""


class Contrast(Record):
    """One figure of a tool against the first tool's, on what both have."""

    experiment: str
    name: str
    label: str
    unit: str
    kind: Literal["proportion", "rate", "mean"]
    better: Literal["higher", "lower"]
    pairs: int
    subjects: int
    first: float
    second: float
    difference: float
    interval: Interval | None
    p_worse: float | None
    """One-sided. Null if there are too few subjects for a test."""
    p_better: float | None
    alpha: float
    """This figure's part of the allowance for false alarms."""
    finding: Literal["worse", "better", "unclear", "untested"]
    by_scan: dict[str, float]
    """Each scan's own difference."""


class ChangedLesion(Record):
    experiment: str
    scan: str
    position: int
    """In the scan's list of lesions, from 0."""
    index: int
    nominal_volume_mm3: float
    change: Literal["lost", "gained"]


class Challenger(Record):
    """A later card against the first."""

    segmenter: str
    contrasts: list[Contrast]
    changed_lesions: list[ChangedLesion]
    new_failures: list[Failure]
    """On scans where the first tool had none, or fewer. Each is a regression."""
    notes: list[str]

    @property
    def regressed(self) -> bool:
        return bool(self.new_failures) or any(each.finding == "worse" for each in self.contrasts)


class Comparison(Document):
    """`comparison.json`."""

    bidsgate_version: str
    first: str
    others: list[Challenger]

    @property
    def regressed(self) -> bool:
        return any(other.regressed for other in self.others)
