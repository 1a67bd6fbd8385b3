"""Atrophy on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.atrophy.records import (
    AtrophyEvidence,
    AtrophyScore,
    AtrophyScores,
    MeanChange,
    MeanStructure,
)
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Pictures, Row, Series, Table, Text
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import Check, Fall, Headline, Section, Weakness, headline, scalars
from bidsgate.results.structures import LARGE_MM3
from bidsgate.stats.repeatability import repeatability_coefficient

_TRUTHS = {
    "target": "the target",
    "tissue": "the brain tissue",
    "mask": "the whole brain mask",
    "own": "the tool's own outline on the image before",
}
_MEANS = ("True change, %", "Measured, %", "Absolute error", "Recovery")


def _total(scores: AtrophyScores) -> AtrophyEvidence:
    assert scores.summary
    return scores.summary


def _signed(change_pct: float | None) -> str:
    return number(change_pct and round(change_pct, 4), "%", signed=True)


def _parts(total: AtrophyEvidence) -> list[str]:
    """The structures that the headline adds up, largest first."""
    largest = sorted(total.by_structure.values(), key=lambda each: -each.volume_before_mm3_mean)
    return [
        each.name
        + f" (in {counted(each.scans_in_total, 'scan')})" * (each.scans_in_total < each.scans)
        for each in largest
        if each.in_total
    ]


def _headlines(scores: AtrophyScores) -> Iterator[Headline]:
    total = _total(scores)
    largest = max(total.by_condition.values(), key=lambda dose: abs(dose.factor - 1))
    scans = counted(largest.scans, "scan")
    of = f"of a true change of {_signed(total.injected_change_pct_mean)}, in {scans}"
    if parts := _parts(total):
        of += f"; adds up {listed(parts) if len(parts) <= 3 else counted(len(parts), 'structure')}"
    recovery = headline(total, "recovery_mean", "Atrophy recovery", of)
    error = headline(total, "abs_error_pct_mean", "Error of volume change", of, unit="points")
    yield from (error, recovery) if total.recovery_mean is None else (recovery, error)
    if total.slope is not None:
        yield headline(total, "slope", "Slope", counted(total.pairs, "pair"))
    if total.unchanged_pairs:
        of = f"a lower bound, from {counted(total.unchanged_pairs, 'unchanged pair')}"
        yield headline(total, "smallest_detectable_change_pct", "Smallest change", of, unit="%")


def _weaknesses(scores: AtrophyScores) -> Iterator[Weakness]:
    total = _total(scores)
    true, measured = map(_signed, (total.injected_change_pct_mean, total.measured_change_pct_mean))
    if total.recovery_mean is None:
        if (error := total.abs_error_pct_mean) > 0.2:
            text = f"Is off by {number(error, '%')} in a volume that hardly changed ({true})."
            yield Weakness(text, error / (error + 2))
    elif abs(total.recovery_mean - 1) > 0.1:
        text = f"Measures a volume change of {true} as {measured}."
        yield Weakness(text, min(abs(total.recovery_mean - 1), 1))
    doses = [d for d in total.by_condition.values() if d.detected is not None]
    if missed := [dose for dose in doses if (dose.detected or 0) < dose.scans / 2]:
        largest = max((dose.injected_change_pct_mean for dose in missed), key=abs)
        text = f"Cannot tell a volume change of {_signed(largest)} from rescan noise."
        yield Weakness(text, len(missed) / len(doses))
    ratios = {
        each.name: each.recovery_mean
        for each in total.by_structure.values()
        if each.recovery_mean is not None and each.volume_before_mm3_mean >= LARGE_MM3
    }
    if off := [name for name, ratio in ratios.items() if abs(ratio - 1) > 0.5]:
        of = counted(len(ratios), "structure")
        text = (
            f"Is off by over half of the true change in {len(off)} of {of} of 1 ml or more, worst "
            f"in {off[0]}."
        )
        yield Weakness(text, len(off) / len(ratios))


def _methods(scores: AtrophyScores) -> str:
    total, settings = _total(scores), scores.settings
    labels = listed(map(str, settings.get("label", ())))
    target = "brain tissue"
    if scores.results[0].score.target == "region":
        target = f"a region (label {labels})" if labels else "a region"
    model = "a warp of prescribed Jacobian, in which CSF took up the loss and the skull stood still"
    if settings.get("model") == "radial":
        model = f"a contraction about its centroid that faded over {settings['falloff']:g} mm"
    factors = listed(f"{factor:g}" for factor in settings.get("factor", ()))
    text = (
        f"In {counted(total.scans, 'scan')}, the volume of {target} was multiplied by {factors} "
        f"through {model}. The warped image and an equally sharp, unwarped copy were each "
        "resampled once, by cubic spline. The truth was the Jacobian's integral over "
        f"{_TRUTHS[total.measures]}, "
        "and recovery was the measured change over the true one."
    )
    if parts := _parts(total):
        text += f" The volume was the sum of {listed(parts)}."
    if total.unchanged_pairs:
        text += (
            " Each image had its own bias field, gain and Rician noise, from seed "
            f"{settings.get('seed', 0)}. The floor (Bland and Altman 1986) was 1.96 times "
            f"the root mean square change in {counted(total.unchanged_pairs, 'unchanged pair')}, "
            "and the smallest detectable change was the floor over the slope."
        )
    return text


def _cells(mean: MeanChange | MeanStructure) -> list[float | None]:
    changes = (
        mean.injected_change_pct_mean,
        mean.measured_change_pct_mean,
        mean.abs_error_pct_mean,
    )
    return [*(change and round(change, 4) for change in changes), mean.recovery_mean]


def _dose_response(scores: AtrophyScores) -> Iterator[Block]:
    total = _total(scores)
    points = [
        (result.scan, pair.injected_change_pct, pair.measured_change_pct)
        for result in scores.results
        for pair in result.score.pairs
    ]
    series, caption = [Series("Pairs", points=points)], "A perfect tool lies on the diagonal."
    ends = [extreme(0, *(x for _, x, _ in points)) for extreme in (min, max)]
    if total.slope is not None and total.intercept_pct is not None:
        line = [(x, total.slope * x + total.intercept_pct) for x in ends]
        series.append(Series("Fit", line=line))
        caption += (
            f" The slope is {number(total.slope)}, and with no true change the fit gives "
            f"{_signed(total.intercept_pct)}."
        )
    if floor := total.floor_pct:
        series.append(Series("Noise floor", band=[(x, -floor, floor) for x in ends]))
        caption += f" The floor is ±{number(floor, '%')}."
    x, y = Axis("true change, %", high=0), Axis("measured change, %", high=0)
    yield Curves("Dose and response", series, x, y, caption, diagonal=True, band="noise floor")
    doses = sorted(total.by_condition.items(), key=lambda item: -item[1].factor)
    yield Table(
        "By factor",
        ["Condition", *_MEANS, "Detected"],
        [
            [
                f"{condition} (×{dose.factor:g})",
                *_cells(dose),
                None if dose.detected is None else f"{dose.detected} of {dose.scans}",
            ]
            for condition, dose in doses
        ],
        "A change is detected if it has the right sign and lies beyond the floor.",
    )
    if total.floor_pct is not None:
        yield Text(
            "The floor and the smallest detectable change are lower bounds. These pairs share "
            "their source's noise and head position; real visits differ more.",
            warning=True,
        )


def _structures(total: AtrophyEvidence) -> Table:
    rows = [
        [each.name, each.in_total, each.volume_before_mm3_mean / 1000, *_cells(each)]
        for each in total.by_structure.values()
    ]
    columns = ["Structure", "In the sum", "Before, ml"]
    if all(each.injected_change_pct_mean is None for each in total.by_structure.values()):
        return Table(
            "By structure, largest first",
            [*columns, _MEANS[1]],
            [[*row[:3], row[4]] for row in rows],
            "The loss is not even, and a table has no outlines, so only the sum has a known truth. "
            "Give the tool's label maps for the truth of each structure.",
        )
    return Table(
        "By structure, worst first",
        [*columns, *_MEANS],
        rows,
        "The loss is not even, so each true change is that of the tissue within the tool's own "
        "label on the image before. Recovery is n/a where that is near zero.",
    )


def _body(scores: AtrophyScores) -> Iterator[Block]:
    total = _total(scores)
    results = sorted(scores.results, key=lambda result: -abs(result.score.error_pct))

    def row(label: str, field: str, pooled: str) -> Row:
        points = [(result.scan, getattr(result.score, field)) for result in results]
        return Row(label, points, getattr(total, pooled), total.intervals.get(pooled))

    text = "Each scan was shrunk by a known amount, and the tool measured it before and after."
    if parts := _parts(total):
        text += f" The volume is the sum of {listed(parts)}."
    yield Text(text)
    yield Dots(
        "Volume change in each scan",
        [
            row("True", "injected_change_pct", "injected_change_pct_mean"),
            row("Measured", "measured_change_pct", "measured_change_pct_mean"),
        ],
        Axis("%", reference=0, reference_label="no change", low=0, high=0),
        f"The truth is that of {_TRUTHS[total.measures]}, at the largest change that was made.",
    )
    if total.recovery_mean is None:
        yield Text(
            f"The true change of {_TRUTHS[total.measures]} is near zero, so there is nothing to "
            "recover: what the tool measures is its error. That is to be expected of a brain mask, "
            "since fluid fills the room that the tissue leaves."
        )
    else:
        yield Dots(
            "Recovery",
            [row("Measured over true", "recovery", "recovery_mean")],
            Axis(low=0, high=1, reference=1, reference_label="exact"),
            f"1 is exact. The tool measures {percent(total.recovery_mean)} of the change.",
        )
    if len(total.by_condition) > 1:
        yield from _dose_response(scores)
    if total.by_structure:
        yield _structures(total)
    yield Pictures(
        "Before and after",
        [
            picture.model_copy(update={"caption": f"{result.scan}: {picture.caption}"})
            for result in results
            if (picture := result.score.picture)
        ],
        "Watch the target's edge move, and the CSF beside it widen.",
        limit=6,
    )
    fields = ("injected_change_pct", "measured_change_pct", "error_pct", "recovery")
    yield Table(
        "Every scan, worst first",
        ["Scan", *_MEANS[:2], "Error, points", "Recovery"],
        [[r.scan, *(getattr(r.score, field) for field in fields)] for r in results],
        by_scan=True,
    )


def _case_rows(score: AtrophyScore) -> Iterator[Mapping[str, Any]]:
    for pair in score.pairs:
        yield {"condition": pair.condition, "measures": score.measures} | scalars(pair)


def _structure_errors(score: AtrophyScore) -> dict[Any, float | None]:
    (main,) = (pair for pair in score.pairs if pair.condition == score.condition)
    large = (each for each in main.structures if each.volume_before_mm3 >= LARGE_MM3)
    return {(main.condition, each.label): each.error_pct and abs(each.error_pct) for each in large}


def _floor(score: AtrophyScore) -> float | None:
    noise = [pair.measured_change_pct for pair in score.pairs if pair.factor == 1]
    return repeatability_coefficient(noise) if noise else None


def _ratio_check(name: str, label: str, values: Any, fault: str) -> Check:
    """Points of error say little of a small change, or of a tool that was far off already."""
    return Check(
        name, label, values, "mean", 1.0, collapse=Fall(0.8, 2), large=Fall(0.3), fault=fault
    )


SECTION = Section(
    title="Atrophy",
    question="How much of a known change in volume does the tool measure?",
    command="bidsgate BIDS OUT participant --experiments atrophy --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    checks=[
        Check(
            "abs_error_pct_mean",
            "Absolute error of the volume change",
            lambda score: {score.condition: abs(score.error_pct)},  # unlike changes are not paired
            "mean",
            "lower",
            unit="points",
            primary=True,
            collapse=Fall(4, 2),
            large=Fall(1.5, 1),
            fault="Measures a change of volume less exactly.",
        ),
        _ratio_check(
            "recovery_mean",
            "Atrophy recovery",
            lambda score: {score.condition: score.recovery},
            "Measures too little of the change, or too much.",
        ),
        _ratio_check("slope", "Slope", lambda score: score.slope, "Follows the dose less well."),
        Check(
            "floor_pct",
            "Noise floor",
            _floor,
            "mean",
            "lower",
            unit="%",
            collapse=Fall(4, 4),
            large=Fall(1, 2),
            fault="Measures more change where there is none.",
        ),
        Check(
            "by_structure",
            "Absolute error of each structure's change",
            _structure_errors,
            "mean",
            "lower",
            unit="points",
            collapse=Fall(6, 2),
            large=Fall(1.5, 1),
            fault="Measures the change of single structures less exactly.",
        ),
    ],
    labels={
        "intercept_pct": "Change measured when there is none",
        "floor_pct": "Noise floor",
        "injected_change_pct_mean": "True change",
        "measured_change_pct_mean": "Measured change",
        "by_condition": "change",
        "by_structure": "structure",
    },
    terms={
        "sham": "The image before the change. It is resampled like the one after, so that the two "
        "are equally sharp.",
        "recovery": "The change that the tool measures, over the true change. 1 is exact.",
        "points": "The difference between two percentages: −4 % for −5 % is off by one point.",
    },
)
