"""The lesions that come and go between copies, with pictures of the largest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bidsgate.experiments.trial import Trial
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.pictures import ORANGE, Outline, Panel, close_up, rough_brain
from bidsgate.metrics import label
from bidsgate.metrics.repeatability import Marks
from bidsgate.results.rescan import Flicker
from bidsgate.storage.images import read_image

_LISTED = 200
_PICTURED = 6
_COPIES_SHOWN = 5


def flickering(
    trial: Trial,
    modality: str,
    grid: Grid,
    marks: Sequence[Marks],
    unsteady: Mapping[str, Array],
    movements: Mapping[str, Array],
) -> list[Flicker]:
    """The sites of the lesions that `unsteady` names, by copy and label; largest first."""
    if not any(flags.any() for flags in unsteady.values()):
        return []
    anywhere = np.zeros(grid.shape, bool, order="F")
    for each in marks:
        anywhere |= unsteady[each.condition][each.labels]
    numbered, count = label(anywhere)
    voxels = np.nonzero(anywhere)
    sites = numbered[voxels] - 1
    volumes_mm3 = np.zeros(count)
    for each in marks:
        by_label = each.volumes_mm3 * unsteady[each.condition]
        np.maximum.at(volumes_mm3, sites, by_label[each.labels[voxels]])
    marked = {each.condition: np.bincount(sites, each.reach[voxels]) > 0 for each in marks}

    found = []
    points = np.transpose(voxels)
    for site in np.argsort(-volumes_mm3, kind="stable")[:_LISTED]:
        own = points[sites == site]
        # One of its own voxels, since the centroid of a curved lesion may lie outside it.
        middle = own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
        found.append(
            Flicker(
                centre_mm=tuple(grid.to_world(middle).round(2)),
                volume_mm3=volumes_mm3[site],
                marked_on=[condition for condition, flags in marked.items() if flags[site]],
            )
        )
    outlines = {each.condition: Image(each.labels, grid) for each in marks}
    found[:_PICTURED] = _pictured(found[:_PICTURED], trial, modality, outlines, movements)
    return found


def _pictured(
    lesions: Sequence[Flicker],
    trial: Trial,
    modality: str,
    outlines: Mapping[str, Image],
    movements: Mapping[str, Array],
) -> list[Flicker]:
    chosen = []
    for lesion in lesions:
        missed = [condition for condition in outlines if condition not in lesion.marked_on]
        # Both kinds are shown, however many copies there are.
        first = dict.fromkeys([*lesion.marked_on[:1], *missed[:1], *outlines])
        chosen.append([c for c in outlines if c in list(first)[:_COPIES_SHOWN]])
    images = {
        case.condition: read_image(trial.layout.root / case.images[modality].path).moved(
            np.linalg.inv(movements[case.condition])
        )
        for case in trial.record.cases
        if any(case.condition in conditions for conditions in chosen)
    }
    brain = rough_brain(next(iter(images.values())))
    pictured = []
    for lesion, conditions in zip(lesions, chosen, strict=True):
        panels = [Panel(images[c], c, [Outline(outlines[c], ORANGE)]) for c in conditions]
        caption = (
            f"{lesion.volume_mm3:.0f} mm³, marked on {len(lesion.marked_on)} of "
            f"{len(outlines)} copies"
        )
        picture = close_up(panels, brain, lesion.centre_mm, caption=caption)
        pictured.append(lesion.model_copy(update={"picture": picture}))
    return pictured
