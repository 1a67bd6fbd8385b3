"""The tool's output on the untouched scans, read from one case of each scan.

That case is the clean twin. An experiment without a twin names its least changed case instead, so
this evidence never costs a run of the tool.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import reader_for
from bidsgate.engine.structures import label_surfaces_mm2
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import dilate, label
from bidsgate.imaging.resample import resample_like
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.sketch import MaskSketch
from bidsgate.results.untouched import (
    MarksBesideTruth,
    SketchedStructure,
    UntouchedOutput,
)
from bidsgate.stats.sketch import sketch_labels, sketch_of_places

_AROUND_ADDED_MM = 3.0  # a mark this near an added lesion is taken to be the lesion's doing


def on_twin(context: ScoringContext, score: Any = None) -> UntouchedOutput | None:
    """The output on the clean twin, if the scan has one."""
    twin = context.case(CLEAN)
    if twin is None:
        return None
    return on_case(context, twin)


def on_case(context: ScoringContext, case: Case) -> UntouchedOutput:
    """The output on a case that has the scan's own anatomy and lesions, and no others."""
    reader = reader_for(context, case)
    if not reader.of_anatomy:
        return _lesions_output(context, case, context.prediction(case).mask)
    output = reader.read(case)
    sketches, surfaces_mm2 = {}, {}
    if output.labels:
        labels = resample_like(output.labels, context.grid(case, context.record.anatomy_channel))
        sketches = sketch_labels(labels.data, labels.grid.affine)
        surfaces_mm2 = label_surfaces_mm2(labels)
    structures = {
        key: SketchedStructure(
            name=each.name,
            volume_mm3=each.volume_mm3,
            sketch=sketches.get(key),
            surface_mm2=surfaces_mm2.get(key),
        )
        for key, each in output.structures.items()
    }
    return UntouchedOutput(read_on=case.condition, tool_kind=reader.kind, structures=structures)


def beside_added_lesions(
    context: ScoringContext,
    case: Case,
    added: Image,
    unjudged: Image | None = None,
    own_mm3: float | None = None,
) -> UntouchedOutput:
    """A lesion tool's output on the twin, with what it makes of the lesions `added` to a case.

    Without a twin, the case stands in for it, less the marks on those lesions. `unjudged` is where
    the scan's own lesions lie and `own_mm3` their volume, if that is known.
    """
    grid = context.grid(case, context.record.truth_channel)
    marked = resample_like(context.prediction(case).mask, grid).data
    lesions = resample_like(added, grid).data > 0
    places = np.flatnonzero(marked.T)
    is_on_added = _values_at(_around(lesions, grid), places)
    twin = context.case(CLEAN)
    if twin:
        read_on, mask = twin, context.prediction(twin).mask
    else:
        elsewhere = np.zeros(grid.shape, bool, order="F")
        elsewhere.T.flat[places[~is_on_added]] = True
        read_on, mask = case, Image(elsewhere, grid)
    unjudged_marks = false_marks = None
    if unjudged:
        zone = resample_like(unjudged, grid).data > 0
        is_judged = ~_values_at(zone, places)
        false_marks = _sketch(places[is_judged & ~is_on_added], grid)
        is_on_added &= is_judged
        on_scan = np.flatnonzero(resample_like(mask, grid).data.T)
        unjudged_marks = _sketch(on_scan[_values_at(zone, on_scan)], grid)
    beside_truth = MarksBesideTruth(
        added_mm3=np.count_nonzero(lesions) * grid.voxel_mm3,
        on_added=_sketch(places[is_on_added], grid),
        unjudged=unjudged_marks,
        false=false_marks,
        own_mm3=own_mm3,
    )
    output = _lesions_output(context, read_on, mask)
    return output.model_copy(update={"beside_truth": beside_truth})


def _lesions_output(context: ScoringContext, case: Case, mask: Image) -> UntouchedOutput:
    """Measured on the tool's grid, and sketched on the one that all tools share."""
    marked = mask.data[bounding_box(mask.data)]
    shared = resample_like(mask, context.grid(case, context.record.truth_channel))
    measures = {
        "volume_mm3": np.count_nonzero(marked) * mask.grid.voxel_mm3,
        "lesions": label(marked, 18)[1],
    }
    sketch = _sketch(np.flatnonzero(shared.data.T), shared.grid)
    return UntouchedOutput.of_lesions(case.condition, sketch.model_copy(update=measures))


def _around(lesions: Array, grid: Grid) -> Array:
    near = np.zeros(grid.shape, bool, order="F")
    if lesions.any():
        box = bounding_box(lesions, np.ceil(_AROUND_ADDED_MM / grid.spacing_mm).astype(int))
        near[box] = dilate(lesions[box], _AROUND_ADDED_MM, grid.spacing_mm)
    return near


def _values_at(array: Array, places: Array) -> Array:
    return array.ravel(order="F")[places]


def _sketch(places: Array, grid: Grid) -> MaskSketch:
    return sketch_of_places(places, grid.shape, grid.affine)
