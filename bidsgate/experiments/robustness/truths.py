"""What each case of a scan is scored against, which follows the kind of tool."""

from __future__ import annotations

from collections.abc import Callable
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
class Truths:
    record: RobustnessTruth
    reader: Reader
    truth: Truth

    @classmethod
    def of(cls, record: RobustnessTruth, reader: Reader) -> Truths:
        """Injected lesions are a truth for lesion tools only; others are held to their own."""
        asked = set(reader.scoring.pred_label)
        own = isinstance(reader, TableReader) or (reader.of_anatomy and record.truth != "reference")
        truths = cls(record, reader, "consistency" if own else record.truth)
        if not reader.several_labels or truths.truth != "reference":
            return truths
        if isinstance(reader, RegionReader):
            labels = truths._stored_labels(UNCORRUPTED)
            reader.require_labels(Segmentation(Path("the reference"), labels))
            return truths
        present = (
            set(map(int, label_volumes_mm3(truths._stored("dseg")))) if record.labelled else set()
        )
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
        return (self.truth == "consistency" and self.output.modality) or self.record.grid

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
        labels, asked = self.reader.several_labels, self.reader.scoring.pred_label

        def moved(image: Image, move: Callable[..., Image] = move_mask) -> Image:
            return move(image, plan) if plan else image

        if self.truth == "consistency":
            own = self.output.labels
            if not own:
                return CaseTruth(self.output.volumes_mm3)
            image = moved(own, move_labels) if labels else moved(_mask(own))
            return CaseTruth(self.reader.volumes_mm3(image), image)
        if labels:
            image = self._stored_labels(condition, plan)
            if asked:
                image = Segmentation(self.output.path, image, asked).labels
            return CaseTruth(self.reader.volumes_mm3(image), image)
        mask, always, nearby = self._masks
        mask = moved(mask) if mask else _mask(self._of_case("mask", condition, plan))
        unjudged = moved(always).data if always else None
        if nearby:  # it spares the tool a patient's own lesions, but takes nothing from ours
            around = moved(nearby).data & ~mask.data
            unjudged = around if unjudged is None else around | unjudged
        return CaseTruth.of(mask, unjudged)

    @cached_property
    def _masks(self) -> tuple[Image | None, Image | None, Image | None]:
        """The truth, if not the stored mask; what is never judged; what is, only if true."""
        context, scoring = self.reader.context, cast(RobustnessScoring, self.reader.context.scoring)
        if self.truth == "virtual":
            return None, None, _mask(self._stored("mask", "unjudged"))
        if self.truth == "lesions":
            twin = next(case for case in context.record.cases if case.condition == CLEAN)
            grid = context.grid(twin, self.record.grid)
            anyway = resample_like(context.prediction(twin).mask, grid)
            if not anyway.data.any():
                return None, None, None
            near = dilate(anyway.data, scoring.fp_margin, grid.spacing_mm)
            return None, anyway, anyway.with_data(near)
        if self.record.labelled and not context.record.settings["reference_label"]:
            path = context.truth_path(f"desc-{UNCORRUPTED}_dseg.nii.gz")
            reference = Segmentation(path, self._stored("dseg"), option="reference")
            mask, ignored = reference_mask(reference, scoring.protocol)
            return mask if ignored else None, None, ignored
        return None, None, None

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
