"""The plain model: a contraction about the centroid that fades outside the target."""

from __future__ import annotations

import edt
import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import axes_mm
from bidsgate.imaging.grid import bounding_box
from bidsgate.transforms.warps.nodes import SPACING_MM, Nodes


def contraction(nodes: Nodes, body: Image, falloff_mm: float) -> Array:
    """The displacement (3×…, upright) that shrinks a mask evenly, at first by all its volume."""
    share = nodes.share(body)
    # Every corner of a cell that holds some of the body moves in full.
    held = np.pad(share > 0, (0, 1))
    for axis in range(3):
        held |= np.roll(held, 1, axis)
    fade = smooth_step(1 - SPACING_MM * edt.edt(np.asfortranarray(~held)) / falloff_mm)

    box, components = bounding_box(body.canonical().data), []
    for axis, along in enumerate(axes_mm(nodes.grid)):
        weights = share.sum(axis=tuple({0, 1, 2} - {axis}), dtype=float)
        inward = (np.average(axes_mm(nodes.cells)[axis], weights=weights) - along) / 3
        # Where the image cuts the body off, nothing crosses the cut: what lies beyond is unknown.
        size, step_mm = nodes.voxels.shape[axis], nodes.voxels.spacing_mm[axis]
        if box[axis].start == 0:
            inward *= smooth_step((along - SPACING_MM) / falloff_mm)
        if box[axis].stop == size:
            inward *= smooth_step(((size - 1) * step_mm - SPACING_MM - along) / falloff_mm)
        components.append(fade * inward.reshape([-1 if a == axis else 1 for a in range(3)]))
    return np.array(components, np.float32)


def smooth_step(x: Array) -> Array:
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)
