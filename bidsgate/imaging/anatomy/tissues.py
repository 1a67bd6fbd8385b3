"""Tissues at 1 mm, from a scan's intensities weighed against the warped template."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.anatomy.warp import TemplateFit
from bidsgate.imaging.axis_aligned import Regridder, regrid, respaced
from bidsgate.imaging.filters import masked_mean
from bidsgate.imaging.grid import Array, Grid, bounding_box
from bidsgate.imaging.image import Image
from bidsgate.imaging.morphology import label

_NOISE_SIGMA_MM = 0.65
_CLEAR_LOG_ODDS = 1.0  # a little over even odds, so that partial voxels are neither tissue
_MOST_EVIDENCE = 5.5  # in log odds: a dark lesion deep in white matter is still not cortex


@dataclass(frozen=True)
class Tissues:
    """Masks on the working grid."""

    white_matter: Array
    ventricles: Array
    cortex: Array
    infratentorial: Array
    brainstem: Array


@dataclass(frozen=True)
class _Levels:
    """Intensities as shares of white matter's."""

    grey: float
    fluid: float
    white_spread: float


def classify(image: Image, modality: str, fit: TemplateFit, brain: Array, grid: Grid) -> Tissues:
    """Classify an axis-aligned image on a 1 mm grid. `brain` is a mask on `fit.grid`."""
    names = ("white", "grey", "placeable", "nuclei", "ventricles", "ventricle_reach")
    white, grey, placeable, nuclei, ventricles, reach, below, stem = (
        pulled.data for pulled in fit.pull(brain, *names, "infratentorial", "brainstem")
    )
    finer = Regridder(fit.grid, grid)
    values = regrid(image, grid, _NOISE_SIGMA_MM).data
    coarse = Regridder(grid, fit.grid)(values)
    if np.count_nonzero(white > 0.9) < 500:
        raise DataError(
            f"the {modality} shows almost no white matter within the brain mask; check the mask, "
            "or give --dseg"
        )
    bias = _white_level(Image(coarse, fit.grid), white, modality)
    coarse /= bias
    values /= finer(bias)
    levels = _levels(coarse, white, grey * (1 - nuclei), ventricles, modality)

    # Two classes of one spread: the log odds of white matter are linear in intensity. Where there
    # is little contrast, as on FLAIR, the slope is small and the template decides.
    slope = (1 - levels.grey) / max(levels.white_spread, abs(1 - levels.grey) / 5) ** 2
    midway = (1 + levels.grey) / 2
    log_odds = values - np.float32(midway)
    log_odds *= np.float32(slope)
    # A voxel beyond white matter's level, as fat is, is no more likely to be white matter.
    np.clip(log_odds, -_MOST_EVIDENCE, min(slope * (1 - midway), _MOST_EVIDENCE), out=log_odds)
    share = np.clip(placeable, 0.02, 0.98)
    log_odds += finer(np.log(share / (1 - share)))

    darkest_grey = min(levels.grey, 1)
    tissue = values > (levels.fluid + darkest_grey) / 2
    infratentorial = finer(below, above=0.5)
    # The nuclei get a margin: on many scans their border with white matter cannot be seen.
    tissue &= ~finer(nuclei, above=0.08)

    white_matter = (log_odds > _CLEAR_LOG_ODDS) & tissue
    reach_of_white = max(3 * levels.white_spread, 0.15)
    white_matter &= values > min(midway, 1 - reach_of_white)
    white_matter &= values < 1 + 1.5 * reach_of_white
    # Where cortex is nearly as bright as white matter, a vessel or a coil's bias makes it pass for
    # that; on FLAIR, so does its rim against the fluid. The template must then agree.
    white_matter &= finer(placeable, above=np.interp(levels.grey, (0.75, 0.9), (0.1, 0.6)))

    cortex = (log_odds < -_CLEAR_LOG_ODDS) & tissue & ~infratentorial
    cortex &= finer((grey > 0.05) & (reach < 0.97) & (stem < 0.05), above=0.5)

    # A ventricle's wall is mostly white matter, but the caudate must stay out.
    fluid = values < min((levels.fluid + 1) / 2, (levels.fluid + 2 * darkest_grey) / 3)
    fluid &= finer(reach, above=0.5)
    fluid = _ventricles(fluid, finer(ventricles, above=0.5))
    return Tissues(white_matter, fluid, cortex, infratentorial, finer(stem, above=0.5))


def _white_level(image: Image, white: Array, modality: str) -> Array:
    """White matter's intensity everywhere: a smooth field that lesions and cortex do not pull."""
    # Every other voxel is plenty for a field so smooth.
    sparse = image.crop((slice(None, None, 2),) * 3)
    values, likely = np.asfortranarray(sparse.data), white[::2, ::2, ::2] > 0.7
    small = respaced(image.grid, 8.0)
    back = Regridder(small, sparse.grid)
    usual = max(float(np.median(values[likely])), 1e-12)
    field: Array = np.full(small.shape, usual, np.float32)
    for sigma_mm, tolerance in ((25.0, 0.4), (16.0, 0.15), (12.0, 0.1), (12.0, 0.08)):
        ratio = values / back(field)
        # What intrudes is dark on T1w and bright on FLAIR, so the other side is trusted more.
        centre = 1 + tolerance * (0.3 if modality == "T1w" else -0.1)
        weights = likely * np.maximum(1 - ((ratio - centre) / (2 * tolerance)) ** 2, 0) ** 2
        blur = Regridder(sparse.grid, small, sigma_mm)
        field = field * masked_mean(blur, ratio, weights, 1.0)
    return Regridder(small, image.grid)(field)


def _levels(values: Array, white: Array, grey: Array, ventricles: Array, modality: str) -> _Levels:
    def percentile(where: Array, rank: float, default: float) -> float:
        return float(np.percentile(values.T[where.T], rank)) if where.any() else default

    # From the narrowest range that holds a third of the values: the rest may be lesions.
    thirds = np.percentile(values.T[white.T > 0.9], np.linspace(0, 100, 31))
    spread = float((thirds[10:] - thirds[:-10]).min()) / 0.86
    # Cortex is mixed with fluid, which darkens it on both contrasts.
    cortex = percentile(grey > 0.75, 55 if modality == "T1w" else 70, 1.0)
    return _Levels(cortex, percentile(ventricles > 0.7, 20, 0.3), max(spread, 0.02))


def _ventricles(fluid: Array, expected: Array) -> Array:
    """The pieces of fluid that lie in good part where the template has a ventricle."""
    box = bounding_box(fluid)
    if fluid[box].size:
        pieces, _ = label(fluid[box], 6)
        sizes = np.bincount(pieces.ravel(order="K"))
        hits = np.bincount(pieces[expected[box]], minlength=len(sizes))
        fluid[box] &= (hits > 0.05 * sizes)[pieces]
    return fluid
