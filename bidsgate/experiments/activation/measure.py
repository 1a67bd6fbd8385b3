"""One run's figures, as far as series and maps share them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bidsgate.experiments.activation import blobs, detection, lag, locate, reasons, recovery
from bidsgate.experiments.activation.coverage import Coverage, measure_coverage
from bidsgate.experiments.activation.detection import FalsePositives
from bidsgate.experiments.activation.locate import Sighting, Targets
from bidsgate.experiments.activation.placing import Placement
from bidsgate.experiments.activation.plan import amplitude
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.experiments.activation.records import Z_THRESHOLD, BlobScore, SliceFault
from bidsgate.experiments.activation.recovery import Shape
from bidsgate.experiments.activation.run import Run
from bidsgate.imaging import Array, Image

Fields = dict[str, Any]
"""Of an `ActivationScore`. A figure without a value is `Undefined`."""

TIMING_FIGURES = ("lag_s", "lag_sd_s", "tr_error_pct")

_STILL_MM = 1.0
_BETTER = 0.6  # what is left of the misfit, if the head's own motion explains the blur
_LEAST_Z_SPREAD = 0.5  # a z map of noise has 1


class Cores(NamedTuple):
    """The voxels in the cores of some blobs."""

    index: Any
    points_mm: Array
    owners: Array
    """The blob of each."""
    distances_mm: Array
    """From its centre."""


@dataclass(frozen=True, eq=False)
class Measurement(ABC):
    """Series and maps differ in where z and the lag come from."""

    run: Run
    placement: Placement
    percent_per_unit: float | Undefined
    notes: list[str]

    @abstractmethod
    def has_data(self) -> Image | Undefined:
        """The output's voxels that are not masked out."""

    @abstractmethod
    def z(self, index: Any) -> tuple[Array, Array] | None:
        """The case's and the twin's, at some voxels."""

    @abstractmethod
    def timing(self, seen: Sighting, shape: Shape) -> Fields:
        """The `TIMING_FIGURES`, and what goes with them."""

    @abstractmethod
    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | Undefined:
        """At these voxels of the twin's."""

    @abstractmethod
    def smoothing_fwhm_mm(self, shape: Shape) -> float | Undefined:
        """Undefined where the difference does not have the blobs' shape."""

    @property
    def targets(self) -> Targets:
        return self.run.targets

    @cached_property
    def heights(self) -> Array:
        """What a perfect pipeline finds, in per cent of a mean that the blob itself has raised."""
        truth = self.run.truth
        added = np.array([amplitude(blob, self.run.echo_time_s) for blob in truth.blobs])
        return 100 * added / (1 + added * [blob.mean_response for blob in truth.blobs])

    @cached_property
    def coverage(self) -> Coverage | Undefined:
        has_data = self.has_data()
        if isinstance(has_data, Undefined):
            return has_data
        return measure_coverage(has_data, self.placement, self.targets)

    @property
    def whole_blobs(self) -> Array:
        if isinstance(self.coverage, Undefined):
            return np.ones(len(self.heights), bool)
        return self.coverage.whole_blobs

    def fields(self) -> Fields:
        seen, shape, sway = self.placement.seen, None, None
        of_shape = ("smoothing_fwhm_mm", "position_error_mm", *TIMING_FIGURES)
        if seen is None:
            fields: Fields = dict.fromkeys(of_shape, reasons.NOT_FOUND)
        elif not self.whole_blobs[self.targets.strong].any():
            fields = dict.fromkeys(of_shape, reasons.ALL_CUT)
        else:
            shape, sway = self._shape_and_sway(seen)
            fields = self.timing(seen, shape)
            fields["smoothing_fwhm_mm"] = self.smoothing_fwhm_mm(shape)
            fields["position_error_mm"] = self._position_error_mm()
        scores = self._blob_scores(sway)
        fields |= self._recovery(scores, shape) | self._detection(scores)
        coverage = self.coverage
        fields["coverage"] = coverage if isinstance(coverage, Undefined) else coverage.share
        return {**fields, "motion_uncorrected": sway is not None, "blobs": scores}

    def _shape_and_sway(self, seen: Sighting) -> tuple[Shape, Array | None]:
        """The blobs' blur; and their paths, if they are smeared along the head's."""
        strong = self.targets.strong
        chosen, centroids = strong & self.whole_blobs, seen.centroids[self.whole_blobs[strong]]
        shape = recovery.fit_shape(seen.effect, seen.frame, centroids[None], self.heights[chosen])
        if self.run.truth.motion_mm <= _STILL_MM:
            return shape, None
        sway = locate.sway(self.targets)
        paths = centroids + sway[:, chosen]
        smeared = recovery.fit_shape(seen.effect, seen.frame, paths, self.heights[chosen])
        return shape, sway if smeared.misfit < _BETTER * shape.misfit else None

    def _position_error_mm(self) -> float | Undefined:
        if self.placement.by == "fit" and not self.placement.flipped:
            return reasons.PLACED_BY_BLOBS
        errors_mm = self.placement.position_errors_mm(self.targets)
        return float(errors_mm[self.whole_blobs[self.targets.strong]].mean())

    def _blob_scores(self, sway: Array | None) -> list[BlobScore]:
        placement = self.placement
        own = np.flatnonzero(self.targets.amplitudes_pct)
        # If the head still sways, any volume might serve as its reference, so all count.
        paths = placement.centres[None] if sway is None else placement.centres + sway
        effects = np.mean(
            [recovery.core_means(placement.difference, placement.claimed, p[own]) for p in paths],
            axis=0,
        )
        scores = []
        for blob, effect, (z, detected) in zip(own, effects, self._z_of(own), strict=True):
            share = None
            if not isinstance(self.percent_per_unit, Undefined):
                share = effect * self.percent_per_unit / self.heights[blob]
            score = BlobScore(
                index=int(blob) + 1,
                amplitude_pct=self.targets.amplitudes_pct[blob],
                recovery=share,
                z=z,
                detected=detected,
            )
            scores.append(score)
        return scores

    def _z_of(self, chosen: Array) -> list[tuple[float | None, bool | None]]:
        """For each of some blobs, the median z in its core, and whether it is detected."""
        index, _, owners = self.placement.claimed.joined_around(
            self.placement.centres[chosen], blobs.CORE_MM
        )
        z = self.z(index)
        if z is None:
            return [(None, None)] * len(chosen)
        found: list[tuple[float | None, bool | None]] = []
        for place in range(len(chosen)):
            case = twin = 0.0
            if (owners == place).any():
                case, twin = (float(np.median(each[owners == place])) for each in z)
            needed = Z_THRESHOLD
            if twin > Z_THRESHOLD:  # what the twin shows too is not the blob's doing
                needed += twin
            found.append((case, case > needed))
        return found

    def _recovery(self, scores: list[BlobScore], shape: Shape | None) -> Fields:
        if isinstance(self.percent_per_unit, Undefined):
            return dict.fromkeys(("recovery", "integrated_recovery"), self.percent_per_unit)
        placement = self.placement
        is_measured = self.targets.amplitudes_pct >= recovery.MEASURED_PCT
        whole = recovery.integrated(
            placement.difference,
            placement.claimed,
            placement.centres,
            np.where(is_measured, self.heights, 0),
            self.targets.mean,
            shape.fwhm_mm if shape else 0.0,
        )
        core = [each.recovery for each in scores if each.amplitude_pct >= recovery.MEASURED_PCT]
        return {
            "recovery": float(np.mean(np.array(core))),
            "integrated_recovery": whole * self.percent_per_unit,
        }

    def _detection(self, scores: list[BlobScore]) -> Fields:
        if scores[0].detected is None:
            names = ("amplitude_50_pct", "false_positive_rate", "null_z_sd")
            return dict.fromkeys(names, reasons.NO_Z)
        fields = {"amplitude_50_pct": detection.amplitude_50_pct(scores) or reasons.UNDETECTED}
        points_mm = self.placement.found_frame.points
        inside = self.targets.brain.at(points_mm)
        found: FalsePositives | Undefined = reasons.NO_BRAIN
        if inside.any():
            voxels = np.rint(self.placement.partners[inside]).astype(int)
            found = self.null(voxels, self.targets.slow.at(points_mm[inside]))
        # A noisy run may hide every blob, but its z is still as wide as ever.
        is_flat = isinstance(found, FalsePositives) and found.z_spread < _LEAST_Z_SPREAD
        if is_flat and not any(blob.detected for blob in scores):
            found = reasons.NO_POSITIVES
        if isinstance(found, Undefined):
            return {**fields, "false_positive_rate": found, "null_z_sd": found}
        return {
            **fields,
            "false_positive_rate": found.rate,
            "null_z_sd": reasons.NO_Z_SD if found.z_sd is None else found.z_sd,
            "designs": found.designs,
            "false_positive_se": found.se,
        }

    def cores(self, seen: Sighting, chosen: Array) -> Cores:
        """Of those among the chosen blobs that are whole."""
        numbers = np.flatnonzero(chosen & self.whole_blobs)
        centres = locate.followed(seen, self.targets, trusted=self.whole_blobs)
        index, points_mm, places = seen.frame.joined_around(centres[numbers], blobs.CORE_MM)
        kept = seen.effect.data[index] != 0  # what a pipeline has masked out has no lag
        points_mm, owners = points_mm[kept], numbers[places[kept]]
        distances_mm = np.linalg.norm(points_mm - centres[owners], axis=1)
        return Cores(tuple(each[kept] for each in index), points_mm, owners, distances_mm)

    def over_slices(self, lags_s: Array, cores: Cores) -> tuple[float, float, SliceFault | None]:
        """From the lag of each of these voxels."""
        timing = self.run.truth.timing
        slices = np.rint(self.targets.grid.to_voxels(cores.points_mm)[:, timing.slice_axis])
        slices = slices.astype(int).clip(0, len(timing.slice_times_s) - 1)
        return lag.over_slices(lags_s, slices, cores.owners, timing)
