"""Where a tool breaks, as a whole and in each structure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.experiments.robustness.records import Break, CaseScore, StructureRobustness
from bidsgate.experiments.robustness.responses import DECAY, Responses
from bidsgate.experiments.robustness.tables import CaseTable, Results
from bidsgate.imaging import Array
from bidsgate.results.structures import LARGE_MM3, SPECK_MM3, Structure, at_least
from bidsgate.stats.repeatability import repeatability_coefficient

BREAKS_BELOW = 0.8  # of the clean mean Dice
LEAST_DICE = 0.1  # marks that owe nothing to the truth reach less, and have nothing to lose
OWN_TRUTH = "the uncorrupted output is itself the truth; make the cases with --reference"
HOLDS = "the tool does not break at any severity that was tried"
WIDER_TOLERANCE = 4  # times that of a large structure


@dataclass(frozen=True)
class Structures:
    """The structures of all scans, with their mean sizes."""

    known: Mapping[str, Structure]
    tolerance_pct: float

    @classmethod
    def of(cls, results: Results) -> Structures:
        found: dict[str, list[Structure]] = {}
        for result in results:
            for key, each in result.score.structures.items():
                found.setdefault(key, []).append(each)
        known = {
            key: Structure(name=all_[0].name, volume_mm3=fmean(each.volume_mm3 for each in all_))
            for key, all_ in found.items()
        }
        return cls(known, results[0].score.volume_tolerance_pct)

    def at_least(self, least_mm3: float) -> list[str]:
        return at_least({key: each.volume_mm3 for key, each in self.known.items()}, least_mm3)


def volume_bias(table: CaseTable, key: str) -> Responses:
    """The size of a structure's volume change, less what a downsampling does to the truth too."""

    def size(case: CaseScore) -> float | None:
        change = case.volume_change_pct_by_structure.get(key)
        if change is None:
            return None if case.severity else 0.0
        low, high = sorted((0.0, case.sampling_pct_by_structure.get(key, 0.0)))
        return max(low - change, change - high, 0.0)

    return table.responses(size, falls=False)


def start_dice(dice: Responses, nulls: Array) -> float:
    """The mean that losses are measured from.

    To fall from nothing is no loss, so a null clean prediction would flatter the tool. A perfect
    one stands in for it.
    """
    return float(dice.mean(np.where(nulls, 1.0, dice.values[:, 0])[:, None])[0])


def clean_nulls(table: CaseTable) -> Array:
    return np.array([case.outcome != "scored" for case in table.column(0)])


def breaks(table: CaseTable, structures: Structures) -> list[Break]:
    """Every way in which the tool first breaks under one corruption; the earliest first."""
    found = []
    unmoved = table.responses(lambda case: case.unmoved, falls=False)
    for severity, _ in _first(table, unmoved.mean(unmoved.values), lambda share: share > 0.5):
        found.append(Break(severity=severity, cause="unmoved"))
    large = structures.at_least(LARGE_MM3)
    judged = structures.at_least(SPECK_MM3)
    of_volume = []
    for key in judged:
        limit_pct = structures.tolerance_pct * (1 if key in large else WIDER_TOLERANCE)
        means = volume_bias(table, key).means
        for severity, size in _first(table, means, lambda size, most=limit_pct: size > most):
            cases = (case for row in table.cases for case in row if case)
            sign = np.sign(sum(c.volume_change_pct_by_structure.get(key, 0) for c in cases)) or 1
            of_volume.append(
                Break(severity=severity, cause="volume", structure=key, value=sign * size)
            )
    found += sorted(of_volume, key=lambda each: -abs(each.value or 0))
    for key in judged:
        dice = table.responses(partial(_dice_of, key=key), falls=True)
        found += _dice_break(table, dice, dice.values[:, 0] == 0, key)
    found += _dice_break(table, table.dice, clean_nulls(table), None)
    partly_run = {s for place, s in enumerate(table.severities) if not table.is_whole(place)}
    found = [each.model_copy(update={"estimated": each.severity in partly_run}) for each in found]
    return sorted(found, key=lambda each: each.severity)


def by_structure(
    results: Results, structures: Structures, all_breaks: Iterable[Break]
) -> dict[str, StructureRobustness]:
    """Worst first: those that break, and then by the loss of Dice or of volume."""
    first: dict[str | None, int] = {}
    for each in all_breaks:
        first[each.structure] = min(each.severity, first.get(each.structure, each.severity))
    found = {
        key: _structure(results, key, each, first.get(key))
        for key, each in structures.known.items()
    }
    judged = structures.at_least(SPECK_MM3)

    def badness(key: str) -> tuple[bool, bool, float]:
        each = found[key]
        lost = 0.0 if each.dice is None else (each.clean_dice or 1) - each.dice
        return (
            key in judged,
            bool(each.breaks_at),
            max(lost, abs(each.volume_change_pct or 0) / 100),
        )

    return {key: found[key] for key in sorted(found, key=badness, reverse=True)}


def _structure(
    results: Results, key: str, structure: Structure, breaks_at: int | None
) -> StructureRobustness:
    cases = [(f"{r.scan} {c.condition}", c) for r in results for c in r.score.cases[1:]]
    overlaps = [(c.dice_by_structure[key], name) for name, c in cases if key in c.dice_by_structure]
    changes = [
        (c.volume_change_pct_by_structure[key], name, DECAY**c.severity)
        for name, c in cases
        if key in c.volume_change_pct_by_structure
    ]
    clean = [r.score.cases[0].dice_by_structure.get(key) for r in results]
    clean_dice = [each for each in clean if each is not None]
    dice, dice_case = min(overlaps, key=lambda each: each[0], default=(None, None))
    change_pct, change_case, _ = max(changes, key=lambda each: abs(each[0]), default=(None,) * 3)
    believable_pct = None
    if changes:
        believable_pct = repeatability_coefficient([c[0] for c in changes], [c[2] for c in changes])
    figures: dict[str, Any] = {
        "clean_dice": fmean(clean_dice) if clean_dice else None,
        "dice": dice,
        "volume_change_pct": change_pct,
        "believable_volume_change_pct": believable_pct,
    }
    reason = "no case has an outline" if changes else "no case has a known true volume"
    undefined = {name: reason for name, value in figures.items() if value is None}
    if results[0].score.truth == "consistency":
        figures["clean_dice"], undefined["clean_dice"] = None, OWN_TRUTH
    if not breaks_at:
        undefined["breaks_at"] = HOLDS
    return StructureRobustness(
        **dict(structure),
        **figures,
        dice_case=dice_case,
        volume_change_case=change_case,
        breaks_at=breaks_at,
        undefined=undefined,
    )


def _dice_of(case: CaseScore, key: str) -> float | None:
    """A label that only corrupted cases have is held against a perfect score."""
    return case.dice_by_structure.get(key, None if case.severity or case.dice is None else 1.0)


def _dice_break(table: CaseTable, dice: Responses, nulls: Array, key: str | None) -> list[Break]:
    least = max(BREAKS_BELOW * start_dice(dice, nulls), LEAST_DICE)
    found = _first(table, dice.means, lambda mean: mean < least)
    return [Break(severity=s, cause="dice", structure=key, value=mean) for s, mean in found]


def _first(
    table: CaseTable, means: Array, broken: Callable[..., bool]
) -> Iterator[tuple[int, float]]:
    """The first broken severity and its mean, if any. Only those that were run are judged."""
    for severity, mean in zip(table.severities[1:], means[1:].tolist(), strict=True):
        if severity in table.run and broken(mean):
            yield severity, mean
            return
