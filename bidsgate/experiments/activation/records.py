"""What the `activation` experiment saves."""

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

Kind = Literal["activation", "lag probe", "clock probe"]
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
    poses: list[Matrix]
    """For each volume, the world transform from the head's usual pose to its own."""
    motion_mm: float
    """The furthest that the head strays from its usual pose."""
    echo_times_s: dict[int, float] = {}
    """By the echo's number, if there are several."""
    phase_axis: int | None = None
    """The axis of phase encoding, along which distortion correction moves a blob."""


class BlobScore(Record):
    """What came back of one blob of activation."""

    index: int
    amplitude_pct: float
    recovery: float | None
    z: float | None
    """The median in its core."""
    detected: bool | None


class _Measures(Figures):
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


class ActivationScore(_Measures):
    """One run's figures."""

    output: Literal["series", "maps"]
    file: str
    space: str
    placed_by: Literal["header", "transforms", "fit"]
    design: str
    motion_mm: float
    found: bool
    """Whether the blobs show at all, in place or mirrored."""
    flipped: bool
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


class ActivationEvidence(_Measures, Evidence):
    """Means over runs."""

    abs_lag_s: float | None = None
    """The mean size of a run's lag, whichever its sign."""
    flipped_runs: int | None
    blobs: int
    detected_blobs: int | None = None
    nominal_false_positive_rate: float = NOMINAL_RATE


class ActivationScores(Scores[ActivationScore, ActivationEvidence]):
    """The `activation` experiment's results for one pipeline."""


SCORES = ActivationScores
