"""Measuring a pipeline by its series, with bidsgate's own model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import blobs, design, detection, dropped, glm, lag, reasons
from bidsgate.experiments.activation.detection import FalsePositives
from bidsgate.experiments.activation.locate import Sighting
from bidsgate.experiments.activation.measure import TIMING_FIGURES, Fields, Measurement
from bidsgate.experiments.activation.modelling import SeriesPair
from bidsgate.experiments.activation.placing import Placement, UnplacedError
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.experiments.activation.recovery import Shape
from bidsgate.experiments.activation.run import Run
from bidsgate.experiments.activation.timeseries import StoredSeries
from bidsgate.imaging import Array, Image
from bidsgate.storage.bold_outputs import brain_mask_of
from bidsgate.storage.images import read_image

_FAR_OFF_S = 2.0  # a series this far out of step is searched for blobs at its true timing
_LEAST_MATCH = 0.8  # the correlation with the response, at the timing that fits best


def measure_series(run: Run, seed: int) -> OfSeries:
    case, twin = (
        StoredSeries.read(each.output.path, each.files, run.truth.timing)
        for each in (run.case, run.twin)
    )
    held = case.stated_slots(), twin.stated_slots()
    is_stated = held[0] is not None and held[1] is not None
    if case.sampling != twin.sampling or not (is_stated or len(case) == len(twin)):
        raise DataError(
            f"{case.path} and {twin.path} differ in length or timing; have the pipeline treat the "
            "case and its twin alike, or list each one's censored volumes in *_outliers.tsv"
        )
    if held[0] is None or held[1] is None:
        matched = _matched_slots(run, case, twin)
        pair = SeriesPair.of(run, case, twin, matched, matched)
    else:
        pair = SeriesPair.of(run, case, twin, held[0], held[1])
    scale = 1.0 if pair.case.has_baseline else reasons.NO_MEAN
    return OfSeries(run, _placement(run, pair), scale, pair.notes, pair, seed)


def _placed(run: Run, pair: SeriesPair, times_s: Array) -> Placement:
    regressor = design.response(run.truth.events, run.truth.design, times_s)
    return run.place(pair.case.effect(regressor), pair.twin.effect(regressor))


def _placement(run: Run, pair: SeriesPair) -> Placement:
    placement = _placed(run, pair, pair.model.times_s)
    centres = placement.centres[run.targets.strong]
    index, _, _ = placement.claimed.joined_around(centres, blobs.CORE_MM)
    course = np.subtract(*pair.at(index, placement)).sum(axis=1)
    times_s, nuisance = pair.model.times_s, pair.model.nuisance
    clock, match = lag.clock_of_series(course, times_s, nuisance, run.truth)
    if match < _LEAST_MATCH or abs(clock.lag_s) + abs(clock.drift_s) <= _FAR_OFF_S:
        return placement
    # A reversed response looks half a cycle late too, but matches better as what it is.
    _, reversed_match = lag.clock_of_series(-course, times_s, nuisance, run.truth)
    if reversed_match > match:
        return placement
    return replace(_placed(run, pair, clock.true_times_s), difference=placement.difference)


def _matched_slots(run: Run, case: StoredSeries, twin: StoredSeries) -> Array:
    """The slots of a shorter series that does not list them. A rough guess finds the blobs."""
    sampling = case.sampling
    guesses = dropped.guesses(len(case), sampling.slots)
    for guess in guesses:
        pair = SeriesPair.of(run, case, twin, guess, guess)
        try:
            placement = _placed(run, pair, pair.model.times_s)
        except UnplacedError:
            continue
        if placement.seen:
            break
    else:
        return guesses[0]
    centres = run.targets.centres
    index, _, owners = placement.seen.frame.joined_around(centres, blobs.CORE_MM)
    added = pair.case.all_volumes_at(np.transpose(index))
    added -= pair.twin.all_volumes_at(placement.partners[index])
    by_blob = added @ (owners[:, None] == np.arange(len(centres)))
    timing = run.truth.timing
    # Its stated TR may be wrong, which is to show later.
    step_s = timing.tr_s if sampling.slots == timing.volumes else sampling.tr_s
    slot_times_s = sampling.start_s % sampling.tr_s + step_s * np.arange(sampling.slots)
    return dropped.match_volumes(by_blob, run.truth, slot_times_s)


@dataclass(frozen=True, eq=False)
class OfSeries(Measurement):
    pair: SeriesPair
    seed: int

    def fields(self) -> Fields:
        sampling = self.pair.case.stored.sampling
        return {
            **super().fields(),
            "usable_volumes": len(self.pair.model.times_s) / sampling.slots,
            "start_assumed": sampling.start_assumed,
            "removed_response": self.pair.removed_response,
        }

    def has_data(self) -> Image:
        varying, written = self.pair.case.stored.varying(), self.run.case
        mask = brain_mask_of(written.output.path, varying.grid, written.files)
        if mask is None:
            return varying
        return varying.with_data(varying.data & (read_image(mask).data > 0))

    def smoothing_fwhm_mm(self, shape: Shape) -> float | Undefined:
        return shape.fwhm_mm if self.pair.case.has_baseline else reasons.NO_MEAN

    def z(self, index: Any) -> tuple[Array, Array]:
        model = self.pair.model
        case, twin = (
            glm.t_values(series, model.regressor[:, None], model.nuisance, null=False)[0]
            for series in self.pair.at(index, self.placement)
        )
        dof = glm.degrees_of_freedom(model.nuisance)
        return glm.t_to_z(case, dof), glm.t_to_z(twin, dof)

    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | Undefined:
        twin = self.pair.twin
        kept = twin.stored.varying().data[tuple(voxels.T)]
        if not kept.any():
            return reasons.NO_BRAIN
        kind = self.run.truth.design
        return detection.over_fake_designs(twin, voxels[kept], is_slow[kept], kind, self.seed)

    def timing(self, seen: Sighting, shape: Shape) -> Fields:
        cores, truth = self.cores(seen, self.targets.strong), self.run.truth
        added = np.subtract(*self.pair.at(cores.index, self.placement))
        if self.placement.sign_reversed:
            added *= -1
        times_s, nuisance = self.pair.model.times_s, self.pair.nuisance_with_removed
        clock, match = lag.clock_of_series(added.mean(axis=1), times_s, nuisance, truth)
        if match < _LEAST_MATCH:
            return dict.fromkeys(TIMING_FIGURES, reasons.DISTORTED)
        lags_s = lag.lags_of_series(added, clock, nuisance, truth)
        lag_s, spread_s, fault = self.over_slices(lags_s, cores)
        return {
            "lag_s": lag_s,
            "lag_sd_s": spread_s,
            "tr_error_pct": clock.tr_error_pct,
            "slice_fault": fault,
        }
