"""Segmentation metrics on NumPy arrays.

Every function takes the prediction first and the reference second, in any memory order. A value
that is undefined is `None`. Distances are in millimetres.
"""

from bidsgate.metrics.components import OverlapTable, label, largest, overlap_table, remove_small
from bidsgate.metrics.overlap import (
    Confusion,
    confusion,
    dice,
    iou,
    normalised_dice,
    precision,
    sensitivity,
    specificity,
    volume_difference,
)
from bidsgate.metrics.surface import hausdorff, hd95

__all__ = [
    "Confusion",
    "OverlapTable",
    "confusion",
    "dice",
    "hausdorff",
    "hd95",
    "iou",
    "label",
    "largest",
    "normalised_dice",
    "overlap_table",
    "precision",
    "remove_small",
    "sensitivity",
    "specificity",
    "volume_difference",
]
