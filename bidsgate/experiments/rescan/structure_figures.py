"""The figures of one structure, over the pairs of copies of which either has it."""

from __future__ import annotations

from collections.abc import Callable

from bidsgate.engine.structures import change_pct
from bidsgate.experiments.rescan.records import RescanScore
from bidsgate.stats.figures import Figure, Results
from bidsgate.stats.observations import ScanValues
from bidsgate.stats.pooled import Estimate

NO_OUTLINES = "a table has no outlines"

ByPair = dict[tuple[str, str], float]


def _of_volumes(score: RescanScore, key: str, change: Callable[[float, float], float]) -> ByPair:
    """Two copies that both lack a structure say nothing of how steadily it is measured."""
    volumes_mm3 = {copy.condition: copy.volumes_mm3.get(key, 0.0) for copy in score.per_copy}
    return {
        (pair.first, pair.second): change(volumes_mm3[pair.first], volumes_mm3[pair.second])
        for pair in score.per_pair
        if volumes_mm3[pair.first] or volumes_mm3[pair.second]
    }


def _copies_without(score: RescanScore, key: str) -> int:
    """A tumour may rightly lack a region, which is then absent from all of its copies."""
    if score.protocol and key not in score.by_structure:
        return 0
    return sum(key not in copy.volumes_mm3 for copy in score.per_copy)


def structure_figures(key: str, name: str) -> list[Figure]:
    def changes_pct(score: RescanScore) -> ByPair:
        return _of_volumes(score, key, change_pct)

    def overlaps(score: RescanScore) -> ScanValues:
        return {(p.first, p.second): p.dice_by_structure.get(key) for p in score.per_pair}

    def largest_change(results: Results) -> Estimate:
        changes = [each for result in results for each in changes_pct(result.score).values()]
        return Estimate(max(changes, key=abs))

    figures = [
        Figure(
            "volume_mm3",
            "Volume",
            lambda score: {c.condition: c.volumes_mm3.get(key) or None for c in score.per_copy},
            unit="mm³",
        ),
        Figure(
            "dice",
            "Dice between copies",
            overlaps,
            better="higher",
            high=1,
            undefined=NO_OUTLINES,
        ),
        Figure("volume_change_pct", "Signed change", changes_pct, unit="%", better=0, low=-100),
        Figure(
            "abs_volume_change_pct_mean",
            "Volume change between copies",
            lambda score: {pair: abs(change) for pair, change in changes_pct(score).items()},
            unit="%",
            better="lower",
        ),
        Figure(
            "largest_volume_change_pct",
            "Largest change between copies",
            unit="%",
            better=0,
            low=-100,
            estimate=largest_change,
        ),
        Figure(
            "believable_volume_change_pct",
            "Believable volume change",
            changes_pct,
            unit="%",
            better="lower",
            pooling="repeatability",
        ),
        Figure(
            "believable_volume_change_mm3",
            "Believable change in size",
            lambda score: _of_volumes(score, key, lambda before, after: after - before),
            unit="mm³",
            better="lower",
            pooling="repeatability",
        ),
        Figure(
            "missing_copies",
            "Copies that lack it",
            lambda score: _copies_without(score, key),
            better="lower",
            pooling="total",
        ),
    ]
    return [figure.for_group(("by_structure", key), f"({name})") for figure in figures]
