"""How two masks differ, from their count sketches (Charikar, Chen and Farach-Colton, 2002).

Every voxel adds +1 or −1 to one of some sums, as a hash of its place decides. The squared distance
between two sketches estimates the number of voxels in which the masks differ. Its standard
deviation is at most 6.3 % of that number with 512 sums, and 18 % with 64. So equal masks have a
Dice of exactly 1.
"""

from __future__ import annotations

import hashlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.sketch import MaskSketch

_MASK_BITS = 9  # 512 sums
_MASK_ERROR = 0.063
_LABEL_BITS = 6  # 64 sums, since a card keeps them for each of a hundred labels on every scan


@dataclass(frozen=True)
class Turnover:
    """What a second mask lacks of a first, and what it has beyond it."""

    lost_mm3: float
    gained_mm3: float

    def at_least(self) -> Turnover:
        """Less three times the error of two masks' sketches. Their net change is exact."""
        error_mm3 = _MASK_ERROR * (self.lost_mm3 + self.gained_mm3) / 2
        doubt_mm3 = min(3 * error_mm3, self.lost_mm3, self.gained_mm3)
        return Turnover(self.lost_mm3 - doubt_mm3, self.gained_mm3 - doubt_mm3)


def sketch(mask: NDArray[Any], affine: NDArray[Any], lesions: int = 0) -> MaskSketch:
    """Of a whole 3D mask, in which the caller has counted `lesions`."""
    places = np.flatnonzero(mask.T)  # NIfTI's order, in which .T is no copy
    return sketch_of_places(places, mask.shape, affine).model_copy(update={"lesions": lesions})


def sketch_of_places(
    places: NDArray[Any], shape: tuple[int, ...], affine: NDArray[Any]
) -> MaskSketch:
    """Of the voxels with these flat indices, in NIfTI's order."""
    counts = np.bincount(_slots(places, _MASK_BITS), minlength=2 << _MASK_BITS)
    return _from_counts(counts, shape, affine)


def sketch_labels(labels: NDArray[Any], affine: NDArray[Any]) -> dict[str, MaskSketch]:
    """A smaller sketch of each label of a label map, by its number."""
    places = np.flatnonzero(labels.T)
    values = labels.T.ravel()[places]
    numbers = np.unique(values)
    slots_per_label = 2 << _LABEL_BITS
    slots = np.searchsorted(numbers, values) * slots_per_label + _slots(places, _LABEL_BITS)
    counts = np.bincount(slots, minlength=len(numbers) * slots_per_label)
    return {
        str(int(number)): _from_counts(own, labels.shape, affine)
        for number, own in zip(numbers, counts.reshape(-1, slots_per_label), strict=True)
    }


def dice(first: MaskSketch, second: MaskSketch) -> float | None:
    """None if both masks are empty, or they lie on different grids."""
    differing = _differing_voxels(first, second)
    total = first.voxels + second.voxels
    if differing is None or not total:
        return None
    return 1 - differing / total


def differing_shares(sketches: Sequence[MaskSketch | None]) -> NDArray[Any]:
    """1 less the Dice of each mask with each other, all at once; NaN wherever `dice` is None."""
    alike: dict[tuple[str, int], dict[int, MaskSketch]] = {}
    for place, each in enumerate(sketches):
        if each:
            alike.setdefault((each.grid, len(each.sums)), {})[place] = each
    shares = np.full((len(sketches), len(sketches)), np.nan)
    for comparable in alike.values():
        sums = np.array([_sums(each) for each in comparable.values()])
        voxels = np.array([each.voxels for each in comparable.values()])
        products = sums @ sums.T
        estimates = products.diagonal()[:, None] + products.diagonal() - 2 * products
        fewest, most = np.abs(voxels[:, None] - voxels), voxels[:, None] + voxels
        with np.errstate(invalid="ignore"):
            shares[np.ix_([*comparable], [*comparable])] = estimates.clip(fewest, most) / most
    return shares


def turnover(first: MaskSketch, second: MaskSketch) -> Turnover:
    """On different grids, only the change in volume is known."""
    growth_mm3 = second.volume_mm3 - first.volume_mm3
    overlap = dice(first, second)
    differing_mm3 = abs(growth_mm3)
    if overlap is not None:
        differing_mm3 = max(differing_mm3, (1 - overlap) * (first.volume_mm3 + second.volume_mm3))
    return Turnover((differing_mm3 - growth_mm3) / 2, (differing_mm3 + growth_mm3) / 2)


def _slots(places: NDArray[Any], bits: int) -> NDArray[np.intp]:
    """Each place's hash. Its top bit is the sign, and the others say which sum."""
    hashes = places.astype(np.uint64)
    # SplitMix64's finaliser. It is written out because stored sketches rest on it for ever.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(factor)
    return (hashes >> np.uint64(63 - bits)).astype(np.intp)


def _from_counts(counts: NDArray[Any], shape: tuple[int, ...], affine: NDArray[Any]) -> MaskSketch:
    added, subtracted = np.split(counts, 2)
    voxels = int(counts.sum())
    geometry = np.r_[shape, np.round(np.ravel(affine) * 100)].astype("<i8")
    return MaskSketch(
        volume_mm3=voxels * abs(float(np.linalg.det(affine[:3, :3]))),
        voxels=voxels,
        grid=hashlib.sha256(geometry.tobytes()).hexdigest()[:16],
        sums=urlsafe_b64encode((added - subtracted).astype("<i2").tobytes()).decode(),
    )


def _differing_voxels(first: MaskSketch, second: MaskSketch) -> float | None:
    if first.grid != second.grid or len(first.sums) != len(second.sums):
        return None
    estimate = float(np.square(_sums(first) - _sums(second)).sum())
    fewest, most = abs(first.voxels - second.voxels), first.voxels + second.voxels
    return min(max(estimate, fewest), most)


def _sums(of: MaskSketch) -> NDArray[Any]:
    return np.frombuffer(urlsafe_b64decode(of.sums), "<i2").astype(float)
