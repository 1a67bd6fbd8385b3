"""The distances between many small surfaces and a few huge ones, without visiting every point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.distances import Surface, kd_tree, lengths, ranks_of
from bidsgate.metrics._runs.rle import Frame, ranges

_DEPTH = 4  # the largest cells are 2⁴ voxels wide
_SLACK_MM = 1e-6  # so that rounding never rules out the cell that holds the answer
_PER_VOXEL_FACE = 2**32  # areas become whole numbers, which add up alike in any order


class _Cells(NamedTuple):
    """One level of an octree. Those of the last level are the points themselves."""

    centres_mm: Array
    radii_mm: Array
    weights: Array


class Cloud:
    """A surface as points, with a tree for looking up distances to it."""

    def __init__(self, frame: Frame, surface: Surface, spacing_mm: Array) -> None:
        self.voxels = np.column_stack(frame.indices(surface.keys))
        self.points_mm = self.voxels * spacing_mm
        self.counted = surface.areas is None
        self.weights = np.ones(len(surface.keys), np.int64)
        if surface.areas is not None:
            scale = _PER_VOXEL_FACE * spacing_mm.min() / spacing_mm.prod()
            self.weights = np.rint(surface.areas * scale).astype(np.int64)
        self.tree = kd_tree(self.points_mm)


class Octree:
    """A huge surface in nested cells. A cell's centre and radius bound its points' distances."""

    def __init__(self, cloud: Cloud) -> None:
        self.tree = cloud.tree
        voxels = (cloud.voxels - cloud.voxels.min(axis=0)).T
        code = np.ravel_multi_index(tuple(voxels >> _DEPTH), (voxels.max(axis=1) >> _DEPTH) + 1)
        for bit in reversed(range(_DEPTH)):
            for along in voxels:
                code = code << 1 | along >> bit & 1
        order = code.argsort()
        code, weights = code[order], cloud.weights[order]
        low = high = cloud.points_mm[order]
        self.levels = [_Cells(low, np.zeros(len(low)), weights)]
        self._children: list[Array] = []
        for _ in range(_DEPTH):
            code = code >> len(voxels)
            firsts = np.flatnonzero(np.diff(code, prepend=-1))
            self._children.insert(0, np.append(firsts, len(code)))
            code, weights = code[firsts], np.add.reduceat(weights, firsts)
            low, high = np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)
            radii_mm = lengths(high - low) / 2 + _SLACK_MM
            self.levels.insert(0, _Cells((low + high) / 2, radii_mm, weights))

    def children(self, depth: int, cells: Array) -> Array:
        firsts = self._children[depth]
        return ranges(firsts[cells], firsts[cells + 1] - firsts[cells])


def percentile_mm(
    own: Cloud, huge: Sequence[Octree], rest: Cloud | None, percentile: float, pooled: bool
) -> float:
    """As `hausdorff`, between a small surface and one that is in several parts."""
    trees = [part.tree for part in (*huge, rest) if part]
    inward = [(own.tree.query(rest.points_mm)[0], rest.weights)] if rest else []
    share = percentile / 100

    def outward_mm(points_mm: Array) -> Array:
        return np.min([tree.query(points_mm)[0] for tree in trees], axis=0)

    if pooled:
        outward = outward_mm(own.points_mm), own.weights
        return _select(own.tree, huge, [outward, *inward], share, own.counted)
    back = _select(own.tree, huge, inward, share, own.counted)
    centre_mm = own.points_mm.mean(axis=0, keepdims=True)
    if outward_mm(centre_mm)[0] + lengths(own.points_mm - centre_mm).max() <= back:
        return back  # by the triangle inequality, the way there is no longer
    return max(
        back, _select(own.tree, [], [(outward_mm(own.points_mm), own.weights)], share, own.counted)
    )


def _select(
    tree: Any,
    huge: Sequence[Octree],
    known: Sequence[tuple[Array, Array]],
    share: float,
    counted: bool,
) -> float:
    """A percentile of some known distances and weights, with those from octrees to a tree.

    At each level, only the cells that may hold the answer are opened: an ever thinner shell.
    """
    total = sum(w.sum() for _, w in known) + sum(each.levels[0].weights.sum() for each in huge)
    *ranks, fraction = (each.item() for each in ranks_of(np.array([total]), share, counted))
    opened = [np.arange(len(each.levels[0].weights)) for each in huge]
    nearer = 0  # the weight of the cells that were left shut because they lie below the answer
    for depth in range(_DEPTH + 1 if huge else 1):
        parts = []
        for each, cells in zip(huge, opened, strict=True):
            centres_mm, radii_mm, weights = (column[cells] for column in each.levels[depth])
            distances_mm = tree.query(centres_mm)[0]
            parts.append((distances_mm - radii_mm, distances_mm + radii_mm, weights))
        columns = zip(*parts, *((mm, mm, weights) for mm, weights in known), strict=True)
        lows, highs, all_weights = map(np.concatenate, columns)
        floor = _at_rank(lows, all_weights, ranks[0] - nearer)
        ceiling = _at_rank(highs, all_weights, ranks[1] - nearer)
        for place, (low, high, weights) in enumerate(parts if depth < _DEPTH else ()):
            nearer += weights[high < floor].sum()
            undecided = opened[place][(high >= floor) & (low <= ceiling)]
            opened[place] = huge[place].children(depth, undecided)
    return floor + fraction * (ceiling - floor)


def _at_rank(values: Array, weights: Array, rank: int) -> float:
    order = values.argsort()
    return float(values[order[np.cumsum(weights[order]).searchsorted(rank)]])
