"""Measuring a pipeline by its own effect and z maps."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import detection, glm, lag, reasons, units
from bidsgate.experiments.activation.detection import FalsePositives
from bidsgate.experiments.activation.locate import Sighting
from bidsgate.experiments.activation.measure import TIMING_FIGURES, Cores, Fields, Measurement
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.experiments.activation.records import ProbeReading, Timing
from bidsgate.experiments.activation.recovery import Shape
from bidsgate.experiments.activation.run import Run, Written
from bidsgate.imaging import Array, Image
from bidsgate.storage.bold_outputs import stat_of
from bidsgate.storage.images import read_image
from bidsgate.storage.sidecars import output_metadata

# With wider margins, a reading that is within its margin is no figure.
_WIDEST_LAG_MARGIN_S = 0.75
_WIDEST_TR_MARGIN_PCT = 1.0
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Maps:
    """The effect or z may be missing."""

    effect: Image | None
    z: Image | None
    percent_per_unit: float | Undefined
    notes: list[str]

    @classmethod
    def read(cls, written: Written, run: Run) -> Maps:
        output, effect, z = written.output, None, None
        scale: float | Undefined = reasons.NO_EFFECT
        notes: list[str] = []
        if output.effect:
            declared = run.scoring.effect_units
            effect, scale = units.read_effect(output.effect, declared, written.files, run.truth)
        if output.statistic:
            z, notes = _read_z(output.statistic, run.truth.timing)
        if effect and z and not effect.grid.matches(z.grid):
            raise DataError(
                f"{output.effect}: not on the grid of {output.statistic}; write both on one"
            )
        return cls(effect, z, scale, notes)

    @property
    def main(self) -> Image:
        return next(filter(None, (self.effect, self.z)))


def _read_z(path: Path, timing: Timing) -> tuple[Image, list[str]]:
    """From a z map or a t map, with notes on what was assumed."""
    image, notes = read_image(path), []
    if stat_of(path) != "t":
        return image, []
    dof = output_metadata(path).get("DegreesOfFreedom")
    if not isinstance(dof, int | float) or dof <= 0:
        dof = glm.degrees_of_freedom(glm.drifts(timing.volumes, timing.tr_s))
        notes.append(f"The t map's sidecar has no DegreesOfFreedom, so {dof} were assumed.")
    return image.with_data(glm.t_to_z(image.data, dof)), notes


def _is_thresholded(z: Array) -> bool:
    return bool(np.sum((z > -1) & (z < 0)) <= 0.01 * np.count_nonzero(z))


def _is_filled(values: Array) -> Array:
    """Resampling a masked map with splines leaves tiny values where it had zeros."""
    sizes = np.abs(values)
    return sizes > _NEGLIGIBLE * np.percentile(sizes, 99)


def measure_maps(run: Run) -> OfMaps:
    case, twin = Maps.read(run.case, run), Maps.read(run.twin, run)
    placement = run.place(case.main, twin.main)
    return OfMaps(run, placement, case.percent_per_unit, case.notes, case, twin)


@dataclass(frozen=True, eq=False)
class OfMaps(Measurement):
    case: Maps
    twin: Maps

    def has_data(self) -> Image | Undefined:
        masks = []
        if self.case.effect:
            masks.append(_is_filled(self.case.effect.data))
        if self.case.z and not _is_thresholded(self.case.z.data):
            masks.append(_is_filled(self.case.z.data))
        if not masks:
            return reasons.ONLY_THRESHOLDED
        return self.case.main.with_data(np.all(masks, axis=0))

    def smoothing_fwhm_mm(self, shape: Shape) -> float | Undefined:
        return shape.fwhm_mm if self.case.effect else reasons.NO_EFFECT

    def z(self, index: Any) -> tuple[Array, Array] | None:
        if not (self.case.z and self.twin.z):
            return None
        return self.case.z.data[index], self.placement.paired(self.twin.z)[index]

    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | Undefined:
        if self.twin.z is None:
            return reasons.NO_Z
        z = self.twin.z.data[tuple(voxels.T)].astype(np.float64)
        if _is_thresholded(z):
            return detection.false_positives(z[None], np.zeros_like(is_slow))
        in_mask = z != 0
        return detection.false_positives(z[None, in_mask], is_slow[in_mask])

    def timing(self, seen: Sighting, shape: Shape) -> Fields:
        if not self.case.effect:
            return dict.fromkeys(TIMING_FIGURES, reasons.NO_EFFECT)
        if shape.gain <= 0:
            return dict.fromkeys(TIMING_FIGURES, reasons.NOT_FOUND)
        truth = self.run.truth
        kinds = np.array([blob.kind for blob in truth.blobs])
        lags, clocks, controls = (
            self.cores(seen, kinds == kind)
            for kind in ("lag probe", "clock probe", "control probe")
        )
        if not (len(lags.owners) and len(clocks.owners)):
            return dict.fromkeys(TIMING_FIGURES, reasons.NO_PROBES)

        def effects(cores: Cores) -> Array:
            """Over what activation of the same amplitude has."""
            expected = self.heights[cores.owners] * shape.at(cores.distances_mm)
            return seen.effect.data[cores.index] / expected

        clock, lags_s = lag.lags_of_probes(effects(lags), effects(clocks).mean(), truth)
        lag_s, spread_s, fault = self.over_slices(lags_s, lags)
        control_effects = {
            truth.blobs[owner].control or 0: effects(controls)[controls.owners == owner].mean()
            for owner in np.unique(controls.owners)
        }
        lag_reading, tr_reading = lag.readings(lag_s, clock.tr_error_pct, control_effects, truth)
        return {
            "lag_s": _figure(lag_reading, _WIDEST_LAG_MARGIN_S),
            "lag_sd_s": spread_s,
            "tr_error_pct": _figure(tr_reading, _WIDEST_TR_MARGIN_PCT),
            "slice_fault": fault,
            "lag_reading": lag_reading,
            "tr_reading": tr_reading,
        }


def _figure(reading: ProbeReading, widest_margin: float) -> float | Undefined:
    if reading.margin > max(widest_margin, abs(reading.value)):
        return reasons.PROBES_DISTURBED
    return reading.value
