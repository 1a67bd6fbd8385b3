"""One scan's cases, truth and predictions, as `score` sees them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.resample import resample
from bidsgate.results.base import Record
from bidsgate.results.cases import Case, CaseManifest, StoredFile, VisitSet
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_image, read_values
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import image_in
from bidsgate.storage.records import read_record

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Prediction:
    """A tool's output for a case, on one of the case's grids and in its axis order."""

    path: Path
    modality: str
    values: Image
    scoring: PredictionSettings

    @property
    def mask(self) -> Image:
        return self.values.with_data(to_mask(self.values.data, self.scoring, self.path))


def to_mask(data: Array, scoring: PredictionSettings, path: Path) -> Array:
    """The voxels that an output marks. What could be read in two ways is asked for by name."""
    whole = data.dtype.kind != "f"
    if scoring.pred_label:
        if not whole:
            raise DataError(
                f"{path}: holds fractions, not labels; use --threshold, not --pred-label"
            )
        return np.logical_or.reduce([data == label for label in scoring.pred_label])
    if scoring.threshold is not None:
        return (data >= scoring.threshold) & (data != 0)
    low, high = data.min(), data.max()
    if not whole and low > -0.01 and high < 1.01:
        return data >= 0.5
    marked = data != 0
    if (
        whole
        and low >= 0
        and (high <= 1 or np.count_nonzero(marked) == np.count_nonzero(data == high))
    ):
        return marked
    raise DataError(
        f"{path}: has several values from {low:g} to {high:g}; name the label to score with "
        "--pred-label, or give a --threshold"
    )


@dataclass(frozen=True)
class ScoringContext:
    """Images come back in the scan's world: that of the image which carries the truth."""

    layout: Layout
    record: CaseManifest
    scoring: PredictionSettings
    outputs: Mapping[str, Path | BidsgateError]
    """The tool's output for each case and visit set by base name, or why there is none."""
    inputs: Mapping[str, Path]
    """The files that the scoring options name for this scan, by option."""

    def case(self, condition: str) -> Case | None:
        return next((case for case in self.record.cases if case.condition == condition), None)

    def grid(self, case: Case, modality: str) -> Grid:
        return self._stated(case, modality).moved(self._offset(modality))

    def image(self, case: Case, modality: str | None = None) -> Image:
        """A case's image; by default, the one that carries the truth."""
        modality = modality or primary_modality(case)
        image = read_image(self.layout.root / case.images[modality].path)
        return image.moved(self._offset(modality))

    def truth_image(self, desc: str, suffix: str, modality: str | None = None) -> Image:
        """What `CaseWriter.truth_image` wrote. Name the modality if it lay on another's grid."""
        image = read_values(self.truth_path(f"desc-{desc}_{suffix}.nii.gz"))
        return image.moved(self._offset(modality))

    def truth_record(self, desc: str, suffix: str, kind: type[R]) -> R:
        return read_record(self.truth_path(f"desc-{desc}_{suffix}.json"), kind)

    def truth_path(self, ending: str) -> Path:
        file: StoredFile = self.record.truth[ending]
        if sha256(path := self.layout.root / file.path) != file.sha256:
            raise DataError(f"{path}: has changed since it was written; make the cases again")
        return path

    def has_output(self, unit: Case | VisitSet) -> bool:
        return isinstance(self.outputs.get(unit.base), Path)

    def output(self, unit: Case | VisitSet) -> Path:
        """The file or folder that the tool wrote; raises why, if there is none."""
        found = self.outputs.get(unit.base)
        if found is None:
            raise MissingInputError(
                f"no output for {unit.base}; run the tool on it, or give --pred"
            )
        if isinstance(found, BidsgateError):
            raise found
        return found

    def prediction(self, case: Case, path: Path | None = None) -> Prediction:
        """The tool's output for a case, or another file read in the same way."""
        path = image_in(path or self.output(case), "pred", case.base)
        image = read_values(path)
        modality, placed = self.placed(image, case)
        if modality is None:
            modality = primary_modality(case)
            if not self.scoring.resample_pred:
                raise DataError(
                    f"{path}: its grid ({image.grid}) is not one of the case's ({modality}: "
                    f"{self._stated(case, modality)}); if it is in the same world space, "
                    "add --resample-pred"
                )
            order = "linear" if image.data.dtype.kind == "f" else "nearest"
            placed = resample(image, self.grid(case, modality), order)  # type: ignore[arg-type]
        return Prediction(path, modality, placed, self.scoring)

    def placed(
        self, image: Image, case: Case, drawn_on: str | None = None
    ) -> tuple[str | None, Image]:
        """The modality whose voxels an image has, if any, and the image in the scan's world.

        Where its grid does not tell, it lies with `drawn_on`, or else with the truth.
        """
        for modality in (drawn_on or primary_modality(case), *case.images):
            stated = self._stated(case, modality)
            if stated.matches((reordered := image.reordered_like(stated)).grid):
                return modality, Image(reordered.data, self.grid(case, modality))
        return None, image.moved(self._offset(drawn_on))

    def _stated(self, case: Case, modality: str) -> Grid:
        return Grid(case.images[modality].shape, np.array(case.images[modality].affine))

    def _offset(self, modality: str | None) -> Array:
        offset = self.record.offsets.get(modality or "")
        return np.eye(4) if offset is None else np.array(offset.matrix)


def structural_modality(case: Case) -> str:
    return "T1w" if "T1w" in case.images else "FLAIR"


def primary_modality(case: Case) -> str:
    return "FLAIR" if "FLAIR" in case.images else "T1w"
