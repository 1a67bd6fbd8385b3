"""The segcard, and the comparison of several."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Interval,
    NotCovered,
    Record,
    Scores,
    picture_fields,
)
from bidsgate.results.groups import Groups
from bidsgate.results.launches import Tool
from bidsgate.results.structures import ToolKind
from bidsgate.results.untouched import Suspect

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


class StructureVolume(Figures):
    """One structure over the scans. A scan that lacks it counts as 0."""

    name: str
    volume_mm3_per_scan: float
    missing_scans: int
    intervals: dict[str, Interval] = {}


class UntouchedEvidence(Evidence):
    """`evidence.untouched`: what the tool gives on the scans themselves."""

    tool_kind: ToolKind
    volume_mm3_per_scan: float | None
    """Of all that is marked. Null for a table, whose columns may overlap."""
    lesions_per_scan: float | None
    empty_scans: int
    """Those on which the tool marks nothing."""
    by_structure: dict[str, StructureVolume] = {}
    """For label maps and tables."""
    suspect_scans: int = 0
    suspects: list[Suspect] = []
    """The scans on which the tool probably failed, worst first."""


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
    demand: str = ""
    """The bound in words, as "at least 0.9"."""
    label: str = ""
    """The figure's name in words."""


class Verdict(Record):
    """Without bounds a card is `measured`, or `incomplete` if a case failed or none was scored."""

    status: Literal["passed", "failed", "measured", "incomplete"]
    summary: str
    requirements: list[Judgement] = []
    headlines: list[str] = []
    """The first page's figures in words."""
    weakest_points: list[str] = []

    @classmethod
    def of(cls, judged: Sequence[Judgement], failures: Sequence[Failure], scored: bool) -> Self:
        """A failed case fails the gate, as does an experiment or a card with no scan `scored`."""
        faults = []
        if failures:
            faults.append(f"{len(failures):,} {'case' if len(failures) == 1 else 'cases'} failed")
        elif not scored:
            faults.append("there was nothing to score")
        if not judged:
            summary = ", and ".join(["No requirement was set", *faults])
            return cls(status="incomplete" if faults else "measured", summary=f"{summary}.")
        missed, total = sum(not each.met for each in judged), len(judged)
        if total == 1:
            said = f"The requirement was {'missed' if missed else 'met'}"
        elif missed:
            said = f"{missed} of {total} requirements {'was' if missed == 1 else 'were'} missed"
        else:
            said = f"All {total} requirements were met"
        return cls(
            status="failed" if missed or faults else "passed",
            summary=f", {'and' if missed else 'but'} ".join([said, *faults]) + ".",
            requirements=list(judged),
        )

    @property
    def exit_code(self) -> int:
        return int(self.status == "failed")

    @property
    def lines(self) -> list[str]:
        """What to print."""
        lines = [*self.headlines, *(f"Weak point: {text}" for text in self.weakest_points)]
        for each in self.requirements:
            line = f"{'met   ' if each.met else 'MISSED'} {each.requirement}: {each.finding}"
            if each.label:
                line += f" [{each.label}]"
            lines.append(line)
        return [*lines, f"{self.status.capitalize()}: {self.summary}"]


class Details(Record):
    """Every scan's results, from which a card can be pooled, drawn again or compared."""

    scores: dict[str, dict[str, Any]] = {}
    """The content of each experiment's scores file. It holds no picture."""
    runs: list[Run] = []

    @classmethod
    def of(cls, scores: Mapping[str, Scores[Any, Any]], runs: Sequence[Run]) -> Self:
        on_the_card = {"summary": True, "failures": True}
        content = {
            name: each.model_dump(mode="json", exclude=picture_fields(type(each)) | on_the_card)
            for name, each in scores.items()
        }
        return cls.model_construct(scores=content, runs=list(runs))


class Segcard(Document):
    """`<pipeline>_segcard.json`."""

    segmenter: str
    bidsgate_version: str
    verdict: Verdict
    evidence: dict[str, dict[str, Any]]
    """Each experiment's summary, by `evidence_key`; and `untouched` and `cost`."""
    missing: list[str]
    """The keys that `evidence` lacks."""
    failures: list[Failure]
    not_covered: list[NotCovered] = []
    notes: list[str] = []
    command: str = ""
    tools: list[Tool] = []
    groups: Groups = {}
    """For each column of `--by`, each scan's value."""
    details: Details | None = None
    details_sha256: str | None = None
    """In place of `details` on a large card: they lie beside it, in `<stem>.details.json.gz`."""
    pictures_sha256: str | None = None
    """Of `<stem>.pictures.gz`, which holds the pictures that were left out of `details`."""
