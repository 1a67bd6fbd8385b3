"""Lesion-wise scores, and the table of lesions behind them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.lesion_distances import hd95_by_lesion, masks_by_lesion
from bidsgate.metrics._runs.rle import Frame, Mask, Runs, read_masks
from bidsgate.metrics.components import OverlapTable, at_most
from bidsgate.metrics.matching import MATCHERS, Lesions, Rule, Side, msseg_detected
from bidsgate.metrics.overlap import share
from bidsgate.metrics.surface import Convention, two_way_nsd


class LesionRow(NamedTuple):
    """One lesion of either mask. `lesion` is its number there, and `centre` is in voxel indices.

    `outcome` is `tp`, `fn` or `ignored` on the reference side, and `matched`, `fp` or `ignored` on
    the predicted side. `partners` are the lesions of the other side that it meets, matched or not.
    `split` and `merged` say that it has several partners or shares one: a split reference lesion
    meets several predictions, and merged ones meet the same prediction.
    """

    side: str
    lesion: int
    outcome: str
    volume_mm3: float
    centre: tuple[float, ...]
    partners: tuple[int, ...]
    matches: tuple[int, ...]
    split: bool
    merged: bool
    dice: float | None
    iou: float | None
    hd95_mm: float | None


@dataclass(frozen=True, eq=False)
class LesionScores:
    """The result of `lesionwise`, which defines the attributes. Each is computed when asked for."""

    lesions: Lesions
    rule: Rule
    spacing_mm: Array

    @classmethod
    def of(cls, frame: Frame, masks: list[Runs], spacing_mm: Array, rule: Rule) -> LesionScores:
        return cls(Lesions.find(frame, masks, float(spacing_mm.prod()), rule), rule, spacing_mm)

    @cached_property
    def _matches(self) -> OverlapTable:
        matched = MATCHERS[self.rule.matching](self.lesions, self.rule)
        return OverlapTable(*(column[matched] for column in self.lesions.pairs))

    @cached_property
    def _kept(self) -> Array:
        volumes_mm3 = self.lesions.reference.voxels * self.lesions.voxel_mm3
        return ~at_most(volumes_mm3, self.rule.min_target_volume)

    @cached_property
    def _found(self) -> Array:
        return self._kept & (self.lesions.reference.tally(self._matches.first) > 0)

    @cached_property
    def _right(self) -> Array:
        """The predictions that stand for a kept lesion."""
        lesions, (true, predicted, _) = self.lesions, self._matches
        if self.rule.matching == "msseg":
            swapped = OverlapTable(lesions.pairs.second, lesions.pairs.first, lesions.pairs.voxels)
            return msseg_detected(swapped, lesions.predicted, lesions.reference)
        return lesions.predicted.tally(predicted[self._kept[true]]) > 0

    @cached_property
    def _false(self) -> Array:
        true, predicted, _ = self._matches
        excused = self.lesions.predicted.tally(predicted[~self._kept[true]]) > 0
        return ~self._right & ~excused & (self.lesions.predicted.voxels > 0)

    @cached_property
    def _dice(self) -> Array:
        """Of each found lesion, against the union of its matches."""
        reference, (true, predicted, shared) = self.lesions.reference, self._matches
        total = reference.voxels + reference.tally(true, self.lesions.predicted.voxels[predicted])
        return 2 * reference.tally(true, shared)[self._found] / total[self._found]

    @property
    def _iou(self) -> Array:
        return self._dice / (2 - self._dice)

    @cached_property
    def _found_pairs(self) -> tuple[Array, Array]:
        """The reference lesion and the prediction of each match of a found lesion."""
        true, predicted, _ = self._matches
        return true[self._found[true]], predicted[self._found[true]]

    @cached_property
    def _hd95_mm(self) -> Array:
        return hd95_by_lesion(self.lesions, *self._found_pairs, self.spacing_mm, self.rule)

    @property
    def tp(self) -> int:
        return int(self._found.sum())

    @property
    def fn(self) -> int:
        return int(self._kept.sum()) - self.tp

    @property
    def fp(self) -> int:
        return int(self._false.sum())

    @property
    def matched_predictions(self) -> int:
        return int(self._right.sum())

    @property
    def fp_volume_mm3(self) -> float:
        return float(self.lesions.predicted.voxels[self._false].sum() * self.lesions.voxel_mm3)

    @property
    def splits(self) -> int:
        return int((self.lesions.reference.tally(self.lesions.pairs.first) > 1).sum())

    @property
    def merges(self) -> int:
        return int((self.lesions.predicted.tally(self.lesions.pairs.second) > 1).sum())

    @property
    def precision(self) -> float | None:
        return share(self.tp, self.tp + self.fp)

    @property
    def prediction_precision(self) -> float | None:
        return share(self.matched_predictions, self.matched_predictions + self.fp)

    @property
    def recall(self) -> float | None:
        return share(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float | None:
        return share(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def sq_iou(self) -> float | None:
        return None if self.f1 is None else float(self._iou.sum() / max(self.tp, 1))

    @property
    def sq_dice(self) -> float | None:
        return None if self.f1 is None else float(self._dice.sum() / max(self.tp, 1))

    @property
    def pq_iou(self) -> float | None:
        return share(2 * self._iou.sum(), 2 * self.tp + self.fp + self.fn)

    @property
    def pq_dice(self) -> float | None:
        return share(2 * self._dice.sum(), 2 * self.tp + self.fp + self.fn)

    @property
    def lesion_dice(self) -> float | None:
        return share(self._dice.sum(), self.tp + self.fp + self.fn)

    @property
    def lesion_hd95(self) -> float | None:
        errors = self.fp + self.fn
        penalty_mm = errors * self.rule.missed_distance if errors else 0.0
        return share(self._hd95_mm.sum() + penalty_mm, self.tp + errors)

    def lesion_nsd(self, tolerances_mm: Sequence[float]) -> list[float | None]:
        """As `lesion_dice`, for BraTS's NSD at each tolerance."""
        sums = np.zeros(len(tolerances_mm))
        for masks in masks_by_lesion(self.lesions, *self._found_pairs):
            sums += two_way_nsd(self.lesions.frame, masks, self.spacing_mm, tolerances_mm)
        return [share(each, self.tp + self.fp + self.fn) for each in sums]

    def table(self) -> list[LesionRow]:
        """A row for each reference lesion, then for each predicted one."""
        rows: list[LesionRow] = []
        for side in self.columns():
            lists = {name: column.tolist() for name, column in side.items()}
            lists["centre"] = list(map(tuple, lists["centre"]))
            for name in ("dice", "iou", "hd95_mm"):
                lists[name] = np.where(np.isnan(side[name]), None, side[name]).tolist()  # type: ignore[call-overload]
            rows += map(LesionRow._make, zip(*lists.values(), strict=True))
        return rows

    def reference_voxels(self) -> dict[int, tuple[int, ...]]:
        """The indices of one voxel of each reference lesion, by the lesion's number."""
        runs = self.lesions.reference.runs
        numbers, first_runs = np.unique(runs.value, return_index=True)
        voxels = np.transpose(self.lesions.frame.indices(runs.start[first_runs]))
        return dict(zip(numbers.tolist(), map(tuple, voxels.tolist()), strict=True))

    def reference_outcomes(self) -> Array:
        """Each reference lesion's `outcome`, by its number, without the cost of a `table`."""
        return np.select([self._found, self._kept], ["tp", "fn"], "ignored")

    def columns(self) -> Iterator[dict[str, Array]]:
        """The same as arrays, for one side and then the other, with NaN in place of `None`."""
        reference, predicted = self.lesions.reference, self.lesions.predicted
        true, piece, _ = self.lesions.pairs
        split, merged = reference.tally(true) > 1, predicted.tally(piece) > 1
        flags = (
            (split, reference.tally(true, merged[piece]) > 0),
            (predicted.tally(piece, split[true]) > 0, merged),
        )
        outcomes = (
            self.reference_outcomes(),
            np.select([self._right, self._false], ["matched", "fp"], "ignored"),
        )
        for i, (name, side) in enumerate((("reference", reference), ("predicted", predicted))):
            scores = np.full((3, side.count + 1), np.nan)
            if side is reference:
                scores[:, self._found] = self._dice, self._iou, self._hd95_mm
            columns = (
                np.full(side.count + 1, name),
                np.arange(side.count + 1),
                outcomes[i],
                side.voxels * self.lesions.voxel_mm3,
                _centres(self.lesions.frame, side),
                _lists(self.lesions.pairs[i], self.lesions.pairs[1 - i], side.count),
                _lists(self._matches[i], self._matches[1 - i], side.count),
                *flags[i],
                *scores,
            )
            yield {key: each[1:] for key, each in zip(LesionRow._fields, columns, strict=True)}


def _centres(frame: Frame, side: Side) -> Array:
    runs = side.runs
    ends = zip(frame.indices(runs.start), frame.indices(runs.stop - 1), strict=True)
    sums = [side.tally(runs.value, (first + last) / 2 * runs.lengths) for first, last in ends]
    return np.column_stack(sums) / side.voxels.clip(1)[:, None]


def _lists(own: Array, other: Array, count: int) -> Array:
    """For each lesion, the tuple of its partners."""
    lists = np.empty(count + 1, object)
    lists.fill(())
    order = own.argsort(kind="stable")
    lesions, firsts = np.unique(own[order], return_index=True)
    partners = other[order].tolist()
    for lesion, (first, last) in zip(
        lesions.tolist(), pairwise([*firsts.tolist(), len(own)]), strict=True
    ):
        lists[lesion] = tuple(partners[first:last])
    return lists


def lesionwise(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    *,
    matching: Literal["greedy", "hungarian", "merge", "overlap", "msseg"],
    connectivity: int,
    score: Literal["iou", "dice"] = "iou",
    threshold: float = 0.5,
    strict: bool = False,
    dilation: int = 0,
    dilation_connectivity: int | None = None,
    min_target_volume: float = 0.0,
    missed_distance: float = inf,
    convention: Convention = "directed",
) -> LesionScores:
    """Match the connected components of two masks, and score them as lesions.

    The first four matchers and the scores are defined as in exacta 0.0.1a5.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.
        For a class, give `labels == k`.
    spacing_mm
        The voxel size along each axis of the arrays, or one size for all. Images state their own.
    matching
        - `greedy`: qualifying pairs by descending score, while both are free. Ties go to the
          lower predicted number, then the lower reference number.
        - `hungarian`: the one-to-one assignment of qualifying pairs with the highest total score.
        - `merge`: as `greedy`, but a matched lesion absorbs any free piece that raises its score.
        - `overlap`: every prediction that touches a dilated lesion matches it, with no threshold.
        - `msseg`: each side's lesions are tested against the other's by MSSEG's rule (see
          `score_protocol`); `min_target_volume` then deletes components from both masks.
    connectivity
        As in `label`.
    score, threshold, strict
        A pair qualifies if its score is at least `threshold`, or above it if `strict`.
    dilation, dilation_connectivity
        For `overlap`: steps of dilation, by default at `connectivity`. Reference lesions whose
        dilations meet are one lesion. Scores use the undilated voxels.
    min_target_volume
        In mm³. After matching, reference lesions of at most this volume are ignored, with the
        predictions matched to them.
    missed_distance
        The HD95 in mm that each false negative and false positive counts for.
    convention
        Of each lesion's HD95, as in `hausdorff`.

    Returns
    -------
    LesionScores
        With L = TP + FP + FN; a ratio is `None` if its denominator is 0, as on two empty masks.

        - `tp`, `fn`: reference lesions with and without a match.
        - `matched_predictions`, `fp`, `fp_volume_mm3`: predictions with and without one.
        - `splits`: lesions that meet several predictions; `merges`: the reverse.
        - `precision` = TP / (TP + FP), `recall` = TP / (TP + FN), `f1` = 2·TP / (TP + L).
        - `prediction_precision`: the share of predictions that are matched.
        - `sq_iou`, `sq_dice`: the mean score of a found lesion against the union of its matches,
          0 if none is found; `pq_iou`, `pq_dice`: that times F1.
        - `lesion_dice`, `lesion_hd95` (mm): the mean over all L, with 0 and `missed_distance` for
          each error.
        - `table()`: a `LesionRow` for each lesion of either mask.

    Examples
    --------
    >>> reference = [1, 1, 1, 1, 0, 0, 1, 0, 0]
    >>> prediction = [1, 1, 1, 0, 0, 0, 0, 0, 1]
    >>> scores = lesionwise(prediction, reference, 1, matching="greedy", connectivity=1)
    >>> scores.tp, scores.fp, scores.fn, scores.f1
    (1, 1, 1, 0.5)
    >>> [row.outcome for row in scores.table()]
    ['tp', 'fn', 'matched', 'fp']
    """
    rule = Rule(
        matching,
        connectivity,
        score,
        threshold,
        strict,
        dilation,
        dilation_connectivity,
        min_target_volume,
        missed_distance,
        convention,
    )
    frame, masks = read_masks(prediction, reference)
    return LesionScores.of(frame, masks, frame.spacing(spacing_mm), rule)
