"""Plans of a simulated acquisition."""

from bidsgate.results.base import Matrix, Record


class Rigid(Record):
    """A rigid movement of the head."""

    angles_deg: list[float]
    """About the R, A and S axes; that about A is applied first, and that about S last."""
    shift_mm: list[float]
    matrix: Matrix
    """From a world point of the source to its place in the copy."""


class Acquisition(Record):
    """What a rescan does to one image's intensities."""

    gain: float
    bias: float
    """The field's peak-to-peak range over tissue, as a fraction."""
    bias_coefficients: list[float]
    """Its shape: a cubic polynomial over the box of the non-zero voxels."""
    noise: float
    """The Rician noise's SD, over the 99th percentile of the non-zero voxels."""
    noise_seed: int
    zero: float = 0.0
    """The value of no signal, in an image that was shifted. All changes act above it."""
    quantitative: bool = False
    """Whether the image is a map, whose noise is Gaussian and which has no gain and no field."""


class RescanPlan(Record):
    images: dict[str, Acquisition]
    movement: Rigid | None = None
