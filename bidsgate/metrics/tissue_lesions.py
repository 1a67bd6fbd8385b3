"""Lesions as BraTS 2024 finds them, where one tissue's lesions can join through another's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Runs
from bidsgate.metrics.components import at_most, clusters
from bidsgate.metrics.matching import Lesions, Rule, Side, group


def lesions_by_region(
    frame: Frame,
    masks: Mapping[str, Sequence[Runs]],
    voxel_mm3: float,
    rules: Mapping[str, Rule],
    joined_through: Mapping[str, Sequence[str]],
) -> dict[str, Lesions]:
    """Both masks are grouped by dilation, and the prediction's small groups are deleted.

    Lesions that touch one lesion of a region in `joined_through` then become one.
    """
    predicted, true, grown = {}, {}, {}
    for name, rule in rules.items():
        side, _ = group(frame, masks[name][0], rule.dilation, rule)
        kept = ~at_most(side.voxels * voxel_mm3, rule.min_target_volume)
        runs = side.runs[kept[side.runs.value]]
        predicted[name] = Side(runs.with_values(kept.cumsum()[runs.value]), int(kept.sum()))
        true[name], grown[name] = group(frame, masks[name][1], rule.dilation, rule)
    found = {}
    for name in rules:
        sides = []
        for each in (predicted, true):
            own = each[name]
            number = _joined(frame, own, [each[other] for other in joined_through.get(name, ())])
            sides.append(Side(own.runs.with_values(number[own.runs.value]), int(number.max())))
        near = grown[name].with_values(number[grown[name].value])
        found[name] = Lesions.pair(frame, voxel_mm3, sides[0], sides[1], near)
    return found


def _joined(frame: Frame, own: Side, others: Sequence[Side]) -> Array:
    """Each lesion's new number, once those that touch one lesion of the others are one."""
    nodes, ends = own.count + 1, [np.empty((2, 0), np.int64)]
    for other in others:
        for offset, reach in frame.neighbours(2).items():
            start, stop = own.runs.start + (offset - reach), own.runs.stop + (offset + reach)
            ours, theirs = other.runs.meeting(start, stop)
            ends.append(np.stack([own.runs.value[ours], other.runs.value[theirs] + nodes]))
        nodes += other.count + 1
    first, second = np.concatenate(ends, axis=1)
    return clusters(first, second, nodes)[0][: own.count + 1]
