"""Injected lesions on a card."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.lesions.figures import (
    DICE,
    FIGURES,
    INDUCED,
    MARKS_ELSEWHERE,
    RECOVERED,
    SIZES,
    UNTOUCHED_VOLUME,
)
from bidsgate.experiments.lesions.records import LesionScores
from bidsgate.reports.blocks import Block, Heatmap, Pictures, Table, Text
from bidsgate.reports.figure_blocks import (
    Headline,
    headline_of,
    plots,
    scan_table,
    worst_first,
)
from bidsgate.reports.lesion_pictures import LEGEND, TERMS, pictured
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.results.lesions import LesionScore, Tally

_STANDS_OUT = 0.05  # how much less a group must recover than the whole, to be a weak point
_COMMON_OUTCOME = 0.1  # of the lesions
_FAIR_VOLUME_RATIO = 0.8  # and its inverse
_FEW_FALSE_MARKS = 0.5  # per scan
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
# Each grouping's lesions, in a sentence.
_GROUPS = {
    "by_size": "lesions of {}",
    "by_location": "{} lesions",
    "by_height": "lesions in the {} third of the brain",
    "by_region": "lesions in {}",
}


def _headlines(scores: LesionScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    scans = counted(total.scans, "scan")
    of = f"{total.recovered:,} of {counted(total.injected, 'lesion')}; {total.detected:,} touched"
    yield headline_of(RECOVERED, scores, of)
    if total.twin and UNTOUCHED_VOLUME.read(total).value is not None:
        yield headline_of(UNTOUCHED_VOLUME, scores, f"own lesions included; mean of {scans}")
    yield headline_of(INDUCED if total.twin else MARKS_ELSEWHERE, scores, f"per scan, in {scans}")
    yield headline_of(DICE, scores, f"mean of {scans}")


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
        if count >= _COMMON_OUTCOME * total.injected:
            lesions = f"{count:,} of {counted(total.injected, 'lesion')}"
            yield Weakness(text.format(lesions), count / total.injected, "What became")
    low = list(_low_recovery(scores)) if total.recovered else []
    if total.injected - total.recovered < _FEW_MISSES:
        low = sorted(low, key=lambda each: -each.severity)[:1]
    if low:
        yield from low
    else:
        text = f"Recovers {total.recovered:,} of {counted(total.injected, 'injected lesion')}."
        yield Weakness(text, 1 - total.recovered / total.injected, "Missed lesions")
    yield from _false_marks(scores)
    ratio = total.volume_ratio_mean
    if ratio and total.recovered and not _FAIR_VOLUME_RATIO <= ratio <= 1 / _FAIR_VOLUME_RATIO:
        text = f"Measures {percent(ratio)} of the injected volume."
        yield Weakness(text, 1 - min(ratio, 1 / ratio), "Overlap and volume")


def _false_marks(scores: LesionScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    if total.twin:
        false, which = total.induced_fp_components_per_scan, "that the clean twin does not have"
    else:
        false, which = total.fp_components_per_scan, "(the scans' own lesions included)"
    if false >= _FEW_FALSE_MARKS:
        yield Weakness(
            f"Makes {number(false)} marks per scan {which}.", false / (false + 6), "Induced"
        )
    marked_ml = (UNTOUCHED_VOLUME.read(total).value or 0) / 1000
    if marked_ml > _HEAVY_LOAD_ML:
        text = f"Marks {number(marked_ml, 'ml')} a scan where nothing was injected."
        yield Weakness(f"{text} Few patients have so much.", marked_ml / (marked_ml + 50))


def _low_recovery(scores: LesionScores) -> Iterator[Weakness]:
    """The worst group of each grouping, and the worst scan, if they stand out from the whole."""
    total = scores.summary
    assert total
    usual = (total.recovered_fraction or 0) - _STANDS_OUT
    every = [lesion for result in scores.results for lesion in result.score.per_lesion]
    for grouping, phrase in _GROUPS.items():
        # Large lesions fit in few places, so a place is judged against lesions of its own sizes.
        expected: dict[str, float] = defaultdict(float)
        if grouping != "by_size":
            for lesion in every:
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
            text = f"Recovers {worst.recovered:,} of {worst.n:,} {lesions}."
            yield Weakness(text, 1 - share, f"Recovered, {grouping.replace('_', ' ')}")
    lowest = worst_first(RECOVERED, scores)[0]
    share = lowest.score.recovered_fraction
    if share is not None and share < usual:
        found = f"{lowest.score.recovered} of {lowest.score.lesions} lesions"
        yield Weakness(
            f"Recovers {found} in its worst scan, {lowest.scan}.", 0.8 * (1 - share), "Every scan"
        )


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
    seed = scores.settings.get("seed")
    if seed is not None:
        text += f", with seed {seed}"
    twin, induced = "", "; no prediction on the unaltered scans was used"
    if total.twin:
        twin = ", and the prediction on the unaltered scan covered at most 10 %"
        induced = ", and induced if the prediction on the unaltered scan lacked them"
    margin = number(scores.scoring.get("fp_margin", 2.0), "mm")
    return (
        f"{text}, and scored on the {grids} grid. A lesion was detected if any predicted voxel "
        "touched it, and recovered if the prediction covered more than 10 % of it, with "
        f"components that lay at most 70 % outside the injected lesions{twin} (after the "
        "MSSEG rule: Commowick et al., Scientific Reports 2018). Predicted voxels "
        f"farther than {margin} from every injected lesion were false positives, counted as "
        f"18-connected components{induced}."
    )


def _range(values: list[float]) -> str:
    return " to ".join(dict.fromkeys([number(min(values)), number(max(values))]))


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
    yield from plots(FIGURES, scores)
    yield Table(
        "What became of the lesions",
        ["Outcome", "Lesions", "Share"],
        [
            [label, total.outcomes[outcome], percent(total.outcomes[outcome] / total.injected)]
            for outcome, label in _OUTCOMES.items()
            if total.outcomes.get(outcome)
        ],
    )
    yield Heatmap(
        "Recovered, by location within size",
        list(total.by_location_and_size),
        list(SIZES.values()),
        [[_cell(row.get(size)) for size in SIZES] for row in total.by_location_and_size.values()],
        caption="Large lesions fit in few places, so compare locations down a column.",
        darker="a larger share recovered",
    )
    yield _missed(scores, total.twin)
    yield scan_table(FIGURES, scores)


def _missed(scores: LesionScores, twin: bool) -> Pictures:
    missed = [
        (result.scan, lesion)
        for result in worst_first(RECOVERED, scores)
        for lesion in result.score.per_lesion
        if not lesion.recovered
    ]
    missed.sort(key=lambda item: -item[1].nominal_volume_mm3)
    pictures = [pictured(scan, lesion) for scan, lesion in missed]
    return Pictures(
        f"Missed lesions ({len(missed):,}), largest first",
        [picture for picture in pictures if picture],
        "Check that each lesion is plain to see in the altered image, and lies in white matter.",
        LEGEND if twin else LEGEND[:2],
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
        yield scalars(lesion) | dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre_mm, strict=True))


SECTION = Section(
    title="Injected lesions",
    question="Which lesions of known size and place does the tool find?",
    command="bidsgate BIDS OUT participant --experiments lesions --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    outcomes=lambda score: score.per_lesion,
    mismatch=lambda first, other: None if first.twin == other.twin else _ONE_TWIN,
    caveat="Recovery and Dice measure sensitivity only. Whatever the tool also marks on the "
    "clean twin is left out, so a tool that marks far too much can score well.",
    terms=TERMS,
)
