"""Truth and scores of the `atrophy` experiment.

A change is in per cent of the volume before, and an error in points of that percentage.
"""

from typing import Literal

from bidsgate.results.acquisition import RescanPlan
from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Picture,
    Point,
    PooledFigures,
    Record,
    Scores,
)

MASKS = {"target": "target", "tissue": "tissue", "mask": "brain"}
"""The `desc-` of each truth's mask."""

NO_OUTLINE = "a table has no outlines, so only the total's true change is known"
NEAR_ZERO = "the true change is near zero, so see the error instead"

Measured = Literal["target", "tissue", "mask", "own"]
"""One of the three truths, or the Jacobian's integral over the tool's own "before" mask."""


class VolumeChange(Record):
    before_mm3: float
    after_mm3: float
    change_pct: float


class TrueChange(Record):
    """What separates one "after" image from the sham. Volumes are integrals of the Jacobian."""

    factor: float
    target: VolumeChange
    tissue: VolumeChange
    mask: VolumeChange
    strength: float
    """What the saved displacement is multiplied by."""
    least_jacobian: float
    largest_displacement_mm: float


class AtrophyTruth(Document):
    """`desc-atrophy_truth.json`."""

    model: str
    target: Literal["brain", "region"]
    shift_mm: Point
    """How far every image, the sham included, was moved from its source."""
    changes: dict[str, TrueChange]
    """By condition."""
    rescans: dict[str, RescanPlan] = {}
    """The noise of each case that has any, by its base name."""


class Change(Figures):
    """A measured change beside the true one."""

    injected_change_pct: float
    measured_change_pct: float
    error_pct: float
    """Measured less injected."""
    recovery: float | None
    """Measured over injected; null where the injected change is near zero."""
    volume_before_mm3: float | None = None
    volume_after_mm3: float | None = None


class StructureChange(Figures):
    """One label of the tool's label maps, or one column of its tables, whose truth is unknown."""

    label: int | str
    name: str
    in_total: bool
    """Whether it is among those that the pair's own figures add up."""
    injected_change_pct: float | None
    measured_change_pct: float
    error_pct: float | None
    recovery: float | None
    volume_before_mm3: float
    volume_after_mm3: float


class PairChange(Change):
    """One before and after."""

    condition: str
    factor: float
    structures: list[StructureChange] = []


class AtrophyScore(Change):
    """One scan's score. The change is that of its pair with the largest factor of change."""

    target: Literal["brain", "region"]
    measures: Measured
    condition: str
    injected_factor: float
    measured_factor: float
    slope: float | None
    """Of measured on injected change, over this scan's pairs."""
    intercept_pct: float | None
    pairs: list[PairChange]
    failures: list[Failure] = []
    """The pairs that could not be scored."""
    is_lone_answer: bool = False
    """Whether the tool reported on the pair as a whole, and on no other pair of this scan."""
    may_be_a_part: bool = False
    """Whether its volume, of which nothing says what it is, is far from the whole brain's."""
    picture: Picture | None = None


class Dose(PooledFigures):
    """Means over the scans of one condition."""

    scans: int
    factor: float
    detected: int | None
    """Scans whose measured change has the right sign and lies beyond the floor."""


class MeanStructure(PooledFigures):
    """Means over the scans that have one structure."""

    name: str
    scans: int
    in_total: bool = False
    """Whether the headline adds it up, in any scan."""
    scans_in_total: int = 0
    volume_before_mm3_mean: float


class AtrophyEvidence(Evidence):
    """`evidence.atrophy` of a segcard. The means are those of the largest change."""

    measures: Measured
    floor_is_lower_bound: bool = True
    """Pseudo-rescans differ less than real visits do."""
    by_condition: dict[str, Dose]
    by_structure: dict[str, MeanStructure]
    """By label or column, worst first."""


class AtrophyScores(Scores[AtrophyScore, AtrophyEvidence]):
    """`scores_atrophy.json`."""


SCORES = AtrophyScores
