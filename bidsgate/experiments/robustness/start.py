"""The scan that is corrupted, with its truth; and one corrupted case of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.errors import DataError, UnsuitableScanError
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.corruptions import CorruptionPlan, move_labels
from bidsgate.experiments.robustness.options import RobustnessSettings
from bidsgate.experiments.robustness.records import Truth
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.results.redact import without_paths
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.images import highest_storable
from bidsgate.transforms.signal import zero_of

_UNSATURATED_PERCENT = 99.5  # of the head's voxels; a field is steepest at the image's corners


@dataclass(frozen=True)
class Start:
    """The scan to corrupt, and its truth on the grid of one of its images."""

    truth: Truth
    scan: Scan
    modality: str
    mask: Image | None = None
    labels: Image | None = None
    unjudged: Image | None = None
    why_not_virtual: str | None = None


def start_of(source: Source, settings: RobustnessSettings) -> Start:
    """By default, a scan that cannot host a virtual patient is held against the tool itself."""
    scan, modality = source.scan, source.scan.truth_channel
    if settings.truth == "consistency":
        return Start("consistency", scan, modality)
    if settings.truth == "reference":
        return _with_reference(source, settings)
    if settings.truth == "lesions":
        from bidsgate.injection.cases import inject_default

        injected = inject_default(source)
        mask = scan.primary.with_data(injected.label_map.data != 0)
        return Start("lesions", injected.scan, modality, mask)

    from bidsgate.injection.virtual import virtual_patient

    inputs = source.files.inputs
    guessed = [name for name in inputs.main if not inputs.channel(name).is_structural]
    try:
        if guessed and not settings.robustness_truth:
            raise UnsuitableScanError(f"its lesions are no test of a tool for the {guessed[0]}")
        patient = virtual_patient(source, settings)
    except UnsuitableScanError as error:
        if settings.robustness_truth:
            raise
        return Start("consistency", scan, modality, why_not_virtual=without_paths(str(error)))
    mask = scan.primary.with_data(patient.labels[modality].data != 0)
    return Start("virtual", patient.scan, modality, mask, unjudged=patient.unjudged[modality])


def _with_reference(source: Source, settings: RobustnessSettings) -> Start:
    scan, modality = source.scan, source.scan.truth_channel
    reference = source.segmentation("reference", settings.reference_label)
    assert reference
    mask, labels = reference.marked, reference.labels
    drawn_on = [name for name, image in scan.images.items() if image.grid is mask.grid]
    if drawn_on:
        modality = drawn_on[0]
    else:
        mask = scan.primary.with_data(resample(mask, scan.primary.grid).data >= 0.5)
        labels = scan.primary.with_data(resample_like(labels, scan.primary.grid).data)
    if not mask.data.any():
        raise DataError(
            f"{source.inputs['reference']}: marks nothing within the {modality}, so Dice has no "
            "meaning; check --reference-label and its space, or leave out --reference"
        )
    plain = reference.content == "probabilities" or reference.present in ([1], [255])
    return Start("reference", scan, modality, mask, None if plain else labels)


def corrupted_scan(scan: Scan, plan: CorruptionPlan) -> Scan:
    corrupted = corruptions.apply(scan, plan)
    if plan.corruption != "biasField":
        return corrupted
    return corrupted.map(lambda name, image: _within_its_type(scan, name, image))


def _within_its_type(scan: Scan, name: str, biased: Image) -> Image:
    """Turn the gain down, as a scanner does, where a field would saturate an integer image."""
    highest = highest_storable(biased)
    if np.isinf(highest):
        return biased
    before, after = (each.canonical().data[::3, ::3, ::3] for each in (scan.images[name], biased))
    brightest = float(np.percentile(after[before > before.mean()], _UNSATURATED_PERCENT))
    if brightest <= highest:
        return biased
    zero = zero_of(scan, name)
    return biased.with_data((biased.data - zero) * ((highest - zero) / (brightest - zero)) + zero)


def write_case(writer: CaseWriter, condition: str, corrupted: Scan, plan: CorruptionPlan) -> None:
    move = partial(move_labels, plan=plan) if plan.moves else None
    writer.case(condition, corrupted, move=move)
