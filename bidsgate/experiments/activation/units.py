"""What an effect map's numbers mean. That is declared or unknown, and never guessed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bidsgate.experiments.activation import design
from bidsgate.experiments.activation.outputs import sidecar
from bidsgate.experiments.activation.records import ActivationTruth
from bidsgate.storage.datasets import DESCRIPTION
from bidsgate.storage.records import read_json
from bidsgate.storage.tables import read_table

UNKNOWN = "the effects' units are unknown; if they are per cent, give --effect-units"
_PERCENT = ("%", "percent", "percent signal change", "psc")


def percent_per_unit(
    effect: Path, declared: str | None, files: Sequence[Path], truth: ActivationTruth
) -> float | None:
    """The amplitude in per cent that an effect of 1 stands for. `files` are the run's others."""
    unit = design.unit(truth.design)
    if declared:
        longest_s = max(duration for _, duration in truth.events)
        return unit if declared == "percent" else unit / design.peak(longest_s)
    in_percent = str(sidecar(effect).get("Units")).lower() in _PERCENT
    if (in_percent or _by_fitlins(effect)) and (regressor := _regressor(effect, files)):
        times_s = (np.arange(truth.timing.volumes) + 0.5) * truth.timing.tr_s
        return float(np.std(regressor) / design.response(truth.events, truth.design, times_s).std())
    # For brief events, the two usual heights of a regressor differ almost fivefold.
    return unit if in_percent and truth.design == "block" else None


def _by_fitlins(effect: Path) -> bool:
    """It scales each voxel to a mean of 100."""
    found = next(
        (up / DESCRIPTION for up in effect.parents[:5] if (up / DESCRIPTION).is_file()), None
    )
    about = read_json(found) if found else {}
    return "fitlins" in str([about.get("PipelineDescription"), about.get("GeneratedBy")]).lower()


def _regressor(effect: Path, files: Sequence[Path]) -> list[float]:
    """The events' column of the design matrix beside the map."""
    for path in files:
        if path.name.endswith("design.tsv") and path.parent == effect.parent:
            rows = read_table(path, [])
            for column in rows[0].cells if rows else ():
                if column.endswith(design.TRIAL_TYPE):
                    return [row.number(column) for row in rows]
    return []
