"""What came back, and what was lost, over the run's mean image."""

from __future__ import annotations

import numpy as np

from bidsgate.experiments.activation import blobs
from bidsgate.experiments.activation.measure import Measurement
from bidsgate.experiments.activation.motion import sample
from bidsgate.experiments.activation.plan import AMPLITUDES_PCT
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.imaging.pictures import ORANGE, Outline, Overlay, Panel, levels, strip
from bidsgate.results.base import Picture

_PANELS = 4
_APART_MM = 10.0
_FULL_COVERAGE = 0.97


def response_picture(measured: Measurement) -> Picture | None:
    """The case's effect less the twin's, through some of the strong blobs."""
    placement, targets = measured.placement, measured.targets
    difference, claimed = placement.difference, placement.claimed
    points_mm = placement.found_frame.points
    inside = targets.brain.at(points_mm)
    if not inside.any():
        return None
    anatomy = sample(targets.mean.data, targets.grid.to_voxels(points_mm).reshape(-1, 3))
    background = difference.with_data(anatomy.reshape(inside.shape).astype(np.float32))
    if isinstance(measured.percent_per_unit, Undefined):
        top = float(np.percentile(np.abs(difference.data[inside]), 99.9))
        overlay = Overlay(difference, float(f"{top:.2g}") or 1.0, "")
    else:
        percent = difference.with_data(difference.data * measured.percent_per_unit)
        overlay = Overlay(percent, max(AMPLITUDES_PCT), "%")
    truth = np.zeros(inside.shape, bool)
    centres = placement.centres[targets.amplitudes_pct > 0]
    truth[claimed.joined_around(centres, blobs.EDGE_MM)[0]] = True
    outlines = [Outline(difference.with_data(truth))]
    places = difference.grid.to_world(claimed.voxels_at(placement.centres[targets.strong]))
    # One place for each height, from the lowest up.
    _, firsts = np.unique(np.rint(places[:, 2] / _APART_MM), return_index=True)
    shown = firsts[np.unique(np.linspace(0, len(firsts) - 1, _PANELS).round().astype(int))]
    panels = [Panel(background, outlines=outlines, overlay=overlay, at_mm=places[i]) for i in shown]
    return strip(panels, difference.with_data(inside), pixels=220)


def coverage_picture(measured: Measurement) -> Picture | None:
    """The brain that the output leaves out, unless that is next to none."""
    coverage, targets = measured.coverage, measured.targets
    if isinstance(coverage, Undefined) or coverage.share > _FULL_COVERAGE:
        return None
    return levels(targets.mean, targets.brain, [Outline(coverage.lost, ORANGE, filled=True)])
