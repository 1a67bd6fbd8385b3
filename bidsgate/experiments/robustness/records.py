"""Truth and scores of the `robustness` experiment."""

from typing import Literal

from bidsgate.experiments.robustness.plans import CorruptionPlan
from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Interval,
    Picture,
    Record,
    Scores,
)

Truth = Literal["reference", "lesions", "consistency"]


class RobustnessTruth(Document):
    """What the cases are scored against, and how each was made."""

    truth: Truth
    grid: str
    """The modality whose grid the truth is on."""
    uncorrupted: str
    """The condition that is severity 0."""
    plans: dict[str, CorruptionPlan]
    """By condition."""
    unchanged: list[str] = []
    """Conditions whose downsampling is no coarser than that grid already is."""


class CaseScore(Figures):
    """One case. A null or failed prediction has Dice 0, and the image's diagonal as its HD95."""

    condition: str
    corruption: str | None
    severity: int
    outcome: Literal["scored", "null", "failed"]
    """`null`: the tool marked nothing. `failed`: it gave nothing that could be read."""
    dice: float | None
    """Null, like `hd95_mm`, only if the corruption left nothing of the truth."""
    hd95_mm: float | None
    truth_mm3: float
    predicted_mm3: float | None
    unchanged: bool = False


class RobustnessScore(Record):
    """One scan's score."""

    truth: Truth
    grid: str
    cases: list[CaseScore]
    """Severity 0 first."""
    failures: list[Failure]
    """Why each failed case failed."""
    strips: list[Picture]
    """One for each corruption."""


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
    intervals: dict[str, Interval] = {}


class Aggregates(Figures):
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
    breaks_at: int | None
    """The first severity at which mean Dice is under 80 % of its clean value."""
    holds_to: int
    """The highest severity tried below that; 0 if there is none."""


class Curve(Aggregates):
    """One corruption."""

    levels: list[Level]


class RobustnessEvidence(Aggregates, Evidence):
    """`evidence.robustness` of a segcard. Figures are means over corruptions, or their worst."""

    truth: Truth
    hd95_convention: str = "directed"
    severities: list[int]
    cases: int
    clean: Level
    by_corruption: dict[str, Curve]


class RobustnessScores(Scores[RobustnessScore, RobustnessEvidence]):
    """`scores_robustness.json`."""


SCORES = RobustnessScores
