"""One run's figures, from the outputs for its case and its twin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bidsgate.experiments.activation import blobs, design, detection, glm, lag, locate, recovery
from bidsgate.experiments.activation.detection import FalsePositives
from bidsgate.experiments.activation.lag import Clock
from bidsgate.experiments.activation.locate import Sighting, Targets
from bidsgate.experiments.activation.placing import Placement
from bidsgate.experiments.activation.plan import amplitude
from bidsgate.experiments.activation.reading import Maps, TimeSeries
from bidsgate.experiments.activation.records import Z_THRESHOLD, BlobScore
from bidsgate.experiments.activation.recovery import Shape
from bidsgate.imaging import Array

NOT_FOUND = "the activation is nowhere to be seen"
NO_Z = "the pipeline wrote no z or t map"
NO_EFFECT = "the pipeline wrote no effect map"
NO_MEAN = (
    "the series has lost its mean, so its units are unknown; if each voxel was divided by its "
    "mean, give --effect-units percent"
)
_NO_BRAIN = "the output holds too little of the brain"
_NO_Z_SD = "the z map is thresholded, or holds too little of the brain"
_NO_POSITIVES = "no blob is detected, so to have few false positives says nothing"
_FEW_POSITIVES = 0.05  # more are a fault to report, whatever is detected
_STILL_MM = 1.0
_BETTER = 0.6  # what is left of the misfit, if the head's own motion explains the blur
_LAGS = ("lag_s", "lag_sd_s", "tr_error_pct")


@dataclass(frozen=True, eq=False)
class Lags:
    """Of some voxels in blobs' cores."""

    clock: Clock
    seconds: Array
    points_mm: Array
    owners: Array


@dataclass(frozen=True, eq=False)
class Measurement(ABC):
    """What series and maps share. They differ in where z and the lag come from."""

    placement: Placement
    targets: Targets
    echo_time_s: float | None
    percent_per_unit: float | None
    no_units: str
    """Why that is None, if it is."""

    @abstractmethod
    def z(self, index: Any) -> tuple[Array, Array] | None:
        """The case's and the twin's, at some voxels."""

    @abstractmethod
    def lags(self, seen: Sighting, shape: Shape) -> Lags | None: ...

    @abstractmethod
    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | None:
        """At these voxels of the twin's."""

    @property
    @abstractmethod
    def distorted(self) -> str:
        """Why the difference is not the blobs' shape, if it is not."""

    @property
    def heights(self) -> Array:
        """What a perfect pipeline finds, in per cent of a mean that the blob itself has raised."""
        blobs_ = self.targets.truth.blobs
        added = np.array([amplitude(blob, self.echo_time_s) for blob in blobs_])
        return 100 * added / (1 + added * [blob.mean_response for blob in blobs_])

    def figures(self) -> dict[str, Any]:
        """Fields of an `ActivationScore`. A text in a figure's place says why it has no value."""
        placement, seen, strong = self.placement, self.placement.seen, self.targets.strong
        shape, sway = None, np.zeros((1, 1, 3))
        if seen:
            fit = partial(recovery.fit_shape, seen.effect, seen.frame, heights=self.heights[strong])
            shape = fit(seen.centroids[None])
            if self.targets.truth.motion_mm > _STILL_MM:
                moving = locate.sway(self.targets)
                if fit(seen.centroids + moving[:, strong]).misfit < _BETTER * shape.misfit:
                    sway = moving
        scores = self._blob_scores(sway)
        figures = {**self._recovery(scores, shape), **self._timing(shape), **self._null(scores)}
        figures["smoothing_fwhm_mm"] = (self.distorted or shape.fwhm_mm) if shape else NOT_FOUND
        error = placement.position_error_mm(self.targets)
        if placement.by == "fit" and not placement.flipped:
            figures["position_error_mm"] = (
                "without transforms, the blobs themselves place the output"
            )
        else:
            figures["position_error_mm"] = NOT_FOUND if error is None else error
        figures["amplitude_50_pct"] = detection.amplitude_50_pct(scores) or (
            NO_Z if scores[0].detected is None else "most of the strongest blobs go undetected"
        )
        fault = figures.pop("slice_fault", None)
        reasons = {name: value for name, value in figures.items() if isinstance(value, str)}
        known = {name: value for name, value in figures.items() if name not in reasons}
        return {
            **known,
            "motion_uncorrected": len(sway) > 1,
            "undefined": reasons,
            "slice_fault": fault,
            "blobs": scores,
        }

    def _blob_scores(self, sway: Array) -> list[BlobScore]:
        """If the head still sways, any volume might serve as its reference, so all count."""
        placement, scale = self.placement, self.percent_per_unit
        own = np.flatnonzero(self.targets.amplitudes_pct)
        centres = placement.centres[own]
        core_means = partial(recovery.core_means, placement.difference, placement.claimed)
        places = (placement.centres + sway)[:, own]
        shares = np.mean([core_means(each) for each in places], axis=0) / self.heights[own]
        cores = [index for index, _ in placement.claimed.around(centres, blobs.CORE_MM)]
        z = self.z(tuple(np.concatenate(cores, axis=1)))
        owners = np.repeat(own, [len(index[0]) for index in cores])
        scores = []
        for blob, share in zip(own, shares, strict=True):
            inside = owners == blob
            case, twin = (np.median(each[inside]) for each in z) if z and inside.any() else (0, 0)
            scores.append(
                BlobScore(
                    index=int(blob) + 1,
                    amplitude_pct=self.targets.amplitudes_pct[blob],
                    recovery=None if scale is None else share * scale,
                    z=case if z else None,
                    # What the twin shows too is not the blob's doing.
                    detected=bool(case > Z_THRESHOLD + twin * (twin > Z_THRESHOLD)) if z else None,
                )
            )
        return scores

    def _recovery(self, scores: list[BlobScore], shape: Shape | None) -> dict[str, Any]:
        if self.percent_per_unit is None:
            return dict.fromkeys(("recovery", "integrated_recovery"), self.no_units)
        placement = self.placement
        heights = self.heights * (self.targets.amplitudes_pct >= recovery.MEASURED_PCT)
        fwhm_mm = shape.fwhm_mm if shape else 0.0
        whole = recovery.integrated(
            placement.difference,
            placement.claimed,
            placement.centres,
            heights,
            self.targets.mean,
            fwhm_mm,
        )
        core = [b.recovery for b in scores if b.amplitude_pct >= recovery.MEASURED_PCT]
        return {
            "recovery": float(np.mean(np.array(core))),
            "integrated_recovery": whole * self.percent_per_unit,
        }

    def _timing(self, shape: Shape | None) -> dict[str, Any]:
        seen = self.placement.seen
        if seen is None or shape is None:
            return dict.fromkeys(_LAGS, NOT_FOUND)
        if (lags := self.lags(seen, shape)) is None:
            return dict.fromkeys(_LAGS, self.distorted or NOT_FOUND)
        timing, grid = self.targets.truth.timing, self.targets.grid
        slices = np.rint(grid.to_voxels(lags.points_mm)[:, timing.slice_axis]).astype(int)
        slices = slices.clip(0, len(timing.slice_times_s) - 1)
        mean, sd, fault = lag.over_slices(lags.seconds, slices, lags.owners, timing)
        error_pct = lags.clock.tr_error_pct
        return {"lag_s": mean, "lag_sd_s": sd, "tr_error_pct": error_pct, "slice_fault": fault}

    def _null(self, scores: list[BlobScore]) -> dict[str, Any]:
        frame = self.placement.seen.frame if self.placement.seen else self.placement.claimed
        inside = self.targets.brain.at(frame.points)
        voxels = np.rint(self.placement.partners[inside]).astype(int)
        found = (
            self.null(voxels, self.targets.slow.at(frame.points[inside])) if inside.any() else None
        )
        if found is None:
            why = NO_Z if isinstance(self, OfMaps) and inside.any() else _NO_BRAIN
            return dict.fromkeys(("false_positive_rate", "null_z_sd"), why)
        if not any(blob.detected for blob in scores) and found.rate < _FEW_POSITIVES:
            return dict.fromkeys(("false_positive_rate", "null_z_sd"), _NO_POSITIVES)
        return {
            "false_positive_rate": found.rate,
            "null_z_sd": _NO_Z_SD if found.z_sd is None else found.z_sd,
            "designs": found.designs,
            "false_positive_se": found.se,
        }

    def _cores(self, seen: Sighting, chosen: Array) -> tuple[Any, Array, Array, Array]:
        """The voxels of some blobs' cores, their points, blobs, and distances from the centre."""
        centres = locate.followed(seen, self.targets)
        cores = list(seen.frame.around(centres[chosen], blobs.CORE_MM))
        points = np.concatenate([each for _, each in cores])
        owners = np.repeat(np.flatnonzero(chosen), [len(each) for _, each in cores])
        index = tuple(np.concatenate([each for each, _ in cores], axis=1))
        # What a pipeline has masked out has no lag.
        kept = seen.effect.data[index] != 0
        distances = np.linalg.norm(points - centres[owners], axis=1)
        return tuple(each[kept] for each in index), points[kept], owners[kept], distances[kept]


@dataclass(frozen=True, eq=False)
class OfMaps(Measurement):
    case: Maps
    twin: Maps

    @property
    def distorted(self) -> str:
        return "" if self.case.effect else NO_EFFECT

    def z(self, index: Any) -> tuple[Array, Array] | None:
        if not (self.case.z and self.twin.z):
            return None
        return self.case.z.data[index], self.placement.paired(self.twin.z)[index]

    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | None:
        if self.twin.z is None:
            return None
        z = self.twin.z.data[tuple(voxels.T)].astype(np.float64)
        # Zeros are outside the pipeline's mask, unless it has thresholded the map.
        if np.sum((z > -1) & (z < 0)) <= 0.01 * np.count_nonzero(z):
            return detection.false_positives(z[None], np.zeros_like(is_slow))
        return detection.false_positives(z[None, z != 0], is_slow[z != 0])

    def lags(self, seen: Sighting, shape: Shape) -> Lags | None:
        if self.distorted or shape.gain <= 0:
            return None
        kinds = np.array([blob.kind for blob in self.targets.truth.blobs])
        index, points, owners, distances = self._cores(seen, kinds != "activation")
        effects = seen.effect.data[index] / self.heights[owners] / shape.at(distances)
        is_lag = kinds[owners] == "lag probe"
        if is_lag.all() or not is_lag.any():
            return None
        clock, seconds = lag.lags_of_probes(
            effects[is_lag], effects[~is_lag].mean(), self.targets.truth
        )
        return Lags(clock, seconds, points[is_lag], owners[is_lag])


@dataclass(frozen=True, eq=False)
class OfSeries(Measurement):
    case: TimeSeries
    twin: TimeSeries
    seed: int

    @property
    def distorted(self) -> str:
        return "" if self.case.has_baseline else NO_MEAN

    def _series(self, index: Any) -> tuple[Array, Array]:
        return self.case.at(np.transpose(index)), self.twin.at(self.placement.partners[index])

    def z(self, index: Any) -> tuple[Array, Array]:
        truth, nuisance = self.targets.truth, self.case.nuisance
        regressor = design.response(truth.events, truth.design, self.case.times_s)[:, None]
        case, twin = (glm.t_values(y, regressor, nuisance, null=False) for y in self._series(index))
        dof = glm.degrees_of_freedom(nuisance)
        return glm.t_to_z(case[0], dof), glm.t_to_z(twin[0], dof)

    def null(self, voxels: Array, is_slow: Array) -> FalsePositives | None:
        kept = self.twin.kept[tuple(voxels.T)]
        if not kept.any():
            return None
        kind = self.targets.truth.design
        return detection.over_fake_designs(self.twin, voxels[kept], is_slow[kept], kind, self.seed)

    def lags(self, seen: Sighting, shape: Shape) -> Lags | None:
        index, points, owners, _ = self._cores(seen, self.targets.strong)
        difference = np.subtract(*self._series(index))
        truth, nuisance = self.targets.truth, self.case.nuisance
        clock, _ = lag.clock_of_series(
            difference.mean(axis=1), Clock(self.case.times_s), nuisance, truth
        )
        return Lags(clock, lag.lags_of_series(difference, clock, nuisance, truth), points, owners)
