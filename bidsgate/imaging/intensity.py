"""Where an image's true zero lies, whatever was done to its intensities.

A magnitude image is zero where nothing gives signal. Scans are often shared shifted or z-scored,
over the whole image or within the brain, and a ratio such as MP2RAGE's has loud noise in place of
dark air. Contrast, noise and bias mean something only above the true zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.filters import Separable, gaussian_matrix
from bidsgate.imaging.grid import Array
from bidsgate.imaging.image import Image

_SAMPLE_MM = 4.0
_AIR_MM = 110.0  # from the middle of what an image shows; little of a head lies farther
_NECK_MM3 = 2e6  # and no more than this
# These are shares of the range from the darkest value to that of bright tissue.
_NEAR = 0.04
_AIR = 0.25  # the noise of a magnitude image is no brighter
_FLUID = 0.4  # nor is the darkest fluid of a T1w or a FLAIR
_BRIGHT = 0.2  # air that is brighter may be the noise of a ratio
_LOUD = 0.06  # between neighbours in it, even after interpolation


@dataclass(frozen=True)
class Background:
    """What an image holds where there is no tissue."""

    zero: float  # the value of no signal
    fill: float | None = None  # a constant that masking or padding left, if it is not `zero`
    noise: float = 0.0  # the usual step between neighbours in air, if that is as bright as tissue
    blurred: bool = False  # whether air is as bright as tissue, and too smooth to be told from it
    measured: bool = True  # false if `zero` is only the darkest value within a mask


def true_zero(image: Image, modality: str) -> float:
    """The value that no signal has in this image: exactly 0 unless its intensities were shifted.

    Raises
    ------
    DataError
        If the image was normalised within a mask, which leaves nothing to tell its zero by.
    """
    background = find_background(image, modality)
    if not background.measured:
        raise DataError(
            f"the {modality} was normalised (z-scored or shifted) within a mask, so its true zero "
            "is lost and contrast cannot be measured; give it as it was before"
        )
    return background.zero


def as_magnitude(image: Image, modality: str) -> Image:
    """The image with its zero at 0 and a dark background; itself, if it is like that already.

    It refuses nothing. Where the true zero is lost, the darkest fluid stands in, which is good
    enough to find anatomy.
    """
    background = find_background(image, modality)
    if not (background.zero or background.noise) and background.fill is None:
        return image
    data = np.subtract(image.data, background.zero, dtype=np.float32, order="F")
    if background.fill is not None:
        data *= image.data != background.fill
    result = image.with_data(data)
    if background.noise:
        result.canonical().data[_noisy(image.canonical(), background.noise)] = 0
    return result


def find_background(image: Image, modality: str) -> Background:
    """Judge the background from a sample of the voxels. A shift or a gain moves it along."""
    image = image.canonical()
    spacing_mm = image.grid.spacing_mm.round(4)
    steps = np.minimum(np.rint(_SAMPLE_MM / spacing_mm), np.array(image.grid.shape) // 8).clip(1)
    box = tuple(slice(None, None, int(step)) for step in steps)
    sample = np.asfortranarray(image.data[box], np.float32)
    faces = [np.moveaxis(sample, axis, 0)[[0, -1]].ravel() for axis in range(3)]
    values, counts = np.unique(np.concatenate(faces), return_counts=True)
    filled = counts.max() > 0.2 * counts.sum()
    fill = float(values[counts.argmax()]) if filled else 0.0
    shown = sample != fill
    values = sample.T[shown.T]
    if values.size < 1000:
        return Background(0.0)
    darkest, dark, tenth = map(float, np.percentile(values, [0.05, 3, 10]))
    span = float(np.percentile(values[values >= values.mean()], 60)) - darkest
    near = _NEAR * span

    far = shown & _far_from_middle(shown, spacing_mm * steps)
    low = middle = high = darkest
    if np.count_nonzero(far) > 0.03 * values.size:
        low, middle, high = map(float, np.percentile(sample[far], [25, 50, 75]))
    # Where the air was masked, what lies far is the neck.
    is_air = np.count_nonzero(far) * np.prod(spacing_mm * steps) > _NECK_MM3
    if (is_air or not filled) and middle - darkest > _BRIGHT * span:
        differences = np.abs(sample - np.roll(image.data, 1, spacing_mm.argmin())[box])
        step = float(np.median(differences[far]))
        # Noise differs as much between neighbours as across the image, and tissue does not.
        is_noise = step > max(_LOUD * span, 0.3 * (high - low))
        # The head must be much quieter, or this is only a noisy magnitude image.
        if is_noise and np.percentile(differences[shown & ~far], 15) < 0.2 * step:
            zero = 0.0 if abs(darkest) < near else darkest
            return Background(zero, fill if filled and fill != zero else None, step)
        if is_air and middle - darkest > 2 * max(_BRIGHT * span, high - low):
            return Background(darkest, blurred=True)

    has_air = (low < high < darkest + _AIR * span) or tenth - darkest < near
    masked = filled and not has_air
    # A mask's filling is the zero if it lies just below the brain's darkest values.
    gap = _FLUID * span if modality in ("T1w", "FLAIR") else np.inf
    if masked and darkest - gap < fill < dark + near:
        zero, measured = fill, True
    else:
        zero, measured = darkest, not masked
    # Noise about a true zero reaches below it.
    if zero - near < 0 < (middle if has_air else zero) + near:
        zero = 0.0
    apart = abs(fill - zero) > near and np.count_nonzero(shown) < 0.995 * shown.size
    return Background(zero, fill if apart else None, measured=measured)


def _far_from_middle(shown: Array, spacing_mm: Array) -> Array:
    squares = []
    for axis, index in enumerate(np.ogrid[tuple(map(slice, shown.shape))]):
        counts = shown.sum(axis=tuple({0, 1, 2} - {axis}), keepdims=True)
        squares.append(((index - (index * counts).sum() / counts.sum()) * spacing_mm[axis]) ** 2)
    return squares[0] + squares[1] + squares[2] > _AIR_MM**2


def _noisy(image: Image, step: float) -> Array:
    """Where neighbours differ about as much as they do in air."""
    data, spacing_mm = np.asfortranarray(image.data, np.float32), image.grid.spacing_mm.round(4)
    # Second differences, which the ramp between two tissues does not raise.
    bends = np.zeros_like(data)
    axes = np.flatnonzero(spacing_mm < 1.6 * spacing_mm.min())
    for axis in axes:
        line = np.moveaxis(data, axis, 0)
        bend = np.minimum(np.abs(np.diff(line, 2, axis=0)), np.float32(2 * step))
        total = np.moveaxis(bends, axis, 0)
        total[1:-1] += bend
        total[[0, -1]] += bend[[0, -1]]
    sigmas = np.maximum(1.0, 0.6 * spacing_mm.min()) / spacing_mm
    blur = Separable(list(map(gaussian_matrix, data.shape, sigmas)), np.float64)
    return blur(bends, above=0.85 * step * len(axes))
