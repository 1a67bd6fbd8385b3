"""What may be shown of a head: the inside of a brain that was found, and nothing else."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.grid import Array, bounding_box
from bidsgate.imaging.image import Image
from bidsgate.imaging.morphology import dilate, fill_holes
from bidsgate.settings.channels import WITH_ANATOMY

RIM_MM = 3.0  # shown around the brain mask, so that its edge can be judged
_SAMPLE_MM = 3.0
# No brain exceeds these, even with the room that it moves in. A head does, and so does a box.
_MOST_ML, _MOST_MM, _MOST_OF_BOX = 2900.0, 240.0, 0.95
_MOST_STRIPPED_ML = 2100.0
_VENTRICLES_MM = 6.0  # from the brain's centre of mass up to where the ventricles are longest


@dataclass(frozen=True)
class Extent:
    """Where a mask lies."""

    corners_mm: Array
    centre_mm: Array  # of mass
    is_brain: bool  # whether its size and shape are ones that a brain can have


_extents: WeakKeyDictionary[Image, Extent] = WeakKeyDictionary()


def find_brain(image: Image, modality: str | None = None) -> Image:
    """The brain in an image, at 2 or 3 mm; an empty mask if none is found.

    It takes a tenth of a second or more, so find it once for all pictures of a scan.
    """
    from bidsgate.imaging.anatomy.estimate import coarse_brain

    contrasts = WITH_ANATOMY
    if modality in WITH_ANATOMY:
        contrasts = (modality,)
    elif modality:
        # The template knows no other contrasts, and may fit a part of the brain.
        stripped = _stripped_brain(image)
        if stripped:
            return stripped
    for contrast in contrasts:
        with suppress(DataError):
            return coarse_brain(image, contrast)
    sparse = _sparse(image)
    return _stripped_brain(image) or sparse.with_data(np.zeros(sparse.grid.shape, bool))


def _stripped_brain(image: Image) -> Image | None:
    """All that an image shows, if that is too little for a head: a diseased brain needs no more."""
    sparse = _sparse(image)
    shown = sparse.with_data(sparse.data != 0)
    volume_ml = np.count_nonzero(shown.data) * shown.grid.voxel_mm3 / 1000
    if volume_ml < _MOST_STRIPPED_ML and extent_of(shown).is_brain:
        return shown
    return None


def ventricle_level(brain: Image) -> Array:
    """A world point whose axial and coronal slices both pass through the lateral ventricles."""
    return extent_of(brain).centre_mm + np.array([0, 0, _VENTRICLES_MM])


def extent_of(mask: Image) -> Extent:
    """The extent of a mask, or of its grid if it is empty."""
    if mask not in _extents:
        sparse = _sparse(mask)
        part = sparse.crop(bounding_box(sparse.data))
        if not part.grid.size:
            return Extent(mask.grid.corners_mm, mask.grid.centre_mm, False)
        voxels = np.argwhere(part.data)
        is_brain = (
            len(voxels) * part.grid.voxel_mm3 < 1000 * _MOST_ML
            and (part.grid.spacing_mm * part.grid.shape).max() < _MOST_MM
            and len(voxels) < _MOST_OF_BOX * part.grid.size
        )
        centre_mm = part.grid.to_world(voxels.mean(axis=0))
        _extents[mask] = Extent(part.grid.corners_mm, centre_mm, bool(is_brain))
    return _extents[mask]


def with_rim(brain: Array, pixel_mm: float) -> Array:
    """The pixels that may be shown, given those of the brain."""
    # Masks of tissue leave out the ventricles, which are worth seeing and show no face.
    return brain if brain.all() else fill_holes(dilate(brain, RIM_MM, pixel_mm))


def _sparse(image: Image) -> Image:
    image = image.canonical()
    steps = np.maximum(_SAMPLE_MM // image.grid.spacing_mm.round(4), 1)
    return image.crop(tuple(slice(None, None, int(step)) for step in steps))
