"""Options of the `rescan` experiment."""

from dataclasses import dataclass

from bidsgate.limits import MAX_COPIES
from bidsgate.settings.base import option
from bidsgate.settings.common import CaseSettings, PredictionSettings


@dataclass(frozen=True, kw_only=True)
class RescanSettings(CaseSettings):
    """Rescans"""

    k: int = option(3, "pseudo-rescans of each scan", low=2, high=MAX_COPIES)
    reposition: bool = option(False, "also move the head a little in each; scoring undoes it")


@dataclass(frozen=True, kw_only=True)
class RescanScoring(PredictionSettings):
    """Scoring rescans"""

    min_mm3: float = option(
        10.0, "the smallest lesion that counts as appearing or disappearing", metavar="MM3", low=0
    )


SETTINGS = (RescanSettings, RescanScoring)
