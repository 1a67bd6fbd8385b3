"""Writing a run with activation, and its twin without."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.activation import acquisition, blobs, motion, noise, plan
from bidsgate.experiments.activation.design import TRIAL_TYPE
from bidsgate.experiments.activation.options import ActivationSettings
from bidsgate.experiments.activation.records import INJECTED, NULL, ActivationTruth
from bidsgate.imaging import Array, Image
from bidsgate.imaging.pictures import Outline, levels
from bidsgate.storage.case_names import entities
from bidsgate.storage.cases import CaseWriter, Write
from bidsgate.storage.companions import missing_field_sources
from bidsgate.storage.series import SeriesFile


def prepare(source: Source, settings: ActivationSettings, writer: CaseWriter) -> None:
    files = {key: SeriesFile.open(path) for key, path in source.files.paths.items()}
    metadata = source.files.metadata
    timings = {key: acquisition.read_timing(file, metadata[key]) for key, file in files.items()}
    echo_times = _echo_times(files, metadata)
    first = min(files, key=lambda key: echo_times.get(key, 0))
    # One echo is in memory at a time.
    held = {first: files[first].stored()}
    try:
        head = plan.survey(held[first], files[first].grid, _zero(files[first]))
        timing, rng = timings[first], source.rng("activation")
        sampled = noise.sample_noise(held[first], head.brain, head.poses, timing.tr_s, rng)
        events = noise.typical_events(sampled, timing, settings.design, rng)
        truth = plan.draw(head, timing, settings.design, events, rng)
    except DataError as error:
        raise DataError(f"{files[first].path}: {error}") from error
    distortion = {
        "phase_axis": acquisition.axis(metadata[first], "PhaseEncodingDirection"),
        "distortion_mm_per_ppm": acquisition.distortion_mm_per_ppm(files[first], metadata[first]),
        "has_b0_field_source": bool(metadata[first].get("B0FieldSource")),
    }
    truth = truth.model_copy(update=distortion)
    if echo_times:
        truth = _with_echoes(truth, files, echo_times, head.still)

    def write(key: str, target: Path) -> str:
        file = files[key]
        series = held.pop(key) if key in held else file.stored()
        rng = source.rng("activation", key)
        plan.inject(series, file.grid, _zero(file), truth, echo_times.get(key), rng)
        return file.write_copy(target, series)

    columns = ("onset", "duration", "trial_type")
    rows = [dict(zip(columns, (*event, TRIAL_TYPE), strict=True)) for event in truth.events]
    tables = {"events": (columns, rows)}
    writer.case_of_files(INJECTED, {key: partial(write, key) for key in files}, tables)
    writer.case_of_files(NULL, {key: _unchanged(file) for key, file in files.items()}, tables)
    writer.truth_image("autocorrelated", "mask", sampled.slow)
    _write_truth(writer, truth, head)
    for identifier in missing_field_sources(source.files):
        writer.notes.append(
            f"No image in anat, fmap or func has the B0FieldIdentifier {identifier!r} that the run "
            "names, so the cases lack that field map."
        )


def _unchanged(file: SeriesFile) -> Path | Write:
    """A compressed run is copied, and any other is compressed."""
    return file.path if file.path.suffix == ".gz" else file.write_copy


def _zero(file: SeriesFile) -> float:
    if file.header.slope < 0:
        raise DataError(f"{file.path}: its header's scale factor is negative; convert it again")
    return -file.header.intercept / file.header.slope


def _echo_times(
    files: Mapping[str, SeriesFile], metadata: Mapping[str, acquisition.Metadata]
) -> dict[str, float]:
    """Of a run with several echoes."""
    one, *others = files.values()
    if not others:
        return {}
    times: dict[str, float] = {}
    for key, file in files.items():
        if file.volumes != one.volumes or not file.grid.matches(one.grid):
            raise DataError(
                f"{file.path}: its grid or length is not that of {one.path.name}; convert the "
                "run's echoes again"
            )
        time = acquisition.number(metadata[key], "EchoTime", file)
        if time is None or time <= 0 or time in times.values():
            raise DataError(f"{file.path}: has no EchoTime of its own; add it to its sidecar")
        times[key] = time
    return times


def _with_echoes(
    truth: ActivationTruth,
    files: Mapping[str, SeriesFile],
    echo_times: Mapping[str, float],
    still: Array,
) -> ActivationTruth:
    """Each blob's amplitude is to hold in the echoes' best combination, which its T2* decides."""
    centres = np.array([blob.centre_mm for blob in truth.blobs])
    cores = centres[:, None] + 2.0 * (np.argwhere(np.ones((3, 3, 3))) - 1)
    signals = []
    for file in files.values():
        volume = next(each for index, each in enumerate(file) if index == still.min())
        values = motion.sample(volume, file.grid.to_voxels(cores).reshape(-1, 3))
        signals.append(values.reshape(len(centres), -1).mean(axis=1))
    times = np.array(list(echo_times.values()))
    placed = [
        blob.model_copy(update={"echo_time_s": acquisition.combined_echo_time(times, each)})
        for blob, each in zip(truth.blobs, np.transpose(signals), strict=True)
    ]
    numbered = {int(entities(key)["echo"]): time for key, time in echo_times.items()}
    return truth.model_copy(update={"blobs": placed, "echo_times_s": numbered})


def _write_truth(writer: CaseWriter, truth: ActivationTruth, head: plan.Head) -> None:
    grid = head.mean.grid
    labels = Image(blobs.labels(grid, [blob.centre_mm for blob in truth.blobs]), grid)
    writer.truth_image("activation", "dseg", labels)
    rows = [
        {"index": index, "name": f"{blob.kind} {index}", "amplitude_pct": blob.amplitude_pct}
        | dict(zip(("x_mm", "y_mm", "z_mm"), blob.centre_mm, strict=True))
        for index, blob in enumerate(truth.blobs, 1)
    ]
    writer.truth_table("activation", "dseg", list(rows[0]), rows)
    writer.truth_image("brain", "mask", head.brain)
    writer.truth_image("mean", "truth", head.mean)
    writer.truth_record("activation", "truth", truth)
    caption = "The run's mean image, and the blobs (blue). They should lie in grey matter."
    writer.pictures.append(levels(head.mean, head.brain, [Outline(labels)], caption=caption))
    if truth.timing.slice_times_assumed:
        writer.notes.append(
            "The sidecar has no SliceTiming, so every slice was assumed to be acquired at its "
            "volume's onset."
        )
    if len(truth.blobs) < plan.FULL_COUNT:
        writer.notes.append(f"There was room for {len(truth.blobs)} of {plan.FULL_COUNT} blobs.")


MAKER = Maker(prepare=prepare)
