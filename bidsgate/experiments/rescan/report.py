"""Rescans on a card."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bidsgate.experiments.rescan.records import RescanEvidence, RescanScore, RescanScores
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.reports.blocks import Axis, Block, Dots, Pictures, Row, Table, Text
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.reports.section import Check, Fall, Headline, Section, Weakness, headline, scalars
from bidsgate.results.structures import DESCRIPTIONS, LARGE_MM3, SPECK_MM3, at_least, unlike

_LOWER_BOUND = (
    "These are lower bounds. The copies share the source's own noise, anatomy and scanner, so real "
    "rescans differ more."
)


def _invented(score: Any) -> float:
    if score.tool_kind != "lesions":
        return 0.0
    return (score.invented_new_per_pair or 0) + (score.invented_resolved_per_pair or 0)


def _headlines(scores: RescanScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    pairs = counted(total.pairs, "pair")
    bound, lesions = "a lower bound", total.tool_kind == "lesions"
    if lesions:
        of = f"per pair, in {pairs}"
        yield headline(total, "invented_new_per_pair", "Invented new lesions", of)
    if total.tool_kind != "volumes":
        yield headline(total, "mean_dice", "Dice between copies", f"mean of {pairs}")
    if lesions:
        yield headline(total, "believable_count_change", "Believable count change", bound)
    label, name = "Believable volume change", "believable_volume_change_pct"
    if len(total.by_structure) > 1:
        judged = at_least({key: s.volume_mm3 for key, s in total.by_structure.items()}, LARGE_MM3)
        key = max(judged, key=lambda key: total.by_structure[key].believable_volume_change_pct)
        worst = total.by_structure[key]
        of = f"{bound}, for {worst.name}, the least steady"
        yield Headline(label, getattr(worst, name), of, unit="%", name=f"by_structure.{key}.{name}")
    else:
        yield headline(total, name, label, bound, unit="%")


def _weaknesses(scores: RescanScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    copies = sum(result.score.copies for result in scores.results)
    if total.empty_copies:
        text = f"Marks nothing on {total.empty_copies:,} of {copies:,} rescans."
        yield Weakness(text, 0.7 * total.empty_copies / copies)
    elif total.abs_volume_change_pct_mean is None:
        yield Weakness("Gives the same output for different people, so it ignores its input.", 1)
    if (invented := _invented(total)) >= 0.2:
        text = f"Invents or loses {number(invented)} lesions between rescans of one brain."
        yield Weakness(text, invented / (invented + 4))
    changes = {"its volume": total.abs_volume_change_pct_mean or 0}
    if len(total.by_structure) > 1:
        judged = [each for each in total.by_structure.values() if each.volume_mm3 >= SPECK_MM3]
        changes = {f"the volume of {s.name}": s.abs_volume_change_pct_mean for s in judged}
        if lost := next((s for s in judged if s.missing_copies > total.empty_copies), None):
            yield Weakness(
                f"Lacks {lost.name} on {lost.missing_copies:,} of {copies:,} rescans.", 0.6
            )
    what, change = max(changes.items(), key=lambda item: item[1], default=("", 0))
    if change >= (2 if total.tool_kind == "lesions" else 1):
        text = f"Changes {what} by {number(change, '%')} between rescans of one brain."
        yield Weakness(text, change / (change + (25 if total.tool_kind == "lesions" else 10)))


def _methods(scores: RescanScores) -> str:
    total = scores.summary
    assert total
    text = (
        f"{total.copies} pseudo-rescans were made of {'each of ' if total.scans > 1 else ''}"
        f"{counted(total.scans, 'scan')}, with an independent bias field (10 % peak to peak), gain "
        "(±5 %) and Rician noise (1.5 % of the 99th percentile) for each image"
        + (f", from seed {scores.settings['seed']}. " if "seed" in scores.settings else ". ")
    )
    if total.repositioned:
        text += "The head was also moved by up to 2° and 2 mm on each axis, which scoring undid. "
    if total.tool_kind == "lesions":
        text += (
            "In each pair of copies, an 18-connected component of at least "
            f"{number(total.min_mm3, 'mm³')} that the other copy's prediction did not touch "
            "counted as invented. "
        )
    else:
        labels = f" (labels {listed(total.by_structure)})" * (total.tool_kind == "labels")
        text += (
            f"The tool's output, {DESCRIPTIONS[total.tool_kind]}{labels}, was compared between "
            "every two copies. "
        )
    return text + (
        "The smallest believable changes were taken from the repeatability coefficient (1.96 times "
        "the root mean square change; Bland and Altman 1986), and are lower bounds."
    )


def _row(scores: RescanScores, label: str, field: str) -> Row:
    total = scores.summary
    assert total
    points = [(result.scan, getattr(result.score, field)) for result in scores.results]
    return Row(label, points, getattr(total, field), total.intervals.get(field))


def _structures(total: RescanEvidence) -> Table:
    outlined = total.tool_kind != "volumes"
    return Table(
        "By structure, worst first",
        [
            *("Structure", "Volume, ml", *["Dice"] * outlined, "Mean change, %"),
            *("Largest change, %", "Believable change, %", "Believable change, mm³"),
        ],
        [
            [
                *(each.name, each.volume_mm3 / 1000, *[each.dice] * outlined),
                number(each.volume_change_pct, signed=True),
                number(each.largest_volume_change_pct, signed=True),
                *(each.believable_volume_change_pct, each.believable_volume_change_mm3),
            ]
            for each in total.by_structure.values()
        ],
        "A measured change can be believed only if it is larger than the believable one. "
        + _LOWER_BOUND,
    )


def _lesions(scores: RescanScores, total: RescanEvidence) -> Iterator[Block]:
    yield Table(
        "The smallest change that can be believed",
        ["Change", "Lower bound"],
        [
            ["New, or resolved, lesions", total.believable_new_lesions],
            ["Number of lesions", total.believable_count_change],
            ["Volume, more than", number(total.believable_volume_change_mm3, "mm³")],
            ["Relative volume, more than", number(total.believable_volume_change_pct, "%")],
        ],
        f"A smaller change appears between copies by chance. {_LOWER_BOUND}",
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


def _body(scores: RescanScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    yield Text(
        f"Each scan was copied {total.copies} times with new noise, gain and shading, and the same "
        f"anatomy. The tool's output, {DESCRIPTIONS[total.tool_kind]}, is compared between copies, "
        f"in {counted(total.pairs, 'pair')}."
    )
    if reason := total.undefined.get("abs_volume_change_pct_mean"):
        yield Text(f"Nothing shows how steady it is: {reason}.", warning=True)
    elif not total.abs_volume_change_mm3_mean and total.mean_dice in (None, 1):
        yield Text(
            "The output is the same on every copy, as it would also be if the tool ignored its "
            "input. The robustness and atrophy experiments tell the two apart.",
            warning=True,
        )
    if total.tool_kind == "lesions":
        yield from _lesions(scores, total)
    elif total.by_structure:
        yield _structures(total)
    if total.tool_kind != "volumes":
        yield Dots(
            "Overlap between copies",
            [_row(scores, "Dice", "mean_dice")],
            Axis(low=0, high=1, reference=1, reference_label="perfect"),
            "The head was moved, so even a perfect tool is below 1." if total.repositioned else "",
        )
    yield Dots(
        "Change in volume",
        [_row(scores, "Absolute", "abs_volume_change_pct_mean")],
        Axis("% of the earlier copy's volume", low=0, high=1),
        "Of the structure of 1 ml or more that changed most in each pair."
        * (len(total.by_structure) > 1 and total.invented_new_per_pair is None),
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
    lesions = total.tool_kind == "lesions"
    columns = {
        name: field
        for name, field in columns.items()
        if lesions or not ("invented" in field or getattr(total, field) is None)
    }
    results = sorted(
        scores.results,
        key=lambda r: (-_invented(r.score), -(r.score.abs_volume_change_pct_mean or 0), r.scan),
    )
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

    def value(score: RescanScore) -> float | None:
        marks_lesions = score.tool_kind == "lesions" and score.mean_dice is not None
        return getattr(score, field) if marks_lesions else None

    return value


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
            collapse=Fall(30, 4),
            large=Fall(10, 2),
            fault="Invents more new lesions between rescans.",
        ),
        Check(
            "invented_resolved_per_pair",
            "Invented resolved lesions per pair",
            _if_marked("invented_resolved_per_pair"),
            "rate",
            "lower",
            collapse=Fall(30, 4),
            large=Fall(10, 2),
            fault="Loses more lesions between rescans.",
        ),
        Check(
            "empty_copies",
            "Copies with an empty prediction",
            lambda score: {each.condition: not each.volume_mm3 for each in score.per_copy},
            "proportion",
            "lower",
            large=Fall(0.3),
            fault="Marks nothing on more rescans.",
        ),
        Check(
            "mean_dice",
            "Dice between copies",
            lambda score: score.mean_dice,
            "mean",
            "higher",
            fault="Agrees less with itself between rescans.",
        ),
        Check(
            "abs_volume_change_pct_mean",
            "Volume change between copies",
            lambda score: score.abs_volume_change_pct_mean,
            "mean",
            "lower",
            unit="%",
            large=Fall(15, 2),
            fault="Changes its volume more between rescans.",
        ),
        Check(
            "believable_volume_change_pct",
            "Believable volume change",
            lambda score: (
                None if score.tool_kind == "lesions" else score.believable_volume_change_pct
            ),
            "mean",
            "lower",
            unit="%",
            collapse=Fall(20, 4),
            large=Fall(3, 2),
            fault="Measures its structures less steadily.",
        ),
    ],
    mismatch=lambda *both: unlike([s.tool_kind for s in both], [s.by_structure for s in both]),
    labels={
        "believable_new_lesions": "Believable number of new lesions",
        "believable_volume_change_mm3": "Believable volume change in mm³",
        "volume_change_pct": "Mean volume change",
        "by_structure": "structure",
    },
    terms={
        "rescan": "A copy of a scan with new noise, gain and shading, as if it were scanned again.",
        "invented": "A lesion that the tool marks on one copy of a scan and not on another.",
        "believable": "The smallest change that is larger than what the tool shows, 19 times in "
        "20, when the anatomy has not changed.",
    },
)
