"""A corruption's curve: the figures at each severity, and their weighted means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.experiments.robustness import breaks
from bidsgate.experiments.robustness.records import (
    Break,
    Curve,
    Level,
    RobustnessScore,
)
from bidsgate.experiments.robustness.responses import Responses
from bidsgate.experiments.robustness.tables import CaseTable
from bidsgate.imaging import Array
from bidsgate.results.base import Interval
from bidsgate.results.structures import LARGE_MM3
from bidsgate.stats import pooled
from bidsgate.stats.pooled import Estimate

COUNTS = ("null_predictions", "failed_cases", "empty_truths")
NO_TRUTH = "the corruption left nothing of the truth"
NO_DISTANCE = "a label map's distances are measured against a --reference only"
NOTHING_TO_LOSE = f"Dice is under {breaks.LEAST_DICE} before any corruption"
Scans = Sequence[int]


def why_null(figure: str, score: RobustnessScore) -> str:
    if "volume" in figure:
        if score.marks_lesions:
            return "lesions are judged by Dice"
        return "the true volume is not known"
    if not score.has_outlines:
        return "a table has no outlines"
    if "hd95" in figure and score.cases[0].hd95_mm is None:
        return NO_DISTANCE
    if "_sd" in figure and score.suite:
        return "a spread needs two subjects, with all their cases run"
    if "_sd" in figure:
        return "a spread needs two subjects"
    if "without_nulls" in figure:
        return "there is no prediction that is not null"
    return NO_TRUTH


@dataclass(frozen=True)
class Degradation:
    """How a tool fares under one corruption."""

    table: CaseTable
    structures: breaks.Structures
    example: RobustnessScore
    _main_by_scans: dict[tuple[int, ...], dict[str, float | None]] = field(default_factory=dict)

    @property
    def first_severity(self) -> int:
        """The mildest severity in a weighted mean: an output always agrees with itself."""
        if self.example.truth == "consistency":
            return 1
        return 0

    @cached_property
    def breaks(self) -> list[Break]:
        return breaks.breaks(self.table, self.structures)

    @cached_property
    def hd95_without_nulls(self) -> Responses:
        return self.table.responses(
            lambda case: case.hd95_mm if case.outcome == "scored" else None, falls=False
        )

    @cached_property
    def worst_volume_bias(self) -> Responses:
        """At each severity, that of the large structure whose mean is greatest there."""
        table = self.table
        nothing = table.responses(lambda case: None, falls=False)
        values, greatest = nothing.values, np.full(len(table.severities), -np.inf)
        for key in self.structures.at_least(LARGE_MM3):
            bias = breaks.volume_bias(table, key)
            greater = bias.means > greatest
            values = np.where(greater, bias.filled, values)
            greatest = np.where(greater, bias.means, greatest)
        return replace(nothing, values=values, ran=np.ones_like(nothing.ran))

    @property
    def volume(self) -> Array:
        return self.worst_volume_bias.means

    @property
    def is_judged(self) -> bool:
        run = [0 < severity <= self.table.harshest for severity in self.table.severities]
        if np.isfinite(self.table.dice.means[run]).any() or np.isfinite(self.volume[run]).any():
            return True
        return bool(self.breaks)

    def spread(self, responses: Responses) -> Array:
        """The SD over subjects, which estimates would make too small."""
        subjects = np.ma.masked_invalid(responses.by_subject(responses.values))
        known = responses.ran.all(axis=0) & (subjects.count(axis=0) > 1)
        return np.where(known, subjects.std(axis=0, ddof=1).filled(np.nan), np.nan)

    def level(self, place: int) -> Level:
        table, cases = self.table, self.table.column(place)
        estimated = len(table.cases) - len(cases)
        figures = {
            "dice_sd": _figure(self.spread(table.dice)[place]),
            "hd95_sd_mm": _figure(self.spread(table.hd95)[place]),
            "hd95_without_nulls_mm": _figure(self.hd95_without_nulls.means[place]),
            "abs_volume_change_pct": _figure(self.volume[place]),
        }
        for name, each, high in (("dice", table.dice, 1), ("hd95_mm", table.hd95, np.inf)):
            values = each.by_subject(each.filled)[:, place]
            mean = pooled.mean(values, range(len(values)), 0, high)
            figures[name] = Estimate(mean.value) if estimated else mean
        outlined = self.example.has_outlines
        return Level(
            **self.fields(figures),
            severity=table.severities[place],
            cases=len(cases),
            estimated_cases=estimated,
            null_predictions=sum(c.outcome == "null" and bool(c.truth_mm3) for c in cases),
            failed_cases=sum(case.outcome == "failed" for case in cases),
            empty_truths=sum(outlined and case.dice is None for case in cases),
            unchanged_cases=sum(case.unchanged for case in cases),
        )

    def fields(self, figures: dict[str, Estimate]) -> dict[str, Any]:
        """The figures as a record's fields, with a reason for each that is undefined."""
        explained = {
            name: Estimate(figure.value, figure.interval, why_null(name, self.example))
            for name, figure in figures.items()
        }
        return pooled.fields(**explained)

    def main_figures(self, scans: Scans) -> dict[str, float | None]:
        """The figures that have intervals, on some of the scans."""
        key = tuple(scans)
        if key not in self._main_by_scans:
            dice, hd95 = self.table.dice.of(scans), self.table.hd95.of(scans)
            self._main_by_scans[key] = {
                **self.dice_figures(dice, dice.means, breaks.clean_nulls(self.table)[list(scans)]),
                "hd95_weighted_mean_mm": hd95.weighted(hd95.means, self.first_severity),
            }
        return self._main_by_scans[key]

    def dice_figures(self, dice: Responses, means: Array, nulls: Array) -> dict[str, float | None]:
        corrupted = dice.weighted(means, 1)
        loss = None
        if corrupted is not None:
            loss = breaks.start_dice(dice, nulls) - corrupted
        return {
            "dice_weighted_mean": dice.weighted(means, self.first_severity),
            "dice_degradation": loss,
        }

    def limits(self, name: str, *, each_scan: bool) -> list[float | None]:
        """A figure of Dice, if the cases that were not run are as bad, or as good, as can be."""
        dice = self.table.dice
        nulls = breaks.clean_nulls(self.table)
        return [
            self.dice_figures(dice, means, nulls)[name]
            for means in dice.limits(each_scan=each_scan)
        ]

    def _weighted_figures(self, nulls: Array) -> dict[str, Estimate]:
        """Each measure's weighted mean, and its degradation. `nulls` marks null clean outputs."""
        table, weighted = self.table, self.table.dice.weighted
        figures = pooled_figures([self])
        # As for Dice, a null clean prediction counts as a perfect one where losses are measured.
        start_mm = table.hd95.mean(np.where(nulls, 0.0, table.hd95.values[:, 0])[:, None])[0]
        for stem, unit, means, start in (
            ("hd95", "_mm", table.hd95.means, start_mm),
            ("hd95_without_nulls", "_mm", self.hd95_without_nulls.means, None),
            ("dice_sd", "", self.spread(table.dice), None),
            ("hd95_sd", "_mm", self.spread(table.hd95), None),
        ):
            if start is None:
                start = means[0]
            corrupted = weighted(means, 1)
            mean = rise = None
            if corrupted is not None:
                rise = corrupted - start
            if corrupted is not None or "_sd" not in stem:
                mean = weighted(means, self.first_severity)
            figures.setdefault(f"{stem}_weighted_mean{unit}", _figure(mean))
            figures[f"{stem}_degradation{unit}"] = _figure(rise)
        figures["abs_volume_change_pct_weighted_mean"] = _figure(weighted(self.volume, 1))
        return figures

    def _weighted_fields(self, levels: Sequence[Level]) -> dict[str, Any]:
        """The weighted figures as a record's fields, without those that would mislead."""
        nulls = breaks.clean_nulls(self.table)
        figures = self._weighted_figures(nulls)
        found = self.fields(figures)
        # Nulls are all alike, so they can narrow a spread.
        any_null = nulls.any() or any(each.null_predictions or each.failed_cases for each in levels)
        for name in figures:
            if any_null and "_sd" in name and found[name] is not None:
                found[name] = None
                found["undefined"][name] = "null predictions distort the spread"

        if breaks.start_dice(self.table.dice, nulls) < breaks.LEAST_DICE:
            for name in figures:
                if "degradation" in name:
                    withhold_loss(found, name)
        return found

    @cached_property
    def curve(self) -> Curve:
        table = self.table
        levels = [self.level(place) for place in range(1, len(table.severities))]
        found = self._weighted_fields(levels)
        broken = self.breaks[0] if self.breaks else None
        judged = [
            level.severity
            for level in levels
            if level.dice is not None or level.abs_volume_change_pct is not None
        ]
        held = [severity for severity in judged if severity in table.run]
        if broken:
            held = [severity for severity in held if severity < broken.severity]
        elif judged:
            found["undefined"]["breaks_at"] = breaks.HOLDS
        else:
            found["undefined"]["breaks_at"] = self.why_unjudged
        found |= {name: sum(getattr(each, name) for each in levels) for name in COUNTS}
        return Curve(
            **found,
            breaks_at=broken.severity if broken else None,
            first_break=broken,
            holds_to=max(held, default=0),
            levels=levels,
        )

    @property
    def why_unjudged(self) -> str:
        return why_null("dice" if self.example.has_outlines else "volume", self.example)


def pooled_figures(corruptions: Sequence[Degradation]) -> dict[str, Estimate]:
    """Means over corruptions, with intervals over subjects that allow for the cases not run."""
    subjects = corruptions[0].table.subjects
    figures = {}
    for name, low, high in (
        ("dice_weighted_mean", 0.0, 1.0),
        ("dice_degradation", -1.0, 1.0),
        ("hd95_weighted_mean_mm", 0.0, np.inf),
    ):

        def mean(scans: Scans, name: str = name) -> float | None:
            return mean_of_known([each.main_figures(scans)[name] for each in corruptions])

        figure = pooled.statistic(mean, range(len(subjects)), subjects, low, high)
        if not all(each.table.dice.ran.all() for each in corruptions):
            if "dice" in name:
                figure = _widened(figure, name, corruptions, low)
            else:
                figure = Estimate(figure.value)
        figures[name] = figure
    return figures


def _widened(
    figure: Estimate, name: str, corruptions: Sequence[Degradation], low: float
) -> Estimate:
    """The figure, with its interval widened to allow for the cases that were not run.

    If it had no interval over subjects, the new one holds for these scans only.
    """
    value = figure.value
    if value is None:
        return figure
    limits = zip(
        *(each.limits(name, each_scan=not figure.interval) for each in corruptions), strict=True
    )
    ends = [value, *(end for end in map(mean_of_known, limits) if end is not None)]
    sampled = figure.interval or Interval(low=value, high=value, over="cases")
    interval = Interval(
        low=min(max(sampled.low + min(ends) - value, low), value),
        high=max(min(sampled.high + max(ends) - value, 1.0), value),
        over=sampled.over,
    )
    return Estimate(value, interval)


def withhold_loss(fields: dict[str, Any], name: str) -> None:
    """A tool that is bad before any corruption would seem to lose little."""
    fields[name] = None
    fields["undefined"][name] = NOTHING_TO_LOSE
    fields["intervals"].pop(name, None)


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _figure(value: float | None) -> Estimate:
    if value is None or np.isnan(value):
        return Estimate(None)
    return Estimate(float(value))
