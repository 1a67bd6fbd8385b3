"""Atrophy on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bidsgate.experiments.atrophy.figures import (
    CONDITIONS,
    ERROR,
    FIGURES,
    RECOVERY,
    SLOPE,
    SMALLEST_CHANGE,
    STRUCTURES,
)
from bidsgate.experiments.atrophy.records import (
    AtrophyEvidence,
    AtrophyScore,
    AtrophyScores,
)
from bidsgate.reports.blocks import Axis, Block, Curves, Pictures, Series, Table, Text
from bidsgate.reports.figure_blocks import (
    Headline,
    group_table,
    headline_of,
    plots,
    scan_table,
    worst_first,
)
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.results.structures import LARGE_MM3

# What counts as a weak point.
_WEAK_ERROR_PCT = 0.2  # where the volume hardly changed
_WEAK_RECOVERY_ERROR = 0.1
_WEAK_STRUCTURE_ERROR = 0.5
_NAMED_PARTS = 3  # more are only counted

_TRUTHS = {
    "target": "the target",
    "tissue": "the brain tissue",
    "mask": "the whole brain mask",
    "own": "the tool's own outline on the image before",
}


def _total(scores: AtrophyScores) -> AtrophyEvidence:
    assert scores.summary
    return scores.summary


def _signed(change_pct: float | None) -> str:
    return number(change_pct and round(change_pct, 4), "%", signed=True)


def _parts(total: AtrophyEvidence) -> list[str]:
    """The structures that the headline adds up, largest first."""
    largest = sorted(total.by_structure.values(), key=lambda each: -each.volume_before_mm3_mean)
    parts = []
    for each in largest:
        if each.in_total and each.scans_in_total < each.scans:
            parts.append(f"{each.name} (in {counted(each.scans_in_total, 'scan')})")
        elif each.in_total:
            parts.append(each.name)
    return parts


def _headlines(scores: AtrophyScores) -> Iterator[Headline]:
    total = _total(scores)
    largest = max(total.by_condition.values(), key=lambda dose: abs(dose.factor - 1))
    scans = counted(largest.scans, "scan")
    of = f"of a true change of {_signed(total.injected_change_pct_mean)}, in {scans}"
    parts = _parts(total)
    if len(parts) > _NAMED_PARTS:
        of += f"; adds up {counted(len(parts), 'structure')}"
    elif parts:
        of += f"; adds up {listed(parts)}"
    figures = [ERROR, RECOVERY] if total.recovery_mean is None else [RECOVERY, ERROR]
    for figure in figures:
        yield headline_of(figure, scores, of)
    if total.slope is not None:
        yield headline_of(SLOPE, scores, counted(total.pairs, "pair"))
    if total.unchanged_pairs:
        of = f"a lower bound, from {counted(total.unchanged_pairs, 'unchanged pair')}"
        yield headline_of(SMALLEST_CHANGE, scores, of)


def _weaknesses(scores: AtrophyScores) -> Iterator[Weakness]:
    total = _total(scores)
    true, measured = map(_signed, (total.injected_change_pct_mean, total.measured_change_pct_mean))
    if total.recovery_mean is None:
        error = total.abs_error_pct_mean
        if error > _WEAK_ERROR_PCT:
            text = f"Is off by {number(error, '%')} in a volume that hardly changed ({true})."
            yield Weakness(text, error / (error + 2), "Volume change")
    elif abs(total.recovery_mean - 1) > _WEAK_RECOVERY_ERROR:
        text = f"Measures a volume change of {true} as {measured}."
        yield Weakness(text, min(abs(total.recovery_mean - 1), 1), "Volume change")
    doses = [d for d in total.by_condition.values() if d.detected is not None]
    missed = [dose for dose in doses if (dose.detected or 0) < dose.scans / 2]
    if missed:
        largest = max((dose.injected_change_pct_mean for dose in missed), key=abs)
        text = f"Cannot tell a volume change of {_signed(largest)} from rescan noise."
        yield Weakness(text, len(missed) / len(doses), "By factor")
    ratios = {
        each.name: each.recovery_mean
        for each in total.by_structure.values()
        if each.recovery_mean is not None and each.volume_before_mm3_mean >= LARGE_MM3
    }
    off = [name for name, ratio in ratios.items() if abs(ratio - 1) > _WEAK_STRUCTURE_ERROR]
    if off:
        of = counted(len(ratios), "structure")
        text = (
            f"Is off by over half of the true change in {len(off)} of {of} of 1 ml or more, worst "
            f"in {off[0]}."
        )
        yield Weakness(text, len(off) / len(ratios), "By structure")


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
    parts = _parts(total)
    if parts:
        text += f" The volume was the sum of {listed(parts)}."
    if total.unchanged_pairs:
        text += (
            " Each image had its own bias field, gain and Rician noise, from seed "
            f"{settings.get('seed', 0)}. The floor (Bland and Altman 1986) was 1.96 times "
            f"the root mean square change in {counted(total.unchanged_pairs, 'unchanged pair')}, "
            "and the smallest detectable change was the floor over the slope."
        )
    return text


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
    floor = total.floor_pct
    if floor:
        series.append(Series("Noise floor", band=[(x, -floor, floor) for x in ends]))
        caption += f" The floor is ±{number(floor, '%')}."
    x, y = Axis("true change, %", high=0), Axis("measured change, %", high=0)
    yield Curves("Dose and response", series, x, y, caption, diagonal=True, band="noise floor")
    yield _by_factor(scores)
    if total.floor_pct is not None:
        yield Text(
            "The floor and the smallest detectable change are lower bounds. These pairs share "
            "their source's noise and head position; real visits differ more.",
            warning=True,
        )


def _by_factor(scores: AtrophyScores) -> Table:
    doses, names = _total(scores).by_condition, CONDITIONS.groups(scores.results)
    order = sorted(doses, key=lambda condition: -doses[condition].factor)
    groups = [(names[each], CONDITIONS.figures(each, names[each])) for each in order]
    caption = "A change is detected if it has the right sign and lies beyond the floor."
    table = group_table("By factor", "Condition", groups, scores, caption)
    rows = []
    for row, condition in zip(table.rows, order, strict=True):
        dose = doses[condition]
        rows.append([*row, None if dose.detected is None else f"{dose.detected} of {dose.scans}"])
    return replace(table, columns=[*table.columns, "Detected"], rows=rows)


def _structures(scores: AtrophyScores) -> Table:
    structures = _total(scores).by_structure
    title = "By structure, worst first"
    caption = (
        "The loss is not even, so each true change is that of the tissue within the tool's own "
        "label on the image before. Recovery is n/a where that is near zero."
    )
    if all(each.injected_change_pct_mean is None for each in structures.values()):
        title = "By structure, largest first"
        caption = (
            "The loss is not even, and a table has no outlines, so only the sum has a known truth. "
            "Give the tool's label maps for the truth of each structure."
        )
    groups = [(each.name, STRUCTURES.figures(key, each.name)) for key, each in structures.items()]
    table = group_table(title, "Structure", groups, scores, caption)
    rows = [
        [*row, each.volume_before_mm3_mean / 1000, each.in_total]
        for row, each in zip(table.rows, structures.values(), strict=True)
    ]
    return replace(table, columns=[*table.columns, "Before, ml", "In the sum"], rows=rows)


def _body(scores: AtrophyScores) -> Iterator[Block]:
    total = _total(scores)
    text = (
        "Each scan was shrunk by a known amount, and the tool measured it before and after. The "
        f"truth is that of {_TRUTHS[total.measures]}."
    )
    parts = _parts(total)
    if parts:
        text += f" The volume is the sum of {listed(parts)}."
    yield Text(text)
    if total.recovery_mean is None:
        yield Text(
            f"The true change of {_TRUTHS[total.measures]} is near zero, so there is nothing to "
            "recover: what the tool measures is its error. That is to be expected of a brain mask, "
            "since fluid fills the room that the tissue leaves."
        )
    yield from plots(FIGURES, scores)
    if len(total.by_condition) > 1:
        yield from _dose_response(scores)
    if total.by_structure:
        yield _structures(scores)
    results = [result for result in worst_first(ERROR, scores) if result.score.picture]
    yield Pictures(
        "Before and after",
        [result.score.picture.of_scan(result.scan) for result in results],
        "Watch the target's edge move, and the CSF beside it widen.",
        limit=6,
    )
    yield scan_table(FIGURES, scores)


def _doubt(scores: AtrophyScores) -> str:
    scans = [result.score for result in scores.results]
    if any(scan.may_be_a_part for scan in scans):
        return (
            "the volume is far from that of the whole brain, and a part's true change is not "
            "known (shrink that part with --region, or state the truth with --measures)"
        )
    answers = {(scan.volume_before_mm3, scan.measured_change_pct) for scan in scans}
    if len(answers) == 1 and all(scan.is_lone_answer for scan in scans):
        return (
            "the tool gave only one answer, as would one that ignores its input (add another "
            "subject or factor, or give each case's own volume)"
        )
    return ""


def _case_rows(score: AtrophyScore) -> Iterator[Mapping[str, Any]]:
    for pair in score.pairs:
        yield {"condition": pair.condition, "measures": score.measures} | scalars(pair)


SECTION = Section(
    title="Atrophy",
    question="How much of a known change in volume does the tool measure?",
    command="bidsgate BIDS OUT participant --experiments atrophy --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    doubt=_doubt,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    terms={
        "sham": "The image before the change. It is resampled like the one after, so that the two "
        "are equally sharp.",
        "recovery": "The change that the tool measures, over the true change. 1 is exact.",
        "points": "The difference between two percentages: −4 % for −5 % is off by one point.",
    },
)
