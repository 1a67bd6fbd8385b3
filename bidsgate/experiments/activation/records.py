"""What the `activation` experiment saves."""

import math
from collections.abc import Collection
from typing import Literal

from bidsgate.results.base import (
    Document,
    Evidence,
    Figures,
    Matrix,
    Picture,
    Point,
    Record,
    Scores,
)

INJECTED, NULL = "activation", "null"
Z_THRESHOLD = 3.09
NOMINAL_RATE = 0.001  # of z above that threshold

Kind = Literal["activation", "lag probe", "clock probe", "control probe"]
SliceFault = Literal["uncorrected", "reversed", "other"]


class Blob(Record):
    """A place where signal was added."""

    kind: Kind
    centre_mm: Point
    """In the run's world, with the head in its usual pose."""
    amplitude_pct: float
    """At a block's plateau, an event's peak or a probe's peak."""
    mean_response: float
    """Of its time course over the run, where the amplitude is 1."""
    echo_time_s: float | None = None
    """With several echoes, where the amplitude holds: that of their optimal combination."""
    control: int | None = None
    """For a control probe, the place of its time course in the truth's `controls`."""


class Timing(Record):
    """When the run's voxels were sampled."""

    tr_s: float
    volumes: int
    slice_axis: int
    slice_times_s: list[float]
    """From a volume's onset, by the slice's index."""
    slice_times_assumed: bool = False

    @property
    def duration_s(self) -> float:
        return self.tr_s * self.volumes


class ActivationTruth(Document):
    """What was added to one run. A blob's label in the truth image is its place here, from 1."""

    design: str
    events: list[tuple[float, float]]
    """Onsets and durations in seconds."""
    timing: Timing
    blobs: list[Blob]
    probes: dict[Kind, list[float]]
    """Each probe's time course, as coefficients of cos(π k t / duration)."""
    controls: list[list[float]] = []
    """The same for the control probes, of which each has a course of its own."""
    poses: list[Matrix]
    """For each volume, the world transform from the head's usual pose to its own."""
    motion_mm: float
    """The furthest that the head strays from its usual pose."""
    echo_times_s: dict[int, float] = {}
    """By the echo's number, if there are several."""
    phase_axis: int | None = None
    """The axis of phase encoding, along which distortion correction moves a blob."""
    distortion_mm_per_ppm: float | None = None
    """How far an error in the field shifts the image along that axis."""
    has_b0_field_source: bool = False


class BlobScore(Record):
    """What came back of one blob of activation."""

    index: int
    amplitude_pct: float
    recovery: float | None
    z: float | None
    """The median in its core."""
    detected: bool | None


class ProbeReading(Record):
    """A timing error, as read from an effect map."""

    value: float
    margin: float
    """The most by which the pipeline's model is likely to have moved it."""
    errors: dict[int, float]
    """For each control probe, an example of what that model adds."""

    @staticmethod
    def margin_of(errors: Collection[float]) -> float:
        """Student's t with six degrees of freedom is beyond 4 in under 1 % of draws."""
        factor = 4 if len(errors) >= 5 else 6
        return factor * math.hypot(*errors) / math.sqrt(len(errors))

    def margin_against(self, other: "ProbeReading") -> float:
        """Of the change from another pipeline's. Models with the same confounds err alike."""
        shared = self.errors.keys() & other.errors.keys()
        if not shared:
            return max(self.margin, other.margin)
        return self.margin_of([self.errors[key] - other.errors[key] for key in shared])


class ActivationScore(Figures):
    """One run's figures."""

    recovery: float | None = None
    """The effect in a blob's core, less the twin's, over the amplitude. Blobs of 0.5 % or more."""
    integrated_recovery: float | None = None
    """The same for the effect summed over a blob and its surroundings."""
    smoothing_fwhm_mm: float | None = None
    """The Gaussian blur that best explains the blobs' shape."""
    lag_s: float | None = None
    """How much later than modelled the response comes, in the middle of the run."""
    lag_sd_s: float | None = None
    """The lag's spread between slices."""
    tr_error_pct: float | None = None
    """How much longer the modelled TR is than the one that fits."""
    position_error_mm: float | None = None
    """The mean distance from where a blob belongs to where it was found."""
    amplitude_50_pct: float | None = None
    """The amplitude that is detected half of the time."""
    false_positive_rate: float | None = None
    """The share of the twin's brain with z above 3.09, which should be 0.001."""
    null_z_sd: float | None = None
    """The twin's root mean square z where the run's noise is most autocorrelated; ideally 1."""
    coverage: float | None = None
    """The share of the run's brain for which the output holds data."""
    usable_volumes: float | None = None
    """The share of the run's volumes that a series holds, less outlying and flagged ones."""
    unwarping_mm: float | None = None
    """With a field map, the blobs' mean shift that was put down to distortion correction."""
    registered_mm: list[Point] = []
    """Where the strong blobs lie in the output's space."""
    output: Literal["series", "maps"]
    file: str
    space: str
    placed_by: Literal["header", "transforms", "fit"]
    design: str
    motion_mm: float
    found: bool
    """Whether the blobs show at all, in place, mirrored or with the other sign."""
    flipped: bool
    sign_reversed: bool = False
    start_assumed: bool = False
    """Whether the series leaves the time of its first volume unsaid."""
    removed_response: float | None = None
    """The share of the response that lies in time courses which the series has lost."""
    lag_reading: ProbeReading | None = None
    tr_reading: ProbeReading | None = None
    motion_uncorrected: bool = False
    """Whether the blobs are smeared along the head's path."""
    slice_fault: SliceFault | None = None
    """What the lag's pattern over slices looks like, if it has one."""
    designs: int = 1
    """The number of fake designs behind the false-positive rate."""
    false_positive_se: float | None = None
    """Its standard error over those, if there are many."""
    blobs: list[BlobScore]
    notes: list[str] = []
    picture: Picture | None = None
    coverage_picture: Picture | None = None


class ActivationScores(Scores[ActivationScore, Evidence]):
    """The `activation` experiment's results for one pipeline."""


SCORES = ActivationScores
