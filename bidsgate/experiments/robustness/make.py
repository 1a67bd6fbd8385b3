"""Writing one scan's corrupted cases, and the truth that each is scored against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.corruptions import CorruptionPlan, move_labels, move_mask
from bidsgate.experiments.robustness.design import condition_of, dealt
from bidsgate.experiments.robustness.options import INJECTED, RobustnessSettings
from bidsgate.experiments.robustness.records import UNCORRUPTED, RobustnessTruth
from bidsgate.experiments.robustness.search import SEARCH
from bidsgate.experiments.robustness.start import Start, corrupted_scan, start_of, write_case
from bidsgate.experiments.robustness.strips import Strips
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.pictures import find_brain
from bidsgate.parallel import prefetch
from bidsgate.results.acquisition import Rigid
from bidsgate.results.cases import CLEAN
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms.signal import zero_of


def prepare(source: Source, settings: RobustnessSettings, writer: CaseWriter) -> None:
    for name in source.unaligned.images:
        zero_of(source.unaligned, name)
    start = start_of(source, settings)
    scan, modality, injected = start.scan, start.modality, start.truth in INJECTED
    writer.twin(source.scan)
    if injected and not writer.keep(UNCORRUPTED):
        writer.case(UNCORRUPTED, scan)
    _write_truth(writer, UNCORRUPTED, start.mask, start.labels)
    _write_truth(writer, "unjudged", start.unjudged, None)
    if start.why_not_virtual:
        writer.notes.append(f"No virtual patient was made: {start.why_not_virtual}.")

    def was_asked_for(condition: str) -> bool:
        base = writer.layout.case_base(source.files.name.base, condition, None)
        return base not in writer.spare and writer.earlier(base) is not None

    plans = _draw(source, scan, dealt(settings, source.files.rank, was_asked_for))

    def corrupt(plan: CorruptionPlan) -> tuple[Scan, Image | None, Image | None]:
        mask, labels = (start.mask, start.labels) if plan.spatial else (None, None)
        moved = mask and move_mask(mask, plan), labels and move_labels(labels, plan)
        return corrupted_scan(scan, plan), *moved

    brain = find_brain(scan.images[modality], modality)
    strips = Strips(scan.images[modality], modality, brain, start.mask)
    spared = defaultdict(list)
    made = prefetch(corrupt, plans.values(), scan.primary.grid.size)
    for (condition, plan), (corrupted, mask, labels) in zip(plans.items(), made, strict=True):
        if not writer.keep(condition):
            write_case(writer, condition, corrupted, plan)
        _write_truth(writer, condition, mask, labels)
        strips.add(plan, corrupted.images[modality], mask or start.mask)
        for name, reason in corruptions.spared(scan, plan).items():
            spared[name, reason].append(condition)
    writer.pictures.extend(strips.pictures())
    writer.notes.extend(
        f"{', '.join(conditions)}: the {name} is unchanged, since {reason}."
        for (name, reason), conditions in spared.items()
    )
    if settings.searched_cases:
        plans = _draw(source, scan, product(settings.corruptions, settings.severities))
    record = RobustnessTruth(
        truth=start.truth,
        grid=modality,
        uncorrupted=UNCORRUPTED if injected else CLEAN,
        plans=plans,
        unchanged=[name for name, plan in plans.items() if _changes_nothing(start, plan)],
        in_view=[name for name, plan in plans.items() if _stays_in_view(brain, scan, plan)],
        labelled=start.labels is not None,
        why_not_virtual=start.why_not_virtual,
    )
    writer.truth_record("robustness", "truth", record)


def _draw(
    source: Source, scan: Scan, cases: Iterable[tuple[str, int]]
) -> dict[str, CorruptionPlan]:
    """One stream serves all of a corruption's severities.

    A curve then follows one artefact as it grows, and a subset of cases is the same bytes as in
    the whole suite.
    """
    return {
        condition_of(name, severity): corruptions.draw(
            scan, source.rng("robustness", name), name, severity
        )
        for name, severity in cases
    }


def _changes_nothing(start: Start, plan: CorruptionPlan) -> bool:
    spared = corruptions.spared(start.scan, plan)
    if plan.spatial:
        return start.modality in spared
    return len(spared) == len(start.scan.images)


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


def _other_inputs(settings: RobustnessSettings, files: ScanFiles) -> Mapping[str, Path]:
    if settings.truth != "virtual":
        return {}
    from bidsgate.injection.virtual import other_inputs

    return other_inputs(settings, files)


MAKER = Maker(prepare=prepare, other_inputs=_other_inputs, search=SEARCH)
