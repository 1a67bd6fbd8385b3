"""Options of the `lesions` experiment."""

from dataclasses import dataclass

from bidsgate.errors import UsageError
from bidsgate.input_bounds import MAX_LESIONS
from bidsgate.settings.base import option
from bidsgate.settings.lesions import FLAIR_CONTRAST, T1_CONTRAST, ShapeSettings


@dataclass(frozen=True, kw_only=True)
class LesionSettings(ShapeSettings):
    """Injected lesions"""

    n: int = option(12, "lesions per scan", low=1, high=MAX_LESIONS)
    lesion_shape: str | None = option(
        None,
        "the lesions' shape (default: ellipsoid, but realistic with --lesion-library)",
        metavar="SHAPE",
        choices=("ellipsoid", "realistic"),
    )
    flair_contrast: float | None = option(
        None,
        "FLAIR change at the core, as a share of the white matter around it "
        f"(default: {FLAIR_CONTRAST}; drawn for each realistic lesion)",
        low=-1,
        high=5,
    )
    t1_contrast: float | None = option(
        None,
        f"the same for the T1w (default: {T1_CONTRAST}; in step with the FLAIR's if realistic)",
        low=-1,
        high=5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        shape = self.lesion_shape or ("realistic" if self.lesion_library else "ellipsoid")
        defaults: dict[str, object] = {"lesion_shape": shape}
        if shape == "ellipsoid":
            if self.lesion_library:
                raise UsageError("--lesion-library gives realistic shapes; drop --lesion-shape")
            defaults |= {"flair_contrast": FLAIR_CONTRAST, "t1_contrast": T1_CONTRAST}
        # Filled in, so that results record what was used.
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
