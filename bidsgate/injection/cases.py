"""Making cases with injected lesions, for `lesions` and for the experiments that build on it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.errors import DataError, MissingInputError
from bidsgate.imaging import Scan
from bidsgate.imaging.pictures import GREEN, Outline, Panel, levels, strip
from bidsgate.parallel import together
from bidsgate.results.base import Picture
from bidsgate.results.injection import LOCATIONS, InjectedLesion, LesionPlan, LesionTruth
from bidsgate.settings.channels import CHANNELS
from bidsgate.settings.lesions import GENERATOR_VERSION, LibrarySettings, ShapeSettings
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.patterns import Pattern
from bidsgate.storage.records import read_record
from bidsgate.storage.segmentations import read_segmentation
from bidsgate.transforms import lesions
from bidsgate.transforms.lesions import Injected, PlacementMap
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.lesions.shapes import Library, ShapeSource, irregular

CONDITION = "lesions"

_LIBRARY = "lesion_library:"
_PICTURED = 12  # lesions of one case, at most
_COLUMNS = (
    *("index", "name", "x_mm", "y_mm", "z_mm", "nominal_volume_mm3", "label_volume_mm3", "voxels"),
    *("long_semi_axis_mm", "middle_semi_axis_mm", "short_semi_axis_mm", "location", "height"),
    *("depth_mm", "contrast", "peak_contrast", "mean_contrast"),
)


def other_inputs(
    settings: ShapeSettings, files: ScanFiles, conditions: Sequence[str] = (CONDITION,)
) -> Mapping[str, Path]:
    """The saved plans, or the library's masks."""
    if settings.replay:
        return {f"replay:{each}": saved_truth(settings.replay, files, each) for each in conditions}
    return library_inputs(settings)


def library_inputs(settings: LibrarySettings) -> Mapping[str, Path]:
    """The masks of `--lesion-library`, for `Maker.other_inputs`."""
    pattern = settings.lesion_library
    masks = Pattern(pattern, "lesion_library").all_files() if pattern else []
    return {f"{_LIBRARY}{number}": path for number, path in enumerate(masks, 1)}


def library_files(source: Source) -> tuple[tuple[str, Path], ...]:
    """Each of `library_inputs` after its SHA-256, in an order that no renaming changes."""
    masks = ((source.hashes[key], path) for key, path in source.inputs.items() if _LIBRARY in key)
    return tuple(sorted(masks))


def saved_truth(replay: Path, files: ScanFiles, condition: str) -> Path:
    """Where an earlier output has a case's plan."""
    path = Layout.existing(replay).truth_file(files.name, f"desc-{condition}_dseg.json")
    if not path.is_file():
        raise MissingInputError(
            f"--replay: {path} does not exist; name the output folder of a run that made "
            f"“{condition}” from {files.name.base}"
        )
    return path


def replay(source: Source, writer: CaseWriter, conditions: Sequence[str]) -> None:
    """Write the cases of an earlier run again, whatever this release would draw or estimate."""
    write_twin(source, writer, None)
    for condition in conditions:
        path = source.inputs[f"replay:{condition}"]
        saved = read_record(path, LesionTruth)
        if saved.generator_version > GENERATOR_VERSION:
            raise DataError(f"{path}: is from a later generator; upgrade bidsgate to replay it")
        for modality in source.files.paths.keys() | (saved.inputs.keys() & CHANNELS.keys()):
            if saved.inputs.get(modality) != source.hashes.get(modality):
                raise DataError(
                    f"{path}: was planned with another {modality} than this scan has; replay it "
                    "on the very files that it was made from"
                )
        try:
            write_case(source, writer, condition, saved.plan, saved)
        except DataError as error:
            raise DataError(f"{path}: {error}") from error
    writer.notes.append(
        "Replayed from saved plans: the settings for drawing lesions were not used."
    )


def realistic_shapes(source: Source) -> ShapeSource:
    """Those of `--lesion-library` if it was given, else irregular ones."""
    return _library(masks) if (masks := library_files(source)) else irregular


@lru_cache(maxsize=1)  # keyed on the files' hashes, and read once for all scans
def _library(masks: tuple[tuple[str, Path], ...]) -> Library:
    return Library(read_segmentation(path, option="lesion_library").marked for _, path in masks)


def inject_default(source: Source, count: int = 12) -> Injected:
    """The scan with default lesions, in memory: those of `lesions` with default settings."""
    plan = lesions.draw(build_placement_map(source), lesions.standard(count), source.rng(CONDITION))
    require_room(plan)
    return lesions.apply(source.scan, plan)


def build_placement_map(source: Source) -> PlacementMap:
    """Where lesions may lie, given the source's `--lesion-mask` and `--place-in`."""
    return lesions.build_placement_map(
        source.scan, source.anatomy, source.mask("lesion_mask"), source.mask("place_in")
    )


def require_room(plan: LesionPlan) -> None:
    if not plan.lesions:
        raise DataError(
            "no lesion fits in the free white matter that its T1w and FLAIR show; check --mask, "
            "--wm-mask, --lesion-mask and --place-in, or give --wm-mask or --dseg"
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
    labels: dict[str, str] = {}
    rows = [_row(lesion, scan.truth_channel) for lesion in injected.lesions]
    for first, modalities in distinct_grids(scan).items():
        primary = first == scan.truth_channel
        desc = condition if primary else f"{condition}On{first}"
        labels |= dict.fromkeys(modalities, desc)
        writer.truth_image(desc, "dseg", injected.labels[first])
        writer.truth_table(desc, "dseg", _COLUMNS if primary else _COLUMNS[:2], rows)
    truth = LesionTruth(
        generator_version=saved.generator_version if saved else GENERATOR_VERSION,
        seed=(saved or source).seed,
        requested=plan.requested,
        brain_volume_ml=round(source.anatomy.brain_volume_ml, 1),
        inputs=dict(source.hashes),
        offsets=(saved or source).offsets,
        labels=labels,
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


def _row(lesion: InjectedLesion, modality: str) -> dict[str, object]:
    values = dict(lesion) | {
        "name": f"lesion{lesion.index}",
        "contrast": lesion.contrasts[modality],
    }
    values |= zip(_COLUMNS[2:5], lesion.centre_mm, strict=True)
    return values | dict(
        zip(_COLUMNS[8:11], np.round(lesion.semi_axes_mm, 2).tolist(), strict=True)
    )


def _notes(condition: str, truth: LesionTruth) -> list[str]:
    notes = []
    if len(truth.lesions) < truth.requested:
        notes.append(
            f"{condition}: only {len(truth.lesions)} of {truth.requested} lesions fit in the free "
            "white matter; large ones are the first to find no room."
        )
    found = {lesion.location for lesion in truth.lesions}
    if None in found:
        notes.append(f"{condition}: locations are unknown; give --dseg to have them.")
    elif len(truth.lesions) >= len(LOCATIONS) and (
        absent := [n for n in LOCATIONS if n not in found]
    ):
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
