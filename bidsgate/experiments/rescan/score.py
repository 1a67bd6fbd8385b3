"""Comparing a tool's outputs on the copies of a scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.engine.readers import Output, Reader, by_region, reader_for
from bidsgate.engine.structures import label_volumes_mm3
from bidsgate.errors import DataError
from bidsgate.experiments.rescan import repeatability
from bidsgate.experiments.rescan.flicker import flickering
from bidsgate.experiments.rescan.options import RescanScoring
from bidsgate.experiments.rescan.records import (
    Copy,
    RescanEvidence,
    RescanScore,
    RescanScores,
    RescanTruth,
    StructureRepeatability,
)
from bidsgate.experiments.rescan.repeatability import Marks
from bidsgate.experiments.rescan.saved import read_saved
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import dilate, label
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.results.base import ScanResult
from bidsgate.results.untouched import WHOLE_MASK, UntouchedOutput
from bidsgate.transforms.acquisition import movement_matrix


def score(context: ScoringContext, scoring: RescanScoring) -> RescanScore:
    """Every copy needs a prediction: without one, the scan is a failure and not a smaller test."""
    plans = context.truth_record("rescan", "truth", RescanTruth).plans
    moved = any(plan.movement for plan in plans.values())
    movements = {condition: movement_matrix(plan) for condition, plan in plans.items()}
    reader = by_region(reader_for(context))
    outputs, maps, grid = _read(reader)
    modality = next(iter(outputs.values())).modality
    volumes = {condition: output.volumes_mm3 for condition, output in outputs.items()}
    path = next(iter(outputs.values())).path
    ignores_input = False
    if grid and _never_varies(list(maps.values())):
        if moved:
            raise DataError(
                f"{path}: is the same on every copy, although the head moved; check that the tool "
                "reads its input"
            )
        ignores_input = reader.outlines_nothing(reader.read(reader.first))
    if grid and moved:
        seen = _undone(maps, movements, grid)
        for condition, own in volumes.items():
            whole, kept = (reader.volumes_mm3(each[condition]) for each in (maps, seen))
            volumes[condition] = {key: own[key] * kept[key] / whole[key] for key in kept}
        maps = seen
    if grid:
        corners = [each.grid.corners_mm for each in maps.values() if each.grid.size]
        grid = grid.crop(grid.box_around(np.concatenate(corners or [grid.centre_mm[None]]), 1.0))

    copies = [
        Copy(condition=condition, volume_mm3=reader.total_mm3(own), volumes_mm3=own)
        for condition, own in volumes.items()
    ]
    flickers = []
    # Unless the user joined some labels, several structures make no one mask to count pieces of.
    if grid and (not reader.several_labels or scoring.pred_label):
        marks = [_marks(c, each, grid, moved, scoring.counted_from_mm3) for c, each in maps.items()]
        pairs, unsteady = repeatability.of_masks(marks)
        copies = [
            m.copy(c.volumes_mm3 if reader.of_anatomy else {})
            for m, c in zip(marks, copies, strict=True)
        ]
        if not reader.of_anatomy:
            flickers = flickering(context, modality, grid, marks, unsteady, movements)
    else:
        pairs = []
    if reader.of_anatomy:
        placed = [_placed(each, grid, moved) for each in maps.values()] if grid else []
        overlaps = [reader.dice(first, second) for first, second in combinations(placed, 2)]
        pairs = repeatability.of_structures(copies, overlaps, pairs)

    structures = {
        key: StructureRepeatability(**dict(structure))
        for output in outputs.values()
        for key, structure in output.structures.items()
        if any(key in copy.volumes_mm3 for copy in copies)
    }
    measured = RescanScore(
        by_structure=structures,
        tool_kind=reader.kind,
        protocol=reader.protocol,
        copies=len(copies),
        grid=modality,
        min_mm3=scoring.counted_from_mm3,
        repositioned=moved,
        per_copy=copies,
        per_pair=pairs,
        flickering=flickers,
        ignores_input=ignores_input,
    )
    return repeatability.with_figures(measured)


def summarise(results: Sequence[ScanResult[RescanScore]], scoring: RescanScoring) -> RescanEvidence:
    scores = [result.score for result in results]
    return RescanEvidence(
        **repeatability.pooled_figures(results),
        tool_kind=scores[0].tool_kind,
        protocol=scores[0].protocol,
        copies=min(each.copies for each in scores),
        min_mm3=scoring.counted_from_mm3,
        repositioned=any(each.repositioned for each in scores),
    )


def _never_varies(maps: Sequence[Image]) -> bool:
    """Whether they all mark the very same voxels, and some."""
    first, *others = maps
    return bool(first.data.any()) and all(
        each.grid.matches(first.grid) and np.array_equal(each.data, first.data) for each in others
    )


def _read(reader: Reader) -> tuple[dict[str, Output], dict[str, Image], Grid | None]:
    """The outputs, the first one's grid, and each one's labels on the part of it that they need."""
    outputs, maps, grid = {}, {}, None
    for case in reader.context.record.cases:
        output = reader.read(case)
        if case is reader.first:
            reader.require_plausible(output)
        outputs[case.condition] = Output(output.path, output.structures, None, output.modality)
        if output.labels:
            # Where the header puts it, since that is the world in which the head was moved.
            stored = case.images[output.modality]
            labels = Image(
                output.labels.data, Grid(stored.shape, np.array(stored.affine))
            ).canonical()
            grid = grid or labels.grid
            whole = resample_like(labels, grid)
            part = whole.crop(bounding_box(whole.data))
            maps[case.condition] = part.with_data(part.data.copy(order="F"))
    return outputs, maps, grid


def _undone(
    maps: Mapping[str, Image], movements: Mapping[str, Array], grid: Grid
) -> dict[str, Image]:
    """The labels placed back in the source's world, less what any copy's field of view lacks."""
    undone = {}
    for condition, labels in maps.items():
        back = labels.moved(np.linalg.inv(movements[condition]))
        data = back.data.copy(order="F")
        for matrix in (np.eye(4), *movements.values()):
            there = back.grid.moved(matrix)
            if there.size and not grid.contains(there.corners_mm).all():
                voxels = np.argwhere(data)
                data[tuple(voxels[~grid.contains(there.to_world(voxels))].T)] = 0
        undone[condition] = back.with_data(data)
    return undone


def _placed(labels: Image, common: Grid, moved: bool) -> Array:
    if moved and labels.grid.size:
        return resample(labels, common, "nearest").data
    placed = np.zeros(common.shape, labels.data.dtype, order="F")
    if labels.grid.size:
        start = np.rint(common.to_voxels(labels.grid.affine[:3, 3])).astype(int)
        placed[tuple(map(slice, start, start + labels.grid.shape))] = labels.data
    return placed


def _marks(condition: str, mask: Image, common: Grid, moved: bool, min_mm3: float) -> Marks:
    """Volumes are measured before any resampling, which only decides what overlaps what."""
    if not mask.data.any():
        nothing = np.zeros(common.shape, bool, order="F")
        return Marks(condition, nothing.view(np.uint8), np.zeros(1), nothing, min_mm3)
    labels, count = label(mask.data, 18)  # as for the false positives of `lesions`
    labels = labels.astype(np.min_scalar_type(count))
    volumes_mm3 = np.zeros(count + 1)
    for key, volume_mm3 in label_volumes_mm3(
        Image(labels, Grid(labels.shape, common.affine))
    ).items():
        volumes_mm3[int(key)] = volume_mm3
    placed = _placed(mask.with_data(labels), common, moved)
    # Two voxel grids at an angle put one small lesion up to a voxel apart.
    reach = dilate(placed != 0, np.sqrt(3)) if moved else placed != 0
    return Marks(condition, placed, volumes_mm3, reach, min_mm3)


def _read_saved(path: Path) -> RescanScores:
    """Pooled again, since the summary.json of an earlier release lacks some figures."""
    scores = read_saved(path)
    total = (
        summarise(scores.results, RescanScoring.pick(scores.scoring)) if scores.results else None
    )
    return scores.model_copy(update={"summary": total})


def _untouched(context: ScoringContext, score: RescanScore) -> UntouchedOutput:
    """The output on the first copy, with how much it differs between copies."""
    output = untouched.on_case(context, context.record.cases[0])
    if score.marks_lesions:
        dice = {WHOLE_MASK: score.mean_dice}
        volumes_mm3 = {WHOLE_MASK: [copy.volume_mm3 for copy in score.per_copy]}
    else:
        dice = {key: each.dice for key, each in score.by_structure.items()}
        volumes_mm3 = {key: [c.volumes_mm3.get(key, 0.0) for c in score.per_copy] for key in dice}
    facts = {
        key: {"rescan_dice": dice[key], "rescan_change_mm3": max(own) - min(own)}
        for key, own in volumes_mm3.items()
    }
    return output.knowing(facts)


SCORER = Scorer(score=score, summarise=summarise, untouched=_untouched, read_saved=_read_saved)
