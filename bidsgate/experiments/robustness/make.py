"""Writing one scan's corrupted cases, and the truth that each is scored against."""

from __future__ import annotations

from collections import defaultdict
from typing import cast

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.options import RobustnessSettings
from bidsgate.experiments.robustness.plans import CorruptionPlan
from bidsgate.experiments.robustness.records import RobustnessTruth, Truth
from bidsgate.experiments.robustness.strips import Strips
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.resample import resample
from bidsgate.parallel import prefetch
from bidsgate.results.cases import CLEAN
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms.signal import require_magnitude

UNCORRUPTED = "uncorrupted"


def prepare(source: Source, settings: RobustnessSettings, writer: CaseWriter) -> None:
    for modality, image in source.unaligned.images.items():
        require_magnitude(modality, image)
    scan, modality, truth = _truth(source, settings)
    writer.twin(source.scan)
    if settings.robustness_truth == "lesions":
        writer.case(UNCORRUPTED, scan)
    if truth is not None:
        writer.truth_image(UNCORRUPTED, "mask", truth)

    # One stream for all of a corruption's severities: a curve then follows one artefact as it
    # grows, and a subset of cases is the same bytes as in the whole suite.
    plans = {
        f"{name}{severity}": corruptions.draw(scan, source.rng("robustness", name), name, severity)
        for name in settings.corruptions
        for severity in settings.severities
    }

    def corrupt(plan: CorruptionPlan) -> tuple[Scan, Image | None]:
        moved = corruptions.move_mask(truth, plan) if truth and plan.spatial else None
        return corruptions.apply(scan, plan), moved

    strips = Strips(scan.images[modality], modality, truth)
    spared = defaultdict(list)
    made = prefetch(corrupt, plans.values(), scan.primary.grid.size)
    for (condition, plan), (corrupted, moved) in zip(plans.items(), made, strict=True):
        writer.case(condition, corrupted)
        if moved:
            writer.truth_image(condition, "mask", moved)
        strips.add(plan, corrupted.images[modality], moved or truth)
        for name in corruptions.spared(scan, plan):
            spared[name].append(condition)
    writer.pictures.extend(strips.pictures())
    writer.notes.extend(
        f"{', '.join(conditions)}: the {name} is unchanged, since its voxels are that coarse."
        for name, conditions in spared.items()
    )
    record = RobustnessTruth(
        truth=cast(Truth, settings.robustness_truth),
        grid=modality,
        uncorrupted=UNCORRUPTED if settings.robustness_truth == "lesions" else CLEAN,
        plans=plans,
        unchanged=spared[modality],
    )
    writer.truth_record("robustness", "truth", record)


def _truth(source: Source, settings: RobustnessSettings) -> tuple[Scan, str, Image | None]:
    """The scan to corrupt, and its true mask with the modality whose grid that is on."""
    scan = source.scan
    if settings.robustness_truth == "consistency":
        return scan, scan.primary_modality, None
    if settings.robustness_truth == "lesions":
        from bidsgate.injection.cases import inject_default

        injected = inject_default(source)
        mask = scan.primary.with_data(injected.label_map.data != 0)
        return injected.scan, scan.primary_modality, mask

    reference = source.labels("reference") if settings.reference_label else source.mask("reference")
    assert reference
    if settings.reference_label:
        reference = reference.with_data(np.isin(reference.data, settings.reference_label))
    modality = next((m for m, image in scan.images.items() if image.grid is reference.grid), None)
    if modality is None:
        modality = scan.primary_modality
        share = resample(reference, scan.primary.grid).data
        reference = scan.primary.with_data(share >= 0.5)
    if not reference.data.any():
        raise DataError(
            f"{source.inputs['reference']}: marks nothing within the {modality}, so Dice has no "
            "meaning; check --reference-label and its space, or give --robustness-truth lesions"
        )
    return scan, modality, reference


MAKER = Maker(prepare=prepare)
