"""The geometry of a planned shape: how far any point is from its surface."""

from __future__ import annotations

import base64
from collections.abc import Sequence

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array
from bidsgate.results.injection import Outline, Shape, Voxels, Wave

_BLEND = 0.12  # in an outline's units: the radius of the fillet where two lobes meet


class Solid:
    """A shape, ready to be evaluated at points (3×N, float32) in millimetres along its own axes."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._surface = shape.outline and Surface(shape.outline)

    def distance_mm(self, points: Array) -> Array:
        """Signed distance to the surface, negative inside. It is accurate near the surface."""
        outline = self.shape.outline
        if outline is None or self._surface is None:
            return _ellipsoid_distance(points, np.diag(1 / single(self.shape.semi_axes_mm)))
        own = single(outline.axes).T / outline.unit_mm @ points + single(outline.origin)[:, None]
        return self._surface.distance(own) * outline.unit_mm

    def unevenness(self, points: Array) -> Array:
        """The factor on the contrast at each point."""
        return np.maximum(1 + _sum_of(self.shape.texture, points), 0.3)


class Surface:
    """An outline in its own units."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._distances = None if outline.voxels is None else _signed_distances(outline.voxels)

    def distance(self, points: Array) -> Array:
        if self._distances is not None:
            from scipy.ndimage import map_coordinates

            inside = np.clip(points, 0, single(self._distances.shape)[:, None] - 1)
            beyond = _lengths(points - inside)
            return map_coordinates(self._distances, inside, order=1) + beyond
        nearest = np.full(points.shape[1], 1e3, np.float32)
        for lobe in self._outline.lobes:
            other = _ellipsoid_distance(points - single(lobe.centre)[:, None], single(lobe.matrix))
            shared = np.maximum(2 * _BLEND - np.abs(nearest - other), 0)
            nearest = np.minimum(nearest, other) - shared**2 / (8 * _BLEND)
        return nearest + _sum_of(self._outline.ripples, points)


def single(values: object) -> Array:
    return np.asarray(values, np.float32)


def lattice_points(shape: Sequence[int], steps: Array, first: Array) -> Array:
    """`first + steps @ index` (3×N, float32) for each index of an array, in Fortran order."""
    x, y, z = (single(np.outer(steps[:, a], np.arange(n))) for a, n in enumerate(shape))
    x += single(first)[:, None]
    return ((z[:, :, None] + y[:, None, :])[..., None] + x[:, None, None, :]).reshape(3, -1)


def pack(mask: Array) -> Voxels:
    return Voxels(shape=mask.shape, bits=base64.b64encode(np.packbits(mask).data).decode())


def _signed_distances(voxels: Voxels) -> Array:
    import edt

    try:
        bits = np.unpackbits(np.frombuffer(base64.b64decode(voxels.bits), np.uint8))
        mask = bits[: np.prod(voxels.shape)].reshape(voxels.shape).view(bool)
    except ValueError as error:
        raise DataError("a saved lesion shape is damaged; give the plan as written") from error
    # The surface lies half-way between the centres of a voxel inside and one outside.
    return np.where(mask, 0.5 - edt.edt(mask), edt.edt(~mask) - 0.5)


def _ellipsoid_distance(points: Array, to_sphere: Array) -> Array:
    """To the plane that touches the ellipsoid where the ray from its centre leaves it."""
    unit = to_sphere @ points + np.float32(1e-7)  # the centre itself has no ray
    radius = _lengths(unit)
    return (radius - 1) * radius / _lengths(to_sphere.T @ unit)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))


def _sum_of(waves: Sequence[Wave], points: Array) -> Array:
    total = np.zeros(points.shape[1], np.float32)
    for wave in waves:
        total += wave.amplitude * np.cos(single(wave.frequency) @ points + wave.phase)
    return total
