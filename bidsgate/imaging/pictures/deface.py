"""What may be shown of a head when no brain mask is at hand."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging.grid import Grid
from bidsgate.imaging.image import Image

_STEP_MM = 4.0
_SCALP_MM = 12.0  # the nose, lips and ears are thinner than twice this, so they vanish
_STRIPPED_ML = 2200  # with no more than this that is not zero, there is no scalp to remove
_VAULT_MM = 70.0  # this far down from the crown, a head has no face
_BROW_MM, _BASE_MM = 75.0, 160.0  # below the crown: the brow, and the foot of the cerebellum
_SLOPE = 0.9  # of the skull base, from the brow backwards and down


def rough_brain(image: Image) -> Image:
    """The inside of the skull, roughly: the head, less its scalp and all below the skull base.

    It errs towards hiding brain, and is for pictures only. It takes some 20 ms, so make it once
    for several pictures of a scan.
    """
    from scipy import ndimage

    grid = Grid.covering(image.grid.corners_mm, _STEP_MM, _STEP_MM)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    values = np.abs(np.nan_to_num(image.canonical().at(points).astype(np.float32)))
    if not values.any():
        return Image(np.zeros(grid.shape, bool), grid)
    tissue = ndimage.uniform_filter(values, 3) > 0.15 * np.percentile(values[values > 0], 98)
    parts, _ = ndimage.label(tissue)
    head = parts == np.bincount(parts[tissue], minlength=2).argmax()
    head |= ndimage.binary_closing(head, iterations=3)  # fluid and bone are as dark as air
    head = ndimage.binary_fill_holes(head, np.ones((3, 3, 1)))
    if not head.any():
        return Image(head, grid)
    forward, up = points[..., 1], points[..., 2]
    below = up[head].max() - up
    behind = forward[head & (below < _VAULT_MM)].max() - forward
    above_base = below < np.minimum(_BROW_MM + _SLOPE * behind, _BASE_MM)
    if np.count_nonzero(values) * grid.voxel_mm3 < _STRIPPED_ML * 1000:
        return Image(head & above_base, grid)
    # An image that ends inside the head, as a slab does, has no scalp at that end.
    unseen = ~Image(np.broadcast_to(True, image.grid.shape), image.grid).at(points)
    inner = ndimage.distance_transform_edt(head | unseen, sampling=_STEP_MM) > _SCALP_MM
    return Image(head & inner & above_base, grid)
