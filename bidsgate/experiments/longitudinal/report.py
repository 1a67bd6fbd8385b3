"""Longitudinal change on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.longitudinal.records import (
    FATES,
    MISSED,
    LesionCall,
    SeriesEvidence,
    SeriesScore,
    SeriesScores,
)
from bidsgate.imaging.pictures import BLUE
from bidsgate.reports.blocks import Axis, Block, Dots, Heatmap, Pictures, Row, Table, Text
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import (
    NEVER,
    Check,
    Fall,
    Headline,
    Section,
    Weakness,
    headline,
    scalars,
)
from bidsgate.results.base import Picture
from bidsgate.stats import pooled

_LISTED = 30
_FORMS = {
    "masks": "masks for each visit, which were matched through the known transforms",
    "calls": "a table of calls",
    "lesiontrack": "lesiontrack's output",
}


def _last_calls(score: SeriesScore) -> list[LesionCall]:
    return [call for call in score.per_lesion if call.visit == score.last_visit]


def _change_errors(score: SeriesScore) -> dict[Any, float]:
    """By lesion, so that a tool gains nothing by missing the hard ones."""
    errors = {call.lesion: call.change_error_pct for call in _last_calls(score)}
    return {lesion: abs(error) for lesion, error in errors.items() if error is not None}


def _total(scores: SeriesScores) -> SeriesEvidence:
    assert scores.summary
    return scores.summary


def _headlines(scores: SeriesScores) -> Iterator[Headline]:
    total = _total(scores)
    of = f"{total.correct:,} of {counted(total.lesions, 'lesion')}"
    yield headline(total, "correct_fraction", "Fates called correctly", of, percent=True)
    series = f"per scan, in {counted(total.scans, 'scan')}"
    yield headline(total, "false_new_per_series", "False new lesions", series)
    fates = counted(sum(bool(each.lesions) for each in total.by_fate.values()), "fate")
    yield headline(total, "balanced_accuracy", "Balanced accuracy", f"over {fates}", percent=True)
    measured = sum(len(_change_errors(result.score)) for result in scores.results)
    of = f"mean of the {counted(measured, 'lesion')} measured"
    yield headline(total, "abs_change_error_pct_mean", "Volume change error", of, unit="points")


def _weaknesses(scores: SeriesScores) -> Iterator[Weakness]:
    total = _total(scores)
    for fate, tally in total.by_fate.items():
        if wrong := tally.lesions - tally.correct:
            text = f"Miscalls or misses {wrong:,} of {counted(tally.lesions, f'{fate} lesion')}."
            yield Weakness(text, wrong / (tally.lesions + 1))
    if (false := total.false_new_per_series) >= 0.2:
        text = f"Calls {number(false)} new lesions per scan where there is none."
        yield Weakness(text, false / (false + 4))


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
    )


def _by_fate(scores: SeriesScores) -> Iterator[Block]:
    subjects = [result.subject for result in scores.results]
    shares, errors = [], []
    for fate, tally in _total(scores).by_fate.items():
        own = [(result.scan, result.score.by_fate[fate]) for result in scores.results]
        share = pooled.proportion(
            [each.correct for _, each in own], subjects, [each.lesions for _, each in own]
        )
        points = [(scan, each.correct_fraction) for scan, each in own]
        note = f"{tally.correct:,} of {tally.lesions:,}"
        shares.append(Row(fate.capitalize(), points, share.value, share.interval, note))
        if tally.change_error_pct_mean is not None:
            points = [(scan, each.change_error_pct_mean) for scan, each in own]
            errors.append(Row(fate.capitalize(), points, tally.change_error_pct_mean))
    yield Dots("Called correctly, by true fate", shares, Axis(percent=True))
    if errors:
        yield Dots(
            "Error in volume change",
            errors,
            Axis(
                "measured less true change, percentage points",
                low=-5,
                high=5,
                reference=0,
                reference_label="no error",
            ),
            "Each point is the mean of one scan's lesions. Below 0, the tool finds too little "
            "growth or too much shrinkage.",
        )


def _strays(scores: SeriesScores, title: str, field: str, caption: str) -> Iterator[Block]:
    found = [
        (result.scan, stray)
        for result in scores.results
        for stray in getattr(result.score, field)
        if stray.visit == result.score.last_visit
    ]
    found.sort(key=lambda each: -(each[1].volume_mm3 or 0))
    rows = [
        [scan, s.call, s.volume_mm3, s.centre_mm and ", ".join(f"{x:.0f}" for x in s.centre_mm)]
        for scan, s in found[:_LISTED]
    ]
    if rows:
        more = f" The largest {_LISTED} of {len(found):,}." if len(found) > _LISTED else ""
        yield Table(title, ["Scan", "Call", "mm³", "At (mm)"], rows, caption + more)


def _named(scan: str, picture: Picture) -> Picture:
    return picture.model_copy(update={"caption": f"{scan}: {picture.caption}"})


def _body(scores: SeriesScores) -> Iterator[Block]:
    total = _total(scores)
    yield from _warnings(scores)
    yield _confusion(total)
    yield from _by_fate(scores)
    times = scores.results[0].score.times_years
    yield Table(
        "Each follow-up against the first visit",
        ["Visit", "Year", "Correct", "Balanced", "Missed", "False", "Fragments"],
        [
            [
                *(visit, times[visit], f"{each.correct:,} of {each.lesions:,}"),
                *(percent(each.balanced_accuracy), each.missed, each.false_lesions, each.fragments),
            ]
            for visit, each in total.by_visit.items()
        ],
    )
    yield from _strays(scores, "False lesions", "false_calls", "Calls where no lesion is.")
    yield from _strays(
        scores,
        "Fragments",
        "fragment_calls",
        "Further calls on a lesion, specks, stable calls on a scan's own bright spots, and what "
        "the tool itself calls a fragment. They count as neither right nor wrong.",
    )
    results = sorted(scores.results, key=lambda r: (r.score.balanced_accuracy or 0, r.scan))
    if flickers := [_named(r.scan, r.score.flicker) for r in results if r.score.flicker]:
        caption = "Watch lesions come, go and change in size, and the ventricles widen."
        yield Pictures("Before and after", flickers, caption, limit=3)
    wrong = [_named(r.scan, c.picture) for r in results for c in r.score.per_lesion if c.picture]
    if wrong:
        caption = "At the first and the last visit, with the head's movement undone."
        yield Pictures("Wrong calls", wrong, caption, [(BLUE, "the true lesions")], limit=12)
    columns = {
        "Lesions": "lesions",
        "Correct": "correct",
        "Balanced accuracy": "balanced_accuracy",
        "Missed": "missed",
        "False": "false_lesions",
        "False new": "false_new",
        "Fragments": "fragments",
        "Change error": "abs_change_error_pct_mean",
    }
    yield Table(
        "Every scan, worst first",
        ["Scan", *columns, "Shortfall"],
        [
            [r.scan, *(getattr(r.score, f) for f in columns.values()), _lacking(r.score)]
            for r in results
        ],
        by_scan=True,
    )


def _lacking(score: SeriesScore) -> str:
    return ", ".join(f"{count} {design}" for design, count in score.shortfall.items()) or "none"


def _case_rows(score: SeriesScore) -> Iterator[Mapping[str, Any]]:
    for visit, figures in score.by_visit.items():
        yield {"condition": visit, "time_years": score.times_years[visit]} | scalars(figures)


def _lesion_rows(score: SeriesScore) -> Iterator[Mapping[str, Any]]:
    for call in score.per_lesion:
        row = call.model_dump(exclude={"visit", "picture", "undefined"})
        yield {"condition": call.visit} | row | {"correct": call.correct}


def _fate_check(fate: str) -> Check:
    """Most lesions are stable, so to call them all so may raise the share of correct calls."""
    return Check(
        f"by_fate.{fate}.correct_fraction",
        f"Called correctly: {fate} lesions",
        lambda score: {c.lesion: c.correct for c in _last_calls(score) if c.fate == fate},
        "proportion",
        "higher",
        collapse=NEVER,  # a series has only a few lesions of one fate
        large=Fall(0.5),
        fault=f"Calls fewer {fate} lesions correctly.",
    )


SECTION = Section(
    title="Longitudinal",
    question="Over repeated visits, does the tool tell which lesions appear, grow, shrink or go?",
    command="bidsgate BIDS OUT participant --experiments longitudinal --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    checks=[
        Check(
            "correct_fraction",
            "Fates called correctly",
            lambda score: {call.lesion: call.correct for call in _last_calls(score)},
            "proportion",
            "higher",
            primary=True,
            fault="Calls fewer lesions' fates correctly.",
        ),
        *map(_fate_check, FATES),
        Check(
            "false_lesions_per_series",
            "False lesions per scan",
            lambda score: score.false_lesions,
            "rate",
            "lower",
            collapse=Fall(50, 4),
            large=Fall(10, 1),
            fault="Calls more lesions where there is none.",
        ),
        Check(
            "false_new_per_series",
            "False new lesions per scan",
            lambda score: score.false_new,
            "rate",
            "lower",
            collapse=Fall(50, 4),
            large=Fall(10, 1),
            fault="Calls more lesions new where there is none.",
        ),
        Check(
            "abs_change_error_pct_mean",
            "Error in a lesion's volume change",
            _change_errors,
            "mean",
            "lower",
            unit="points",
            large=Fall(15, 1),
            fault="Measures the change of lesions' volumes less well.",
        ),
    ],
    labels={
        "change_error_pct_mean": "Signed error in volume change",
        "by_fate": "fate",
        "by_visit": "visit",
    },
    terms={
        "fate": "What became of a lesion between the first visit and a later one: it is new, "
        "enlarging, stable, shrinking or resolved (gone). The tool's answer is its call.",
        "balanced accuracy": "The share of correct calls, averaged over the fates, so that a tool "
        "cannot do well by calling every lesion stable.",
        "fragment": "A call that is neither right nor wrong, such as a second one on a lesion.",
    },
)
