"""What differs between masks of the same anatomy, and the least change that exceeds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.engine.structures import change_pct
from bidsgate.experiments.rescan.figures import FIGURES, STRUCTURES
from bidsgate.experiments.rescan.records import Copy, CopyPair, RescanScore, StructureRepeatability
from bidsgate.imaging import Array
from bidsgate.metrics.components import at_most
from bidsgate.metrics.overlap import dice
from bidsgate.results.base import ScanResult
from bidsgate.results.structures import LARGE_MM3, SPECK_MM3, at_least
from bidsgate.stats.figures import Results, evidence_fields


@dataclass(frozen=True)
class Marks:
    """A copy's components, on a grid that all copies share."""

    condition: str
    labels: Array
    volumes_mm3: Array
    """By label, as measured on the copy's own grid; 0 for the background."""
    reach: Array
    """Where a lesion of another copy counts as marked on this one."""
    min_mm3: float

    @property
    def large(self) -> Array:
        return at_most(self.min_mm3, self.volumes_mm3) & (self.volumes_mm3 > 0)

    def copy(self, volumes_mm3: Mapping[str, float] | None = None) -> Copy:
        return Copy(
            condition=self.condition,
            lesions=int(self.large.sum()),
            volume_mm3=float(self.volumes_mm3.sum()),
            volumes_mm3=dict(volumes_mm3 or {}),
        )

    def absent_from(self, other: Marks) -> Array:
        """By label: the lesions that the other copy does not touch, with a piece of any size."""
        marked = self.labels != 0
        absent = np.zeros(len(self.volumes_mm3), bool)
        absent[self.labels.T[marked.T]] = True
        absent[self.labels.T[(marked & other.reach).T]] = False
        return absent & self.large


def of_masks(marks: Sequence[Marks]) -> tuple[list[CopyPair], dict[str, Array]]:
    """Every pair, and for each copy, by label, the lesions that some other copy lacks."""
    pairs = []
    unsteady = {each.condition: np.zeros(len(each.volumes_mm3), bool) for each in marks}
    for first, second in combinations(marks, 2):
        new, resolved = second.absent_from(first), first.absent_from(second)
        pairs.append(_compare(first, second, new, resolved))
        unsteady[second.condition] |= new
        unsteady[first.condition] |= resolved
    return pairs, unsteady


def _compare(first: Marks, second: Marks, new: Array, resolved: Array) -> CopyPair:
    """A pair's figures, given what each copy has that is absent from the other."""
    before, after = first.copy(), second.copy()
    change_mm3 = after.volume_mm3 - before.volume_mm3
    overlap = dice(second.labels, first.labels)
    undefined = {} if overlap is not None else {"dice": "the tool marked nothing on either copy"}
    if not before.volume_mm3:
        undefined["volume_change_pct"] = "the tool marked nothing on the first copy"
    return CopyPair(
        first=first.condition,
        second=second.condition,
        dice=overlap,
        new=int(new.sum()),
        new_mm3=second.volumes_mm3[new].sum(),
        resolved=int(resolved.sum()),
        resolved_mm3=first.volumes_mm3[resolved].sum(),
        count_change=int(second.large.sum() - first.large.sum()),
        volume_change_mm3=change_mm3,
        volume_change_pct=100 * change_mm3 / before.volume_mm3 if before.volume_mm3 else None,
        undefined=undefined,
    )


def of_structures(
    copies: Sequence[Copy], overlaps: Sequence[dict[str, float]], whole: Sequence[CopyPair]
) -> list[CopyPair]:
    """Every pair. `whole` are the pairs as one mask, if they are one; a table has no `overlaps`."""
    sizes_mm3: dict[str, float] = {}
    for copy in copies:
        sizes_mm3 |= {
            key: max(size, sizes_mm3.get(key, 0)) for key, size in copy.volumes_mm3.items()
        }
    judged, large = at_least(sizes_mm3, SPECK_MM3), at_least(sizes_mm3, LARGE_MM3)
    pairs = []
    for place, (first, second) in enumerate(combinations(copies, 2)):
        by_label = overlaps[place] if overlaps else {}
        if whole:
            pairs.append(whole[place].model_copy(update={"dice_by_structure": by_label}))
            continue
        ends = [
            (first.volumes_mm3.get(key, 0.0), second.volumes_mm3.get(key, 0.0)) for key in large
        ]
        before, after = max(ends, key=lambda both: abs(change_pct(*both)), default=(0.0, 0.0))
        known = [by_label[key] for key in judged if key in by_label]
        pairs.append(
            CopyPair(
                first=first.condition,
                second=second.condition,
                dice=fmean(known) if known else None,
                volume_change_mm3=after - before,
                volume_change_pct=change_pct(before, after) if before else None,
                dice_by_structure=by_label,
            )
        )
    return pairs


def pooled_figures(results: Results) -> dict[str, Any]:
    """The figures of one scan or of several, with the structures named and the worst first."""
    fields = evidence_fields(FIGURES, results)
    structures = [
        (key, StructureRepeatability(name=name, **fields["by_structure"][key]))
        for key, name in STRUCTURES.groups(results).items()
    ]
    structures.sort(key=lambda item: _unsteadiness(item[1]), reverse=True)
    return fields | {"by_structure": dict(structures)}


def with_figures(score: RescanScore) -> RescanScore:
    """A scan's score, with the figures of its own pairs."""
    alone = ScanResult[RescanScore](subject="", scan="", cases_digest="", seed=0, score=score)
    fields = pooled_figures([alone])
    for name in ("scans", "subjects", "intervals"):
        del fields[name]
    return RescanScore(**dict(score) | fields)


def _unsteadiness(structure: StructureRepeatability) -> tuple[bool, float]:
    """The smallest structures come last, however unsteady."""
    lost = 0.0 if structure.dice is None else 1 - structure.dice
    changed = structure.believable_volume_change_pct / 100
    return structure.volume_mm3 >= SPECK_MM3, max(lost, changed)
