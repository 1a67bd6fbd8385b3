"""What a scan's own lesions add to each of its images, so that it can be taken away."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Scan
from bidsgate.transforms.host.contrasts import showing_in
from bidsgate.transforms.host.fields import NOISE_SIGMA_MM, blurred, flat, scatter, voxels_of
from bidsgate.transforms.host.levels import Level
from bidsgate.transforms.host.own_lesions import OwnLesions

_FADE = 6.0  # so that an island fades wholly, with its blurred edge
_LEFT = 0.03  # about the noise that smoothing leaves


@dataclass(frozen=True, eq=False)
class OwnChange:
    """What the scan's own lesions add to one image, in its units, at voxels of the host's grid."""

    indices: Array
    excess: Array
    mean: float
    """Over the lesions, as a share of white matter's level."""


def own_changes(
    scan: Scan, grid: Grid, levels: dict[str, Level], own: OwnLesions, flair: Array, tissue: Array
) -> dict[str, OwnChange]:
    """Smoothed, so that taking them away leaves the noise; and less of those that are in doubt."""
    sure = scatter(grid.shape, own.indices, own.weights.astype(np.float32))
    near = blurred(sure, 1.0)
    indices = np.flatnonzero(flat((near > 0.01) & tissue))
    voxels = voxels_of(grid.shape, indices).astype(np.float32)
    share = np.minimum(flat(near)[indices] * _FADE, 1) * (flat(near)[indices] > 0.03)
    sure, bright = flat(sure)[indices], np.maximum(flat(flair)[indices], 0)

    def smooth(values: Array) -> Array:
        return flat(blurred(scatter(grid.shape, indices, values), NOISE_SIGMA_MM))[indices]

    weights, changes = smooth(np.ones(1, bool)), {}
    for name, image in scan.images.items():
        white, excess = levels[name].measure(image, grid, voxels)
        mean = float(excess @ sure / max(sure.sum(), 1))
        showing = showing_in(scan, name)
        sign = showing.sign
        excess = np.maximum(sign * smooth(excess.astype(np.float32)) / weights - _LEFT, 0)
        # What the FLAIR does not bear out is fluid or cortex beside the lesion.
        excess = np.minimum(excess, showing.most * bright)
        changes[name] = OwnChange(indices, sign * excess * share * white, mean)
    return changes
