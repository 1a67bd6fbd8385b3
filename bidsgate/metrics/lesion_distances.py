"""The HD95 of many lesions at once: each lesion and its matches get a pair of layers."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics.matching import Lesions, Side
from bidsgate.metrics.runs import Frame, Runs, ranges
from bidsgate.metrics.surface import is_pooled, surface_distances

# One prediction may match every lesion, and is then measured against each: this bounds the memory.
_BATCH_RUNS = 2**16


def hd95_by_lesion(
    lesions: Lesions, true: Array, predicted: Array, spacing_mm: Array, convention: str
) -> Array:
    """For each reference lesion in the sorted matches, its HD95 from their union, in mm."""
    frame = lesions.frame
    found, rank = np.unique(true, return_inverse=True)
    own, theirs = _RunsByLesion(lesions.reference), _RunsByLesion(lesions.predicted)
    cost = np.cumsum(own.counts[found] + np.bincount(rank, theirs.counts[predicted], len(found)))
    batch = cost // _BATCH_RUNS + np.arange(len(found)) // (frame.max_layers // 2)
    results = [np.empty(0)]
    for first, last in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)).tolist(), len(found)]):
        pairs = slice(*rank.searchsorted([first, last]))
        layers = Runs.chain(
            [
                own.layered(found[first:last], 2 * np.arange(last - first), frame),
                theirs.layered(predicted[pairs], 2 * (rank[pairs] - first) + 1, frame),
            ]
        )
        layers = Runs(np.sort(layers.start), np.sort(layers.stop), layers.value)
        distances = surface_distances(frame, layers, spacing_mm, convention)
        results.append(distances.percentiles(95, is_pooled(convention)))
    return np.concatenate(results)


class _RunsByLesion:
    def __init__(self, side: Side) -> None:
        self.runs = side.runs[side.runs.value.argsort()]
        self.counts = side.tally(side.runs.value)
        self.firsts = np.cumsum(self.counts) - self.counts

    def layered(self, lesions: Array, layers: Array, frame: Frame) -> Runs:
        """The runs of the lesions, each moved to its layer; they are not yet sorted."""
        counts = self.counts[lesions]
        chosen = self.runs[ranges(self.firsts[lesions], counts)]
        return chosen.shifted(np.repeat(layers << frame.layer_shift, counts))
