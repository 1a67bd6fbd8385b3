"""Looking at a tool's output on a scan without any truth: where it lies, and a picture of it."""

from __future__ import annotations

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import reader_for
from bidsgate.imaging import Image
from bidsgate.imaging.morphology import dilate, fill_holes
from bidsgate.imaging.outlines import placement
from bidsgate.imaging.pictures import ORANGE, Outline, find_brain, levels
from bidsgate.results.base import Picture
from bidsgate.results.cases import Case
from bidsgate.results.untouched import Inspection

_STORED_BRAINS = (("brain", "mask"), ("tissues", "dseg"))
_CELL_MM = 3.0  # the brain's outline is needed no finer
_AROUND_BRAIN_MM = 6.0  # our outline of the brain may be wrong by so much
_SAMPLES = 20_000  # of the marked voxels


def inspect(context: ScoringContext, case: Case) -> Inspection | None:
    """None for a table, and for an empty output."""
    labels, channel = _output(context, case)
    if labels is None or not labels.data.any():
        return None
    image = context.image(case, channel)
    return inspection_of(labels, image, _brain(context, image, channel))


def inspection_of(labels: Image, image: Image, brain: Image) -> Inspection:
    """Of a mask or a label map that is not empty. `brain` is empty if none was found."""
    outside_mm3 = _outside_mm3(labels, brain) if brain.data.any() else None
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
    """Slices through the brain, with the output's outline. A table has none."""
    labels, channel = _output(context, case)
    if labels is None:
        return None
    image = context.image(case, channel)
    return levels(image, _brain(context, image, channel), [Outline(labels, ORANGE)])


def _output(context: ScoringContext, case: Case) -> tuple[Image | None, str]:
    """The output's image, and the channel that shows best what it outlines."""
    reader = reader_for(context, case)
    if reader.of_anatomy:
        return reader.read(case).labels, context.record.anatomy_channel
    return context.prediction(case).mask, context.record.truth_channel


def _brain(context: ScoringContext, image: Image, channel: str) -> Image:
    """As the truth has it; it is sought only if the experiment kept none."""
    for desc, suffix in _STORED_BRAINS:
        if f"desc-{desc}_{suffix}.nii.gz" in context.record.truth:
            stored = context.truth_image(desc, suffix, context.record.anatomy_channel)
            return stored.with_data(stored.data > 0)
    return find_brain(image, channel)


def _outside_mm3(labels: Image, brain: Image) -> float:
    steps = np.maximum(_CELL_MM // brain.grid.spacing_mm.round(4), 1).astype(int)
    coarse = brain.crop(tuple(slice(None, None, step) for step in steps))
    around = fill_holes(dilate(coarse.data > 0, _AROUND_BRAIN_MM, coarse.grid.spacing_mm))
    marked = np.flatnonzero(labels.data.T)
    some = marked[:: 1 + len(marked) // _SAMPLES]
    voxels = np.transpose(np.unravel_index(some, labels.grid.shape, order="F"))
    cells = np.rint(coarse.grid.to_voxels(labels.grid.to_world(voxels))).astype(int)
    # The last slices of a slab may lie beyond the last cell.
    cells = np.clip(cells, 0, np.array(around.shape) - 1)
    share = 1 - around[tuple(cells.T)].mean()
    return round(share * len(marked) * labels.grid.voxel_mm3, 1)
