"""The segcard, and the comparison of several."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import computed_field

from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Interval,
    Record,
    Scores,
    picture_fields,
)
from bidsgate.results.launches import Tool
from bidsgate.results.structures import ToolKind

COST = "cost"

Status = Literal["regression", "undecided", "improved", "no clear change", "identical"]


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
        return [
            *self.headlines,
            *(f"Weak point: {text}" for text in self.weakest_points),
            *(
                f"{'met   ' if each.met else 'MISSED'} {each.requirement}: {each.finding}"
                + f" [{each.label}]" * bool(each.label)
                for each in self.requirements
            ),
            f"{self.status.capitalize()}: {self.summary}",
        ]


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
    notes: list[str] = []
    command: str = ""
    tools: list[Tool] = []
    details: Details | None = None
    details_sha256: str | None = None
    """In place of `details` on a large card: they lie beside it, in `<stem>.details.json.gz`."""
    pictures_sha256: str | None = None
    """Of `<stem>.pictures.gz`, which holds the pictures that were left out of `details`."""


class Contrast(Record):
    """One figure of a tool against the first tool's, on what both have."""

    experiment: str
    name: str
    label: str
    unit: str
    kind: Literal["proportion", "rate", "mean"]
    better: Literal["higher", "lower"]
    target: float | None = None
    """The best value, if the figure has one. The distances from it are then what is compared."""
    main: bool = False
    pairs: int
    subjects: int
    first: float
    second: float
    difference: float
    interval: Interval | None = None
    """At the confidence 1 − 2 `alpha`: it leaves out zero exactly when a test finds a change.
    Null without a test, or where the finding rests on a collapse or a large fall alone."""
    p_worse: float | None = None
    """One-sided. Null if there is no test."""
    p_better: float | None = None
    alpha: float = 0
    """This figure's part of the allowance for false alarms."""
    finding: Literal["worse", "better", "identical", "tolerated", "unclear", "untested"]
    """`tolerated` is a change within `--margin`, or within the figure's own tolerance."""
    grounds: list[Literal["collapse", "large fall", "beyond chance"]] = []
    """Why it is worse. The first two hold for these scans, whatever the interval."""
    collapsed: list[str] = []
    """The scans on which it collapsed, or lost its value."""
    fault: str = ""
    """If it is worse, what that means in words."""
    margin: float | None = None
    """The fall that the user asked to have ruled out."""
    subjects_needed: int | None = None
    """If it is undecided: about how many would decide it, four times in five."""
    by_scan: dict[str, float]
    """Each scan's own difference."""

    @property
    def undecided(self) -> bool:
        """Whether it had to be shown to be no worse, and was not."""
        return self.finding == "untested" or (self.finding == "unclear" and self.margin is not None)


class UntouchedScan(Record):
    """What the first tool and the other marked on a scan into which nothing was injected."""

    scan: str
    volumes_mm3: tuple[float, float]
    lesions: tuple[int, int]
    dice: float | None
    """Between the two, estimated. Null if both are empty, or they lie on different grids."""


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
    lacking: list[str] = []
    """The experiments and figures of the first card that this one lacks. Each is a regression."""
    untested: list[str] = []
    """The experiments whose results differ, but have no figure that could be paired."""
    untouched: list[UntouchedScan] = []
    notes: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        findings = {each.finding for each in self.contrasts}
        if self.new_failures or self.lacking or "worse" in findings:
            return "regression"
        if self.untested or any(each.undecided for each in self.contrasts):
            return "undecided"
        if "better" in findings:
            return "improved"
        return "identical" if findings <= {"identical"} else "no clear change"

    @property
    def regressed(self) -> bool:
        """Whether it fails the gate: it is worse, or could not be tested."""
        return self.status in ("regression", "undecided")


class Comparison(Document):
    """`comparison.json`."""

    bidsgate_version: str
    first: str
    others: list[Challenger]

    @property
    def regressed(self) -> bool:
        return any(other.regressed for other in self.others)
