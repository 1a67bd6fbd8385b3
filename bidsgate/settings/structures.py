"""Options that the experiments which score any kind of tool share."""

from dataclasses import dataclass
from pathlib import Path

from bidsgate.settings.base import option
from bidsgate.settings.prediction import PredictionSettings, RegionNames


@dataclass(frozen=True, kw_only=True)
class StructureScoring(RegionNames, PredictionSettings):
    """Scoring structures"""

    volumes: Path | None = option(
        None,
        "the tool's results as one table, with a row for each case and a column for each "
        "structure; or, for atrophy, with volume_before_mm3 and volume_after_mm3, or change_pct",
        outputs=True,
    )
    pred_column: tuple[str, ...] = option(
        (), "the structure, or structures, to take from a table of volumes", metavar="NAME"
    )
