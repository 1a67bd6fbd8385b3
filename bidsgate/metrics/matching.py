"""Which predicted lesions stand for which reference lesions. Only pairs that meet are stored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from bidsgate.errors import UsageError
from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import MARGIN_VOXELS, Frame, Runs, union
from bidsgate.metrics.components import (
    OverlapTable,
    at_most,
    clusters,
    connect,
    in_array_order,
    tabulate,
)
from bidsgate.metrics.surface import check_convention
from bidsgate.parallel import map_pair

MAX_DILATION = MARGIN_VOXELS // 2
_DENSE_CELLS = 2**22  # the largest assignment problem that is solved as a full matrix
_UNMATCHED_COST = 1 + 1e-6  # of two assignments with one total score, the fuller wins


@dataclass(frozen=True)
class Rule:
    """How lesions are found, matched and scored; `lesionwise` describes each field."""

    matching: str
    connectivity: int
    score: str = "iou"
    threshold: float = 0.5
    strict: bool = False
    dilation: int = 0
    dilation_connectivity: int | None = None
    min_target_volume: float = 0.0
    missed_distance: float = inf
    convention: str = "directed"

    def __post_init__(self) -> None:
        check_convention(self.convention)
        for name, valid, remedy in (
            ("matching", self.matching in MATCHERS, f"one of {', '.join(MATCHERS)}"),
            ("score", self.score in ("iou", "dice"), "iou or dice"),
            ("threshold", 0 <= self.threshold <= 1, "0 to 1"),
            ("dilation", self.dilation in range(MAX_DILATION + 1), f"0 to {MAX_DILATION} steps"),
            ("dilation", not self.dilation or self.matching == "overlap", "it with overlap only"),
            ("min_target_volume", 0 <= self.min_target_volume < inf, "0 mm³ or more"),
            ("missed_distance", self.missed_distance >= 0, "0 mm or more"),
        ):
            if not valid:
                raise UsageError(f"{name} is {getattr(self, name)!r}; give {remedy}")

    def scores(self, shared: Array, total: Array) -> Array:
        """IoU or Dice, from the voxels in common and the sum of the two sizes."""
        return 2 * shared / total if self.score == "dice" else shared / (total - shared)

    def qualifies(self, scores: Array) -> Array:
        return scores > self.threshold if self.strict else scores >= self.threshold

    def __str__(self) -> str:
        words = [f"{(6, 18, 26)[self.connectivity - 1]}-connected", f"{self.matching} matching"]
        if self.matching not in ("overlap", "msseg"):
            name = {"iou": "IoU", "dice": "Dice"}[self.score]
            words[-1] += f" at {name} {'>' if self.strict else '≥'} {self.threshold:g}"
        if self.dilation:
            words.append(f"reference dilated by {self.dilation}")
        if self.min_target_volume:
            words.append(f"lesions of up to {self.min_target_volume:g} mm³ ignored")
        return ", ".join(words)


@dataclass(frozen=True, eq=False)
class Side:
    """The lesions of one mask. Arrays by lesion have an unused entry 0."""

    runs: Runs
    count: int

    @cached_property
    def voxels(self) -> Array:
        return self.runs.sizes(self.count + 1)

    def tally(self, lesion: Array, weights: Array | None = None) -> Array:
        """For each lesion, how often it is named, or the sum of its weights."""
        return np.bincount(lesion, weights, self.count + 1)


@dataclass(frozen=True, eq=False)
class Lesions:
    """Both masks' lesions, and the pairs (reference `first`, predicted `second`) that meet.

    After dilation, a pair may meet and share no voxel.
    """

    frame: Frame
    voxel_mm3: float
    predicted: Side
    reference: Side
    pairs: OverlapTable

    @classmethod
    def find(cls, frame: Frame, masks: list[Runs], voxel_mm3: float, rule: Rule) -> Lesions:
        if rule.matching == "msseg":
            masks = [_without_small(frame, mask, voxel_mm3, rule) for mask in masks]

        def lesions_in(side: tuple[Runs, int]) -> tuple[Side, Runs]:
            return group(frame, *side, rule)

        sides = (masks[0], 0), (masks[1], rule.dilation)
        (predicted, _), (reference, grown) = map_pair(lesions_in, sides, sum(map(len, masks)))
        return cls.pair(frame, voxel_mm3, predicted, reference, grown if rule.dilation else None)

    @classmethod
    def pair(
        cls, frame: Frame, voxel_mm3: float, predicted: Side, reference: Side, grown: Runs | None
    ) -> Lesions:
        """`grown` are the dilated reference lesions, if a prediction need only meet those."""
        pairs = tabulate(reference.runs, predicted.runs)
        if grown is not None:
            near = tabulate(grown, predicted.runs)
            where = (near.first << 32 | near.second).searchsorted(pairs.first << 32 | pairs.second)
            voxels = np.zeros_like(near.voxels)
            voxels[where] = pairs.voxels
            pairs = near._replace(voxels=voxels)
        return cls(frame, voxel_mm3, predicted, reference, pairs)

    def scores(self, rule: Rule) -> Array:
        true, predicted, shared = self.pairs
        return rule.scores(shared, self.reference.voxels[true] + self.predicted.voxels[predicted])


def group(frame: Frame, mask: Runs, dilation: int, rule: Rule) -> tuple[Side, Runs]:
    """The lesions, joined where their dilations meet; and the dilations, numbered alike."""
    grown = mask
    rows = frame.neighbours(rule.dilation_connectivity or rule.connectivity).items()
    for _ in range(dilation):
        grown = union((grown.start + (o - reach), grown.stop + (o + reach)) for o, reach in rows)
    found, count = connect(frame, grown, rule.connectivity)
    own = found[grown.stop.searchsorted(mask.start, "right")] if dilation else found
    lesions = mask.with_values(in_array_order(frame, mask, own, count))
    number = np.empty(count, np.intp)
    number[own] = lesions.value
    return Side(lesions, count), grown.with_values(number[found])


def _without_small(frame: Frame, mask: Runs, voxel_mm3: float, rule: Rule) -> Runs:
    found, _ = connect(frame, mask, rule.connectivity)
    return mask[
        ~at_most(np.bincount(found, mask.lengths) * voxel_mm3, rule.min_target_volume)[found]
    ]


def _greedy(lesions: Lesions, rule: Rule) -> Array:
    scores = lesions.scores(rule)
    order = np.lexsort((lesions.pairs.first, lesions.pairs.second, -scores))
    columns = (order, *(c[order] for c in (*lesions.pairs, scores, rule.qualifies(scores))))
    true_voxels, predicted_voxels = lesions.reference.voxels, lesions.predicted.voxels
    matched = np.zeros(len(scores), bool)
    taken: set[int] = set()
    unions: dict[int, tuple[int, int, float]] = {}  # shared voxels, summed sizes and their score
    for pair, true, predicted, shared, score, qualifies in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        if predicted in taken:
            continue
        if true not in unions:
            if not qualifies:
                continue
            total = true_voxels[true] + predicted_voxels[predicted]
        elif rule.matching == "merge":
            had, total, best = unions[true]
            shared, total = had + shared, total + predicted_voxels[predicted]
            score = rule.scores(shared, total)
            if score <= best:
                continue
        else:
            continue
        unions[true] = shared, total, score
        taken.add(predicted)
        matched[pair] = True
    return matched


def _hungarian(lesions: Lesions, rule: Rule) -> Array:
    scores = lesions.scores(rule)
    matched = rule.qualifies(scores)
    candidates = np.flatnonzero(matched)
    true, predicted = (side[candidates] - 1 for side in lesions.pairs[:2])
    costs, shape = 1 - scores[candidates], (lesions.reference.count, lesions.predicted.count)
    cluster = clusters(true, predicted + shape[0], sum(shape))[0][true]
    rivals = np.flatnonzero(np.bincount(cluster)[cluster] > 1)
    if not rivals.size:
        return matched
    if shape[0] * shape[1] <= _DENSE_CELLS:
        # SciPy settles ties by the whole matrix, so this agrees with other tools on ties too.
        matched[candidates] = _assign(true, predicted, costs, shape)
        return matched
    # Pairs compete only through shared lesions, so each cluster is a problem of its own.
    rivals = rivals[cluster[rivals].argsort(kind="stable")]
    for own in np.split(rivals, np.flatnonzero(np.diff(cluster[rivals])) + 1):
        row, column = (np.unique(side).searchsorted(side) for side in (true[own], predicted[own]))
        size = row.max() + 1, column.max() + 1
        matched[candidates[own]] = _assign(row, column, costs[own], size)
    return matched


def _assign(row: Array, column: Array, costs: Array, shape: tuple[int, int]) -> Array:
    """Which pairs belong to the cheapest one-to-one assignment."""
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if shape[0] * shape[1] <= _DENSE_CELLS:
        matrix = np.full(shape, _UNMATCHED_COST)
        matrix[row, column] = costs
        rows, columns = linear_sum_assignment(matrix)
    else:  # each row gets a spare column, for no match; costs rise by 1, since 0 means no edge
        edges = coo_array((costs + 1, (row, column)), shape=shape)
        spare = eye_array(shape[0]) * (_UNMATCHED_COST + 1)
        rows, columns = min_weight_full_bipartite_matching(hstack([edges, spare], format="csr"))
    partner = np.full(shape[0], -1)
    partner[rows] = columns
    return partner[row] == column


def _overlap(lesions: Lesions, _: Rule) -> Array:
    return np.ones(len(lesions.pairs.first), bool)


def _msseg(lesions: Lesions, _: Rule) -> Array:
    return msseg_detected(lesions.pairs, lesions.reference, lesions.predicted)[lesions.pairs.first]


def msseg_detected(pairs: OverlapTable, own: Side, other: Side) -> Array:
    """Which lesions of one side (`pairs.first`) the other side detects, by MSSEG's rule."""
    outside = 1 - other.tally(pairs.second, pairs.voxels) / other.voxels.clip(1)
    return outlined(pairs, own.voxels, outside)


def outlined(pairs: OverlapTable, voxels: Array, outside: Array) -> Array:
    """Which lesions are covered by over 10 %, mainly by pieces that lie at most 70 % outside.

    `voxels` is indexed by `pairs.first`, and `outside`, a share, by `pairs.second`. The main pieces
    are the largest overlaps that supply 65 % of the cover; of equal overlaps, the tighter piece
    counts first, so that numbering decides nothing.
    """
    order = np.lexsort((outside[pairs.second], -pairs.voxels, pairs.first))
    lesion, piece, shared = (column[order] for column in pairs)
    cover = np.bincount(lesion, shared, len(voxels))
    supplied = np.cumsum(shared) - shared - (np.cumsum(cover) - cover)[lesion]
    spills = (100 * supplied < 65 * cover[lesion]) & (outside[piece] > 0.7 + 1e-12)
    return (10 * cover > voxels) & (np.bincount(lesion, spills, len(voxels)) == 0)


# Each says which of `Lesions.pairs` are matches.
MATCHERS: dict[str, Callable[[Lesions, Rule], Array]] = {
    "greedy": _greedy,
    "hungarian": _hungarian,
    "merge": _greedy,
    "overlap": _overlap,
    "msseg": _msseg,
}
