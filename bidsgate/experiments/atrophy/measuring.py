"""One scan's score: each pair's measured change beside its truth."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import linear_regression
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import TableReader
from bidsgate.engine.structures import change_pct
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, DataError
from bidsgate.experiments.atrophy.maps import Maps, Volumes
from bidsgate.experiments.atrophy.options import AtrophyScoring
from bidsgate.experiments.atrophy.records import (
    MASKS,
    NEAR_ZERO,
    NO_OUTLINE,
    AtrophyScore,
    AtrophyTruth,
    Change,
    Measured,
    PairChange,
    StructureChange,
    TrueChange,
)
from bidsgate.experiments.atrophy.tables import Rows, Table, from_text_outputs
from bidsgate.experiments.atrophy.totals import is_like, refuse_part, total_of
from bidsgate.results.cases import Case, Gallery, VisitSet
from bidsgate.results.structures import LARGE_MM3
from bidsgate.storage.patterns import is_table
from bidsgate.storage.tables import read_label_names
from bidsgate.storage.volumes import Measurement, read_change

ONE_DOSE = "needs pairs with different true changes; give several factors"
_NO_VOLUMES = "the tool reports a change, not volumes"
# A ratio to a true change below either of these would mostly be the tool's noise.
_LEAST_CHANGE_PCT = 0.005
_LEAST_SHARE_OF_TARGET = 0.1
_LEAST_RESPONSE = 0.1  # of the slope that a tool's recovery implies


def score(context: ScoringContext, scoring: AtrophyScoring) -> AtrophyScore:
    truth = context.truth_record("atrophy", "truth", AtrophyTruth)
    factors = {condition: change.factor for condition, change in truth.changes.items()}
    reader = TableReader(context)
    names = read_label_names(scoring.region_names)
    rows = Rows(reader, factors) if scoring.volumes else None
    maps = Maps(context, MASKS[scoring.measures or "target"])
    measures: Any = scoring.measures or "target"

    pairs, errors = [], {}
    reports_pairs = False
    for visits in context.record.visit_sets:
        if visits.is_control:
            continue
        change = truth.changes[visits.condition]
        structures: list[StructureChange] = []
        try:
            if rows or _wrote_text(context, visits):
                read = rows.read(visits) if rows else from_text_outputs(reader, visits)
                if isinstance(read, Measurement):
                    measured, reports_pairs = read, True
                else:
                    measured, structures = _of_tables(reader, *read, truth, change, measures)
            else:
                found, counted = maps.measure(visits, change.strength != 0)
                measured, own_pct = _summed([found[label] for label in counted])
                structures = _structures(found, counted, change, names)
                measures = scoring.measures or "own"
        except BidsgateError as error:
            errors[str(error)] = error  # a sham that failed would be listed for every pair
            continue
        true_pct = own_pct if measures == "own" else getattr(change, measures).change_pct
        pairs.append(
            PairChange(
                **_compared(measured, true_pct, change),
                condition=visits.condition,
                factor=change.factor,
                structures=structures,
            )
        )
    if not pairs or (errors and all(pair.factor == 1 for pair in pairs)):
        raise next(iter(errors.values()))
    responds = False
    try:
        responds = _check_response(reader, pairs)
    except BidsgateError as error:
        errors[str(error)] = error
    scored = _of_scan(context, truth, pairs, measures, list(errors.values()))
    facts = {
        "is_lone_answer": reports_pairs and not responds,
        "may_be_a_part": not scoring.measures and _may_be_a_part(scored, truth),
    }
    return scored.model_copy(update=facts)


def _may_be_a_part(scored: AtrophyScore, truth: AtrophyTruth) -> bool:
    """A tool's own outline has its own truth, and any part of a region shrinks about alike."""
    if scored.measures == "own" or truth.target == "region" or scored.volume_before_mm3 is None:
        return False
    return not is_like(scored.volume_before_mm3, truth.changes[scored.condition].target.before_mm3)


def _check_response(reader: TableReader, pairs: Sequence[PairChange]) -> bool:
    """Refuse a tool whose answer hardly follows the truth, since it may hit one by luck.

    Returns whether there was a second truth to tell by.
    """
    main = max(pairs, key=lambda pair: abs(pair.factor - 1))
    if main.recovery is None:
        return False
    others = [(pair.injected_change_pct, pair.measured_change_pct) for pair in pairs]
    for swapped in reader.context.record.visit_sets:
        if swapped.is_control and reader.context.has_output(swapped):
            reported = read_change(reader.context.output(swapped))
            if reported:
                others.append((-main.injected_change_pct, reported.change_pct))
    true_pct, measured_pct = max(others, key=lambda each: abs(each[0] - main.injected_change_pct))
    if true_pct == main.injected_change_pct:
        return False
    slope = (measured_pct - main.measured_change_pct) / (true_pct - main.injected_change_pct)
    if abs(slope) < _LEAST_RESPONSE * abs(main.recovery):
        raise DataError(
            f"the tool reports {main.measured_change_pct:+.3g} % where the truth is "
            f"{main.injected_change_pct:+.3g} %, and {measured_pct:+.3g} % where it is "
            f"{true_pct:+.3g} %; check that it reads its input, and which visit it takes first"
        )
    return True


def _of_scan(
    context: ScoringContext,
    truth: AtrophyTruth,
    pairs: list[PairChange],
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
        picture=next(iter(context.truth_record("atrophy", "gallery", Gallery).pictures), None),
    )


def _wrote_text(context: ScoringContext, visits: VisitSet) -> bool:
    """Whether the outputs are numbers. If there are none, this gives the pair's own reason."""
    units: list[Case | VisitSet] = [*visits.cases, visits]
    paths = [context.output(unit) for unit in units if context.has_output(unit)]
    return not paths or context.scoring.tool_kind == "volumes" or is_table(paths[0])


def _of_tables(
    reader: TableReader,
    first: Table,
    second: Table,
    truth: AtrophyTruth,
    change: TrueChange,
    measures: str,
) -> tuple[Measurement, list[StructureChange]]:
    """The total of the structures that were named, or that make up what shrank; and each one."""
    (path, before), (later_path, after) = first, second
    reader.require_chosen(path, before)
    before = {key: each for key, each in before.items() if each.volume_mm3}
    after_mm3 = {key: after[key].volume_mm3 if key in after else 0.0 for key in before}
    counted = list(reader.chosen(before))
    meant = measures
    if measures == "target":
        meant = {"brain": "tissue", "region": "region"}[truth.target]
    true_mm3 = getattr(change, measures).before_mm3
    if before and not (reader.scoring.pred_label or reader.scoring.pred_column):
        counted = total_of(path, before, meant, true_mm3)
    if counted and meant != "region":
        refuse_part(path, {key: before[key] for key in counted}, true_mm3)
    total_mm3 = (
        sum(before[key].volume_mm3 for key in counted),
        sum(map(after_mm3.__getitem__, counted)),
    )
    if not all(total_mm3):
        raise DataError(
            f"{later_path if total_mm3[0] else path}: the volume is 0; the tool found nothing to "
            "measure"
        )
    lost = [key for key in counted if not after_mm3[key] and before[key].volume_mm3 >= LARGE_MM3]
    if lost:
        # As part of the loss, it would pass a lower bound on recovery.
        raise DataError(f"{later_path}: has no volume of {before[lost[0]].name} after the change")
    structures = [
        StructureChange(
            label=int(key) if key.isdecimal() else key,
            name=each.name,
            in_total=key in counted,
            measured_change_pct=change_pct(each.volume_mm3, after_mm3[key]),
            volume_before_mm3=each.volume_mm3,
            volume_after_mm3=after_mm3[key],
            injected_change_pct=None,
            error_pct=None,
            recovery=None,
            undefined=dict.fromkeys(("injected_change_pct", "error_pct", "recovery"), NO_OUTLINE),
        )
        for key, each in before.items()
        if len(before) > 1
    ]
    return Measurement.of_volumes(*total_mm3), structures


def _summed(parts: Sequence[Volumes]) -> tuple[Measurement, float]:
    """What the tool measured of some labels together, and their true change in per cent."""
    before_mm3 = sum(part.before_mm3 for part in parts)
    measured = Measurement.of_volumes(before_mm3, sum(part.after_mm3 for part in parts))
    return measured, 100 * (sum(part.true_after_mm3 for part in parts) / before_mm3 - 1)


def _structures(
    found: Mapping[int, Volumes], counted: list[int], change: TrueChange, names: Mapping[int, str]
) -> list[StructureChange]:
    return [
        StructureChange(
            **_compared(*_summed([volumes]), change),
            label=label,
            name=names.get(label, f"label {label}"),
            in_total=label in counted,
        )
        for label, volumes in found.items()
        if len(found) > 1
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
