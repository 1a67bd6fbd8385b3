"""Each structure's volume and overlap, from a mask, a label map or a table."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.outputs import check_current
from bidsgate.engine.tool_kind import recognise
from bidsgate.errors import DataError, MissingInputError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.resample import resample_like
from bidsgate.results.cases import Case, Name
from bidsgate.results.structures import Structure, ToolKind
from bidsgate.settings.structures import StructureScoring
from bidsgate.storage.names import name_of
from bidsgate.storage.tables import Row, column_name, index_rows, read_label_names
from bidsgate.storage.volumes import VolumeTable, is_of_pair, read_volumes, volumes_of

_OF_WHOLE_BRAIN = re.compile(
    r"(^|_)(e?tiv|icv|tbv|gmv?|wmv?|brain|intra_?cranial|(gr[ae]y|white)_?matter)(_|$)"
)
_MOST_ML = 3000


@dataclass(frozen=True)
class Output:
    """A tool's structures in one case. A mask is the one structure 1, whatever its value."""

    path: Path
    structures: dict[str, Structure]
    """By label number, or by a column's name."""
    labels: Image | None = None
    """On the grid of the case's `modality`, in the scan's world. A table has none."""
    modality: str = ""

    @property
    def volumes_mm3(self) -> dict[str, float]:
        return {key: each.volume_mm3 for key, each in self.structures.items()}


@dataclass(frozen=True)
class StructureReader:
    """Reads the outputs for one scan's cases. `first` is the case whose output tells the kind."""

    context: ScoringContext
    scoring: StructureScoring
    first: Case
    merged: bool = False
    """Whether the labels of `--pred-label` are taken as one structure."""

    @cached_property
    def kind(self) -> ToolKind:
        if self.merged:
            return "structure"
        # One table may hold the results of only one experiment.
        if self.scoring.volumes and (
            self.row(self.first) or not self.context.has_output(self.first)
        ):
            return "volumes"
        kind = self.scoring.tool_kind or recognise(self.context.output(self.first), self.scoring)
        return cast(ToolKind, kind)

    @cached_property
    def names(self) -> dict[int, str]:
        return read_label_names(self.scoring.region_names)

    def read(self, case: Case) -> Output:
        if self.kind == "volumes":
            return self._table(case)
        # Volumes are counted on the tool's own grid, since resampling would change them.
        prediction = self.context.prediction(case, own_grid=self.kind != "lesions")
        native = prediction.labels if self.kind == "labels" else prediction.mask
        labels = resample_like(native, self.context.grid(case, prediction.modality))
        structures = {
            key: Structure(name=self.name(key), volume_mm3=volume_mm3)
            for key, volume_mm3 in label_volumes_mm3(native).items()
        }
        return Output(prediction.path, structures, labels, prediction.modality)

    def name(self, label: str) -> str:
        if self.kind != "labels":
            return "the mask"
        return self.names.get(int(label), f"label {label}")

    def chosen(self, structures: Mapping[str, Structure]) -> dict[str, Structure]:
        """Those of a table that `--pred-label` and `--pred-column` name; all, without either."""
        asked = {*map(str, self.scoring.pred_label), *map(column_name, self.scoring.pred_column)}
        return {
            key: each
            for key, each in structures.items()
            if not asked or asked & {key, column_name(each.name)}
        }

    def require_chosen(self, path: Path, structures: Mapping[str, Structure]) -> None:
        known = {*structures, *(column_name(each.name) for each in structures.values())}
        for asked in map(str, (*self.scoring.pred_label, *self.scoring.pred_column)):
            if column_name(asked) not in known:
                raise DataError(
                    f"{path}: has no structure {asked}; give --pred-column one of "
                    f"{', '.join(list(structures)[:8])}{', …' * (len(structures) > 8)}"
                )

    def row(self, unit: Name, *, of_pair: bool = False) -> Row | None:
        """The row of `--volumes` that names a case, or a pair of them."""
        record = self.context.record
        # The subject's other scans have cases of the same subject name.
        others = [
            name_of(other.base.replace(other.subject, unit.subject, 1), [])
            for other in self.other_scans
            if unit.session == record.session
        ]
        rows = (row for row in self.table.rows(unit, others) if is_of_pair(row) == of_pair)
        return index_rows(rows, lambda _: 0).get(0)

    @cached_property
    def table(self) -> VolumeTable:
        assert self.scoring.volumes
        return VolumeTable.read(self.scoring.volumes)

    @cached_property
    def other_scans(self) -> list[Name]:
        record = self.context.record
        siblings = (p.name.split("_desc-") for p in self.context.layout.records(record.subject))
        return [
            name_of(base, [])
            for base, rest in siblings
            if rest.startswith(f"{record.experiment}_") and base != record.base
        ]

    def _table(self, case: Case) -> Output:
        if not self.scoring.volumes:
            path = self.context.output(case)
            structures = read_volumes(path)
        elif row := self.row(case):
            path, structures = row.path, volumes_of(row)
            check_current(self.context.layout, path, case)
        else:
            raise MissingInputError(f"{self.table.path}: has no row for {case.base}; add one")
        if case is self.first:
            self.require_chosen(path, structures)
            _require_mm3(path, structures)
        found = {key: each for key, each in self.chosen(structures).items() if each.volume_mm3}
        return Output(path, found)


def _require_mm3(path: Path, structures: Mapping[str, Structure]) -> None:
    """Millilitres that were read as mm³ would make specks, which decide nothing, of most."""
    whole = [key for key, each in structures.items() if each.volume_mm3]
    whole = list(filter(_OF_WHOLE_BRAIN.search, whole))
    if whole and max(each.volume_mm3 for each in structures.values()) < _MOST_ML:
        raise DataError(
            f"{path}: {whole[0]} is too small to be in mm³; if the volumes are in ml, end their "
            "columns' names in _ml"
        )


def label_volumes_mm3(labels: Image) -> dict[str, float]:
    """Each label's volume, by its number."""
    if labels.data.dtype == bool:
        voxels = np.count_nonzero(labels.data)
        return {"1": voxels * labels.grid.voxel_mm3} if voxels else {}
    lengths, (values,) = _runs(labels.data)
    return {key: voxels * labels.grid.voxel_mm3 for key, voxels in _sums(values, lengths).items()}


def label_dice(first: Array, second: Array) -> dict[str, float]:
    """The Dice of each label that either of two label maps has.

    >>> label_dice(np.array([1, 1, 1, 2, 0]), np.array([1, 0, 0, 0, 3]))
    {'1': 0.5, '2': 0.0, '3': 0.0}
    """
    lengths, (a, b) = _runs(first, second)
    sizes = _sums(np.concatenate([a, b]), np.tile(lengths, 2))
    shared = _sums(a, lengths * (a == b))
    return {key: 2 * shared.get(key, 0.0) / size for key, size in sizes.items()}


def change_pct(before: float, after: float) -> float:
    """From nothing to something counts as the reverse does, so that an empty mask is no gain."""
    return 100 * (after / before - 1) if before else 100.0 * bool(after)


def _runs(*maps: Array) -> tuple[Array, list[Array]]:
    """The stretches along which no map changes, and each map's value there: far fewer to count."""
    flats = [each.ravel(order="F") for each in maps]
    changes = np.ones(flats[0].size, bool)
    changes[1:] = np.logical_or.reduce([flat[1:] != flat[:-1] for flat in flats])
    starts = np.flatnonzero(changes)
    return np.diff(starts, append=changes.size), [flat[starts] for flat in flats]


def _sums(values: Array, weights: Array) -> dict[str, float]:
    if values.max(initial=0) < 2**16:
        sums = np.bincount(values, weights)
        labels = np.arange(len(sums))
    else:
        labels, places = np.unique(values, return_inverse=True)
        sums = np.bincount(places, weights)
    return {str(labels[i]): float(sums[i]) for i in np.flatnonzero(labels * sums)}
