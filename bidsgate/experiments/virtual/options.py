"""Options of the `virtual` experiment."""

from dataclasses import dataclass

from bidsgate.input_bounds import MAX_COPIES
from bidsgate.settings.base import option
from bidsgate.settings.lesions import ReplaySettings
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.settings.virtual import VirtualTruthSettings

GENERATOR_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class VirtualSettings(VirtualTruthSettings, ReplaySettings):
    """Virtual patients"""

    virtual_cases: int = option(
        1, "virtual patients per scan, each with other lesions", low=1, high=MAX_COPIES
    )


@dataclass(frozen=True, kw_only=True)
class VirtualScoring(PredictionSettings):
    """Virtual patients"""

    tune: bool = option(False, "find the best --threshold and --min-mm3, from the same outputs")
