"""A scan's virtual patients, with their truth and their unjudged zone."""

from __future__ import annotations

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.virtual.options import GENERATOR_VERSION, VirtualSettings
from bidsgate.experiments.virtual.records import TISSUES, LoadSource, VirtualLesion, VirtualTruth
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import BLUE, GREEN, Outline, levels
from bidsgate.injection import virtual
from bidsgate.results.injection import Location
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual import Host, VirtualPatient
from bidsgate.transforms.virtual.host import PLACES
from bidsgate.transforms.virtual.placement import SHORT

_COLUMNS = ("index", "name", "volume_mm3", "location", "x_mm", "y_mm", "z_mm")


def prepare(source: Source, settings: VirtualSettings, writer: CaseWriter) -> None:
    """Write each virtual patient, and the map of tissues by which false marks are sorted."""
    host = virtual.survey(source)
    if "FLAIR" not in host.scan.images and not settings.lesion_mask:
        writer.notes.append(
            "Without a FLAIR, over half of the scan's own lesions may lie outside the unjudged "
            "zone, where marks on them count as false. If it has lesions, give --lesion-mask."
        )
    writer.truth_image("tissues", "dseg", Image(host.tissues, host.anatomy.grid))
    rows = [{"index": index, "name": name} for index, name in enumerate(TISSUES)]
    writer.truth_table("tissues", "dseg", _COLUMNS[:2], rows)
    for number in range(1, settings.virtual_cases + 1):
        patient = virtual.virtual_patient(source, settings, number, host)
        _write_case(source, settings, writer, host, patient, f"virtual{number}")
        if number == 1:
            modality = host.scan.truth_channel
            outlines = [
                Outline(patient.labels[modality], BLUE),
                Outline(patient.unjudged[modality], GREEN),
            ]
            caption = (
                "The first virtual patient. Blue outlines its lesions. Green outlines the unjudged "
                "zone, which should hold the scan's own lesions and little else."
            )
            picture = levels(patient.scan.primary, host.anatomy.brain, outlines, caption=caption)
            writer.pictures.append(picture)


def _write_case(
    source: Source,
    settings: VirtualSettings,
    writer: CaseWriter,
    host: Host,
    patient: VirtualPatient,
    condition: str,
) -> None:
    if not writer.keep(condition):
        writer.case(condition, patient.scan)
    grids: dict[str, str] = {}
    lesions = {}
    for first, modalities in distinct_grids(host.scan).items():
        ending = "" if first == host.scan.truth_channel else f"On{first}"
        grids |= dict.fromkeys(modalities, ending)
        desc = condition + ending
        lesions[desc] = _measured(host, patient.labels[first])
        rows = [
            dict(
                each,
                name=f"lesion{each.index}",
                **dict(zip(_COLUMNS[4:], each.centre_mm, strict=True)),
            )
            for each in lesions[desc]
        ]
        writer.truth_image(desc, "dseg", patient.labels[first])
        writer.truth_table(desc, "dseg", _COLUMNS, rows)
        writer.truth_image(f"{condition}Unjudged{ending}", "mask", patient.unjudged[first])
    asked_mm3 = virtual.load_mm3(host, settings)
    truth = VirtualTruth(
        generator_version=GENERATOR_VERSION,
        seed=source.seed,
        maps=patient.maps,
        own_load_ml=round(host.own.load_mm3 / 1000, 2),
        requested_load_ml=round(asked_mm3 / 1000, 2),
        load_source=_load_source(host, settings),
        contrast_gains=patient.gains,
        grids=grids,
        lesions=lesions,
    )
    writer.truth_record(condition, "dseg", truth)
    if (got_mm3 := sum(each.volume_mm3 for each in lesions[condition])) < SHORT * asked_mm3:
        writer.notes.append(
            f"{condition}: its lesions fill {got_mm3 / 1000:.1f} ml, and not the "
            f"{asked_mm3 / 1000:.1f} ml that were asked for; the library has no more that fit."
        )


def _load_source(host: Host, settings: VirtualSettings) -> LoadSource:
    if settings.lesion_load:
        return "stated"
    if virtual.load_mm3(host, settings) > host.own.load_mm3 + 1:
        return "floor"
    return "lesion mask" if settings.lesion_mask else "estimated"


def _measured(host: Host, labels: Image) -> list[VirtualLesion]:
    indices = np.flatnonzero(labels.data.T)
    voxels = np.unravel_index(indices, labels.grid.shape, order="F")
    lesion, points_mm = labels.data[voxels], labels.grid.to_world(np.transpose(voxels))
    places = Image(host.places, host.anatomy.grid).at(points_mm)
    sizes = np.bincount(lesion)
    centres_mm = np.array([np.bincount(lesion, axis) for axis in points_mm.T]).T
    within = {name: np.bincount(lesion, places == code) for code, name in enumerate(PLACES)}

    def location(index: int) -> Location:
        if 2 * within["infratentorial"][index] > sizes[index]:
            return "infratentorial"
        if within["periventricular"][index]:
            return "periventricular"
        return "juxtacortical" if within["juxtacortical"][index] else "deep"

    return [
        VirtualLesion(
            index=index,
            volume_mm3=round(sizes[index] * labels.grid.voxel_mm3, 3),
            centre_mm=(centres_mm[index] / sizes[index]).round(2).tolist(),
            location=location(index),
        )
        for index in range(1, len(sizes))
    ]


MAKER = Maker(prepare=prepare, other_inputs=virtual.other_inputs)
