"""The truth about the lesions injected into one case."""

from typing import Literal

from bidsgate.results.base import Document, Point, Record

Location = Literal["periventricular", "juxtacortical", "deep", "infratentorial"]


class InjectedLesion(Record):
    index: int
    """Its value in the label maps."""
    centre_mm: Point
    nominal_volume_mm3: float
    label_volume_mm3: float
    voxels: int
    height: float
    """From 0 at the bottom of the brain to 1 at its top."""
    depth_mm: float
    location: Location
    contrasts: dict[str, float]
    """The change at the core by modality, as a share of the white-matter median."""


class LesionTruth(Document):
    """The sidecar of `desc-<condition>_dseg.nii.gz`."""

    seed: int
    requested: int
    brain_volume_ml: float
    labels: dict[str, str]
    """For each modality, the `desc` of the label map on its grid."""
    lesions: list[InjectedLesion]
