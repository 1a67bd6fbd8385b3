"""What each case of a scan is scored against, which follows the kind of tool."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from bidsgate.engine.readers import Output, Reader, RegionReader, StructureReader, TableReader
from bidsgate.engine.references import reference_mask
from bidsgate.engine.structures import label_volumes_mm3
from bidsgate.errors import DataError
from bidsgate.experiments.robustness.corruptions import CorruptionPlan, move_labels, move_mask
from bidsgate.experiments.robustness.options import RobustnessScoring
from bidsgate.experiments.robustness.records import UNCORRUPTED, RobustnessTruth, Truth
from bidsgate.imaging import Array, Image
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.resample import resample_like
from bidsgate.results.cases import CLEAN
from bidsgate.results.structures import Structure
from bidsgate.storage.segmentations import Segmentation


@dataclass(frozen=True)
class CaseTruth:
    """A mask or a label map, with the voxels where marks count neither way; a table has neither."""

    volumes_mm3: dict[str, float]
    image: Image | None = None
    unjudged: Array | None = None

    @classmethod
    def of(cls, image: Image, unjudged: Array | None = None) -> CaseTruth:
        return cls(label_volumes_mm3(image), image, unjudged)


@dataclass(frozen=True)
class _Masks:
    """What a single mask is scored with, on the uncorrupted case."""

    truth: Image | None = None
    """In place of the stored mask."""
    unjudged_outside_truth: Image | None = None
    """Where the scan may have lesions of its own."""
    unjudged_everywhere: Image | None = None
    """The part of that which the tool marks even without an added lesion."""


@dataclass(frozen=True)
class Truths:
    record: RobustnessTruth
    reader: Reader
    truth: Truth

    @classmethod
    def of(cls, record: RobustnessTruth, reader: Reader) -> Truths:
        """Injected lesions are a truth for lesion tools only; others are held to their own."""
        asked = set(reader.scoring.pred_label)
        if isinstance(reader, TableReader) or (reader.of_anatomy and record.truth != "reference"):
            return cls(record, reader, "consistency")
        truths = cls(record, reader, record.truth)
        if not reader.several_labels or truths.truth != "reference":
            return truths
        if isinstance(reader, RegionReader):
            labels = truths._stored_labels(UNCORRUPTED)
            reader.require_labels(Segmentation(Path("the reference"), labels))
            return truths
        present: set[int] = set()
        if record.labelled:
            present = set(map(int, label_volumes_mm3(truths._stored("dseg"))))
        if asked and not asked <= present:  # the two are numbered differently
            return replace(truths, reader=StructureReader(reader.context, reader.first))
        if not present & set(map(int, truths.output.structures)) and truths.output.structures:
            raise DataError(
                f"{truths.output.path}: has several labels, but none of the reference's; name "
                "those that the reference shows with --pred-label"
            )
        return truths

    @cached_property
    def output(self) -> Output:
        """The tool's, on the uncorrupted case."""
        output = self.reader.read(self.reader.first)
        if self.truth == "consistency" and not output.structures:
            raise DataError(
                f"{output.path}: marks nothing, so there is nothing to be consistent with; check "
                "the tool, or give --reference"
            )
        if self.truth == "consistency":
            self.reader.require_plausible(output)
        return output

    @property
    def modality(self) -> str:
        if self.truth == "consistency" and self.output.modality:
            return self.output.modality
        return self.record.grid

    @cached_property
    def structures(self) -> dict[str, Structure]:
        if not self.reader.of_anatomy:
            return {}
        if self.truth == "consistency":
            return self.output.structures
        sizes = self.clean.volumes_mm3
        if isinstance(self.reader, RegionReader):
            sizes = dict.fromkeys(self.reader.regions, 0.0) | sizes
        return {
            key: Structure(name=self.reader.name(key), volume_mm3=size)
            for key, size in sizes.items()
        }

    @cached_property
    def clean(self) -> CaseTruth:
        return self._truth(UNCORRUPTED, None)

    def of_case(self, condition: str) -> CaseTruth:
        plan = self.record.plans.get(condition)
        return self._truth(condition, plan) if plan and plan.spatial else self.clean

    def _truth(self, condition: str, plan: CorruptionPlan | None) -> CaseTruth:
        if self.truth == "consistency":
            return self._own_output(plan)
        if self.reader.several_labels:
            image = self._stored_labels(condition, plan)
            asked = self.reader.scoring.pred_label
            if asked:
                image = Segmentation(self.output.path, image, asked).labels
            return CaseTruth(self.reader.volumes_mm3(image), image)
        return self._known_mask(condition, plan)

    def _own_output(self, plan: CorruptionPlan | None) -> CaseTruth:
        """The output on the uncorrupted case, moved as the corruption moves the anatomy."""
        image = self.output.labels
        if image is None:
            return CaseTruth(self.output.volumes_mm3)
        if not self.reader.several_labels:
            image = _moved(_mask(image), plan)
        elif plan:
            image = move_labels(image, plan)
        return CaseTruth(self.reader.volumes_mm3(image), image)

    def _known_mask(self, condition: str, plan: CorruptionPlan | None) -> CaseTruth:
        masks = self._masks
        if masks.truth is None:
            truth = _mask(self._of_case("mask", condition, plan))
        else:
            truth = _moved(masks.truth, plan)
        unjudged = None
        if masks.unjudged_outside_truth is not None:
            unjudged = _moved(masks.unjudged_outside_truth, plan).data & ~truth.data
            if masks.unjudged_everywhere is not None:
                unjudged |= _moved(masks.unjudged_everywhere, plan).data
        return CaseTruth.of(truth, unjudged)

    @cached_property
    def _masks(self) -> _Masks:
        context, scoring = self.reader.context, cast(RobustnessScoring, self.reader.context.scoring)
        if self.truth == "virtual":
            return _Masks(unjudged_outside_truth=_mask(self._stored("mask", "unjudged")))
        if self.truth == "lesions":
            twin = next(case for case in context.record.cases if case.condition == CLEAN)
            grid = context.grid(twin, self.record.grid)
            on_twin = resample_like(context.prediction(twin).mask, grid)
            if not on_twin.data.any():
                return _Masks()
            near = on_twin.with_data(dilate(on_twin.data, scoring.fp_margin, grid.spacing_mm))
            return _Masks(unjudged_outside_truth=near, unjudged_everywhere=on_twin)
        if self.record.labelled and not context.record.settings["reference_label"]:
            path = context.truth_path(f"desc-{UNCORRUPTED}_dseg.nii.gz")
            reference = Segmentation(path, self._stored("dseg"), option="reference")
            mask, ignored = reference_mask(reference, scoring.protocol)
            if ignored is not None:
                return _Masks(truth=mask, unjudged_outside_truth=ignored)
        return _Masks()

    def _stored_labels(self, condition: str, plan: CorruptionPlan | None = None) -> Image:
        """A reference whose only label is 1 is stored as a mask."""
        return self._of_case("dseg" if self.record.labelled else "mask", condition, plan)

    def _of_case(self, suffix: str, condition: str, plan: CorruptionPlan | None) -> Image:
        """A case that a search chose has no truth of its own on disk."""
        if plan is None or f"desc-{condition}_{suffix}.nii.gz" in self.reader.context.record.truth:
            return self._stored(suffix, condition)
        if suffix == "dseg":
            return move_labels(self._stored(suffix), plan)
        moved = move_mask(_mask(self._stored(suffix)), plan)
        return moved.with_data(moved.data.view(np.uint8))

    def _stored(self, suffix: str, condition: str = UNCORRUPTED) -> Image:
        return self.reader.context.truth_image(condition, suffix, self.record.grid)


def _mask(image: Image) -> Image:
    return image.with_data(np.not_equal(image.data, 0))


def _moved(mask: Image, plan: CorruptionPlan | None) -> Image:
    if plan is None:
        return mask
    return move_mask(mask, plan)
