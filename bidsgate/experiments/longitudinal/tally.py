"""A lesion's fate from its volumes, and a tracker's calls against the true fates."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from bidsgate.experiments.longitudinal.options import SeriesScoring
from bidsgate.experiments.longitudinal.records import (
    FATES,
    MISSED,
    Fate,
    FateTally,
    LesionCall,
    SeriesTruth,
    Tracking,
)

COLUMNS = (
    *("visit", "time_years", "lesion", "origin", "fate", "volume_mm3"),
    *("call", "change_pct", "atrophy_factor", "centre_x_mm", "centre_y_mm", "centre_z_mm"),
)
NO_LESION = "no lesion was scored"
NO_VOLUMES = "the tracker gave no volume change for a lesion that was there at first"


def fate_of(before_mm3: float, after_mm3: float, years: float, band_pct: float) -> Fate | None:
    """By the compound change a year; `None` for a lesion that is absent at both visits.

    >>> fate_of(100, 118, 2, 9), fate_of(100, 120, 2, 9), fate_of(100, 95, 0.5, 9)
    ('stable', 'enlarging', 'shrinking')
    """
    if not before_mm3:
        return "new" if after_mm3 else None
    if not after_mm3:
        return "resolved"
    rate = math.log(after_mm3 / before_mm3) / years
    if rate > math.log1p(band_pct / 100):
        return "enlarging"
    return "shrinking" if rate < math.log1p(-band_pct / 100) else "stable"


def change_pct(before_mm3: float | None, after_mm3: float | None) -> float | None:
    if not before_mm3 or after_mm3 is None:
        return None
    return 100 * (after_mm3 / before_mm3 - 1)


def truth_rows(truth: SeriesTruth) -> Iterator[dict[str, Any]]:
    """With `call`, the table is also what a perfect tracker would write."""
    for number, visit in enumerate(truth.visits):
        years = visit.time_years - truth.visits[0].time_years
        for lesion in truth.lesions:
            volumes = lesion.volumes_mm3[0], lesion.volumes_mm3[number]
            change = change_pct(*volumes)
            yield {
                "visit": int(visit.name.removeprefix("v")),
                "time_years": visit.time_years,
                "lesion": lesion.index,
                "origin": lesion.origin,
                "fate": lesion.design,
                "volume_mm3": volumes[1],
                "call": fate_of(*volumes, years, SeriesScoring.band) if number else None,
                "change_pct": change and round(change, 4),
                "atrophy_factor": lesion.atrophy_factors[number],
            } | dict(zip(COLUMNS[-3:], lesion.centres_mm[number], strict=True))


def balanced_accuracy(calls: Sequence[LesionCall]) -> float | None:
    """The mean, over the fates that occur, of the share that was called correctly."""
    lesions = Counter(each.fate for each in calls)
    correct = Counter(each.fate for each in calls if each.correct)
    return fmean(correct[fate] / count for fate, count in lesions.items()) if calls else None


def tracking(calls: Sequence[LesionCall], false: Sequence[str], fragments: int) -> Tracking:
    """The figures of one follow-up. `false` holds what each false lesion was called."""
    by_fate = {fate: _tally([each for each in calls if each.fate == fate]) for fate in FATES}
    pairs: Counter[tuple[str, str]] = Counter((each.fate, each.call) for each in calls)
    errors = [abs(each.change_error_pct) for each in calls if each.change_error_pct is not None]
    whole = _tally(calls)
    undefined = {}
    if not errors:
        undefined["abs_change_error_pct_mean"] = NO_VOLUMES
    if not calls:
        undefined |= dict.fromkeys(("correct_fraction", "balanced_accuracy"), NO_LESION)
    return Tracking(
        **whole.model_dump(include={"lesions", "correct", "missed", "correct_fraction"}),
        balanced_accuracy=balanced_accuracy(calls),
        false_lesions=len(false),
        false_new=sum(call == "new" for call in false),
        fragments=fragments,
        abs_change_error_pct_mean=fmean(errors) if errors else None,
        by_fate={str(fate): tally for fate, tally in by_fate.items()},
        confusion={fate: {call: pairs[fate, call] for call in (*FATES, MISSED)} for fate in FATES},
        undefined=undefined,
    )


def _tally(calls: Sequence[LesionCall]) -> FateTally:
    correct = sum(each.correct for each in calls)
    errors = [each.change_error_pct for each in calls if each.change_error_pct is not None]
    undefined = {}
    if not calls:
        undefined["correct_fraction"] = NO_LESION
    if not errors:
        undefined["change_error_pct_mean"] = NO_VOLUMES
    return FateTally(
        lesions=len(calls),
        correct=correct,
        missed=sum(each.call == MISSED for each in calls),
        correct_fraction=correct / len(calls) if calls else None,
        change_error_pct_mean=fmean(errors) if errors else None,
        undefined=undefined,
    )
