"""Volumes of the tool's masks and label maps, and their truth by the Jacobian's integral."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from bidsgate.engine.context import ScoringContext, to_mask
from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.resample import Order, resample_like
from bidsgate.results.cases import Case, VisitSet
from bidsgate.storage.images import read_values
from bidsgate.storage.patterns import image_in

_MAX_LABELS = 5_000
_FEWEST_GRADES = 32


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
    _last: dict[str, _Map] = field(default_factory=dict)

    def measure(self, pair: VisitSet, changed: bool) -> tuple[dict[int, Volumes], list[int]]:
        """Every label that the "before" output has, and those that make up the total."""
        first, second = pair.cases
        if first.base not in self._last:  # pairs may share their sham
            self._last = {first.base: self._read(first)}
        before, after = self._last[first.base], self._read(second)
        if not before.where.size:
            raise DataError(f"{before.path}: marks nothing, so there is no volume to compare")
        volumes, later = before.integral_mm3(), after.integral_mm3()
        gains = dict.fromkeys(volumes, 0.0)
        if changed:
            jacobian = self.context.truth_image(pair.condition, "jacobian", self._structural)
            gains = before.integral_mm3(jacobian.with_data(jacobian.data - 1))
        if len(volumes) == 1 == len(later):
            later = dict(zip(volumes, later.values(), strict=True))  # 0/1 and 0/255 are one mask
        found = {n: Volumes(v, later.get(n, 0.0), v + gains[n]) for n, v in volumes.items()}
        counted = self._counted(before, volumes)
        if not any(found[label].after_mm3 for label in counted):
            # As a loss of 100 %, it would pass any lower bound on recovery.
            raise DataError(
                f"{after.path}: marks nothing of what {before.path.name} does, so there is no "
                "volume to compare"
            )
        return found, counted

    @cached_property
    def _structural(self) -> str:
        return "T1w" if "T1w" in self.context.record.cases[0].images else "FLAIR"

    @cached_property
    def _body(self) -> Image:
        mask = self.context.truth_image(self.body, "mask", self._structural)
        return mask.with_data(mask.data != 0)

    def _counted(self, before: _Map, volumes: dict[int, float]) -> list[int]:
        """The labels asked for; else those that lie mostly in the body; else its main one."""
        if asked := self.context.scoring.pred_label:
            if not (present := [label for label in volumes if label in asked]):
                raise DataError(f"{before.path}: has no label {asked[0]}; check --pred-label")
            return present
        if len(volumes) == 1:
            return list(volumes)
        within = before.integral_mm3(self._body)
        mostly = [label for label in volumes if within[label] > volumes[label] / 2]
        return mostly or [max(within, key=within.__getitem__)]

    def _read(self, case: Case) -> _Map:
        path, image = self._placed(case)
        data, scoring = image.data, self.context.scoring
        fractions = data.dtype.kind == "f"
        if scoring.threshold is not None or (fractions and scoring.pred_label):
            data, fractions = to_mask(data, scoring, path), False
        flat = data.ravel(order="F")
        where = np.flatnonzero(flat > 0)
        values = flat[where]
        if fractions and values.max(initial=0) < 1.01:
            # Shares of a voxel are summed: a threshold would hide changes of under a voxel.
            return _Map(path, image.grid, where, np.ones(1, int), np.zeros_like(where), values)
        labels = np.unique(values)
        places = np.searchsorted(labels, values)
        if fractions or len(labels) > _MAX_LABELS or _is_graded(places):
            raise DataError(
                f"{path}: holds intensities, not labels or shares from 0 to 1; give the tool's "
                "segmentation, or a --threshold"
            )
        return _Map(path, image.grid, where, labels.astype(int), places, 1.0)

    def _placed(self, case: Case) -> tuple[Path, Image]:
        """An output in the scan's world. It is never resampled, which would change its volumes."""
        path = image_in(self.context.output(case), "pred", case.base)
        image = read_values(path)
        structural = case.images[self._structural]
        stated, grid = (
            Grid(structural.shape, np.array(structural.affine)),
            self.context.grid(case, self._structural),
        )
        if stated.matches((reordered := image.reordered_like(stated)).grid):
            return path, Image(reordered.data, grid)
        if self.context.scoring.resample_pred and self.context.placed(image, case)[0] is None:
            return path, image.moved(grid.affine @ stated.inverse)
        return path, self.context.prediction(case, path).values


def _is_graded(places: Array) -> bool:
    """Whether whole numbers, given by their ranks in storage order, are grades and not labels.

    Neighbours in a label map are mostly equal, and in an image hardly ever. Probabilities from 0 to
    255 are equal where they are sure, so there most values, but not most voxels, stand alone.
    """
    changes = places[1:][places[1:] != places[:-1]]
    if changes.size > max(places.size / 2, 1000):
        return True
    voxels = np.bincount(places)
    runs = np.bincount(changes, minlength=len(voxels))
    return len(voxels) >= _FEWEST_GRADES and bool(np.median(runs / voxels) > 0.75)
