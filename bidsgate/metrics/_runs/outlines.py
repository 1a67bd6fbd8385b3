"""What counts as the surface of a mask."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from bidsgate.errors import UsageError
from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.rle import Frame, Runs, add_up

CORNERS = np.array(list(product((0, 1), repeat=3)))


def border_voxels(frame: Frame, mask: Runs, connectivity: int, axes: Sequence[int]) -> Array:
    """The keys of the mask less its erosion along some axes. Beyond the array is background."""
    inner_start = mask.start + 1
    inner_stop = np.maximum(mask.stop - 1, inner_start)
    rows = []
    for offset, reach in frame.neighbours(connectivity, axes).items():
        if reach:
            rows.append((inner_start + offset, inner_stop + offset, 1))
        else:
            rows.append((mask.start + offset, mask.stop + offset, 1))
    inside = 16  # more than any count of rows
    pieces = add_up([*rows, (mask.start, mask.stop, inside)])
    return pieces[(pieces.value >= inside) & (pieces.value < inside + len(rows))].keys()


def in_plane_border(frame: Frame, mask: Runs) -> Array:
    """As ITK erodes within slices: beyond the array is foreground."""
    axes = range(len(frame.shape))[:2]
    keys = border_voxels(frame, mask, 2, axes)
    indices = frame.indices(keys)
    edge = np.flatnonzero(np.any([indices[a] % max(frame.shape[a] - 1, 1) == 0 for a in axes], 0))
    for moves in product((-1, 0, 1), repeat=len(axes)):
        beside = keys[edge] + np.dot(moves, frame.steps[:2])
        at = frame.indices(beside)
        beyond = np.any([(at[a] < 0) | (at[a] >= frame.shape[a]) for a in axes], axis=0)
        marked = mask.start.searchsorted(beside, "right") > mask.stop.searchsorted(beside, "right")
        edge = edge[beyond | marked]
    # A mask that only fills whole slices would have no surface at all, so it keeps this one.
    layers = keys >> frame.layer_shift
    return (
        np.delete(keys, edge[np.isin(layers[edge], np.delete(layers, edge))]) if edge.size else keys
    )


def surfels(frame: Frame, mask: Runs, spacing_mm: Array) -> tuple[Array, Array]:
    """The keys of the mixed 2×2×2 blocks, and the area in mm² of the surface within each."""
    if len(frame.shape) != 3:
        raise UsageError("surfels are defined on 3D masks; choose another convention")
    steps = [step if axis in frame.long_axes else 0 for axis, step in enumerate(frame.steps)]
    blocks = add_up(
        [
            (mask.start + offset, mask.stop + offset, 1 << bit)
            for bit, offset in enumerate((1 - CORNERS) @ steps)
        ]
    )
    mixed = blocks[(blocks.value > 0) & (blocks.value < 255)]
    return mixed.keys(), np.repeat(surfel_areas(spacing_mm)[mixed.value], mixed.lengths)


def surfel_areas(spacing_mm: Array) -> Array:
    """The marching-cubes area in each of the 256 blocks; bit i of the index is `CORNERS[i]`."""
    normals = _triangle_normals() * (spacing_mm.prod() / spacing_mm)
    return np.linalg.norm(normals, axis=-1).sum(axis=-1)


@cache
def _triangle_normals() -> Array:
    """For each block of unit voxels, its triangles' normals, as long as their areas."""
    from skimage.measure import marching_cubes

    normals = np.zeros((256, 4, 3))
    # Meshing the fewer corners settles the ambiguous faces, so a block and its inverse are alike.
    for code in (code for code in range(1, 255) if code.bit_count() <= 4):
        block = (code >> np.arange(8) & 1).reshape(2, 2, 2)
        vertices, faces, *_ = marching_cubes(block, 0.5, method="lorensen")
        a, b, c = vertices[faces.T]
        normals[code, : len(faces)] = normals[255 - code, : len(faces)] = np.cross(b - a, c - a) / 2
    return normals
