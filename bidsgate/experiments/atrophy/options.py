"""Options of the `atrophy` experiment."""

from dataclasses import dataclass

from bidsgate.errors import UsageError
from bidsgate.input_bounds import MAX_COPIES
from bidsgate.settings.base import option
from bidsgate.settings.common import FALLOFF_MM
from bidsgate.settings.lesions import OwnLesions
from bidsgate.settings.structures import StructureScoring

_LEAST_FALLOFF_MM = 4.0
_BRAIN_FACTORS = (0.8, 1.2)
_REGION_FACTORS = (0.5, 2.0)
_UNCHANGED_COPIES = 3


@dataclass(frozen=True, kw_only=True)
class AtrophySettings(OwnLesions):
    """Atrophy"""

    factor: tuple[float, ...] = option(
        (0.95,), "the target's volume after over before; several give a dose-response"
    )
    model: str = option(
        "jacobian",
        "CSF takes up the loss within a still skull, or all contracts about the centroid",
        choices=("jacobian", "radial"),
    )
    falloff: float = option(
        FALLOFF_MM,
        "how far the radial warp reaches, or within what CSF takes up a region's loss",
        metavar="MM",
        high=60,
    )
    region: str | None = option(
        None, "masks or label maps of what shrinks (default: all brain tissue)", names="source"
    )
    label: tuple[int, ...] = option(
        (), "the label, or labels, of --region that shrink (default: all)", low=1
    )
    paired: bool = option(False, "write each before and after as two ses- of one subject")
    unchanged: int | None = option(
        None,
        "copies with no atrophy, for the noise floor; with any, every image gets rescan noise "
        f"(default: {_UNCHANGED_COPIES} with several factors, else 0)",
        low=0,
        high=MAX_COPIES,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unchanged is None:
            copies = _UNCHANGED_COPIES if len(self.factor) > 1 else 0
            object.__setattr__(self, "unchanged", copies)
        if self.label and not self.region:
            raise UsageError("--label names a label of --region; give the label maps too")
        if not 0 < len(self.factor) <= MAX_COPIES:
            raise UsageError(f"--factor takes from 1 to {MAX_COPIES} values")
        if len(set(self.factor)) < len(self.factor):
            raise UsageError("--factor has a value twice; give each once")
        low, high = _REGION_FACTORS if self.region else _BRAIN_FACTORS
        for factor in self.factor:
            if not low <= factor <= high:
                raise UsageError(
                    f"--factor is {factor:g}, but must lie from {low:g} to {high:g}, or the warp "
                    "would fold or tear the image; it is a ratio of volumes, so 0.95 is a 5 % loss"
                )
        if self.falloff < _LEAST_FALLOFF_MM:
            raise UsageError(
                f"--falloff is {self.falloff:g}, but a warp that fades over less than "
                f"{_LEAST_FALLOFF_MM:g} mm would fold or tear the image; give a longer one"
            )
        if self.falloff != FALLOFF_MM and self.model != "radial" and not self.region:
            raise UsageError(
                "--falloff has no effect on the whole brain within a still skull; leave it out, "
                "or add --model radial or --region"
            )

    @property
    def noisy(self) -> bool:
        """Whether each image gets its own rescan noise."""
        return len(self.factor) > 1 or bool(self.unchanged)

    @property
    def conditions(self) -> dict[str, float]:
        """The factor of each "after" image, by its condition."""
        names = [f"atrophy{n}" for n in range(1, len(self.factor) + 1)]
        changed = dict(zip(names if names[1:] else ["atrophy"], self.factor, strict=True))
        return changed | {f"unchanged{n}": 1.0 for n in range(1, (self.unchanged or 0) + 1)}


@dataclass(frozen=True, kw_only=True)
class AtrophyScoring(StructureScoring):
    """Scoring atrophy"""

    measures: str | None = option(
        None,
        "which truth the tool reports (default: the target; for --pred, its own before mask)",
        choices=("target", "tissue", "mask"),
    )
