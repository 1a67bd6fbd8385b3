"""Virtual Dice, corrected by the scans that have an expert's mask: its figures and its card."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from bidsgate.engine.registry import experiment
from bidsgate.experiments.virtual.error import DICE_ERROR, DICE_SCATTER
from bidsgate.experiments.virtual.records import VirtualScores
from bidsgate.reports.blocks import Axis, Block, Curves, Heading, Series, Table, Text
from bidsgate.reports.figure_blocks import Headline, headline_of
from bidsgate.reports.numbers import counted, number, span
from bidsgate.results.base import Interval, Scores
from bidsgate.stats import pooled
from bidsgate.stats.correction import Correction
from bidsgate.stats.figures import Figure, Results
from bidsgate.stats.pooled import Estimate

_NO_LABELS = "no scan has a reference mask; give --reference, even for one or two"


def with_expert_dice(results: Results, scores: Mapping[str, Scores[Any, Any]]) -> Results:
    """The results, with each scan's Dice against its reference mask, where it has one."""
    if "reference" not in scores:
        return results
    reference = scores["reference"]
    figures = experiment("reference").section.figures_of(reference.results)
    dice = next(figure for figure in figures if figure.name == "dice_mean")
    # A failed case counts as 0 there, which says nothing of how virtual patients err.
    failed = {failure.scan for failure in reference.failures}
    known = {
        f"sub-{scan.removeprefix('sub-')}".replace(" ", "_"): value  # as a table names scans
        for scan, value in dice.observe(reference.results).by_scan().items()
        if scan not in failed
    }
    informed = []
    for result in results:
        if result.scan in known:
            score = result.score.model_copy(update={"expert_dice": known[result.scan]})
            informed.append(result.model_copy(update={"score": score}))
        else:
            informed.append(result)
    return informed


def _labelled(results: Results) -> Results:
    return [result for result in results if result.score.expert_dice is not None]


def _correction(results: Results) -> Correction:
    """A subject counts once, however many of its scans have masks."""
    residuals: dict[str, list[float]] = {}
    for result in _labelled(results):
        residual = result.score.expert_dice - result.score.dice
        residuals.setdefault(result.subject, []).append(residual)
    by_subject = [fmean(own) for own in residuals.values()]
    return Correction.of(by_subject, DICE_ERROR.mean, DICE_SCATTER)


def _of_unlabelled(results: Results) -> Estimate:
    """The expert Dice of just these scans, so the interval is not over subjects."""
    if not _labelled(results):
        return Estimate(None, why=_NO_LABELS)
    others = [result for result in results if result.score.expert_dice is None]
    if not others:
        return Estimate(None, why="every scan has a reference mask")
    correction = _correction(results)
    value = _share(fmean(result.score.dice for result in others) + correction.bias)
    reach = correction.reach(len({result.subject for result in others}))
    interval = Interval(low=_share(value - reach), high=_share(value + reach), over="cases")
    return Estimate(value, interval)


def _of_cohort(results: Results) -> Estimate:
    """Each scan counts with its expert Dice, or else with its corrected virtual one.

    The interval adds the error of the correction to the usual one over subjects.
    """
    if not _labelled(results):
        return Estimate(None, why=_NO_LABELS)
    correction = _correction(results)
    values, others = [], []
    for result in results:
        if result.score.expert_dice is None:
            values.append(result.score.dice + correction.bias)
            others.append(result.subject)
        else:
            values.append(result.score.expert_dice)
    sampled = pooled.mean(values, [result.subject for result in results])
    assert sampled.value is not None
    value, reach = _share(sampled.value), 0.0
    if others:
        reach = len(others) / len(results) * correction.reach(len(set(others)))
    if sampled.interval:
        reach = math.hypot(reach, sampled.interval.high - sampled.value)
    if not reach:
        return Estimate(value)
    low, high = _share(value - reach), _share(value + reach)
    return Estimate(
        value, Interval(low=low, high=high, over="subjects" if sampled.interval else "cases")
    )


def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)


CORRECTED_DICE = Figure(
    "corrected_dice",
    "Corrected Dice",
    better="higher",
    high=1,
    estimate=_of_cohort,
    plot=None,
    column=False,
)
UNLABELLED_DICE = Figure(
    "corrected_dice_unlabelled",
    "Corrected Dice of the scans without a mask",
    better="higher",
    high=1,
    estimate=_of_unlabelled,
    plot=None,
    column=False,
)


def headlines(scores: VirtualScores) -> Iterator[Headline]:
    """Only if some scans have masks and some have none."""
    labelled = len(_labelled(scores.results))
    if 0 < labelled < len(scores.results):
        of = f"by the reference masks of {labelled:,} of {counted(len(scores.results), 'scan')}"
        yield headline_of(CORRECTED_DICE, scores, of)


def methods(scores: VirtualScores) -> str:
    labelled = len(_labelled(scores.results))
    if not 0 < labelled < len(scores.results):
        return ""
    return (
        f"Virtual Dice was corrected by its mean difference from the Dice against reference masks "
        f"in {counted(labelled, 'scan')}, shrunk towards zero under a Student prior with a mean "
        f"error of about {DICE_ERROR.mean:g}."
    )


def body(scores: VirtualScores) -> Iterator[Block]:
    pairs = [(r.scan, r.score.dice, r.score.expert_dice) for r in _labelled(scores.results)]
    if not pairs:
        return
    yield Heading("Beside the reference masks")
    others = UNLABELLED_DICE.read(scores.summary)
    if others.value is not None:
        difference = fmean(expert - virtual for _, virtual, expert in pairs)
        yield Text(
            f"In the {counted(len(pairs), 'scan')} with a mask, the expert Dice differs from the "
            f"virtual one by {difference:+.2f}. Few scans earn only part of that, so the others "
            f"are corrected by {_correction(scores.results).bias:+.2f}, to {number(others.value)} "
            f"({span(others.interval, False)}). This holds if the scans with masks were not "
            "chosen for being easy or hard."
        )
    yield Curves(
        "Expert Dice by virtual Dice",
        [Series(points=pairs)],
        Axis("virtual Dice", low=0, high=1),
        Axis("expert Dice", low=0, high=1),
        "A scan's own lesions are not its virtual patient's, so single scans scatter.",
        diagonal=True,
    )
    rows = [[scan, virtual, expert, expert - virtual] for scan, virtual, expert in pairs]
    yield Table("Scans with a mask", ["Scan", "Virtual Dice", "Expert Dice", "Difference"], rows)
