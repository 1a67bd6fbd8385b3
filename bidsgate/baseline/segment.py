"""Lesions as what is bright on FLAIR, well inside the brain.

It shares no anatomy with the code that places lesions, which would tell it where they can lie.
"""

from __future__ import annotations

import cc3d
import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.axis_aligned import axis_aligned, coarsened, local_mean, regrid
from bidsgate.imaging.grid import Array, bounding_box
from bidsgate.imaging.image import Image
from bidsgate.imaging.intensity import as_magnitude
from bidsgate.imaging.morphology import dilate, distance_mm, erode, fill_holes, label

COARSE_MM = 2.5  # the brain and the bias are estimated at this spacing
TISSUE = 0.7  # of the brain's brightness; fluid, bone and most muscle are darker
SULCUS_SIGMA_MM = 1.2
BRIDGE_MM = 5.0  # links between brain and scalp are less than twice as thick
GAP_MM = 8.0  # sulci and fissures are less than twice as wide
RIM_MM = 7.0  # the outer cortex, which is bright too
BIAS_SIGMA_MM = 20.0
FAT = 1.2  # of white matter on the T1w; no lesion is as bright there
MIN_LESION_MM3 = 15.0
MIN_BRAIN_ML = 150.0
MAX_EXTENT_MM = 1000.0
SOFTNESS = 0.3  # the rise in standard deviations that multiplies a lesion's odds by e

_NO_BRAIN = "no brain was found in it; give a FLAIR of the whole brain"


def segment(
    flair: Image, t1: Image | None = None, *, threshold: float, probability: bool = False
) -> Image:
    """A lesion mask on the FLAIR's grid, or probabilities that pass 0.5 in the same voxels.

    `threshold` counts standard deviations above the brain's median. The T1w, placed by its header
    alone, serves only to rule out fat.
    """
    if (flair.grid.spacing_mm * flair.grid.shape).max() > MAX_EXTENT_MM:
        raise DataError(f"its grid ({flair.grid}) spans over a metre; check the header's units")
    image, to_world = axis_aligned(as_magnitude(flair, "FLAIR"))
    coarse = coarsened(image, COARSE_MM)
    dark = TISSUE * _brain_level(coarse.data)
    # Smoothed, so that wide sulci do not cut a shrunken brain into pieces.
    deep = _deep_brain(regrid(coarse, coarse.grid, SULCUS_SIGMA_MM).data > dark)
    tissue = deep & (coarse.data > dark)
    if np.mean(coarse.data > dark) > 0.95 or tissue.sum() < max(
        1000 * MIN_BRAIN_ML / COARSE_MM**3, deep.sum() / 2
    ):
        raise DataError(_NO_BRAIN)
    level = local_mean(coarse, tissue, BIAS_SIGMA_MM, dark / TISSUE)

    image_box = image.grid.box_around(coarse.grid.crop(bounding_box(deep)).corners_mm, COARSE_MM)
    part = image.crop(image_box)
    flat = part.with_data(part.data / regrid(level, part.grid).data)
    samples_mm = coarse.grid.to_world(np.argwhere(tissue))
    low, median, high = np.percentile(flat.at(samples_mm), (25, 50, 75))
    # The SD of a normal distribution with these quartiles, which lesions hardly move.
    spread = max((high - low) / 1.349, 0.01)
    excess = (flat.data - np.float32(median)) / np.float32(spread) - threshold
    excess[regrid(coarse.with_data(deep), part.grid).data < 0.5] = -np.inf
    if t1 is not None:
        t1 = as_magnitude(t1, "T1w").moved(np.linalg.inv(to_world))
        bright = np.argwhere(excess > -5 * SOFTNESS)
        fat = t1.at(part.grid.to_world(bright)) > FAT * _white_level(t1.at(samples_mm))
        excess[tuple(bright[fat].T)] = -np.inf

    least = max(int(np.ceil(MIN_LESION_MM3 / image.grid.voxel_mm3 - 1e-3)), 2)
    found = cc3d.dust(excess > 0, least, connectivity=18)
    if probability:
        soft = 1 / (1 + np.exp(-np.clip(excess / SOFTNESS, -5, 20))) * (excess > -5 * SOFTNESS)
        found = np.where(found, np.maximum(soft, 0.51), np.minimum(soft, 0.49))
    result = flair.with_data(np.zeros(flair.grid.shape, "f4" if probability else bool, order="F"))
    result.canonical().data[image_box] = found
    return result


def _white_level(samples: Array) -> float:
    level = float(np.percentile(samples, 75))
    return level if level > 0 else np.inf  # a T1w that misses the brain rules nothing out


def _brain_level(coarse: Array) -> float:
    """The median of the thickest bright thing, which in a FLAIR of a head is the brain."""
    bright = coarse[coarse > max(1.01 * coarse.mean(), 0)]
    if not bright.size:
        raise DataError(_NO_BRAIN)
    thickness_mm = distance_mm(coarse <= TISSUE * np.median(bright), COARSE_MM)
    return float(np.median(coarse[thickness_mm >= min(BRIDGE_MM, thickness_mm.max())]))


def _deep_brain(tissue: Array) -> Array:
    """The largest thick masses of tissue, with their gaps closed and their rim taken off."""
    masses, _ = label(erode(tissue, BRIDGE_MM, COARSE_MM), 26)
    sizes = np.bincount(masses.ravel(order="K"))
    sizes[0] = 0
    core = (sizes > sizes.max() / 2)[masses]  # the hemispheres may have come apart
    # Room to grow into, since slices often end at the brain's edge.
    margin = int(np.ceil((BRIDGE_MM + GAP_MM) / COARSE_MM)) + 1
    # With the middle of wide ventricles.
    grown = fill_holes(dilate(np.pad(core, margin), BRIDGE_MM + GAP_MM, COARSE_MM))
    return erode(grown, GAP_MM + RIM_MM, COARSE_MM)[(slice(margin, -margin),) * 3]
