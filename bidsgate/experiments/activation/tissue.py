"""Brain and grey matter from a BOLD run alone, since many runs have no usable T1w."""

from __future__ import annotations

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation.blobs import CORE_MM
from bidsgate.imaging import Array, Image
from bidsgate.imaging.filters import gaussian, masked_mean
from bidsgate.imaging.morphology import dilate, distance_mm, erode, fill_holes, label

_NECK_MM = 5.0  # an opening of this radius parts the brain from the scalp and the eyes
_LEAST_BRAIN_ML = 100
_GAP_MM = 9.0
_WHITE_SHARE, _FLUID_SHARE = 0.45, 0.1
_DEEPEST_MM = 20.0  # below the sulci lie white matter and the ventricles
_CENTRAL_SHARE = 0.62  # of the brain's radius; the bodies and frontal horns lie within it
_POOL_BRIGHTNESS = 1.2
_DIM_BRIGHTNESS = 0.8
_RIM_MM = 7.0


def depth_mm(mask: Image) -> Array:
    """The distance from each voxel to the mask's surface, or the image's; negative outside."""
    spacing = mask.grid.spacing_mm
    return distance_mm(~np.pad(mask.data, 1), spacing)[1:-1, 1:-1, 1:-1] - spacing.mean() / 2


def _around(values: Array, mask: Image, sigma_mm: float) -> Array:
    """A Gaussian mean over the mask's voxels."""
    sigma = sigma_mm / mask.grid.spacing_mm
    return masked_mean(lambda each: gaussian(each, sigma), values, mask.data.astype(np.float32), 0)


def brain_mask(mean: Image) -> Image:
    """The largest solid body of bright voxels. Where signal has dropped out is not in it."""
    data = mean.data
    floor = np.percentile(data, 2)
    bright = data > data.mean()
    if not bright.any():
        raise DataError("is blank; check how it was converted")
    # Receive coils can make the middle of the brain half as bright as its rim.
    level = np.maximum(_around(data, mean.with_data(bright), 15.0), data.mean())
    tissue = mean.with_data(data - floor > 0.55 * (level - floor))
    tissue = mean.with_data(fill_holes(tissue.data))
    pieces, _ = label(depth_mm(tissue) > _NECK_MM, 6)
    inner = pieces == np.bincount(pieces.ravel(), minlength=2)[1:].argmax() + 1
    spacing = mean.grid.spacing_mm
    brain = tissue.data & dilate(inner, _NECK_MM + spacing.max(), spacing)
    volume_ml = brain.sum() * mean.grid.voxel_mm3 / 1000
    if volume_ml < _LEAST_BRAIN_ML:
        raise DataError(
            f"shows {volume_ml:.0f} ml of brain, too little to hold the activation; give a raw "
            "magnitude run of a human head, and check the voxel size in its header"
        )
    return mean.with_data(brain)


def without_dim_rim(brain: Image, mean: Image) -> Image:
    """Less the outer voxels that are only partly brain, or fade out. Sound masks differ on them."""
    is_dim = mean.data < _DIM_BRIGHTNESS * _around(mean.data, brain, 12.0)
    inner = erode(brain.data, _RIM_MM, brain.grid.spacing_mm)
    return brain.with_data(inner | (brain.data & ~is_dim))


def grey_share(mean: Image, sd: Array, brain: Image) -> Array:
    """About how much of a blob's core would be grey matter, at each voxel near the surface.

    Grey matter is brighter and noisier than the tissue around it; fluid and vessels are more so.
    """
    logs = [np.log(np.maximum(each, 1e-3 * mean.data.mean())) for each in (mean.data, sd)]
    brightness, noisiness = (_ranks(each - _around(each, brain, 12.0), brain) for each in logs)
    score = _ranks(_around(brightness + noisiness, brain, 1.0), brain)
    is_grey = (score > _WHITE_SHARE) & (score < 1 - _FLUID_SHARE)
    share = _around(is_grey.astype(np.float32), brain, 2.7)
    share[_is_deep(brain) | _is_near_fluid(mean, brain)] = 0
    return share


def _is_deep(brain: Image) -> Array:
    """Far from the surface, or in the middle of the brain, where the ventricles are.

    Depth alone would not do: lost signal and the image's own edge make a surface of deep tissue.
    """
    spacing = brain.grid.spacing_mm
    # Veins and iron leave dark gaps deep in the brain, which are not its surface.
    closed = erode(dilate(brain.data, _GAP_MM, spacing), _GAP_MM, spacing)
    is_deep = depth_mm(brain.with_data(closed)) >= _DEEPEST_MM
    voxels = np.argwhere(brain.data)
    offsets_mm = (voxels - voxels.mean(axis=0)) * spacing
    variances, axes = np.linalg.eigh(np.cov(offsets_mm.T))
    radii_mm = np.sqrt(5 * variances)  # of the solid ellipsoid that has these variances
    # A slab is cut from a brain that is about as tall as it is wide.
    radii_mm = np.maximum(radii_mm, 0.8 * np.median(radii_mm))
    is_central = np.linalg.norm(offsets_mm @ axes / radii_mm, axis=1) < _CENTRAL_SHARE
    is_deep[tuple(voxels[is_central].T)] = True
    return is_deep


def _is_near_fluid(mean: Image, brain: Image) -> Array:
    """Whether a blob's core would reach a pool of fluid, such as the horn of a large ventricle.

    A pool outshines a wide neighbourhood, though it may fill a narrow one.
    """
    is_pool = _around(mean.data, brain, 2.0) > _POOL_BRIGHTNESS * _around(mean.data, brain, 20.0)
    return dilate(is_pool & brain.data, CORE_MM, brain.grid.spacing_mm)


def _ranks(values: Array, brain: Image) -> Array:
    """From 0 to 1 within the brain."""
    inside, ranks = values[brain.data], np.zeros(values.shape, np.float32, order="F")
    ranks[brain.data] = inside.argsort().argsort() / len(inside)
    return ranks
