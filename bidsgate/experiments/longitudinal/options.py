"""Options of the `longitudinal` experiment."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bidsgate.errors import UsageError
from bidsgate.input_bounds import MAX_LESIONS, MAX_VISITS
from bidsgate.settings.base import flag, option
from bidsgate.settings.lesions import HealthSettings, LesionCounting, PlacementSettings

# Over the whole series. Beyond these, a warp folds or tears the image.
_TOTAL_FACTORS = {"growth": (1.0, 8.0), "shrinkage": (0.125, 1.0), "atrophy": (0.8, 1.2)}
_SHORTEST_YEARS = 0.01


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(PlacementSettings, HealthSettings):
    """Longitudinal"""

    times: tuple[float, ...] = option(
        (0.0, 0.5, 1.0, 2.0), "when the visits take place", metavar="YEARS", low=0, high=150
    )
    visits: int | None = option(
        None,
        "make only so many of those: the first and the latest (default: all)",
        low=2,
        high=MAX_VISITS,
    )
    enlarging: int = option(4, "lesions that enlarge", low=0, high=MAX_LESIONS // 5)
    shrinking: int = option(3, "lesions that shrink", low=0, high=MAX_LESIONS // 5)
    resolving: int = option(3, "lesions that disappear", low=0, high=MAX_LESIONS // 5)
    new: int = option(6, "lesions that appear", low=0, high=MAX_LESIONS // 5)
    stable: int = option(
        8,
        "lesions that stay as they are, in a baseline that is injected for lack of --lesion-mask",
        low=0,
        high=MAX_LESIONS // 5,
    )
    growth: float = option(1.3, "an enlarging lesion's volume factor a year", low=1, high=100)
    shrinkage: float = option(0.75, "a shrinking lesion's volume factor a year", low=0.01, high=1)
    atrophy: float = option(0.99, "the brain tissue's volume factor a year", low=0.5, high=2)

    @property
    def made(self) -> list[int]:
        """The numbers of the visits that are made. The others still shape the course of events."""
        return [0, *range(1, len(self.times))[1 - (self.visits or len(self.times)) :]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 2 <= len(self.times) <= MAX_VISITS:
            raise UsageError(f"--times takes from 2 to {MAX_VISITS} values, one for each visit")
        if any(later - earlier < _SHORTEST_YEARS for earlier, later in pairwise(self.times)):
            raise UsageError(
                f"--times must rise by at least {_SHORTEST_YEARS:g} years from visit to visit, "
                "as in 0 0.5 1 2"
            )
        years = self.times[-1] - self.times[0]
        used = {"growth": self.enlarging, "shrinkage": self.shrinking, "atrophy": 1}
        for name, (low, high) in _TOTAL_FACTORS.items():
            total = math.pow(getattr(self, name), years)
            if used[name] and not low <= total <= high:
                raise UsageError(
                    f"{flag(name)} {getattr(self, name):g} gives a factor of {total:.3g} in "
                    f"{years:g} years, and the warp would fold outside {low:g} to {high:g}; "
                    "choose a rate nearer to 1, or shorter --times"
                )


@dataclass(frozen=True, kw_only=True)
class SeriesScoring(LesionCounting):
    """Scoring longitudinal change"""

    calls: Path | None = option(
        None,
        "a table of calls, or lesiontrack's output folder, for all series, in place of --pred",
        outputs=True,
    )
    band: float = option(
        9.0,
        "a lesion is stable while its volume changes by no more than this, in per cent a year",
        metavar="PCT",
        low=0,
        high=99,
    )
