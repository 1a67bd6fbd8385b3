"""Corruptions of intensity. Each takes and gives an image in anatomical order."""

from __future__ import annotations

import numpy as np

from bidsgate.experiments.robustness.corruptions.axes import along, gaussian_matrix
from bidsgate.experiments.robustness.plans import Bias, Contrast, Noise, Smoothing
from bidsgate.imaging import Array, Image
from bidsgate.transforms.signal import add_rician_noise, chunks, cubic_field


def add_noise(image: Image, plan: Noise) -> Array:
    """Rician noise in every voxel, a stripped scan's background included."""
    values = image.data.ravel(order="F")
    mean = values.mean(dtype=float)
    squares = sum(np.square(values[part] - mean).sum() for part in chunks(values.size))
    sigma = plan.relative_sd * float(np.sqrt(squares / values.size))
    noisy = add_rician_noise(values, sigma, plan.seed) if sigma else values
    return noisy.reshape(image.grid.shape, order="F")


def adjust_contrast(image: Image, plan: Contrast) -> Array:
    """A power law between the image's minimum and its maximum."""
    values = image.data.ravel(order="F")
    low, high = values.min(), values.max()
    result = np.empty_like(values)
    for part in chunks(values.size):
        share = (values[part] - low) / (high - low or 1)
        with np.errstate(divide="ignore"):  # vectorised on more processors than a power is
            result[part] = np.exp(np.log(share) * plan.gamma) * (high - low) + low
    return result.reshape(image.grid.shape, order="F")


def smooth(image: Image, plan: Smoothing) -> Array:
    data = image.data
    for axis, spacing_mm in enumerate(image.grid.spacing_mm):
        data = along(data, gaussian_matrix(data.shape[axis], plan.sigma_mm / spacing_mm), axis)
    return data


def add_bias(image: Image, plan: Bias) -> Array:
    field = cubic_field(plan.coefficients, [np.linspace(-1, 1, n) for n in image.grid.shape])
    np.exp(field, out=field)
    field *= image.data
    return field
