"""The lesions that a scan has of its own: as the user's mask gives them, or as they are found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.anatomy.lazy import lazy
from bidsgate.imaging.morphology import dilate
from bidsgate.transforms.host.fields import (
    blurred,
    flat,
    has_thick_slices,
    highest_nearby,
    voxel_means,
)

if TYPE_CHECKING:
    from bidsgate.transforms.host.survey import Host

MASK_MARGIN_MM = 1.5
_IN_MASK = 0.35  # of a voxel of the host's grid

# A voxel has two chances of being lesion: one from the network, and one as part of a bright speck.
# Above either of these it may be lesion, and it is left unjudged with a margin.
_POSSIBLE, _POSSIBLE_SPECK = 0.13, 0.23
_POSSIBLE_MARGIN_MM = 1.0
# Above either of these it is part of a lesion's shape.
_LIKELY, _LIKELY_SPECK = 0.5, 0.3
_SPECK_SHARE = 0.5  # of an island that is a lesion, raters outline about this much
# The network says where a lesion is, and the image where it ends: at about half of its peak.
# Each ramp runs from the value that means "surely not" to the one that means "surely".
_NETWORK_RAMP = (0.35, 0.95)  # the network's highest chance within 1 mm
_EDGE_RAMP = (0.4, 0.6)  # a voxel's excess brightness, as a share of the peak's
_PEAK_WITHIN_MM = 3
_LEAST_PEAK = 0.1
# Raters draw a little outside that edge, unless the tissue there is dark. In a blurred image the
# edge lies outside the lesion already, so the rim's share falls as the blur grows.
_RIM_BLURS_MM = (0.7, 1.1)
_RIM_SHARES = (1.6, 0.2)
_RIM_SIGMA_MM = 0.8
_DARK = 0.95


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
    load_mm3: float
    """The volume of a user's mask, or the sum of the chances without the rim."""

    @classmethod
    def given(cls, mask: Image, grid: Grid) -> OwnLesions:
        """Those of a user's mask. `grid` is the host's."""
        zone = mask.with_data(dilate(mask.data, MASK_MARGIN_MM, mask.grid.spacing_mm))
        chances = voxel_means(mask, grid)
        load_mm3 = np.count_nonzero(mask.data) * mask.grid.voxel_mm3
        return cls(chances, mask, chances > _IN_MASK, zone, load_mm3)

    @classmethod
    def found(cls, host: Host, network: Array, specks: Array) -> OwnLesions:
        """From the network's chances and the specks'."""
        possible = (network > _POSSIBLE) | (specks > _POSSIBLE_SPECK)
        zone = dilate(possible, _POSSIBLE_MARGIN_MM)
        within_edge = _within_edge(host.excess, network, zone)
        is_lesion = np.interp(highest_nearby(network, 1)[zone], _NETWORK_RAMP, (0, 1))
        is_speck = specks[zone] > _LIKELY_SPECK

        chances = np.zeros_like(network)
        speck_chances = np.where(is_speck, _SPECK_SHARE * specks[zone], 0)
        chances[zone] = np.maximum(is_lesion * within_edge, speck_chances)
        mask = chances > _LIKELY
        mask[zone] |= is_speck | (np.minimum(network[zone], within_edge) > _LIKELY)
        load_mm3 = float(chances.sum(dtype=float))
        # The rim is added after the load is taken: it only makes the lesions look fainter.
        _add_rim(host, chances, zone)
        return cls(chances, Image(chances, host.grid), mask, Image(zone, host.grid), load_mm3)

    @lazy
    def indices(self) -> Array:
        """The flat indices of the voxels in `mask`."""
        return np.flatnonzero(flat(self.mask))


def _within_edge(excess: Array, network: Array, zone: Array) -> Array:
    """For each voxel of the zone: 1 if it is nearly as bright as the lesion at hand, 0 if not."""
    peak = highest_nearby(excess * (network > _POSSIBLE), _PEAK_WITHIN_MM)[zone]
    return np.interp(excess[zone] / np.maximum(peak, _LEAST_PEAK), _EDGE_RAMP, (0, 1))


def _add_rim(host: Host, chances: Array, zone: Array) -> None:
    """Raise `chances`, in place, just outside the lesions' edges."""
    blur_mm, grid = host.blur_mm, host.scan.primary.grid
    if has_thick_slices(grid):  # which blur more than anything else does
        blur_mm = float(grid.spacing_mm.max())
    rim = zone & (host.relative > _DARK)
    beside = np.interp(blur_mm, _RIM_BLURS_MM, _RIM_SHARES) * blurred(chances, _RIM_SIGMA_MM)[rim]
    chances[rim] += (1 - chances[rim]) * np.minimum(beside, 1)
