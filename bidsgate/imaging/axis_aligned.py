"""Fast filtering and sampling along an image's own axes, for registration.

An *axis-aligned* image has its axes nearest to RAS, and a diagonal affine with voxel 0 at the
origin. What is computed from it depends neither on the order in which the file stores its axes nor
on where the scanner put the origin, and resampling between such grids is three matrix products.
"""

from __future__ import annotations

from copy import copy
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from bidsgate.errors import DataError
from bidsgate.imaging.filters import Separable, gaussian_matrix, masked_mean
from bidsgate.imaging.grid import Array, Grid, forwards
from bidsgate.imaging.image import Image


def axis_aligned(image: Image) -> tuple[Image, Array]:
    """An axis-aligned view of the image, and the 4×4 transform from its frame to the world."""
    turned = image.canonical()
    # Rounded, because a header's float32 changes in its last digit when the axes are reordered.
    grid = lattice(turned.grid.shape, np.round(turned.grid.spacing_mm, 4))
    return Image(turned.data, grid), turned.grid.affine @ grid.inverse


def lattice(shape: ArrayLike, spacing_mm: ArrayLike, origin_mm: ArrayLike = 0.0) -> Grid:
    """A grid with a diagonal affine."""
    affine = np.diag([*np.broadcast_to(spacing_mm, 3), 1.0])
    affine[:3, 3] = origin_mm
    return Grid(tuple(np.asarray(shape)), affine)


def respaced(grid: Grid, spacing_mm: ArrayLike) -> Grid:
    """The grid of another spacing that starts at the same voxel and stays within this one."""
    extent_mm = (np.array(grid.shape) - 1) * grid.spacing_mm
    return lattice(np.floor(extent_mm / spacing_mm + 1e-6) + 1, spacing_mm, grid.affine[:3, 3])


def axes_mm(grid: Grid) -> list[Array]:
    """The voxel centres along each axis of a diagonal grid."""
    return [grid.affine[a, 3] + grid.affine[a, a] * np.arange(grid.shape[a]) for a in range(3)]


def points_mm(grid: Grid, where: Array) -> Array:
    """The centres (3×N, float32) of the voxels of a mask on a diagonal grid."""
    found = zip(axes_mm(grid), np.nonzero(where), strict=True)
    return np.array([axis[index] for axis, index in found], np.float32)


def apply_affine(matrix: Array, points: Array) -> Array:
    """Points (3×N) under a 4×4 transform, as float32."""
    # Summed in float64, so that the result does not depend on the BLAS kernels.
    single = matrix[:3].astype(np.float32).astype(float)
    moved = single[:, :3] @ points.astype(float, copy=False)
    moved += single[:, 3:]
    return moved.astype(np.float32)


def rotation(vector_rad: ArrayLike) -> Array:
    """The 3×3 rotation about a vector, by its length."""
    angle = np.linalg.norm(vector_rad)
    cross = np.cross(np.eye(3), np.asarray(vector_rad) / (angle or 1.0))
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def angle_deg(matrix: Array) -> float:
    """By how much a 3×3 rotation turns."""
    return float(np.degrees(np.arccos(np.clip((np.trace(matrix) - 1) / 2, -1, 1))))


def solve(matrix: Array, vector: Array) -> Array:
    """The solution of a linear system, rounded far above the differences between BLAS kernels."""
    return np.linalg.solve(matrix, vector).round(5)


class Regridder(Separable):
    """Gaussian smoothing, then linear interpolation, from one diagonal grid to another.

    Edges are mirrored, so nothing darkens towards the end of a slab. The result is the same with
    any BLAS kernels.
    """

    def __init__(
        self,
        source: Grid,
        target: Grid,
        sigma_mm: ArrayLike = 0.0,
        order: tuple[int, ...] = (0, 1, 2),
    ) -> None:
        """`order` is that of the axes in the arrays that go in and come out."""
        sigmas = np.broadcast_to(sigma_mm, 3) / source.spacing_mm
        matrices = []
        for axis, (size, centres) in enumerate(zip(source.shape, axes_mm(target), strict=True)):
            positions = ((centres - source.affine[axis, 3]) / source.affine[axis, axis]).round(9)
            low = positions.clip(0, size - 1).astype(int)
            past = (positions.clip(0, size - 1) - low).astype(np.float32)[:, None]
            blur = gaussian_matrix(size, sigmas[axis], truncate=3)
            rows = blur[low]
            if past.any():
                rows = (1 - past) * rows + past * blur[np.minimum(low + 1, size - 1)]
            matrices.append(rows)
        # Copying voxels, or averaging two, rounds alike in any order, so float32 will do.
        halves = order == (0, 1, 2) and all(
            ((rows == 0) | (rows == 0.5) | (rows == 1)).all() for rows in matrices
        )
        super().__init__([matrices[axis] for axis in order], np.float32 if halves else np.float64)


def regrid(image: Image, grid: Grid, sigma_mm: ArrayLike = 0.0) -> Image:
    """A diagonal image, smoothed, on another diagonal grid."""
    # The large array is read in the order in which it is stored, and the result is turned instead.
    source = image.crop(forwards(image.data))
    order = tuple(np.argsort(source.data.strides, stable=True))
    values = Regridder(source.grid, grid, sigma_mm, order)(source.data.transpose(order))
    return Image(np.asfortranarray(values.transpose(np.argsort(order))), grid)


def coarsened(image: Image, spacing_mm: float) -> Image:
    """A diagonal image at another spacing, smoothed by what keeps it from aliasing."""
    sigma_mm = 0.45 * np.sqrt(np.maximum(spacing_mm**2 - image.grid.spacing_mm**2, 0))
    return regrid(image, respaced(image.grid, spacing_mm), sigma_mm)


def local_mean(image: Image, weights: Array, sigma_mm: float, default: float) -> Image:
    """The weighted mean of a diagonal image near each voxel, such as a tissue's level under bias.

    It is `default` far from any weight. A wide mean is found on a coarser grid, and interpolated.
    """
    coarse = respaced(image.grid, np.maximum(image.grid.spacing_mm, 0.4 * sigma_mm))
    mean = masked_mean(Regridder(image.grid, coarse, sigma_mm), image.data, weights, default)
    return regrid(Image(mean, coarse), image.grid)


def coarse_head(image: Image, modality: str, spacing_mm: float, least_mm: float = 16.0) -> Image:
    """`coarsened`, for an image that is refused unless it could hold a head."""
    extent_mm = image.grid.spacing_mm * (np.array(image.grid.shape) - 1)
    if extent_mm.min() < least_mm or extent_mm.max() > 700:
        raise DataError(
            f"the {modality} spans {'×'.join(f'{mm:.0f}' for mm in extent_mm)} mm, which is no "
            "head; check the voxel size and units in its header, or leave it out with "
            "--bids-filter-file"
        )
    coarse = coarsened(image, spacing_mm)
    if coarse.data.max() <= max(1.001 * coarse.data.min(), 0):
        raise DataError(f"the {modality} is blank; check how it was converted")
    return coarse


def scalped(image: Image) -> Image:
    """A 2 mm image opened by an 8 mm cube. That removes the scalp, which can pass for cortex."""
    data = image.data.copy(order="F")
    for extreme, forward in ((np.minimum, True), (np.maximum, False)):
        for axis, step in product(range(3), (1, 2)):
            view = np.moveaxis(data, axis, 0)[:: 1 if forward else -1]
            extreme(view[:-step], view[step:], out=view[:-step])
    return image.with_data(data)


class Sampler:
    """Trilinear interpolation at fixed points (3×N, mm) of any array on one diagonal grid.

    Points outside take the nearest edge's value; `inside` says which ones do not.
    """

    def __init__(self, grid: Grid, points: Array, sums: DTypeLike = np.float32) -> None:
        """`sums` is the type of the arithmetic, and of the values."""
        self._sums = sums
        points = np.ascontiguousarray(points)
        self._per_mm = (1 / grid.spacing_mm[:, None]).astype(np.float32)
        voxels = (points - grid.affine[:3, 3:].astype(np.float32)) * self._per_mm
        last = np.array(grid.shape, np.float32)[:, None] - 1
        kept = np.clip(voxels, 0, last - np.float32(1e-3))
        self.inside = (np.abs(voxels - kept) < 0.01).all(axis=0)
        low = np.floor(kept)
        self._fractions = kept - low
        self._row, self._slice = grid.shape[0], grid.shape[0] * grid.shape[1]
        x, y, z = low.astype(np.int32)
        self._first = (x + y * self._row + z * self._slice).astype(np.intp)

    def __call__(self, data: Array) -> Array:
        return self._interpolate(data)[0]

    def near(self, mask: Array) -> tuple[Array, Sampler]:
        """The points whose lowest neighbour is in a mask, and a sampler of those alone."""
        kept, part = np.flatnonzero(mask.ravel(order="F").take(self._first)), copy(self)
        part._first, part._fractions = self._first[kept], self._fractions.take(kept, axis=1)
        part.inside = self.inside[kept]
        return kept, part

    def with_gradient(self, data: Array) -> tuple[Array, Array]:
        """The values, and their slopes (3×N) per millimetre."""
        values, dx, dy, dz = self._interpolate(data)
        _, fy, fz = self._fractions
        dx = dx[::2] + fy * (dx[1::2] - dx[::2])
        slopes = [dx[0] + fz * (dx[1] - dx[0]), dy[0] + fz * (dy[1] - dy[0]), dz]
        return values, np.array(slopes) * self._per_mm

    def _interpolate(self, data: Array) -> tuple[Array, Array, Array, Array]:
        flat = data.ravel(order="F").astype(self._sums, copy=False)
        starts = (0, self._row, self._slice, self._slice + self._row)
        low, dx = np.empty((2, 4, len(self._first)), self._sums)
        for corner, start in enumerate(starts):
            flat[start:].take(self._first, out=low[corner], mode="wrap")
            flat[start + 1 :].take(self._first, out=dx[corner], mode="wrap")
        fx, fy, fz = self._fractions
        dx -= low
        low += fx * dx
        dy = low[1::2] - low[::2]
        planes = low[::2] + fy * dy
        dz = planes[1] - planes[0]
        return planes[0] + fz * dz, dx, dy, dz


class Matcher:
    """Finds where a weighted pattern correlates best with an image, over all whole-voxel shifts."""

    def __init__(self, image: Image, margin_mm: float) -> None:
        self.grid = image.grid
        margin = margin_mm / image.grid.spacing_mm[0]
        self._shape = [8 * round((n + margin) / 8) for n in image.grid.shape]  # quick to transform
        powers = np.array([np.ones_like(image.data), image.data, image.data**2])
        self._spectra = np.fft.rfftn(powers, self._shape, axes=(1, 2, 3))

    def best(self, offsets_mm: Array, values: Array) -> tuple[float, Array]:
        """The score, and the place of the pattern's origin. Offsets (3×N) are whole voxels.

        Only the part within the image is compared, and the score falls as that part shrinks.
        """
        voxels = np.rint(offsets_mm / self.grid.spacing_mm[:, None]).astype(int)
        pattern = np.zeros((3, *self._shape), np.float32)
        pattern[(slice(None), *(voxels % np.array(self._shape)[:, None]))] = [
            np.ones_like(values),
            values,
            values**2,
        ]
        spectra = np.fft.rfftn(pattern, axes=(1, 2, 3)).conj()
        products = self._spectra[[0, 1, 2, 0, 0, 1]] * spectra[[0, 0, 0, 1, 2, 1]]
        sums = np.fft.irfftn(products, self._shape, axes=(1, 2, 3))
        count, a, aa, b, bb, ab = sums[(slice(None), *map(slice, self.grid.shape))]
        count = np.maximum(count, 1)
        # The floor keeps an empty region from scoring by its rounding errors.
        spread = np.maximum(aa - a * a / count, 1e-3 * count) * np.maximum(bb - b * b / count, 1e-3)
        score = (ab - a * b / count) / np.sqrt(spread) * (count / len(values)) ** 0.25
        place = np.unravel_index(score.argmax(), score.shape)
        return float(score[place]), self.grid.to_world(place)
