"""Distances between surfaces, in millimetres."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.metrics.runs import add_up, read_masks


def hausdorff(
    prediction: ArrayLike, reference: ArrayLike, spacing_mm: ArrayLike, percentile: float = 100
) -> float | None:
    """Directed Hausdorff distance in mm; infinite if one mask is empty, `None` if both are."""
    from scipy.spatial import cKDTree

    frame, masks = read_masks(prediction, reference)
    if not all(masks):
        return np.inf if any(masks) else None
    points = []
    for mask in masks:
        rows = frame.neighbours(1)
        count = add_up(
            [
                (mask.start + (o + r), mask.stop + (o - r), 1)
                if not r
                else (mask.start + 1, np.maximum(mask.stop - 1, mask.start + 1), 1)
                for o, r in rows.items()
            ]
        )
        keys = mask.without(count[count.value == len(rows)]).keys()
        points.append(np.stack(frame.indices(keys), 1) * frame.spacing(spacing_mm))
    return max(
        float(np.percentile(cKDTree(b).query(a)[0], percentile)) for a, b in (points, points[::-1])
    )


def hd95(prediction: ArrayLike, reference: ArrayLike, spacing_mm: ArrayLike) -> float | None:
    """`hausdorff` at the 95th percentile."""
    return hausdorff(prediction, reference, spacing_mm, 95)
