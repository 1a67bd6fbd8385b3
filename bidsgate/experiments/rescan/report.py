"""Rescans on a card."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bidsgate.experiments.rescan.records import RescanScore, RescanScores
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.reports.blocks import Axis, Block, Dots, Pictures, Row, Table, Text
from bidsgate.reports.numbers import counted, number
from bidsgate.reports.section import Check, Headline, Section, Weakness, headline, scalars

_LOWER_BOUND = (
    "These are lower bounds. The copies share the source's own noise, anatomy and scanner, so real "
    "rescans differ more."
)


def _invented(score: Any) -> float:
    return score.invented_new_per_pair + score.invented_resolved_per_pair


def _headlines(scores: RescanScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    pairs = counted(total.pairs, "pair")
    yield headline(total, "invented_new_per_pair", "Invented new lesions", f"per pair, in {pairs}")
    yield headline(total, "mean_dice", "Dice between copies", f"mean of {pairs}")
    bound = "a lower bound"
    yield headline(total, "believable_count_change", "Believable count change", bound)
    yield headline(
        total, "believable_volume_change_pct", "Believable volume change", bound, unit="%"
    )


def _weaknesses(scores: RescanScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    if total.empty_copies:
        copies = sum(result.score.copies for result in scores.results)
        text = f"Marks nothing on {total.empty_copies:,} of {copies:,} rescans."
        yield Weakness(text, 0.7 * total.empty_copies / copies)
    if (invented := _invented(total)) >= 0.2:
        text = f"Invents or loses {number(invented)} lesions between rescans of one brain."
        yield Weakness(text, invented / (invented + 4))
    if (change := total.abs_volume_change_pct_mean or 0) >= 2:
        text = f"Changes its volume by {number(change, '%')} between rescans of one brain."
        yield Weakness(text, change / (change + 25))


def _methods(scores: RescanScores) -> str:
    total = scores.summary
    assert total
    moved = (
        " The head was also moved by up to 2° and 2 mm on each axis, which scoring undid."
        if total.repositioned
        else ""
    )
    return (
        f"{total.copies} pseudo-rescans were made of {'each of ' if total.scans > 1 else ''}"
        f"{counted(total.scans, 'scan')}, with an independent bias field (10 % peak to peak), gain "
        "(±5 %) and Rician noise (1.5 % of the 99th percentile) for each image."
        f"{moved} In each pair of copies, an 18-connected component of at least "
        f"{number(total.min_mm3, 'mm³')} that the other copy's prediction did not touch counted "
        "as invented. The smallest believable changes in count and volume were taken from the "
        "repeatability coefficient (1.96 times the root mean square change), and are lower bounds."
    )


def _row(scores: RescanScores, label: str, field: str) -> Row:
    total = scores.summary
    assert total
    points = [(result.scan, getattr(result.score, field)) for result in scores.results]
    return Row(label, points, getattr(total, field), total.intervals.get(field))


def _body(scores: RescanScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    if total.mean_dice is None:
        yield Text(
            "The tool marked nothing on any copy. It invents nothing, but that says nothing of "
            "how steady it is.",
            warning=True,
        )
    volume = total.believable_volume_change_mm3
    yield Table(
        "The smallest change that can be believed",
        ["Change", "Lower bound"],
        [
            ["New, or resolved, lesions", total.believable_new_lesions],
            ["Number of lesions", total.believable_count_change],
            ["Volume, more than", number(volume, "mm³")],
            ["Relative volume, more than", number(total.believable_volume_change_pct, "%")],
        ],
        f"From {counted(total.pairs, 'pair')} of copies. {_LOWER_BOUND}",
    )
    yield Dots(
        f"Invented lesions of {number(total.min_mm3, 'mm³')} or more",
        [
            _row(scores, "New", "invented_new_per_pair"),
            _row(scores, "Resolved", "invented_resolved_per_pair"),
        ],
        Axis("lesions per pair of copies", low=0, high=1),
        "Nothing changed, so a perfect tool has none.",
    )
    yield Dots(
        "Overlap between copies",
        [_row(scores, "Dice", "mean_dice")],
        Axis(low=0, high=1, reference=1),
        "The head was moved, so even a perfect tool is below 1." if total.repositioned else "",
    )
    yield Dots(
        "Change in volume",
        [_row(scores, "Absolute", "abs_volume_change_pct_mean")],
        Axis("% of the earlier copy's volume", low=0, high=1),
    )
    found = [(r.scan, each) for r in scores.results for each in r.score.flickering]
    if pictures := [
        each.picture.model_copy(update={"caption": f"{scan}: {each.picture.caption}"})
        for scan, each in sorted(found, key=lambda item: -item[1].volume_mm3)
        if each.picture
    ]:
        yield Pictures(
            "Lesions that flicker, largest first",
            pictures,
            "The same place on each copy. The anatomy is the same; the outline comes and goes.",
            [(BLUE, "the lesion, at its largest"), (ORANGE, "the tool's prediction")],
            limit=12,
        )
    columns = {
        "New per pair": "invented_new_per_pair",
        "New mm³": "invented_new_mm3_per_pair",
        "Resolved per pair": "invented_resolved_per_pair",
        "Resolved mm³": "invented_resolved_mm3_per_pair",
        "Dice": "mean_dice",
        "Volume change %": "abs_volume_change_pct_mean",
        "Empty copies": "empty_copies",
    }
    results = sorted(scores.results, key=lambda r: (-_invented(r.score), r.scan))
    yield Table(
        "Every scan, worst first",
        ["Scan", *columns],
        [[r.scan, *(getattr(r.score, field) for field in columns.values())] for r in results],
        by_scan=True,
    )


def _case_rows(score: RescanScore) -> Iterator[Mapping[str, Any]]:
    for pair in score.per_pair:
        yield {"condition": f"{pair.first} to {pair.second}"} | {
            name: value for name, value in scalars(pair).items() if name not in ("first", "second")
        }


def _if_marked(field: str) -> Callable[[RescanScore], float | None]:
    """To mark nothing is to invent nothing, which must not pass for an improvement."""
    return lambda score: None if score.mean_dice is None else getattr(score, field)


SECTION = Section(
    title="Rescans",
    question="What does the tool invent when nothing has changed?",
    command="bidsgate BIDS OUT participant --experiments rescan --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    checks=[
        Check(
            "invented_new_per_pair",
            "Invented new lesions per pair",
            _if_marked("invented_new_per_pair"),
            "rate",
            "lower",
            primary=True,
        ),
        Check(
            "invented_resolved_per_pair",
            "Invented resolved lesions per pair",
            _if_marked("invented_resolved_per_pair"),
            "rate",
            "lower",
        ),
        Check(
            "empty_copies",
            "Copies with an empty prediction",
            lambda score: {each.condition: not each.volume_mm3 for each in score.per_copy},
            "proportion",
            "lower",
        ),
        Check("mean_dice", "Dice between copies", lambda score: score.mean_dice, "mean", "higher"),
        Check(
            "abs_volume_change_pct_mean",
            "Volume change between copies",
            lambda score: score.abs_volume_change_pct_mean,
            "mean",
            "lower",
            unit="%",
        ),
    ],
)
