"""Options for scoring against reference masks, at the group level and in `bidsgate evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.errors import UsageError
from bidsgate.settings.base import Settings, flag, option
from bidsgate.settings.prediction import (
    BRATS,
    PROTOCOLS,
    TOOL_KINDS,
    PredictionSettings,
    ReferenceMasks,
    ReferenceProtocol,
    RegionNames,
)

TISSUES = ("enhancing", "oedema", "necrotic")


@dataclass(frozen=True, kw_only=True)
class ReferenceScoring(ReferenceProtocol, ReferenceMasks, RegionNames, PredictionSettings):
    """Reference masks"""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.protocol in BRATS and self.reference_label:
            raise UsageError(f"{self.protocol} sets its own labels; leave out --reference-label")

    @property
    def by_label(self) -> bool:
        """Whether each label of the reference is scored by itself, against the same label."""
        same = not self.pred_label or set(self.pred_label) == set(self.reference_label)
        plain = self.protocol == PROTOCOLS[0] and self.threshold is None
        return self.tool_kind == "labels" and same and plain


@dataclass(frozen=True, kw_only=True)
class CustomProtocol(Settings):
    """With --protocol custom"""

    matching: str = option(
        "greedy", "how lesions are matched", choices=("greedy", "hungarian", "merge", "overlap")
    )
    connectivity: int = option(3, "of lesions, for 6, 18 or 26 neighbours", choices=(1, 2, 3))
    match_score: str = option("iou", "what a pair of lesions is judged by", choices=("iou", "dice"))
    match_threshold: float = option(0.5, "the score from which a pair qualifies", low=0, high=1)
    strict: bool = option(False, "a pair qualifies only above --match-threshold")
    dilation: int = option(0, "steps by which overlap matching grows the reference", low=0, high=32)
    dilation_connectivity: int | None = option(
        None, "of each step (default: --connectivity)", choices=(1, 2, 3)
    )
    min_target_volume: float = option(
        0.0, "ignore reference lesions of at most this volume", metavar="MM3", low=0
    )
    missed_distance: float | None = option(
        None,
        "the HD95 of a missed or false lesion (default: no lesion-wise HD95)",
        metavar="MM",
        low=0,
    )
    convention: str = option(
        "directed",
        "of lesion-wise HD95 and of --percentile",
        choices=("directed", "pooled", "surfel", "foreground", "in-plane"),
    )
    percentile: float = option(100.0, "of a further Hausdorff distance", low=0, high=100)
    nsd_tolerance: float = option(1.0, "of the normalised surface Dice", metavar="MM", low=0)


def _tissue(side: str, tissue: str) -> str | None:
    return option(None, f"{side} masks of {tissue}", names="files")


@dataclass(frozen=True, kw_only=True)
class TissueMasks(Settings):
    """BraTS from one mask for each tissue, in place of a label map"""

    reference_enhancing: str | None = _tissue("reference", "enhancing tumour")
    reference_oedema: str | None = _tissue("reference", "oedema")
    reference_necrotic: str | None = _tissue("reference", "the necrotic core")
    pred_enhancing: str | None = _tissue("predicted", "enhancing tumour")
    pred_oedema: str | None = _tissue("predicted", "oedema")
    pred_necrotic: str | None = _tissue("predicted", "the necrotic core")


@dataclass(frozen=True, kw_only=True)
class Evaluation(CustomProtocol, TissueMasks, ReferenceScoring):
    """What to score"""

    reference: str | None = option(
        None, "the reference masks: a file, a folder or a pattern", names="files"
    )
    pred: str | None = option(None, "the predictions: a file, a folder or a pattern", names="files")
    out: Path = option(Path("bidsgate-evaluation"), "the folder for the results", metavar="DIR")
    protocol: str = option(PROTOCOLS[0], "how to score", choices=(*PROTOCOLS, "custom"))
    classes: tuple[int, ...] = option((), "labels of both label maps, to score one by one", low=1)
    image: str | None = option(None, "scans to draw the worst cases on", names="files")
    resample_pred: bool = option(False, "accept predictions on any grid in the reference's world")
    tool_kind: str | None = option(
        None, "what the tool's output is; labels scores each by itself", choices=TOOL_KINDS[:3]
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for side in ("reference", "pred"):
            given, tissues = set(self.sources(side)), [f"{side}_{tissue}" for tissue in TISSUES]
            if given not in ({side}, set(tissues)):
                raise UsageError(f"give {flag(side)}, or all of {', '.join(map(flag, tissues))}")
            if side not in given and self.protocol not in BRATS[:-1]:
                raise UsageError(f"{flag(tissues[0])} needs BraTS 2020 or 2023; give --protocol")
        chosen = self.pred_label or (self.threshold is not None and self.pred)
        if self.classes and (chosen or self.reference_label):
            raise UsageError("--classes reads both sides as label maps; choose no label with it")
        if self.min_mm3 and (self.classes or self.protocol in BRATS or self.by_label):
            raise UsageError("--min-mm3 is for lesion masks, and not label maps; leave it out")
        if self.protocol in BRATS and chosen:
            raise UsageError(
                f"{self.protocol} reads a label map; leave out --pred-label and --threshold"
            )
        for each in CustomProtocol.declared():
            if self.protocol != "custom" and getattr(self, each.name) != each.default:
                raise UsageError(
                    f"{self.protocol} is fixed; {flag(each.name)} needs --protocol custom"
                )

    def recorded(self) -> dict[str, Any]:
        """The options that had a say."""
        idle = [] if self.protocol == "custom" else [d.name for d in CustomProtocol.declared()]
        if self.by_label and not self.classes:
            idle.append("protocol")
        return {
            k: v for k, v in super().recorded().items() if k not in idle and v not in (None, [])
        }

    def sources(self, side: str) -> dict[str, str]:
        """The patterns of `reference` or `pred` by option: one, or one for each tissue."""
        return {
            name: text for name, text in self.patterns("files").items() if name.startswith(side)
        }


@dataclass(frozen=True, kw_only=True)
class SavedTable(Settings):
    """Saved results"""

    reference: Path | None = option(None, "a table of Dice against expert masks, a scan a row")
