"""Drawing shapes of a given volume: ellipsoids, irregular ones, and those of real lesions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cc3d
import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import axis_aligned, lattice, regrid
from bidsgate.imaging.grid import bounding_box
from bidsgate.results.injection import Outline, Shape, Wave
from bidsgate.transforms.lesions.solids import pack, single

# Fitted to the even-placed half of 20 expert masks (Lesjak et al.), at these volumes.
_FITTED_MM3 = (5, 30, 80, 200, 600, 1500)
_ELONGATION = (2.0, 2.2, 2.3, 3.1, 5.4, 5.4)  # of the envelope: the median, and its log spread
_ELONGATION_SPREAD = 0.38
_ROUGHNESS = (0.22, 0.21, 0.235, 0.42, 1.0, 0.9)  # in radii of the envelope
_ROUGHNESS_SPREAD, _ROUGHEST = 0.55, 1.4
_GRAIN_MM = (0.6, 0.75, 0.9, 1.0, 1.05, 1.15)  # the σ that smooths the noise

_CARVED_FROM_MM3 = 150
_CORE = 0.55  # of the envelope's axes
_TEXTURE_SD, _TEXTURE_WAVES, _TEXTURE_MM = 0.16, 6, (5.0, 16.0)
_LIBRARY_MM3 = (3.0, 10_000.0)  # a smaller piece has no shape; a larger one is many lesions
_LIBRARY_CHOICE = 8


@dataclass(frozen=True)
class Cloud:
    """A large irregular lesion whose outline is still open: it is the highest part of a field.

    Few places have room for such a shape as it was drawn. So only its core must fit, and the rest
    grows around whatever is in the way, as a real lesion does.
    """

    field: Array
    voxel_mm: float
    volume_mm3: float
    core: Shape

    def carved(self, allowed: Array, rng: np.random.Generator) -> tuple[Shape, Array, Array] | None:
        """The shape within some of the field's voxels, with its centroid (in millimetres from the
        field's middle) and its axes among the field's; `None` if those voxels hold none."""
        wanted = count = _solid_mm3(self.volume_mm3) / self.voxel_mm**3
        field = np.where(allowed, self.field, self.field.min())
        for _ in range(4):
            mask = _highest(field, count)
            share = np.count_nonzero(mask) / wanted
            if share < 0.6 or mask[1:-1, 1:-1, 1:-1].sum() < 0.995 * share * wanted:
                break
            if abs(share - 1) < 0.02:
                centroid = np.argwhere(mask).mean(axis=0)
                if not mask[tuple(np.rint(centroid).astype(int))]:
                    break
                shape = _shape_of(mask, self.voxel_mm, rng)
                assert shape.outline
                middle = (np.array(mask.shape) - 1) / 2
                return shape, (centroid - middle) * self.voxel_mm, np.array(shape.outline.axes)
            count /= share
        return None


ShapeSource = Callable[[float, np.random.Generator], Shape | Cloud]
"""(volume_mm3, rng)"""


def ellipsoid(volume_mm3: float, rng: np.random.Generator) -> Shape:
    """An ellipsoid whose longest axis is 1 to 2 times its shortest."""
    longest = rng.uniform(1, 2)
    semi_axes = rounded(_semi_axes_mm(volume_mm3, longest, rng.uniform(1, longest)))
    return Shape(semi_axes_mm=semi_axes, reach_mm=semi_axes)


def irregular(volume_mm3: float, rng: np.random.Generator) -> Shape | Cloud:
    """An ellipsoid eaten into and grown out by smooth noise, the more so the larger it is."""

    def fitted(values: tuple[float, ...]) -> float:
        return float(np.interp(np.log(volume_mm3), np.log(_FITTED_MM3), values))

    def spread(sd: float) -> float:
        return float(np.exp(sd * np.clip(rng.normal(), -2, 2)))

    longest = max(fitted(_ELONGATION) * spread(_ELONGATION_SPREAD), 1.0)
    semi_axes = _semi_axes_mm(volume_mm3, longest, longest ** rng.uniform(0.2, 0.6))
    ragged = spread(_ROUGHNESS_SPREAD)  # a ragged lesion has both deeper and finer notches
    roughness = min(fitted(_ROUGHNESS) * ragged, _ROUGHEST)
    voxel_mm = _voxel_mm(volume_mm3)
    halves = np.ceil(semi_axes * np.sqrt(1.4 + 4.5 * roughness) / voxel_mm).astype(int)
    x, y, z = np.ix_(
        *(np.arange(-n, n + 1) * voxel_mm / a for n, a in zip(halves, semi_axes, strict=True))
    )
    radius = np.sqrt(x**2 + y**2 + z**2)
    noise = _smooth_noise(radius.shape, fitted(_GRAIN_MM) / ragged**0.4 / voxel_mm, rng)
    # The square makes the envelope steeper outside, so that no arm reaches the lattice's edge.
    field = single(roughness * noise - radius**2 / 2)
    if volume_mm3 < _CARVED_FROM_MM3:
        return _scaled(_highest(field, volume_mm3 / voxel_mm**3), volume_mm3, rng)
    core = rounded(semi_axes * _CORE)
    return Cloud(field, voxel_mm, volume_mm3, Shape(semi_axes_mm=core, reach_mm=core))


class Library:
    """The shapes of the lesions in some masks. Each is scaled to the volume that is asked for."""

    def __init__(self, masks: Iterable[Image]) -> None:
        self._lesions = [lesion for mask in masks for lesion in _pieces(mask)]
        if not self._lesions:
            low, high = _LIBRARY_MM3
            raise DataError(
                f"--lesion-library: its masks hold no lesion of {low:g} to {high:g} mm³; "
                "give a pattern that matches lesion masks"
            )
        self._volumes_mm3 = np.array(
            [each.data.sum() * each.grid.voxel_mm3 for each in self._lesions]
        )

    def __call__(self, volume_mm3: float, rng: np.random.Generator) -> Shape:
        apart = np.abs(np.log(self._volumes_mm3 / volume_mm3))
        near = max(np.count_nonzero(apart < np.log(1.5)), _LIBRARY_CHOICE)
        chosen = rng.choice(np.argsort(apart, kind="stable")[:near])
        lesion, own_mm3 = self._lesions[chosen], self._volumes_mm3[chosen]
        extent_mm = (np.array(lesion.grid.shape) - 1) * lesion.grid.spacing_mm
        voxel_mm = max(min(_voxel_mm(own_mm3), 0.5), extent_mm.max() / 150)
        fine = regrid(lesion, lattice(np.ceil(extent_mm / voxel_mm) + 1, voxel_mm))
        return _scaled(_highest(fine.data, own_mm3 / voxel_mm**3), volume_mm3, rng)


def random_axes(rng: np.random.Generator, first: Array | None = None) -> Array:
    """Three orthonormal rows, uniform over all directions or over those around a given first."""
    vectors = rng.normal(size=(3, 3))
    if first is not None:
        vectors[:, 0] = first
    axes, triangle = np.linalg.qr(vectors)
    return np.round((axes * np.where(np.diag(triangle) < 0, -1, 1)).T, 6)


def rounded(values: Any) -> Any:
    """Numbers as a plan holds them: short enough to read, and the same after saving."""
    return np.round(np.asarray(values, float), 6).tolist()


def _semi_axes_mm(volume_mm3: float, longest: float, middle: float) -> Array:
    """From the ratios of two axes to the shortest."""
    return np.array([longest, middle, 1]) * np.cbrt(3 * volume_mm3 / (4 * np.pi * longest * middle))


def _voxel_mm(volume_mm3: float) -> float:
    """Fine enough for an outline, with some thousands of voxels in it."""
    return float(np.clip(np.cbrt(volume_mm3 / 1500), 0.2, 0.6))


def _smooth_noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Array:
    """A Gaussian random field of unit variance."""
    margin = int(np.ceil(2 * sigma))
    noise = rng.standard_normal([n + 2 * margin for n in shape], np.float32)
    for size in shape:
        apart = np.arange(size + 2 * margin)[:, None] - margin - np.arange(size)
        weights = np.exp(-0.5 * np.minimum((apart / sigma) ** 2, 50))
        noise = np.tensordot(noise, weights / np.linalg.norm(weights, axis=0), (0, 0))
    return noise


def _highest(field: Array, count: float) -> Array:
    """The largest piece of a field's `count` highest voxels."""
    rank = max(field.size - max(round(count), 8), 0)
    level = np.partition(field, rank, axis=None)[rank]
    pieces = cc3d.connected_components((field >= level) & (field > field.min()), connectivity=6)
    return pieces == np.bincount(pieces.ravel(order="K"), minlength=2)[1:].argmax() + 1


def _solid_mm3(volume_mm3: float) -> float:
    """Real lesions are measured as masks at 1 mm. There the half maximum lies a little inside a
    convex surface, so a solid is made larger by the layer that its label loses."""
    return volume_mm3 + 0.45 * volume_mm3 ** (2 / 3)


def _scaled(mask: Array, volume_mm3: float, rng: np.random.Generator) -> Shape:
    voxel_mm = np.cbrt(_solid_mm3(volume_mm3) / np.count_nonzero(mask))
    return _shape_of(mask, voxel_mm, rng)


def _shape_of(mask: Array, voxel_mm: float, rng: np.random.Generator) -> Shape:
    mask = mask[bounding_box(mask)]
    voxels = np.argwhere(mask)
    centroid = voxels.mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(voxels.T, bias=True) + np.eye(3) / 12)
    axes = directions.T[::-1]
    axes *= np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]
    outline = Outline(
        shape=mask.shape,
        bits=pack(mask),
        voxel_mm=rounded(voxel_mm),
        centroid=rounded(centroid),
        axes=rounded(axes),
    )
    return Shape(
        semi_axes_mm=rounded(np.sqrt(5 * variances[::-1]) * voxel_mm),
        reach_mm=rounded((np.abs((voxels - centroid) @ axes.T).max(axis=0) + 1) * voxel_mm),
        outline=outline,
        texture=[_wave(rng) for _ in range(_TEXTURE_WAVES)],
    )


def _wave(rng: np.random.Generator) -> Wave:
    direction = rng.normal(size=3)
    length_mm = np.exp(rng.uniform(*np.log(_TEXTURE_MM)))
    return Wave(
        frequency=rounded(direction / np.linalg.norm(direction) * 2 * np.pi / length_mm),
        phase=rounded(rng.uniform(0, 2 * np.pi)),
        amplitude=rounded(_TEXTURE_SD * np.sqrt(2 / _TEXTURE_WAVES)),
    )


def _pieces(mask: Image) -> list[Image]:
    """A mask's 18-connected lesions, each upright in a box of its own."""
    from scipy.ndimage import find_objects

    mask = axis_aligned(mask)[0]
    marked = np.asfortranarray(mask.data[bounding_box(mask.data)])
    if not marked.size:
        return []
    pieces = cc3d.connected_components(marked, connectivity=18)
    found = []
    for index, box in enumerate(find_objects(pieces), 1):
        inside = np.pad(pieces[box] == index, 1)
        if _LIBRARY_MM3[0] <= inside.sum() * mask.grid.voxel_mm3 <= _LIBRARY_MM3[1]:
            found.append(Image(inside, lattice(inside.shape, mask.grid.spacing_mm)))
    return found
