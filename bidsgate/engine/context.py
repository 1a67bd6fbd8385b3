"""One scan's cases, truth and predictions, as `score` sees them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from bidsgate.engine.worlds import (
    World,
    by_outline,
    differ,
    preferred,
    share_outside,
    traced,
)
from bidsgate.errors import BidsgateError, DataError, MissingInputError, NeedsOptionError
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.resample import resample_like
from bidsgate.results.base import Record
from bidsgate.results.cases import CLEAN, Case, CaseManifest, StoredFile, VisitSet
from bidsgate.settings.channels import CHANNELS
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.files import sha256
from bidsgate.storage.images import header_of, read_image, read_values
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import pick_output
from bidsgate.storage.records import read_record
from bidsgate.storage.segmentations import Segmentation, read_segmentation

R = TypeVar("R", bound=Record)

_WITNESSES = 3  # cases whose outputs decide which world all of a scan's are in
_MOST_OUTSIDE = 0.02  # of what a prediction on its own grid marks, beyond the image
_SCAN_ML = 300  # a map with less than this of middling values is not a scan
_MIDDLING = (0.05, 0.9)  # of a map's highest value
_COPY_CORRELATION = 0.97  # a map that follows the scan more closely is a copy of it


@dataclass(frozen=True, kw_only=True)
class Prediction(Segmentation):
    """A tool's output for a case, in the scan's world. `modality` is the image it was made on."""

    modality: str
    scoring: PredictionSettings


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
    second_outputs: Mapping[str, Path | BidsgateError] = field(default_factory=dict)
    """As `outputs`, but found by the options of `Scorer.second_reading`."""
    _chosen_worlds: dict[object, tuple[str, bytes]] = field(default_factory=dict, init=False)
    _kept_predictions: dict[tuple[str, bool], Prediction] = field(default_factory=dict, init=False)
    _found_brains: dict[tuple[str, str], Image] = field(default_factory=dict, init=False)

    def case(self, condition: str) -> Case | None:
        return next((case for case in self.record.cases if case.condition == condition), None)

    def grid(self, case: Case, modality: str) -> Grid:
        return self._stated(case, modality).moved(self._offset(modality))

    def image(self, case: Case, modality: str | None = None) -> Image:
        """A case's image; by default, the one that carries the truth."""
        modality = modality or self.record.truth_channel
        image = read_image(self.layout.root / case.images[modality].path)
        return image.moved(self._offset(modality))

    def found_brain(self, case: Case, modality: str) -> Image:
        """The coarse brain in a case's image, sought once; an empty mask if none is found."""
        from bidsgate.imaging.pictures import find_brain

        key = case.base, modality
        if key not in self._found_brains:
            self._found_brains[key] = find_brain(self.image(case, modality), modality)
        return self._found_brains[key]

    def truth_image(self, desc: str, suffix: str, modality: str | None = None) -> Image:
        """What `CaseWriter.truth_image` wrote. Name the modality if it lay on another's grid."""
        image = read_values(self.truth_path(f"desc-{desc}_{suffix}.nii.gz"))
        return image.moved(self._offset(modality))

    def truth_record(self, desc: str, suffix: str, kind: type[R]) -> R:
        return read_record(self.truth_path(f"desc-{desc}_{suffix}.json"), kind)

    def truth_path(self, ending: str) -> Path:
        file: StoredFile = self.record.truth[ending]
        path = self.layout.root / file.path
        if sha256(path) != file.sha256:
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

    def prediction(
        self,
        case: Case,
        path: Path | None = None,
        *,
        own_grid: bool = False,
    ) -> Prediction:
        """The tool's output for a case, or another file read in the same way.

        It comes on the grid of the image that it was made on. With `own_grid` it is never
        resampled, which would change its volumes.
        """
        if path or case not in self._untouched_and_first_changed():
            return self._read_prediction(case, path or self.output(case), own_grid)
        key = case.base, own_grid
        if key not in self._kept_predictions:
            self._kept_predictions[key] = self._read_prediction(case, self.output(case), own_grid)
        return self._kept_predictions[key]

    def _untouched_and_first_changed(self) -> list[Case]:
        """Their predictions are asked for more than once."""
        if self.case(CLEAN):
            return self.record.cases[:2]
        return self.record.cases[:1]

    def _read_prediction(self, case: Case, output: Path, own_grid: bool) -> Prediction:
        scoring = self.scoring
        path = pick_output(output, scoring, case.base)
        image = read_values(path)
        worlds = preferred(self._worlds(case), path, self._usual_channel(own_grid))
        fitting = traced(image.grid, worlds)
        world = self._tools_world(self._in_pred_space(fitting or worlds, case))
        placed = world.place(image)
        if placed.grid is not world.aligned:
            astray = not fitting or share_outside(placed, world.aligned) > _MOST_OUTSIDE
            if astray and not scoring.resample_pred:
                raise NeedsOptionError(
                    f"{path}: its grid ({image.grid}) is not one of the case's ({world.modality}: "
                    f"{world.stated}); if it is in the same world space, add --resample-pred"
                )
            if not own_grid:
                soft = image.data.dtype.kind == "f"
                placed = resample_like(placed, world.aligned, "linear" if soft else "nearest")
        found = Prediction(
            path,
            placed,
            scoring.pred_label,
            scoring.threshold,
            min_mm3=scoring.removes_below_mm3,
            modality=world.modality,
            scoring=scoring,
        )
        if found.content in ("probabilities", "intensities"):
            self._refuse_scan(found, case)
        return found

    def _usual_channel(self, own_grid: bool) -> str:
        """The channel on which a tool of this kind usually draws its output."""
        kind = self.scoring.tool_kind
        # While the kind is undecided, `own_grid` tells that the volumes of structures are wanted.
        if kind == "lesions" or not (kind or own_grid):
            return self.record.truth_channel
        return self.record.anatomy_channel

    def placed(
        self, image: Image, case: Case, drawn_on: str | None = None, path: Path = Path()
    ) -> tuple[str | None, Image]:
        """The modality that a user's mask was drawn on, and the mask in the scan's world.

        A grid that cannot be traced gives `None`, and lies with `drawn_on`, or else with the truth.
        """
        worlds = preferred(self._worlds(case), path, drawn_on or self.record.truth_channel)
        fitting = traced(image.grid, worlds)
        world = (fitting or worlds)[0]
        if fitting and differ(fitting):
            world = by_outline(fitting, [(Segmentation(path, image).drawn, self._scans(case))])
        return world.modality if fitting else None, world.place(image)

    def _in_pred_space(self, worlds: list[World], case: Case) -> list[World]:
        """Those of the image that `--pred-space` names, if it is among them; else all."""
        if self.scoring.pred_space is None:
            return worlds
        named = self.scoring.pred_space.lower()
        if named not in map(str.lower, (*case.images, *CHANNELS)):
            raise NeedsOptionError(
                f"--pred-space is {self.scoring.pred_space}, but {self.record.base} has no such "
                f"image; give one of {', '.join(case.images)}"
            )
        return [world for world in worlds if world.modality.lower() == named] or worlds

    def _tools_world(self, worlds: list[World]) -> World:
        """One choice for all of a scan's cases, or a twin would not lie where its case does."""
        if not differ(worlds):
            return worlds[0]
        names = [(world.modality, world.stated.affine.tobytes()) for world in worlds]
        key = frozenset(names)
        if key not in self._chosen_worlds:
            chosen = by_outline(worlds, islice(self._outputs_with_scans(), _WITNESSES))
            self._chosen_worlds.setdefault(key, names[worlds.index(chosen)])
        return worlds[names.index(self._chosen_worlds[key])]

    def _outputs_with_scans(self) -> Iterator[tuple[Image, list[Image]]]:
        for case in self.record.cases:
            with suppress(BidsgateError):  # scoring the case reports it
                path = pick_output(self.output(case), self.scoring, case.base)
                yield read_segmentation(path).drawn, self._scans(case)

    def _scans(self, case: Case) -> list[Image]:
        return [
            self.image(case, modality) for modality in case.images if self.has_image(case, modality)
        ]

    def has_image(self, case: Case, modality: str) -> bool:
        """Whether the case has such an image, and it was not discarded."""
        return modality in case.images and (self.layout.root / case.images[modality].path).exists()

    def _worlds(self, case: Case) -> Iterator[World]:
        for modality in case.images:
            stated, aligned = self._stated(case, modality), self.grid(case, modality)
            yield World(modality, stated, aligned)
            # A case that was discarded had the header of one that is kept.
            candidates = (case, *self.record.cases)
            kept = next((each for each in candidates if self.has_image(each, modality)), None)
            if kept:
                header = header_of(self.layout.root / kept.images[modality].path)
                if header.qform and header.grid.matches(stated):
                    yield World(modality, header.qform, aligned)

    def _refuse_scan(self, prediction: Prediction, case: Case) -> None:
        """Scaled to 1, or under a threshold, a copy of the input would pass for an output."""
        sample = prediction.values.crop((slice(None, None, 4),) * 3)
        low, high = (share * sample.data.max() for share in _MIDDLING)
        middling = (sample.data > low) & (sample.data < high)
        if np.count_nonzero(middling) * sample.grid.voxel_mm3 < 1000 * _SCAN_ML:
            return
        where = (sample.data != 0) & (sample.data != sample.data.min())
        values, points_mm = sample.data[where], sample.grid.to_world(np.argwhere(where))
        for scan in self._scans(case):
            seen = scan.at(points_mm)
            if np.cov(values, seen)[0, 1] > _COPY_CORRELATION * values.std() * seen.std() > 0:
                raise NeedsOptionError(
                    f"{prediction.path}: is a copy of the scan, not a segmentation of it; name "
                    "the tool's mask with --tool-output or --pred"
                )

    def _stated(self, case: Case, modality: str) -> Grid:
        return Grid(case.images[modality].shape, np.array(case.images[modality].affine))

    def _offset(self, modality: str | None) -> Array:
        offset = self.record.offsets.get(modality or "")
        return np.eye(4) if offset is None else np.array(offset.matrix)
