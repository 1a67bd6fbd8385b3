"""The lesions that a scan has of its own: as the user's mask gives them, or as they are found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.morphology import dilate
from bidsgate.transforms.host.fields import flat, voxel_means

MASK_MARGIN_MM = 1.5

# From these chances a voxel is left unjudged, with a margin.
_POSSIBLE, _POSSIBLE_SPECK = 0.13, 0.2
_POSSIBLE_MARGIN_MM = 1.0
_LIKELY = 0.35  # from this chance it is part of a lesion's shape


@dataclass(frozen=True, eq=False)
class OwnLesions:
    """Where they are, and how surely."""

    chances: Array
    """For each voxel of the host's grid, the chance that it counts as lesion."""
    outlined: Image
    """The same at the resolution at which it is known: a user's mask keeps its own grid."""
    zone: Image
    """All that may be a lesion, with a margin."""

    @classmethod
    def given(cls, mask: Image, grid: Grid) -> OwnLesions:
        """Those of a user's mask. `grid` is the host's."""
        zone = mask.with_data(dilate(mask.data, MASK_MARGIN_MM, mask.grid.spacing_mm))
        return cls(voxel_means(mask, grid), mask, zone)

    @classmethod
    def found(cls, network: Array, specks: Array, grid: Grid) -> OwnLesions:
        """From the chances that the network gives, and those of the specks that it overlooks."""
        zone = dilate((network > _POSSIBLE) | (specks > _POSSIBLE_SPECK), _POSSIBLE_MARGIN_MM)
        chances = np.maximum(network * (network > _POSSIBLE), specks * (specks > _LIKELY))
        return cls(chances, Image(chances, grid), Image(zone, grid))

    @lazy
    def load_mm3(self) -> float:
        return float(self.outlined.data.sum(dtype=float)) * self.outlined.grid.voxel_mm3

    @lazy
    def mask(self) -> Array:
        """The voxels of the host's grid that are likely to be lesion."""
        return self.chances > _LIKELY

    @lazy
    def indices(self) -> Array:
        """Those of `mask`."""
        return np.flatnonzero(flat(self.mask))
