"""The truth of a series of visits, and a tracker's score on it."""

from typing import Literal

from bidsgate.results.acquisition import RescanPlan
from bidsgate.results.base import (
    Document,
    Evidence,
    Figures,
    Picture,
    Point,
    PooledFigures,
    Record,
    Scores,
)

Design = Literal["enlarging", "shrinking", "resolving", "new", "stable", "disturbed"]
Fate = Literal["new", "enlarging", "stable", "shrinking", "resolved"]
FATES: tuple[Fate, ...] = ("new", "enlarging", "stable", "shrinking", "resolved")
MISSED = "missed"
CONDITION = "series"
UNJUDGED = "seriesUnjudged"
"""The mask of where a scan without `--lesion-mask` may have lesions of its own."""


class SeriesLesion(Record):
    """One lesion. Each list has an entry for each visit."""

    index: int
    """Its value in every visit's label map."""
    origin: Literal["baseline", "injected", "new"]
    """From the scan's own mask, injected as its baseline, or appearing later."""
    design: Design
    """`disturbed` is a lesion that was left alone, but lies inside another's deformation."""
    volumes_mm3: list[float]
    """Of its warped label, finer than the voxels; 0 where it is absent."""
    atrophy_factors: list[float]
    """The part of its volume change that the brain's atrophy made."""
    centres_mm: list[Point]
    """In each visit's own world; where it is absent, those of its site."""


class Visit(Record):
    name: str
    """As v0."""
    time_years: float
    brain_factor: float
    """The volume of the brain's tissue over that at the first visit."""
    rescan: RescanPlan


class SeriesTruth(Document):
    visits: list[Visit]
    lesions: list[SeriesLesion]
    shortfall: dict[str, int]
    """By design, how many of the lesions that were asked for could not be had."""
    own_lesions_known: bool
    """Without a lesion mask, any lesions of the scan's own are not in the truth."""


class LesionCall(Figures):
    """What happened to a lesion between the first visit and a later one, and what was called."""

    visit: str
    lesion: int
    fate: Fate
    call: Fate | Literal["missed"]
    before_mm3: float
    after_mm3: float
    change_pct: float | None
    measured_change_pct: float | None
    change_error_pct: float | None
    """Measured less true change, in percentage points."""
    picture: Picture | None = None

    @property
    def correct(self) -> bool:
        return self.call == self.fate


class Stray(Record):
    """A call that is not the call of any lesion."""

    visit: str
    call: str
    centre_mm: Point | None
    """In the world of that visit."""
    volume_mm3: float | None
    lesion: int | None = None
    """For a fragment, the lesion that it lies on, if any."""


class FateTally(Figures):
    lesions: int
    correct: int
    missed: int
    correct_fraction: float | None
    change_error_pct_mean: float | None
    """Signed: negative where the tracker finds too little growth, or too much shrinkage."""


class Tracking(Figures):
    """The calls for one follow-up against the first visit."""

    lesions: int
    correct: int
    missed: int
    correct_fraction: float | None
    balanced_accuracy: float | None
    """The mean of `correct_fraction` over the fates that occur, so that "stable" for all fails."""
    false_lesions: int
    false_new: int
    """The false lesions that were called new."""
    fragments: int
    abs_change_error_pct_mean: float | None
    by_fate: dict[str, FateTally]
    confusion: dict[str, dict[str, int]]
    """By true fate, then by call."""


class SeriesScore(Tracking):
    """Its own figures are those of the last visit."""

    form: Literal["masks", "calls", "lesiontrack"]
    last_visit: str
    times_years: dict[str, float]
    by_visit: dict[str, Tracking]
    """Every follow-up on which the tracker reported."""
    disturbed: int
    too_small: int
    shortfall: dict[str, int]
    own_lesions_known: bool
    per_lesion: list[LesionCall]
    false_calls: list[Stray]
    fragment_calls: list[Stray]
    flicker: Picture | None = None


class SeriesEvidence(Evidence):
    """`evidence.longitudinal` of a segcard. Its own figures are those of the last visit."""

    false_lesions: int
    false_new: int
    fragments: int
    by_fate: dict[str, PooledFigures]
    confusion: dict[str, dict[str, int]]
    by_visit: dict[str, Tracking]
    shortfall: dict[str, int]


class SeriesScores(Scores[SeriesScore, SeriesEvidence]):
    pass


SCORES = SeriesScores
