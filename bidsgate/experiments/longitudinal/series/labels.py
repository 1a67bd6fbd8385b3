"""A visit's label map, from lesions that no longer lie on whole voxels."""

from __future__ import annotations

from itertools import product

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.transforms.signal import stored_like

_CORNERS = np.array(list(product((0, 1), repeat=3)))


def draw_labels(like: Image, points_mm: Array, volumes_mm3: Array, indices: Array) -> Image:
    """Each lesion gets the voxels that it covers most, and as many as its volume fills.

    A threshold on the cover, like nearest-neighbour sampling, would make a small lesion's voxel
    count jump by a fifth as the head moves.
    """
    turned = like.canonical()
    grid = turned.grid
    labels = np.zeros(grid.size, np.uint8 if indices.max(initial=0) < 256 else np.int16)
    voxels = grid.to_voxels(points_mm)
    low = np.floor(voxels).astype(int)
    sides = np.stack([1 - (voxels - low), voxels - low])
    shares = np.array([sides[x, :, 0] * sides[y, :, 1] * sides[z, :, 2] for x, y, z in _CORNERS])
    flat = [np.ravel_multi_index((low + step).T, grid.shape, "clip", "F") for step in _CORNERS]
    pairs, which = np.unique((indices * grid.size + flat).ravel(), return_inverse=True)
    # Rounded, so that the last digits of a header decide nothing.
    cover = np.bincount(which, (shares * volumes_mm3).ravel()).round(5)
    owners, places = np.divmod(pairs, grid.size)

    by_cover = np.argsort(-cover, kind="stable")
    owners, places = owners[by_cover], places[by_cover]
    wanted = np.bincount(indices, volumes_mm3) / grid.voxel_mm3
    by_lesion = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[by_lesion], np.arange(len(wanted) + 1))
    # Where two lesions want one voxel, the larger can more easily do with its next best.
    for index in np.argsort(wanted, kind="stable"):
        own = places[by_lesion[starts[index] : starts[index + 1]]]
        labels[own[labels[own] == 0][: max(round(wanted[index]), 1)]] = index
    return stored_like(turned.with_data(labels.reshape(grid.shape, order="F")), like)
