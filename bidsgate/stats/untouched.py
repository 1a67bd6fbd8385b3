"""The rule by which `compare` judges two tools' outputs on the untouched scans.

No truth is known there, so a change must be small, or be explained by what is known: that the
tools differ as much on added lesions, that each differs as much between rescans, or that the later
one agrees no less with an expert.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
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
_SAME_DICE = 0.9
_EXPERT_DICE = 0.02
_LEAST_SWAPPED_MM3 = 30.0  # structures that differ by a few voxels can swap by chance

# How many times as large as on a known truth, or between rescans, a change may be.
_VOLUME_SLACK = 1.5
_PLACE_SLACK = 2
_FALSE_SLACK = 1.5
_RESCAN_SLACK = 3

# A tool has broken if it keeps less than this share of its agreement with the truth.
_BROKEN_SHARE = 2 / 3
# A cohort's volume has changed far if the smaller is under this share of the larger.
_FAR_SHARE = 2 / 3
# The truth explains such a change only if the leading figure gains at least this many steps.
_CLEAR_GAIN_STEPS = 2


def compare_scans(
    pairs: Iterable[tuple[ScanResult[Any], ScanResult[Any]]], gain_steps: float
) -> list[UntouchedScan]:
    """Each scan once, from two tools' paired results of all experiments.

    `gain_steps` is what the second gains in the leading figure. Without a clear gain, the truth
    explains no far change: a tool that drops a hemisphere changes on added lesions just as on real
    ones, and can keep its Dice, since it drops as many false marks.
    """
    by_scan: dict[str, list[Outputs]] = defaultdict(list)
    for first, second in pairs:
        if first.untouched and second.untouched:
            by_scan[first.scan].append((first.untouched, second.untouched))
    truth_explains = gain_steps >= _CLEAR_GAIN_STEPS or not _changes_far(by_scan.values())
    new_columns = _new_columns([pair for own in by_scan.values() for pair in own])
    return [
        _compare_scan(scan, by_scan[scan], truth_explains, new_columns) for scan in sorted(by_scan)
    ]


def _new_columns(outputs: Sequence[Outputs]) -> set[str]:
    """The columns that are in every table of the second tool and in no table of the first.

    To add such a column does not count as a change.
    """
    tables = [pair for pair in outputs if pair[1].tool_kind == "volumes"]
    if not tables:
        return set()
    always = set.intersection(*(set(second.structures) for _, second in tables))
    return always.difference(*(first.structures for first, _ in tables))


def _changes_far(scans: Iterable[Sequence[Outputs]]) -> bool:
    """Whether a lesion tool marks far more or far less, in all or on the scans' own lesions."""
    cases = [case for case in map(_with_most_truth, scans) if case]
    whole = [(first.volume_mm3, second.volume_mm3) for first, second in cases]
    own = [
        (first.unjudged.volume_mm3, second.unjudged.volume_mm3)
        for first, second in map(_marks, cases)
        if first.unjudged and second.unjudged
    ]
    return _are_far_apart(whole) or _are_far_apart(own)


def _are_far_apart(volumes_mm3: Sequence[tuple[float, float]]) -> bool:
    if not volumes_mm3:
        return False
    first_mm3 = fmean(first for first, _ in volumes_mm3)
    second_mm3 = fmean(second for _, second in volumes_mm3)
    less_mm3, more_mm3 = sorted((first_mm3, second_mm3))
    return less_mm3 + _LEAST_MM3 < _FAR_SHARE * more_mm3


def _with_most_truth(outputs: Sequence[Outputs]) -> Outputs | None:
    """The outputs on the virtual patient, which shows false marks, or else on added lesions."""
    known = [
        (first, second) for first, second in outputs if first.beside_truth and second.beside_truth
    ]
    for pair in known:
        first_marks, _ = _marks(pair)
        if first_marks.false is not None:
            return pair
    return known[0] if known else None


def _marks(outputs: Outputs) -> tuple[MarksBesideTruth, MarksBesideTruth]:
    first, second = (each.beside_truth for each in outputs)
    assert first
    assert second
    return first, second


def _compare_scan(
    scan: str, outputs: Sequence[Outputs], truth_explains: bool, new_columns: set[str]
) -> UntouchedScan:
    """Every experiment's outputs are judged. The volumes shown are the twin's, if there is one."""
    outputs = sorted(outputs, key=lambda pair: pair[0].read_on != CLEAN)
    on_truth = _ChangeOnTruth()
    if truth_explains:
        on_truth = _ChangeOnTruth.of(outputs)
    unexplained: dict[str, UnexplainedChange] = {}
    for first, second in outputs:
        if first.tool_kind == second.tool_kind == "lesions":
            changes = _changes_of_lesions(first, second, outputs, on_truth)
        else:
            changes = _changes_of_structures(first, second, outputs)
        for change in changes:
            if change.key not in new_columns:
                unexplained.setdefault(change.key, change)
    first, second = outputs[0]
    overlaps = [_dice(*_structure_in_both(key, first, second)) for key in first.structures]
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
        before, after = _structure_in_both(key, first, second)
        rescans = _RescanVariation.of(key, outputs)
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
                swapped_with=swaps.get(key) or _in_place_of(key, after, first),
            )


def _swaps(first: UntouchedOutput, second: UntouchedOutput) -> dict[str, str]:
    """By each structure's key, the name of the structure whose volume it now has.

    It is empty unless both outputs hold the very same volumes. In a table, nothing else shows
    that left and right were swapped.
    """
    names = {each.volume_mm3: each.name for each in first.structures.values()}
    if names.keys() != {each.volume_mm3 for each in second.structures.values()}:
        return {}
    swaps = {}
    for key, after in second.structures.items():
        if key not in first.structures:
            continue
        if abs(after.volume_mm3 - first.volume_of(key)) >= _LEAST_SWAPPED_MM3:
            swaps[key] = names[after.volume_mm3]
    return swaps


def _in_place_of(key: str, now: SketchedStructure, first: UntouchedOutput) -> str | None:
    """The name of another structure of the first output whose outline this one has taken."""
    if key not in first.structures:
        return None
    for other, before in first.structures.items():
        if other != key and (_dice(before, now) or 0) > _SAME_DICE:
            return before.name
    return None


@dataclass(frozen=True)
class _RescanVariation:
    """How a structure differs between rescans.

    The steadier tool is taken so that a release cannot excuse itself by being erratic.
    """

    dice: float = 1.0
    change_mm3: float = 0.0

    @classmethod
    def of(cls, key: str, outputs: Sequence[Outputs]) -> _RescanVariation:
        for pair in outputs:
            before, after = _structure_in_both(key, *pair)
            if before.rescan_change_mm3 is not None and after.rescan_change_mm3 is not None:
                return cls(
                    dice=max(before.rescan_dice or 1.0, after.rescan_dice or 1.0),
                    change_mm3=min(before.rescan_change_mm3, after.rescan_change_mm3),
                )
        return cls()


@dataclass(frozen=True)
class _ChangeOnTruth:
    """How two lesion tools differ on a case of the scan whose truth is known."""

    kept: float = 1.0
    """The share of the first tool's marks that the second must have too."""
    not_new: float = 1.0
    """The share of the second tool's marks that the first must have too."""
    false_lost_mm3: float = 0.0
    false_gained_mm3: float = 0.0

    @classmethod
    def of(cls, outputs: Sequence[Outputs]) -> _ChangeOnTruth:
        known = _with_most_truth(outputs)
        if known is None or any(map(_leaves_the_edges, outputs)):
            return cls()
        first, second = _marks(known)
        if _agreement(second) < _BROKEN_SHARE * _agreement(first):
            return cls()  # the second tool has broken on the known truth, which excuses nothing
        on_added = sketch.turnover(first.on_added, second.on_added)
        false = sketch.Turnover(0.0, 0.0)
        if first.false and second.false:
            false = sketch.turnover(first.false, second.false)
        return cls(
            kept=_required_overlap(first.on_added, on_added.lost_mm3, on_added.gained_mm3),
            not_new=_required_overlap(second.on_added, on_added.gained_mm3, on_added.lost_mm3),
            false_lost_mm3=false.lost_mm3,
            false_gained_mm3=false.gained_mm3,
        )


def _required_overlap(on_added: MaskSketch, only_own_mm3: float, only_other_mm3: float) -> float:
    """The share of one tool's marks on added lesions that the other has too, less some slack.

    It is the product of a part that is due to their volumes, and one that is due to their places.
    """
    volume_mm3 = max(on_added.volume_mm3, _LEAST_MM3)
    shared = 1 - only_own_mm3 / volume_mm3
    if shared <= 0:
        return 0.0
    by_volume = min(1.0, shared + only_other_mm3 / volume_mm3)
    return by_volume**_VOLUME_SLACK * (shared / by_volume) ** _PLACE_SLACK


def _leaves_the_edges(outputs: Outputs) -> bool:
    """Whether the second output no longer outlines what the scan shows, as if it were flipped."""
    first, second = outputs
    if first.inspection is None or second.inspection is None:
        return False
    before, after = first.inspection.fit, second.inspection.fit
    if before is None or after is None:
        return False
    return after < _BROKEN_SHARE * before


def _agreement(marks: MarksBesideTruth) -> float:
    """Roughly the Dice between a tool's marks and the added lesions."""
    marked_mm3 = marks.on_added.volume_mm3
    true_mm3 = min(marked_mm3, marks.added_mm3)
    if marks.false:
        marked_mm3 += marks.false.volume_mm3
    if not true_mm3:
        return 0.0
    return 2 * true_mm3 / (marked_mm3 + marks.added_mm3)


def _changes_of_lesions(
    first: UntouchedOutput,
    second: UntouchedOutput,
    outputs: Sequence[Outputs],
    on_truth: _ChangeOnTruth,
) -> Iterator[UnexplainedChange]:
    if _expert_agrees(WHOLE_MASK, outputs):
        return
    rescans = _RescanVariation.of(WHOLE_MASK, outputs)

    def may_differ_mm3(marks: MaskSketch, required_overlap: float) -> float:
        least_common = (1 - _LESION_SHARE) * min(required_overlap, rescans.dice)
        return (1 - least_common) * marks.volume_mm3 + _LEAST_MM3

    mask_before, mask_after = _structure_in_both(WHOLE_MASK, first, second)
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
    before: SketchedStructure, after: SketchedStructure, rescans: _RescanVariation, least_mm3: float
) -> bool:
    larger_mm3 = max(before.volume_mm3, after.volume_mm3)
    allowed_mm3 = _STRUCTURE_SHARE * larger_mm3 + least_mm3 + _RESCAN_SLACK * rescans.change_mm3
    return abs(after.volume_mm3 - before.volume_mm3) > allowed_mm3


def _outline_differs(
    before: SketchedStructure, after: SketchedStructure, rescans: _RescanVariation, least_mm3: float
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
        before, after = _structure_in_both(key, *pair)
        if before.expert_dice is not None and after.expert_dice is not None:
            # If both tools miss the expert's structure, that explains no change between them.
            return after.expert_dice > max(before.expert_dice - _EXPERT_DICE, _EXPERT_DICE)
    return False


def _structure_in_both(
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
        before, after = _structure_in_both(key, first, second)
        if before.volume_mm3 != after.volume_mm3 or _dice(before, after) not in (None, 1):
            return False
    return True
