"""The figures of agreement with reference masks. A protocol's measures are in `metrics`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from bidsgate.experiments.reference.records import ReferenceScore, RegionScore, region_title
from bidsgate.stats.figures import Figure, PerGroup, Results
from bidsgate.stats.pooled import Estimate

NO_CASE = "it applies to no case"


def with_false_labels(scores: Sequence[ReferenceScore]) -> list[ReferenceScore]:
    """A label that other references have is false where only the prediction has it."""
    known = {key: region for score in scores for key, region in score.regions.items()}
    completed = []
    for score in scores:
        unmatched = [f"class{label}" for label in score.unmatched_labels]
        false = {
            key: RegionScore(values={**dict.fromkeys(known[key].values), "dice": 0})
            for key in unmatched
            if key in known
        }
        if false:
            completed.append(score.model_copy(update={"regions": score.regions | false}))
        else:
            completed.append(score)
    return completed


def of_region(region: str, measure: str, label: str, **more: Any) -> Figure:
    """The mean of one measure of one region, with failures counted at their worst."""

    def value(score: ReferenceScore) -> float | None:
        if region in score.regions:
            return score.regions[region].counts_as(measure)
        is_false = any(region == f"class{label}" for label in score.unmatched_labels)
        return 0.0 if is_false and measure == "dice" else None

    group = ("regions", region, "measures", measure)
    return Figure("mean", label, value, undefined=NO_CASE, group=group, plot=None, **more)


def _in_each_region(measure: str, label: str, matters: float, worse: str) -> PerGroup:
    def regions(results: Results) -> dict[str, str]:
        names = dict.fromkeys(
            name
            for result in results
            for name, region in result.score.regions.items()
            if measure in region.values
        )
        if len(names) > 1:
            return {name: f"{label}: {region_title(name)}" for name in names}
        if measure == "dice":  # that of the only region is `dice_mean`
            return {}
        return dict.fromkeys(names, label)

    def figures(region: str, name: str) -> Iterator[Figure]:
        words = f"{label}: {name}" if name == region else name
        yield of_region(
            region, measure, words, better="higher", high=1, matters=matters, worse=worse
        )

    return PerGroup(regions, figures)


def _dice_of_cases(results: Results) -> list[float | None]:
    scores = with_false_labels([result.score for result in results])
    return [score.mean_over_regions("dice") for score in scores]


def _median_dice(results: Results) -> Estimate:
    known = [dice for dice in _dice_of_cases(results) if dice is not None]
    return Estimate(median(known) if known else None, why=NO_CASE)


def _count(key: str, label: str, holds: Any) -> Figure:
    return Figure(key, label, holds, better="lower", pooling="total", plot=None)


DICE = Figure(
    "dice_mean",
    "Dice against the reference",
    cohort_values=_dice_of_cases,
    better="higher",
    high=1,
    matters=0.02,
    main=True,
    worse="Overlaps the reference masks less.",
    undefined=NO_CASE,
    plot=None,
)

FIGURES: list[Figure | PerGroup] = [
    DICE,
    Figure(
        "dice_median",
        "Median Dice against the reference",
        better="higher",
        high=1,
        estimate=_median_dice,
        plot=None,
    ),
    _count("missing_predictions", "Missing predictions", lambda score: score.status == "missing"),
    _count("refused_predictions", "Refused predictions", lambda score: score.status == "refused"),
    _count(
        "empty_predictions",
        "Empty predictions",
        lambda score: any(region.empty_prediction for region in score.regions.values()),
    ),
    _in_each_region("dice", DICE.label, 0.05, "Overlaps a region of the reference masks less."),
    _in_each_region(
        "lesion_f1", "Lesion F1 against the reference", 0.05, "Misses or invents more lesions."
    ),
    _in_each_region(
        "lesion_dice", "Lesion-wise Dice against the reference", 0.05, "Outlines lesions less well."
    ),
]
