"""The one reader of masks, probability maps and label maps, whoever wrote them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from bidsgate.errors import NeedsOptionError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.metrics import remove_small
from bidsgate.settings.prediction import USUAL_THRESHOLD
from bidsgate.storage.images import read_values

Content = Literal["mask", "probabilities", "labels", "intensities"]

_OVERSHOOT = 0.01  # of probabilities beyond 0 and 1, from rounding
_FEW_LABELS = 8  # so few values are labels, however they lie
_MOST_LABELS = 20_000
# Of a value's faces with other marked voxels, those across which the value changes: below 0.5 in
# parcellations and tissue maps, and above 0.8 in scans and in probabilities saved as integers.
_GRADED = 0.65
_PLENTY = 10_000  # voxels a label, of which a ninth tell as much as all


@dataclass(frozen=True)
class Segmentation:
    """A file's values, and what they mean. What could be read in two ways is asked for by name.

    `chosen` are the labels that the user named, and `option` is the option that named the file.
    Pieces of less than `min_mm3` are not marked.
    """

    path: Path
    values: Image
    chosen: tuple[int, ...] = ()
    threshold: float | None = None
    option: str = "pred"
    min_mm3: float | None = None

    @cached_property
    def content(self) -> Content:
        """`intensities` are graded values on any scale but 0 to 1: a scan, or a 0 to 255 map."""
        low, high = self._range
        if self._core.dtype.kind == "f":
            return "probabilities" if low > -_OVERSHOOT and high < 1 + _OVERSHOOT else "intensities"
        if low < 0:
            return "intensities"
        if len(self.present) < 2:
            return "mask"
        if len(self.present) <= _FEW_LABELS:
            return "labels"
        graded = len(self.present) > _MOST_LABELS or np.median(self._changing) > _GRADED
        return "intensities" if graded else "labels"

    @cached_property
    def present(self) -> list[int]:
        """The whole values other than 0, in order."""
        high = self._range[1]
        if self._core.dtype.kind == "f" or not self._core.size:
            return []
        if np.count_nonzero(self._core) == np.count_nonzero(self._core == high):
            return [int(high)]
        flat = self._core.ravel(order="K")
        changes = flat[1:][flat[1:] != flat[:-1]]
        return [int(value) for value in np.unique(np.append(changes, flat[0])) if value]

    @property
    def numbers_lesions(self) -> bool:
        """Whether the labels tell lesions apart, as opposed to tissues, which border each other."""
        return self.content == "labels" and float(np.mean(self._changing)) < 0.05

    @cached_property
    def mask(self) -> Image:
        """The one thing that the file marks. Several labels must be chosen from."""
        if self.content == "labels" and not self.chosen and self.threshold is None:
            raise self._unclear()
        return self.marked

    @cached_property
    def marked(self) -> Image:
        """As `mask`, but of several labels all count, unless some were chosen."""
        return without_small(self._with_all_pieces(), self.min_mm3)

    def _with_all_pieces(self) -> Image:
        data = self.values.data
        if self.chosen:
            self._require_whole()
            return self.values.with_data(np.logical_or.reduce([data == k for k in self.chosen]))
        if self.threshold is not None:
            self._require_scale(self.threshold)
            return self.values.with_data((data >= self.threshold) & (data != 0))
        if self.content == "intensities":
            raise self._unclear()
        if self.content == "probabilities":
            return self.values.with_data(data >= USUAL_THRESHOLD)
        return self.values.with_data(data != 0)

    @cached_property
    def labels(self) -> Image:
        """The label map, with only the chosen labels. A mask keeps its value; one that comes from
        probabilities or a threshold is label 1."""
        data = self.values.data
        if self.threshold is not None or self.content not in ("mask", "labels"):
            return self.values.with_data(self.marked.data.view(np.uint8))
        if self.chosen or self.min_mm3:
            return self.values.with_data(data * self.marked.data)
        return self.values

    @property
    def drawn(self) -> Image:
        """What it outlines, without asking the user: labels, or values above half the highest."""
        if self.content in ("mask", "labels"):
            return self.values
        return self.values.with_data(self.values.data > self._range[1] / 2)

    @property
    def whole(self) -> Image:
        """The values of a file that must be a label map, or a mask."""
        self._require_whole()
        return self.values

    @cached_property
    def _core(self) -> Array:
        return self.values.data[bounding_box(self.values.data)]

    @cached_property
    def _range(self) -> tuple[float, float]:
        return float(self._core.min(initial=0)), float(self._core.max(initial=0))

    @cached_property
    def _changing(self) -> Array:
        """For each value, the share of its faces with marked voxels across which it changes."""
        counts = np.zeros(2 * len(self.present))
        step = 3 if np.count_nonzero(self._core) > _PLENTY * len(self.present) else 1
        for axis in range(3):
            along = np.moveaxis(self._core, axis, 0)[:, ::step, ::step]
            place = np.searchsorted(self.present, along).astype(np.uint16) * 2
            both = (along[1:] != 0) & (along[:-1] != 0)
            differs = (along[1:] != along[:-1])[both]
            for side in (place[1:], place[:-1]):
                counts += np.bincount(side[both] + differs, minlength=counts.size)
        return counts[1::2] / np.maximum(counts[::2] + counts[1::2], 1)

    def _require_whole(self) -> None:
        if self.content in ("mask", "labels"):
            return
        held = "fractions" if self._core.dtype.kind == "f" else "intensities"
        remedy = "give the label map, and resample such maps by nearest neighbour"
        if self.option == "pred" and self.chosen:
            remedy = "use --threshold, not --pred-label"
        raise NeedsOptionError(f"{self.path}: holds {held}, not labels; {remedy}")

    def _require_scale(self, threshold: float) -> None:
        """A threshold meant for 0 to 1 would mark every trace in a map that runs to 100 or 255."""
        low, high = self._range
        if not 0 < threshold < 1 or high < 2 or self.content == "mask" or low < -high / 4:
            return  # the last are logits, or z-scores
        if self.content == "labels" and high <= max(32, 2 * len(self.present)):
            return
        raise NeedsOptionError(
            f"{self.path}: its values run from {low:g} to {high:g}, so --threshold {threshold:g} "
            "would mark every trace; check that it is not a scan, and give a threshold on its own "
            "scale (128 is half of 0 to 255, and 1 takes every label)"
        )

    def _unclear(self) -> NeedsOptionError:
        remedy = {
            "pred": "name the label to score with --pred-label, or give a --threshold",
            "reference": "give a mask, or name its labels with --reference-label",
        }.get(self.option, "give a mask, a label map, or probabilities from 0 to 1")
        low, high = self._range
        like = ", graded like a scan's" if self.content == "intensities" else ""
        return NeedsOptionError(
            f"{self.path}: has several values from {low:g} to {high:g}{like}; {remedy}"
        )


def without_small(mask: Image, min_mm3: float | None) -> Image:
    """What `--min-mm3` leaves of a mask. Its pieces are 6-connected, as MSSEG's lesions are."""
    if not min_mm3:
        return mask
    return mask.with_data(remove_small(mask.data, min_mm3, mask.grid.spacing_mm, connectivity=1))


def read_segmentation(
    path: Path, chosen: tuple[int, ...] = (), threshold: float | None = None, option: str = "pred"
) -> Segmentation:
    return Segmentation(path, read_values(path), chosen, threshold, option)
