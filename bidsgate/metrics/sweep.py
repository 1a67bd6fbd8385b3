"""Dice and MSSEG's lesion F1 of a graded map, at many thresholds and smallest sizes.

The map is read once, and its pieces are found once for each threshold. A smallest size then only
chooses among them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Runs, read_masks
from bidsgate.metrics.components import OverlapTable, at_most, connect, tabulate
from bidsgate.metrics.matching import Lesions, Side
from bidsgate.metrics.measures import TWO_SIDED_F1, Region
from bidsgate.metrics.protocols import PROTOCOLS

_RULE = PROTOCOLS["msseg"].rule


def is_rim(voxels: Array, on_truth: Array, unjudged_voxels: Array) -> Array:
    """Which pieces of marks only stick out of the unjudged zone, and are no lesions of their own.

    For each piece outside the zone: its size, whether it touches the truth, and how much of the
    same mark lies within the zone.
    """
    return ~on_truth & (voxels <= 3 * unjudged_voxels)


def sweep(
    values: Array,
    truth: Array,
    unjudged: Array,
    spacing_mm: Array,
    thresholds: Sequence[float],
    sizes_mm3: Sequence[float],
) -> tuple[Array, Array]:
    """Dice and lesion F1, with a row for each threshold and a column for each smallest size.

    The thresholds are above 0, and rise. Marks in the `unjudged` zone are not scored, but they
    count towards a piece's size. Lesion F1 is NaN if the truth has no lesion that MSSEG counts.
    """
    lowest = values >= thresholds[0]
    frame, (candidates, true) = read_masks(lowest, truth)
    target = _Target.of(frame, true, spacing_mm)
    keys = candidates.keys()
    where = tuple(frame.indices(keys))
    levels, is_judged = values[where], ~unjudged[where]

    dice, lesion_f1 = np.empty((2, len(thresholds), len(sizes_mm3)))
    for row, threshold in enumerate(thresholds):
        marked = levels >= threshold
        keys, levels, is_judged = keys[marked], levels[marked], is_judged[marked]
        pieces = _Pieces.of(_runs_of(keys), _runs_of(keys[is_judged]), target)
        for column, size_mm3 in enumerate(sizes_mm3):
            kept = at_most(size_mm3, pieces.whole_mm3)
            dice[row, column] = pieces.dice(kept)
            lesion_f1[row, column] = pieces.lesion_f1(kept)
    return dice, lesion_f1


@dataclass(frozen=True)
class _Target:
    """The truth: all of it, and the lesions that are large enough to count."""

    frame: Frame
    spacing_mm: Array
    voxel_mm3: float
    mask: Runs
    lesions: Side

    @classmethod
    def of(cls, frame: Frame, mask: Runs, spacing_mm: Array) -> _Target:
        voxel_mm3 = float(spacing_mm.prod())
        lesions = Lesions.find(frame, [mask[:0], mask], voxel_mm3, _RULE).reference
        return cls(frame, spacing_mm, voxel_mm3, mask, lesions)


@dataclass(frozen=True)
class _Pieces:
    """The marks outside the unjudged zone at one threshold. Arrays have an entry for each piece."""

    target: _Target
    side: Side
    pairs: OverlapTable
    """Which true lesions meet which pieces."""
    true_voxels: Array
    whole_mm3: Array
    """Of the mark that a piece is part of, which may run through the zone."""
    is_lesion: Array

    @classmethod
    def of(cls, marks: Runs, judged: Runs, target: _Target) -> _Pieces:
        mark_of_run, mark_count = connect(target.frame, marks, _RULE.connectivity)
        piece_of_run, count = connect(target.frame, judged, _RULE.connectivity)
        side = Side(judged.with_values(piece_of_run + 1), count)

        # Pieces are numbered from 1. Entry 0 belongs to a further mark, which is empty.
        mark = np.full(count + 1, mark_count)
        mark[side.runs.value] = mark_of_run[marks.stop.searchsorted(judged.start, "right")]
        whole = np.bincount(mark_of_run, marks.lengths, mark_count + 1)
        unjudged = whole - np.bincount(mark, side.voxels, mark_count + 1)

        _, piece, shared = target.mask.shared(side.runs)
        true_voxels = side.tally(piece, shared)
        is_speck = at_most(side.voxels * target.voxel_mm3, _RULE.min_target_volume)
        is_lesion = ~is_speck & ~is_rim(side.voxels, true_voxels > 0, unjudged[mark])
        pairs = tabulate(target.lesions.runs, side.runs)
        return cls(target, side, pairs, true_voxels, whole[mark] * target.voxel_mm3, is_lesion)

    def dice(self, kept: Array) -> float:
        total = self.side.voxels[kept].sum() + self.target.mask.voxels
        return float(2 * self.true_voxels[kept].sum() / total)

    def lesion_f1(self, kept: Array) -> float:
        target, counted = self.target, kept & self.is_lesion
        side = Side(self.side.runs[counted[self.side.runs.value]], self.side.count)
        pairs = OverlapTable(*(column[counted[self.pairs.second]] for column in self.pairs))
        lesions = Lesions(target.frame, target.voxel_mm3, side, target.lesions, pairs)
        masks = [side.runs, target.mask]
        region = Region(target.frame, masks, target.spacing_mm, _RULE, (), lesions)
        value = TWO_SIDED_F1.compute(region)
        return np.nan if value is None else value


def _runs_of(keys: Array) -> Runs:
    """Sorted keys of single voxels, joined into runs."""
    return Runs(keys, keys + 1, keys).joined()
