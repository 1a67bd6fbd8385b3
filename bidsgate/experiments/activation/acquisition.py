"""What a run's header and sidecar say of its timing, and whether it can be used."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation.records import Timing
from bidsgate.imaging import Array
from bidsgate.storage.series import SeriesFile

Metadata = Mapping[str, Any]

LEAST_VOLUMES = 40
LEAST_DURATION_S = 90.0
_LONGEST_TR_S = 6.0
_LEAST_SLICES = 8
_SAME_TR = 0.001
_HZ_PER_PPM_AND_TESLA = 42.58
_USUAL_TESLA = 3.0


def number(metadata: Metadata, key: str, file: SeriesFile) -> float | None:
    """A sidecar's value, if it has one."""
    value = metadata.get(key)
    return None if value is None else _checked(value, key, file)


def _checked(value: Any, key: str, file: SeriesFile) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise DataError(
            f"{file.path}: its sidecar's {key} holds {value!r:.40}; give a number there"
        )
    return float(value)


def axis(metadata: Metadata, key: str) -> int | None:
    """The array axis that a direction such as `j-` names."""
    return {"i": 0, "j": 1, "k": 2}.get(str(metadata.get(key)).removesuffix("-"))


def read_timing(file: SeriesFile, metadata: Metadata) -> Timing:
    """Refuses a run whose timing is in doubt, or that is too short for a task."""
    tr_s = number(metadata, "RepetitionTime", file)
    if tr_s is None:
        raise DataError(
            f"{file.path}: its sidecar has no RepetitionTime; add it, or leave the run out if its "
            "volumes are unevenly spaced"
        )
    if file.step_s is not None and not math.isclose(file.step_s, tr_s, rel_tol=_SAME_TR):
        raise DataError(
            f"{file.path}: its TR is {file.step_s:g} s in the header and {tr_s:g} s in the "
            "sidecar; correct the wrong one"
        )
    if not 0 < tr_s <= _LONGEST_TR_S:
        raise DataError(
            f"{file.path}: its TR of {tr_s:g} s cannot sample a response (it must lie between 0 "
            f"and {_LONGEST_TR_S:g} s); check that it is in seconds"
        )
    if file.volumes < LEAST_VOLUMES or file.volumes * tr_s < LEAST_DURATION_S:
        raise DataError(
            f"{file.path}: too short, with {file.volumes} volumes in {file.volumes * tr_s:.0f} s; "
            f"give a run of at least {LEAST_VOLUMES} volumes and {LEAST_DURATION_S:g} s"
        )
    if min(file.grid.shape) < _LEAST_SLICES:
        raise DataError(
            f"{file.path}: has only {min(file.grid.shape)} slices; give a run with at least "
            f"{_LEAST_SLICES}"
        )
    stated = (axis(metadata, "SliceEncodingDirection"), file.header.fields.get_dim_info()[2], 2)
    slice_axis = next(each for each in stated if each is not None)
    slices = file.grid.shape[slice_axis]
    times = slice_times(file, metadata)
    if times and len(times) != slices:
        raise DataError(
            f"{file.path}: has {slices} slices along {'ijk'[slice_axis]}, but {len(times)} values "
            "of SliceTiming; correct them, or SliceEncodingDirection"
        )
    if times and not 0 <= min(times) <= max(times) <= tr_s:
        raise DataError(
            f"{file.path}: its SliceTiming runs from {min(times):g} to {max(times):g}, outside "
            f"the TR of {tr_s:g} s; give it in seconds"
        )
    return Timing(
        tr_s=tr_s,
        volumes=file.volumes,
        slice_axis=slice_axis,
        slice_times_s=times or [0.0] * slices,
        slice_times_assumed=not times,
    )


def slice_times(file: SeriesFile, metadata: Metadata) -> list[float]:
    """By the slice's index; empty if the sidecar has none."""
    listed = metadata.get("SliceTiming") or []
    if not isinstance(listed, list):
        raise DataError(f"{file.path}: its sidecar's SliceTiming is no list; give one time a slice")
    times = [_checked(each, "SliceTiming", file) for each in listed]
    if str(metadata.get("SliceEncodingDirection")).endswith("-"):
        times.reverse()
    return times


def sample_times(timing: Timing) -> Array:
    """When each slice of each volume was acquired: slices × volumes."""
    return np.add.outer(timing.slice_times_s, np.arange(timing.volumes) * timing.tr_s)


def middle_times(timing: Timing) -> Array:
    """The middle of each volume."""
    return (np.arange(timing.volumes) + 0.5) * timing.tr_s


def distortion_mm_per_ppm(file: SeriesFile, metadata: Metadata) -> float | None:
    """How far an error in the field shifts the image; None if the sidecar does not tell."""
    phase_axis = axis(metadata, "PhaseEncodingDirection")
    if phase_axis is None:
        return None
    readout_s = number(metadata, "TotalReadoutTime", file)
    echo_spacing_s = number(metadata, "EffectiveEchoSpacing", file)
    if not readout_s and echo_spacing_s:
        readout_s = echo_spacing_s * (file.grid.shape[phase_axis] - 1)
    if not readout_s:
        return None
    tesla = metadata.get("MagneticFieldStrength")
    if not isinstance(tesla, int | float):
        tesla = _USUAL_TESLA
    return float(_HZ_PER_PPM_AND_TESLA * tesla * readout_s * file.grid.spacing_mm[phase_axis])


def combined_echo_time(echo_times_s: Array, signals: Array) -> float:
    """The echo time whose contrast the T2*-weighted sum of echoes has (Posse et al., 1999)."""
    slope = np.polyfit(echo_times_s, np.log(np.maximum(signals, 1e-6 * signals.max())), 1)[0]
    weights = echo_times_s * np.exp(min(slope, 0) * echo_times_s) * signals
    return float(weights @ echo_times_s / weights.sum())
