"""Our rules for injected lesions: detected, recovered, and false positives that were induced."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging.grid import Array, bounding_box, grow_box
from bidsgate.imaging.morphology import dilate
from bidsgate.metrics.components import label, overlap_table
from bidsgate.metrics.matching import outlined
from bidsgate.metrics.overlap import confusion

_CONNECTIVITY = 2  # 18 neighbours


@dataclass(frozen=True)
class Blobs:
    components: int
    volume_mm3: float


@dataclass(frozen=True)
class Recovery:
    """Arrays have an entry for each lesion: that of label 1 comes first."""

    voxels: Array
    covered: Array
    """The share of each label that the prediction has."""
    marked_on_twin: Array
    recovered: Array
    dice: float | None
    volume_ratio: float | None
    false: Blobs
    induced: Blobs | None


def score_recovery(
    prediction: Array,
    labels: Array,
    count: int,
    spacing_mm: Array,
    margin_mm: float = 2.0,
    twin: Array | None = None,
) -> Recovery:
    """Score a mask against the label map of `count` injected lesions.

    A lesion is recovered when the prediction covers more than 10 % of it; none of the components
    that supply the first 65 % of that cover lies more than 70 % outside the lesions, grown by the
    margin or by one voxel; and the twin's prediction covers at most 10 % of it. What the twin's
    prediction has is left out of those components, of Dice and of the volume ratio.

    False positives are the predicted voxels farther than the margin from every lesion. One of
    their components is induced when under half of it lies within the margin of the twin's.

    Examples
    --------
    >>> labels = np.zeros((9, 9, 9), np.uint8)
    >>> labels[1:3, 1:3, 1:3], labels[6:8, 6:8, 6:8] = 1, 2
    >>> score_recovery(labels == 2, labels, 2, np.ones(3)).recovered.tolist()
    [False, True]
    """
    voxel_mm3 = float(np.prod(spacing_mm))
    used = bounding_box(prediction | (labels != 0))
    if used[0].stop:
        used = grow_box(used, margin_mm / spacing_mm, labels.shape)
        prediction, labels = (np.asfortranarray(each[used]) for each in (prediction, labels))
        twin = None if twin is None else np.asfortranarray(twin[used])
    new = prediction if twin is None else prediction & ~twin
    where = _voxels_of(labels)
    lesion = labels[where]
    voxels = np.bincount(lesion, minlength=count + 1)
    cover = np.bincount(lesion, prediction[where], count + 1)
    on_twin = (
        10 * np.bincount(lesion, 0 * lesion if twin is None else twin[where], count + 1) > voxels
    )

    pieces, piece_count = label(new, _CONNECTIVITY)
    allowed = near = dilate(labels != 0, margin_mm, spacing_mm)
    if (margin_mm < spacing_mm).any():
        allowed = dilate(labels != 0, 1, 1 / np.maximum(margin_mm / spacing_mm, 1))
    outside = 1 - _share(pieces, piece_count, allowed)
    # The 10 % is asked of the whole prediction, so `outlined` is left to judge the pieces alone.
    tight = outlined(overlap_table(labels, pieces), np.zeros_like(voxels), outside)

    false = prediction & ~near
    blobs, blob_count = label(false, _CONNECTIVITY)
    sizes = np.bincount(blobs[_voxels_of(false)], minlength=blob_count + 1)[1:]
    induced = None
    if twin is not None:
        box = grow_box(bounding_box(false & new), margin_mm / spacing_mm, twin.shape)
        anyway = twin.copy(order="K")
        anyway[box] = dilate(twin[box], margin_mm, spacing_mm)
        fresh = _share(blobs, blob_count, anyway)[1:] < 0.5
        induced = Blobs(int(fresh.sum()), float(sizes[fresh].sum() * voxel_mm3))

    overlap = confusion(new, labels != 0)
    return Recovery(
        voxels=voxels[1:],
        covered=(cover / voxels.clip(1))[1:],
        marked_on_twin=on_twin[1:],
        recovered=(tight & (10 * cover > voxels) & ~on_twin)[1:],
        dice=overlap.dice if lesion.size else None,
        volume_ratio=(overlap.tp + overlap.fp) / lesion.size if lesion.size else None,
        false=Blobs(blob_count, float(sizes.sum() * voxel_mm3)),
        induced=induced,
    )


def _voxels_of(data: Array) -> tuple[Array, ...]:
    """As `np.nonzero`, which is many times slower on three axes and in Fortran order."""
    found = np.flatnonzero((data != 0).ravel(order="F"))
    return np.unravel_index(found, data.shape, order="F")


def _share(numbered: Array, count: int, mask: Array) -> Array:
    """The share of each component that lies in a mask."""
    where = _voxels_of(numbered)
    inside = np.bincount(numbered[where], mask[where], count + 1)
    return inside / np.bincount(numbered[where], minlength=count + 1).clip(1)
