"""One reader for each kind of tool. Each gives a case's output as structures and their volumes."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.outputs import check_current
from bidsgate.engine.structures import (
    label_dice,
    label_volumes_mm3,
    region_dice,
    region_volumes_mm3,
)
from bidsgate.engine.worlds import follows_edges
from bidsgate.errors import DataError, MissingInputError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics.protocols import PROTOCOLS, check_labels
from bidsgate.results.cases import Case, Name
from bidsgate.results.structures import MOST_LESION_MM3, Structure, ToolKind
from bidsgate.settings.prediction import brats_protocol
from bidsgate.settings.structures import StructureScoring
from bidsgate.storage.names import name_of
from bidsgate.storage.segmentations import Segmentation
from bidsgate.storage.tables import Row, column_name, index_rows, read_label_names
from bidsgate.storage.volumes import VolumeTable, is_of_pair, read_volumes, volumes_of

_OF_WHOLE_BRAIN = re.compile(
    r"(^|_)(e?tiv|icv|tbv|gmv?|wmv?|brain|intra_?cranial|(gr[ae]y|white)_?matter)(_|$)"
)
_MOST_ML = 3000  # no volume in a head has more ml, and none of a whole brain has fewer mm³
_LISTED_STRUCTURES = 8
_TUMOUR_LABELS = {1: "core without enhancement", 2: "oedema", 4: "resection cavity"}
_REGIONS = {
    "WT": "whole tumour (WT)",
    "TC": "tumour core (TC)",
    "ET": "enhancing tumour (ET)",
    "NETC": "core without enhancement (NETC)",
    "SNFH": "surrounding FLAIR hyperintensity (SNFH)",
    "RC": "resection cavity (RC)",
}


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


class Reader(ABC):
    """Reads the outputs for one scan's cases. The others are held against that of `first`."""

    kind: ClassVar[ToolKind]
    of_anatomy: ClassVar[bool] = True
    """Whether its structures are parts of every brain, as opposed to lesions."""
    several_labels: ClassVar[bool] = False
    """Whether its images hold several structures, each of which is scored by itself."""

    protocol: str | None = None
    """The BraTS protocol whose regions are its structures, if they are."""

    def __init__(self, context: ScoringContext, first: Case | None = None) -> None:
        self.context = context
        self.scoring = StructureScoring.pick(vars(context.scoring))
        self.first = first or context.record.cases[0]

    @abstractmethod
    def read(self, case: Case) -> Output:
        """Raises a `BidsgateError` if the case has no usable output."""

    def name(self, key: str) -> str:
        """What pages call a structure."""
        return "the mask"

    def volumes_mm3(self, labels: Image) -> dict[str, float]:
        """Of each structure that an image has."""
        return label_volumes_mm3(labels)

    def total_mm3(self, volumes_mm3: Mapping[str, float]) -> float:
        """Of all structures together."""
        return sum(volumes_mm3.values())

    def dice(self, first: Array, second: Array) -> dict[str, float]:
        """Of each structure that either of two images has."""
        return label_dice(first, second)

    def mask(self, labels: Array, key: str) -> Array:
        """One structure of an image."""
        return labels == int(key)

    def require_plausible(self, output: Output) -> None:  # noqa: B027 (most kinds have no limit)
        """Refuse an output that cannot be of this kind, before a tool is held against itself."""

    def outlines_nothing(self, output: Output) -> bool:
        """Whether the marks on `first` follow no edge of its images.

        That tells a constant tool from a perfect one, whose output never varies either.
        """
        if output.labels is None or not output.structures:
            return False
        scans = (self.context.image(self.first, name) for name in self.first.images)
        return not any(follows_edges(output.labels, scan) for scan in scans)

    def _output(self, case: Case, path: Path, modality: str, counted: Image) -> Output:
        structures = {
            key: Structure(name=self.name(key), volume_mm3=volume_mm3)
            for key, volume_mm3 in self.volumes_mm3(counted).items()
        }
        labels = resample_like(counted, self.context.grid(case, modality))
        return Output(path, structures, labels, modality)


class LesionReader(Reader):
    kind = "lesions"
    of_anatomy = False

    def read(self, case: Case) -> Output:
        prediction = self.context.prediction(case)
        return self._output(case, prediction.path, prediction.modality, prediction.mask)

    def require_plausible(self, output: Output) -> None:
        if output.labels is None or sum(output.volumes_mm3.values()) <= MOST_LESION_MM3:
            return
        mask = output.labels.crop(bounding_box(output.labels.data))
        pieces, _ = label(mask.data, 18)
        largest_mm3 = np.bincount(pieces.ravel(order="K"))[1:].max() * mask.grid.voxel_mm3
        if largest_mm3 > MOST_LESION_MM3:
            raise DataError(
                f"{output.path}: marks {largest_mm3 / 1000:,.0f} ml in one piece, which is no "
                "lesion; check the tool, or give --tool-kind structure"
            )


class StructureReader(Reader):
    """Volumes are counted on the tool's own grid, since resampling would change them."""

    kind = "structure"

    def read(self, case: Case) -> Output:
        prediction = self.context.prediction(case, own_grid=True)
        return self._output(case, prediction.path, prediction.modality, prediction.mask)


class LabelReader(Reader):
    """Volumes are counted on the tool's own grid, since resampling would change them."""

    kind = "labels"
    several_labels = True

    def read(self, case: Case) -> Output:
        prediction = self.context.prediction(case, own_grid=True)
        return self._output(case, prediction.path, prediction.modality, prediction.labels)

    def name(self, key: str) -> str:
        return self.names.get(int(key), f"label {key}")

    @cached_property
    def names(self) -> dict[int, str]:
        names = {}
        protocol = brats_protocol(self.context.scoring)
        if protocol:
            enhancing, *_ = PROTOCOLS[protocol].regions["ET"]
            names = {**_TUMOUR_LABELS, enhancing: "enhancing tumour"}
        return names | read_label_names(self.scoring.region_names)


class RegionReader(LabelReader):
    """A tumour's label map, whose structures are the nested regions of a BraTS protocol."""

    protocol: str

    def __init__(self, context: ScoringContext, first: Case | None, protocol: str) -> None:
        super().__init__(context, first)
        self.protocol, self.regions = protocol, PROTOCOLS[protocol].regions

    def read(self, case: Case) -> Output:
        prediction = self.context.prediction(case, own_grid=True)
        self.require_labels(prediction)
        return self._output(case, prediction.path, prediction.modality, prediction.whole)

    def require_labels(self, found: Segmentation) -> None:
        check_labels(PROTOCOLS[self.protocol], found.present, str(found.path), prescribed=True)

    def name(self, key: str) -> str:
        return _REGIONS[key]

    def volumes_mm3(self, labels: Image) -> dict[str, float]:
        return region_volumes_mm3(labels, self.regions)

    def total_mm3(self, volumes_mm3: Mapping[str, float]) -> float:
        # Every other region lies within the whole tumour.
        return volumes_mm3.get("WT", 0.0) + volumes_mm3.get("RC", 0.0)

    def dice(self, first: Array, second: Array) -> dict[str, float]:
        return region_dice(first, second, self.regions)

    def mask(self, labels: Array, key: str) -> Array:
        return np.logical_or.reduce([labels == each for each in self.regions[key]])


class TableReader(Reader):
    """A table for each case, or the one table of `--volumes`."""

    kind = "volumes"

    def read(self, case: Case) -> Output:
        if self.scoring.volumes:
            row = self.row(case)
            if row is None:
                raise MissingInputError(f"{self.table.path}: has no row for {case.base}; add one")
            path, structures = row.path, volumes_of(row)
            check_current(self.context.layout, path, case)
        else:
            path = self.context.output(case)
            structures = read_volumes(path)
        if case is self.first:
            self.require_chosen(path, structures)
            _require_mm3(path, structures)
        found = {key: each for key, each in self.chosen(structures).items() if each.volume_mm3}
        return Output(path, found)

    def chosen(self, structures: Mapping[str, Structure]) -> dict[str, Structure]:
        """Those that `--pred-label` and `--pred-column` name; all, without either."""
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
                listed = ", ".join(list(structures)[:_LISTED_STRUCTURES])
                if len(structures) > _LISTED_STRUCTURES:
                    listed += ", …"
                raise DataError(
                    f"{path}: has no structure {asked}; give --pred-column one of {listed}"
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
        # All rows get one key, so that `index_rows` refuses a second row for the case.
        return index_rows(rows, lambda _: 0).get(0)

    @cached_property
    def table(self) -> VolumeTable:
        assert self.scoring.volumes
        return VolumeTable.read(self.scoring.volumes)

    @cached_property
    def other_scans(self) -> list[Name]:
        """The subject's other scans that have cases of this experiment."""
        record = self.context.record
        names = []
        for path in self.context.layout.records(record.subject):
            base, _, rest = path.name.rpartition("_desc-")
            if rest.startswith(f"{record.experiment}_") and base != record.base:
                names.append(name_of(base, []))
        return names


_READERS: dict[str, type[Reader]] = {
    each.kind: each for each in (LesionReader, StructureReader, LabelReader, TableReader)
}


def reader_for(context: ScoringContext, first: Case | None = None) -> Reader:
    """The reader of the pipeline's kind. `first` is the scan's first case, unless it is given."""
    tables = TableReader(context, first)
    # The table of --volumes may hold the results of only one of the experiments.
    if tables.scoring.volumes and (
        tables.row(tables.first) or not context.has_output(tables.first)
    ):
        return tables
    # The kind is undecided only if no output could be read, which any reader then reports.
    return _READERS[context.scoring.tool_kind or "lesions"](context, first)


def by_region(reader: Reader) -> Reader:
    """The reader of a BraTS protocol's regions, if the options name one for a label map."""
    protocol = brats_protocol(reader.context.scoring)
    if protocol and reader.several_labels:
        return RegionReader(reader.context, reader.first, protocol)
    return reader


def _require_mm3(path: Path, structures: Mapping[str, Structure]) -> None:
    """Refuse a table in ml. Read as mm³, most of its structures would be too small to be judged."""
    whole = [
        key for key, each in structures.items() if each.volume_mm3 and _OF_WHOLE_BRAIN.search(key)
    ]
    if whole and max(each.volume_mm3 for each in structures.values()) < _MOST_ML:
        raise DataError(
            f"{path}: {whole[0]} is too small to be in mm³; if the volumes are in ml, end their "
            "columns' names in _ml"
        )
