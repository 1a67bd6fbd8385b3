"""Comparing a tool's masks on the copies of a scan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.experiments.rescan.flicker import flickering
from bidsgate.experiments.rescan.options import RescanScoring
from bidsgate.experiments.rescan.records import RescanEvidence, RescanScore, RescanTruth
from bidsgate.experiments.rescan.repeatability import Marks, compare, pooled
from bidsgate.experiments.rescan.saved import read_saved
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.metrics import label
from bidsgate.results.base import ScanResult
from bidsgate.stats import intervals
from bidsgate.transforms.acquisition import movement_matrix

_CONNECTIVITY = 2  # 18 neighbours, as for the false positives of `lesions`


def score(context: ScoringContext, scoring: RescanScoring) -> RescanScore:
    """Every copy needs a prediction: without one, the scan is a failure and not a smaller test."""
    plans = context.truth_record("rescan", "truth", RescanTruth).plans
    repositioned = any(plan.movement for plan in plans.values())
    movements = {condition: movement_matrix(plan) for condition, plan in plans.items()}
    modality, grid, masks = _read(context)
    if repositioned:
        masks = _undone(masks, movements, grid)
    corners = [mask.grid.corners_mm for mask in masks.values() if mask.grid.size]
    common = grid.crop(grid.box_around(np.concatenate(corners or [grid.centre_mm[None]]), 1.0))
    marks = [
        _marks(condition, mask, common, repositioned, scoring.min_mm3)
        for condition, mask in masks.items()
    ]

    pairs = []
    unsteady = {each.condition: np.zeros(len(each.volumes_mm3), bool) for each in marks}
    for first, second in combinations(marks, 2):
        new, resolved = second.absent_from(first), first.absent_from(second)
        pairs.append(compare(first, second, new, resolved))
        unsteady[second.condition] |= new
        unsteady[first.condition] |= resolved
    copies = [each.copy for each in marks]
    return RescanScore(
        **pooled(copies, pairs),
        copies=len(copies),
        grid=modality,
        min_mm3=scoring.min_mm3,
        repositioned=repositioned,
        per_copy=copies,
        per_pair=pairs,
        flickering=flickering(context, modality, common, marks, unsteady, movements),
    )


def summarise(results: Sequence[ScanResult[RescanScore]], scoring: RescanScoring) -> RescanEvidence:
    scores = [result.score for result in results]
    subjects = [result.subject for result in results]
    return RescanEvidence(
        **pooled(
            [copy for each in scores for copy in each.per_copy],
            [pair for each in scores for pair in each.per_pair],
        ),
        scans=len(scores),
        subjects=len(set(subjects)),
        copies=min(each.copies for each in scores),
        min_mm3=scoring.min_mm3,
        repositioned=any(each.repositioned for each in scores),
        intervals=intervals.present(
            mean_dice=intervals.mean([each.mean_dice for each in scores], subjects, 0, 1),
            abs_volume_change_pct_mean=intervals.mean(
                [each.abs_volume_change_pct_mean for each in scores], subjects, 0
            ),
            invented_new_per_pair=intervals.rate(
                [each.invented_new_per_pair for each in scores], subjects
            ),
            invented_resolved_per_pair=intervals.rate(
                [each.invented_resolved_per_pair for each in scores], subjects
            ),
        ),
    )


def _read(context: ScoringContext) -> tuple[str, Grid, dict[str, Image]]:
    """The first prediction's modality and grid, and each mask on the part of it that it needs."""
    masks: dict[str, Image] = {}
    for case in context.record.cases:
        prediction = context.prediction(case)
        # Where the header puts it, since that is the world in which the head was moved.
        stored = case.images[prediction.modality]
        mask = Image(prediction.mask.data, Grid(stored.shape, np.array(stored.affine))).canonical()
        if not masks:
            modality, grid = prediction.modality, mask.grid
        masks[case.condition] = _cropped(resample_like(mask, grid))
    return modality, grid, masks


def _cropped(mask: Image) -> Image:
    part = mask.crop(bounding_box(mask.data))
    return part.with_data(part.data.copy(order="F"))


def _undone(
    masks: Mapping[str, Image], movements: Mapping[str, Array], grid: Grid
) -> dict[str, Image]:
    """The masks placed back in the source's world, less what any copy's field of view lacks."""
    undone = {}
    for condition, mask in masks.items():
        back = mask.moved(np.linalg.inv(movements[condition]))
        voxels = np.argwhere(back.data)
        seen = np.ones(len(voxels), bool)
        for matrix in (np.eye(4), *movements.values()):
            seen &= grid.contains(back.grid.moved(matrix).to_world(voxels))
        data = back.data.copy(order="F")
        data[tuple(voxels[~seen].T)] = False
        undone[condition] = back.with_data(data)
    return undone


def _marks(condition: str, mask: Image, common: Grid, moved: bool, min_mm3: float) -> Marks:
    """Volumes are measured before any resampling, which only decides what overlaps what."""
    if not mask.data.any():
        nothing = np.zeros(common.shape, bool, order="F")
        return Marks(condition, nothing.view(np.uint8), np.zeros(1), nothing, min_mm3)
    labels, count = label(mask.data, _CONNECTIVITY)
    labels = labels.astype(np.min_scalar_type(count))
    volumes_mm3 = np.bincount(labels.T[mask.data.T], minlength=count + 1) * common.voxel_mm3
    if not moved:
        placed = np.zeros(common.shape, labels.dtype, order="F")
        start = np.rint(common.to_voxels(mask.grid.affine[:3, 3])).astype(int)
        placed[tuple(map(slice, start, start + labels.shape))] = labels
        return Marks(condition, placed, volumes_mm3, placed != 0, min_mm3)

    from scipy.ndimage import maximum_filter

    # Two voxel grids at an angle put one small lesion up to a voxel apart.
    placed = resample(mask.with_data(labels), common, "nearest").data
    return Marks(condition, placed, volumes_mm3, maximum_filter(placed.T != 0, 3).T, min_mm3)


SCORER = Scorer(score=score, summarise=summarise, read_saved=read_saved)
