"""Options of the `activation` experiment."""

from dataclasses import dataclass
from pathlib import Path

from bidsgate.settings.base import option
from bidsgate.settings.common import CaseSettings
from bidsgate.settings.prediction import PredictionSettings


@dataclass(frozen=True, kw_only=True)
class ActivationSettings(CaseSettings):
    """Activation"""

    design: str = option(
        "block",
        "the made-up task: blocks of 12 to 20 s, or events of 1 s",
        choices=("block", "event"),
    )


@dataclass(frozen=True, kw_only=True)
class ActivationScoring(PredictionSettings):
    """Scoring activation"""

    score_from: str | None = option(
        None,
        "what to score of a pipeline that writes both (default: the maps)",
        choices=("maps", "series"),
    )
    effect_units: str | None = option(
        None,
        "what effect maps hold: percent signal change for a regressor that a long stimulus takes "
        "to 1, as in nilearn, or for one whose peak is 1 (default: what their sidecar says)",
        choices=("percent", "percent-peak"),
    )
    space: str | None = option(
        None, "which of a pipeline's output spaces to score (default: a template's, T1w, orig)"
    )
    transforms: Path | None = option(
        None, "a folder with the pipeline's transforms, if they are not with its outputs"
    )
