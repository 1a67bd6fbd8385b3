"""Options of the `rescan` experiment."""

from dataclasses import dataclass
from pathlib import Path

from bidsgate.input_bounds import MAX_COPIES
from bidsgate.settings import Settings
from bidsgate.settings.base import option
from bidsgate.settings.common import CaseSettings
from bidsgate.settings.lesions import LesionCounting
from bidsgate.settings.prediction import ReferenceProtocol
from bidsgate.settings.structures import StructureScoring


@dataclass(frozen=True, kw_only=True)
class RescanSettings(CaseSettings):
    """Rescans"""

    k: int = option(3, "pseudo-rescans of each scan", low=2, high=MAX_COPIES)
    reposition: bool = option(False, "also move the head a little in each; scoring undoes it")


@dataclass(frozen=True, kw_only=True)
class RescanScoring(ReferenceProtocol, StructureScoring, LesionCounting):
    """Scoring rescans"""


@dataclass(frozen=True, kw_only=True)
class SavedRescans(Settings):
    """Saved results"""

    rescan: tuple[Path, ...] = option((), "summary.json files of rescanphantom")
