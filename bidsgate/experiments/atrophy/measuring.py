"""One scan's score: each pair's measured change beside its truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import linear_regression
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError
from bidsgate.experiments.atrophy.make import MASKS
from bidsgate.experiments.atrophy.maps import Maps, Volumes
from bidsgate.experiments.atrophy.options import AtrophyScoring
from bidsgate.experiments.atrophy.records import (
    AtrophyScore,
    AtrophyTruth,
    Change,
    Measured,
    Pair,
    Structure,
    TrueChange,
)
from bidsgate.experiments.atrophy.tables import Rows, from_text_outputs
from bidsgate.results.cases import Case, Gallery, VisitSet
from bidsgate.storage.images import strip_extension
from bidsgate.storage.tables import read_label_names
from bidsgate.storage.volumes import Measurement

NEAR_ZERO = "the true change is near zero, so see the error instead"
ONE_DOSE = "needs pairs with different true changes; give several factors"
_NO_VOLUMES = "the tool reports a change, not volumes"
# A ratio to a true change below either of these would mostly be the tool's noise.
_LEAST_CHANGE_PCT = 0.005
_LEAST_SHARE_OF_TARGET = 0.1


def score(context: ScoringContext, scoring: AtrophyScoring) -> AtrophyScore:
    truth = context.truth_record("atrophy", "truth", AtrophyTruth)
    factors = {condition: change.factor for condition, change in truth.changes.items()}
    rows = Rows(context, scoring.volumes, factors) if scoring.volumes else None
    maps = Maps(context, MASKS[scoring.measures or "target"])
    names = read_label_names(scoring.region_names)
    measures: Any = scoring.measures or "target"

    pairs, errors = [], {}
    for visits in context.record.visit_sets:
        change = truth.changes[visits.condition]
        structures: list[Structure] = []
        try:
            if rows or _wrote_text(context, visits):
                measured = rows.measure(visits) if rows else from_text_outputs(context, visits)
            else:
                found, counted = maps.measure(visits, change.strength != 0)
                measured, own_pct = _summed([found[label] for label in counted])
                structures = _structures(found, counted, change, names) if len(found) > 1 else []
                measures = scoring.measures or "own"
        except BidsgateError as error:
            errors[str(error)] = error  # a sham that failed would be listed for every pair
            continue
        true_pct = own_pct if measures == "own" else getattr(change, measures).change_pct
        pairs.append(
            Pair(
                **_compared(measured, true_pct, change),
                condition=visits.condition,
                factor=change.factor,
                structures=structures,
            )
        )
    if not pairs or (errors and all(pair.factor == 1 for pair in pairs)):
        raise next(iter(errors.values()))
    return _of_scan(context, truth, pairs, measures, list(errors.values()))


def _of_scan(
    context: ScoringContext,
    truth: AtrophyTruth,
    pairs: list[Pair],
    measures: Measured,
    errors: Sequence[BidsgateError],
) -> AtrophyScore:
    main = max(pairs, key=lambda pair: abs(pair.factor - 1))
    figures = main.model_dump(include=set(Change.model_fields))
    slope = intercept = None
    if len({pair.factor for pair in pairs}) < 2:
        figures["undefined"] |= dict.fromkeys(("slope", "intercept_pct"), ONE_DOSE)
    elif main.recovery is None:
        figures["undefined"] |= dict.fromkeys(("slope", "intercept_pct"), NEAR_ZERO)
    else:
        slope, intercept = linear_regression(
            [pair.injected_change_pct for pair in pairs],
            [pair.measured_change_pct for pair in pairs],
        )
    return AtrophyScore(
        **figures,
        target=truth.target,
        measures=measures,
        condition=main.condition,
        injected_factor=1 + main.injected_change_pct / 100,
        measured_factor=1 + main.measured_change_pct / 100,
        slope=slope,
        intercept_pct=intercept,
        pairs=pairs,
        failures=[failure(context.record, "atrophy", "score", error) for error in errors],
        picture=context.truth_record("atrophy", "gallery", Gallery).pictures[0],
    )


def _wrote_text(context: ScoringContext, visits: VisitSet) -> bool:
    """Whether the outputs are numbers. If there are none, this gives the pair's own reason."""
    units: list[Case | VisitSet] = [*visits.cases, visits]
    paths = [context.output(unit) for unit in units if context.has_output(unit)]
    return not paths or (not paths[0].is_dir() and strip_extension(paths[0].name) is None)


def _summed(parts: Sequence[Volumes]) -> tuple[Measurement, float]:
    """What the tool measured of some labels together, and their true change in per cent."""
    before_mm3 = sum(part.before_mm3 for part in parts)
    measured = Measurement.of_volumes(before_mm3, sum(part.after_mm3 for part in parts))
    return measured, 100 * (sum(part.true_after_mm3 for part in parts) / before_mm3 - 1)


def _structures(
    found: Mapping[int, Volumes], counted: list[int], change: TrueChange, names: Mapping[int, str]
) -> list[Structure]:
    return [
        Structure(
            **_compared(*_summed([volumes]), change),
            label=label,
            name=names.get(label, f"label {label}"),
            in_total=label in counted,
        )
        for label, volumes in found.items()
    ]


def _compared(measured: Measurement, true_pct: float, change: TrueChange) -> dict[str, Any]:
    """The fields of a `Change`."""
    least_pct = max(_LEAST_CHANGE_PCT, _LEAST_SHARE_OF_TARGET * abs(change.target.change_pct))
    near_zero = abs(true_pct) < least_pct
    undefined = {"recovery": NEAR_ZERO} if near_zero else {}
    if measured.before_mm3 is None:
        undefined |= dict.fromkeys(("volume_before_mm3", "volume_after_mm3"), _NO_VOLUMES)
    return {
        "injected_change_pct": true_pct,
        "measured_change_pct": measured.change_pct,
        "error_pct": measured.change_pct - true_pct,
        "recovery": None if near_zero else measured.change_pct / true_pct + 0.0,
        "volume_before_mm3": measured.before_mm3,
        "volume_after_mm3": measured.after_mm3,
        "undefined": undefined,
    }
