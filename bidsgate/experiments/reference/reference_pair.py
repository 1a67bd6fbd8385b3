"""One prediction against one reference mask: shared by the group level and `evaluate`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsgate.engine.context import to_mask
from bidsgate.engine.references import reference_labels
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.experiments.reference.cohort import region_score
from bidsgate.experiments.reference.options import ReferenceScoring
from bidsgate.experiments.reference.records import ReferenceScore, Status
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics._runs.rle import Frame
from bidsgate.metrics.measures import Region
from bidsgate.metrics.protocols import Protocol, check_labels, regions_of
from bidsgate.results.base import Picture
from bidsgate.results.cases import Name
from bidsgate.storage.segmentations import Segmentation

EXPERIMENT_NAME = "reference"
_AROUND_MM = 15.0  # shown around the masks when there is no scan to draw them on


@dataclass(frozen=True)
class Values:
    """An image, and the file that it is named by in messages."""

    image: Image
    path: Path


@dataclass(frozen=True)
class ReferencePair:
    """A case's regions, on the reference's voxels in RAS order, so that storage decides nothing.

    If the prediction has a `problem`, an empty one stands in for it.
    """

    protocol: Protocol
    grid: Grid
    regions: Mapping[str, Region]
    problem: BidsgateError | None

    @classmethod
    def of(
        cls,
        reference: Values,
        predict: Callable[[], Values],
        protocol: Protocol,
        scoring: ReferenceScoring,
    ) -> ReferencePair:
        """`predict` reads the prediction, and vouches that it is in the reference's world."""
        image = reference.image.canonical()
        read = Segmentation(reference.path, image, scoring.reference_label, option="reference")
        labels = reference_labels(read, protocol).data
        frame = Frame(labels)
        true = frame.read(labels)
        problem = None
        try:
            prediction = predict()
            soft = prediction.image.data.dtype.kind == "f"
            data = resample_like(prediction.image, image.grid, "linear" if soft else "nearest").data
            take = _whole if protocol.regions else lambda d, path: to_mask(d, scoring, path)
            predicted = frame.read(take(data, prediction.path))
            check_labels(
                protocol, predicted.value, str(prediction.path), prescribed=bool(protocol.regions)
            )
        except BidsgateError as error:
            predicted, problem = true[:0], error
        regions = regions_of(protocol, frame, predicted, true, image.grid.spacing_mm)
        return cls(protocol, image.grid, regions, problem)

    def score(self, name: Name) -> ReferenceScore:
        status: Status = "missing" if isinstance(self.problem, MissingInputError) else "refused"
        why = f"the prediction is {status}" if self.problem else None
        return ReferenceScore(
            status=status if self.problem else "scored",
            regions={key: region_score(r, self.protocol, why) for key, r in self.regions.items()},
            failures=[failure(name, EXPERIMENT_NAME, "score", self.problem)]
            if self.problem
            else [],
        )

    def picture(self, scan: Image | None) -> Picture | None:
        """The region with the lowest Dice, in each plane's slice with the most wrong voxels."""
        from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel, find_brain, strip

        dice = {key: region.voxels.dice for key, region in self.regions.items()}
        defined = {key: value for key, value in dice.items() if value is not None}
        if self.problem or not defined:
            return None
        worst = min(defined, key=defined.__getitem__)
        region = self.regions[worst]
        predicted, true = (region.frame.paint(mask, bool) for mask in region.masks)
        box = bounding_box(predicted | true, _AROUND_MM / self.grid.spacing_mm)
        predicted, true, grid = predicted[box], true[box], self.grid.crop(box)
        wrong = np.nonzero(true if defined[worst] == 1 else predicted != true)
        at_mm = grid.to_world([np.bincount(indices).argmax() for indices in wrong])
        outlines = [Outline(Image(true, grid), BLUE), Outline(Image(predicted, grid), ORANGE)]
        panels = [Panel(scan, outlines=outlines, plane=p) for p in ("axial", "coronal", "sagittal")]
        caption = worst if len(self.regions) > 1 else ""
        return strip(panels, find_brain(scan) if scan else None, at_mm=at_mm, caption=caption)


def off_grid(prediction: Values, grid: Grid) -> DataError:
    return DataError(
        f"{prediction.path}: its grid ({prediction.image.grid}) is not the reference's ({grid}); "
        "if it is in the same world space, add --resample-pred"
    )


def _whole(data: Array, path: Path) -> Array:
    if data.dtype.kind == "f":
        raise DataError(
            f"{path}: holds fractions, not labels; give the label map, and resample such maps by "
            "nearest neighbour"
        )
    return data
