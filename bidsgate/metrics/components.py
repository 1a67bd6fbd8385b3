"""Connected components, and the table of which overlap which."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import DataError
from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Mask, Runs, read_maps, read_masks


class OverlapTable(NamedTuple):
    """The pairs of labels that share voxels, sorted by `first` and then by `second`."""

    first: Array
    second: Array
    voxels: Array


def label(mask: Mask, connectivity: int = 3) -> tuple[Array, int]:
    """Number the connected components of a mask.

    Parameters
    ----------
    mask
        Non-zero voxels are foreground.
    connectivity
        1, 2 or 3: voxels that share a face, an edge or a corner are neighbours (6, 18 or 26).

    Returns
    -------
    labels : ndarray of int32
        1 to `count`, numbered as by `scipy.ndimage.label`, whatever the memory order.
    count : int
        0 for an empty mask.

    Examples
    --------
    >>> label([[1, 0], [0, 1]], connectivity=1)[1], label([[1, 0], [0, 1]], connectivity=2)[1]
    (2, 1)
    """
    frame, (runs,) = read_masks(mask)
    numbered, count = find_components(frame, runs, connectivity)
    return frame.paint(numbered, np.int32), count


def largest(mask: Mask, connectivity: int = 3) -> Array:
    """Keep the component with the most voxels; of equals, the first in `label`'s order.

    Parameters
    ----------
    mask, connectivity
        As in `label`.

    Returns
    -------
    ndarray of bool
        Empty for an empty mask.

    Examples
    --------
    >>> largest([1, 0, 1, 1]).tolist()
    [False, False, True, True]
    """
    frame, (runs,) = read_masks(mask)
    numbered, count = find_components(frame, runs, connectivity)
    return frame.paint(numbered[numbered.value == numbered.sizes(count + 1).argmax()], bool)


def remove_small(
    mask: Mask, min_volume_mm3: float, spacing_mm: ArrayLike | None = None, connectivity: int = 3
) -> Array:
    """Drop the components of less than a volume; one of exactly that volume stays.

    Parameters
    ----------
    mask, connectivity
        As in `label`.
    min_volume_mm3
        The smallest volume that stays.
    spacing_mm
        The voxel size along each axis, or one size for all. With 1, volumes are voxel counts.

    Returns
    -------
    ndarray of bool
        Empty for an empty mask.

    Examples
    --------
    >>> remove_small([1, 0, 1, 1], min_volume_mm3=2, spacing_mm=1).tolist()
    [False, False, True, True]
    """
    frame, (runs,) = read_masks(mask)
    numbered, count = find_components(frame, runs, connectivity)
    volumes_mm3 = numbered.sizes(count + 1) * frame.spacing(spacing_mm).prod()
    return frame.paint(numbered[at_most(min_volume_mm3, volumes_mm3)[numbered.value]], bool)


def overlap_table(first: Mask, second: Mask) -> OverlapTable:
    """Count the voxels that each pair of labels shares, listing only the pairs that share any.

    Parameters
    ----------
    first, second
        Label maps of one shape, such as `label` returns; 0 is background.

    Returns
    -------
    OverlapTable
        Three arrays with an entry for each pair; they are empty if nothing overlaps.

    Examples
    --------
    >>> [column.tolist() for column in overlap_table([1, 1, 1, 0, 2], [5, 5, 7, 7, 0])]
    [[1, 1], [5, 7], [2, 1]]
    """
    _, maps = read_maps(first, second)
    if any(len(runs) and not 0 < runs.value.min() <= runs.value.max() < 2**31 for runs in maps):
        raise DataError("a label map holds a value below 0 or above 2³¹; number its labels from 1")
    return tabulate(*maps)


def tabulate(first: Runs, second: Runs) -> OverlapTable:
    """`overlap_table` on runs."""
    ours, theirs, lengths = first.shared(second)
    pairs, which = np.unique(
        ours.astype(np.int64) << 32 | theirs.astype(np.int64), return_inverse=True
    )
    return OverlapTable(
        pairs >> 32, pairs & 2**32 - 1, np.bincount(which, lengths).astype(np.int64)
    )


def find_components(frame: Frame, mask: Runs, connectivity: int) -> tuple[Runs, int]:
    """The runs with their component's number as value, and the number of components."""
    found, count = connect(frame, mask, connectivity)
    return mask.with_values(in_array_order(frame, mask, found, count)), count


def connect(frame: Frame, mask: Runs, connectivity: int) -> tuple[Array, int]:
    """Each run's component, from 0 and in no set order, and the number of components."""
    links = [
        mask.meeting(mask.start + (offset - reach), mask.stop + (offset + reach))
        for offset, reach in frame.neighbours(connectivity).items()
        if offset > 0
    ]
    ends = np.concatenate([np.empty((2, 0), np.intp), *links], axis=1)
    return clusters(ends[0], ends[1], len(mask))


def clusters(first: Array, second: Array, nodes: int) -> tuple[Array, int]:
    """Each node's connected part of a graph with the given edges, and the number of parts."""
    # Each round hangs every root on its lowest neighbour. SciPy's routine is no faster on these
    # graphs, and takes longer to import than a scan takes to score.
    root = np.arange(nodes)
    while len(first):
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(above := root[root], root):
            root = above
        first, second = root[first], root[second]
        apart = first != second
        first, second = first[apart], second[apart]
    number = np.cumsum(root == np.arange(nodes))
    return number[root] - 1, int(number[-1]) if nodes else 0


def in_array_order(frame: Frame, mask: Runs, found: Array, count: int) -> Array:
    """Groups of runs (0 to `count` − 1), renumbered from 1 by their first voxel in C order."""
    flipped = frame.flips[frame.order[-1]].step < 0
    position = np.ravel_multi_index(
        frame.indices(mask.stop - 1 if flipped else mask.start), frame.shape
    )
    first = np.full(count, np.iinfo(np.intp).max)
    np.minimum.at(first, found, position)
    return first.argsort().argsort()[found] + 1


def at_most(value: ArrayLike, limit: ArrayLike) -> Array:
    """`value <= limit`, where a header's float32 voxel size cannot tip an exact tie."""
    return np.asarray(value) <= np.asarray(limit) * (1 + 1e-6)
