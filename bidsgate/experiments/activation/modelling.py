"""One model for the series of a case and of its twin: which volumes, and which confounds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import design, glm
from bidsgate.experiments.activation.outliers import find_outliers
from bidsgate.experiments.activation.placing import Placement
from bidsgate.experiments.activation.run import Run
from bidsgate.experiments.activation.timeseries import (
    LEAST_VOLUMES,
    Model,
    StoredSeries,
    TimeSeries,
)
from bidsgate.imaging import Array
from bidsgate.reports.numbers import counted

_LEAST_FREE_COURSES = 8  # with fewer, any timing would fit


@dataclass(frozen=True, eq=False)
class SeriesPair:
    case: TimeSeries
    twin: TimeSeries
    notes: list[str]

    @classmethod
    def of(
        cls, run: Run, case: StoredSeries, twin: StoredSeries, case_slots: Array, twin_slots: Array
    ) -> SeriesPair:
        """Each series holds some of the run's slots, as its sampling counts them."""
        sampling, truth = case.sampling, run.truth
        slots, notes = _usable_slots(case, twin, case_slots, twin_slots)
        case_rows, twin_rows = (np.searchsorted(each, slots) for each in (case_slots, twin_slots))
        times_s = sampling.times_s(case_slots)[case_rows]
        nuisance = glm.drifts_at(times_s, sampling.tr_s)
        confounds = twin.confounds_at(twin_slots)
        if confounds and confounds.motion.size:
            nuisance = np.hstack([nuisance, confounds.motion[twin_rows]])
            notes.append("The model includes the motion parameters in the pipeline's confounds.")
        if twin.confounds and not confounds:
            notes.append(
                "The pipeline's confounds were not used: their rows do not fit the series."
            )
        if sampling.start_assumed:
            notes.append("The series declares no StartTime, so 0 s was assumed.")
        notes += _notes_on_dropped(case, case_slots)
        regressor = design.response(truth.events, truth.design, times_s)
        model = Model(times_s, regressor, glm.independent(nuisance))
        scaled = bool(run.scoring.effect_units)
        return cls(
            TimeSeries.of(case, case_rows, model, scaled=scaled),
            TimeSeries.of(twin, twin_rows, model, scaled=scaled),
            notes,
        )

    @property
    def model(self) -> Model:
        return self.case.model

    def at(self, index: Any, placement: Placement) -> tuple[Array, Array]:
        """The series of the case and of the twin, at some of the case's voxels."""
        return self.case.at(np.transpose(index)), self.twin.at(placement.partners[index])

    @cached_property
    def _removed(self) -> Array:
        """The time courses that the pipeline has regressed or filtered out of the case."""
        return self.case.stored.removed_courses()[self.case.rows]

    @property
    def nuisance_with_removed(self) -> Array:
        """For timing, since the loss of those courses would look like lag."""
        nuisance = self.model.nuisance
        both = glm.independent(np.hstack([nuisance, self._removed]))
        return both if len(both) - both.shape[1] >= _LEAST_FREE_COURSES else nuisance

    @property
    def removed_response(self) -> float:
        """The share of the response's effect that went with those courses."""
        regressor = self.model.regressor
        left = glm.residuals(regressor, glm.independent(self._removed))
        return float(1 - glm.weights(regressor, self.model.nuisance) @ left)


def _usable_slots(
    case: StoredSeries, twin: StoredSeries, case_slots: Array, twin_slots: Array
) -> tuple[Array, list[str]]:
    """Those that both series hold, less the outliers; and a note on these."""
    shared = np.intersect1d(case_slots, twin_slots)
    # The twin has no response that could pass for an outlier.
    drifts = glm.drifts_at(twin.sampling.times_s(twin_slots), twin.sampling.tr_s)
    usable = np.setdiff1d(shared, twin_slots[find_outliers(twin.values, drifts)])
    for series, slots in ((case, case_slots), (twin, twin_slots)):
        confounds = series.confounds_at(slots)
        if confounds:
            usable = np.setdiff1d(usable, slots[confounds.flagged])
    if len(usable) < LEAST_VOLUMES:
        raise DataError(
            f"{case.path}: only {len(usable)} of its volumes are neither outliers nor flagged in "
            f"its confounds, and a model needs {LEAST_VOLUMES}; test with a steadier run"
        )
    if len(usable) == len(shared):
        return usable, []
    left_out = counted(len(shared) - len(usable), "volume")
    return usable, [f"The model leaves out {left_out}, as outlying or flagged by the pipeline."]


def _notes_on_dropped(series: StoredSeries, slots: Array) -> list[str]:
    sampling, notes = series.sampling, []
    if slots[0] and not sampling.counts_dropped_volumes:
        notes.append(
            f"The series lacks the first {counted(int(slots[0]), 'volume')}, which its StartTime "
            f"does not say. Your own model must move the onsets by {slots[0] * sampling.tr_s:g} s."
        )
    later = sampling.slots - len(slots) - int(slots[0])
    if later:
        notes.append(
            f"The series lacks {counted(later, 'volume')} after its start. The others were "
            "modelled at their own times."
        )
    return notes
