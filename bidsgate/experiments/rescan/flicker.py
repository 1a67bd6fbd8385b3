"""The lesions that come and go between copies, with pictures of the largest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.experiments.rescan.records import Flicker
from bidsgate.experiments.rescan.repeatability import Marks
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel, close_up, find_brain
from bidsgate.storage.images import read_image

_LISTED = 200
_PICTURED = 6
_COPIES_SHOWN = 5


def flickering(
    context: ScoringContext,
    modality: str,
    grid: Grid,
    marks: Sequence[Marks],
    unsteady: Mapping[str, Array],
    movements: Mapping[str, Array],
) -> list[Flicker]:
    """The lesions that `unsteady` names, by copy and label; largest first."""
    found: list[Flicker] = []
    sites: list[Image] = []
    for volume_mm3, points in islice(_distinct(marks, unsteady), _LISTED):
        # One of its own voxels, since the centroid of a curved lesion may lie outside it.
        middle = points[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()]
        found.append(
            Flicker(
                centre_mm=tuple(grid.to_world(middle).round(2)),
                volume_mm3=volume_mm3,
                marked_on=[each.condition for each in marks if each.reach[tuple(points.T)].any()],
            )
        )
        if len(sites) < _PICTURED:
            sites.append(Image(np.zeros(grid.shape, bool), grid))
            sites[-1].data[tuple(points.T)] = True
    if found:
        outlines = {each.condition: Image(each.labels, grid) for each in marks}
        found[:_PICTURED] = _pictured(
            found[:_PICTURED], sites, context, modality, outlines, movements
        )
    return found


def _distinct(
    marks: Sequence[Marks], unsteady: Mapping[str, Array]
) -> Iterator[tuple[float, Array]]:
    """Volume and voxels (N×3), leaving out what is a larger one's counterpart on another copy."""
    candidates = []
    for each in marks:
        flags = unsteady[each.condition]
        if flags.any():
            points = np.argwhere(flags[each.labels])
            labels = each.labels[tuple(points.T)]
            candidates += [(each.volumes_mm3[n], n, labels, points) for n in np.flatnonzero(flags)]
    taken = np.zeros(marks[0].labels.shape, bool)
    for volume_mm3, number, labels, points in sorted(candidates, key=lambda each: -each[0]):
        own = points[labels == number]
        if not taken[tuple(own.T)].any():
            yield volume_mm3, own
        taken[tuple(own.T)] = True


def _pictured(
    lesions: Sequence[Flicker],
    sites: Sequence[Image],
    context: ScoringContext,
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
        case.condition: read_image(context.layout.root / case.images[modality].path).moved(
            np.linalg.inv(movements[case.condition])
        )
        for case in context.record.cases
        if any(case.condition in conditions for conditions in chosen)
    }
    brain = find_brain(next(iter(images.values())), modality)
    pictured = []
    for lesion, site, conditions in zip(lesions, sites, chosen, strict=True):
        panels = [
            Panel(images[c], c, [Outline(site, BLUE), Outline(outlines[c], ORANGE)])
            for c in conditions
        ]
        caption = (
            f"{lesion.volume_mm3:.0f} mm³, marked on {len(lesion.marked_on)} of "
            f"{len(outlines)} copies"
        )
        picture = close_up(panels, brain, lesion.centre_mm, caption=caption)
        pictured.append(lesion.model_copy(update={"picture": picture}))
    return pictured
