"""Scores of the `lesions` experiment."""

from typing import Literal

from bidsgate.results.base import Figures, Interval, Picture, Point, Record
from bidsgate.results.sketch import MaskSketch

Outcome = Literal["recovered", "untouched", "too little covered", "swamped", "marked on the twin"]

SIZE_BINS = ("0-100mm3", "100-500mm3", "500-infmm3")
HEIGHT_BINS = ("lower", "middle", "upper")

NO_TWIN = "no prediction on a clean twin was given"
NO_LESIONS = "there is no injected lesion to count"


class LesionOutcome(Record):
    """What became of one injected lesion."""

    id: int
    """Its value in the label maps."""
    centre_mm: Point
    nominal_volume_mm3: float
    volume_mm3: float
    """Of its label on the grid that was scored."""
    voxels: int
    contrast: float
    """On the image that carries the truth."""
    bin: str
    """By nominal volume."""
    height: str
    height_frac: float
    depth_mm: float
    location: str | None
    region: str | None = None
    detected: bool
    recovered: bool
    outcome: Outcome
    overlap_fraction: float
    """The share of its label that the prediction covers."""
    picture: Picture | None = None
    """Before, after, and the outlines; for lesions that were not recovered."""


class Tally(Figures):
    """Counts for a group of lesions."""

    n: int
    detected: int
    recovered: int
    sensitivity: float | None
    recovered_fraction: float | None
    intervals: dict[str, Interval] = {}


class LesionScore(Figures):
    """One case's score."""

    twin: bool
    """Whether a prediction on the clean twin was used."""
    grid: str
    """The modality whose grid was scored on."""
    requested: int
    lesions: int
    detected: int
    recovered: int
    sensitivity: float | None
    recovered_fraction: float | None
    dice: float | None
    volume_ratio: float | None
    false_positive_components: int
    false_positive_volume_mm3: float
    induced_fp_components: int | None
    induced_fp_volume_mm3: float | None
    preexisting_fp_components: int | None
    preexisting_fp_volume_mm3: float | None
    by_size: dict[str, Tally]
    by_height: dict[str, Tally]
    by_location: dict[str, Tally]
    by_region: dict[str, Tally]
    per_lesion: list[LesionOutcome]
    untouched: MaskSketch | None = None
    """What the tool marked on the clean twin."""
