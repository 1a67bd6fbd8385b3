"""Robustness on a card."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from bidsgate.experiments.robustness.degradation import BREAKS_BELOW, scan_mean
from bidsgate.experiments.robustness.options import CORRUPTIONS, SEVERITIES
from bidsgate.experiments.robustness.records import (
    Aggregates,
    Level,
    RobustnessEvidence,
    RobustnessScores,
)
from bidsgate.imaging.pictures import BLUE
from bidsgate.reports.blocks import Axis, Block, Curves, Heatmap, Pictures, Series, Table, Text
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.reports.section import Check, Headline, Section, Weakness, headline, scalars

_TRUTHS = {
    "reference": "the given reference masks",
    "lesions": "injected lesions, leaving out what the tool marks on the scan without them",
    "consistency": "the tool's own prediction on the clean scan (consistency, not accuracy)",
}
_SHORT = {"reference": "reference masks", "lesions": "injected lesions"}
_FAMILIES = {
    "Intensity": ("ricianNoise", "contrastCompression", "contrastExpansion", "biasField"),
    "Resolution": ("smoothing", "isoDownsample", "anisoDownsample"),
}
_OTHERS = "Movement and artefacts"
_POOR_DICE = 0.3


def _total(scores: RobustnessScores) -> RobustnessEvidence:
    assert scores.summary
    return scores.summary


def _headlines(scores: RobustnessScores) -> Iterator[Headline]:
    total = _total(scores)
    if total.truth == "consistency":
        label, against = "Weighted consistency", "Dice with its own clean output"
    else:
        label, against = (
            "Weighted Dice",
            f"on {_SHORT[total.truth]}; clean: {number(total.clean.dice)}",
        )
    yield headline(total, "dice_weighted_mean", label, against)
    of = f"over {counted(len(total.by_corruption), 'corruption')}"
    yield headline(total, "dice_degradation", "Dice lost", of)
    broken = sum(curve.breaks_at is not None for curve in total.by_corruption.values())
    first = f", first at severity {total.breaks_at}" if broken else ""
    yield Headline("Corruptions that break it", broken, f"of {len(total.by_corruption)}{first}")
    nulls = total.null_predictions + total.failed_cases
    yield Headline("Null or failed", nulls, f"of {counted(total.cases, 'case')}")


def _weaknesses(scores: RobustnessScores) -> Iterator[Weakness]:
    total = _total(scores)
    if total.breaks_at:
        names = [
            CORRUPTIONS[name].lower().replace("rician", "Rician")
            for name, curve in total.by_corruption.items()
            if curve.breaks_at == total.breaks_at
        ]
        which = listed(names) if len(names) <= 3 else counted(len(names), "corruption")
        text = f"Breaks at severity {total.breaks_at} of {which}."
        yield Weakness(text, 0.8 - 0.12 * total.breaks_at)
    for count, verb in (
        (total.null_predictions, "Marks nothing"),
        (total.failed_cases, "Gives no usable output"),
    ):
        if count:
            text = f"{verb} on {count:,} of {counted(total.cases, 'robustness case')}."
            yield Weakness(text, count / total.cases)


def _methods(scores: RobustnessScores) -> str:
    total = _total(scores)
    severities = listed(map(str, total.severities))
    return (
        f"{counted(len(total.by_corruption), 'corruption')} after ROOD-MRI (Boone et al. 2022), "
        f"with lengths in millimetres, were applied at severity {severities} "
        f"to {counted(total.scans, 'scan')}. Dice and directed HD95 were measured against "
        f"{_TRUTHS[total.truth]}. An empty or absent prediction counted as Dice 0 and as the "
        "image's diagonal. Means over subjects were weighted by (2/3) to the power of the "
        "severity, and the tool broke where mean Dice fell under 80 % of its clean value."
    )


def _warnings(total: RobustnessEvidence) -> Iterator[str]:
    if total.truth == "consistency":
        yield "This is consistency: a tool that is wrong in the same way each time scores 1."
    if (total.clean.dice or 0) < _POOR_DICE:
        remedy = " For other structures, give --reference or --robustness-truth consistency."
        yield (
            f"Dice is only {number(total.clean.dice)} before any corruption, so losses say little."
            + (remedy if total.truth == "lesions" else "")
        )
    if nulls := total.clean.null_predictions:
        yield (
            f"The tool marked nothing on {counted(nulls, 'uncorrupted scan')}. There, losses and "
            "breaks are measured from a perfect score."
        )
    if len(total.by_corruption) < len(CORRUPTIONS) or len(total.severities) < len(SEVERITIES):
        yield "Only part of the suite was run, so the means do not compare with a whole run's."
    if total.empty_truths:
        yield (
            f"In {counted(total.empty_truths, 'case')} the corruption left nothing of the truth. "
            "They are in no mean."
        )
    levels = [level for curve in total.by_corruption.values() for level in curve.levels]
    if unchanged := sum(level.unchanged_cases for level in levels):
        yield (
            f"In {counted(unchanged, 'case')} downsampling changed nothing, because the scan's "
            "voxels are that coarse already."
        )


def _curves(scores: RobustnessScores, figure: str, label: str, y: Axis) -> Iterator[Curves]:
    total = _total(scores)
    families: dict[str, list[Series]] = {}
    for name, curve in total.by_corruption.items():
        family = next((key for key, names in _FAMILIES.items() if name in names), _OTHERS)
        line = [(each.severity, getattr(each, figure)) for each in (total.clean, *curve.levels)]
        families.setdefault(family, []).append(Series(CORRUPTIONS[name], line))
    x = Axis("severity", ticks=[0, *total.severities])
    for family, series in families.items():
        yield Curves(f"{label}: {family.lower()}", series, x, y)


def _cell(level: Level) -> tuple[float | None, str] | None:
    if level.dice is None:
        return None
    nulls = level.null_predictions + level.failed_cases
    return level.dice, number(round(level.dice, 2) if level.dice < 0.99 else level.dice) + (
        f" ({nulls})" if nulls else ""
    )


def _aggregates(label: str, each: Aggregates) -> list[str | float | None]:
    return [
        label,
        each.breaks_at or "never",
        each.dice_weighted_mean,
        each.dice_degradation,
        each.hd95_weighted_mean_mm,
        each.hd95_degradation_mm,
        each.hd95_without_nulls_weighted_mean_mm,
        each.null_predictions,
        each.failed_cases,
    ]


def _body(scores: RobustnessScores) -> Iterator[Block]:
    total = _total(scores)
    yield Text(f"The truth is {_TRUTHS[total.truth]}.")
    yield from (Text(text, warning=True) for text in _warnings(total))
    least = BREAKS_BELOW * (total.clean.dice or 0)
    yield from _curves(scores, "dice", "Dice", Axis("mean Dice", 0, 1, reference=least))
    results = sorted(scores.results, key=lambda r: (scan_mean(r.score) or 0, r.scan))
    points = [
        (r.scan, severity, fmean(values))
        for r in results
        for severity in (0, *total.severities)
        if (
            values := [
                c.dice for c in r.score.cases if c.severity == severity and c.dice is not None
            ]
        )
    ]
    yield Curves(
        "Dice of each scan, over all corruptions",
        [Series(points=points)],
        Axis("severity", ticks=[0, *total.severities]),
        Axis("mean Dice", 0, 1, reference=least),
        "The level dashed line is 80 % of the clean Dice: a mean below it is a break.",
    )
    names = [CORRUPTIONS[name] for name in total.by_corruption]
    severities = [str(severity) for severity in total.severities]
    yield Heatmap(
        "Mean Dice, by severity",
        names,
        severities,
        [[_cell(level) for level in curve.levels] for curve in total.by_corruption.values()],
        caption=f"Clean: {number(total.clean.dice)}. In brackets: null or failed cases.",
    )
    yield Table(
        "Mean HD95 in mm, by severity",
        ["Corruption", *severities],
        [
            [name, *map(_distances, curve.levels)]
            for name, curve in zip(names, total.by_corruption.values(), strict=True)
        ],
        f"Clean: {_distances(total.clean)}. A null is the diagonal. In brackets: without nulls.",
    )
    yield Table(
        "Weighted over severities",
        [
            *("Corruption", "Breaks at", "Dice", "Dice lost", "HD95 mm", "HD95 gained mm"),
            *("HD95 without nulls mm", "Null", "Failed"),
        ],
        [*map(_aggregates, names, total.by_corruption.values()), _aggregates("All", total)],
        "Each severity weighs two thirds of the one before it.",
    )
    shown = next((result for result in results if result.score.strips), results[0])
    yield Pictures(
        f"The corruptions, on {shown.scan}",
        shown.score.strips,
        "Judge which severities your own data could reach. Each panel has its own grey scale.",
        [] if total.truth == "consistency" else [(BLUE, "the truth")],
    )
    yield Table(
        "Every scan, worst first",
        ["Scan", "Clean Dice", "Weighted Dice", "Weighted HD95 mm", "Null", "Failed"],
        [
            [
                *(r.scan, r.score.cases[0].dice, scan_mean(r.score), scan_mean(r.score, "hd95_mm")),
                sum(case.outcome == "null" and case.dice is not None for case in r.score.cases),
                len(r.score.failures),
            ]
            for r in results
        ],
        by_scan=True,
    )


def _distances(level: Level) -> str:
    nulls = level.null_predictions or level.failed_cases
    return number(level.hd95_mm) + (f" ({number(level.hd95_without_nulls_mm)})" if nulls else "")


def _dice_check(name: str) -> Check:
    return Check(
        f"by_corruption.{name}.dice_weighted_mean",
        f"Weighted Dice: {CORRUPTIONS[name]}",
        lambda score: scan_mean(score, only=name),
        "mean",
        "higher",
    )


SECTION = Section(
    title="Robustness",
    question="How does the tool degrade as its input is corrupted, and where does it break?",
    command="bidsgate BIDS OUT participant --experiments robustness --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=lambda score: map(scalars, score.cases),
    checks=[
        Check("dice_weighted_mean", "Weighted Dice", scan_mean, "mean", "higher", primary=True),
        Check(
            "hd95_weighted_mean_mm",
            "Weighted HD95",
            lambda score: scan_mean(score, "hd95_mm"),
            "mean",
            "lower",
            unit="mm",
        ),
        *map(_dice_check, CORRUPTIONS),
    ],
)
