"""Making cases with injected lesions, for `lesions` and for the experiments that build on it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.imaging import Scan
from bidsgate.imaging.pictures import GREEN, Outline, Panel, levels, strip
from bidsgate.injection import library, replay
from bidsgate.injection.truth import Row, grid_ending, write_labels
from bidsgate.parallel import together
from bidsgate.results.base import Picture
from bidsgate.results.cases import Case
from bidsgate.results.injection import LOCATIONS, InjectedLesion, LesionPlan, LesionTruth
from bidsgate.settings.lesions import GENERATOR_VERSION, ShapeSettings
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms import lesions
from bidsgate.transforms.lesions import Injected, PlacementMap

CONDITION = "lesions"

_MOST_SATURATED = 0.05  # of the lesions' volume
_PICTURED = 12  # lesions of one case, at most


def other_inputs(settings: ShapeSettings, files: ScanFiles) -> Mapping[str, Path]:
    """The saved plan, or the library's masks."""
    if settings.replay:
        return replay.inputs(settings.replay, files, [CONDITION])
    return library.inputs(settings)


def replay_cases(source: Source, writer: CaseWriter) -> None:
    """Write the cases of an earlier run again, whatever this release would draw or estimate."""
    write_twin(source, writer, None)
    for condition, path in replay.saved_files(source).items():
        saved = replay.read_truth(source, path, LesionTruth, GENERATOR_VERSION)
        try:
            write_case(source, writer, condition, saved.plan, saved)
            require_stated_contrasts(source, writer.cases[-1], saved.plan, "the plan's contrasts")
        except DataError as error:
            raise DataError(f"{path}: {error}") from error
    writer.notes.append(replay.NOTE)


def inject_default(source: Source, count: int = 12) -> Injected:
    """The scan with default lesions, in memory: those of `lesions` with default settings."""
    plan = lesions.draw(build_placement_map(source), lesions.standard(count), source.rng(CONDITION))
    require_room(plan)
    return lesions.apply(source.scan, plan)


def build_placement_map(source: Source) -> PlacementMap:
    """Where lesions may lie, given the source's `--lesion-mask` and `--place-in`."""
    return lesions.build_placement_map(source.host, source.mask("place_in"))


def require_room(plan: LesionPlan) -> None:
    if not plan.lesions:
        raise DataError(
            "no lesion fits in the free white matter that its T1w and FLAIR show; check --mask, "
            "--wm-mask, --lesion-mask and --place-in, or give --wm-mask or --dseg"
        )


def require_stated_contrasts(source: Source, case: Case, plan: LesionPlan, option: str) -> None:
    """Refuse a scan whose data type makes the lesions fainter than `option` states."""
    name = source.scan.truth_channel
    saturated_mm3 = case.saturated_voxels.get(name, 0) * source.scan.primary.grid.voxel_mm3
    if saturated_mm3 > _MOST_SATURATED * sum(each.nominal_volume_mm3 for each in plan.lesions):
        raise DataError(
            f"{source.files.paths[name]}: its data type has no room for the brightest lesions; "
            f"lower {option}, or save the scan in a wider type"
        )


def write_twin(source: Source, writer: CaseWriter, placement_map: PlacementMap | None) -> None:
    """What all of a scan's cases share: the twin, the brain mask, and where lesions could lie."""
    brain = source.anatomy.brain
    writer.twin(source.scan)
    writer.truth_image("brain", "mask", brain)
    if placement_map is not None:
        allowed = placement_map.allowed
        caption = (
            f"Where lesions could be placed ({np.count_nonzero(allowed.data) / 1000:.0f} ml). The "
            "outline should hold white matter only, and leave out the scan's own lesions."
        )
        outlines = [Outline(allowed, GREEN)]
        writer.notes.extend(placement_map.notes)
        writer.pictures.append(levels(source.scan.primary, brain, outlines, caption=caption))


def write_case(
    source: Source,
    writer: CaseWriter,
    condition: str,
    plan: LesionPlan,
    saved: LesionTruth | None = None,
) -> None:
    """Render a plan, and write the case with its label maps, table, sidecar and pictures.

    With the truth that the plan was `saved` in, the images are aligned as they were then.
    """
    require_room(plan)
    scan = source.scan if saved is None else _aligned_as(saved, source.unaligned)
    injected = lesions.apply(scan, plan)
    _, picture = together(
        lambda: writer.keep(condition) or writer.case(condition, injected.scan),
        lambda: _before_and_after(source, scan, injected, condition),
    )
    rows = [_row(lesion, scan.truth_channel) for lesion in injected.lesions]
    names_only = [{"index": row["index"], "name": row["name"]} for row in rows]
    tables = dict.fromkeys(scan.images, names_only) | {scan.truth_channel: rows}
    write_labels(writer, condition, injected, tables)
    truth = LesionTruth(
        generator_version=saved.generator_version if saved else GENERATOR_VERSION,
        seed=(saved or source).seed,
        requested=plan.requested,
        brain_volume_ml=round(source.anatomy.brain_volume_ml, 1),
        inputs=dict(source.hashes),
        offsets=(saved or source).offsets,
        labels={name: condition + grid_ending(scan, name) for name in scan.images},
        lesions=injected.lesions,
        plan=plan,
    )
    writer.truth_record(condition, "dseg", truth)
    writer.notes.extend(_notes(condition, truth))
    writer.pictures.append(picture)


def _aligned_as(saved: LesionTruth, scan: Scan) -> Scan:
    matrices = {modality: np.array(offset.matrix) for modality, offset in saved.offsets.items()}
    if any(m.shape != (4, 4) or abs(np.linalg.det(m) - 1) > 0.01 for m in matrices.values()):
        raise DataError("an offset is not a rigid 4×4 transform; give the file as it was written")
    return scan.map(lambda name, image: image.moved(matrices[name]) if name in matrices else image)


def _row(lesion: InjectedLesion, channel: str) -> Row:
    """A lesion's line in the table, with its contrasts in one channel."""
    x_mm, y_mm, z_mm = lesion.centre_mm
    long_mm, middle_mm, short_mm = np.round(lesion.semi_axes_mm, 2).tolist()
    return {
        "index": lesion.index,
        "name": f"lesion{lesion.index}",
        "x_mm": x_mm,
        "y_mm": y_mm,
        "z_mm": z_mm,
        "nominal_volume_mm3": lesion.nominal_volume_mm3,
        "label_volume_mm3": lesion.label_volume_mm3,
        "voxels": lesion.voxels,
        "long_semi_axis_mm": long_mm,
        "middle_semi_axis_mm": middle_mm,
        "short_semi_axis_mm": short_mm,
        "location": lesion.location,
        "height": lesion.height,
        "depth_mm": lesion.depth_mm,
        "contrast": lesion.contrasts[channel],
        "peak_contrast": lesion.peak_contrast,
        "mean_contrast": lesion.mean_contrast,
    }


def _notes(condition: str, truth: LesionTruth) -> list[str]:
    notes = []
    if len(truth.lesions) < truth.requested:
        notes.append(
            f"{condition}: only {len(truth.lesions)} of {truth.requested} lesions fit in the free "
            "white matter; large ones are the first to find no room."
        )
    found = {lesion.location for lesion in truth.lesions}
    absent = [location for location in LOCATIONS if location not in found]
    if None in found:
        notes.append(f"{condition}: locations are unknown; give --dseg to have them.")
    elif len(truth.lesions) >= len(LOCATIONS) and absent:
        notes.append(f"{condition}: there was no room for a lesion that is {' or '.join(absent)}.")
    return notes


def _before_and_after(source: Source, scan: Scan, injected: Injected, condition: str) -> Picture:
    shown = injected.lesions[:: math.ceil(len(injected.lesions) / _PICTURED)]
    outline = [Outline(injected.label_map)]
    panels = []
    for lesion in shown:
        label = f"{lesion.index}: {lesion.nominal_volume_mm3:.0f} mm3"
        panels += [
            Panel(scan.primary, label, outline, at_mm=lesion.centre_mm),
            Panel(injected.scan.primary, lesion.location or "", at_mm=lesion.centre_mm),
        ]
    which = f"{len(shown)} of the {len(injected.lesions)} lesions"
    caption = (
        f"{which} in the case “{condition}”, on the {scan.truth_channel}: before, with the "
        "label outlined, and after."
    )
    return strip(panels, source.anatomy.brain, width_mm=40, columns=4, caption=caption)
