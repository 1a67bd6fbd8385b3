"""The truth and the scores of the `virtual` experiment."""

from typing import Literal, Self

from pydantic import model_validator

from bidsgate.results.base import (
    Evidence,
    Figures,
    Picture,
    Point,
    PooledFigures,
    Record,
    Scores,
)
from bidsgate.results.injection import Location, PlannedTruth, VirtualPlan

LoadSource = Literal["estimated", "lesion mask", "floor", "stated"]

# By the upper end of each, in mm³.
SIZES = {"0-100mm3": 100, "100-500mm3": 500, "500-2000mm3": 2000, "2000-infmm3": float("inf")}
PICTURED_MISSES = 4
# The labels of `desc-tissues_dseg`, from 0.
TISSUES = ("outside_brain", "fluid", "cortex", "white_matter")


class VirtualLesion(Record):
    """A 6-connected piece of the truth, on one image's grid."""

    index: int
    volume_mm3: float
    centre_mm: Point
    location: Location


class VirtualTruth(PlannedTruth):
    """The sidecar of `desc-virtual1_dseg`."""

    maps: list[str]
    """The library's maps that gave lesions, the main one first. A lab's go by their SHA-256."""
    own_load_ml: float
    """Of the scan's own lesions: an estimate, or the volume of `--lesion-mask`."""
    requested_load_ml: float
    load_source: LoadSource
    contrast_gains: dict[str, float]
    """By modality, the contrast over the usual, after matching it to the scan's own lesions."""
    grids: dict[str, str]
    """By modality, what ends the `desc` of the labels and of the unjudged zone on its grid."""
    lesions: dict[str, list[VirtualLesion]]
    """By the `desc` of their labels."""
    plan: VirtualPlan | None = None
    """Null in what the first generator made."""


class FoundLesion(VirtualLesion):
    """What became of a lesion. Those of 3 mm³ or less are not counted."""

    size: str
    found: bool
    covered_fraction: float | None = None
    """The share of it that the tool marks."""
    picture: Picture | None = None
    """Only for the largest that were missed."""


class FalseMark(Record):
    """A piece of the prediction that lies outside the truth and the unjudged zone."""

    volume_mm3: float
    centre_mm: Point
    tissue: str
    picture: Picture | None = None


class VirtualFigures(Figures):
    """What a case and a scan both have."""

    dice: float
    lesion_f1: float | None
    lesion_recall: float | None
    lesion_precision: float | None
    volume_ratio: float
    """The judged marks' volume over the truth's."""
    load_ml: float
    """The truth's volume."""
    unjudged_ml: float


class CaseScore(VirtualFigures):
    """One virtual patient."""

    condition: str
    grid: str
    """The modality whose grid was scored on."""
    true_marks: int
    false_lesions: int
    false_volume_mm3: float
    false_volume_mm3_by_tissue: dict[str, float]
    marked_unjudged_mm3: float
    per_lesion: list[FoundLesion]
    largest_false_marks: list[FalseMark]
    picture: Picture | None = None


class Sweep(Record):
    """One scan's figures at each setting of `--tune`: all sizes of one threshold, then the next."""

    thresholds: list[float]
    sizes_mm3: list[float]
    usual_row: int
    """The position of the threshold that is the middle of the output's scale."""
    graded: bool
    """False for a mask, which is the same at every threshold."""
    dice: list[float]
    lesion_f1: list[float]
    """Empty if no lesion is large enough to count."""

    @model_validator(mode="after")
    def _has_a_value_for_each_setting(self) -> Self:
        settings = len(self.thresholds) * len(self.sizes_mm3)
        if not settings or len(self.dice) != settings or len(self.lesion_f1) not in (0, settings):
            raise ValueError("a sweep needs one value for each threshold and size")
        return self


class VirtualScore(VirtualFigures):
    """One scan: means over its virtual patients."""

    own_load_ml: float
    load_source: LoadSource
    generator_version: int = 1
    """That of the cases, on which the estimate's error depends."""
    false_lesions: float
    false_volume_mm3: float
    per_case: list[CaseScore]
    sweep: Sweep | None = None
    expert_dice: float | None = None
    """Of the scan itself, against its reference mask."""


class VirtualEvidence(Evidence):
    """`evidence.virtual` of a segcard. Recall and precision pool lesions; the rest are means."""

    by_size: dict[str, PooledFigures]
    by_location: dict[str, PooledFigures]
    false_by_tissue: dict[str, PooledFigures]
    tuned: PooledFigures | None = None
    """With `--tune`, the best setting for Dice."""
    tuned_for_f1: PooledFigures | None = None


class VirtualScores(Scores[VirtualScore, VirtualEvidence]):
    """`scores_virtual.json`."""


SCORES = VirtualScores
