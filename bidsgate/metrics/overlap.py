"""Measures of overlap and volume, which count voxels."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from bidsgate.errors import UsageError
from bidsgate.metrics._runs.rle import Frame, Mask, Runs, read_masks


def share(part: float, whole: float) -> float | None:
    """`part / whole`, or `None` if there is no whole."""
    return float(part / whole) if whole else None


@dataclass(frozen=True)
class Confusion:
    """Voxel counts, and the measures that follow from them; see the functions of those names."""

    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, frame: Frame, prediction: Runs, reference: Runs) -> Confusion:
        tp = int(prediction.shared(reference)[2].sum())
        fp, fn = prediction.voxels - tp, reference.voxels - tp
        return cls(tp, fp, fn, prod(frame.shape) - tp - fp - fn)

    @property
    def dice(self) -> float | None:
        return share(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def iou(self) -> float | None:
        return share(self.tp, self.tp + self.fp + self.fn)

    @property
    def sensitivity(self) -> float | None:
        return share(self.tp, self.tp + self.fn)

    @property
    def precision(self) -> float | None:
        return share(self.tp, self.tp + self.fp)

    @property
    def specificity(self) -> float | None:
        return share(self.tn, self.tn + self.fp)

    @property
    def volume_difference_pct(self) -> float | None:
        return share(100 * (self.fp - self.fn), self.tp + self.fn)

    def normalised_dice(self, load: float = 0.001) -> float:
        if not 0 < load < 1:
            raise UsageError(f"load is {load!r}; give a share between 0 and 1")
        true, other = self.tp + self.fn, self.tn + self.fp
        weight = (1 - load) / load * true / other if true and other else 1.0
        whole = 2 * self.tp + weight * self.fp + self.fn
        return 2 * self.tp / whole if whole else 1.0


def confusion(prediction: Mask, reference: Mask) -> Confusion:
    """Count true and false, positive and negative voxels, for several measures in one pass.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    Confusion
        `tp`, `fp`, `fn` and `tn` in voxels, and each overlap measure as an attribute. Empty masks
        give zero counts.

    Examples
    --------
    >>> confusion([1, 1, 0, 0], [0, 1, 1, 1])
    Confusion(tp=1, fp=1, fn=2, tn=0)
    """
    frame, masks = read_masks(prediction, reference)
    return Confusion.of(frame, *masks)


def dice(prediction: Mask, reference: Mask) -> float | None:
    """Dice coefficient, 2·TP / (2·TP + FP + FN) (Dice, 1945).

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        0 to 1; higher is better. 0 if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> dice([1, 1, 0, 0], [0, 1, 1, 1])
    0.4
    """
    return confusion(prediction, reference).dice


def iou(prediction: Mask, reference: Mask) -> float | None:
    """Intersection over union, TP / (TP + FP + FN): Jaccard's index.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        0 to 1; higher is better. 0 if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> iou([1, 1, 0, 0], [0, 1, 1, 1])
    0.25
    """
    return confusion(prediction, reference).iou


def sensitivity(prediction: Mask, reference: Mask) -> float | None:
    """The share of the reference's voxels that are predicted, TP / (TP + FN), as in BraTS.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        0 to 1; higher is better. `None` if the reference is empty.

    Examples
    --------
    >>> sensitivity([1, 0, 0], [1, 1, 0])
    0.5
    """
    return confusion(prediction, reference).sensitivity


def precision(prediction: Mask, reference: Mask) -> float | None:
    """The share of predicted voxels that are right, TP / (TP + FP): the PPV of ISBI 2015.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        0 to 1; higher is better. `None` if the prediction is empty.

    Examples
    --------
    >>> precision([1, 1, 0], [1, 0, 0])
    0.5
    """
    return confusion(prediction, reference).precision


def specificity(prediction: Mask, reference: Mask) -> float | None:
    """The share of the background that is left alone, TN / (TN + FP), as in BraTS.

    The background is the rest of the array, so cropping changes the result.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        0 to 1; higher is better. 1 for an empty prediction; `None` if there is no background.

    Examples
    --------
    >>> specificity([1, 1, 0], [1, 0, 0])
    0.5
    """
    return confusion(prediction, reference).specificity


def normalised_dice(prediction: Mask, reference: Mask, load: float = 0.001) -> float:
    """Dice with false positives reweighted to one lesion load, as in the Shifts challenge.

    2·TP / (2·TP + κ·FP + FN), with κ = (1 − load) / load · |G| / (V − |G|), where G is the
    reference and V the size of the array, so cropping changes the result.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.
    load
        The share of the array that the reference is taken to fill.

    Returns
    -------
    float
        0 to 1; higher is better. κ is 1 for an empty reference, and two empty masks score 1.

    Examples
    --------
    >>> normalised_dice([1, 1, 0, 0, 0], [1, 0, 0, 0, 0], load=1 / 9)
    0.5
    """
    return confusion(prediction, reference).normalised_dice(load)


def volume_difference(prediction: Mask, reference: Mask) -> float | None:
    """100·(|P| − |G|) / |G|, for prediction P and reference G. WMH 2017 takes its absolute value.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.

    Returns
    -------
    float or None
        Per cent; 0 is best. −100 for an empty prediction, and `None` for an empty reference.

    Examples
    --------
    >>> volume_difference([1, 1, 1], [0, 1, 1])
    50.0
    """
    return confusion(prediction, reference).volume_difference_pct
