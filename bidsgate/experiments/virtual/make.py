"""A scan's virtual patients, with their truth and their unjudged zone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.virtual.options import GENERATOR_VERSION, VirtualSettings
from bidsgate.experiments.virtual.records import TISSUES, LoadSource, VirtualLesion, VirtualTruth
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import BLUE, GREEN, Outline, levels
from bidsgate.injection import library, replay
from bidsgate.injection.refusals import check_host
from bidsgate.injection.truth import Row, grid_ending, write_labels
from bidsgate.injection.virtual import draw, load_mm3
from bidsgate.results.base import Picture
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.records import read_record
from bidsgate.transforms import virtual
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import voxels_of
from bidsgate.transforms.host.locations import location_of
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.virtual import Plan, VirtualPatient
from bidsgate.transforms.virtual.plan import SHORT

# The survey of a scan rests on these options, so a plan gives the same case only with the same.
_SURVEYED_WITH = ("mask", "wm_mask", "dseg", "lesion_mask")


@dataclass(frozen=True)
class _Case:
    """A plan, and what it was drawn for."""

    condition: str
    plan: Plan
    seed: int
    requested_load_ml: float
    load_source: LoadSource


def prepare(source: Source, settings: VirtualSettings, writer: CaseWriter) -> None:
    """Write each virtual patient, the twin, and the map of tissues that sorts false marks."""
    check_host(source, settings)
    host = source.host
    writer.truth_image("tissues", "dseg", Image(host.tissues, host.grid))
    rows = [{"index": index, "name": name} for index, name in enumerate(TISSUES)]
    writer.truth_table("tissues", "dseg", ("index", "name"), rows)

    if replay.saved_files(source):
        cases = _replayed(source)
        writer.notes.append(replay.NOTE)
    else:
        cases = _drawn(source, settings)
        if settings.replay:
            writer.notes.append("--replay has no plan of a virtual patient, so they were drawn.")
    for number, case in enumerate(cases, 1):
        patient = virtual.apply(case.plan)
        _write_case(source, writer, case, patient)
        if number == 1:
            writer.pictures.append(_picture(host, patient))
    # A virtual patient fades the scan's own lesions, so only the twin shows what becomes of those.
    writer.twin(source.scan)


def other_inputs(settings: VirtualSettings, files: ScanFiles) -> Mapping[str, Path]:
    """The saved plans, or the library's masks."""
    if not settings.replay:
        return library.inputs(settings)
    conditions = replay.numbered_conditions(settings.replay, files, "virtual")
    saved = replay.inputs(settings.replay, files, conditions)
    return {key: path for key, path in saved.items() if read_record(path, VirtualTruth).plan}


def _drawn(source: Source, settings: VirtualSettings) -> Iterator[_Case]:
    load_ml = round(load_mm3(source.host, settings) / 1000, 2)
    load_source = _load_source(source.host, settings)
    for number in range(1, settings.virtual_cases + 1):
        plan = draw(source, settings, number)
        yield _Case(f"virtual{number}", plan, source.seed, load_ml, load_source)


def _replayed(source: Source) -> Iterator[_Case]:
    for condition, path in replay.saved_files(source).items():
        saved = replay.read_truth(source, path, VirtualTruth, GENERATOR_VERSION)
        option = replay.changed_input(source, saved, _SURVEYED_WITH)
        if option:
            flag = "--" + option.replace("_", "-")
            raise DataError(f"{path}: was planned with another {flag}; give it as it was then")
        assert saved.plan is not None
        try:
            plan = virtual.from_record(source.host, saved.plan)
        except DataError as error:
            raise DataError(f"{path}: {error}") from error
        yield _Case(condition, plan, saved.seed, saved.requested_load_ml, saved.load_source)


def _load_source(host: Host, settings: VirtualSettings) -> LoadSource:
    if settings.lesion_load:
        return "stated"
    if load_mm3(host, settings) > host.own.load_mm3 + 1:
        return "floor"
    if settings.lesion_mask:
        return "lesion mask"
    return "estimated"


def _write_case(source: Source, writer: CaseWriter, case: _Case, patient: VirtualPatient) -> None:
    host, scan, condition = source.host, patient.scan, case.condition
    if not writer.keep(condition):
        writer.case(condition, scan)
    lesions = {name: _measured(host, patient.labels[name]) for name in distinct_grids(scan)}
    tables = {name: [_row(lesion) for lesion in each] for name, each in lesions.items()}
    write_labels(writer, condition, patient, tables, patient.unjudged)
    truth = VirtualTruth(
        generator_version=GENERATOR_VERSION,
        seed=case.seed,
        inputs=dict(source.hashes),
        maps=case.plan.maps,
        own_load_ml=round(host.own.load_mm3 / 1000, 2),
        requested_load_ml=case.requested_load_ml,
        load_source=case.load_source,
        contrast_gains=case.plan.look.gains,
        grids={name: grid_ending(scan, name) for name in scan.images},
        lesions={condition + grid_ending(scan, name): each for name, each in lesions.items()},
        plan=virtual.to_record(case.plan),
    )
    writer.truth_record(condition, "dseg", truth)
    load_ml = sum(each.volume_mm3 for each in truth.lesions[condition]) / 1000
    if load_ml < SHORT * case.requested_load_ml:
        writer.notes.append(
            f"{condition}: its lesions fill {load_ml:.1f} ml, and not the "
            f"{case.requested_load_ml:.1f} ml that were asked for; the library has no more that "
            "fit."
        )


def _measured(host: Host, labels: Image) -> list[VirtualLesion]:
    """Each labelled lesion's volume, centre and location."""
    voxels = voxels_of(labels.grid.shape, np.flatnonzero(labels.data.T))
    numbers = labels.data[tuple(voxels)]
    points_mm = labels.grid.to_world(voxels.T)
    codes = Image(host.locations, host.grid).at(points_mm)
    lesions = []
    for index in range(1, numbers.max(initial=0) + 1):
        members = np.flatnonzero(numbers == index)
        lesion = VirtualLesion(
            index=index,
            volume_mm3=round(len(members) * labels.grid.voxel_mm3, 3),
            centre_mm=points_mm[members].mean(axis=0).round(2).tolist(),
            location=location_of(codes[members]),
        )
        lesions.append(lesion)
    return lesions


def _row(lesion: VirtualLesion) -> Row:
    x_mm, y_mm, z_mm = lesion.centre_mm
    return {
        "index": lesion.index,
        "name": f"lesion{lesion.index}",
        "volume_mm3": lesion.volume_mm3,
        "location": lesion.location,
        "x_mm": x_mm,
        "y_mm": y_mm,
        "z_mm": z_mm,
    }


def _picture(host: Host, patient: VirtualPatient) -> Picture:
    zone = patient.unjudged[host.scan.truth_channel]
    outlines = [Outline(patient.label_map, BLUE), Outline(zone, GREEN)]
    caption = (
        "The first virtual patient. Blue outlines its lesions. Green outlines the unjudged "
        "zone, which should hold the scan's own lesions and little else."
    )
    return levels(patient.scan.primary, host.anatomy.brain, outlines, caption=caption)


MAKER = Maker(prepare=prepare, other_inputs=other_inputs)
