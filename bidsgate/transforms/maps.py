"""Noise and artefacts in a quantitative map, such as ADC, which is computed from other images."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bidsgate.imaging import Array, Image

# b × ADC in brain tissue: 1,000 s/mm² × 0.0008 mm²/s. Maps come in many units, so a map's median is
# taken for that tissue.
_USUAL_EXPONENT = 0.8
_LEAST_SIGNAL = 0.01  # of the unweighted signal, so that the logarithm stays finite


def add_gaussian_noise(values: Array, sigma: float, seed: int) -> Array:
    """Noise of mean zero, since a map is a logarithm of a ratio and has no Rician floor.

    Zeros, where the map was not computed, stay zero. As on a scanner, none is made negative.
    """
    noisy = values.copy()
    inside = values != 0
    own = values[inside]
    noise = np.random.default_rng(seed).standard_normal(own.size, np.float32) * np.float32(sigma)
    noisy[inside] = np.maximum(own + noise, np.minimum(own, 0))
    return noisy


def through_its_images(image: Image, artefact: Callable[[Image], Array]) -> Array:
    """The map as computed from an unweighted and a weighted image that both have an artefact.

    The unweighted image is taken as uniform where the map is not zero. What the artefact does to
    both cancels, so the map changes only where it mixes unlike tissues, and within its own range.
    """
    inside = image.data != 0
    exponent_per_unit = np.float32(_USUAL_EXPONENT / np.median(np.abs(image.data[inside])))
    unweighted = inside.astype(np.float32)
    weighted = unweighted * np.exp(-exponent_per_unit * image.data.clip(0))
    unweighted, weighted = (
        np.maximum(artefact(image.with_data(each)), np.float32(_LEAST_SIGNAL))
        for each in (unweighted, weighted)
    )
    computed = np.log(unweighted / weighted) / exponent_per_unit
    return computed.clip(0, image.data.max()) * inside
