"""How much contrast a virtual patient's lesions add to each voxel, for a given look.

A voxel's *height* ranks it among the others: it follows the blurred outline, the lesion's own
strength, a random texture, a dome and a halo. The look's curve then turns heights into contrasts.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.resample import resample_like
from bidsgate.results.injection import VirtualLook
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.contrasts import BULK_SIGMA_MM
from bidsgate.transforms.host.fields import blurred, flat, pieces, scatter
from bidsgate.transforms.host.voxels import Voxels
from bidsgate.transforms.virtual.fading import Fading
from bidsgate.transforms.virtual.outline import outlined_share

_REACH_MM = 5.0  # no voxel whose middle lies further from the lesions is changed
_TEXTURE = {10.0: 0.09, 3.0: 0.045}  # the SD of the height's logarithm, by the distance (mm)
_UNEVEN = 0.05  # white matter varies by this much; tissue beyond it is partly like a lesion


@dataclass(frozen=True, eq=False)
class Lesions:
    """A virtual patient's lesions, and the fields around them, on the host's 1 mm grid."""

    host: Host
    fading: Fading
    mask: Array
    edge_mm: float
    """The sigma of the Gaussian that blurs their outline."""

    @lazy
    def indices(self) -> Array:
        return np.flatnonzero(flat(self.mask))

    @lazy
    def numbers(self) -> Array:
        """The lesion, from 0, that each of `indices` belongs to."""
        return pieces(self.mask.shape, self.indices, 26)

    @lazy
    def core(self) -> Array:
        # A lesion that lines the ventricles stays bright up to their wall.
        return blurred(self.mask | (dilate(self.mask, 2.0) & self.host.fluid), self.edge_mm)

    @lazy
    def bulk(self) -> Array:
        return blurred(self.mask, BULK_SIGMA_MM)

    @lazy
    def mean_bulks(self) -> Array:
        """Each lesion's, over its own voxels."""
        return np.bincount(self.numbers, flat(self.bulk)[self.indices]) / np.bincount(self.numbers)

    @lazy
    def tissue(self) -> Array:
        """The share of each voxel that is not fluid."""
        return np.clip((self.host.smoothed - self.host.fluid_level) / 0.3 + 0.5, 0, 1)

    @lazy
    def near(self) -> Image:
        return Image(dilate(self.mask, _REACH_MM) & self.host.brain, self.host.grid)

    @lazy
    def profiles(self) -> dict[str, Profile]:
        """Those that `profile_on` has made."""
        return {}

    def profile_on(self, name: str) -> Profile:
        """On one channel's grid."""
        if name not in self.profiles:
            self.profiles[name] = Profile(self, name)
        return self.profiles[name]

    def around(self, values: Array, voxels: Voxels) -> Array:
        """For each voxel, the value of the lesion that it lies in or near."""
        inside = scatter(self.mask.shape, self.indices, values[self.numbers].astype(np.float32))
        near = voxels.at_centres(blurred(inside, BULK_SIGMA_MM))
        return near / np.maximum(voxels.at_centres(self.bulk), 1e-6)


class Profile:
    """The lesions as one image's voxels show them. Arrays have a value for each of `voxels`."""

    def __init__(self, lesions: Lesions, name: str) -> None:
        host, grid = lesions.host, lesions.host.scan.images[name].grid
        self.voxels = Voxels(resample_like(lesions.near, grid), host.grid)
        self.truth = self.voxels.means(lesions.mask) >= outlined_share(grid) - 1e-3
        tissue = self.voxels.means(lesions.tissue)
        self.core = self.voxels.means(lesions.core) * tissue
        self.bulk = self.voxels.means(lesions.bulk) * tissue
        self._depth = self.bulk - lesions.around(lesions.mean_bulks, self.voxels)
        self._there = np.maximum(self.voxels.at_centres(lesions.fading.excess) - _UNEVEN, 0)
        self._lesions = lesions

    def textured(self, strengths: Array, seed: int) -> Array:
        """The lesions' strengths at these voxels, times log-normal factors."""
        rng = np.random.default_rng(seed)
        logs = np.zeros(len(self.core), np.float32)
        for spacing_mm, spread in _TEXTURE.items():
            nodes = lattice(np.array(self._lesions.mask.shape) // spacing_mm + 2, spacing_mm)
            noise = rng.standard_normal(nodes.shape[::-1], np.float32).T
            # Trilinear interpolation leaves (2/3)³ of the variance.
            logs += Sampler(nodes, self.voxels.on_host)(noise) * np.float32(spread * 1.5**1.5)
        return self._lesions.around(strengths, self.voxels) * np.exp(np.clip(logs, -0.7, 0.7))

    def heights(self, textured: Array, dome: float, halo: float) -> Array:
        """A positive halo widens the edge's outer flank, and a negative one narrows it."""
        edge = self.core + halo * self.bulk * np.maximum(1 - self.core, 0) ** 2
        return np.maximum(edge, 0) * textured * np.exp(dome * self._depth)

    def added(self, contrasts: Array, where: Array | slice = slice(None)) -> Array:
        """What must be added for these contrasts: tissue that is bright already needs less."""
        return np.maximum(contrasts - self._there[where], 0)

    def added_for(self, look: VirtualLook) -> Array:
        """The FLAIR's change, as a share of white matter's level."""
        textured = self.textured(np.array(look.strengths), look.texture_seed)
        heights = self.heights(textured, look.dome, look.halo)
        return self.added(np.interp(heights, *np.transpose(look.curve)))
