"""How each structure's outline and volume differ between the copies of a scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

from bidsgate.engine.structures import change_pct
from bidsgate.experiments.rescan.records import Copy, CopyPair, StructureRepeatability
from bidsgate.results.structures import SPECK_MM3
from bidsgate.stats import pooled
from bidsgate.stats.repeatability import repeatability_coefficient

Scans = Sequence[tuple[str, Sequence[Copy], Sequence[CopyPair]]]
"""Each scan's subject, copies and pairs."""


def by_structure(scans: Scans, names: Mapping[str, str]) -> dict[str, StructureRepeatability]:
    """Worst first, except that the smallest come last."""
    found = {key: _structure(scans, key, name) for key, name in names.items()}

    def badness(key: str) -> tuple[bool, float]:
        each = found[key]
        lost = 0.0 if each.dice is None else 1 - each.dice
        return each.volume_mm3 >= SPECK_MM3, max(lost, each.believable_volume_change_pct / 100)

    return {key: found[key] for key in sorted(found, key=badness, reverse=True)}


def _structure(scans: Scans, key: str, name: str) -> StructureRepeatability:
    subjects, dice, ends, sizes_mm3 = [], [], [], []
    for subject, copies, pairs in scans:
        volumes_mm3 = {copy.condition: copy.volumes_mm3.get(key, 0.0) for copy in copies}
        sizes_mm3 += [size for size in volumes_mm3.values() if size]
        for pair in pairs:
            # Two copies that both lack it say nothing of how steadily it is measured.
            if any(both := (volumes_mm3[pair.first], volumes_mm3[pair.second])):
                subjects.append(subject)
                dice.append(pair.dice_by_structure.get(key))
                ends.append(both)
    changes_pct = [change_pct(*both) for both in ends]
    return StructureRepeatability(
        **pooled.fields(
            dice=pooled.mean(dice, subjects, 0, 1, why="a table has no outlines"),
            volume_change_pct=pooled.mean(changes_pct, subjects, -100),
            abs_volume_change_pct_mean=pooled.mean(list(map(abs, changes_pct)), subjects, 0),
        ),
        name=name,
        volume_mm3=fmean(sizes_mm3),
        largest_volume_change_pct=max(changes_pct, key=abs),
        believable_volume_change_pct=repeatability_coefficient(changes_pct),
        believable_volume_change_mm3=repeatability_coefficient([b - a for a, b in ends]),
        missing_copies=sum(key not in c.volumes_mm3 for _, copies, _ in scans for c in copies),
    )
