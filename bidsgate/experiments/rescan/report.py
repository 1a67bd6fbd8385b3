"""Rescans on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.experiments.rescan.figures import (
    BELIEVABLE_COUNT,
    BELIEVABLE_NEW,
    BELIEVABLE_VOLUME_MM3,
    BELIEVABLE_VOLUME_PCT,
    DICE,
    FIGURES,
    INVENTED_NEW,
    STRUCTURES,
    why_not_steady,
)
from bidsgate.experiments.rescan.records import RescanScore, RescanScores
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.reports.blocks import Block, Pictures, Table, Text
from bidsgate.reports.figure_blocks import Headline, group_table, headline_of, plots, scan_table
from bidsgate.reports.numbers import counted, listed_structures, number
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.results.structures import DESCRIPTIONS, LARGE_MM3, SPECK_MM3, at_least, unlike
from bidsgate.stats.figures import Figure

_BELIEVABLE = (
    "A measured change can be believed only if it is larger than the believable one. That is a "
    "lower bound: the copies share the source's noise and scanner, so real rescans differ more."
)
_FEW_INVENTED = 0.2  # lesions per pair; fewer are no weak point
_STRUCTURE_COLUMNS = (
    "volume_mm3",
    "dice",
    "largest_volume_change_pct",
    BELIEVABLE_VOLUME_PCT.key,
    BELIEVABLE_VOLUME_MM3.key,
)


def _of_structure(key: str, name: str) -> dict[str, Figure]:
    return {figure.key: figure for figure in STRUCTURES.figures(key, name)}


def _headlines(scores: RescanScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    pairs = counted(total.pairs, "pair")
    if total.marks_lesions:
        yield headline_of(INVENTED_NEW, scores, f"per pair, in {pairs}")
    if total.has_outlines:
        yield headline_of(DICE, scores, f"mean of {pairs}")
    if total.marks_lesions:
        yield headline_of(BELIEVABLE_COUNT, scores, "a lower bound")
    structures = total.by_structure
    if len(structures) > 1:
        large = at_least({key: each.volume_mm3 for key, each in structures.items()}, LARGE_MM3)
        worst = max(large, key=lambda key: structures[key].believable_volume_change_pct)
        figure = _of_structure(worst, structures[worst].name)[BELIEVABLE_VOLUME_PCT.key]
        yield headline_of(figure, scores, "a lower bound, for the least steady structure")
    else:
        yield headline_of(BELIEVABLE_VOLUME_PCT, scores, "a lower bound")


def _weaknesses(scores: RescanScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    copies = sum(result.score.copies for result in scores.results)
    if total.empty_copies:
        text = f"Marks nothing on {total.empty_copies:,} of {copies:,} rescans."
        yield Weakness(text, 0.7 * total.empty_copies / copies, "Every scan")
    elif total.abs_volume_change_pct_mean is None:
        yield Weakness(f"Its steadiness shows nothing: {why_not_steady(scores.results)}.", 1)

    least_pct, half_way_pct = 1, 10
    if total.marks_lesions:
        least_pct, half_way_pct = 2, 25
        invented = (total.invented_new_per_pair or 0) + (total.invented_resolved_per_pair or 0)
        if invented >= _FEW_INVENTED:
            text = f"Invents or loses {number(invented)} lesions between rescans of one brain."
            yield Weakness(text, invented / (invented + 4), "Lesions that flicker")

    changes = {"its volume": total.abs_volume_change_pct_mean or 0}
    shown_in = "Volume change"
    if len(total.by_structure) > 1:
        judged = [each for each in total.by_structure.values() if each.volume_mm3 >= SPECK_MM3]
        changes = {f"the volume of {s.name}": s.abs_volume_change_pct_mean for s in judged}
        shown_in = "By structure"
        lost = [each for each in judged if each.missing_copies > total.empty_copies]
        if lost:
            text = f"Lacks {lost[0].name} on {lost[0].missing_copies:,} of {copies:,} rescans."
            yield Weakness(text, 0.6, "By structure")
    what, change = max(changes.items(), key=lambda item: item[1], default=("", 0))
    if change >= least_pct:
        text = f"Changes {what} by {number(change, '%')} between rescans of one brain."
        yield Weakness(text, change / (change + half_way_pct), shown_in)


def _methods(scores: RescanScores) -> str:
    total = scores.summary
    assert total
    text = (
        f"Each of the scans ({total.scans:,}) got {total.copies} pseudo-rescans, with an "
        "independent bias field (10 % peak to peak), gain (±5 %) and Rician noise (1.5 % of the "
        "99th percentile) for each image"
    )
    if "seed" in scores.settings:
        text += f", from seed {scores.settings['seed']}"
    text += ". "
    if any("ADC" in result.inputs for result in scores.results):
        text += "An ADC map got only the noise, as Gaussian noise. "
    if total.repositioned:
        text += "The head was also moved by up to 2° and 2 mm on each axis, which scoring undid. "
    if total.marks_lesions:
        text += (
            "In each pair of copies, an 18-connected component of at least "
            f"{number(total.min_mm3, 'mm³')} that the other copy's prediction did not touch "
            "counted as invented. "
        )
    else:
        labels = listed_structures(total.tool_kind, total.by_structure, total.protocol)
        text += (
            f"The tool's output, {DESCRIPTIONS[total.tool_kind]}{labels}, was compared between "
            "every two copies. "
        )
    return text + (
        "The smallest believable changes were taken from the repeatability coefficient (1.96 times "
        "the root mean square change; Bland and Altman 1986), and are lower bounds."
    )


def _believable_changes(scores: RescanScores) -> Table:
    figures = (BELIEVABLE_NEW, BELIEVABLE_COUNT, BELIEVABLE_VOLUME_MM3, BELIEVABLE_VOLUME_PCT)
    rows = [[figure.label, headline_of(figure, scores).text] for figure in figures]
    return Table(
        "The smallest change that can be believed", ["Change", "Lower bound"], rows, _BELIEVABLE
    )


def _structures(scores: RescanScores) -> Table:
    assert scores.summary
    groups = []
    for key, structure in scores.summary.by_structure.items():
        figures = _of_structure(key, structure.name)
        groups.append((structure.name, [figures[column] for column in _STRUCTURE_COLUMNS]))
    return group_table("By structure, worst first", "Structure", groups, scores, _BELIEVABLE)


def _flickering(scores: RescanScores) -> Iterator[Pictures]:
    found = [(result.scan, each) for result in scores.results for each in result.score.flickering]
    found.sort(key=lambda item: -item[1].volume_mm3)
    pictures = [each.picture.of_scan(scan) for scan, each in found if each.picture]
    if pictures:
        yield Pictures(
            "Lesions that flicker, largest first",
            pictures,
            "The same place on each copy. The anatomy is the same; the outline comes and goes.",
            [(BLUE, "the lesion, at its largest"), (ORANGE, "the tool's prediction")],
            limit=12,
        )


def _body(scores: RescanScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    yield Text(
        f"Each scan was copied {total.copies} times with new noise, gain and shading, and the same "
        f"anatomy. The tool's output, {DESCRIPTIONS[total.tool_kind]}, is compared between copies, "
        f"in {counted(total.pairs, 'pair')}."
    )
    if total.repositioned and total.has_outlines:
        yield Text("The head was moved too, so even a perfect tool has a Dice below 1.")
    reason = why_not_steady(scores.results)
    if reason:
        yield Text(f"Nothing shows how steady it is: {reason}.", warning=True)
    elif not total.abs_volume_change_mm3_mean and total.mean_dice in (None, 1):
        yield Text(
            "The output is the same on every copy, as it would also be if the tool ignored its "
            "input. The robustness and atrophy experiments tell the two apart.",
            warning=True,
        )
    if total.marks_lesions:
        yield _believable_changes(scores)
    elif total.by_structure:
        yield _structures(scores)
    yield from plots(FIGURES, scores)
    yield from _flickering(scores)
    yield scan_table(FIGURES, scores)


def _case_rows(score: RescanScore) -> Iterator[Mapping[str, Any]]:
    for pair in score.per_pair:
        yield {"condition": f"{pair.first} to {pair.second}"} | {
            name: value for name, value in scalars(pair).items() if name not in ("first", "second")
        }


SECTION = Section(
    title="Rescans",
    question="What does the tool invent when nothing has changed?",
    command="bidsgate BIDS OUT participant --experiments rescan --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    mismatch=lambda first, second: unlike(first.tool_kind, second.tool_kind),
    terms={
        "rescan": "A copy of a scan with new noise, gain and shading, as if it were scanned again.",
        "invented": "A lesion that the tool marks on one copy of a scan and not on another.",
        "believable": "The smallest change that is larger than what the tool shows, 19 times in "
        "20, when the anatomy has not changed.",
    },
)
