"""One prediction against one reference mask: shared by the group level and `evaluate`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bidsgate.engine.references import reference_labels
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.experiments.reference.cohort import region_score
from bidsgate.experiments.reference.records import ReferenceScore, Status
from bidsgate.imaging import Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics import Region, score_protocol
from bidsgate.metrics.protocols import STRUCTURES, Protocol, check_labels
from bidsgate.results.base import Picture
from bidsgate.results.cases import Name
from bidsgate.storage.segmentations import Segmentation

EXPERIMENT_NAME = "reference"
_AROUND_MM = 15.0  # shown around the masks when there is no scan to draw them on


@dataclass(frozen=True)
class ReferencePair:
    """A case's regions, on the reference's voxels in RAS order, so that storage decides nothing.

    If the prediction has a `problem`, an empty one stands in for it.
    """

    protocol: Protocol
    grid: Grid
    regions: Mapping[str, Region]
    problem: BidsgateError | None
    unmatched_labels: list[int]

    @classmethod
    def of(
        cls, reference: Segmentation, predict: Callable[[], Segmentation], protocol: Protocol
    ) -> ReferencePair:
        """`predict` reads the prediction, and vouches that it is in the reference's world."""
        by_label, unmatched = protocol is STRUCTURES and not reference.chosen, []
        if protocol is STRUCTURES:
            protocol, true = protocol.by_class(_structures(reference)), reference.whole.canonical()
        else:
            true = reference_labels(reference, protocol).canonical()
        problem = None
        try:
            found = predict()
            soft = found.values.data.dtype.kind == "f"
            moved = resample_like(found.values, true.grid, "linear" if soft else "nearest")
            found = replace(found, values=moved)
            predicted = (found.whole if protocol.regions else found.mask).data
            if protocol.regions:
                check_labels(protocol, found.present, str(found.path), prescribed=True)
            unmatched = sorted({*found.present} - {*reference.present}) if by_label else []
        except BidsgateError as error:
            predicted, problem = np.zeros_like(true.data), error
        regions = score_protocol(predicted, true.data, true.grid.spacing_mm, protocol)
        return cls(protocol, true.grid, regions, problem, unmatched)

    def score(self, name: Name) -> ReferenceScore:
        status: Status = "missing" if isinstance(self.problem, MissingInputError) else "refused"
        why = f"the prediction is {status}" if self.problem else None
        failures = [failure(name, EXPERIMENT_NAME, "score", self.problem)] if self.problem else []
        return ReferenceScore(
            status=status if self.problem else "scored",
            regions={key: region_score(r, self.protocol, why) for key, r in self.regions.items()},
            unmatched_labels=self.unmatched_labels,
            failures=failures,
        )

    @property
    def worst_region(self) -> str | None:
        """That with the lowest Dice; none, if all are empty."""
        dice = {key: region.voxels.dice for key, region in self.regions.items()}
        defined = {key: value for key, value in dice.items() if value is not None}
        return min(defined, key=defined.__getitem__, default=None)

    def picture(self, scan: Image | None, modality: str | None = None) -> Picture | None:
        """The region with the lowest Dice, in each plane's slice with the most wrong voxels."""
        from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel, find_brain, strip

        worst = self.worst_region
        if self.problem or worst is None:
            return None
        region = self.regions[worst]
        predicted, true = (region.frame.paint(mask, bool) for mask in region.masks)
        box = bounding_box(predicted | true, _AROUND_MM / self.grid.spacing_mm)
        predicted, true, grid = predicted[box], true[box], self.grid.crop(box)
        wrong = np.nonzero(true if region.voxels.dice == 1 else predicted != true)
        at_mm = grid.to_world([np.bincount(indices).argmax() for indices in wrong])
        outlines = [Outline(Image(true, grid), BLUE), Outline(Image(predicted, grid), ORANGE)]
        panels = [Panel(scan, outlines=outlines, plane=p) for p in ("axial", "coronal", "sagittal")]
        brain = find_brain(scan, modality) if scan else None
        return strip(panels, brain, at_mm=at_mm, caption=worst if len(self.regions) > 1 else "")


def covering(image: Image, grid: Grid) -> Image:
    """The image, padded until it holds all of another grid."""
    corners = image.grid.to_voxels(grid.corners_mm).round().astype(int)
    before, after = -corners.min(axis=0), corners.max(axis=0) + 1 - image.grid.shape
    pads = np.maximum(np.column_stack([before, after]), 0)
    if not pads.any():
        return image
    data, affine = np.pad(image.data, pads), image.grid.affine.copy()
    affine[:3, 3] = image.grid.to_world(-pads[:, 0])
    return Image(data, Grid(data.shape, affine))


def _structures(reference: Segmentation) -> list[int]:
    if not reference.chosen and reference.present in ([], [1], [255]):
        raise DataError(
            f"{reference.path}: is a mask, while the tool writes a label map; name the tool's "
            "label for it with --pred-label"
        )
    return list(reference.chosen or reference.present)
