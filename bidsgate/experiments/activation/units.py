"""What an effect map's numbers mean. That is declared or unknown, and never guessed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bidsgate.experiments.activation import design, glm, reasons
from bidsgate.experiments.activation.acquisition import middle_times
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.experiments.activation.records import ActivationTruth
from bidsgate.imaging import Array, Image
from bidsgate.storage.bold_models import design_column, read_feat_model, written_by_fitlins
from bidsgate.storage.images import read_grid, read_image
from bidsgate.storage.sidecars import output_metadata

_PERCENT = ("%", "percent", "percent signal change", "psc")
_HIGH_PASS_S = 60.0  # a pipeline may filter its regressors, but leaves what is faster than this


def read_effect(
    path: Path, declared: str | None, files: Sequence[Path], truth: ActivationTruth
) -> tuple[Image, float | Undefined]:
    """A map, and the amplitude in per cent that 1 stands for. `files` are the case's others."""
    effect, unit = read_image(path), design.unit(truth.design)
    if declared == "percent":
        return effect, unit
    if declared == "percent-peak":
        longest_s = max(duration for _, duration in truth.events)
        return effect, unit / design.peak(longest_s)
    feat = read_feat_model(path)
    if feat and read_grid(feat.mean).matches(effect.grid):
        mean = read_image(feat.mean).data
        percent = np.divide(100 * effect.data, mean, out=np.zeros_like(effect.data), where=mean > 0)
        return effect.with_data(percent), _height(feat.regressor, truth)
    is_percent = str(output_metadata(path).get("Units")).lower() in _PERCENT
    if is_percent or written_by_fitlins(path):
        regressor = design_column(path, files, design.TRIAL_TYPE)
        if regressor is not None:
            return effect, _height(regressor, truth)
    # For brief events, the two usual heights of a regressor differ almost fivefold.
    if is_percent and truth.design == "block":
        return effect, unit
    return effect, reasons.NO_UNITS


def _height(regressor: Array, truth: ActivationTruth) -> float:
    """Of a pipeline's regressor, where ours is 1. A shorter one is taken to lack the start."""
    ours = design.response(truth.events, truth.design, middle_times(truth.timing))
    ours = ours[-len(regressor) :]
    theirs, ours = (
        glm.residuals(each, glm.drifts(len(each), truth.timing.tr_s, _HIGH_PASS_S))
        for each in (regressor, ours)
    )
    return float(theirs.std() / ours.std())
