"""How much of the run's brain an output holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.activation import blobs
from bidsgate.experiments.activation.locate import Targets
from bidsgate.experiments.activation.placing import Placement
from bidsgate.experiments.activation.tissue import without_dim_rim
from bidsgate.imaging import Array, Image

_WHOLE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Coverage:
    share: float
    lost: Image
    """The brain's voxels that the output has masked or cropped away, on the run's grid."""
    whole_blobs: Array
    """Whether each blob is left whole. One that is cut tells nothing of position, blur or time."""


def measure_coverage(has_data: Image, placement: Placement, targets: Targets) -> Coverage:
    """`has_data` is a mask on the output's grid."""
    brain = without_dim_rim(targets.brain, targets.mean)
    frame, shift_mm = placement.found_frame, np.zeros(3)
    if placement.seen:
        # An output that is only misplaced has lost nothing.
        shift_mm = np.median(placement.seen.centroids - targets.centres[targets.strong], axis=0)
    points_mm = brain.grid.to_world(np.argwhere(brain.data))
    voxels = frame.voxels_at(points_mm + shift_mm)
    nearest = tuple(np.rint(voxels).astype(int).T)
    # A point beyond the output's edge is given the voxel at that edge, which lies too far from it.
    apart_mm = np.linalg.norm(frame.points_at(voxels) - points_mm - shift_mm, axis=1)
    is_held = has_data.data[nearest] & (apart_mm < has_data.grid.spacing_mm.max() / 2)
    lost = np.zeros_like(brain.data)
    lost[brain.data] = ~is_held
    whole_blobs = []
    for centre in targets.centres:
        is_near = ((points_mm - centre) ** 2).sum(axis=1) < blobs.EDGE_MM**2
        whole_blobs.append(is_held[is_near].sum() >= _WHOLE_SHARE * is_near.sum())
    return Coverage(float(is_held.mean()), brain.with_data(lost), np.array(whole_blobs))
