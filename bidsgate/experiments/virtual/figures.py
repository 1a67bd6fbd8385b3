"""The figures of virtual patients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean

from bidsgate.experiments.virtual.corrected import CORRECTED_DICE, UNLABELLED_DICE
from bidsgate.experiments.virtual.records import TISSUES, FoundLesion, VirtualScore
from bidsgate.experiments.virtual.tuned import TUNED_FIGURES
from bidsgate.results.injection import LOCATIONS
from bidsgate.stats.figures import Declared, Figure, Plot, Relative
from bidsgate.stats.observations import ScanValues, Weighted

SIZE_WORDS = {
    "0-100mm3": "up to 100 mm³",
    "100-500mm3": "100 to 500 mm³",
    "500-2000mm3": "500 to 2,000 mm³",
    "2000-infmm3": "over 2,000 mm³",
}
TISSUE_WORDS = {
    "outside_brain": "outside the brain",
    "fluid": "in fluid",
    "cortex": "in grey matter",
    "white_matter": "in white matter",
}

NO_LESION = "no lesion is larger than 3 mm³"
NO_MARK = "the tool marked no lesion outside the unjudged zone"

_AGREEMENT = Plot(
    "Agreement with the truth",
    "A point is one scan's virtual patients. It is no estimate of that scan's expert score.",
)


def _found(score: VirtualScore, chosen: Callable[[FoundLesion], bool]) -> ScanValues:
    return {
        (case.condition, case.grid, lesion.index): lesion.found
        for case in score.per_case
        for lesion in case.per_lesion
        if chosen(lesion)
    }


def _covered(score: VirtualScore) -> ScanValues:
    return {
        (case.condition, case.grid, lesion.index): Weighted(
            lesion.covered_fraction, lesion.volume_mm3
        )
        for case in score.per_case
        for lesion in case.per_lesion
        if lesion.covered_fraction is not None
    }


def _true_marks(score: VirtualScore) -> ScanValues:
    true = sum(case.true_marks for case in score.per_case)
    marks = true + sum(case.false_lesions for case in score.per_case)
    return Weighted(true / marks, marks) if marks else None


def _false_mm3(score: VirtualScore, tissue: str) -> float:
    return fmean(case.false_volume_mm3_by_tissue[tissue] for case in score.per_case)


def _marks_more(pairs: Sequence[tuple[VirtualScore, VirtualScore]]) -> str:
    def rise_mm3(tissue: str) -> float:
        return fmean(_false_mm3(new, tissue) - _false_mm3(old, tissue) for old, new in pairs)

    return f"Marks more that is no lesion, mostly {TISSUE_WORDS[max(TISSUES, key=rise_mm3)]}."


def _recall_of_size(size: str) -> Figure:
    return Figure(
        "recall",
        f"Virtual lesions found, {SIZE_WORDS[size]}",
        lambda score: _found(score, lambda lesion: lesion.size == size),
        better="higher",
        pooling="proportion",
        percent=True,
        # Large lesions are few, so to lose them all hardly moves the lesion F1.
        matters=0.1 if size == "2000-infmm3" else None,
        worse="Misses large lesions.",
        undefined="there is no such lesion",
        counts=("found", "n"),
        group=("by_size", size),
        short_label=SIZE_WORDS[size],
        plot=Plot("Virtual lesions found, by size"),
        column=False,
    )


def _recall_at(location: str) -> Figure:
    return Figure(
        "recall",
        f"Virtual lesions found, {location}",
        lambda score: _found(score, lambda lesion: lesion.location == location),
        better="higher",
        pooling="proportion",
        percent=True,
        undefined="there is no such lesion",
        counts=("found", "n"),
        group=("by_location", location),
        short_label=location,
        plot=Plot("Virtual lesions found, by location"),
        column=False,
    )


def _false_volume_in(tissue: str) -> Figure:
    return Figure(
        "mm3_per_scan",
        f"False volume {TISSUE_WORDS[tissue]}",
        lambda score: _false_mm3(score, tissue),
        unit="mm³",
        better="lower",
        group=("false_by_tissue", tissue),
        short_label=TISSUE_WORDS[tissue],
        plot=Plot(
            "False volume, by where it lies",
            "An outline that is too wide counts here too.",
            "mm³ per scan",
        ),
        column=False,
    )


DICE = Figure(
    "dice",
    "Virtual Dice",
    lambda score: score.dice,
    better="higher",
    high=1,
    matters=0.02,
    main=True,
    parts=_covered,
    worse="Agrees less with the lesions of virtual patients.",
    plot=_AGREEMENT,
)
LESION_F1 = Figure(
    "lesion_f1",
    "Virtual lesion F1",
    lambda score: score.lesion_f1,
    better="higher",
    high=1,
    matters=0.05,
    worse="Misses more lesions, or marks more false ones.",
    undefined=NO_LESION,
    plot=_AGREEMENT,
)
LESION_RECALL = Figure(
    "lesion_recall",
    "Virtual lesions found",
    lambda score: _found(score, lambda lesion: True),
    better="higher",
    pooling="proportion",
    percent=True,
    undefined=NO_LESION,
    counts=("found_lesions", "true_lesions"),
    plot=Plot("Lesions and marks"),
)
LESION_PRECISION = Figure(
    "lesion_precision",
    "Marks that are lesions",
    _true_marks,
    better="higher",
    pooling="proportion",
    percent=True,
    undefined=NO_MARK,
    plot=Plot("Lesions and marks"),
    column=False,
)
FALSE_LESIONS = Figure(
    "false_lesions_per_scan",
    "False lesions per scan",
    lambda score: score.false_lesions,
    better="lower",
    pooling="rate",
    plot=None,
)
FALSE_VOLUME = Figure(
    "false_volume_mm3_per_scan",
    "False volume per scan",
    lambda score: score.false_volume_mm3,
    unit="mm³",
    better="lower",
    matters=Relative(0.2, least=100, load=lambda score: 1000 * score.load_ml),
    worse=_marks_more,
    plot=None,
)
LOAD = Figure("load_ml", "Lesion load", lambda score: score.load_ml, unit="ml", plot=None)

FIGURES: Declared = [
    DICE,
    LESION_F1,
    LESION_RECALL,
    LESION_PRECISION,
    *map(_recall_of_size, SIZE_WORDS),
    *map(_recall_at, LOCATIONS),
    FALSE_LESIONS,
    FALSE_VOLUME,
    *map(_false_volume_in, TISSUES),
    Figure("volume_ratio", "Marked over true volume", lambda score: score.volume_ratio, better=1),
    LOAD,
    Figure("unjudged_ml", "Unjudged zone", lambda score: score.unjudged_ml, unit="ml", plot=None),
    Figure(
        "cases",
        "Virtual patients",
        lambda score: len(score.per_case),
        pooling="total",
        plot=None,
        column=False,
    ),
    CORRECTED_DICE,
    UNLABELLED_DICE,
    TUNED_FIGURES,
]
