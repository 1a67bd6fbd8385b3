"""A scan's virtual patients, scored at every threshold and smallest lesion of `--tune`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsgate.engine.context import Prediction, ScoringContext
from bidsgate.errors import BidsgateError, NeedsOptionError
from bidsgate.experiments.virtual.options import VirtualScoring
from bidsgate.experiments.virtual.records import Sweep
from bidsgate.imaging import Array, Image
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics.sweep import sweep
from bidsgate.results.cases import Case
from bidsgate.settings.prediction import USUAL_THRESHOLD, PredictionSettings
from bidsgate.storage.patterns import pick_output

# They crowd towards 0 and 1, as the outputs of networks do.
THRESHOLDS = (
    *(0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, USUAL_THRESHOLD),
    *(0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999),
)
SIZES_MM3 = (0.0, 5.0, 10.0, 20.0, 40.0, 80.0)
_DIGITS = 5


@dataclass(frozen=True)
class CaseSweep:
    """One virtual patient's figures, by threshold and size."""

    graded: bool
    dice: Array
    lesion_f1: Array


def graded_reading(scoring: VirtualScoring) -> VirtualScoring | None:
    """With a threshold, a tool's probabilities are found before the mask beside them."""
    if scoring.tune and scoring.threshold is None and not scoring.pred_label:
        return replace(scoring, threshold=USUAL_THRESHOLD)
    return None


def graded_output(
    context: ScoringContext, scoring: VirtualScoring, case: Case, scored: Prediction
) -> Prediction:
    """The tool's probabilities, if it wrote them beside the mask that was `scored`."""
    reading = graded_reading(scoring)
    if reading is None:
        return scored
    found = context.second_outputs[case.base]
    if isinstance(found, BidsgateError):
        raise found
    path = pick_output(found, reading, case.base)
    return scored if path == scored.path else context.prediction(case, path)


def sweep_case(output: Prediction, truth: Image, unjudged: Image) -> CaseSweep:
    """`truth` and `unjudged` are masks on one grid."""
    is_graded = output.content != "mask" and not output.chosen
    thresholds = _thresholds(output.scoring)
    if is_graded:
        _require_known_scale(output)
        values, tried = output.values, thresholds
    else:
        values, tried = replace(output, min_mm3=None).mask, [1.0]
    data = resample_like(values, truth.grid).data
    figures = sweep(data, truth.data, unjudged.data, truth.grid.spacing_mm, tried, SIZES_MM3)
    shape = len(thresholds), len(SIZES_MM3)
    return CaseSweep(is_graded, *(np.broadcast_to(each, shape) for each in figures))


def mean_sweep(cases: Sequence[CaseSweep], scoring: PredictionSettings) -> Sweep:
    """The means over a scan's virtual patients."""

    def mean_of(tables: Sequence[Array]) -> list[float]:
        known = [table for table in tables if not np.isnan(table).any()]
        return np.mean(known, axis=0).round(_DIGITS).ravel().tolist() if known else []

    return Sweep(
        thresholds=_thresholds(scoring),
        sizes_mm3=list(SIZES_MM3),
        usual_row=THRESHOLDS.index(USUAL_THRESHOLD),
        graded=any(case.graded for case in cases),
        dice=mean_of([case.dice for case in cases]),
        lesion_f1=mean_of([case.lesion_f1 for case in cases]),
    )


def _thresholds(scoring: PredictionSettings) -> list[float]:
    return [round(threshold * scoring.full_scale, _DIGITS) for threshold in THRESHOLDS]


def _require_known_scale(output: Prediction) -> None:
    """Every scan must be swept over the same thresholds, so the values cannot set them."""
    if output.content != "probabilities" and (output.threshold or 0) < 1:
        raise NeedsOptionError(
            f"{output.path}: its values do not run from 0 to 1, so --tune has no range to sweep; "
            "give probabilities, or the middle of their scale as --threshold (128 for 0 to 255)"
        )
