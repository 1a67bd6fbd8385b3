"""What differs between masks of the same anatomy, and the least change that exceeds it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsgate.experiments.rescan.records import Copy, Pair
from bidsgate.imaging import Array
from bidsgate.metrics.components import at_most
from bidsgate.metrics.overlap import dice
from bidsgate.stats.repeatability import repeatability_coefficient

_NOTHING = "the tool marked nothing on any copy"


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

    @property
    def copy(self) -> Copy:
        return Copy(
            condition=self.condition,
            lesions=int(self.large.sum()),
            volume_mm3=float(self.volumes_mm3.sum()),
        )

    def absent_from(self, other: Marks) -> Array:
        """By label: the lesions that the other copy does not touch, with a piece of any size."""
        marked = self.labels != 0
        absent = np.zeros(len(self.volumes_mm3), bool)
        absent[self.labels.T[marked.T]] = True
        absent[self.labels.T[(marked & other.reach).T]] = False
        return absent & self.large


def compare(first: Marks, second: Marks, new: Array, resolved: Array) -> Pair:
    """A pair's figures, given what each copy has that is absent from the other."""
    before, after = first.copy, second.copy
    change_mm3 = after.volume_mm3 - before.volume_mm3
    overlap = dice(second.labels, first.labels)
    undefined = {} if overlap is not None else {"dice": "the tool marked nothing on either copy"}
    if not before.volume_mm3:
        undefined["volume_change_pct"] = "the tool marked nothing on the first copy"
    return Pair(
        first=first.condition,
        second=second.condition,
        dice=overlap,
        new=int(new.sum()),
        new_mm3=second.volumes_mm3[new].sum(),
        resolved=int(resolved.sum()),
        resolved_mm3=first.volumes_mm3[resolved].sum(),
        count_change=after.lesions - before.lesions,
        volume_change_mm3=change_mm3,
        volume_change_pct=100 * change_mm3 / before.volume_mm3 if before.volume_mm3 else None,
        undefined=undefined,
    )


def pooled(copies: Sequence[Copy], pairs: Sequence[Pair]) -> dict[str, Any]:
    """The fields of `Repeatability`, except `copies`, over the pairs of one scan or of several."""
    figures: dict[str, Any] = {
        "pairs": len(pairs),
        "empty_copies": sum(not copy.volume_mm3 for copy in copies),
        "invented_new_per_pair": np.mean([pair.new for pair in pairs]),
        "invented_resolved_per_pair": np.mean([pair.resolved for pair in pairs]),
        "invented_new_mm3_per_pair": np.mean([pair.new_mm3 for pair in pairs]),
        "invented_resolved_mm3_per_pair": np.mean([pair.resolved_mm3 for pair in pairs]),
        "abs_volume_change_mm3_mean": np.mean([abs(pair.volume_change_mm3) for pair in pairs]),
    }
    # Two empty masks agree, but say nothing of how steadily the tool marks what it marks.
    marked = [pair for pair in pairs if pair.dice is not None]
    # From nothing to something counts as the reverse does, so that an empty mask is no gain.
    changes_pct = [100.0 if p.volume_change_pct is None else p.volume_change_pct for p in marked]
    invented = [count for pair in marked for count in (pair.new, pair.resolved)]
    of_marked = {
        "mean_dice": lambda: np.mean([pair.dice or 0.0 for pair in marked]),
        "abs_volume_change_pct_mean": lambda: np.mean(np.abs(changes_pct)),
        "believable_new_lesions": lambda: int(np.quantile(invented, 0.95, method="higher")) + 1,
        "believable_count_change": lambda: (
            int(repeatability_coefficient([pair.count_change for pair in marked])) + 1
        ),
        "believable_volume_change_mm3": lambda: repeatability_coefficient(
            [pair.volume_change_mm3 for pair in marked]
        ),
        "believable_volume_change_pct": lambda: repeatability_coefficient(changes_pct),
    }
    figures |= {name: figure() if marked else None for name, figure in of_marked.items()}
    return figures | {"undefined": {} if marked else dict.fromkeys(of_marked, _NOTHING)}
