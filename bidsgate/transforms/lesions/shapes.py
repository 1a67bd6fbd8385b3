"""Drawing shapes of a given volume: ellipsoids, irregular ones, and those of real lesions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import axis_aligned, lattice, regrid
from bidsgate.imaging.filters import Separable
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.results.injection import Outline, Shape, Wave
from bidsgate.transforms.host.fields import pack
from bidsgate.transforms.lesions.solids import single

# Fitted to the even-placed half of 20 expert masks (Lesjak et al.), at these volumes.
_FITTED_MM3 = (5, 30, 80, 200, 600, 1500)
_ELONGATION = (2.0, 2.2, 2.3, 3.1, 5.4, 5.4)  # of the envelope: the median, and its log spread
_ELONGATION_SPREAD = 0.38
_ROUGHNESS = (0.22, 0.21, 0.235, 0.42, 1.0, 0.9)  # in radii of the envelope
_ROUGHNESS_SPREAD, _ROUGHEST = 0.55, 1.4
_GRAIN_MM = (0.6, 0.75, 0.9, 1.0, 1.05, 1.15)  # the σ that smooths the noise

_FLATTEST = 1.999  # an ellipsoid's longest axis over its shortest
_OPEN_FROM_MM3 = 150
_CORE = 0.4  # of the envelope's axes
_SPARE = 5  # times its volume, within which an open shape may grow
_TEXTURE_SD, _TEXTURE_WAVES, _TEXTURE_MM = 0.16, 6, (5.0, 16.0)
_LIBRARY_MM3 = (3.0, 10_000.0)  # a smaller piece has no shape; a larger one is many lesions
_LIBRARY_CHOICE = 8


@dataclass(frozen=True)
class OpenShape:
    """A large lesion whose outline is still open: it is the highest part of a field.

    Few places have room for such a shape as it was drawn. So only its core must fit, and the rest
    grows around whatever is in the way, as a real lesion does.
    """

    voxels: Array
    """Those of the field that it may take (N×3, from the field's middle), highest first."""
    voxel_mm: float
    count: float
    """How many it takes."""
    core: Shape
    texture: list[Wave]

    @classmethod
    def of(
        cls, field: Array, voxel_mm: float, semi_axes_mm: Array, texture: list[Wave]
    ) -> OpenShape:
        """With the volume of the ellipsoid that is its envelope."""
        count = _solid_mm3(4 / 3 * np.pi * semi_axes_mm.prod()) / voxel_mm**3
        values, spare = -field.ravel(order="F"), min(round(_SPARE * count), field.size - 1)
        highest = np.flatnonzero(values <= np.partition(values, spare)[spare])
        highest = highest[np.argsort(values[highest], kind="stable")]
        voxels = np.transpose(np.unravel_index(highest, field.shape, order="F"))
        core = _plain(semi_axes_mm * _CORE)
        return cls(voxels - np.array(field.shape) // 2, voxel_mm, count, core, texture)

    @property
    def points_mm(self) -> Array:
        return self.voxels * self.voxel_mm

    def closed(self, allowed: Array, wanted: Array) -> tuple[Shape, Array] | None:
        """The shape in the allowed voxels, with its centroid in millimetres from the field's
        middle; `None` unless they hold one that has some of the wanted voxels."""
        voxels, wanted, count = self.voxels[allowed], wanted[allowed], self.count
        for _ in range(4):
            if count > len(voxels) or not wanted[: round(1.2 * count)].any():
                break
            mask, corner = boxed(voxels[: round(count)], 0)
            mask = _largest_piece(mask)
            share = np.count_nonzero(mask) / self.count
            if share < 0.6:
                break
            if abs(share - 1) < 0.02:
                centroid = np.argwhere(mask).mean(axis=0)
                if not mask[tuple(np.rint(centroid).astype(int))]:
                    break
                shape = _shape_of(mask, self.voxel_mm, self.texture)
                return shape, (centroid + corner) * self.voxel_mm
            count /= share
        return None


ShapeSource = Callable[[float, np.random.Generator], Shape | OpenShape]
"""(volume_mm3, rng)"""


def ellipsoid(volume_mm3: float, rng: np.random.Generator) -> Shape:
    """An ellipsoid whose longest axis is 1 to 2 times its shortest."""
    longest = rng.uniform(1, _FLATTEST)
    return _plain(_semi_axes_mm(volume_mm3, longest, rng.uniform(1, longest)))


def yielding(shape: Shape, rng: np.random.Generator, moulded: bool) -> Shape | OpenShape:
    """For an ellipsoid without room: the flattest that could have been drawn, which fits a sheet of
    white matter best; or, `moulded`, one that also bends around what is in its way."""
    volume_mm3 = 4 / 3 * np.pi * np.prod(shape.semi_axes_mm)
    semi_axes = _semi_axes_mm(volume_mm3, _FLATTEST, rng.uniform(1.3, _FLATTEST))
    if not moulded:
        return _plain(semi_axes)
    voxel_mm = _voxel_mm(volume_mm3)
    return OpenShape.of(-_squared_radii(semi_axes, 1.8, voxel_mm), voxel_mm, semi_axes, [])


def irregular(volume_mm3: float, rng: np.random.Generator) -> Shape | OpenShape:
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
    squares = _squared_radii(semi_axes, np.sqrt(1.4 + 4.5 * roughness), voxel_mm)
    noise = _smooth_noise(squares.shape, fitted(_GRAIN_MM) / ragged**0.4 / voxel_mm, rng)
    # The square makes the envelope steeper outside, so that no arm reaches the lattice's edge.
    field = np.float32(roughness) * noise - squares / 2
    if volume_mm3 < _OPEN_FROM_MM3:
        return _scaled(_highest(field, volume_mm3 / voxel_mm**3), volume_mm3, rng)
    return OpenShape.of(field, voxel_mm, semi_axes, _texture(rng))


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


def principal_axes(points: Array) -> tuple[Array, Array]:
    """The variances of unit cubes at some points (N×3) along their axes, and those axes as rows;
    the longest comes first."""
    centred = points - points.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(points) + np.eye(3) / 12)
    axes = directions.T[::-1]
    return variances[::-1], axes * np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]


def boxed(voxels: Array, margin: int) -> tuple[Array, Array]:
    """Voxels (N×3) as a mask in a box of their own, and that box's first corner."""
    along = np.ascontiguousarray(voxels.T)
    corner = along.min(axis=1) - margin
    mask = np.zeros(along.max(axis=1) - corner + margin + 1, bool, order="F")
    mask[tuple(along - corner[:, None])] = True
    return mask, corner


def rounded(values: Any) -> Any:
    """Numbers as a plan holds them: short enough to read, and the same after saving."""
    return np.round(np.asarray(values, float), 6).tolist()


def _plain(semi_axes_mm: Array) -> Shape:
    return Shape(semi_axes_mm=rounded(semi_axes_mm), reach_mm=rounded(semi_axes_mm))


def _squared_radii(semi_axes_mm: Array, reach: float, voxel_mm: float) -> Array:
    """On a lattice that spans `reach` times an ellipsoid, on whose surface they are 1."""
    halves = np.ceil(semi_axes_mm * reach / voxel_mm).astype(int)
    sides = zip(halves, semi_axes_mm, strict=True)
    z, y, x = np.ix_(*[single(np.arange(-n, n + 1) * voxel_mm / a) ** 2 for n, a in sides][::-1])
    return (z + y + x).T


def _semi_axes_mm(volume_mm3: float, longest: float, middle: float) -> Array:
    """From the ratios of two axes to the shortest."""
    return np.array([longest, middle, 1]) * np.cbrt(3 * volume_mm3 / (4 * np.pi * longest * middle))


def _voxel_mm(volume_mm3: float) -> float:
    """Fine enough for an outline, with a thousand voxels or more in it."""
    return float(np.clip(np.cbrt(volume_mm3 / 1000), 0.2, 0.75))


def _smooth_noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Array:
    """A Gaussian random field of unit variance."""
    margin = int(np.ceil(2 * sigma))
    matrices = []
    for size in shape:
        apart = np.arange(size + 2 * margin) - margin - np.arange(size)[:, None]
        weights = np.exp(-0.5 * np.minimum((apart / sigma) ** 2, 50))
        matrices.append(weights / np.linalg.norm(weights, axis=1, keepdims=True))
    # Uniform noise is the quickest to draw, and Gaussian once it is smoothed.
    noise = rng.random([n + 2 * margin for n in shape[::-1]], np.float32).T - np.float32(0.5)
    return Separable(matrices, np.float64)(noise) * np.float32(np.sqrt(12))


def _highest(field: Array, count: float) -> Array:
    """The largest piece of a field's `count` highest voxels."""
    rank = max(field.size - max(round(count), 8), 0)
    level = np.partition(field.ravel(order="K"), rank)[rank]
    return _largest_piece((field >= level) & (field > field.min()))


def _largest_piece(mask: Array) -> Array:
    pieces, count = label(mask, 6)
    return mask if count < 2 else pieces == np.bincount(pieces.T[mask.T]).argmax()


def _solid_mm3(volume_mm3: float) -> float:
    """Real lesions are measured as masks at 1 mm. There the half maximum lies a little inside a
    convex surface, so a solid is made larger by the layer that its label loses."""
    return volume_mm3 + 0.45 * volume_mm3 ** (2 / 3)


def _scaled(mask: Array, volume_mm3: float, rng: np.random.Generator) -> Shape:
    voxel_mm = np.cbrt(_solid_mm3(volume_mm3) / np.count_nonzero(mask))
    return _shape_of(mask, voxel_mm, _texture(rng))


def _shape_of(mask: Array, voxel_mm: float, texture: list[Wave]) -> Shape:
    mask = mask[bounding_box(mask)]
    voxels = np.argwhere(mask)
    centroid = voxels.mean(axis=0)
    variances, axes = principal_axes(voxels)
    outline = Outline(
        shape=mask.shape,
        bits=pack(mask),
        voxel_mm=rounded(voxel_mm),
        centroid=rounded(centroid),
        axes=rounded(axes),
    )
    return Shape(
        semi_axes_mm=rounded(np.sqrt(5 * variances) * voxel_mm),
        reach_mm=rounded((np.abs((voxels - centroid) @ axes.T).max(axis=0) + 1) * voxel_mm),
        outline=outline,
        texture=texture,
    )


def _texture(rng: np.random.Generator) -> list[Wave]:
    directions = rng.normal(size=(_TEXTURE_WAVES, 3))
    shortest, longest = np.log(_TEXTURE_MM)
    lengths_mm = np.exp(rng.uniform(shortest, longest, _TEXTURE_WAVES))
    frequencies = directions.T * 2 * np.pi / lengths_mm / np.linalg.norm(directions, axis=1)
    phases = rng.uniform(0, 2 * np.pi, _TEXTURE_WAVES)
    amplitude = rounded(_TEXTURE_SD * np.sqrt(2 / _TEXTURE_WAVES))
    return [
        Wave(frequency=frequency, phase=phase, amplitude=amplitude)
        for frequency, phase in zip(rounded(frequencies.T), rounded(phases), strict=True)
    ]


def _pieces(mask: Image) -> list[Image]:
    """A mask's 18-connected lesions, each upright in a box of its own."""
    from scipy.ndimage import find_objects

    mask = axis_aligned(mask)[0]
    marked = mask.data[bounding_box(mask.data)]
    if not marked.size:
        return []
    pieces, _ = label(marked, 18)
    found = []
    for index, box in enumerate(find_objects(pieces), 1):
        inside = np.pad(pieces[box] == index, 1)
        if _LIBRARY_MM3[0] <= inside.sum() * mask.grid.voxel_mm3 <= _LIBRARY_MM3[1]:
            found.append(Image(inside, lattice(inside.shape, mask.grid.spacing_mm)))
    return found
