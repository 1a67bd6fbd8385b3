"""Scores of the `limits` experiment."""

from typing import Literal

from bidsgate.results.base import Evidence, Figures, Picture, Record, Scores
from bidsgate.results.injection import Location
from bidsgate.results.lesions import Outcome


class GradedLesion(Record):
    """What became of one lesion."""

    condition: str
    index: int
    nominal_volume_mm3: float
    volume_mm3: float
    """Of its label on the grid that was scored."""
    contrast: float
    """At the core on FLAIR. A scan without one has the T1w contrast that goes with it."""
    peak_contrast: float
    """After partial volume, on the image that carries the truth."""
    location: Location | None
    detected: bool
    recovered: bool
    outcome: Outcome
    picture: Picture | None = None
    """Only for the smallest and the faintest that were recovered, of all scans."""


class OperatingPoint(Record):
    """The result at one threshold of a probabilistic output."""

    threshold: float
    sensitivity: float
    recovered_fraction: float
    fp_components_per_scan: float
    induced_fp_components_per_scan: float


class LimitsScore(Figures):
    """One scan's cases together. False positives are means over those cases."""

    cases: int
    has_flair: bool
    requested: int
    lesions: int
    detected: int
    recovered: int
    sensitivity: float
    recovered_fraction: float
    fp_components_per_scan: float
    induced_fp_components_per_scan: float
    per_lesion: list[GradedLesion]
    operating_points: list[OperatingPoint]
    """Empty unless the output was probabilistic."""


class Limit(Figures):
    """The smallest volume that is recovered some share of the time, at the typical contrast."""

    position: Literal["below", "within", "above"]
    """Where it lies against the volumes that were tried."""
    at_least_mm3: float | None
    """The lower end of its 95 % interval; null if that is below the volumes tried."""
    at_most_mm3: float | None
    """The upper end; null if that is above the volumes tried."""
    over: Literal["subjects", "lesions"]


class MapCell(Record):
    """The lesions within a range of volume and one of contrast."""

    lesions: int
    recovered: int
    fitted: float | None
    """The fitted probability of recovery, averaged over these lesions; null if there is none."""


class RecoveryMap(Record):
    volume_edges_mm3: list[float]
    contrast_edges: list[float]
    cells: list[list[MapCell]]
    """By contrast, then by volume."""


class CurvePoint(Record):
    """The fitted probability of recovery at the typical contrast, with its 95 % interval."""

    volume_mm3: float
    probability: float
    low: float
    high: float


class LimitsEvidence(Evidence):
    """`evidence.limits` of a segcard."""

    typical_contrast: float
    smallest_tried_mm3: float
    largest_tried_mm3: float
    limit_50: Limit | None
    """Null if nothing could be fitted. It says on which side a null `volume_50_mm3` lies."""
    limit_90: Limit | None
    map: RecoveryMap
    curve: list[CurvePoint]
    operating_points: list[OperatingPoint]


class LimitsScores(Scores[LimitsScore, LimitsEvidence]):
    """The results of `limits` for one tool."""


SCORES = LimitsScores
