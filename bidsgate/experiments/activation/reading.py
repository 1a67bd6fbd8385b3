"""A pipeline's series or maps, read so that both can be scored alike."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import acquisition, design, glm
from bidsgate.experiments.activation.outputs import Output, sidecar, stat_of
from bidsgate.experiments.activation.records import ActivationTruth
from bidsgate.imaging import Array, Grid, Image
from bidsgate.storage.images import read_image
from bidsgate.storage.series import SeriesFile

_FURTHEST_S = 30.0  # the drift over a run that can still be measured
_CHUNK = 4096  # voxels


@dataclass(frozen=True, eq=False)
class Maps:
    """Either may be missing."""

    effect: Image | None
    z: Image | None
    note: str = ""

    @classmethod
    def read(cls, output: Output, truth: ActivationTruth) -> Maps:
        effect, z = (
            read_image(path) if path else None for path in (output.effect, output.statistic)
        )
        if effect and z and not effect.grid.matches(z.grid):
            raise DataError(
                f"{output.effect}: not on the grid of {output.statistic}; write both on one"
            )
        if not (z and output.statistic and stat_of(output.statistic) == "t"):
            return cls(effect, z)
        stated = sidecar(output.statistic).get("DegreesOfFreedom")
        if isinstance(stated, int | float) and stated > 0:
            return cls(effect, z.with_data(glm.t_to_z(z.data, stated)))
        dof = glm.degrees_of_freedom(glm.drifts(truth.timing.volumes, truth.timing.tr_s))
        note = f"The t map's sidecar has no DegreesOfFreedom, so {dof} were assumed."
        return cls(effect, z.with_data(glm.t_to_z(z.data, dof)), note)

    @property
    def main(self) -> Image:
        return next(filter(None, (self.effect, self.z)))

    @property
    def grid(self) -> Grid:
        return self.main.grid


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The voxels that are not background, each over its own level."""

    grid: Grid
    kept: Array
    values: Array
    """Volumes × kept voxels."""
    has_baseline: bool
    """Whether the level is the voxel's mean. Where that was removed, it is the noise."""
    times_s: Array
    nuisance: Array
    note: str

    @classmethod
    def read(cls, path: Path, truth: ActivationTruth, *, scaled: bool) -> TimeSeries:
        """`scaled` declares that a mean which is the same everywhere came by division."""
        file = SeriesFile.open(path)
        if file.volumes < acquisition.LEAST_VOLUMES // 2:
            raise DataError(f"{path}: has only {file.volumes} volumes; write the whole series")
        times_s, note = _declared_times(file, truth)
        nuisance = glm.drifts(file.volumes, times_s[1] - times_s[0])
        early = np.abs(list(islice(file, 6))).max(axis=0)
        kept = early > 0.2 * early.mean()
        where = np.ravel_multi_index(np.nonzero(kept), kept.shape, order="F")
        values = np.empty((file.volumes, len(where)), np.float32)
        for index, volume in enumerate(file):
            values[index] = volume.ravel(order="F")[where]
        level = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        has_baseline = not len(where) or _is_baseline(level, values, scaled)
        values -= level
        if not has_baseline:
            model = np.column_stack(
                [design.response(truth.events, truth.design, times_s), nuisance]
            )
            for part in (slice(start, start + _CHUNK) for start in range(0, len(where), _CHUNK)):
                level[part] = glm.residuals(values[:, part], model).std(axis=0)
        values *= np.divide(1, level, out=np.zeros_like(level), where=level > 0)
        return cls(file.grid, kept, values, has_baseline, times_s, nuisance, note)

    def effect(self, regressor: Array) -> Image:
        """In per cent of the level, by least squares."""
        data = np.zeros(self.grid.shape, np.float32)
        data[self.kept] = (
            100 * glm.weights(regressor, self.nuisance).astype(np.float32) @ self.values
        )
        return Image(data, self.grid)

    def at(self, voxels: Array) -> Array:
        """Volumes × voxels, interpolated if those (N×3) are not whole; zero in the background."""
        columns = np.cumsum(self.kept).reshape(self.kept.shape) - 1
        total = np.zeros((len(self.values), len(voxels)), np.float32)
        whole = voxels.dtype.kind == "i"
        for corner in product((0,) if whole else (0, 1), repeat=3):
            near = np.floor(voxels).astype(int) + corner
            index = tuple(np.minimum(near, np.array(self.grid.shape) - 1).T)
            weights = (1 - np.abs(near - voxels)).prod(axis=1)[used := self.kept[index]]
            total[:, used] += self.values[:, columns[index][used]] * weights
        return total


def _is_baseline(means: Array, values: Array, scaled: bool) -> bool:
    """Not if the means were removed, or replaced by a constant."""
    low, middle, high = np.percentile(means, (25, 50, 75))
    above_noise = middle > 2 * np.median(np.abs(values[-1] - values[-2]))
    return bool(above_noise and (scaled or high - low > 0.01 * middle))


def _declared_times(file: SeriesFile, truth: ActivationTruth) -> tuple[Array, str]:
    """One time for each volume, and a note if any of it had to be assumed."""
    metadata = sidecar(file.path)
    tr_s = acquisition.number(metadata, "RepetitionTime", file) or file.step_s
    # It may be shorter, since volumes may be dropped, or sampled anew at another TR.
    excess_s = tr_s * file.volumes - truth.timing.duration_s
    dropped_s = 0.0 if file.volumes == truth.timing.volumes else 0.6 * truth.timing.duration_s
    if not -_FURTHEST_S - dropped_s < excess_s < _FURTHEST_S:
        raise DataError(
            f"{file.path}: states {file.volumes} volumes of {tr_s:g} s, for a run of "
            f"{truth.timing.volumes} of {truth.timing.tr_s:g} s; give the true "
            "RepetitionTime in its sidecar, in seconds"
        )
    start_s, note = acquisition.number(metadata, "StartTime", file), ""
    corrected = metadata.get("SliceTimingCorrected")
    if start_s is None and (corrected is False or (not corrected and metadata.get("SliceTiming"))):
        start_s = float(np.mean(truth.timing.slice_times_s))
    elif start_s is None:
        start_s, note = 0.0, "The series declares no StartTime, so 0 s was assumed."
    return start_s + tr_s * np.arange(file.volumes), note
