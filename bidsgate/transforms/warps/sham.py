"""The small shift that both images of a pair get, so that they are equally sharp.

Interpolation blurs by an amount that goes as sin²(π·t), where t is the distance in voxels from the
nearest sample. An untouched "before" image would be sharper than the warped one, and tools take
blur for a change of volume. At t = ¼ the blur is half-way and changes oddly with t, so it is the
mean blur of any displacement that points one way as often as the other.
"""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array, Scan

_STEPS = 20  # to a voxel
_LENGTH_COST = 0.03  # per mm²: a longer shift must make the images more equal to be worth it


def choose_shift(scan: Scan) -> Array:
    """One translation (4×4) for all images, as near as can be to a quarter voxel of each."""
    axes = scan.structural.canonical().grid.affine[:3, :3]
    fractions = np.mgrid[(slice(-_STEPS, _STEPS + 1),) * 3].reshape(3, -1) / _STEPS
    shifts_mm = axes @ fractions
    cost = _LENGTH_COST * np.square(shifts_mm).sum(axis=0)
    for modality, image in sorted(scan.images.items()):
        phases = np.cos(2 * np.pi * image.grid.inverse[:3, :3] @ shifts_mm)
        cost += np.square(phases).sum(axis=0) * (4 if modality == scan.anatomy_channel else 1)
    matrix = np.eye(4)
    # The first of the near-ties, so that a header's last digits decide nothing.
    matrix[:3, 3] = shifts_mm[:, np.argmax(cost < cost.min() + 1e-3)]
    return matrix
