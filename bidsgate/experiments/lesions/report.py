"""Injected lesions on a card."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.lesions.checks import CHECKS, SIZES
from bidsgate.experiments.lesions.records import LesionScores
from bidsgate.reports.blocks import Axis, Block, Dots, Heatmap, Pictures, Row, Table, Text
from bidsgate.reports.lesion_pictures import LEGEND, TERMS, pictured
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import (
    Headline,
    Section,
    Weakness,
    headline,
    scalars,
)
from bidsgate.results.base import ScanResult
from bidsgate.results.lesions import LesionScore, Tally

_STANDS_OUT = 0.05
_FEW_MISSES = 5  # under which the worst groups all hold the same lesions
_HEAVY_LOAD_ML = 70
_ONE_TWIN = (
    "only one was scored with its prediction on the clean twin; score both with it, or neither"
)
_OUTCOMES = {
    "recovered": "Recovered",
    "untouched": "Not marked at all",
    "too little covered": "Touched, but a tenth or less covered",
    "swamped": "Swamped: part of a far larger mark",
    "marked on the twin": "Marked on the clean twin too",
}
# Each grouping's title, the label of a group, and its lesions in a sentence.
_GROUPS = {
    "by_size": ("size", "{}", "lesions of {}"),
    "by_location": ("location", "{}", "{} lesions"),
    "by_height": ("height in the brain", "{} third", "lesions in the {} third of the brain"),
    "by_region": ("region", "{}", "lesions in {}"),
}


def _headlines(scores: LesionScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    scans = counted(total.scans, "scan")
    of = f"{total.recovered:,} of {counted(total.injected, 'lesion')}; {total.detected:,} touched"
    yield headline(total, "recovered_fraction", "Injected lesions recovered", of, percent=True)
    if total.untouched_lesions_per_scan is not None:
        of = f"in {number(total.untouched_lesions_per_scan)} pieces; mean of {scans}"
        name = "untouched_volume_mm3_per_scan"
        yield headline(total, name, "Marked on untouched scans", of, unit="mm³")
    if total.twin:
        name, label = "induced_fp_components_per_scan", "Induced false positives"
    else:
        name, label = "fp_components_per_scan", "False positives"
    yield headline(total, name, label, f"per scan, in {scans}")
    yield headline(total, "dice_injected_mean", "Dice of injected lesions", f"mean of {scans}")


def _weaknesses(scores: LesionScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    if not total.injected:
        return
    for outcome, text in {
        "swamped": "Touches {} only as part of a far larger prediction, which is not recovery.",
        "too little covered": "Touches {} but covers a tenth of each at most.",
        "marked on the twin": "Marks the sites of {} on the clean twin too, which is not recovery.",
    }.items():
        count = total.outcomes.get(outcome, 0)
        if count >= 0.1 * total.injected:
            lesions = f"{count:,} of {counted(total.injected, 'lesion')}"
            yield Weakness(text.format(lesions), count / total.injected)
    low = list(_low_recovery(scores)) if total.recovered else []
    if total.injected - total.recovered < _FEW_MISSES:
        low = sorted(low, key=lambda each: -each.severity)[:1]
    found = f"{total.recovered:,} of {counted(total.injected, 'injected lesion')}"
    yield from low or [Weakness(f"Recovers {found}.", 1 - total.recovered / total.injected)]
    false = total.induced_fp_components_per_scan if total.twin else total.fp_components_per_scan
    if false and false >= 0.5:
        kind = (
            "that the clean twin does not have"
            if total.twin
            else "(the scans' own lesions included)"
        )
        yield Weakness(f"Marks {number(false)} false lesions per scan {kind}.", false / (false + 6))
    if (marked_ml := (total.untouched_volume_mm3_per_scan or 0) / 1000) > _HEAVY_LOAD_ML:
        text = f"Marks {number(marked_ml, 'ml')} a scan where nothing was injected."
        yield Weakness(f"{text} Few patients have so much.", marked_ml / (marked_ml + 50))
    if (ratio := total.volume_ratio_mean) and total.recovered and not 0.8 <= ratio <= 1.25:
        yield Weakness(
            f"Measures {percent(ratio)} of the injected volume.", 1 - min(ratio, 1 / ratio)
        )


def _low_recovery(scores: LesionScores) -> Iterator[Weakness]:
    """The worst group of each grouping, and the worst scan, if they stand out from the whole."""
    total = scores.summary
    assert total
    usual = (total.recovered_fraction or 0) - _STANDS_OUT
    every = [lesion for result in scores.results for lesion in result.score.per_lesion]
    for grouping, (_, _, phrase) in _GROUPS.items():
        # Large lesions fit in few places, so a place is judged against lesions of its own sizes.
        expected: dict[str, float] = defaultdict(float)
        for lesion in every if grouping != "by_size" else ():
            alike = total.by_size[lesion.bin].recovered_fraction or 0
            expected[getattr(lesion, grouping.removeprefix("by_"))] += alike - _STANDS_OUT
        # One more recovered lesion is assumed, so that 2 of 14 ranks as worse than 0 of 1.
        groups = [
            ((each.recovered + 1) / (each.n + 1), key, each)
            for key, each in getattr(total, grouping).items()
            if each.recovered < min(usual * each.n, expected.get(key, each.n))
        ]
        if groups:
            share, key, worst = min(groups)
            lesions = phrase.format(SIZES.get(key, key) if grouping == "by_size" else key)
            yield Weakness(f"Recovers {worst.recovered:,} of {worst.n:,} {lesions}.", 1 - share)
    lowest = _worst_first(scores)[0]
    if (share := _share(lowest.score)) < usual:
        found = f"{lowest.score.recovered} of {lowest.score.lesions} lesions"
        yield Weakness(f"Recovers {found} in its worst scan, {lowest.scan}.", 0.8 * (1 - share))


def _share(score: LesionScore) -> float:
    return 1.0 if score.recovered_fraction is None else score.recovered_fraction


def _worst_first(scores: LesionScores) -> list[ScanResult[LesionScore]]:
    return sorted(scores.results, key=lambda r: (_share(r.score), r.score.dice or 0, r.scan))


def _methods(scores: LesionScores) -> str:
    total = scores.summary
    assert total
    lesions = [lesion for result in scores.results for lesion in result.score.per_lesion]
    grids = listed(sorted({result.score.grid for result in scores.results}))
    text = (
        f"{counted(total.injected, 'synthetic lesion')} were injected into "
        f"{counted(total.scans, 'scan')} of {counted(total.subjects, 'subject')}"
    )
    if lesions:
        volumes = _range([lesion.nominal_volume_mm3 for lesion in lesions])
        contrasts = _range([lesion.contrast for lesion in lesions])
        text += f" ({volumes} mm³; contrast {contrasts} of white matter's level)"
    if (seed := scores.settings.get("seed")) is not None:
        text += f", with seed {seed}"
    twin = ", and the prediction on the unaltered scan covered at most 10 %" if total.twin else ""
    margin = number(scores.scoring.get("fp_margin", 2.0), "mm")
    return (
        f"{text}, and scored on the {grids} grid. A lesion was detected if any predicted voxel "
        "touched it, and recovered if the prediction covered more than 10 % of it, with "
        f"components that lay at most 70 % outside the injected lesions{twin} (after the "
        "MSSEG rule: Commowick et al., Scientific Reports 2018). Predicted voxels "
        f"farther than {margin} from every injected lesion were false positives, counted as "
        "18-connected components"
        + (
            ", and induced if the prediction on the unaltered scan lacked them."
            if total.twin
            else "; no prediction on the unaltered scans was used."
        )
    )


def _range(values: list[float]) -> str:
    return " to ".join(dict.fromkeys([number(min(values)), number(max(values))]))


def _tally_row(label: str, tally: Tally, points: list[tuple[str, float | None]]) -> Row:
    note = f"{tally.recovered:,} of {tally.n:,}"
    interval = tally.intervals.get("recovered_fraction")
    return Row(label, points, tally.recovered_fraction, interval, note)


def _groups(scores: LesionScores, grouping: str) -> Dots:
    title, label, _ = _GROUPS[grouping]
    rows = []
    for key, tally in getattr(scores.summary, grouping).items():
        tallies = ((r.scan, getattr(r.score, grouping).get(key)) for r in scores.results)
        points = [(scan, each.recovered_fraction) for scan, each in tallies if each]
        name = SIZES.get(key, key) if grouping == "by_size" else label.format(key)
        rows.append(_tally_row(name, tally, points))
    caption = (
        "" if grouping == "by_size" else "These groups can differ in the sizes that they hold."
    )
    return Dots(f"Recovered, by {title}", rows, Axis(percent=True), caption)


def _scan_row(scores: LesionScores, label: str, field: str, pooled: str) -> Row:
    total = scores.summary
    assert total
    points = [(result.scan, getattr(result.score, field)) for result in scores.results]
    return Row(label, points, getattr(total, pooled), total.intervals.get(pooled))


def _body(scores: LesionScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    if not total.twin:
        yield Text(
            "No prediction on the clean twin was used. Whatever the tool marks in the unaltered "
            "scans, real lesions included, counts here as false and lowers Dice.",
            warning=True,
        )
    if total.injected < total.requested:
        yield Text(
            f"Only {total.injected:,} of the {total.requested:,} requested lesions fitted into "
            "the scans. The figures are of those that did.",
            warning=True,
        )
    yield Dots(
        "Lesions found in each scan",
        [
            _scan_row(scores, "Recovered", "recovered_fraction", "recovered_fraction"),
            _scan_row(scores, "Detected", "sensitivity", "sensitivity"),
        ],
        Axis(percent=True),
        "One touching voxel detects a lesion. To recover it, the tool must outline it.",
    )
    yield Table(
        "What became of the lesions",
        ["Outcome", "Lesions", "Share"],
        [
            [label, count, percent(count / total.injected if total.injected else None)]
            for outcome, label in _OUTCOMES.items()
            if (count := total.outcomes.get(outcome, 0)) or total.twin or "twin" not in outcome
        ],
    )
    yield from (_groups(scores, grouping) for grouping in _GROUPS if getattr(total, grouping))
    if total.by_location_and_size:
        yield Heatmap(
            "Recovered, by location within size",
            list(total.by_location_and_size),
            list(SIZES.values()),
            [
                [_cell(row.get(size)) for size in SIZES]
                for row in total.by_location_and_size.values()
            ],
            caption="Large lesions fit in few places, so compare locations down a column.",
        )
    yield Dots(
        "Overlap and volume",
        [
            _scan_row(scores, "Dice", "dice", "dice_injected_mean"),
            _scan_row(
                scores, "Predicted over injected volume", "volume_ratio", "volume_ratio_mean"
            ),
        ],
        Axis(low=0, reference=1, reference_label="a perfect tool"),
    )
    false = [_scan_row(scores, "All", "false_positive_components", "fp_components_per_scan")]
    if total.twin:
        induced = "induced_fp_components"
        false.insert(0, _scan_row(scores, "Induced", induced, f"{induced}_per_scan"))
    yield Dots(
        "False positives",
        false,
        Axis("components per scan", low=0, high=1),
        "Induced ones are absent from the clean twin, so the injection caused them. The rest may "
        "be the scans' own lesions." * total.twin,
    )
    if total.untouched_volume_mm3_per_scan is not None:
        for field, label in (("volume_mm3", "Volume, mm³"), ("lesions", "Lesions")):
            name = f"untouched_{field}_per_scan"
            points = [(r.scan, getattr(r.score.untouched, field, None)) for r in scores.results]
            yield Dots(
                f"Marked on the untouched scans: {label.lower()}",
                [Row(label, points, getattr(total, name), total.intervals.get(name))],
                Axis(low=0, high=1),
                "The scans' own lesions, and the tool's false marks. Neither lowers recovery or "
                "Dice." * (field == "volume_mm3"),
            )
    results = _worst_first(scores)
    missed = [(r.scan, each) for r in results for each in r.score.per_lesion if not each.recovered]
    missed.sort(key=lambda item: -item[1].nominal_volume_mm3)
    yield Pictures(
        f"Missed lesions ({len(missed):,}), largest first",
        [picture for scan, each in missed if (picture := pictured(scan, each))],
        "Check that each lesion is plain to see in the altered image, and lies in white matter.",
        LEGEND if total.twin else LEGEND[:2],
    )
    columns = {
        "Lesions": "lesions",
        "Recovered": "recovered",
        "Detected": "detected",
        "Dice": "dice",
        "Volume ratio": "volume_ratio",
        "False positives": "false_positive_components",
        "Marked elsewhere, mm³": "false_positive_volume_mm3",
    } | ({"Induced": "induced_fp_components"} if total.twin else {})
    yield Table(
        "Every scan, worst first",
        ["Scan", *columns],
        [[r.scan, *(getattr(r.score, field) for field in columns.values())] for r in results],
        by_scan=True,
    )


def _cell(tally: Tally | None) -> tuple[float | None, str] | None:
    if tally is None or not tally.n:
        return None
    return tally.recovered_fraction, f"{tally.recovered:,} of {tally.n:,}"


def _case_rows(score: LesionScore) -> Iterator[Mapping[str, Any]]:
    marked = {
        f"untouched_{n}": getattr(score.untouched, n, None) for n in ("volume_mm3", "lesions")
    }
    yield scalars(score) | marked


def _lesion_rows(score: LesionScore) -> Iterator[Mapping[str, Any]]:
    for lesion in score.per_lesion:
        row = scalars(lesion) | dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre_mm, strict=True))
        row.pop("picture", None)
        yield row


SECTION = Section(
    title="Injected lesions",
    question="Which lesions of known size and place does the tool find?",
    command="bidsgate BIDS OUT participant --experiments lesions --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    checks=CHECKS,
    outcomes=lambda score: score.per_lesion,
    untouched=lambda score: score.untouched,
    mismatch=lambda first, other: None if first.twin == other.twin else _ONE_TWIN,
    caveat="Recovery and Dice measure sensitivity only. Whatever the tool also marks on the "
    "clean twin is left out, so a tool that marks far too much can score well.",
    labels={
        "sensitivity": "Injected lesions detected",
        "volume_ratio_mean": "Predicted over injected volume",
        "induced_fp_volume_mm3_per_scan": "Induced false volume per scan",
        "untouched_lesions_per_scan": "Lesions marked on an untouched scan",
        "by_location_and_size": "location and size",
    }
    | {grouping: title for grouping, (title, _, _) in _GROUPS.items()},
    terms=TERMS,
)
