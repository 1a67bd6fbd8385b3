"""A pipeline's series: as it is stored, and as bidsgate's model takes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import acquisition, glm
from bidsgate.experiments.activation.records import Timing
from bidsgate.imaging import Array, Grid, Image
from bidsgate.storage.bold_models import Confounds, read_confounds
from bidsgate.storage.series import SeriesFile
from bidsgate.storage.sidecars import output_metadata

LEAST_VOLUMES = acquisition.LEAST_VOLUMES // 2

_FURTHEST_S = 30.0  # the drift over a run that can still be measured
_MOST_DROPPED = 0.6
_RESAMPLED = 0.1  # a TR that differs by more was chosen, and one that differs by less is an error
_CHUNK = 4096  # voxels
_REMOVED_VARIANCE = 0.005  # of that of a strong component of the noise


@dataclass(frozen=True)
class Sampling:
    """What a series says of its timing."""

    tr_s: float
    start_s: float
    start_assumed: bool
    slots: int
    """How many volumes it would have if none were dropped."""

    @classmethod
    def read(cls, file: SeriesFile, timing: Timing) -> Sampling:
        metadata = output_metadata(file.path)
        tr_s = acquisition.number(metadata, "RepetitionTime", file) or file.step_s or timing.tr_s
        shortest_s = timing.duration_s - _FURTHEST_S
        if file.volumes != timing.volumes:
            shortest_s = (1 - _MOST_DROPPED) * timing.duration_s - _FURTHEST_S
        if not max(shortest_s, 0) < tr_s * file.volumes < timing.duration_s + _FURTHEST_S:
            raise DataError(
                f"{file.path}: states {file.volumes} volumes of {tr_s:g} s, for a run of "
                f"{timing.volumes} of {timing.tr_s:g} s; give the true "
                "RepetitionTime in its sidecar, in seconds"
            )
        slots = timing.volumes
        if file.volumes != timing.volumes and abs(tr_s / timing.tr_s - 1) > _RESAMPLED:
            slots = int(timing.duration_s / tr_s)
        slots = max(slots, file.volumes)
        start_s = acquisition.number(metadata, "StartTime", file)
        if start_s is not None:
            return cls(tr_s, start_s, False, slots)
        corrected = metadata.get("SliceTimingCorrected")
        if corrected is False or (corrected is None and metadata.get("SliceTiming")):
            return cls(tr_s, float(np.mean(timing.slice_times_s)), False, slots)
        return cls(tr_s, 0.0, True, slots)

    @property
    def counts_dropped_volumes(self) -> bool:
        """Whether StartTime is that of the first volume that is left. XCP-D leaves it as it was."""
        return self.start_s >= self.tr_s

    def times_s(self, held: Array) -> Array:
        """Of the volumes of a series that holds these slots."""
        first = held[0] if self.counts_dropped_volumes else 0
        return self.start_s + self.tr_s * (held - first)


@dataclass(frozen=True, eq=False)
class StoredSeries:
    """The voxels that are not background."""

    path: Path
    grid: Grid
    kept: Array
    means: Array
    values: Array
    """Volumes × kept voxels, less their means."""
    sampling: Sampling
    confounds: Confounds | None

    @classmethod
    def read(cls, path: Path, files: Sequence[Path], timing: Timing) -> StoredSeries:
        """`files` are the others that the pipeline wrote for the case."""
        file = SeriesFile.open(path)
        if file.volumes < LEAST_VOLUMES:
            raise DataError(f"{path}: has only {file.volumes} volumes; write the whole series")
        sampling, kept = Sampling.read(file, timing), _foreground(file)
        where = np.ravel_multi_index(np.nonzero(kept), kept.shape, order="F")
        values = np.empty((file.volumes, len(where)), np.float32)
        for index, volume in enumerate(file):
            values[index] = volume.ravel(order="F")[where]
        means = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        values -= means
        return cls(path, file.grid, kept, means, values, sampling, read_confounds(path, files))

    def __len__(self) -> int:
        return len(self.values)

    def stated_slots(self) -> Array | None:
        """The slots that it holds, if it is whole or its confounds say which were censored."""
        slots, confounds = self.sampling.slots, self.confounds
        if len(self) == slots:
            return np.arange(slots)
        if not confounds or not len(self) < len(confounds) <= slots:
            return None
        # XCP-D's table starts after the dummy scans.
        held = np.flatnonzero(~confounds.flagged) + slots - len(confounds)
        return held if len(held) == len(self) else None

    def confounds_at(self, held: Array) -> Confounds | None:
        """With a row for each volume, if the table fits a series that holds these slots."""
        if not self.confounds or len(self.confounds) == len(self):
            return self.confounds
        rows = held - (self.sampling.slots - len(self.confounds))
        if rows[0] < 0 or len(self.confounds) > self.sampling.slots:
            return None
        return Confounds(self.confounds.flagged[rows], self.confounds.motion[rows])

    def varying(self) -> Image:
        """The voxels that hold data."""
        mask = np.zeros_like(self.kept)
        mask[self.kept] = self.values.max(axis=0) > self.values.min(axis=0)
        return Image(mask, self.grid)

    def removed_courses(self) -> Array:
        """The time courses (volumes × courses) that no voxel has.

        Noise leaves none out. So these are what the pipeline has regressed or filtered away.
        """
        step = max(self.values.shape[1] // (_CHUNK + 2 * len(self)), 1)
        sample = glm.unit_length(self.values[:, ::step].astype(np.float64))
        variances, courses = np.linalg.eigh(sample @ sample.T)
        return courses[:, variances < _REMOVED_VARIANCE * np.quantile(variances, 0.95)]


def _foreground(file: SeriesFile) -> Array:
    """By the first few volumes that were not blanked."""
    early = np.array(list(islice((volume for volume in file if volume.any()), 6)))
    if not len(early):
        return np.zeros(file.grid.shape, bool)
    largest = np.abs(early).max(axis=0)
    if np.sum(early < 0) > 0.5 * np.sum(early > 0):  # the mean was removed, so size says nothing
        return largest > 0
    return largest > 0.2 * largest.mean()


@dataclass(frozen=True, eq=False)
class Model:
    """What is fitted to both the case and the twin, so that their noise cancels."""

    times_s: Array
    regressor: Array
    nuisance: Array


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The volumes that are modelled, with each voxel over its own level."""

    stored: StoredSeries
    rows: Array
    model: Model
    gains: Array
    """One over each voxel's level."""
    has_baseline: bool
    """Whether the level is the voxel's mean. Where that was removed, it is the noise."""

    @classmethod
    def of(cls, stored: StoredSeries, rows: Array, model: Model, *, scaled: bool) -> TimeSeries:
        """`scaled` declares that a mean which is the same everywhere came by division."""
        values = stored.values
        levels = stored.means + _weighted_sum(values, rows, np.full(len(rows), 1 / len(rows)))
        steps = np.abs(values[rows[-1]] - values[rows[-2]])
        has_baseline = not len(levels) or _is_baseline(levels, steps, scaled)
        if not has_baseline:
            columns = np.column_stack([model.regressor, model.nuisance])
            for start in range(0, len(levels), _CHUNK):
                part = slice(start, start + _CHUNK)
                levels[part] = glm.residuals(values[rows, part], columns).std(axis=0)
        gains = np.divide(1, levels, out=np.zeros_like(levels), where=levels > 0)
        return cls(stored, rows, model, gains, has_baseline)

    def effect(self, regressor: Array) -> Image:
        """In per cent of the level, by least squares."""
        weights = 100 * glm.weights(regressor, self.model.nuisance)
        data = np.zeros(self.stored.grid.shape, np.float32)
        data[self.stored.kept] = self.gains * _weighted_sum(self.stored.values, self.rows, weights)
        return Image(data, self.stored.grid)

    def at(self, voxels: Array) -> Array:
        """Modelled volumes × voxels (N×3)."""
        return self.all_volumes_at(voxels)[self.rows]

    def all_volumes_at(self, voxels: Array) -> Array:
        """Interpolated if the voxels are not whole, and zero in the background."""
        kept, values = self.stored.kept, self.stored.values
        columns = np.cumsum(kept).reshape(kept.shape) - 1
        total = np.zeros((len(values), len(voxels)), np.float32)
        steps = (0,) if voxels.dtype.kind == "i" else (0, 1)
        for corner in product(steps, repeat=3):
            near = np.floor(voxels).astype(int) + corner
            index = tuple(np.minimum(near, np.array(kept.shape) - 1).T)
            used = kept[index]
            own = columns[index][used]
            weights = (1 - np.abs(near - voxels)).prod(axis=1)[used]
            total[:, used] += values[:, own] * (weights * self.gains[own])
        return total


def _weighted_sum(values: Array, rows: Array, weights: Array) -> Array:
    """Over some rows, without a copy of them."""
    padded = np.zeros(len(values), np.float32)
    padded[rows] = weights
    return padded @ values


def _is_baseline(means: Array, steps: Array, scaled: bool) -> bool:
    """Not if the means were removed, or replaced by a constant. `steps` show the noise."""
    low, middle, high = np.percentile(means, (25, 50, 75))
    is_above_noise = middle > 2 * np.median(steps)
    return bool(is_above_noise and (scaled or high - low > 0.01 * middle))
