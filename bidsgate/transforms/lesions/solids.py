"""The geometry of a planned shape: how far any point is from its surface."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import edt
import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.results.injection import Outline, Shape
from bidsgate.transforms.host.fields import unpack

_PADDING = 5  # voxels around an outline, which span the soft edge


class Solid:
    """A shape, ready to be evaluated at points (3×N, float32) in millimetres along its own axes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._distances = _signed_distances(shape.outline) if shape.outline else None

    def distance_mm(self, points: Array) -> Array:
        """Signed distance to the surface, negative inside. It is accurate near the surface."""
        outline = self.shape.outline
        if outline is None or self._distances is None:
            # To the plane that touches the ellipsoid where the ray from its centre leaves it.
            inverse = 1 / single(self.shape.semi_axes_mm)[:, None]
            unit = inverse * points + np.float32(1e-7)  # the centre itself has no ray
            radius = _lengths(unit)
            return (radius - 1) * radius / _lengths(inverse * unit)
        # Products are summed in float64, so that no BLAS kernel changes a case's bytes.
        voxels = single(np.transpose(outline.axes) / outline.voxel_mm @ points)
        voxels += single(outline.centroid)[:, None] + _PADDING
        inside = np.clip(voxels, 0, single(self._distances.grid.shape)[:, None] - 1)
        steps = Sampler(self._distances.grid, inside, np.float64)(self._distances.data)
        return (single(steps) + _lengths(voxels - inside)) * outline.voxel_mm

    def unevenness(self, points: Array) -> Array:
        """The factor on the contrast at each point."""
        factor = np.ones(points.shape[1], np.float32)
        for wave in self.shape.texture:
            factor += wave.amplitude * np.cos(single(wave.frequency @ points + wave.phase))
        return np.maximum(factor, 0.5)


def single(values: ArrayLike) -> Array:
    return np.asarray(values, np.float32)


def lattice_points(shape: Sequence[int], steps: Array, first: Array) -> Array:
    """`first + steps @ index` (3×N, float32) for each index of an array, in Fortran order."""
    x, y, z = (single(np.outer(steps[:, a], np.arange(n))) for a, n in enumerate(shape))
    x += single(first)[:, None]
    return ((z[:, :, None] + y[:, None, :])[..., None] + x[:, None, None, :]).reshape(3, -1)


@lru_cache(maxsize=128)  # a shape is evaluated when it is placed, and again when it is applied
def _signed_distances(outline: Outline) -> Image:
    """In the outline's voxels, which are the millimetres of the image's grid."""
    mask = np.pad(unpack(outline.bits, outline.shape), _PADDING)
    # The surface lies half-way between the centres of a voxel inside and one outside.
    apart = edt.edt(mask + np.uint8(1)) - 0.5  # with two labels, both sides in one pass
    np.negative(apart, out=apart, where=mask)
    return Image(np.asfortranarray(apart), lattice(apart.shape, 1.0))


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
