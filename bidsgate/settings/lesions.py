"""Options of the `lesions` experiment."""

from dataclasses import dataclass

from bidsgate.limits import MAX_LESIONS
from bidsgate.settings.base import option
from bidsgate.settings.common import LesionScoring, PlacementSettings


@dataclass(frozen=True, kw_only=True)
class LesionSettings(PlacementSettings):
    """Injected lesions"""

    n: int = option(12, "lesions per scan", low=1, high=MAX_LESIONS)
    flair_contrast: float = option(
        0.6, "FLAIR change at the core, as a share of the white-matter median", low=-1, high=5
    )
    t1_contrast: float = option(-0.2, "the same for the T1w", low=-1, high=5)


SETTINGS = (LesionSettings, LesionScoring)
