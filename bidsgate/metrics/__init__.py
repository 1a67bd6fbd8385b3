"""Segmentation metrics on NumPy arrays and nibabel images.

Every function takes the prediction first and the reference second, in any memory order. Images
state their own spacing, and must lie on one grid. A value that is undefined is `None`. Distances
are in millimetres.
"""

from bidsgate.metrics.components import OverlapTable, label, largest, overlap_table, remove_small
from bidsgate.metrics.lesion_scores import LesionRow, LesionScores, lesionwise
from bidsgate.metrics.measures import Region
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
from bidsgate.metrics.protocols import PROTOCOLS, brats_labels, score_protocol
from bidsgate.metrics.surface import CONVENTIONS, assd, hausdorff, hd95, nsd

__all__ = [
    "CONVENTIONS",
    "PROTOCOLS",
    "Confusion",
    "LesionRow",
    "LesionScores",
    "OverlapTable",
    "Region",
    "assd",
    "brats_labels",
    "confusion",
    "dice",
    "hausdorff",
    "hd95",
    "iou",
    "label",
    "largest",
    "lesionwise",
    "normalised_dice",
    "nsd",
    "overlap_table",
    "precision",
    "remove_small",
    "score_protocol",
    "sensitivity",
    "specificity",
    "volume_difference",
]
