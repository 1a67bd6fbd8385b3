"""Options of the `limits` experiment."""

from dataclasses import dataclass

from bidsgate.errors import UsageError
from bidsgate.input_bounds import MAX_COPIES, MAX_LESIONS
from bidsgate.settings.base import flag, option
from bidsgate.settings.lesions import RecoveryScoring, ShapeSettings


@dataclass(frozen=True, kw_only=True)
class LimitsSettings(ShapeSettings):
    """Detection limits"""

    limits_cases: int = option(2, "cases per scan, a tool run each", low=1, high=MAX_COPIES)
    limits_lesions: int = option(64, "lesions per case", low=1, high=MAX_LESIONS)
    limits_volumes: tuple[float, ...] = option(
        (5.0, 1500.0), "the smallest and the largest volume", metavar="MM3", low=1, high=5000
    )
    limits_contrasts: tuple[float, ...] = option(
        (0.1, 0.8), "the lowest and the highest FLAIR contrast", low=0.01, high=5
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("limits_volumes", "limits_contrasts"):
            ends = getattr(self, name)
            if len(ends) != 2 or ends[0] > ends[1]:
                raise UsageError(f"{flag(name)} takes two numbers, the smaller first")
        if self.limits_volumes[1] < 2 * self.limits_volumes[0]:
            raise UsageError("--limits-volumes must span a factor of 2 at least, to fit a limit")


@dataclass(frozen=True, kw_only=True)
class LimitsScoring(RecoveryScoring):
    """Detection limits"""

    typical_contrast: float = option(
        0.5, "the FLAIR contrast at which limits are stated", low=0.01, high=5
    )
