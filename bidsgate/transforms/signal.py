"""Noise, smooth fields and movements, along anatomical axes whatever the storage order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.imaging.intensity import true_zero
from bidsgate.results.acquisition import Rigid

# Powers of x, y and z in a cubic polynomial, in the order in which its coefficients are recorded.
CUBIC_TERMS = tuple(powers for powers in product(range(4), repeat=3) if sum(powers) <= 3)

# Temporaries of this many values stay in the processor's cache.
CHUNK_VOXELS = 2**16
# Interpolation leaves a little undershoot in a magnitude image; a z-scored one has far more.
_MAX_NEGATIVE_SHARE = 0.1
_DRAWN_VALUES = 16  # an image of so few was drawn, and has no dark fluid to tell its zero by


def in_anatomical_order(image: Image, dtype: DTypeLike = np.float32) -> Image:
    """The image with its axes nearest to RAS, in Fortran order."""
    canonical = image.canonical()
    return canonical.with_data(np.asfortranarray(canonical.data).astype(dtype, copy=False))


def stored_like(canonical: Image, source: Image) -> Image:
    """A view of `in_anatomical_order`'s voxels in their source's order, with its header."""
    return source.with_data(canonical.reordered_like(source.grid).data)


def chunks(size: int, step: int = CHUNK_VOXELS) -> Iterator[slice]:
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def zero_of(scan: Scan, name: str) -> float:
    """As `magnitude_zero`, for a scan's channel. A quantitative map has its true zero at 0."""
    image = scan.images[name]
    if not scan.channel(name).quantitative:
        return magnitude_zero(name, image)
    if not image.data.any():
        raise DataError(f"the {name} is blank; check the file")
    return 0.0


def magnitude_zero(modality: str, image: Image) -> float:
    """The level above which Rician noise and bias fields act; 0 unless the image was shifted.

    An image on which they would mean nothing is refused.
    """
    sample = image.canonical().data[::5, ::5, ::5]
    zero = true_zero(image, modality) if np.unique(sample).size > _DRAWN_VALUES else 0.0
    sample = sample - np.float32(zero)
    positive, negative = (sample.clip(*ends).sum(dtype=float) for ends in ((0, None), (None, 0)))
    if -negative > _MAX_NEGATIVE_SHARE * positive:
        raise DataError(
            f"the {modality} has many negative values, so it is not a magnitude image; give it as "
            "it was before its intensities were normalised"
        )
    if not positive:
        raise DataError(f"the {modality} is blank; check the file")
    return zero


def cubic_field(coefficients: Sequence[float], coordinates: Sequence[Array]) -> Array:
    """Σ c·xⁱyʲzᵏ over `CUBIC_TERMS`, on the grid of three coordinate vectors."""
    cube = np.zeros((4, 4, 4))
    cube[tuple(np.transpose(CUBIC_TERMS))] = coefficients
    x, y, z = (np.vander(values, 4, increasing=True) for values in coordinates)
    rows = np.einsum("ijk,yj,zk->zyi", cube, y, z)
    field = np.empty((len(z), len(y), len(x)), np.float32)
    for plane, own in zip(field, rows, strict=True):
        plane[:] = own @ x.T  # in float64, so that no BLAS kernel changes the result
    return field.T


def add_rician_noise(values: Array, sigma: float, seed: int) -> Array:
    """|value + n₁ + i·n₂| for each of a float32 vector, with independent normals of SD `sigma`."""
    bits = np.random.SFC64(seed)
    noisy = np.empty_like(values)
    for part in chunks(values.size):
        # Complex Gaussian noise is a Rayleigh radius at a uniform angle, which costs a third of
        # what two normal draws do.
        radius, angle = bits.random_raw(part.stop - part.start).view(np.uint32).reshape(2, -1)
        radius = np.log((radius.astype(np.float32) + 0.5) * 2.0**-32)
        radius = np.sqrt(radius * -2, out=radius)
        angle = angle.astype(np.float32) * (2 * np.pi * 2.0**-32)
        # In units of sigma, so that squares of very large or small intensities stay in range.
        real = np.cos(angle) * radius + values[part] / float(sigma)
        imaginary = np.sin(angle) * radius
        noisy[part] = np.sqrt(real * real + imaginary * imaginary) * float(sigma)
    return noisy


def rigid_matrix(angles_deg: Sequence[float], shift_mm: Sequence[float], centre_mm: Array) -> Array:
    """Turn about the A, the R and the S axis through a centre, in ITK's order; then shift."""
    rotation = np.eye(3)
    for axis in (1, 0, 2):
        angle = np.radians(angles_deg[axis])
        a, b = (axis + 1) % 3, (axis + 2) % 3
        turn = np.eye(3)
        turn[[a, a, b, b], [a, b, a, b]] = (
            np.cos(angle),
            -np.sin(angle),
            np.sin(angle),
            np.cos(angle),
        )
        rotation = turn @ rotation
    matrix = np.eye(4)
    matrix[:3, :3] = rotation
    matrix[:3, 3] = centre_mm - rotation @ centre_mm + shift_mm
    return matrix


def draw_rigid(grid: Grid, rng: np.random.Generator, degrees: float, mm: float) -> Rigid:
    """Three angles and three shifts, each uniform within ± a bound, about a grid's centre."""
    angles_deg = rng.uniform(-degrees, degrees, 3).tolist()
    shift_mm = rng.uniform(-mm, mm, 3).tolist()
    # Rounded, because a header's float32 puts the centre elsewhere in each storage order.
    matrix = rigid_matrix(angles_deg, shift_mm, grid.centre_mm.round(2))
    return Rigid(angles_deg=angles_deg, shift_mm=shift_mm, matrix=matrix.round(9).tolist())
