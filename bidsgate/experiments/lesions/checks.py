"""The figures of injected lesions that `compare` judges."""

from typing import Any

from bidsgate.reports.section import NEVER, Check, Fall

SIZES = {"0-100mm3": "under 100 mm³", "100-500mm3": "100 to 500 mm³", "500-infmm3": "over 500 mm³"}
_FALSE_LESIONS: dict[str, Any] = {
    "collapse": Fall(50, 4),
    "large": Fall(10, 1),
    "fault": "Marks more false lesions.",
}


def _recovered(size: str | None = None) -> Any:
    return lambda score: {
        lesion.id: lesion.recovered for lesion in score.per_lesion if size in (None, lesion.bin)
    }


CHECKS = [
    Check(
        "recovered_fraction",
        "Injected lesions recovered",
        _recovered(),
        "proportion",
        "higher",
        primary=True,
        fault="Recovers fewer injected lesions.",
    ),
    *(
        Check(
            f"by_size.{size}.recovered_fraction",
            f"Recovered, {label}",
            _recovered(size),
            "proportion",
            "higher",
            collapse=NEVER,  # a scan has only a few lesions of one size
            large=Fall(0.5),
            fault=f"Recovers fewer lesions of {label}.",
        )
        for size, label in SIZES.items()
    ),
    Check(
        "dice_injected_mean",
        "Dice of injected lesions",
        lambda score: score.dice,
        "mean",
        "higher",
        fault="Outlines injected lesions less well.",
    ),
    Check(
        "induced_fp_components_per_scan",
        "Induced false positives per scan",
        lambda score: score.induced_fp_components,
        "rate",
        "lower",
        **_FALSE_LESIONS,
    ),
    Check(
        "fp_components_per_scan",
        "False positives per scan",
        # With a twin, the rest may be real lesions, and finding more of those is no fault.
        lambda score: None if score.twin else score.false_positive_components,
        "rate",
        "lower",
        **_FALSE_LESIONS,
    ),
    Check(
        "fp_volume_mm3_per_scan",
        "Volume marked away from the injected lesions",
        lambda score: score.false_positive_volume_mm3,
        "mean",
        "lower",
        "mm³",
        # Only a rise that the scans' own lesions could hardly explain.
        exact=True,
        large=Fall(20_000, 1),
        collapse=Fall(100_000, 3),
        fault="Marks far more where nothing was injected.",
    ),
]
