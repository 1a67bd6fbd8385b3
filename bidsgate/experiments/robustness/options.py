"""Options of the `robustness` experiment."""

from dataclasses import dataclass

from bidsgate.errors import UsageError
from bidsgate.settings.base import option
from bidsgate.settings.lesions import PlacementSettings
from bidsgate.settings.prediction import ReferenceMasks

# Their names in conditions and options, and on pages.
CORRUPTIONS = {
    "ricianNoise": "Rician noise",
    "contrastCompression": "Contrast compression",
    "contrastExpansion": "Contrast expansion",
    "smoothing": "Smoothing",
    "biasField": "Bias field",
    "affine": "Affine",
    "elasticDeformation": "Elastic deformation",
    "isoDownsample": "Isotropic downsampling",
    "anisoDownsample": "Anisotropic downsampling",
    "motion": "Motion",
    "ghosting": "Ghosting",
}
SEVERITIES = (1, 2, 3, 4, 5)


@dataclass(frozen=True, kw_only=True)
class RobustnessSettings(ReferenceMasks, PlacementSettings):
    """Robustness"""

    corruptions: tuple[str, ...] = option(
        tuple(CORRUPTIONS), "the corruptions to apply (default: all)", choices=tuple(CORRUPTIONS)
    )
    severities: tuple[int, ...] = option(
        SEVERITIES, "the severities to apply (default: all)", choices=SEVERITIES
    )
    robustness_truth: str | None = option(
        None,
        "what to score against (default: --reference if it is given, else injected lesions); "
        "consistency is the tool's own clean prediction",
        choices=("reference", "lesions", "consistency"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        truth = self.robustness_truth or ("reference" if self.reference else "lesions")
        if not self.reference and (truth == "reference" or self.reference_label):
            raise UsageError("there are no reference masks to score against; add --reference")
        if not (self.corruptions and self.severities):
            raise UsageError("--corruptions and --severities each need at least one value")
        # In one order and once each, so that the same choice always makes the same record.
        settled = {
            "robustness_truth": truth,
            "corruptions": tuple(name for name in CORRUPTIONS if name in self.corruptions),
            "severities": tuple(sorted(set(self.severities))),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)


def count_cases(settings: RobustnessSettings) -> int:
    untouched = 2 if settings.robustness_truth == "lesions" else 1
    return untouched + len(settings.corruptions) * len(settings.severities)
