"""Exact statistics of the distances between surfaces, without measuring every distance.

Each point holds a lower and an upper bound on its distance. Three steps of rising cost tighten
them, each applied only to the points that can still change the answer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import groupby, product
from math import hypot
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import MARGIN_VOXELS, Frame
from bidsgate.metrics.components import at_most

# These steer the effort only; no result depends on them.
_NEAR_ROWS = 4  # voxels across the rows that the first step may search
_ROWS_PER_QUERY = 12  # a k-d tree query costs about as much as searching this many rows
_FEW_POINTS = 200  # fewer are cheaper to look up in the tree
_CELL_BITS = 2  # points in one cell of 4×4×4 voxels share an estimate


class Surface(NamedTuple):
    """Sorted keys, and the area that each stands for if they are not simply counted."""

    keys: Array
    areas: Array | None

    def total(self, values: Array | float = 1.0) -> float:
        weights = np.ones(len(self.keys)) if self.areas is None else self.areas
        return float((weights * values).sum())


class Distances:
    """The distance in mm from each point of a surface to the nearest target in its own layer.

    Both have the same layers, numbered from 0 without a gap.
    """

    def __init__(self, frame: Frame, surface: Surface, targets: Array, spacing_mm: Array) -> None:
        self.frame, self.surface, self.targets, self.spacing_mm = (
            frame,
            surface,
            targets,
            spacing_mm,
        )
        self.keys = surface.keys
        self.layer = self.keys >> frame.layer_shift
        self.low, self.high = np.zeros(len(self.keys)), np.full(len(self.keys), np.inf)

    def total_mm(self) -> float:
        """The sum over the surface."""
        left = self._search_rows(lambda points: points)
        if left.size:
            self._measure(self._tree(left), left)
        return self.surface.total(self.high)

    def total_within(self, tolerance_mm: float) -> float:
        """How much of the surface lies within a distance, inclusive."""

        def undecided(points: Array) -> Array:
            within = at_most(self.high[points], tolerance_mm)
            return points[at_most(self.low[points], tolerance_mm) & ~within]

        left = self._search_rows(undecided)
        if left.size:
            tree = self._tree(left)
            self._estimate(tree, left)
            self._measure(tree, undecided(left))
        return self.surface.total(at_most(self.high, tolerance_mm))

    def percentiles(self, percentile: float, group: Array | None = None) -> Array:
        """For each group of points; by default, for each layer."""
        group = self.layer if group is None else group
        ranks = _Ranks(group, self.surface.areas, percentile / 100)
        left = self._search_rows(ranks.among_the_largest)
        if left.size:
            tree = self._tree(left)
            self._estimate(tree, left)
            # The upper bounds are tight, so measuring those near the answer lifts the floor to it.
            guess, ceiling = ranks.values(self.high)
            left = left[self.low[left] <= ceiling[group[left]]]
            likely = self.high[left] >= 0.93 * guess[group[left]]
            self._measure(tree, left[likely])
            left = left[~likely]
            floor, _ = ranks.values(self.low)
            self._measure(tree, left[self.high[left] > floor[group[left]]])
        return ranks.percentiles(self.high)

    def _search_rows(self, needed: Callable[[Array], Array]) -> Array:
        """Search the nearest rows while that pays; return the needed points that lie farther."""
        far = 1 << 60
        fenced = np.concatenate([[-far], self.targets, [far]])
        along_mm = np.arange(MARGIN_VOXELS + 1) * self.spacing_mm[self.frame.order[-1]]
        along_mm[-1] = np.inf  # a key this far off may belong to another row
        points = np.arange(len(self.keys))
        order = self.frame.order
        rings = _rings(tuple(self.spacing_mm[order]), tuple(self.frame.steps[i] for i in order))
        for across_mm, offsets, searched_mm in rings:
            keys = self.keys[points]
            gap = np.full(len(points), MARGIN_VOXELS)
            for offset in offsets:
                sought = keys + offset
                after = self.targets.searchsorted(sought)
                np.minimum(gap, fenced[1:].take(after) - sought, out=gap)
                np.minimum(gap, sought - fenced.take(after), out=gap)
            high = np.minimum(self.high[points], np.hypot(across_mm, along_mm).take(gap))
            self.high[points], self.low[points] = high, np.minimum(high, searched_mm)
            before, points = len(points), needed(points[high > searched_mm])
            pays = (before - len(points)) * _ROWS_PER_QUERY >= before * len(offsets)
            if len(points) < _FEW_POINTS or not pays:
                break
        return points

    def _positions(self, keys: Array) -> Array:
        """Millimetres; a last coordinate keeps any layers farther apart than any two points."""
        columns = list(map(np.multiply, self.frame.indices(keys), self.spacing_mm))
        if self.layer[-1]:
            apart_mm = 2 * np.linalg.norm(self.spacing_mm * (np.array(self.frame.shape) + 1))
            columns.append((keys >> self.frame.layer_shift) * apart_mm)
        return np.column_stack(columns)

    def _tree(self, points: Array) -> Any:
        """A k-d tree of the targets in the points' layers."""
        wanted = np.zeros(self.layer[-1] + 1, bool)
        wanted[self.layer[points]] = True
        targets = self.targets[wanted[self.targets >> self.frame.layer_shift]]
        return kd_tree(self._positions(targets))

    def _estimate(self, tree: Any, points: Array) -> None:
        """Measure one point of each cell, and bound its fellows by the triangle inequality."""
        within = sum((1 << _CELL_BITS) - 1 << shift for shift in self.frame.shifts)
        cells, cell = np.unique(self.keys[points] | within, return_inverse=True)
        chosen = np.empty(len(cells), np.intp)
        chosen[cell] = np.arange(len(points))
        positions = self._positions(self.keys[points])
        measured_mm, nearest = tree.query(positions[chosen])
        high = lengths(positions - tree.data[nearest].take(cell, axis=0))
        low = measured_mm[cell] - lengths(positions - positions[chosen].take(cell, axis=0))
        self.high[points] = np.minimum(self.high[points], high)
        self.low[points] = np.maximum(self.low[points], low)

    def _measure(self, tree: Any, points: Array) -> None:
        points = points[self.low[points] < self.high[points]]
        self.low[points] = self.high[points] = tree.query(self._positions(self.keys[points]))[0]


@lru_cache(maxsize=32)
def _rings(
    sizes_mm: tuple[float, ...], steps: tuple[int, ...]
) -> list[tuple[float, list[int], float]]:
    """Rows by distance: the distance, their offsets, and the radius that is then covered.

    The rows run along the last axis.
    """
    *across_sizes_mm, along_mm = sizes_mm
    limit_mm = min([*((_NEAR_ROWS + 1) * s for s in across_sizes_mm), MARGIN_VOXELS * along_mm])
    rows = sorted(
        (hypot(*map(mul, moves, across_sizes_mm)), sum(map(mul, moves, steps)))
        for moves in product(range(-_NEAR_ROWS, _NEAR_ROWS + 1), repeat=len(across_sizes_mm))
    )
    rings = [
        (across_mm, [offset for _, offset in ring])
        for across_mm, ring in groupby(rows, key=lambda row: row[0])
        if across_mm < limit_mm
    ]
    covered_mm = [*(across_mm for across_mm, _ in rings[1:]), limit_mm]
    return [(*ring, radius_mm) for ring, radius_mm in zip(rings, covered_mm, strict=True)]


def kd_tree(points: Array) -> Any:
    from scipy.spatial import cKDTree

    # A quick build matters more than balance. Loose boxes would make far lookups slow.
    return cKDTree(points, leafsize=32, balanced_tree=False, compact_nodes=True)


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def ranks_of(totals: Array, share: float, counted: bool) -> tuple[Array, Array, Array]:
    """The two cumulative weights between which a percentile lies, and how far along it is.

    Points that are counted interpolate linearly. Of points with areas, the first whose cumulative
    share reaches the percentile is taken.
    """
    if counted:
        fraction, rank = np.modf(share * (totals - 1))
        below = rank.astype(np.int64) + 1
        return below, below + (fraction > 0), fraction
    rank = np.ceil(share * totals * (1 - 1e-12)).astype(np.int64).clip(1)
    return rank, rank, np.zeros(len(totals))


class _Ranks:
    """The two order statistics of each group between which a percentile lies."""

    def __init__(self, group: Array, areas: Array | None, share: float) -> None:
        self.group, self.counted = group, areas is None
        if areas is None:
            self.weights = np.ones(len(group), np.int64)
        else:  # whole numbers add up alike in any order
            self.weights = np.rint(areas * (2**32 / areas.max())).astype(np.int64)
        totals = np.zeros(group.max() + 1, np.int64)
        np.add.at(totals, group, self.weights)
        below, above, self.fraction = ranks_of(totals, share, self.counted)
        self.spare = totals - above
        self.targets = np.cumsum(totals) - totals + np.array([below, above])

    def among_the_largest(self, points: Array) -> Array:
        """Of points that exceed all others of their group, those in groups where they matter."""
        group = self.group[points]
        weight = np.bincount(group, self.weights[points], len(self.spare))
        return points[(weight > self.spare)[group]]

    def percentiles(self, distances: Array) -> Array:
        below, above = self.values(distances)
        return below + self.fraction * (above - below)

    def values(self, distances: Array) -> Array:
        """The lower statistic of each group, and the upper."""
        if self.counted and len(self.spare) == 1:
            return np.sort(distances)[self.targets - 1]
        bounded = np.minimum(distances, distances[np.isfinite(distances)].max(initial=0) + 1)
        order = np.argsort(bounded + self.group * (bounded.max() + 1))
        return distances[order[np.cumsum(self.weights[order]).searchsorted(self.targets)]]
