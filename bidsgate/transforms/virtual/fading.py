"""Fading a scan's own lesions, by replacing them with its normal white matter.

A tool that adapts to the whole image then sees the load that is stated, and not twice that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.morphology import erode
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.contrasts import BULK_SIGMA_MM, showing_in
from bidsgate.transforms.host.fields import blurred
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.host.voxels import Voxels

_WHOLLY = 8.0  # so that a lesion fades wholly, with its blurred edge
_RAISED = 0.08  # tissue fades wholly if it is this much brighter than its surroundings
_FEW_NEIGHBOURS = 0.03  # deep in a lesion, the surroundings' brightness falls away to normal
_NORMAL = 0.05  # white matter within this of its level lends its texture
_DONOR_TRIES = 40


@dataclass(frozen=True, eq=False)
class Fading:
    """What fading does to a scan. It changes voxels of the unjudged zone alone."""

    voxels: dict[str, Voxels]
    """By channel, those of the zone."""
    steps: dict[str, Array]
    """What is added to each."""
    excess: Array
    """`Host.excess` afterwards."""


def fade(host: Host) -> Fading:
    """Each voxel gets the brightness of the white matter around, and the texture of some nearby."""
    near = blurred(host.own.chances, 1.0)
    healthy = host.allowed & ~host.cortex & (near < 0.01)
    brightness = blurred(host.excess * healthy, BULK_SIGMA_MM)
    brightness /= blurred(healthy, BULK_SIGMA_MM) + _FEW_NEIGHBOURS
    share = np.minimum(_WHOLLY * near, 1) * np.clip((host.excess - brightness / 2) / _RAISED, 0, 1)
    normal = erode(healthy & host.anatomy.white_matter.data, 1.0) & (np.abs(brightness) < _NORMAL)

    voxels, steps = {}, {}
    for first, names in distinct_grids(host.scan).items():
        zone = Voxels(host.scan.images[first].with_data(host.unjudged[first]), host.grid)
        donors_mm, has_donor = _donors(zone.points_mm, Image(normal, host.grid))
        shares, around = zone.at_centres(share), zone.at_centres(brightness)
        for name in names:
            image, level = host.scan.images[name], host.levels[name]
            texture = np.zeros(len(shares))
            if has_donor.any():
                lent = level.excess(image, host.grid, donors_mm[has_donor])
                texture[has_donor] = lent - lent.mean()
            wanted = texture
            if name == host.scan.truth_channel:
                wanted = texture + showing_in(host.scan, name).sign * around
            white = level.at(zone.on_host)
            voxels[name] = zone
            steps[name] = shares * (level.zero + white * (1 + wanted) - zone.values(image.data))
    return Fading(voxels, steps, host.excess + share * (brightness - host.excess))


def _donors(points_mm: Array, normal: Image) -> tuple[Array, Array]:
    """For each point, one in normal white matter, and whether there was any.

    All points try the same shifts in turn, so neighbours have neighbours as donors.
    """
    rng = np.random.default_rng(0)
    donors_mm, has_donor = points_mm.copy(), np.zeros(len(points_mm), bool)
    waiting = np.arange(len(points_mm))
    for attempt in range(_DONOR_TRIES):
        tried_mm = points_mm[waiting] + rng.normal(0, 6 + attempt / 2, 3)
        is_normal = normal.at(tried_mm)
        donors_mm[waiting[is_normal]] = tried_mm[is_normal]
        has_donor[waiting[is_normal]] = True
        waiting = waiting[~is_normal]
    return donors_mm, has_donor
