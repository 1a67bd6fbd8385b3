"""ROOD-MRI's summaries over severities, arranged so that a null prediction improves none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from bidsgate.experiments.robustness.records import (
    Aggregates,
    CaseScore,
    Curve,
    Level,
    RobustnessScore,
)
from bidsgate.results.base import Interval, ScanResult
from bidsgate.stats import intervals

Cases = Sequence[tuple[str, CaseScore]]
"""Each with its subject."""

BREAKS_BELOW = 0.8  # of the clean mean Dice
_DECAY = 2 / 3
_COUNTS = ("null_predictions", "failed_cases", "empty_truths")
NO_TRUTH = "the corruption left nothing of the truth"
_HOLDS = "the tool does not break at any severity that was tried"


def weighted_mean(by_severity: Mapping[int, float | None]) -> float | None:
    """The mean with weights of (2/3)ˢ. A severity without a value takes its weight with it.

    >>> round(weighted_mean({s: 0.9 - 0.1 * s for s in range(6)}), 6)
    0.757744
    """
    known = {s: value for s, value in by_severity.items() if value is not None}
    return fmean(known.values(), [_DECAY**s for s in known]) if known else None


def degradation(clean: float | None, corrupted: Mapping[int, float | None]) -> float | None:
    """The weighted mean of the fall from the clean value.

    >>> round(degradation(0.9, {s: 0.9 - 0.1 * s for s in range(1, 6)}), 6)
    0.224171
    """
    mean = weighted_mean(corrupted)
    return None if clean is None or mean is None else clean - mean


def level(severity: int, cases: Cases) -> Level:
    """One severity of one corruption, over subjects."""
    dice = _by_subject((subject, case.dice) for subject, case in cases)
    hd95 = _by_subject((subject, case.hd95_mm) for subject, case in cases)
    found = _by_subject((s, case.hd95_mm) for s, case in cases if case.outcome == "scored")
    figures = {
        "dice": fmean(dice) if dice else None,
        "dice_sd": stdev(dice) if len(dice) > 1 else None,
        "hd95_mm": fmean(hd95) if hd95 else None,
        "hd95_sd_mm": stdev(hd95) if len(hd95) > 1 else None,
        "hd95_without_nulls_mm": fmean(found) if found else None,
    }
    return Level(
        **figures,
        severity=severity,
        cases=len(cases),
        null_predictions=sum(case.outcome == "null" and case.dice is not None for _, case in cases),
        failed_cases=sum(case.outcome == "failed" for _, case in cases),
        empty_truths=sum(case.dice is None for _, case in cases),
        unchanged_cases=sum(case.unchanged for _, case in cases),
        undefined={n: _why(n) if dice else NO_TRUTH for n, v in figures.items() if v is None},
        intervals=intervals.present(
            dice=intervals.mean(dice, range(len(dice)), 0, 1),
            hd95_mm=intervals.mean(hd95, range(len(hd95)), 0),
        ),
    )


def curve(clean_cases: Cases, corrupted: Mapping[int, Cases]) -> Curve:
    """One corruption's levels and their aggregates."""
    clean = level(0, clean_cases)
    levels = [level(severity, corrupted[severity]) for severity in sorted(corrupted)]
    # To fall from nothing is no loss, so a null clean prediction would flatter the tool. Losses
    # are measured from a perfect one in its place.
    perfect = {"dice": 1.0, "hd95_mm": 0.0}
    start = level(
        0,
        [(s, c if c.outcome == "scored" else c.model_copy(update=perfect)) for s, c in clean_cases],
    )
    # Nulls are all alike, so they can narrow a spread.
    any_null = any(each.null_predictions or each.failed_cases for each in (clean, *levels))

    figures: dict[str, Any] = {}
    undefined = {}
    for name in ("dice", "hd95_mm", "hd95_without_nulls_mm", "dice_sd", "hd95_sd_mm"):
        values = {each.severity: getattr(each, name) for each in levels}
        mean = weighted_mean({0: getattr(clean, name), **values})
        fall = degradation(getattr(start, name), values)
        loss = fall if fall is None or name == "dice" else 0.0 - fall
        withheld = any_null and "_sd" in name and len({s for s, _ in clean_cases}) > 1
        stem = name.removesuffix("_mm")
        for kind, value in (("weighted_mean", mean), ("degradation", loss)):
            key = f"{stem}_{kind}{name.removeprefix(stem)}"
            figures[key] = None if withheld else value
            if figures[key] is None:
                undefined[key] = "null predictions distort the spread" if withheld else _why(name)

    least = BREAKS_BELOW * (start.dice or 0.0)
    tried = [each for each in levels if each.dice is not None]
    # A Dice of 0 is broken even where the clean one is 0 too.
    breaks_at = next((e.severity for e in tried if not e.dice or e.dice < least), None)
    return Curve(
        **figures,
        **{name: sum(getattr(each, name) for each in levels) for name in _COUNTS},
        breaks_at=breaks_at,
        holds_to=max((e.severity for e in tried if e.severity < (breaks_at or 99)), default=0),
        levels=levels,
        undefined=undefined | ({} if breaks_at else {"breaks_at": _HOLDS if tried else NO_TRUTH}),
    )


def overall(clean: Level, curves: Sequence[Curve]) -> dict[str, Any]:
    """The fields of `Aggregates`, with every corruption weighing the same."""
    figures: dict[str, Any] = {
        name: sum(getattr(each, name) for each in (clean, *curves)) for name in _COUNTS
    }
    # What leaves no truth at any severity says nothing of the tool.
    curves = [c for c in curves if c.dice_degradation is not None] or curves
    figures["breaks_at"] = min((each.breaks_at for each in curves if each.breaks_at), default=None)
    held = [each.holds_to for each in curves if each.breaks_at]
    figures["holds_to"] = min(held) if held else max(each.holds_to for each in curves)
    undefined = {} if held else {"breaks_at": curves[0].undefined["breaks_at"]}
    for name in Aggregates.model_fields:
        if name not in (*figures, "undefined"):
            reasons = [each.undefined[name] for each in curves if name in each.undefined]
            figures[name] = None if reasons else fmean(getattr(each, name) for each in curves)
            undefined |= {name: reasons[0]} if reasons else {}
    return figures | {"undefined": undefined}


def scan_mean(score: RobustnessScore, figure: str = "dice", only: str = "") -> float | None:
    """One scan's weighted mean, over all its corruptions or one."""
    clean, *cases = score.cases
    curves: dict[str | None, dict[int, float | None]] = {}
    for case in (case for case in cases if not only or case.corruption == only):
        curve = curves.setdefault(case.corruption, {0: getattr(clean, figure)})
        curve[case.severity] = getattr(case, figure)
    return fmean(weighted_mean(each) or 0.0 for each in curves.values()) if curves else None


def mean_intervals(results: Sequence[ScanResult[RobustnessScore]]) -> dict[str, Interval]:
    """Of the two weighted means over all corruptions."""
    dice, hd95 = (
        _by_subject((result.subject, scan_mean(result.score, figure)) for result in results)
        for figure in ("dice", "hd95_mm")
    )
    return intervals.present(
        dice_weighted_mean=intervals.mean(dice, range(len(dice)), 0, 1),
        hd95_weighted_mean_mm=intervals.mean(hd95, range(len(hd95)), 0),
    )


def _by_subject(values: Iterable[tuple[str, float | None]]) -> list[float]:
    """Each subject's mean, so that one with many visits weighs no more than the others."""
    grouped = defaultdict(list)
    for subject, value in values:
        if value is not None:
            grouped[subject].append(value)
    return [fmean(each) for each in grouped.values()]


def _why(name: str) -> str:
    if "_sd" in name:
        return "a spread needs two subjects"
    return "there is no prediction that is not null" if "without_nulls" in name else NO_TRUTH
