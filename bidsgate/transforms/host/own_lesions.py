"""The lesions that a scan has of its own: as the user's mask gives them, or as they are found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.morphology import dilate
from bidsgate.transforms.host.contrasts import BULK_SIGMA_MM
from bidsgate.transforms.host.fields import blurred, flat, voxel_means

MASK_MARGIN_MM = 1.5

# From these chances, by the network and as a speck, a voxel is left unjudged, with a margin.
_POSSIBLE, _POSSIBLE_SPECK = 0.13, 0.23
_POSSIBLE_MARGIN_MM = 1.0
# From these it is part of a lesion's shape.
_LIKELY, _LIKELY_SPECK = 0.35, 0.3
_SPECK_SHARE = 0.5  # of an island that is a lesion, raters outline about this much
# Raters take in faint tissue beside a lesion, in places that no image foretells. Its chance
# rises with the share of lesion nearby.
_FAINT_RIM = (0.04, 0.15), (0.0, 0.2)


@dataclass(frozen=True, eq=False)
class OwnLesions:
    """Where they are, and how surely."""

    chances: Array
    """For each voxel of the host's grid, the chance that it counts as lesion."""
    outlined: Image
    """The same at the resolution at which it is known: a user's mask keeps its own grid."""
    mask: Array
    """The voxels of the host's grid that are likely to be lesion."""
    zone: Image
    """All that may be a lesion, with a margin."""

    @classmethod
    def given(cls, mask: Image, grid: Grid) -> OwnLesions:
        """Those of a user's mask. `grid` is the host's."""
        zone = mask.with_data(dilate(mask.data, MASK_MARGIN_MM, mask.grid.spacing_mm))
        chances = voxel_means(mask, grid)
        return cls(chances, mask, chances > _LIKELY, zone)

    @classmethod
    def found(cls, network: Array, specks: Array, relative: Image) -> OwnLesions:
        """From the network's chances and those of the specks, on the FLAIR over its level."""
        zone = dilate((network > _POSSIBLE) | (specks > _POSSIBLE_SPECK), _POSSIBLE_MARGIN_MM)
        likely_speck = specks > _LIKELY_SPECK
        chances = np.maximum(network * (network > _POSSIBLE), _SPECK_SHARE * specks * likely_speck)
        rim = zone & (relative.data > 1)
        nearby = blurred(network, BULK_SIGMA_MM)[rim]
        chances[rim] = np.maximum(chances[rim], np.interp(nearby, *_FAINT_RIM))
        mask = (network > _LIKELY) | likely_speck
        return cls(chances, relative.with_data(chances), mask, relative.with_data(zone))

    @lazy
    def load_mm3(self) -> float:
        return float(self.outlined.data.sum(dtype=float)) * self.outlined.grid.voxel_mm3

    @lazy
    def indices(self) -> Array:
        """Those of `mask`."""
        return np.flatnonzero(flat(self.mask))
