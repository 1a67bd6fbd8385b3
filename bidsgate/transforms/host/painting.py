"""Changing a scan's voxels, each image on its own grid. Every other voxel keeps its value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.results.injection import Intensities


@dataclass(frozen=True, eq=False)
class Painted:
    """A scan with lesions in it."""

    scan: Scan
    labels: dict[str, Image]
    """The lesions, numbered from 1, by image. Images on one grid share one array."""

    @property
    def label_map(self) -> Image:
        """The labels on the image that carries the truth."""
        return self.labels[self.scan.truth_channel]


class Canvas:
    """A copy of a scan, which lesions are added to."""

    def __init__(self, scan: Scan, intensities: Intensities) -> None:
        self.scan = scan.map(lambda _, image: image.with_data(np.array(image.data, order="F")))
        self._intensities = intensities

    def add(self, name: str, voxels: Array, steps: Array) -> None:
        """Add steps to some voxels (N×3) of an image, but not to its padding."""
        data, where = self.scan.images[name].data, tuple(voxels.T)
        before = data[where]
        # There is nothing below the true zero for a dark lesion to reach.
        darkest = np.minimum(before, self._intensities.zeros.get(name, 0.0))
        after = np.maximum(before + steps, darkest)
        data[where] = np.where(has_signal(before, name, self._intensities), after, before)


def has_signal(values: Array, name: str, intensities: Intensities) -> Array:
    """Which of an image's values are not the padding around a slab, or a mask's filling."""
    zero = intensities.zeros.get(name, -np.inf)
    return (values > zero) & (values != intensities.fills.get(name, np.nan))


def distinct_grids(scan: Scan) -> dict[str, list[str]]:
    """The images that share each grid, under the first of them. The truth's grid comes first."""
    groups: dict[str, list[str]] = {scan.truth_channel: []}
    for name, image in scan.images.items():
        same = (first for first in groups if scan.images[first].grid.matches(image.grid))
        groups.setdefault(next(same, name), []).append(name)
    return groups
