"""The plan of the lesions injected into one case, and the truth measured on the result."""

from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from bidsgate.input_bounds import MAX_LESIONS
from bidsgate.results.base import Document, Point, Record
from bidsgate.results.cases import Offset

Location = Literal["periventricular", "juxtacortical", "deep", "infratentorial"]
LOCATIONS: tuple[Location, ...] = ("periventricular", "juxtacortical", "deep", "infratentorial")

Rows = tuple[Point, Point, Point]
# A plan can come from a user's file, so whatever decides the work of rendering it is bounded.
_Length = Annotated[float, Field(gt=0, le=100)]
_Count = Annotated[int, Field(ge=1, le=200)]
_Side = Annotated[int, Field(ge=1, le=400)]
_Row = tuple[float, float, float, float]


class Wave(Record):
    """amplitude · cos(frequency · x + phase)"""

    frequency: Point
    phase: float
    amplitude: float


class Outline(Record):
    """An irregular shape, as a mask with fine cubic voxels."""

    shape: tuple[_Count, _Count, _Count]
    bits: str
    """Packed in C order, compressed by zlib, as base64."""
    voxel_mm: float = Field(ge=0.01, le=5)
    centroid: Point
    """In voxels."""
    axes: Rows
    """Its principal directions among the voxels, longest first."""


class Shape(Record):
    """A solid around its centroid, with its longest axis first."""

    semi_axes_mm: tuple[_Length, _Length, _Length]
    """With an outline, those of the ellipsoid that has the same second moments."""
    reach_mm: tuple[_Length, _Length, _Length]
    """How far it extends along each axis, at most."""
    outline: Outline | None = None
    """Null for an ellipsoid."""
    texture: list[Wave] = Field(default=[], max_length=32)
    """The interior's contrast varies by their sum, as a share of it; x is in millimetres."""


class Site(Record):
    """What the plan and the truth both say of a lesion."""

    centre_mm: Point
    axes: Rows
    """Unit vectors in the world (RAS), longest axis first."""
    nominal_volume_mm3: float = Field(gt=0)
    height: float
    """From 0 at the bottom of the brain to 1 at its top."""
    depth_mm: float
    """Of its centre, from the brain's edge."""
    location: Location | None
    """Null when the anatomy came from masks alone, which do not show ventricles and cortex."""
    contrasts: dict[str, float]
    """The change at the core by channel, as a share of white matter's level."""


class PlannedLesion(Site):
    shape: Shape
    white_levels: dict[str, float] = {}
    """By channel, how far above its zero the white matter around the lesion lies."""


class Intensities(Record):
    """Each image's scale, by channel."""

    white_matter_medians: dict[str, float]
    zeros: dict[str, float] = {}
    """The value of no signal, which is not 0 in an image that was shifted or z-scored."""
    fills: dict[str, float] = {}
    """Any other value that pads the image, and so gets no lesion."""


class LesionPlan(Intensities):
    """All that rendering needs besides the images. `--replay` reads it."""

    requested: int = Field(ge=0)
    lesions: list[PlannedLesion] = Field(max_length=MAX_LESIONS)

    def white_level(self, lesion: PlannedLesion, name: str) -> float:
        """What a lesion's contrast in one channel is a share of.

        Generators before the third had one level for the whole image.
        """
        if name in lesion.white_levels:
            return lesion.white_levels[name]
        return self.white_matter_medians[name] - self.zeros.get(name, 0.0)


class PackedMask(Record):
    """A mask, with its place in the world."""

    shape: tuple[_Side, _Side, _Side]
    affine: tuple[_Row, _Row, _Row, _Row]
    bits: str
    """Packed in C order, compressed by zlib, as base64."""


class VirtualLook(Record):
    """How one virtual patient's lesions are painted."""

    texture_seed: Annotated[int, Field(ge=0), PlainSerializer(str, when_used="json")]
    """Saved as text, since many readers of JSON would round a number so large."""
    edge_mm: float = Field(ge=0, le=5)
    """The sigma of the Gaussian that blurs their outlines."""
    strengths: list[Annotated[float, Field(gt=0, le=100)]]
    """How bright each lesion is, beside the others."""
    dome: float = Field(ge=-5, le=5)
    """Above 0, a lesion is brightest in its middle; below, towards its edge."""
    halo: float = Field(ge=-1, le=5)
    """Above 0, the tissue around the lesions is brighter too."""
    curve: list[tuple[float, float]] = Field(min_length=2)
    """Points of the curve that turns the height which all these give into contrast on FLAIR."""
    gains: dict[str, Annotated[float, Field(gt=0, le=10)]]
    """By channel, the lesions' contrast over what is usual for that on FLAIR."""


class VirtualPlan(Record):
    """What was drawn for one virtual patient. `--replay` reads it."""

    lesions: PackedMask
    maps: list[str]
    """The library's maps that gave shapes, that of the largest lesion first."""
    look: VirtualLook


class InjectedLesion(Site):
    index: int
    """Its value in the label maps."""
    semi_axes_mm: Point
    label_volume_mm3: float
    voxels: int
    peak_contrast: float
    """The largest change of a voxel, after partial volume. Like the label's size, it is measured
    on the image that carries the truth."""
    mean_contrast: float
    """The mean change over its label."""
    label_rule: Literal["half maximum", "half of own peak"]


class PlannedTruth(Document):
    """What every sidecar with a plan has, so that it can be replayed."""

    generator_version: int
    seed: int
    inputs: dict[str, str] = {}
    """SHA-256 of the source's images by channel, and of other input files by option."""


class LesionTruth(PlannedTruth):
    """The sidecar of `desc-<condition>_dseg.nii.gz`."""

    requested: int
    brain_volume_ml: float
    offsets: dict[str, Offset]
    labels: dict[str, str]
    """For each channel, the `desc` of the label map on its grid."""
    lesions: list[InjectedLesion]
    plan: LesionPlan
