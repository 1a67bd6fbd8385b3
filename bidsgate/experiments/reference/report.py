"""Agreement with reference masks, on a card."""

from __future__ import annotations

from collections.abc import Iterator

from bidsgate.experiments.reference.blocks import cohort_blocks, titled, worst_regions
from bidsgate.experiments.reference.figures import DICE, FIGURES, of_region
from bidsgate.experiments.reference.records import ReferenceScore, ReferenceScores
from bidsgate.metrics.protocols import STRUCTURES
from bidsgate.reports.blocks import Block, Table
from bidsgate.reports.figure_blocks import (
    Headline,
    headline_of,
)
from bidsgate.reports.numbers import counted, number
from bidsgate.reports.section import Section, Weakness
from bidsgate.settings.prediction import BRATS

_SOURCES = {
    "msseg": "lesions detected by the rule of Anima's animaSegPerfAnalyzer, with bidsgate's own "
    "surface distances",
    "wmh2017": "github.com/hjkuijf/wmhchallenge",
    "isbi2015": "Carass et al., 2017",
    "brats2023": "github.com/rachitsaluja/BraTS-2023-Metrics",
    "brats2024": "github.com/rachitsaluja/BraTS-2024-Metrics, but with voxel-wise sensitivity and "
    "specificity, and an HD95 that may differ by under 1 mm",
}


def _headlines(scores: ReferenceScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    if total.nothing_scored:
        yield Headline(DICE.label, None, "no prediction could be scored", name=DICE.name)
        return
    of = f"mean of {counted(total.scans, 'scan')}"
    if scores.skipped:
        of += f"; {len(scores.skipped):,} more had no mask"
    yield headline_of(DICE, scores, of)
    if total.protocol in BRATS:
        for region in ("WT", "TC", "ET"):
            figure = of_region(region, "dice", f"{DICE.label}: {region}", high=1)
            yield headline_of(figure, scores, f"mean of {counted(total.scans, 'scan')}")
        return
    if total.protocol == STRUCTURES.name:
        region, measure = worst_regions(total)[0], "dice"
        label = f"Worst label: {total.title(region)}"
    else:
        region = next(iter(total.regions))
        others = [key for key in total.regions[region].measures if key != "dice"]
        if not others:
            return
        measure = others[0]
        label = titled(total, region, measure)
    of = f"mean of {counted(total.regions[region].measures[measure].cases, 'scan')}"
    yield headline_of(of_region(region, measure, label), scores, of)


def _weaknesses(scores: ReferenceScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    if total.nothing_scored:
        return
    if total.protocol == STRUCTURES.name:
        name = worst_regions(total)[0]
        dice = total.regions[name].measures["dice"].mean
        if dice is not None and dice < 0.6:
            text = f"Reaches a Dice of {number(dice)} against the reference in {total.title(name)}."
            if dice < 0.05:
                text += " Check that both number their labels alike."
            yield Weakness(text, 1 - dice, "Means of each label")
    if total.empty_predictions:
        scans = f"{total.empty_predictions:,} of {counted(total.scans, 'scan')}"
        what = "a region" if len(total.regions) > 1 else "its mask"
        text = f"Leaves {what} empty in {scans} where the reference has something."
        yield Weakness(text, total.empty_predictions / total.scans, "Every case")
    if total.dice_mean is not None and total.dice_mean < 0.6:
        text = f"Reaches a mean Dice of {number(total.dice_mean)} against the reference masks."
        yield Weakness(text, 1 - total.dice_mean, "The worst cases")
    for name, region in total.regions.items():
        found, missed = (int(region.totals.get(key, 0)) for key in ("tp", "fn"))
        if missed > found / 2:
            kind = f"{name} lesion" if len(total.regions) > 1 else "lesion"
            text = f"Misses {missed:,} of the reference masks' {counted(found + missed, kind)}."
            yield Weakness(text, missed / (found + missed + 1), "Lesions, summed")


def _methods(scores: ReferenceScores) -> str:
    total = scores.summary
    assert total
    scans = counted(total.scans, "scan")
    if not total.protocol:
        return (
            f"Dice against reference masks on {scans} was supplied as a table, not measured here."
        )
    source = next((text for key, text in _SOURCES.items() if total.protocol.startswith(key)), "")
    labels = f"labels {', '.join(name.removeprefix('class') for name in total.regions)}"
    how = "; ".join(filter(None, (source, total.lesion_rule or labels)))
    return (
        f"Predictions on {scans}, unaltered, were scored against reference masks by the "
        f"{total.protocol_title} protocol ({how}). Empty and missing predictions "
        "were counted at each measure's worst value."
    )


def _body(scores: ReferenceScores) -> Iterator[Block]:
    yield from cohort_blocks(scores)
    if scores.skipped:
        caption = "--reference names no file for them, so they are in none of these figures."
        yield Table("Scans without a mask", ["Scan"], [[scan] for scan in scores.skipped], caption)


def _mismatch(first: ReferenceScore, other: ReferenceScore) -> str | None:
    if first.reference_sha256 == other.reference_sha256:
        return None
    return "they have different reference masks; score both tools with one --reference"


SECTION = Section(
    title="Reference masks",
    question="How well does the tool agree with reference masks of the unaltered scans?",
    command="bidsgate BIDS_DIR OUTPUT_DIR group --reference PATTERN",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=ReferenceScore.rows,
    mismatch=_mismatch,
    terms={
        "reference mask": "Your own mask of the unaltered scan, usually drawn by an expert.",
        "HD95": "The distance within which 95 % of one mask's surface lies from the other's.",
        "ASSD": "The average distance between the two masks' surfaces.",
    },
)
