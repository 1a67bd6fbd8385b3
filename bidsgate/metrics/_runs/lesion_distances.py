"""The HD95 of each found lesion from the union of its matches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Runs, ranges
from bidsgate.metrics._runs.surface_octree import Cloud, Octree, percentile_mm
from bidsgate.metrics.matching import Lesions, Rule, Side
from bidsgate.metrics.surface import hausdorff_by_layer, is_pooled, surface_of

# These steer the effort and the memory only; no result depends on them.
_BATCH_RUNS = 2**16
_SPRAWLING_RUNS = 1000
_SPRAWLING_MATCHES = 3


def hd95_by_lesion(
    lesions: Lesions, true: Array, predicted: Array, spacing_mm: Array, rule: Rule
) -> Array:
    """In mm, for each reference lesion in the matches, which are sorted by it."""
    measurer = _Measurer(lesions, spacing_mm, rule)
    # A prediction that covers the brain matches every lesion; its surface is then taken only once.
    sprawling = (measurer.theirs.counts >= _SPRAWLING_RUNS) & (
        lesions.predicted.tally(predicted) >= _SPRAWLING_MATCHES
    )
    swamped = lesions.reference.tally(true, sprawling[predicted]) > 0
    if rule.convention == "surfel" and rule.connectivity < 3:
        # Pieces that touch at an edge or a corner share surfels, so they cannot be taken apart.
        swamped &= lesions.reference.tally(true) == 1
    found, apart = np.unique(true), swamped[true]
    result = np.empty(len(found))
    result[swamped[found]] = list(measurer.one_by_one(true[apart], predicted[apart], sprawling))
    result[~swamped[found]] = list(measurer.in_layers(true[~apart], predicted[~apart]))
    return result


def masks_by_lesion(lesions: Lesions, true: Array, predicted: Array) -> Iterator[list[Runs]]:
    """For each reference lesion in the matches: the union of its predictions, and itself."""
    own, theirs = _RunsByLesion(lesions.reference), _RunsByLesion(lesions.predicted)
    for lesion in np.unique(true):
        sides = (theirs, predicted[true == lesion]), (own, np.array([lesion]))
        yield [side.layered(each, np.zeros(len(each), int), lesions.frame) for side, each in sides]


class _Measurer:
    def __init__(self, lesions: Lesions, spacing_mm: Array, rule: Rule) -> None:
        self.frame, self.spacing_mm, self.rule = lesions.frame, spacing_mm, rule
        self.own, self.theirs = _RunsByLesion(lesions.reference), _RunsByLesion(lesions.predicted)
        self.pooled = is_pooled(rule.convention)

    def in_layers(self, true: Array, predicted: Array) -> Iterator[float]:
        """Many lesions in one pass: each, and the union of its matches, get a layer."""
        frame, own, theirs = self.frame, self.own, self.theirs
        found, rank = np.unique(true, return_inverse=True)
        runs = own.counts[found] + np.bincount(rank, theirs.counts[predicted], len(found))
        batch = np.cumsum(runs) // _BATCH_RUNS + np.arange(len(found)) // (frame.max_layers // 2)
        firsts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
        for first, last in pairwise([*firsts, len(found)]):
            pairs = slice(*rank.searchsorted([first, last]))
            masks = (
                own.layered(found[first:last], np.arange(last - first), frame),
                theirs.layered(predicted[pairs], rank[pairs] - first, frame),
            )
            yield from hausdorff_by_layer(frame, masks, self.spacing_mm, 95, self.rule.convention)

    def one_by_one(self, true: Array, predicted: Array, sprawling: Array) -> Iterator[float]:
        def cloud(side: _RunsByLesion, lesions: Array) -> Cloud:
            runs = side.layered(lesions, np.zeros(len(lesions), int), self.frame)
            surface = surface_of(self.frame, runs, self.spacing_mm, self.rule.convention)
            return Cloud(self.frame, surface, self.spacing_mm)

        @cache
        def octree(piece: int) -> Octree:
            return Octree(cloud(self.theirs, np.array([piece])))

        for lesion in np.unique(true).tolist():
            pieces = predicted[slice(*true.searchsorted([lesion, lesion + 1]))]
            large, small = pieces[sprawling[pieces]], pieces[~sprawling[pieces]]
            own, huge = cloud(self.own, np.array([lesion])), list(map(octree, large.tolist()))
            rest = cloud(self.theirs, small) if small.size else None
            yield percentile_mm(own, huge, rest, 95, self.pooled)


class _RunsByLesion:
    def __init__(self, side: Side) -> None:
        self.runs = side.runs[side.runs.value.argsort()]
        self.counts = side.tally(side.runs.value)
        self.firsts = np.cumsum(self.counts) - self.counts

    def layered(self, lesions: Array, layers: Array, frame: Frame) -> Runs:
        """The runs of the lesions, each moved to its layer."""
        counts = self.counts[lesions]
        chosen = self.runs[ranges(self.firsts[lesions], counts)]
        moved = chosen.shifted(np.repeat(layers << frame.layer_shift, counts))
        return Runs(np.sort(moved.start), np.sort(moved.stop), np.ones(len(moved), np.uint8))
