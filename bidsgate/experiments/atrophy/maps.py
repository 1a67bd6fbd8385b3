"""Volumes of the tool's masks and label maps, and their truth by the Jacobian's integral."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.errors import DataError
from bidsgate.experiments.atrophy.records import MASKS
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.resample import Order, resample_like
from bidsgate.results.cases import Case, VisitSet

_LEAST_IN_BRAIN = 0.4  # a mask of the head has less, and one of CSF more


@dataclass(frozen=True)
class Volumes:
    """A structure in the tool's two outputs, and what its first outline truly became."""

    before_mm3: float
    after_mm3: float
    true_after_mm3: float


@dataclass(frozen=True)
class _Map:
    """The voxels that an output marks: their flat indices, their labels' places, and weights."""

    path: Path
    grid: Grid
    where: Array
    labels: Array
    places: Array
    weights: Array | float

    def integral_mm3(self, image: Image | None = None) -> dict[int, float]:
        """Each label's volume, with each voxel counted by an image's value there."""
        weights = np.broadcast_to(self.weights, self.where.shape)
        if image is not None:
            order: Order = "nearest" if image.data.dtype == bool else "linear"
            weights = (
                weights * resample_like(image, self.grid, order).data.ravel(order="F")[self.where]
            )
        sums = np.bincount(self.places, weights, len(self.labels)) * self.grid.voxel_mm3
        return dict(zip(self.labels.tolist(), sums.tolist(), strict=True))


@dataclass
class Maps:
    """One scan's outputs. `body` is the `desc-` of the mask that the tool is taken to measure."""

    context: ScoringContext
    body: str
    _last: dict[str, tuple[_Map, list[int]]] = field(default_factory=dict)

    def measure(self, pair: VisitSet, changed: bool) -> tuple[dict[int, Volumes], list[int]]:
        """Every label that the "before" output has, and those that make up the total."""
        first, second = pair.cases
        if first.base not in self._last:  # pairs may share their sham
            before = self._read(first)
            if not before.where.size:
                raise DataError(f"{before.path}: marks nothing, so there is no volume to compare")
            self._last = {first.base: (before, self._counted(before))}
        (before, counted), after = self._last[first.base], self._read(second)
        volumes, later = before.integral_mm3(), after.integral_mm3()
        gains = dict.fromkeys(volumes, 0.0)
        if changed:
            jacobian = self.context.truth_image(pair.condition, "jacobian", self._structural)
            gains = before.integral_mm3(jacobian.with_data(jacobian.data - 1))
        if len(volumes) == 1 == len(later):
            later = dict(zip(volumes, later.values(), strict=True))  # 0/1 and 0/255 are one mask
        found = {n: Volumes(v, later.get(n, 0.0), v + gains[n]) for n, v in volumes.items()}
        if not any(found[label].after_mm3 for label in counted):
            # As a loss of 100 %, it would pass any lower bound on recovery.
            raise DataError(
                f"{after.path}: marks nothing of what {before.path.name} does, so there is no "
                "volume to compare"
            )
        return found, counted

    @cached_property
    def _structural(self) -> str:
        return self.context.record.anatomy_channel

    def _mask(self, desc: str) -> Image:
        mask = self.context.truth_image(desc, "mask", self._structural)
        return mask.with_data(mask.data != 0)

    def _counted(self, before: _Map) -> list[int]:
        """The labels asked for; else those that lie mostly in the body; else its main one."""
        volumes = before.integral_mm3()
        asked = self.context.scoring.pred_label
        if asked:
            present = [label for label in volumes if label in asked]
            if not present:
                raise DataError(f"{before.path}: has no label {asked[0]}; check --pred-label")
            return present
        counted = list(volumes)
        if len(volumes) > 1:
            within = before.integral_mm3(self._mask(self.body))
            mostly = [label for label in volumes if within[label] > volumes[label] / 2]
            counted = mostly or [max(within, key=within.__getitem__)]
        # Nothing moves out there, so a mask that never changes would be without error.
        inside = before.integral_mm3(self._mask(MASKS["mask"]))
        if sum(inside[n] - _LEAST_IN_BRAIN * volumes[n] for n in counted) < 0:
            raise DataError(
                f"{before.path}: lies mostly outside the brain; check the tool, or name what to "
                "measure with --pred-label"
            )
        return counted

    def _read(self, case: Case) -> _Map:
        """Never resampled, which would change its volumes. All labels are kept, chosen or not."""
        output = self.context.prediction(case, own_grid=True)
        # Shares of a voxel are summed: a threshold would hide changes of under a voxel.
        soft = output.content == "probabilities" and output.threshold is None and not output.chosen
        if soft:
            image = output.values
        elif output.chosen:
            image = output.whole
        else:
            image = output.labels
        flat = image.data.ravel(order="F")
        where = np.flatnonzero(flat > 0)
        values = flat[where]
        if soft or output.threshold is not None:
            return _Map(
                output.path, image.grid, where, np.ones(1, int), np.zeros_like(where), values
            )
        labels = np.array(output.present or [1])
        return _Map(output.path, image.grid, where, labels, np.searchsorted(labels, values), 1.0)
