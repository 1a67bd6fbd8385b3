"""Writing one scan's corrupted cases, and the truth that each is scored against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.corruptions import CorruptionPlan, move_labels, move_mask
from bidsgate.experiments.robustness.design import dealt
from bidsgate.experiments.robustness.options import INJECTED, RobustnessSettings
from bidsgate.experiments.robustness.records import UNCORRUPTED, RobustnessTruth, Truth
from bidsgate.experiments.robustness.strips import Strips
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.pictures import find_brain
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.parallel import prefetch
from bidsgate.results.acquisition import Rigid
from bidsgate.results.cases import CLEAN
from bidsgate.settings.channels import DIFFUSION, WITH_ANATOMY
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms.signal import zero_of


@dataclass(frozen=True)
class _Start:
    """The scan to corrupt, and its truth on the grid of one of its images."""

    scan: Scan
    modality: str
    mask: Image | None = None
    labels: Image | None = None
    unjudged: Image | None = None


def prepare(source: Source, settings: RobustnessSettings, writer: CaseWriter) -> None:
    for name in source.unaligned.images:
        zero_of(source.unaligned, name)
    if settings.robustness_truth is None and not _suits_added_lesions(source):
        settings = replace(settings, robustness_truth="consistency")
    start = _start(source, settings)
    scan, modality, injected = start.scan, start.modality, settings.truth in INJECTED
    writer.twin(source.scan)
    if injected and not writer.keep(UNCORRUPTED):
        writer.case(UNCORRUPTED, scan)
    _write_truth(writer, UNCORRUPTED, start.mask, start.labels)
    _write_truth(writer, "unjudged", start.unjudged, None)

    def exists(condition: str) -> bool:
        base = writer.layout.case_base(source.files.name.base, condition, None)
        return writer.earlier(base) is not None

    # One stream for all of a corruption's severities: a curve then follows one artefact as it
    # grows, and a subset of cases is the same bytes as in the whole suite.
    plans = {
        f"{name}{severity}": corruptions.draw(scan, source.rng("robustness", name), name, severity)
        for name, severity in dealt(settings, source.files.rank, exists)
    }

    def corrupt(plan: CorruptionPlan) -> tuple[Scan, Image | None, Image | None]:
        mask, labels = (start.mask, start.labels) if plan.spatial else (None, None)
        moved = mask and move_mask(mask, plan), labels and move_labels(labels, plan)
        return corruptions.apply(scan, plan), *moved

    brain = find_brain(scan.images[modality], modality)
    strips = Strips(scan.images[modality], modality, brain, start.mask)
    spared = defaultdict(list)
    unchanged = []
    made = prefetch(corrupt, plans.values(), scan.primary.grid.size)
    for (condition, plan), (corrupted, mask, labels) in zip(plans.items(), made, strict=True):
        if not writer.keep(condition):
            move = partial(move_labels, plan=plan) if plan.moves else None
            writer.case(condition, corrupted, move=move)
        _write_truth(writer, condition, mask, labels)
        strips.add(plan, corrupted.images[modality], mask or start.mask)
        reasons = corruptions.spared(scan, plan)
        for name, reason in reasons.items():
            spared[name, reason].append(condition)
        if modality in reasons and (plan.spatial or len(reasons) == len(scan.images)):
            unchanged.append(condition)
    writer.pictures.extend(strips.pictures())
    writer.notes.extend(
        f"{', '.join(conditions)}: the {name} is unchanged, since {reason}."
        for (name, reason), conditions in spared.items()
    )
    record = RobustnessTruth(
        truth=cast(Truth, settings.truth),
        grid=modality,
        uncorrupted=UNCORRUPTED if injected else CLEAN,
        plans=plans,
        unchanged=unchanged,
        in_view=[name for name, plan in plans.items() if _stays_in_view(brain, scan, plan)],
        labelled=start.labels is not None,
    )
    writer.truth_record("robustness", "truth", record)


def _suits_added_lesions(source: Source) -> bool:
    """They need anatomy, and are no test of a tool that looks for strokes in diffusion images."""
    reads_diffusion = bool(set(source.files.inputs.main) & set(DIFFUSION))
    return source.unaligned.anatomy_channel in WITH_ANATOMY and not reads_diffusion


def _write_truth(writer: CaseWriter, desc: str, mask: Image | None, labels: Image | None) -> None:
    if mask:
        writer.truth_image(desc, "mask", mask)
    if labels:
        writer.truth_image(desc, "dseg", labels)


def _stays_in_view(brain: Image, scan: Scan, plan: CorruptionPlan) -> bool:
    if not isinstance(plan.spatial, Rigid) or not brain.data.any():
        return False
    points_mm = brain.grid.moved(np.array(plan.spatial.matrix)).to_world(
        np.argwhere(brain.data)[::7]
    )
    return all(image.grid.contains(points_mm).mean() > 0.999 for image in scan.images.values())


def _start(source: Source, settings: RobustnessSettings) -> _Start:
    scan, modality = source.scan, source.scan.truth_channel
    if settings.truth == "consistency":
        return _Start(scan, modality)
    if settings.truth == "lesions":
        from bidsgate.injection.cases import inject_default

        injected = inject_default(source)
        return _Start(injected.scan, modality, scan.primary.with_data(injected.label_map.data != 0))
    if settings.truth == "virtual":
        from bidsgate.injection.virtual import virtual_patient

        patient = virtual_patient(source, settings)
        mask = scan.primary.with_data(patient.labels[modality].data != 0)
        return _Start(patient.scan, modality, mask, unjudged=patient.unjudged[modality])

    reference = source.segmentation("reference", settings.reference_label)
    assert reference
    mask, labels = reference.marked, reference.labels
    if own := next((m for m, image in scan.images.items() if image.grid is mask.grid), None):
        modality = own
    else:
        mask = scan.primary.with_data(resample(mask, scan.primary.grid).data >= 0.5)
        labels = scan.primary.with_data(resample_like(labels, scan.primary.grid).data)
    if not mask.data.any():
        raise DataError(
            f"{source.inputs['reference']}: marks nothing within the {modality}, so Dice has no "
            "meaning; check --reference-label and its space, or give --robustness-truth lesions"
        )
    plain = reference.content == "probabilities" or reference.present in ([1], [255])
    return _Start(scan, modality, mask, None if plain else labels)


def _other_inputs(settings: RobustnessSettings, files: ScanFiles) -> Mapping[str, Path]:
    if settings.truth != "virtual":
        return {}
    from bidsgate.injection.virtual import other_inputs

    return other_inputs(settings, files)


MAKER = Maker(prepare=prepare, other_inputs=_other_inputs)
