"""The rule by which `compare` judges two tools' outputs on the untouched scans.

No truth is known there, so a change must be small, or be explained by what is known: that the
tools differ as much on added lesions, that each differs as much between rescans, or that the later
one agrees no less with an expert.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CLEAN
from bidsgate.results.comparison import UnexplainedChange, UntouchedScan
from bidsgate.results.sketch import MaskSketch
from bidsgate.results.untouched import (
    WHOLE_MASK,
    MarksBesideTruth,
    SketchedStructure,
    UntouchedOutput,
)
from bidsgate.stats import sketch

Outputs = tuple[UntouchedOutput, UntouchedOutput]
"""The first tool's and the second's, from one experiment."""

# The smallest changes that matter.
_LESION_SHARE = 0.2
_STRUCTURE_SHARE = 0.05
_LEAST_MM3 = 150.0
_OUTLINE_MM = 0.75  # on average, as a shift of 1.5 mm gives
_ELSEWHERE_DICE = 0.5
_EXPERT_DICE = 0.02
_LEAST_SWAPPED_MM3 = 30.0  # structures that differ by a few voxels can swap by chance

# How many times as large as on a known truth, or between rescans, a change may be.
_ADDED_SLACK = 2
_FALSE_SLACK = 1.5
_RESCAN_SLACK = 3
_BROKEN_SHARE = 2 / 3  # of its agreement with the truth, below which a tool has broken


def compare_scans(pairs: Iterable[tuple[ScanResult[Any], ScanResult[Any]]]) -> list[UntouchedScan]:
    """Each scan once, from two tools' paired results of all experiments."""
    by_scan: dict[str, list[Outputs]] = defaultdict(list)
    for first, second in pairs:
        if first.untouched and second.untouched:
            by_scan[first.scan].append((first.untouched, second.untouched))
    return [_compare_scan(scan, by_scan[scan]) for scan in sorted(by_scan)]


def _compare_scan(scan: str, outputs: Sequence[Outputs]) -> UntouchedScan:
    """Every experiment's outputs are judged. The volumes shown are the twin's, if there is one."""
    outputs = sorted(outputs, key=lambda pair: pair[0].read_on != CLEAN)
    unexplained: dict[str, UnexplainedChange] = {}
    for first, second in outputs:
        if first.tool_kind == second.tool_kind == "lesions":
            changes = _changes_of_lesions(first, second, outputs)
        else:
            changes = _changes_of_structures(first, second, outputs)
        for change in changes:
            unexplained.setdefault(change.key, change)
    first, second = outputs[0]
    overlaps = [_dice(*_both(key, first, second)) for key in first.structures]
    lesions = None
    if first.lesions is not None and second.lesions is not None:
        lesions = (first.lesions, second.lesions)
    return UntouchedScan(
        scan=scan,
        volumes_mm3=(first.volume_mm3, second.volume_mm3),
        lesions=lesions,
        dice=min((dice for dice in overlaps if dice is not None), default=None),
        identical=all(_is_same(*pair) for pair in outputs),
        unexplained=list(unexplained.values()),
    )


def _changes_of_structures(
    first: UntouchedOutput, second: UntouchedOutput, outputs: Sequence[Outputs]
) -> Iterator[UnexplainedChange]:
    structures = first.structures | second.structures
    # A table in other units, or a tool for tiny structures, has nothing as large as `_LEAST_MM3`.
    largest_mm3 = max((each.volume_mm3 for each in structures.values()), default=0)
    least_mm3 = min(_LEAST_MM3, largest_mm3 / 10)
    swaps = _swaps(first, second)
    for key in structures:
        before, after = _both(key, first, second)
        rescans = _Rescans.of(key, outputs)
        has_changed = (
            key in swaps
            or _volume_differs(before, after, rescans, least_mm3)
            or _outline_differs(before, after, rescans, least_mm3)
        )
        if has_changed and not _expert_agrees(key, outputs):
            yield UnexplainedChange(
                key=key,
                name=before.name,
                volumes_mm3=(before.volume_mm3, after.volume_mm3),
                dice=_dice(before, after),
                swapped_with=swaps.get(key),
            )


def _swaps(first: UntouchedOutput, second: UntouchedOutput) -> dict[str, str]:
    """By each structure's key, the name of the structure whose volume it now has.

    It is empty unless both outputs hold the very same volumes. In a table, nothing else shows
    that left and right were swapped.
    """
    names = {each.volume_mm3: each.name for each in first.structures.values()}
    if names.keys() != {each.volume_mm3 for each in second.structures.values()}:
        return {}
    return {
        key: names[each.volume_mm3]
        for key, each in second.structures.items()
        if key in first.structures
        and abs(each.volume_mm3 - first.volume_of(key)) >= _LEAST_SWAPPED_MM3
    }


@dataclass(frozen=True)
class _Rescans:
    """How a structure differs between rescans, for the steadier tool.

    So a release cannot excuse itself by being erratic.
    """

    dice: float = 1.0
    change_mm3: float = 0.0

    @classmethod
    def of(cls, key: str, outputs: Sequence[Outputs]) -> _Rescans:
        for pair in outputs:
            before, after = _both(key, *pair)
            if before.rescan_change_mm3 is not None and after.rescan_change_mm3 is not None:
                return cls(
                    max(before.rescan_dice or 1.0, after.rescan_dice or 1.0),
                    min(before.rescan_change_mm3, after.rescan_change_mm3),
                )
        return cls()


@dataclass(frozen=True)
class _OnTruth:
    """How two lesion tools differ on a case of the scan whose truth is known."""

    kept: float = 1.0
    """The share of the first tool's marks on added lesions that the second has too."""
    not_new: float = 1.0
    """The share of the second tool's marks on added lesions that the first has too."""
    false_lost_mm3: float = 0.0
    false_gained_mm3: float = 0.0

    @classmethod
    def of(cls, outputs: Sequence[Outputs]) -> _OnTruth:
        """From the virtual patient, which tells false marks too; or else from injected lesions."""
        cases = [
            (a.beside_truth, b.beside_truth)
            for a, b in outputs
            if a.beside_truth and b.beside_truth
        ]
        if not cases:
            return cls()
        first, second = max(cases, key=lambda case: case[0].false is not None)
        if _agreement(second) < _BROKEN_SHARE * _agreement(first):
            return cls()  # to break on the known truth too explains nothing
        on_added = sketch.turnover(first.on_added, second.on_added)
        false = sketch.Turnover(0.0, 0.0)
        if first.false and second.false:
            false = sketch.turnover(first.false, second.false)
        return cls(
            kept=1 - on_added.lost_mm3 / max(first.on_added.volume_mm3, _LEAST_MM3),
            not_new=1 - on_added.gained_mm3 / max(second.on_added.volume_mm3, _LEAST_MM3),
            false_lost_mm3=false.lost_mm3,
            false_gained_mm3=false.gained_mm3,
        )


def _agreement(marks: MarksBesideTruth) -> float:
    """Roughly the Dice between a tool's marks and the added lesions."""
    marked_mm3 = marks.on_added.volume_mm3
    true_mm3 = min(marked_mm3, marks.added_mm3)
    if marks.false:
        marked_mm3 += marks.false.volume_mm3
    return 2 * true_mm3 / (marked_mm3 + marks.added_mm3) if true_mm3 else 0.0


def _changes_of_lesions(
    first: UntouchedOutput, second: UntouchedOutput, outputs: Sequence[Outputs]
) -> Iterator[UnexplainedChange]:
    if _expert_agrees(WHOLE_MASK, outputs):
        return
    on_truth, rescans = _OnTruth.of(outputs), _Rescans.of(WHOLE_MASK, outputs)

    def may_differ_mm3(marks: MaskSketch, common_on_added: float) -> float:
        least_common = (1 - _LESION_SHARE) * min(common_on_added**_ADDED_SLACK, rescans.dice)
        return (1 - least_common) * marks.volume_mm3 + _LEAST_MM3

    mask_before, mask_after = _both(WHOLE_MASK, first, second)
    parts = [(mask_before.name, mask_before.sketch, mask_after.sketch, _FALSE_SLACK)]
    if first.beside_truth and second.beside_truth:
        # Many false marks would hide the loss of a few real lesions, so those are judged apart too.
        own_before, own_after = first.beside_truth.unjudged, second.beside_truth.unjudged
        parts.append(("the marks on the scan's own lesions", own_before, own_after, 0))
    for name, before, after, false_slack in parts:
        if before is None or after is None:
            continue
        found = sketch.turnover(before, after).at_least()
        lost_mm3 = found.lost_mm3 - false_slack * on_truth.false_lost_mm3
        gained_mm3 = found.gained_mm3 - false_slack * on_truth.false_gained_mm3
        loses_too_much = lost_mm3 > may_differ_mm3(before, on_truth.kept)
        gains_too_much = gained_mm3 > may_differ_mm3(after, on_truth.not_new)
        if loses_too_much or gains_too_much:
            yield UnexplainedChange(
                key=WHOLE_MASK,
                name=name,
                volumes_mm3=(before.volume_mm3, after.volume_mm3),
                dice=sketch.dice(before, after),
            )


def _volume_differs(
    before: SketchedStructure, after: SketchedStructure, rescans: _Rescans, least_mm3: float
) -> bool:
    larger_mm3 = max(before.volume_mm3, after.volume_mm3)
    allowed_mm3 = _STRUCTURE_SHARE * larger_mm3 + least_mm3 + _RESCAN_SLACK * rescans.change_mm3
    return abs(after.volume_mm3 - before.volume_mm3) > allowed_mm3


def _outline_differs(
    before: SketchedStructure, after: SketchedStructure, rescans: _Rescans, least_mm3: float
) -> bool:
    dice = _dice(before, after)
    if dice is None or dice >= rescans.dice**_RESCAN_SLACK:
        return False
    differing_mm3 = (1 - dice) * (before.volume_mm3 + after.volume_mm3)
    if differing_mm3 <= 2 * least_mm3:
        return False
    # A thin structure loses most of its overlap even if its outline moves only a little.
    if dice < _ELSEWHERE_DICE:
        return True
    if before.surface_mm2 is None or after.surface_mm2 is None:
        return False
    return differing_mm3 > _OUTLINE_MM * (before.surface_mm2 + after.surface_mm2) / 2


def _expert_agrees(key: str, outputs: Sequence[Outputs]) -> bool:
    for pair in outputs:
        before, after = _both(key, *pair)
        if before.expert_dice is not None and after.expert_dice is not None:
            # If both tools miss the expert's structure, that explains no change between them.
            return after.expert_dice > max(before.expert_dice - _EXPERT_DICE, _EXPERT_DICE)
    return False


def _both(
    key: str, first: UntouchedOutput, second: UntouchedOutput
) -> tuple[SketchedStructure, SketchedStructure]:
    """A structure in two outputs. Where it is absent, it has no volume."""
    before, after = first.structures.get(key), second.structures.get(key)
    if before and after:
        return before, after
    present = before or after
    absent = SketchedStructure(name=present.name if present else key, volume_mm3=0)
    return before or absent, after or absent


def _dice(before: SketchedStructure, after: SketchedStructure) -> float | None:
    if before.sketch and after.sketch:
        return sketch.dice(before.sketch, after.sketch)
    return None


def _is_same(first: UntouchedOutput, second: UntouchedOutput) -> bool:
    for key in first.structures | second.structures:
        before, after = _both(key, first, second)
        if before.volume_mm3 != after.volume_mm3 or _dice(before, after) not in (None, 1):
            return False
    return True
