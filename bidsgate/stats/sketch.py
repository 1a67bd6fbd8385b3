"""Dice between two masks from their count sketches (Charikar, Chen and Farach-Colton, 2002).

Every voxel adds +1 or −1 to one of 512 sums, as a hash of its place decides. The squared distance
between two sketches estimates the number of voxels in which the masks differ, with a standard
deviation of at most 6.3 % of that number. So equal masks have a Dice of exactly 1.
"""

from __future__ import annotations

import hashlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.sketch import MaskSketch

_SUMS = 512


def sketch(mask: NDArray[Any], affine: NDArray[Any], lesions: int) -> MaskSketch:
    """Of a whole 3D mask, in which the caller has counted `lesions`."""
    places = np.flatnonzero(mask.T).astype(np.uint64)  # NIfTI's order, in which .T is no copy
    # SplitMix64's finaliser. It is written out because stored sketches rest on it for ever.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        places = (places ^ places >> np.uint64(shift)) * np.uint64(factor)
    counts = np.bincount((places >> np.uint64(54)).astype(np.intp), minlength=2 * _SUMS)
    geometry = np.r_[mask.shape, np.round(np.ravel(affine) * 100)].astype("<i8")
    return MaskSketch(
        volume_mm3=len(places) * abs(float(np.linalg.det(affine[:3, :3]))),
        lesions=lesions,
        voxels=len(places),
        grid=hashlib.sha256(geometry.tobytes()).hexdigest()[:16],
        sums=urlsafe_b64encode((counts[:_SUMS] - counts[_SUMS:]).astype("<i2").tobytes()).decode(),
    )


def dice(first: MaskSketch, second: MaskSketch) -> float | None:
    """None if both masks are empty, or they lie on different grids."""
    total = first.voxels + second.voxels
    if first.grid != second.grid or not total:
        return None
    a, b = (
        np.frombuffer(urlsafe_b64decode(each.sums), "<i2").astype(float) for each in (first, second)
    )
    differing = np.clip(np.square(a - b).sum(), abs(first.voxels - second.voxels), total)
    return float(1 - differing / total)
