"""Scores of the `lesions` experiment."""

from bidsgate.results.base import Evidence, Scores
from bidsgate.results.lesions import LesionScore, Tally


class InjectionEvidence(Evidence):
    """`evidence.injection` of a segcard."""

    twin: bool
    requested: int
    injected: int
    detected: int
    recovered: int
    sensitivity: float | None
    recovered_fraction: float | None
    dice_injected_mean: float | None
    volume_ratio_mean: float | None
    fp_components_per_scan: float
    fp_volume_mm3_per_scan: float
    induced_fp_components_per_scan: float | None
    induced_fp_volume_mm3_per_scan: float | None
    untouched_volume_mm3_per_scan: float | None = None
    """All that the tool marks on a clean twin: the scan's own lesions, and its false marks."""
    untouched_lesions_per_scan: float | None = None
    """The 18-connected components of that."""
    outcomes: dict[str, int]
    """How many lesions ended each way."""
    by_size: dict[str, Tally]
    by_height: dict[str, Tally]
    by_location: dict[str, Tally]
    by_location_and_size: dict[str, dict[str, Tally]]
    """Large lesions fit in few places, so locations are compared within a size bin."""
    by_region: dict[str, Tally]


class LesionScores(Scores[LesionScore, InjectionEvidence]):
    """`scores_lesions.json`."""


SCORES = LesionScores
