"""The figures of injected lesions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from bidsgate.results.injection import LOCATIONS
from bidsgate.results.lesions import HEIGHT_BINS, NO_LESIONS, NO_TWIN, LesionOutcome, LesionScore
from bidsgate.stats.figures import Figure, PerGroup, Plot, Relative, Results
from bidsgate.stats.observations import Weighted

SIZES = {"0-100mm3": "under 100 mm³", "100-500mm3": "100 to 500 mm³", "500-infmm3": "over 500 mm³"}

Chosen = Callable[[list[LesionOutcome]], list[LesionOutcome]]
"""From a scan's lesions, those of a group."""

_FOUND = Plot(
    "Injected lesions found",
    "One touching voxel detects a lesion. To recover it, the tool must outline it.",
)
_OUTLINES = Plot("Overlap and volume")
_UNEQUAL_SIZES = "These groups can differ in the sizes that they hold."


def _recovered(label: str, chosen: Chosen, total: str, **more: Any) -> Figure:
    return Figure(
        "recovered_fraction",
        label,
        lambda score: {each.id: each.recovered for each in chosen(score.per_lesion)},
        better="higher",
        pooling="proportion",
        percent=True,
        undefined=NO_LESIONS,
        counts=("recovered", total),
        **more,
    )


def _detected(label: str, chosen: Chosen, total: str, **more: Any) -> Figure:
    return Figure(
        "sensitivity",
        label,
        lambda score: {each.id: each.detected for each in chosen(score.per_lesion)},
        better="higher",
        pooling="proportion",
        percent=True,
        undefined=NO_LESIONS,
        counts=("detected", total),
        **more,
    )


def _of_group(
    group: tuple[str, ...], words: str, chosen: Chosen, plot: Plot | None, **judged: Any
) -> Iterator[Figure]:
    shared: dict[str, Any] = {"group": group, "short_label": words, "column": False}
    yield _recovered(f"Recovered, {words}", chosen, "n", plot=plot, **shared, **judged)
    yield _detected(f"Detected, {words}", chosen, "n", plot=None, **shared)


def _of_size(size: str) -> Iterator[Figure]:
    return _of_group(
        ("by_size", size),
        SIZES[size],
        lambda lesions: [each for each in lesions if each.bin == size],
        Plot("Recovered, by size"),
        matters=0.125,
        worse=f"Recovers fewer lesions of {SIZES[size]}.",
    )


def _at_location(location: str) -> Iterator[Figure]:
    plot = Plot("Recovered, by location", _UNEQUAL_SIZES)
    return _of_group(
        ("by_location", location),
        location,
        lambda lesions: [each for each in lesions if each.location == location],
        plot,
    )


def _at_height(height: str) -> Iterator[Figure]:
    plot = Plot("Recovered, by height in the brain", _UNEQUAL_SIZES)
    return _of_group(
        ("by_height", height),
        f"{height} third",
        lambda lesions: [each for each in lesions if each.height == height],
        plot,
    )


def _at_location_of_size(location: str, size: str) -> Iterator[Figure]:
    return _of_group(
        ("by_location_and_size", location, size),
        f"{location}, {SIZES[size]}",
        lambda lesions: [
            each for each in lesions if each.location == location and each.bin == size
        ],
        None,
    )


def _regions(results: Results) -> dict[str, str]:
    names = {lesion.region for result in results for lesion in result.score.per_lesion}
    return {name: name for name in sorted(names - {None, ""})}


def _in_region(region: str, name: str) -> Iterator[Figure]:
    plot = Plot("Recovered, by region", _UNEQUAL_SIZES)
    return _of_group(
        ("by_region", region),
        f"in {name}",
        lambda lesions: [each for each in lesions if each.region == region],
        plot,
    )


def _groups() -> Iterator[Figure]:
    for size in SIZES:
        yield from _of_size(size)
    for location in LOCATIONS:
        yield from _at_location(location)
    for height in HEIGHT_BINS:
        yield from _at_height(height)
    for location in LOCATIONS:
        for size in SIZES:
            yield from _at_location_of_size(location, size)


def _false_without_twin(score: LesionScore) -> int | None:
    """With a twin, the marks that it has too may be real lesions, and more of those is no fault."""
    return None if score.twin else score.false_positive_components


def _why_no_untouched(results: Results) -> str:
    if results[0].score.twin:
        return "these scores are from a release that did not count it"
    return NO_TWIN


RECOVERED = _recovered(
    "Injected lesions recovered",
    list,
    "injected",
    matters=0.05,
    main=True,
    one_sided=True,
    worse="Recovers fewer injected lesions.",
    short_label="Recovered",
    plot=_FOUND,
)
DICE = Figure(
    "dice_injected_mean",
    "Dice of injected lesions",
    lambda score: score.dice,
    better="higher",
    high=1,
    matters=0.05,
    parts=lambda score: {
        each.id: Weighted(each.overlap_fraction, each.volume_mm3) for each in score.per_lesion
    },
    worse="Outlines injected lesions less well.",
    undefined=NO_LESIONS,
    short_label="Dice",
    plot=_OUTLINES,
)
INDUCED = Figure(
    "induced_fp_components_per_scan",
    "Induced false positives",
    lambda score: score.induced_fp_components,
    better="lower",
    pooling="rate",
    matters=Relative(0.25, least=2),
    worse="Marks more false lesions.",
    undefined=NO_TWIN,
    plot=Plot(
        caption="The clean twin has none of them, so the injection caused them.", axis="per scan"
    ),
)
MARKS_ELSEWHERE = Figure(
    "fp_components_per_scan",
    "Marks away from injected lesions",
    lambda score: score.false_positive_components,
    better="lower",
    pooling="rate",
    matters=Relative(0.25, least=2),
    worse="Marks more false lesions.",
    judged_values=_false_without_twin,
    shown=False,
)
UNTOUCHED_VOLUME = Figure(
    "untouched_volume_mm3_per_scan",
    "Marked on untouched scans",
    lambda score: score.untouched.volume_mm3 if score.untouched else None,
    unit="mm³",
    undefined=_why_no_untouched,
    shown=False,
)

FIGURES: list[Figure | PerGroup] = [
    RECOVERED,
    _detected(
        "Injected lesions detected",
        list,
        "injected",
        short_label="Detected",
        plot=_FOUND,
    ),
    DICE,
    Figure(
        "volume_ratio_mean",
        "Marked over injected volume",
        lambda score: score.volume_ratio,
        better=1,
        undefined=NO_LESIONS,
        plot=_OUTLINES,
    ),
    *_groups(),
    PerGroup(_regions, _in_region),
    INDUCED,
    Figure(
        "induced_fp_volume_mm3_per_scan",
        "Induced false volume",
        lambda score: score.induced_fp_volume_mm3,
        unit="mm³",
        better="lower",
        undefined=NO_TWIN,
        shown=False,
    ),
    MARKS_ELSEWHERE,
    Figure(
        "fp_volume_mm3_per_scan",
        "Volume away from injected lesions",
        lambda score: score.false_positive_volume_mm3,
        unit="mm³",
        better="lower",
        # Only a rise that the scans' own lesions could hardly explain.
        matters=Relative(1, least=20_000),
        worse="Marks far more where nothing was injected.",
        plot=None,
    ),
    UNTOUCHED_VOLUME,
    Figure(
        "untouched_lesions_per_scan",
        "Marks on an untouched scan",
        lambda score: score.untouched.lesions if score.untouched else None,
        pooling="rate",
        undefined=_why_no_untouched,
        shown=False,
    ),
    Figure(
        "requested",
        "Lesions requested",
        lambda score: score.requested,
        pooling="total",
        shown=False,
    ),
]
