"""Corruptions of intensity: each one's parameters, how they are drawn, and what they do."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.filters import gaussian
from bidsgate.results.base import Record
from bidsgate.transforms.maps import add_gaussian_noise
from bidsgate.transforms.signal import CUBIC_TERMS, add_rician_noise, chunks, cubic_field


class Noise(Record):
    relative_sd: float
    """Over the SD of the whole image."""
    seed: int


def draw_noise(severity: int, grid: Grid, rng: Generator) -> Noise:
    return Noise(relative_sd=0.16 * severity, seed=int(rng.integers(2**48)))


def add_noise(image: Image, plan: Noise) -> Array:
    """Rician noise in every voxel, a stripped scan's background included."""
    values = image.data.ravel(order="F")
    sigma = plan.relative_sd * _sd(values)
    noisy = add_rician_noise(values, sigma, plan.seed) if sigma else values
    return noisy.reshape(image.grid.shape, order="F")


def add_noise_to_map(image: Image, plan: Noise) -> Array:
    values = image.data.ravel(order="F")
    noisy = add_gaussian_noise(values, plan.relative_sd * _sd(values), plan.seed)
    return noisy.reshape(image.grid.shape, order="F")


def _sd(values: Array) -> float:
    mean = values.mean(dtype=float)
    squares = sum(np.square(values[part] - mean).sum() for part in chunks(values.size))
    return float(np.sqrt(squares / values.size))


class PowerLaw(Record):
    gamma: float


def draw_compression(severity: int, grid: Grid, rng: Generator) -> PowerLaw:
    return PowerLaw(gamma=1 - 0.14 * severity)


def draw_expansion(severity: int, grid: Grid, rng: Generator) -> PowerLaw:
    return PowerLaw(gamma=1 + 0.4 * severity)


def adjust_contrast(image: Image, plan: PowerLaw) -> Array:
    """A power law between the image's minimum and its maximum."""
    values = image.data.ravel(order="F")
    low, high = values.min(), values.max()
    result = np.empty_like(values)
    for part in chunks(values.size):
        share = (values[part] - low) / (high - low or 1)
        with np.errstate(divide="ignore"):  # vectorised on more processors than a power is
            result[part] = np.exp(np.log(share) * plan.gamma) * (high - low) + low
    return result.reshape(image.grid.shape, order="F")


class Smoothing(Record):
    sigma_mm: float


def draw_smoothing(severity: int, grid: Grid, rng: Generator) -> Smoothing:
    return Smoothing(sigma_mm=0.8 * severity)


def smooth(image: Image, plan: Smoothing) -> Array:
    return gaussian(image.data, plan.sigma_mm / image.grid.spacing_mm)


class Bias(Record):
    coefficients: list[float]
    """Of the field's logarithm: a cubic in R, A and S, each from −1 to 1 across the image."""


def draw_bias(severity: int, grid: Grid, rng: Generator) -> Bias:
    return Bias(coefficients=(0.3 * severity * rng.uniform(-1, 1, len(CUBIC_TERMS))).tolist())


def add_bias(image: Image, plan: Bias) -> Array:
    field = cubic_field(plan.coefficients, [np.linspace(-1, 1, n) for n in image.grid.shape])
    np.exp(field, out=field)
    field *= image.data
    return field
