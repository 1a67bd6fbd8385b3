"""Telling brain tissue from the fluid that takes up its loss."""

from __future__ import annotations

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import axis_aligned, local_mean, regrid
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.morphology import distance_mm
from bidsgate.imaging.resample import resample_like

_NOISE_SIGMA_MM = 0.5
_BIAS_SIGMA_MM = 20.0
_BINS = 128
_PURE_FLUID = 0.28  # of white matter, at most, on a T1w or a FLAIR of usual contrast
_BRIGHTEST_FLUID = 0.74  # of the middle class: under 0.65 in real brains, over 0.8 for cortex
_BRIGHT_TISSUE_PERCENTILE = 80
_SHELL_MM, _SHELLS = 2.01, 7
_DIP = 0.2  # in a real brain, each shell holds more tissue than those outside it


def find_tissue(image: Image, brain: Image, modality: str = "T1w", checked: bool = True) -> Image:
    """The brain less its CSF, which is the darkest of three classes of a T1w or a FLAIR.

    `brain` and the result are masks on the image's grid. If `checked`, a brain is refused in which
    what would swell is not fluid, or what would shrink is not all brain.
    """
    tissue = brain.with_data(np.zeros(brain.grid.shape, bool, order="F"))
    whole = axis_aligned(brain)[0]
    box = bounding_box(whole.data)
    inside = whole.crop(box)
    values = regrid(axis_aligned(as_magnitude(image, modality))[0], inside.grid, _NOISE_SIGMA_MM)

    step = (slice(None, None, 2),) * 3
    sample, counted = values.crop(step), inside.data[step]
    # The bright class is white matter on a T1w, so its mean nearby follows the coil's bias.
    bright = counted & (sample.data >= _class_limits(sample.data[counted])[1])
    bright &= sample.data <= np.percentile(sample.data[counted], 99.5)
    level = local_mean(sample, bright, _BIAS_SIGMA_MM, float(np.median(sample.data[bright])))
    flat = values.data / regrid(level, values.grid).data
    found = inside.data & (flat >= _fluid_limit(flat[step][counted], checked))
    if checked:
        _refuse_scalp(found[step], sample.with_data(counted))
    tissue.canonical().data[box] = found
    return tissue


def bright_on_flair(flair: Image, tissue: Image) -> Array:
    """What cannot be CSF, however dark it is on T1w: it is brighter on FLAIR than most tissue."""
    values = resample_like(flair, tissue.grid).data
    shown = values != 0  # a slab does not reach everywhere
    sample = values[tissue.data & shown]
    if not sample.size:
        return np.zeros_like(tissue.data)
    return shown & (values > np.percentile(sample, _BRIGHT_TISSUE_PERCENTILE))


def _fluid_limit(values: Array, checked: bool) -> float:
    """Otsu's lower threshold, but at most half-way from pure fluid to the middle class.

    A child has so little fluid that Otsu's method would fill its class up with cortex.
    """
    low, high = _class_limits(values)
    # Where fluid is scarce, even the darker part of its class is mixed with tissue.
    fluid = np.clip(_PURE_FLUID, *np.percentile(values[values <= low], [4, 15]))
    middle = np.median(values[(values >= low) & (values <= high)])
    limit = float(min(low, (fluid + middle) / 2))
    if checked and np.median(values[values <= limit]) > _BRIGHTEST_FLUID * middle:
        raise DataError(
            "the darkest part of the brain is nearly as bright as cortex, so cortex would swell in "
            "place of CSF; give a --mask that includes the ventricles and sulci, or --model radial"
        )
    return limit


def _refuse_scalp(tissue: Array, brain: Image) -> None:
    """A dark layer under a brighter rim is the skull."""
    depth_mm = distance_mm(~brain.data, brain.grid.spacing_mm)[brain.data]
    shells = np.minimum(depth_mm / _SHELL_MM, _SHELLS).astype(np.intp)
    counts = np.bincount(shells)[:_SHELLS]
    shares = np.bincount(shells, tissue[brain.data])[:_SHELLS][counts > 0] / counts[counts > 0]
    if (np.maximum.accumulate(shares) - shares > _DIP).any():
        raise DataError(
            "the brain mask takes in skull and scalp, which would count as brain tissue; give a "
            "--mask of the brain alone"
        )


def _class_limits(values: Array) -> Array:
    """Otsu's two thresholds. Vessels and fat are clipped, or they would form their own class."""
    low, high = np.percentile(values, [0.1, 99.5])
    counts, edges = np.histogram(np.clip(values, low, high), _BINS)
    if high <= 0 or np.count_nonzero(counts) < 3:
        raise DataError(
            "the brain has no contrast between tissue and CSF; check the image and the brain mask"
        )
    # Every pair of cuts at once: importing scikit-image's would take longer than the whole warp.
    count, total = (np.cumsum([0, *each]) for each in (counts, counts * np.arange(_BINS)))
    merit = (total - total[:, None]) ** 2 / np.maximum(count - count[:, None], 1)
    between = np.triu(merit[0, :, None] + merit + merit[:, -1], 1)
    return edges[list(np.unravel_index(between.argmax(), between.shape))]
