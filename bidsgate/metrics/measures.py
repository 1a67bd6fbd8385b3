"""The named numbers that protocols are made of, and their values for one region of one case."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from operator import attrgetter
from typing import Literal

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Runs
from bidsgate.metrics.lesion_scores import LesionScores
from bidsgate.metrics.matching import Lesions, Rule
from bidsgate.metrics.overlap import Confusion
from bidsgate.metrics.surface import CONVENTIONS, assd_of, hausdorff_of, nsd_of, two_way_nsd

_BRATS_TOLERANCES_MM = (0.5, 1.0)


@dataclass(frozen=True)
class Measure:
    """A number, with what a cohort needs to know about it.

    `worst` is what a failed case counts for: infinite stands for the image's diagonal, and `None`
    for a measure that nothing bounds, or that an empty prediction does well on. `absent` is the
    protocol's value where there is nothing to find and nothing was found, and `penalty` its value
    for an infinite distance. `false_alarms` says that a prediction can be wrong by this measure
    even though the reference is empty.
    """

    key: str
    title: str
    compute: Callable[[Region], float | None]
    better: Literal["higher", "lower"] | None = "higher"
    worst: float | None = 0.0
    note: str = ""
    false_alarms: bool = False
    absent: float | None = None
    penalty: float | None = None

    def stated(self, absent: float | None = None, worst: float | None = None) -> Measure:
        """The measure with a protocol's own values for empty masks."""
        stated = replace(self, absent=absent)
        return stated if worst is None else replace(stated, worst=worst, penalty=worst)


@dataclass(frozen=True, eq=False)
class Region:
    """One region of one case under a protocol; `score_protocol` describes the attributes."""

    frame: Frame
    masks: list[Runs]
    spacing_mm: Array
    rule: Rule
    measures: tuple[Measure, ...]
    found: Lesions | None = None
    """Its lesions, where a protocol finds them with the help of other regions."""

    @cached_property
    def voxels(self) -> Confusion:
        return Confusion.of(self.frame, *self.masks)

    @cached_property
    def lesions(self) -> LesionScores:
        if self.found:
            return LesionScores(self.found, self.rule, self.spacing_mm)
        return LesionScores.of(self.frame, self.masks, self.spacing_mm, self.rule)

    @cached_property
    def lesion_nsd(self) -> Sequence[float | None]:
        """At each of BraTS's tolerances, which share the work."""
        return self.lesions.lesion_nsd(_BRATS_TOLERANCES_MM)

    @cached_property
    def whole_nsd(self) -> Sequence[float | None]:
        if not all(self.masks):
            return [0.0 if any(self.masks) else None] * len(_BRATS_TOLERANCES_MM)
        if self.lesions.lesions.reference.count == self.lesions.tp == 1 and not self.lesions.fp:
            return self.lesion_nsd  # one tumour and its matches are the whole masks
        return two_way_nsd(self.frame, self.masks, self.spacing_mm, _BRATS_TOLERANCES_MM)

    @cached_property
    def values(self) -> dict[str, float | None]:
        return {measure.key: self.value(measure) for measure in self.measures}

    @property
    def reasons(self) -> dict[str, str]:
        undefined = [measure for measure in self.measures if self.values[measure.key] is None]
        return {measure.key: self._reason(measure) for measure in undefined}

    def value(self, measure: Measure) -> float | None:
        """One measure alone."""
        found = measure.compute(self)
        if found is None:
            lesionwise = measure.key.startswith("lesion")
            return measure.absent if lesionwise or not any(self.masks) else None
        return measure.penalty if found == inf else found

    def counted(self, measure: Measure, *, failed: bool = False) -> float | None:
        """What the case counts for in a cohort, so that no failure is a gain.

        That is the value if there is one, and the worst value if the prediction is why there is
        none, or if it `failed` to arrive. It is `None` where the measure does not apply to this
        reference, and infinite where a failure has no worst value to count for.
        """
        value = None if failed else self.values[measure.key]
        empty = bool(self.masks[1]) and not self.masks[0]
        if value is not None and not (empty and measure.worst in (None, inf)):
            return value
        if self._perfect.value(measure) is None and not (failed and measure.false_alarms):
            return None
        if measure.worst == inf:
            diagonal_mm = float(np.linalg.norm(self.spacing_mm * self.frame.shape))
            return max(diagonal_mm, measure.penalty or 0.0)
        return inf if measure.worst is None else measure.worst

    @cached_property
    def _perfect(self) -> Region:
        return replace(self, masks=[self.masks[1]] * 2, found=None)

    def _reason(self, measure: Measure) -> str:
        if not all(self.masks):
            empty = "the reference is" if self.masks[0] else "the prediction is"
            return f"{empty if any(self.masks) else 'both masks are'} empty"
        if measure is SPECIFICITY:
            return "the reference has no background"
        side = "reference" if self._perfect.value(measure) is None else "predicted"
        return f"no {side} lesion is large enough to count"


def _voxelwise(key: str, title: str, *, false_alarms: bool = True) -> Measure:
    return Measure(key, title, attrgetter(f"voxels.{key}"), false_alarms=false_alarms)


def _lesionwise(key: str, title: str, attribute: str, *, false_alarms: bool = True) -> Measure:
    return Measure(key, title, attrgetter(f"lesions.{attribute}"), false_alarms=false_alarms)


def _count(key: str, title: str, compute: Callable[[Region], float | None]) -> Measure:
    return Measure(key, title, compute, better=None, worst=None)


def _distance(
    key: str, title: str, note: str, compute: Callable[[Region], float | None]
) -> Measure:
    return Measure(key.replace("-", "_"), title, compute, "lower", inf, note)


def hausdorff(percentile: float, convention: str) -> Measure:
    return _distance(
        f"hd{percentile:g}_{convention}_mm",
        f"HD{percentile:g}, {convention} (mm)",
        CONVENTIONS[convention],
        lambda region: _hausdorff(region, percentile, convention),
    )


def _hausdorff(region: Region, percentile: float, convention: str) -> float | None:
    if (percentile, convention, region.rule.matching) == (95, region.rule.convention, "overlap"):
        lesions = region.lesions
        if lesions.lesions.reference.count == lesions.tp == 1 and not lesions.fp:
            return lesions.lesion_hd95  # one tumour and its matches are the whole masks
    return hausdorff_of(region.frame, region.masks, region.spacing_mm, percentile, convention)


def hd95(convention: str) -> Measure:
    return hausdorff(95, convention)


def lesion_hd95(convention: str) -> Measure:
    measure = _distance(
        f"lesion_hd95_{convention}_mm",
        f"Lesion-wise HD95, {convention} (mm)",
        CONVENTIONS[convention],
        attrgetter("lesions.lesion_hd95"),
    )
    return replace(measure, false_alarms=True)


def nsd(tolerance_mm: float, convention: str) -> Measure:
    return Measure(
        f"nsd_{convention}",
        f"NSD at {tolerance_mm:g} mm, {convention}",
        lambda r: nsd_of(r.frame, r.masks, r.spacing_mm, tolerance_mm, convention),
        false_alarms=True,
    )


def brats_nsd(tolerance_mm: float) -> tuple[Measure, Measure]:
    """The lesion-wise measure, and that of the whole image."""
    place = _BRATS_TOLERANCES_MM.index(tolerance_mm)
    key, title = f"nsd_{tolerance_mm:g}mm".replace(".", ""), f"NSD at {tolerance_mm:g} mm"
    lesionwise = Measure(f"lesion_{key}", f"Lesion-wise {title}", lambda r: r.lesion_nsd[place])
    whole = Measure(key, title, lambda r: r.whole_nsd[place])
    return replace(lesionwise, false_alarms=True), replace(whole, false_alarms=True)


def _two_sided_f1(region: Region) -> float | None:
    """The harmonic mean of the shares of each side's lesions that the other side finds."""
    recall, precision = region.lesions.recall, region.lesions.prediction_precision
    if recall is None:
        return None
    return 2 * recall * precision / (recall + precision) if recall and precision else 0.0


def _wmh_f1(region: Region) -> float:
    # Each share is 1 on an empty denominator, so F1 without a reference lesion is all or nothing.
    f1 = _two_sided_f1(region)
    return float(not region.lesions.fp) if f1 is None else f1


def _brats_sensitivity(region: Region) -> float | None:
    return (region.voxels.sensitivity or 0.0) if any(region.masks) else None


def _absolute_volume_difference(region: Region) -> float | None:
    difference = region.voxels.volume_difference_pct
    return None if difference is None else abs(difference)


def _false_share(region: Region) -> float | None:
    precision = region.lesions.prediction_precision
    return None if precision is None else 1 - precision


DICE = _voxelwise("dice", "Dice")
IOU = _voxelwise("iou", "IoU")
SENSITIVITY = _voxelwise("sensitivity", "Sensitivity", false_alarms=False)
BRATS_SENSITIVITY = Measure("sensitivity", "Sensitivity", _brats_sensitivity, absent=1)
PRECISION = _voxelwise("precision", "Precision")
SPECIFICITY = replace(_voxelwise("specificity", "Specificity"), worst=None)
NORMALISED_DICE = Measure(
    "normalised_dice", "Normalised Dice", lambda r: r.voxels.normalised_dice()
)
VOLUME_DIFFERENCE = _count(
    "volume_difference_pct", "Volume difference (%)", attrgetter("voxels.volume_difference_pct")
)
ABSOLUTE_VOLUME_DIFFERENCE = Measure(
    "abs_volume_difference_pct",
    "Absolute volume difference (%)",
    _absolute_volume_difference,
    "lower",
    None,
)
ASSD = _distance(
    "assd_pooled_mm",
    "ASSD, pooled (mm)",
    "the mean of both directions together, over surface voxels",
    lambda r: assd_of(r.frame, r.masks, r.spacing_mm, "pooled"),
)

LESION_DICE = _lesionwise("lesion_dice", "Lesion-wise Dice", "lesion_dice")
LESION_RECALL = _lesionwise("lesion_recall", "Lesion recall", "recall", false_alarms=False)
LESION_PRECISION = _lesionwise("lesion_precision", "Lesion precision", "precision")
PREDICTION_PRECISION = _lesionwise("lesion_precision", "Lesion precision", "prediction_precision")
LESION_F1 = _lesionwise("lesion_f1", "Lesion F1", "f1")
TWO_SIDED_F1 = Measure("lesion_f1", "Lesion F1", _two_sided_f1)
WMH_F1 = Measure("lesion_f1", "Lesion F1", _wmh_f1)
LTPR = replace(LESION_RECALL, key="ltpr", title="Lesion true-positive rate")
LFPR = Measure("lfpr", "Lesion false-positive rate", _false_share, "lower", 1.0, false_alarms=True)
PANOPTIC = tuple(
    _lesionwise(
        f"{quality}_{score.lower()}", f"{quality.upper()} ({score})", f"{quality}_{score.lower()}"
    )
    for quality in ("sq", "pq")
    for score in ("IoU", "Dice")
)

VOLUMES = (
    _count(
        "reference_volume_mm3",
        "Reference volume (mm³)",
        lambda r: float(r.masks[1].voxels * r.spacing_mm.prod()),
    ),
    _count(
        "predicted_volume_mm3",
        "Predicted volume (mm³)",
        lambda r: float(r.masks[0].voxels * r.spacing_mm.prod()),
    ),
)
# With these, a false alarm shows even where no score is defined.
COUNTS = (
    *VOLUMES,
    *(
        _count(key, title, attrgetter(f"lesions.{key}"))
        for key, title in (
            ("tp", "Reference lesions found (TP)"),
            ("fn", "Reference lesions missed (FN)"),
            ("matched_predictions", "Predicted lesions that are right"),
            ("fp", "Predicted lesions that are false (FP)"),
            ("fp_volume_mm3", "Volume of false lesions (mm³)"),
            ("splits", "Reference lesions split"),
            ("merges", "Predicted lesions that merge several"),
        )
    ),
)
