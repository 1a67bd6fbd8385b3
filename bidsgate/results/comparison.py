"""Later cards against the first."""

from typing import Literal

from pydantic import computed_field

from bidsgate.results.base import Document, Failure, Interval, Record

Status = Literal["regression", "undecided", "improved", "no clear change", "identical"]
Finding = Literal["worse", "trade-off", "minor loss", "better", "unclear", "tolerated", "identical"]
Ground = Literal["collapse", "fall", "large loss"]


class Contrast(Record):
    """One figure of a tool against the first tool's, on the scans that both have."""

    experiment: str
    name: str
    label: str
    unit: str
    percent: bool = False
    """Whether it is a share that pages show in per cent."""
    main: bool = False
    leads: bool = False
    """Whether it is the first main figure, to which `--margin` applies."""
    first: float | None
    """The value on the first card."""
    second: float | None
    target: float | None = None
    """The best value, if the figure has one. The distances from it are then what is judged."""
    better: Literal["higher", "lower"]
    """Which way is better for what is judged. The next five fields are of that too."""
    difference: float
    interval: Interval | None = None
    by_scan: dict[str, float]
    """Each scan's own difference."""
    matters: float
    """The smallest change that matters."""
    steps: float
    """The loss, in multiples of that. A gain is negative."""
    pairs: int
    subjects: int
    finding: Finding
    """Only `worse` fails. `tolerated` is too small to matter, and `unclear` may be chance."""
    grounds: list[Ground] = []
    """Why it is worse."""
    collapsed: list[str] = []
    """The scans on which it collapsed, or lost its value."""
    fault: str = ""
    """What its loss means, in words."""
    margin: float | None = None
    """The fall that the user asked to have ruled out."""
    undecided: bool = False
    """Whether that fall could not be ruled out."""
    subjects_needed: int | None = None
    """If it is undecided: about how many would decide it, four times in five."""

    @property
    def gain_steps(self) -> float:
        """The gain, if it is one that matters and is no chance; or else 0."""
        return -self.steps if self.finding == "better" else 0.0


class UnexplainedChange(Record):
    """A structure on an untouched scan that changed by more than the known truth explains."""

    key: str
    name: str
    volumes_mm3: tuple[float, float]
    dice: float | None
    """Between the two tools, estimated."""
    swapped_with: str | None = None
    """The structure with which it has exchanged its volume."""


class UntouchedScan(Record):
    """What the first tool and the other give on a scan into which nothing was injected."""

    scan: str
    volumes_mm3: tuple[float, float]
    """Of all structures together."""
    lesions: tuple[int, int] | None
    dice: float | None
    """Between the two, estimated; of a label map, the lowest. Null without two outlines."""
    identical: bool = False
    unexplained: list[UnexplainedChange] = []
    """Each is a regression."""


class ChangedLesion(Record):
    experiment: str
    scan: str
    index: int
    """The lesion's label in the truth."""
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
    objections: dict[str, str] = {}
    """By experiment or scan, a fault that no figure shows. Each is a regression."""
    untested: list[str] = []
    """The experiments whose results differ, but have no figure that could be paired."""
    untouched: list[UntouchedScan] = []
    by: dict[str, dict[str, list[Contrast]]] = {}
    """The main figures in each group of each `--by` column. One that is worse is a regression."""
    notes: list[str]

    @property
    def worse_groups(self) -> list[tuple[str, str, Contrast]]:
        """Each with its column and its value."""
        return [
            (column, group, contrast)
            for column, by_group in self.by.items()
            for group, contrasts in by_group.items()
            for contrast in contrasts
            if contrast.finding == "worse"
        ]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        findings = {each.finding for each in self.contrasts}
        unexplained = any(scan.unexplained for scan in self.untouched)
        if self.new_failures or self.lacking or unexplained or "worse" in findings:
            return "regression"
        if self.worse_groups or self.objections:
            return "regression"
        if self.untested or any(each.undecided for each in self.contrasts):
            return "undecided"
        gains = [each for each in self.contrasts if each.main and each.finding == "better"]
        has_losses = any(each.steps > 1 for each in self.contrasts)
        if any(each.leads or not has_losses for each in gains):
            return "improved"
        if findings <= {"identical"} and all(scan.identical for scan in self.untouched):
            return "identical"
        return "no clear change"

    @property
    def regressed(self) -> bool:
        """Whether it fails the gate: it is worse, or was not shown to be within the margin."""
        return self.status in ("regression", "undecided")


class Comparison(Document):
    """`comparison.json`."""

    bidsgate_version: str
    first: str
    others: list[Challenger]

    @property
    def regressed(self) -> bool:
        return any(other.regressed for other in self.others)
