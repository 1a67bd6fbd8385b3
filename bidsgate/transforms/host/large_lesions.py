"""Finding a tumour, a large stroke or a cavity, which white-matter lesions do not stand for.

White-matter lesions can fill over 100 ml, but they do so in both hemispheres alike. These others
lie on one side. So each place is compared with its mirror image, in MNI space and at a scale too
coarse for single lesions and folds.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.axis_aligned import Regridder, axes_mm, lattice
from bidsgate.imaging.morphology import label
from bidsgate.transforms.host.fields import flat, pieces, voxel_means, voxels_of
from bidsgate.transforms.host.survey import Host

_CELL_MM = 3.0
# The cells of MNI space. The first axis is symmetric about the midline.
_CELLS = lattice((53, 66, 58), _CELL_MM, (-78.0, -114.0, -78.0))
_SIGMA_MM = 4.0
_STEP = 3  # every third voxel is looked at, which leaves about nine in a cell
_LEAST_VOXELS = 3  # in a cell, after smoothing; with fewer, the image does not show it

# Brightness is a share of white matter's level.
_MOST_BRIGHTNESS = 0.5  # so that a small, very bright lesion does not pass for a large one
_MASK_BRIGHTNESS = 0.35  # that of a usual lesion, for a mask that comes without a FLAIR
_BRIGHTER = 0.15  # than the mirror image
_LEAST_MASS_ML = 22.0  # midway, as a ratio, between the most asymmetric MS and the least glioma
_MORE_FLUID = 0.4  # than the mirror image, as a share of the voxels
_USUAL_ASYMMETRY_MM = 5.0  # between the outlines of two hemispheres
_LEAST_CAVITY_ML = 10.0


@dataclass(frozen=True)
class LargeLesion:
    """A place that is unlike its mirror image."""

    kind: Literal["mass", "cavity"]
    """A mass is bright on FLAIR, as a tumour and a stroke are. A cavity holds fluid."""
    volume_ml: float
    side: Literal["left", "right"]


def find_large_lesion(host: Host) -> LargeLesion | None:
    """The scan's mass or cavity, if it has one. The template must fit."""
    mass, cavity = asymmetries(host)
    found = []
    if mass.volume_ml >= _LEAST_MASS_ML:
        found.append(mass)
    if cavity.volume_ml >= _LEAST_CAVITY_ML:
        found.append(cavity)
    # A mass squeezes the ventricle on its side, and so passes for a smaller cavity on the other.
    return max(found, key=lambda each: each.volume_ml, default=None)


def asymmetries(host: Host) -> tuple[LargeLesion, LargeLesion]:
    """The largest place that is brighter than its mirror image, and the largest with more fluid."""
    cells = _Cells(host)
    brightness = np.clip(cells.sample(_brightness(host)), 0, _MOST_BRIGHTNESS)
    mass = cells.largest("mass", cells.mean_less_mirror(brightness) > _BRIGHTER)
    within = cells.largest("cavity", cells.mean_less_mirror(cells.sample(host.fluid)) > _MORE_FLUID)
    return mass, max(within, _missing_surface(host), key=lambda each: each.volume_ml)


def _missing_surface(host: Host) -> LargeLesion:
    """The largest cavity that is open to the surface.

    The estimate of the brain leaves such a cavity out, and the template bends around it. So it is
    sought where the mirror image of deep tissue lies outside the brain.
    """
    depth = host.anatomy.depth_mm.crop((slice(None, None, _STEP),) * 3)
    deep = np.flatnonzero(flat(depth.data > _USUAL_ASYMMETRY_MM))
    deep_mm = depth.grid.to_world(voxels_of(depth.grid.shape, deep).T)
    opposite_mm = host.anatomy.mirrored(deep_mm)
    in_view = host.scan.structural.grid.contains(opposite_mm)
    missing = in_view & ~host.anatomy.brain.at(opposite_mm)
    if not missing.any():
        return LargeLesion("cavity", 0.0, "left")
    piece = pieces(depth.grid.shape, deep[missing], 6)
    largest = piece == np.bincount(piece).argmax()
    across_mm = (opposite_mm - deep_mm)[missing][largest, 0]
    volume_ml = np.count_nonzero(largest) * _STEP**3 / 1000
    return LargeLesion("cavity", volume_ml, _side(across_mm))


def _side(across_mm: Array) -> Literal["left", "right"]:
    """That of points that lie so far to the right of the midline."""
    return "left" if across_mm.mean() < 0 else "right"


def _brightness(host: Host) -> Array:
    """How much brighter than white matter the FLAIR is, or would be."""
    if host.scan.truth_channel == "FLAIR":
        return host.smoothed - 1
    if host.lesion_mask is None:
        return np.zeros(host.grid.shape, np.float32, order="F")
    return _MASK_BRIGHTNESS * voxel_means(host.lesion_mask, host.grid)


class _Cells:
    """The host's voxels, sorted into the cells of MNI space."""

    def __init__(self, host: Host) -> None:
        voxels, points_mm = host.inner[::_STEP], host.inner_mni_mm[:, ::_STEP]
        # What lies beyond a slab is not dark; it is unknown.
        shown = flat(host.relative)[voxels] > 0
        places = np.rint((points_mm[:, shown] - _CELLS.affine[:3, 3:]) / _CELL_MM).astype(int)
        self._voxels = voxels[shown]
        self._cells = np.ravel_multi_index(tuple(places), _CELLS.shape, mode="clip", order="F")
        self._blur = Regridder(_CELLS, _CELLS, _SIGMA_MM)
        self._counts = self._sums(np.ones(len(self._voxels)))
        self._weights = self._blur(self._counts)

    def sample(self, data: Array) -> Array:
        """The values of an array on the host's grid, at the voxels that are looked at."""
        return flat(data)[self._voxels]

    def mean_less_mirror(self, values: Array) -> Array:
        """The mean of sampled values around each cell, less that around its mirror image."""
        means = self._blur(self._sums(values)) / np.maximum(self._weights, _LEAST_VOXELS)
        return means - means[::-1]

    def largest(self, kind: Literal["mass", "cavity"], chosen: Array) -> LargeLesion:
        """The largest piece of the chosen cells, where the image shows both sides."""
        shown = self._weights > _LEAST_VOXELS
        numbers, _ = label(chosen & shown & shown[::-1], 6)
        voxels = np.bincount(flat(numbers), flat(self._counts) * (flat(numbers) > 0))
        across_mm = axes_mm(_CELLS)[0][np.nonzero(numbers == voxels.argmax())[0]]
        return LargeLesion(kind, float(voxels.max()) * _STEP / 1000, _side(across_mm))

    def _sums(self, values: Array) -> Array:
        sums = np.bincount(self._cells, values, _CELLS.size).astype(np.float32)
        return sums.reshape(_CELLS.shape, order="F")
