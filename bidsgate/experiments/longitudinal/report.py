"""Longitudinal change on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.longitudinal.figures import (
    BALANCED_ACCURACY,
    CHANGE_ERROR,
    CORRECT,
    FALSE_NEW,
    FIGURES,
)
from bidsgate.experiments.longitudinal.records import (
    FATES,
    MISSED,
    SeriesEvidence,
    SeriesScore,
    SeriesScores,
)
from bidsgate.imaging.pictures import BLUE
from bidsgate.reports.blocks import Block, Cell, Heatmap, Pictures, Table, Text
from bidsgate.reports.figure_blocks import (
    Headline,
    headline_of,
    plots,
    scan_table,
    worst_first,
)
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import Section, Weakness, scalars

_LISTED = 30
_FEW_FALSE_CALLS = 0.2  # per scan; fewer are no weak point
_FORMS = {
    "masks": "masks for each visit, which were matched through the known transforms",
    "calls": "a table of calls",
    "lesiontrack": "lesiontrack's output",
}


def _total(scores: SeriesScores) -> SeriesEvidence:
    assert scores.summary
    return scores.summary


def _headlines(scores: SeriesScores) -> Iterator[Headline]:
    total = _total(scores)
    yield headline_of(CORRECT, scores)
    yield headline_of(FALSE_NEW, scores, f"per scan, in {counted(total.scans, 'scan')}")
    fates = sum(bool(each.lesions) for each in total.by_fate.values())
    yield headline_of(BALANCED_ACCURACY, scores, f"over {counted(fates, 'fate')}")
    measured = len(CHANGE_ERROR.observe(scores.results))
    yield headline_of(CHANGE_ERROR, scores, f"mean of the {counted(measured, 'lesion')} measured")


def _weaknesses(scores: SeriesScores) -> Iterator[Weakness]:
    total = _total(scores)
    for fate, tally in total.by_fate.items():
        wrong = tally.lesions - tally.correct
        if wrong:
            text = f"Miscalls or misses {wrong:,} of {counted(tally.lesions, f'{fate} lesion')}."
            yield Weakness(text, wrong / (tally.lesions + 1), "True fate")
    false = total.false_new_per_series
    if false >= _FEW_FALSE_CALLS:
        text = f"Calls {number(false)} new lesions per scan where there is none."
        yield Weakness(text, false / (false + 4), "False calls")


def _methods(scores: SeriesScores) -> str:
    total, made = _total(scores), scores.settings
    forms = listed(_FORMS[form] for form in sorted({r.score.form for r in scores.results}))
    times = scores.results[0].score.times_years.values()
    return (
        f"From {'each of ' if total.scans > 1 else ''}{counted(total.scans, 'scan')}, visits were "
        f"made at {listed(f'{time:g}' for time in times)} years (seed {made.get('seed', 0)}), "
        "in which up to "
        f"{made['enlarging']} lesions enlarged (volume ×{made['growth']:g} a year), "
        f"{made['shrinking']} shrank (×{made['shrinkage']:g}), {made['resolving']} resolved and "
        f"{made['new']} appeared, while the brain's tissue changed by ×{made['atrophy']:g} a year. "
        "Every visit was repositioned (up to 2° and 2 mm on each axis) in a single resampling, and "
        "given its own bias field, gain and Rician noise. A lesion's true fate was taken from its "
        f"warped label's volume, with bands of ±{scores.scoring['band']:g} % a year, at the last "
        f"visit against the first. Lesions under {number(scores.scoring['min_mm3'], 'mm³')}, those "
        f"inside another's deformation, and fragments were not scored. Scoring read {forms}."
    )


def _warnings(scores: SeriesScores) -> Iterator[Block]:
    total = _total(scores)
    if total.shortfall:
        lacking = listed(f"{count:,} {design}" for design, count in total.shortfall.items())
        yield Text(
            f"The scans had too few usable lesions, or too little room: {lacking} of those that "
            "were asked for are lacking.",
            warning=True,
        )
    if total.false_lesions and not all(r.score.own_lesions_known for r in scores.results):
        yield Text(
            "The baseline's lesions were injected. Bright spots of a scan's own are not scored "
            "while the tool calls them stable; --lesion-mask puts real lesions in the truth."
        )


def _confusion(total: SeriesEvidence) -> Heatmap:
    calls = (*FATES, MISSED)

    def cell(fate: str, call: str) -> tuple[float | None, str] | None:
        lesions, count = total.by_fate[fate].lesions, total.confusion[fate][call]
        return (count / lesions, f"{count:,}") if lesions else None

    return Heatmap(
        "True fate against the call",
        [f"{fate} ({total.by_fate[fate].lesions:,})" for fate in FATES],
        calls,
        [[cell(fate, call) for call in calls] for fate in FATES],
        "Truth \\ call",
        "The last visit against the first. A perfect tracker fills the diagonal. Not scored: "
        f"{counted(total.fragments, 'fragment')}, {counted(total.disturbed, 'lesion')} inside "
        f"another's deformation, and {total.too_small:,} too small.",
        darker="a larger share of its row",
    )


def _by_visit(scores: SeriesScores) -> Table:
    times = scores.results[0].score.times_years
    rows: list[list[Cell]] = [
        [
            visit,
            times[visit],
            f"{each.correct:,} of {each.lesions:,}",
            percent(each.balanced_accuracy),
        ]
        for visit, each in _total(scores).by_visit.items()
    ]
    columns = ["Visit", "Year", CORRECT.label, BALANCED_ACCURACY.label]
    return Table("Each follow-up against the first visit", columns, rows)


def _false_calls(scores: SeriesScores) -> Table:
    found = [
        (result.scan, stray)
        for result in scores.results
        for stray in result.score.false_calls
        if stray.visit == result.score.last_visit
    ]
    found.sort(key=lambda each: -(each[1].volume_mm3 or 0))
    rows: list[list[Cell]] = []
    for scan, stray in found[:_LISTED]:
        place = ", ".join(f"{value:.0f}" for value in stray.centre_mm or ())
        rows.append([scan, stray.call, stray.volume_mm3, place or None])
    caption = "Calls where no lesion is."
    if len(found) > _LISTED:
        caption += f" The largest {_LISTED} of {len(found):,}."
    return Table("False calls", ["Scan", "Call", "mm³", "At (mm)"], rows, caption)


def _body(scores: SeriesScores) -> Iterator[Block]:
    total = _total(scores)
    yield from _warnings(scores)
    yield _confusion(total)
    yield from plots(FIGURES, scores)
    if len(total.by_visit) > 1:
        yield _by_visit(scores)
    yield _false_calls(scores)
    yield from _pictures(scores)
    yield scan_table(FIGURES, scores)


def _pictures(scores: SeriesScores) -> Iterator[Pictures]:
    flickers, wrong = [], []
    for result in worst_first(BALANCED_ACCURACY, scores):
        score = result.score
        if score.flicker:
            flickers.append(score.flicker.of_scan(result.scan))
        wrong += [call.picture.of_scan(result.scan) for call in score.per_lesion if call.picture]
    if flickers:
        caption = "Watch lesions come, go and change in size, and the ventricles widen."
        yield Pictures("Before and after", flickers, caption, limit=3)
    if wrong:
        caption = "At the first and the last visit, with the head's movement undone."
        yield Pictures("Wrong calls", wrong, caption, [(BLUE, "the true lesions")], limit=12)


def _case_rows(score: SeriesScore) -> Iterator[Mapping[str, Any]]:
    for visit, figures in score.by_visit.items():
        yield {"condition": visit, "time_years": score.times_years[visit]} | scalars(figures)


def _lesion_rows(score: SeriesScore) -> Iterator[Mapping[str, Any]]:
    for call in score.per_lesion:
        row = call.model_dump(exclude={"visit", "picture", "undefined"})
        yield {"condition": call.visit} | row | {"correct": call.correct}


SECTION = Section(
    title="Longitudinal",
    question="Over repeated visits, does the tool tell which lesions appear, grow, shrink or go?",
    command="bidsgate BIDS OUT participant --experiments longitudinal --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    labels={"by_visit": "visit"},
    terms={
        "fate": "What became of a lesion between the first visit and a later one: it is new, "
        "enlarging, stable, shrinking or resolved (gone). The tool's answer is its call.",
        "balanced accuracy": "The share of correct calls, averaged over the fates, so that a tool "
        "cannot do well by calling every lesion stable.",
        "fragment": "A call that is neither right nor wrong, such as a second one on a lesion.",
    },
)
