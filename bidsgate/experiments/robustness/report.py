"""Robustness on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bidsgate.experiments.robustness import plots
from bidsgate.experiments.robustness.figures import (
    DICE,
    DICE_LOST,
    FIGURES,
    LARGEST_VOLUME_CHANGE,
    VOLUME_CHANGE,
    in_words,
)
from bidsgate.experiments.robustness.options import CORRUPTIONS, SEVERITIES
from bidsgate.experiments.robustness.records import (
    Break,
    RobustnessEvidence,
    RobustnessScore,
    RobustnessScores,
)
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.reports import figure_blocks
from bidsgate.reports.blocks import Block, Pictures, Text
from bidsgate.reports.figure_blocks import Headline, headline_of, scan_table, worst_first
from bidsgate.reports.numbers import counted, listed, listed_structures, number
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.results.base import Picture, ScanResult
from bidsgate.results.structures import DESCRIPTIONS, SPECK_MM3, unlike

_TRUTHS = {
    "reference": "the given reference masks",
    "lesions": "injected lesions, leaving out what the tool marks on the scan without them",
    "virtual": "a virtual patient's lesions, leaving out marks where the scan may have its own",
    "consistency": "the tool's own output on the uncorrupted scan",
}
_SHORT_TRUTHS = {
    "reference": "reference masks",
    "lesions": "injected lesions",
    "virtual": "virtual lesions",
}
_POOR_DICE = 0.3
_NAMED_CORRUPTIONS = 3  # more are only counted
_BREAKS_TITLE = "Where it breaks, worst first"


def _total(scores: RobustnessScores) -> RobustnessEvidence:
    assert scores.summary
    return scores.summary


def _headlines(scores: RobustnessScores) -> Iterator[Headline]:
    total = _total(scores)
    against_itself = total.truth == "consistency"
    estimated = "estimated; " if total.estimated_cases else ""
    if total.has_outlines:
        if against_itself:
            of = "under corruption, with its own uncorrupted output"
        else:
            of = f"on {_SHORT_TRUTHS[total.truth]}, before and under corruption"
        yield headline_of(DICE, scores, estimated + of)
    if not total.marks_lesions:
        yield headline_of(LARGEST_VOLUME_CHANGE, scores, _where_largest(total))
    broken = sum(curve.breaks_at is not None for curve in total.by_corruption.values())
    of = f"of {len(total.by_corruption)}"
    if broken:
        of += f", first at severity {plots.where_broken(total, total)}"
    yield Headline("Corruptions that break it", broken, of)
    if total.marks_lesions and not against_itself:
        of = f"{estimated}under corruption alone; {number(total.clean.dice)} before it"
        yield headline_of(DICE_LOST, scores, of)
    nulls = total.null_predictions + total.failed_cases
    yield Headline("Empty or no output", nulls, f"of {counted(total.cases, 'case')}")


def _where_largest(total: RobustnessEvidence) -> str:
    for each in total.by_structure.values():
        if each.volume_change_pct == total.volume_change_pct:
            return f"of {each.name}, in {each.volume_change_case}"
    return ""


def _weaknesses(scores: RobustnessScores) -> Iterator[Weakness]:
    total = _total(scores)
    found = {name: c.first_break for name, c in total.by_corruption.items() if c.first_break}
    if any(each.cause == "unmoved" for each in found.values()):
        yield Weakness("Gives the same output when the head is moved, so it ignores its input.", 1)
    if total.breaks_at:
        severity = 0.8 - 0.12 * total.breaks_at  # the earlier the break, the graver
        yield Weakness(_earliest_break(total, found), severity, _BREAKS_TITLE)
    judged = (each for each in total.by_structure.values() if each.volume_mm3 >= SPECK_MM3)
    lost = [each for each in judged if each.volume_change_pct == -100]
    if lost and len(lost) < len(total.by_structure):
        text = f"Loses {lost[0].name} in {lost[0].volume_change_case}"
        if len(lost) > 1:
            text += f", and {counted(len(lost) - 1, 'other structure')}"
        yield Weakness(f"{text}.", 0.6, "By structure")
    for count, verb in (
        (total.null_predictions, "Marks nothing"),
        (total.failed_cases, "Gives no usable output"),
    ):
        if count:
            text = f"{verb} on {count:,} of {counted(total.cases, 'robustness case')}."
            yield Weakness(text, count / total.cases, "By corruption")


def _doubt(scores: RobustnessScores) -> str:
    total, scans = _total(scores), [result.score for result in scores.results]
    if total.marks_lesions and any(scan.why_not_virtual for scan in scans):
        return (
            "with no virtual patient, false marks that stay put raise the Dice (make the cases "
            "with --reference, or accept that with --robustness-truth consistency)"
        )
    totals_mm3 = {case.predicted_mm3 for scan in scans for case in scan.cases}
    changes = [each.volume_change_pct for each in total.by_structure.values()]
    if not total.has_outlines and len(totals_mm3) == 1 and not any(changes):
        return (
            "the table is the same in every case, as if the tool ignored its input (add another "
            "subject or an elastic deformation to tell)"
        )
    return ""


def _earliest_break(total: RobustnessEvidence, first_breaks: Mapping[str, Break]) -> str:
    """In a sentence. `first_breaks` are by corruption."""
    curves = total.by_corruption
    names = [name for name, curve in curves.items() if curve.breaks_at == total.breaks_at]
    which = listed(map(in_words, names))
    if len(names) > _NAMED_CORRUPTIONS:
        which = counted(len(names), "corruption")
    surest = min(names, key=lambda name: first_breaks[name].estimated)
    verb = "Probably breaks" if first_breaks[surest].estimated else "Breaks"
    text = f"{verb} at severity {total.breaks_at} of {which}"
    if any(plots.where_broken(total, curves[name]) != str(total.breaks_at) for name in names):
        text += " (or at a milder one that was not run)"
    if not total.marks_lesions:
        cause = plots.cause(total, first_breaks[surest])
        if len(names) > 1:
            cause = f"under {in_words(surest)}, {cause}"
        text += f": {cause}"
    return f"{text}."


def _methods(scores: RobustnessScores) -> str:
    total, score = _total(scores), scores.results[0].score
    text = (
        f"Copies of {counted(total.scans, 'scan')} were corrupted by "
        f"{listed(map(in_words, total.by_corruption))} at severity "
        f"{listed(map(str, total.severities))}, after ROOD-MRI (Boone et al. 2022, "
        f"arXiv:2203.06060) with lengths in millimetres and seed {scores.settings.get('seed', 0)}. "
    )
    if any("ADC" in result.inputs for result in scores.results):
        text += (
            "An ADC map got Gaussian noise, no bias field and no change of contrast; motion and "
            "ghosts were applied to the images that it implies. "
        )
    if total.estimated_cases:
        text += (
            f"Each scan got {counted(len(score.cases) - 1, 'corrupted case')}, and the others were "
            "estimated by isotonic regression on severity. "
        )
        if scores.settings.get("searched_cases"):
            text += "After the first of each corruption, they were chosen by bisection. "
    labels = listed_structures(total.tool_kind, total.by_structure, score.protocol)
    text += (
        f"The tool's output, {DESCRIPTIONS[total.tool_kind]}{labels}, was compared with "
        f"{_TRUTHS[total.truth]}. An empty or absent output counted as a total loss. Means over "
        "subjects were weighted by (2/3) to the power of the severity. The tool broke where "
    )
    rules = []
    if total.has_outlines:
        rules.append("a mean Dice fell under 0.1 or 80 % of its clean value")
    if not total.marks_lesions:
        most = number(score.volume_tolerance_pct, "%")
        rules.append(f"a structure's volume changed by over {most} on average")
    return f"{text}{' or '.join(rules)}."


def _warnings(total: RobustnessEvidence, scans: Sequence[RobustnessScore]) -> Iterator[str]:
    if total.truth == "consistency":
        yield (
            "This measures steadiness, not accuracy: a tool that is wrong in the same way each "
            "time scores well. To measure accuracy, make the cases with --reference."
        )
        reasons = [each.why_not_virtual for each in scans if each.why_not_virtual]
        if reasons and total.marks_lesions:
            yield f"No virtual patient could be made to score against: {reasons[0]}."
    elif (total.clean.dice or 0) < _POOR_DICE:
        text = f"Dice is only {number(total.clean.dice)} before corruption, so losses say little."
        if total.truth != "reference":
            text += " If the tool does not mark lesions, give --tool-kind structure."
        yield text
    nulls = total.clean.null_predictions
    if nulls:
        yield (
            f"The tool marked nothing on {counted(nulls, 'uncorrupted scan')}. There, losses and "
            "breaks are measured from a perfect score."
        )
    if total.estimated_cases:
        run = total.cases - total.scans
        yield (
            f"To save runs, {run:,} corrupted cases were run and {total.estimated_cases:,} are "
            "estimated from them. The tool is said to hold or break only at severities that were "
            "run. A larger --budget adds the rest."
        )
    if total.untried:
        yield f"No scan got {listed(map(in_words, total.untried))}, so holds_to is 0."
    elif len(total.by_corruption) < len(CORRUPTIONS) or len(total.severities) < len(SEVERITIES):
        yield "Only part of the suite was run, so the means do not compare with a whole run's."
    if not total.has_outlines:
        yield (
            "A table has no outlines, so volumes are not judged where the true ones are unknown: "
            "after a deformation, or when part of the brain left the image."
        )
    if total.empty_truths:
        yield (
            f"In {counted(total.empty_truths, 'case')} the corruption left nothing of the truth. "
            "They are in no mean."
        )
    levels = [level for curve in total.by_corruption.values() for level in curve.levels]
    unchanged = sum(level.unchanged_cases for level in levels)
    if unchanged:
        yield (
            f"In {counted(unchanged, 'case')} the corruption changed nothing: the voxels are that "
            "coarse already, or the scan is a map, which has no bias field."
        )


def _break_pictures(scores: RobustnessScores) -> Pictures:
    """The earliest breaks first, and of those, the ones that cost most."""
    total = _total(scores)
    ranked = []
    for result in scores.results:
        for case in result.score.cases:
            if case.picture is None or case.corruption is None:
                continue
            curve = total.by_corruption[case.corruption]
            # Cards that were pooled may break elsewhere than each of them did.
            if curve.first_break is None or curve.first_break.severity != case.severity:
                continue
            words = (
                f"{CORRUPTIONS[case.corruption]} at severity {case.severity}, where "
                f"{plots.cause(total, curve.first_break)}"
            )
            dice_lost = curve.dice_degradation or 0
            volume_change_pct = curve.abs_volume_change_pct_weighted_mean or 0
            rank = (case.severity, -dice_lost, -volume_change_pct)
            ranked.append((rank, case.picture.of_scan(result.scan, words)))
    ranked.sort(key=lambda item: item[0])
    truth = "its output before corruption" if total.truth == "consistency" else "the truth"
    legend = []
    if total.has_outlines:
        legend = [(BLUE, truth), (ORANGE, "the tool's output")]
    return Pictures(
        _BREAKS_TITLE,
        [picture for _, picture in ranked],
        "Each shows the worst scan, on the slice that suffers most; the figure is the mean of "
        "all scans. Marks that are not judged are left out.",
        legend,
    )


def _corruption_strips(
    scores: RobustnessScores, results: Sequence[ScanResult[RobustnessScore]]
) -> Pictures:
    """A strip of each corruption, from the first of `results` that has it."""
    strips: dict[str, Picture] = {}  # under a budget, one scan may not have every corruption
    for result in results:
        for strip in result.score.strips:
            strips.setdefault(strip.caption.partition(",")[0], strip.of_scan(result.scan))
    outlined = _truth_in_strips(scores)
    if outlined == "consistency":
        legend = []
    elif outlined == _total(scores).truth:
        legend = [(BLUE, "the truth")]
    else:
        legend = [(BLUE, "what a lesion tool would be scored on")]
    return Pictures(
        "The corruptions",
        list(strips.values()),
        "Judge which severities your own data could reach. Each panel has its own grey scale.",
        legend,
    )


def _truth_in_strips(scores: RobustnessScores) -> str:
    """The truth that the cases were made with, which may not be what this tool is scored on."""
    asked: str | None = scores.settings.get("robustness_truth")
    if asked is not None:
        return asked
    if all(result.score.why_not_virtual for result in scores.results):
        return "consistency"
    truth = _total(scores).truth
    if truth == "consistency":
        return "virtual"
    return truth


def _introduction(total: RobustnessEvidence) -> str:
    text = (
        f"The scans were corrupted in {counted(len(total.by_corruption), 'way')}, from severity 1 "
        f"(mild) to 5. The tool's output is {DESCRIPTIONS[total.tool_kind]}, and is compared with "
        f"{_TRUTHS[total.truth]}."
    )
    clean, lost = total.clean.dice, total.dice_degradation
    if (
        total.truth != "consistency"
        and clean
        and lost is not None
        and not total.clean.null_predictions
    ):
        text += (
            f" Dice is {number(clean)} before corruption and {number(clean - lost)} under it: a "
            f"loss of {number(lost)}. The weighted Dice, {number(total.dice_weighted_mean)}, is a "
            "mean of the two."
        )
    return text


def _body(scores: RobustnessScores) -> Iterator[Block]:
    total = _total(scores)
    yield Text(_introduction(total))
    scans = [result.score for result in scores.results]
    yield from (Text(text, warning=True) for text in _warnings(total, scans))
    results = worst_first(DICE if total.has_outlines else VOLUME_CHANGE, scores)
    yield _break_pictures(scores)
    if total.by_structure:
        yield plots.structures(total)
    yield plots.by_corruption(total)
    if total.by_structure:
        yield plots.volume_map(total, results[0].score.volume_tolerance_pct)
    if total.has_outlines:
        yield from plots.overlap(total)
    for plot in figure_blocks.plots(FIGURES, scores):
        if total.estimated_cases:
            plot = replace(plot, title=f"{plot.title}, estimated")
        yield plot
    yield _corruption_strips(scores, results)
    caption = "The weighted figures include the estimated cases." if total.estimated_cases else ""
    yield scan_table(FIGURES, scores, caption)


SECTION = Section(
    title="Robustness",
    question="How does the tool degrade as its input is corrupted, and where does it break?",
    command="bidsgate BIDS OUT participant --experiments robustness --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    doubt=_doubt,
    methods=_methods,
    body=_body,
    case_rows=lambda score: map(scalars, score.cases),
    mismatch=lambda first, second: unlike(first.tool_kind, second.tool_kind),
    labels={
        "believable_volume_change_pct": "Spread of the volume change under corruption",
        "clean": "before corruption",
        "by_corruption": "corruption",
        "by_structure": "structure",
        **CORRUPTIONS,
    },
    terms={
        "severity": "How strong a corruption is, from 1 (mild) to 5 (harsh). 0 is the scan before "
        "corruption.",
        "break": "The first severity at which mean Dice falls under 80 % of its clean value, or a "
        "structure's volume changes by more than the tolerance.",
        "null": "An output in which the tool marked nothing.",
        "HD95": "The distance from the truth's surface within which 95 % of the output's lies.",
    },
)
