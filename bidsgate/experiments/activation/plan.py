"""Deciding what to add to a run, and adding it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import blobs, design, motion, probes, tissue
from bidsgate.experiments.activation.acquisition import middle_times, sample_times
from bidsgate.experiments.activation.records import ActivationTruth, Blob, Kind, Timing
from bidsgate.imaging import Array, Grid, Image

AMPLITUDES_PCT = (4.0, 2.0, 1.0, 0.5, 0.25, 0.125)
# Four blobs of each amplitude, 7 lag probes, 3 clock probes and 6 controls.
FULL_COUNT = 40
_PROBE_SHARE = 0.4
_PROBE_ORDER: list[Kind] = [
    "lag probe",
    "control probe",
    "clock probe",
    "lag probe",
    "control probe",
]
_LEAST_COUNT = 9
_STILL_VOLUMES = 40
_UNSTEADY_VOLUMES = 5  # the first ones may be brighter
_LEAST_GREY = 0.45
_HEADROOM = 1.15


@dataclass(frozen=True, eq=False)
class Head:
    """A run's head: its motion, and what it looks like in its usual pose."""

    poses: Array
    motion_mm: float
    still: Array
    """The volumes nearest to that pose."""
    mean: Image
    brain: Image
    grey: Array
    """The share of grey matter around each voxel; zero where no blob may be centred."""


def survey(series: Array, grid: Grid, zero: float) -> Head:
    """`series` holds stored values, of which `zero` stands for no signal."""
    poses = motion.estimate_motion(series, grid)
    marks = motion.landmarks(poses, grid.centre_mm)
    usual = np.linalg.norm(marks - np.median(marks, axis=0), axis=1).argmin()
    apart_mm = np.linalg.norm(marks - marks[usual], axis=1)
    still = np.argsort(apart_mm[_UNSTEADY_VOLUMES:])[:_STILL_VOLUMES] + _UNSTEADY_VOLUMES
    volumes = np.stack([series[..., index].T for index in np.sort(still)], dtype=np.float32)
    mean, sd = (
        np.nan_to_num(each.T, posinf=0, neginf=0)
        for each in (volumes.mean(axis=0) - zero, volumes.std(axis=0))
    )
    image = Image(mean, grid)
    brain = tissue.brain_mask(image)
    solid = brain.data & (mean > 0)
    if series.dtype.kind != "f":
        solid &= (mean + 4 * sd) * _HEADROOM + zero < np.iinfo(series.dtype).max
    grey = tissue.grey_share(image, sd, brain)
    grey[grey <= _LEAST_GREY] = 0
    grey[tissue.depth_mm(brain.with_data(solid)) < blobs.EDGE_MM] = 0
    poses = poses @ np.linalg.inv(poses[usual])
    return Head(poses, float(apart_mm.max()), still, image, brain, grey)


def draw(
    head: Head, timing: Timing, kind: str, events: Array, rng: np.random.Generator
) -> ActivationTruth:
    """Probes and blobs for one run."""
    regressor = design.response(events, kind, middle_times(timing))
    marks = motion.landmarks(head.poses, head.mean.grid.centre_mm)
    movements = np.linalg.svd(marks - marks.mean(axis=0), full_matrices=False)[0][:, :6]
    lag, clock, controls = probes.design_probes(regressor, timing.tr_s, movements, rng)
    truth = ActivationTruth(
        design=kind,
        events=events.tolist(),
        timing=timing,
        blobs=[],
        probes={"lag probe": lag.round(6).tolist(), "clock probe": clock.round(6).tolist()},
        controls=controls.round(6).tolist(),
        poses=head.poses.round(6).tolist(),
        motion_mm=head.motion_mm,
    )
    centres = _centres(head, timing.slice_axis, rng)
    kinds = _kinds(len(centres))
    amplitudes = iter(rng.permutation(np.resize(AMPLITUDES_PCT, kinds.count("activation"))))
    placed = []
    for index, (blob_kind, centre) in enumerate(zip(kinds, centres, strict=True)):
        amplitude_pct, control = AMPLITUDES_PCT[0], None
        if blob_kind == "activation":
            amplitude_pct = next(amplitudes)
        elif blob_kind == "control probe":
            control = kinds[:index].count("control probe")
        blob = Blob(
            kind=blob_kind,
            centre_mm=centre.round(3).tolist(),
            amplitude_pct=amplitude_pct,
            mean_response=time_course(truth, blob_kind, middle_times(timing), control).mean(),
            control=control,
        )
        placed.append(blob)
    return truth.model_copy(update={"blobs": placed})


def _kinds(count: int) -> list[Kind]:
    """Of blobs in the order of their slices. Each kind of probe is spread over all slices."""
    kinds: list[Kind] = ["activation"] * count
    places = np.linspace(1, count - 2, round(_PROBE_SHARE * count)).round().astype(int)
    for place, kind in zip(places, cycle(_PROBE_ORDER)):
        kinds[place] = kind
    return kinds


def _centres(head: Head, slice_axis: int, rng: np.random.Generator) -> Array:
    """In the order of their slices."""
    grid = head.mean.grid
    voxels = np.argwhere(head.grey)
    sites = grid.to_world(voxels + rng.uniform(-0.3, 0.3, voxels.shape))
    # A blob stays in the image wherever the head goes.
    shifts = motion.moved(head.poses, grid.corners_mm) - grid.corners_mm
    reach = np.percentile(np.abs(shifts @ grid.inverse[:3, :3].T).mean(axis=1), 95, axis=0)
    reach += blobs.EDGE_MM / grid.spacing_mm - 0.5
    kept = ((voxels >= reach) & (voxels <= np.array(grid.shape) - 1 - reach)).all(axis=1)
    merits = head.grey[tuple(voxels[kept].T)]
    centres = blobs.place(sites[kept], merits, blobs.array_mirror(grid), FULL_COUNT, rng)
    if len(centres) < _LEAST_COUNT:
        raise DataError(
            f"its grey matter has room for {len(centres)} blobs, and {_LEAST_COUNT} are needed; "
            "give a run that covers more of the brain"
        )
    return centres[grid.to_voxels(centres)[:, slice_axis].argsort()]


def time_course(
    truth: ActivationTruth, kind: Kind, times_s: Array, control: int | None = None
) -> Array:
    """What a kind of blob carries, where its amplitude is 1. `control` says which control."""
    if kind == "activation":
        return design.response(truth.events, truth.design, times_s)
    coefficients = truth.probes[kind] if control is None else truth.controls[control]
    return probes.course(coefficients, truth.timing.duration_s, times_s)


def amplitude(blob: Blob, echo_time_s: float | None) -> float:
    """As a fraction of the signal, which in a run of several echoes grows with the echo time."""
    gain = echo_time_s / blob.echo_time_s if echo_time_s and blob.echo_time_s else 1.0
    return gain * blob.amplitude_pct / 100


def inject(
    series: Array,
    grid: Grid,
    zero: float,
    truth: ActivationTruth,
    echo_time_s: float | None,
    rng: np.random.Generator,
) -> None:
    """Add the blobs to a run's stored values, in place."""
    times = sample_times(truth.timing)
    courses = {
        (kind, control): time_course(truth, kind, times, control)
        for kind, control in {(blob.kind, blob.control) for blob in truth.blobs}
    }
    paths = motion.moved(np.array(truth.poses), np.array([b.centre_mm for b in truth.blobs]))
    for index, blob in enumerate(truth.blobs):
        change = amplitude(blob, echo_time_s) * courses[blob.kind, blob.control]
        blobs.add_blob(series, grid, paths[:, index], change, truth.timing.slice_axis, zero, rng)
