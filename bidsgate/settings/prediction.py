"""How masks are read: the tool's, and those that it is held against."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.errors import UsageError
from bidsgate.settings.base import Settings, option

TOOL_KINDS = ("lesions", "structure", "labels", "volumes")
_BRATS2023 = (f"brats2023-{name}" for name in ("gli", "ssa", "men", "ped", "met"))
BRATS = ("brats2020", *_BRATS2023, "brats2024-gli")
USUAL_THRESHOLD = 0.5
LEAST_COUNTED_MM3 = 10.0
PROTOCOLS = ("msseg", "wmh2017", "isbi2015", *BRATS)


@dataclass(frozen=True, kw_only=True)
class PredictionSettings(Settings):
    """Reading predictions"""

    pred: str | None = option(
        None,
        "the tool's output for each case (default: that of bidsgate's launches)",
        names="case",
        outputs=True,
    )
    pred_label: tuple[int, ...] = option((), "the label, or labels, to take from a label map")
    threshold: float | None = option(
        None, "a voxel counts from this value up (default: 0.5 for values from 0 to 1)"
    )
    min_mm3: float | None = option(
        None,
        "the smallest lesion: smaller pieces are removed from the tool's lesion masks (default: "
        f"none is, but one counts as appearing or changing only from {LEAST_COUNTED_MM3:g})",
        metavar="MM3",
        low=0,
    )
    resample_pred: bool = option(
        False, "accept predictions on grids that cannot be traced to one of the case's images"
    )
    pred_space: str | None = option(
        None,
        "the image that predictions were made on, such as T1w, where several share their grid "
        "(default: by the file's name and the scan's edges)",
        metavar="IMAGE",
    )
    tool_kind: str | None = option(
        None,
        "what the tool's output is (default: recognised from its first output)",
        choices=TOOL_KINDS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pred_label and self.threshold is not None:
            raise UsageError("--pred-label and --threshold exclude each other; give one")

    @property
    def removes_below_mm3(self) -> float | None:
        """Only lesion masks lose their small pieces."""
        return self.min_mm3 if self.tool_kind in (None, "lesions") else None

    def recorded(self) -> dict[str, Any]:
        """`min_mm3` alone does not say that marks were removed: stored results have it too."""
        values = super().recorded()
        if self.removes_below_mm3:
            values["small_marks_removed"] = True
        return values

    @property
    def full_scale(self) -> float:
        """The top of a graded output's values. Beyond 0 to 1, `threshold` is their middle."""
        if self.threshold is not None and self.threshold >= 1:
            return 2 * self.threshold
        return 1.0


@dataclass(frozen=True, kw_only=True)
class ReferenceMasks(Settings):
    """Reference masks"""

    reference: str | None = option(
        None, "expert masks of the scans, to score the tool against", names="source"
    )
    reference_label: tuple[int, ...] = option(
        (), "the label, or labels, to take from a reference label map"
    )


@dataclass(frozen=True, kw_only=True)
class ReferenceProtocol(Settings):
    """Reference masks"""

    protocol: str = option(
        PROTOCOLS[0],
        "how to score against the reference; with BraTS's, every experiment scores its regions",
        choices=PROTOCOLS,
    )


def brats_protocol(settings: Settings) -> str | None:
    """The BraTS protocol that some options name, unless they read the output as one mask."""
    given = vars(settings)
    if given.get("pred_label") or given.get("threshold") is not None:
        return None
    return given["protocol"] if given.get("protocol") in BRATS else None


@dataclass(frozen=True, kw_only=True)
class RegionNames(Settings):
    """Reading predictions"""

    region_names: Path | None = option(None, "a table of the labels' index and name")
