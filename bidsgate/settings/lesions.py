"""Options that the experiments with injected lesions share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.errors import UsageError
from bidsgate.settings.base import option
from bidsgate.settings.common import AnatomySettings
from bidsgate.settings.prediction import LEAST_COUNTED_MM3, PredictionSettings, RegionNames

GENERATOR_VERSION = 3  # of every experiment that draws lesions
FLAIR_CONTRAST, T1_CONTRAST = 0.6, -0.2


@dataclass(frozen=True, kw_only=True)
class OwnLesions(AnatomySettings):
    """Anatomy"""

    lesion_mask: str | None = option(
        None, "masks of the scans' own lesions (default: looked for)", names="source"
    )


@dataclass(frozen=True, kw_only=True)
class HealthSettings(OwnLesions):
    """Anatomy"""

    healthy: bool = option(
        False, "the scans have no lesions of their own, which a T1w alone would hide"
    )


@dataclass(frozen=True, kw_only=True)
class PlacementSettings(OwnLesions):
    """Placing lesions"""

    place_in: str | None = option(None, "masks that confine injected lesions", names="source")


@dataclass(frozen=True, kw_only=True)
class LibrarySettings(OwnLesions):
    """Injected lesions"""

    lesion_library: str | None = option(
        None,
        "lesion masks of any subjects: shapes for realistic lesions and, if in MNI space, whole "
        "maps for virtual patients",
        names="files",
    )


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(LibrarySettings):
    """Injected lesions"""

    replay: Path | None = option(
        None, "an earlier output folder, whose lesions are injected again", metavar="DIR"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay and self.lesion_library:
            raise UsageError("--replay has its shapes in the saved plans; drop --lesion-library")


@dataclass(frozen=True, kw_only=True)
class ShapeSettings(ReplaySettings, PlacementSettings):
    """Injected lesions"""


@dataclass(frozen=True, kw_only=True)
class RecoveryScoring(PredictionSettings):
    """Scoring injected lesions"""

    fp_margin: float = option(
        2.0,
        "a prediction farther than this from every injected lesion is false",
        metavar="MM",
        low=0,
        high=50,
    )


@dataclass(frozen=True, kw_only=True)
class LesionScoring(RegionNames, RecoveryScoring):
    """Scoring injected lesions"""

    regions: str | None = option(None, "label maps to report lesions by", names="source")
    baseline: str | None = option(
        None,
        "the tool's output on the source scans, in place of that on the clean twins",
        names="source",
    )


@dataclass(frozen=True, kw_only=True)
class LesionCounting(PredictionSettings):
    """Counting lesions"""

    @property
    def counted_from_mm3(self) -> float:
        """The smallest lesion that counts as appearing or changing."""
        return LEAST_COUNTED_MM3 if self.min_mm3 is None else self.min_mm3

    def recorded(self) -> dict[str, Any]:
        return super().recorded() | {"min_mm3": self.counted_from_mm3}
