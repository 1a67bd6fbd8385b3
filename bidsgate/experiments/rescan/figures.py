"""The figures of rescans. Each is over pairs of copies, of one scan or of many."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bidsgate.engine.structures import change_pct
from bidsgate.experiments.rescan.records import CopyPair, RescanScore
from bidsgate.experiments.rescan.structure_figures import NO_OUTLINES, structure_figures
from bidsgate.stats.figures import Figure, PerGroup, Plot, Relative, Results
from bidsgate.stats.observations import ScanValues
from bidsgate.stats.pooled import Estimate
from bidsgate.stats.repeatability import repeatability_coefficient

_NOTHING = "the tool marked nothing on any copy"
_SAME_FOR_ALL = "the tool gives the same output for different people, so it ignores its input"
_SAME_FOR_ONE = (
    "the tool gives the very same table for each copy, as if it ignored its input; add a second "
    "subject to tell"
)
_NO_EDGES = (
    "the output never varies and outlines nothing in the scan, so the tool ignores its input"
)
_NO_LESIONS = "the tool does not mark lesions"

_PIECES = 20  # of equal size, which would vary as much as a lesion tool's many unequal ones

_INVENTED = Plot("Invented lesions", "Nothing changed, so a perfect tool has none.", "per pair")

PairValue = Callable[[CopyPair], float | None]


def why_not_steady(results: Results) -> str:
    """Why steadiness would be no merit, if so: to mark nothing, or always the same, is steady."""
    if not any(_is_marked(result.score) for result in results):
        return _NOTHING
    if _is_constant(results):
        if _are_of_several_people(results):
            return _SAME_FOR_ALL
        if not results[0].score.has_outlines:  # an outline is checked against its scan
            return _SAME_FOR_ONE
    if 2 * sum(result.score.ignores_input for result in results) >= len(results):
        return _NO_EDGES
    return ""


def _are_of_several_people(results: Results) -> bool:
    subjects = {result.subject for result in results}
    sources = {str(result.inputs) for result in results}
    return len(subjects) > 1 and len(sources) > 1


def _is_constant(results: Results) -> bool:
    copies = [copy for result in results for copy in result.score.per_copy]
    sizes = {(copy.volume_mm3, *copy.volumes_mm3.values()) for copy in copies}
    overlaps = {pair.dice for result in results for pair in result.score.per_pair}
    return len(sizes) == 1 and overlaps <= {None, 1}


def _is_marked(score: RescanScore) -> bool:
    return any(_change_pct(pair) is not None for pair in score.per_pair)


def _change_pct(pair: CopyPair) -> float | None:
    """None for two empty masks, which say nothing of how steadily the tool marks what it marks."""
    if pair.volume_change_pct is None and pair.volume_change_mm3:
        return change_pct(0, pair.volume_change_mm3)
    return pair.volume_change_pct


def _abs_change_pct(pair: CopyPair) -> float | None:
    change = _change_pct(pair)
    return None if change is None else abs(change)


def _change_mm3(pair: CopyPair) -> float | None:
    return None if _change_pct(pair) is None else pair.volume_change_mm3


def _by_pair(score: RescanScore, value: PairValue) -> ScanValues:
    return {(pair.first, pair.second): value(pair) for pair in score.per_pair}


def _of_pairs(key: str, label: str, value: PairValue, why: str = _NOTHING, **more: Any) -> Figure:
    """A figure of steadiness, with a value for each pair of copies."""

    def cohort_values(results: Results) -> list[ScanValues]:
        if why_not_steady(results):
            return [None] * len(results)
        return [_by_pair(result.score, value) for result in results]

    return Figure(
        key,
        label,
        cohort_values=cohort_values,
        undefined=lambda results: why_not_steady(results) or why,
        **more,
    )


def _invented(key: str, label: str, count: PairValue, **more: Any) -> Figure:
    def judged_values(score: RescanScore) -> ScanValues:
        """To mark nothing is to invent nothing, which must not pass for an improvement."""
        if score.marks_lesions and _is_marked(score):
            return _by_pair(score, count)
        return None

    return _of_pairs(
        key,
        label,
        count,
        _NO_LESIONS,
        better="lower",
        pooling="rate",
        matters=Relative(0.5, least=2),
        one_sided=True,
        judged_values=judged_values,
        plot=_INVENTED,
        **more,
    )


def _believable_count(key: str, label: str, least: Callable[[list[Any]], float]) -> Figure:
    """The first whole number above `least` of the pairs in which the tool marked lesions."""

    def estimate(results: Results) -> Estimate:
        why = why_not_steady(results)
        if why:
            return Estimate(None, why=why)
        pairs = [
            pair
            for result in results
            for pair in result.score.per_pair
            if pair.count_change is not None and _change_pct(pair) is not None
        ]
        if not pairs:
            return Estimate(None, why=_NO_LESIONS)
        return Estimate(int(least(pairs)) + 1)

    return Figure(key, label, better="lower", estimate=estimate, plot=None)


def _usual_invented(pairs: list[Any]) -> float:
    counts = [count for pair in pairs for count in (pair.new, pair.resolved)]
    return float(np.quantile(counts, 0.95, method="higher"))


def _noise_of_dice(score: RescanScore) -> float:
    """What copies do not share is a sum over a few pieces, which come and go by chance."""
    if not score.marks_lesions or score.mean_dice is None:
        return 0.0
    return (1 - score.mean_dice) / math.sqrt(_PIECES * (score.copies - 1))


def _noise_of_spread(score: RescanScore) -> float:
    """An SD from n copies errs by itself over the root of 2 (n − 1)."""
    changes = [change for change in map(_change_pct, score.per_pair) if change is not None]
    if not changes:
        return 0.0
    return repeatability_coefficient(changes) / math.sqrt(2 * (score.copies - 1))


def _structure_changes(score: RescanScore) -> ScanValues:
    return None if score.marks_lesions else _by_pair(score, _change_pct)


def _empty(score: RescanScore) -> ScanValues:
    return {copy.condition: not copy.volume_mm3 for copy in score.per_copy}


def _structures(results: Results) -> dict[str, str]:
    if why_not_steady(results):
        return {}
    return {key: each.name for result in results for key, each in result.score.by_structure.items()}


INVENTED_NEW = _invented(
    "invented_new_per_pair",
    "Invented new lesions",
    lambda pair: pair.new,
    main=True,
    worse="Invents more new lesions between rescans.",
)
DICE = _of_pairs(
    "mean_dice",
    "Dice between copies",
    lambda pair: pair.dice,
    NO_OUTLINES,
    better="higher",
    high=1,
    matters=0.04,
    main=True,
    one_sided=True,
    noise=_noise_of_dice,
    worse="Agrees less with itself between rescans.",
)
BELIEVABLE_VOLUME_PCT = _of_pairs(
    "believable_volume_change_pct",
    "Believable volume change",
    _change_pct,
    unit="%",
    better="lower",
    pooling="repeatability",
    matters=Relative(0.5, least=1),
    main=True,
    worse="Measures its structures less steadily.",
    judged_values=_structure_changes,
    noise=_noise_of_spread,
    plot=None,
)
BELIEVABLE_VOLUME_MM3 = _of_pairs(
    "believable_volume_change_mm3",
    "Believable change in size",
    _change_mm3,
    unit="mm³",
    better="lower",
    pooling="repeatability",
    shown=False,
)
BELIEVABLE_NEW = _believable_count(
    "believable_new_lesions", "Believable new lesions", _usual_invented
)
BELIEVABLE_COUNT = _believable_count(
    "believable_count_change",
    "Believable count change",
    lambda pairs: repeatability_coefficient([pair.count_change for pair in pairs]),
)
STRUCTURES = PerGroup(_structures, structure_figures)


FIGURES: list[Figure | PerGroup] = [
    INVENTED_NEW,
    _invented(
        "invented_resolved_per_pair",
        "Invented resolved lesions",
        lambda pair: pair.resolved,
        worse="Loses more lesions between rescans.",
    ),
    DICE,
    _of_pairs(
        "abs_volume_change_pct_mean",
        "Volume change between copies",
        _abs_change_pct,
        unit="%",
        better="lower",
        matters=Relative(0.5, least=3),
        worse="Changes its volume more between rescans.",
        plot=Plot(
            caption="With several structures, of the one of 1 ml or more that changed most.",
            axis="% of the earlier copy's volume",
        ),
    ),
    BELIEVABLE_VOLUME_PCT,
    BELIEVABLE_VOLUME_MM3,
    BELIEVABLE_NEW,
    BELIEVABLE_COUNT,
    Figure(
        "empty_fraction",
        "Empty copies",
        _empty,
        better="lower",
        pooling="proportion",
        percent=True,
        matters=0.05,
        main=True,
        worse="Marks nothing on more rescans.",
        counts=("empty_copies", "all_copies"),
        plot=None,
    ),
    _of_pairs(
        "invented_new_mm3_per_pair",
        "Invented new volume",
        lambda pair: pair.new_mm3,
        _NO_LESIONS,
        unit="mm³",
        better="lower",
        shown=False,
    ),
    _of_pairs(
        "invented_resolved_mm3_per_pair",
        "Invented resolved volume",
        lambda pair: pair.resolved_mm3,
        _NO_LESIONS,
        unit="mm³",
        better="lower",
        shown=False,
    ),
    _of_pairs(
        "abs_volume_change_mm3_mean",
        "Change in size between copies",
        lambda pair: abs(pair.volume_change_mm3),
        unit="mm³",
        better="lower",
        shown=False,
    ),
    Figure(
        "pairs", "Pairs of copies", lambda score: len(score.per_pair), pooling="total", shown=False
    ),
    STRUCTURES,
]
