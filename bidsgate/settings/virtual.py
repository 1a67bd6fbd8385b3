"""Options of the experiments that make virtual patients."""

from dataclasses import dataclass

from bidsgate.settings.base import option
from bidsgate.settings.lesions import HealthSettings, LibrarySettings

LEAST_LOAD_ML = 1.0


@dataclass(frozen=True, kw_only=True)
class VirtualTruthSettings(LibrarySettings, HealthSettings):
    """Virtual patients"""

    lesion_load: float | None = option(
        None,
        "a virtual patient's total lesion volume "
        f"(default: the scan's own, but at least {LEAST_LOAD_ML:g} ml)",
        metavar="ML",
        low=0.1,
        high=150,
    )
