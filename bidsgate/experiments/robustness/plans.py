"""Plans of the corruptions: everything needed to apply one again."""

from typing import Literal

from bidsgate.results.acquisition import Rigid
from bidsgate.results.base import Matrix, Record

Direction = Literal["left-right", "posterior-anterior", "inferior-superior"]
DIRECTIONS: tuple[Direction, ...] = ("left-right", "posterior-anterior", "inferior-superior")


class Noise(Record):
    relative_sd: float
    """Over the SD of the whole image."""
    seed: int


class Contrast(Record):
    gamma: float


class Smoothing(Record):
    sigma_mm: float


class Bias(Record):
    coefficients: list[float]
    """Of the field's logarithm: a cubic in R, A and S, each from −1 to 1 across the image."""


class Elastic(Record):
    frame: Matrix
    """From the unit cube to the world box that the spline's mesh spans."""
    control_points_mm: list[float]
    """7×7×7×3 in C order: how far away, along R, A and S, a point takes its value from."""


class Downsampling(Record):
    spacing_mm: float
    directions: list[Direction]


class Ghosting(Record):
    ghosts: int
    intensity: float
    direction: Direction


class Motion(Record):
    movements: list[Rigid]
    times: list[float]
    """When each movement happens, as a share of k-space."""
    direction: Direction
    """Along which k-space is filled."""


Parameters = (
    Noise | Contrast | Smoothing | Bias | Rigid | Elastic | Downsampling | Ghosting | Motion
)


class CorruptionPlan(Record):
    corruption: str
    severity: int
    images: dict[str, Parameters] = {}
    """By modality, where each image has a draw of its own."""
    spatial: Parameters | None = None
    """What moves all images and the truth together."""
