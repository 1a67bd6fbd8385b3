"""Looking at a tool's output on a scan without any truth: where it lies, and a picture of it."""

from __future__ import annotations

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import reader_for
from bidsgate.imaging import Array, Image
from bidsgate.imaging.morphology import dilate, fill_holes
from bidsgate.imaging.outlines import placement
from bidsgate.imaging.pictures import ORANGE, Outline, Panel, levels, strip
from bidsgate.results.base import Picture
from bidsgate.results.cases import Case
from bidsgate.results.untouched import Inspection

_STORED_BRAINS = (("brain", "mask"), ("tissues", "dseg"))
_CELL_MM = 3.0  # the brain's outline is needed no finer
_AROUND_BRAIN_MM = 6.0  # our outline of the brain may be wrong by so much
_SAMPLES = 20_000  # of the marked voxels
_SHOWN_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # of their heights


def inspect(context: ScoringContext, case: Case) -> Inspection | None:
    """None for a table, and for an empty output."""
    labels, channel = _output(context, case)
    if labels is None or not labels.data.any():
        return None
    image = context.image(case, channel)
    return inspection_of(labels, image, _brain(context, case, channel))


def inspection_of(labels: Image, image: Image, brain: Image) -> Inspection:
    """Of a mask or a label map that is not empty. `brain` is empty if none was found."""
    outside_mm3 = None
    if brain.data.any():
        volume_mm3 = np.count_nonzero(labels.data) * labels.grid.voxel_mm3
        outside_mm3 = round(volume_mm3 * _is_outside(_some_marks_mm(labels), brain).mean(), 1)
    placed = placement(labels, image)
    if placed is None:
        return Inspection(outside_brain_mm3=outside_mm3)
    return Inspection(
        outside_brain_mm3=outside_mm3,
        fit=round(placed.fit, 3),
        mirrored=placed.mirrored,
        shift_mm=round(placed.shift_mm, 1),
    )


def suspect_picture(context: ScoringContext, case: Case) -> Picture | None:
    """Slices through the marks, the first through any outside the brain. A table has none."""
    labels, channel = _output(context, case)
    if labels is None:
        return None
    image = context.image(case, channel)
    brain, outlines = _brain(context, case, channel), [Outline(labels, ORANGE)]
    marks_mm = _some_marks_mm(labels)
    if not len(marks_mm):
        return levels(image, brain)
    marks_mm = marks_mm[marks_mm[:, 2].argsort(kind="stable")]
    shown_mm = marks_mm[(len(marks_mm) * _SHOWN_QUANTILES).astype(int)]
    outside_mm = marks_mm[_is_outside(marks_mm, brain)]
    if len(outside_mm):
        shown_mm[0] = outside_mm[len(outside_mm) // 2]
    panels = [Panel(image, outlines=outlines, at_mm=point_mm) for point_mm in shown_mm]
    return strip(panels, brain, pixels=220)


def _output(context: ScoringContext, case: Case) -> tuple[Image | None, str]:
    """The output's image, and the channel that shows best what it outlines."""
    reader = reader_for(context, case)
    if reader.of_anatomy:
        return reader.read(case).labels, context.record.anatomy_channel
    return context.prediction(case).mask, context.record.truth_channel


def _brain(context: ScoringContext, case: Case, channel: str) -> Image:
    """As the truth has it; it is sought only if the experiment kept none."""
    for desc, suffix in _STORED_BRAINS:
        if f"desc-{desc}_{suffix}.nii.gz" in context.record.truth:
            stored = context.truth_image(desc, suffix, context.record.anatomy_channel)
            return stored.with_data(stored.data > 0)
    return context.found_brain(case, channel)


def _some_marks_mm(labels: Image) -> Array:
    """The world positions of marked voxels, evenly sampled."""
    marked = np.flatnonzero(labels.data.T)
    some = marked[:: 1 + len(marked) // _SAMPLES]
    return labels.grid.to_world(np.transpose(np.unravel_index(some, labels.grid.shape, order="F")))


def _is_outside(points_mm: Array, brain: Image) -> Array:
    steps = np.maximum(_CELL_MM // brain.grid.spacing_mm.round(4), 1).astype(int)
    coarse = brain.crop(tuple(slice(None, None, step) for step in steps))
    around = fill_holes(dilate(coarse.data > 0, _AROUND_BRAIN_MM, coarse.grid.spacing_mm))
    cells = np.rint(coarse.grid.to_voxels(points_mm)).astype(int)
    # The last slices of a slab may lie beyond the last cell.
    cells = np.clip(cells, 0, np.array(around.shape) - 1)
    return ~around[tuple(cells.T)]
