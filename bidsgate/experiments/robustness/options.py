"""Options of the `robustness` experiment."""

from collections.abc import Iterator
from dataclasses import dataclass

from bidsgate.errors import UsageError
from bidsgate.settings.base import option
from bidsgate.settings.lesions import PlacementSettings, RecoveryScoring
from bidsgate.settings.prediction import BRATS, PROTOCOLS, ReferenceMasks, ReferenceProtocol
from bidsgate.settings.structures import StructureScoring
from bidsgate.settings.virtual import VirtualTruthSettings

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
INJECTED = ("lesions", "virtual")  # truths that need an uncorrupted case beside the twin


@dataclass(frozen=True, kw_only=True)
class RobustnessSettings(
    ReferenceProtocol, ReferenceMasks, VirtualTruthSettings, PlacementSettings
):
    """Robustness"""

    corruptions: tuple[str, ...] = option(
        tuple(CORRUPTIONS), "the corruptions to apply (default: all)", choices=tuple(CORRUPTIONS)
    )
    severities: tuple[int, ...] = option(
        SEVERITIES, "the severities to apply (default: all)", choices=SEVERITIES
    )
    corrupted_cases: int | None = option(
        None,
        "how many of those cases each scan gets, with the severities dealt across scans and the "
        "others estimated (default: all, or what --budget allows)",
        low=1,
    )
    searched_cases: int = option(
        0,
        "further cases of each scan, which are chosen one by one to find where the tool breaks "
        "(default: what --budget leaves after one case of each corruption)",
        low=0,
    )
    robustness_truth: str | None = option(
        None,
        "what to score against (default: --reference if it is given, else virtual for a lesion "
        "tool, else consistency, which is the tool's own output before corruption)",
        choices=("reference", *INJECTED, "consistency"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        # The default stays unnamed, since it is then the truth for lesion tools only.
        truth = self.robustness_truth or ("reference" if self.reference else None)
        if truth is None and self.protocol in BRATS:
            truth = "consistency"
        if not self.reference and (truth == "reference" or self.reference_label):
            raise UsageError("there are no reference masks to score against; add --reference")
        if not (self.corruptions and self.severities):
            raise UsageError("--corruptions and --severities each need at least one value")
        # In one order and once each, so that the same choice always makes the same record.
        settled: dict[str, object] = {
            "robustness_truth": truth,
            "protocol": PROTOCOLS[0],  # beyond the truth, it changes nothing in the cases
            "corruptions": tuple(name for name in CORRUPTIONS if name in self.corruptions),
            "severities": tuple(sorted(set(self.severities))),
        }
        # Other experiments' values change nothing in these cases.
        if truth not in ("virtual", None):
            settled |= {"lesion_load": None, "lesion_library": None}
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    @property
    def truth(self) -> str:
        return self.robustness_truth or "virtual"


@dataclass(frozen=True, kw_only=True)
class RobustnessScoring(ReferenceProtocol, StructureScoring, RecoveryScoring):
    """Scoring robustness"""

    volume_tolerance: float = option(
        5.0,
        "a tool breaks where a structure's volume changes by more than this, on average; four "
        "times as much is allowed under 1 ml, and for a tumour's regions",
        metavar="PCT",
        low=0,
        high=100,
    )


def count_cases(settings: RobustnessSettings) -> int:
    untouched = 2 if settings.truth in INJECTED else 1
    suite = len(settings.corruptions) * len(settings.severities)
    return untouched + min(suite, (settings.corrupted_cases or suite) + settings.searched_cases)


def cheaper(settings: RobustnessSettings) -> Iterator[dict[str, int]]:
    suite = len(settings.corruptions) * len(settings.severities)
    return ({"corrupted_cases": count} for count in range(suite - 1, 0, -1))
