"""Truth and scores of the `robustness` experiment."""

from typing import Any, Literal

from pydantic import model_validator

from bidsgate.experiments.robustness.corruptions import CorruptionPlan
from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Interval,
    Picture,
    PooledFigures,
    Record,
    Scores,
)
from bidsgate.results.cases import UNCORRUPTED as UNCORRUPTED
from bidsgate.results.structures import OfOneKind, Structure

Truth = Literal["reference", "lesions", "virtual", "consistency"]


class RobustnessTruth(Document):
    """What the cases are scored against, and how each was made."""

    truth: Truth
    grid: str
    """The modality whose grid the truth is on."""
    uncorrupted: str
    """The condition that is severity 0."""
    plans: dict[str, CorruptionPlan]
    """By condition. With a search, of every case that it may choose."""
    unchanged: list[str] = []
    """Conditions whose downsampling is no coarser than that grid already is."""
    in_view: list[str] = []
    """Conditions that move the head rigidly and keep the whole brain in the image."""
    labelled: bool = False
    """Whether the reference has several labels, so that a dseg lies beside each mask."""
    why_not_virtual: str | None = None
    """Why the scan could not host the virtual patient that is the default."""


class CaseScore(Figures):
    """One case. A null or failed prediction has Dice 0, and the image's diagonal as its HD95."""

    condition: str
    corruption: str | None
    severity: int
    outcome: Literal["scored", "null", "failed"]
    """`null`: the tool marked nothing. `failed`: it gave nothing that could be read."""
    dice: float | None
    """Null if the corruption left nothing of the truth. Of a label map, the mean over labels."""
    hd95_mm: float | None
    truth_mm3: float
    predicted_mm3: float | None
    unchanged: bool = False
    volume_change_pct: float | None = None
    """Of the structure of 1 ml or more that changed most. Lesion tools have none."""
    unmoved: bool = False
    """Whether the output is just that of the uncorrupted case, although the anatomy moved."""
    dice_by_structure: dict[str, float] = {}
    volume_change_pct_by_structure: dict[str, float] = {}
    """From the uncorrupted case, beyond what a movement did to the true volume."""
    sampling_pct_by_structure: dict[str, float] = {}
    """How much a downsampling changes the truth's own volume, which is no fault of the tool."""
    picture: Picture | None = None
    """With the tool's output. Only for the worst case of each break, among all scans."""


class RobustnessScore(OfOneKind):
    """One scan's score."""

    truth: Truth
    grid: str
    cases: list[CaseScore]
    """Severity 0 first."""
    failures: list[Failure]
    """Why each failed case failed."""
    strips: list[Picture] = []
    """One for each corruption."""
    protocol: str | None = None
    """The BraTS protocol whose regions are the structures, if they are."""
    structures: dict[str, Structure] = {}
    """Their sizes in the uncorrupted truth."""
    invented: list[str] = []
    """Those of them that only corrupted cases have, whose size is their largest."""
    volume_tolerance_pct: float = 5.0
    suite: dict[str, list[int]] = {}
    """The severities of each corruption that the figures stand for, if only some were run."""
    why_not_virtual: str | None = None
    """Why the scan could not host the virtual patient that is the default."""


class Level(Figures):
    """One corruption at one severity: means and SDs over subjects."""

    severity: int
    cases: int
    null_predictions: int
    failed_cases: int
    empty_truths: int
    """Cases that are in no mean, because the corruption left nothing of the truth."""
    unchanged_cases: int
    dice: float | None
    dice_sd: float | None
    hd95_mm: float | None
    hd95_sd_mm: float | None
    hd95_without_nulls_mm: float | None
    abs_volume_change_pct: float | None = None
    """The mean size of the change, for the structure of 1 ml or more where that is greatest."""
    estimated_cases: int = 0
    """Cases that were not run, and are estimates in these means."""
    intervals: dict[str, Interval] = {}


class Aggregates(PooledFigures):
    """Over severities, with weights of (2/3)ˢ. A positive degradation is a loss."""

    null_predictions: int
    failed_cases: int
    empty_truths: int
    dice_weighted_mean: float | None
    dice_degradation: float | None
    hd95_weighted_mean_mm: float | None
    hd95_degradation_mm: float | None
    hd95_without_nulls_weighted_mean_mm: float | None
    hd95_without_nulls_degradation_mm: float | None
    dice_sd_weighted_mean: float | None
    dice_sd_degradation: float | None
    hd95_sd_weighted_mean_mm: float | None
    hd95_sd_degradation_mm: float | None
    abs_volume_change_pct_weighted_mean: float | None = None
    breaks_at: int | None
    """The first severity that was run at which mean Dice is under 80 % of its clean value. A
    structure's Dice, a change of its volume beyond the tolerance and an output that does not move
    count too. The break lies above `holds_to`, and at most here."""
    holds_to: int
    """The highest severity that was run below that; 0 if there is none."""


class Break(Record):
    """What went wrong at the first severity that broke the tool."""

    severity: int
    cause: Literal["dice", "volume", "unmoved"]
    structure: str | None = None
    value: float | None = None
    """The mean Dice, or the mean size of the volume change with the sign of most of it."""
    estimated: bool = False
    """Whether `value` includes estimates for scans that were not run at this severity."""


class Curve(Aggregates):
    """One corruption."""

    levels: list[Level]
    first_break: Break | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_first_break(cls, stored: Any) -> Any:
        """Release 1.0.0 stored only the severity of a break, since only Dice could cause one."""
        if not isinstance(stored, dict) or "first_break" in stored:
            return stored
        for level in map(Level.model_validate, stored.get("levels", ())):
            if level.severity == stored.get("breaks_at"):
                found = Break(severity=level.severity, cause="dice", value=level.dice)
                return stored | {"first_break": found}
        return stored


class StructureRobustness(Structure, Figures):
    """One structure, over all corrupted cases that were run."""

    clean_dice: float | None
    dice: float | None
    """In the case where it is lowest."""
    dice_case: str | None
    volume_change_pct: float | None
    """In the case where it is largest; a loss is negative."""
    volume_change_case: str | None
    believable_volume_change_pct: float | None
    """1.96 times the root mean square change, with the severities' weights."""
    breaks_at: int | None


class RobustnessEvidence(OfOneKind, Aggregates, Evidence):
    """`evidence.robustness` of a segcard. Figures are means over corruptions, or their worst."""

    truth: Truth
    hd95_convention: str = "directed"
    severities: list[int]
    cases: int
    clean: Level
    by_corruption: dict[str, Curve]
    volume_change_pct: float | None = None
    """The largest of any structure of 1 ml or more, in any case."""
    by_structure: dict[str, StructureRobustness] = {}
    """Worst first."""
    estimated_cases: int = 0
    untried: list[str] = []
    """Corruptions that no scan got, for want of runs. While there are any, `holds_to` is 0."""


class RobustnessScores(Scores[RobustnessScore, RobustnessEvidence]):
    """`scores_robustness.json`."""


SCORES = RobustnessScores
