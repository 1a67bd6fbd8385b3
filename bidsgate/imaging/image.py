"""Images, and the scan that a set of them makes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array, Box, Grid
from bidsgate.settings import channels


@dataclass(frozen=True, eq=False)
class Image:
    """A 3D array on its grid. The array is never written to, and is usually in Fortran order.

    `header` is the header of the file whose voxels these are. Only storage looks inside: it writes
    the image with that file's geometry, even if `grid` was corrected by registration.
    """

    data: Array
    grid: Grid
    header: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.data.shape != self.grid.shape:
            raise ValueError(f"an array of {self.data.shape} on a grid of {self.grid.shape}")

    def with_data(self, data: Array) -> Image:
        """Other values in the same voxels."""
        return Image(data, self.grid, self.header)

    def moved(self, matrix: Array) -> Image:
        """The same voxels and header, placed elsewhere by a 4×4 world transform."""
        return Image(self.data, self.grid.moved(matrix), self.header)

    def crop(self, box: Box) -> Image:
        """A view of some voxels; the slices may have steps."""
        return Image(self.data[box], self.grid.crop(box))

    def canonical(self) -> Image:
        """A view with the axes nearest to RAS. `reordered_like` leads back."""
        return self._pointing(np.eye(3))

    def reordered_like(self, grid: Grid) -> Image:
        """A view with the axis order and directions of another grid; nothing is interpolated."""
        return self._pointing(grid.affine[:3, :3] / grid.spacing_mm)

    def on_voxels_of(self, grid: Grid) -> Image | None:
        """A view on that grid, if this image has the same voxels in some order; else None."""
        reordered = self.reordered_like(grid)
        return Image(reordered.data, grid) if grid.matches(reordered.grid) else None

    def _pointing(self, directions: Array) -> Image:
        order, flips = self.grid.reordering(directions)
        if order == (0, 1, 2) and all(flip.step == 1 for flip in flips):
            return Image(self.data, self.grid)
        return Image(self.data.transpose(order), self.grid.transpose(order)).crop(flips)

    def at(self, points_mm: ArrayLike) -> Array:
        """The nearest voxel's value at world positions (…×3); zero outside the image."""
        # A point half-way between two voxels takes the later, whatever its last digits.
        voxels = np.floor(self.grid.to_voxels(points_mm) + 0.5001).astype(np.intp)
        kept = np.clip(voxels, 0, np.array(self.grid.shape) - 1)
        return self.data[tuple(np.moveaxis(kept, -1, 0))] * (kept == voxels).all(axis=-1)


@dataclass(frozen=True, eq=False)
class Scan:
    """One visit's images by channel, in one world space and each on its own grid."""

    images: Mapping[str, Image]
    declared: tuple[channels.Channel, ...] = ()
    """The channels that a preset or a plug-in has added."""

    @property
    def truth_channel(self) -> str:
        """The image that carries the truth, and whose world the others are aligned to."""
        return channels.truth_channel(self.images)

    @property
    def anatomy_channel(self) -> str:
        """The image that anatomy is estimated from."""
        return channels.anatomy_channel(self.images)

    @property
    def primary(self) -> Image:
        return self.images[self.truth_channel]

    @property
    def structural(self) -> Image:
        return self.images[self.anatomy_channel]

    def channel(self, name: str) -> channels.Channel:
        return channels.channel_named(name, self.declared)

    def contrast_of(self, name: str) -> str:
        """The channel whose contrast this one has: T1w for T1c, and usually its own."""
        return self.channel(name).like or name

    def with_images(self, images: Mapping[str, Image]) -> Scan:
        return Scan(images, self.declared)

    def map(self, change: Callable[[str, Image], Image]) -> Scan:
        """The scan with `change(channel, image)` in place of each image."""
        return self.with_images({name: change(name, image) for name, image in self.images.items()})
