"""The pattern of a virtual patient's lesions: how many, how large, how bright, and about where.

At the scan's own load it is the mirror image of the scan's own pattern. Both Dice and lesion F1
depend on the pattern as much as on the load: 10 ml can be five lesions or three hundred.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bidsgate.imaging import Array
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import flat, pieces, voxels_of
from bidsgate.transforms.host.template import MIRROR
from bidsgate.transforms.virtual.library import LesionMap

_NEAR_LOAD = 1.6  # within this factor of its own load, a scan shows what its patient is like
_LEAST_MM3 = 4  # lesion F1 counts none that is smaller
_FAINTEST = 0.1
_MOST_SWELLING = 2.5  # of a library's lesions, in volume, to reach a load
_CANDIDATES = 3  # the library's patient is one of so many whose loads are nearest
_TEMPLATE_ML = 1887.0
_USUAL_CONTRAST = (10, 200), (0.33, 0.45)  # by a lesion's volume
_CONTRAST_SPREAD = 0.15  # the SD of its logarithm, from one lesion to the next


@dataclass(frozen=True, eq=False)
class WantedLesion:
    """What one virtual lesion should be like."""

    volume_mm3: float
    points_mm: Array
    """Those (N×3, MNI) of the real lesion that it stands for."""
    contrast: float
    """Its mean on FLAIR. Only its ratio to the other lesions' matters."""


def wanted_lesions(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> list[WantedLesion]:
    """The largest first. Successive values of `turn` take other patients of the library."""
    own, own_mm3 = _like_own(host), host.own.load_mm3
    if own and 1 / _NEAR_LOAD < load_mm3 / own_mm3 < _NEAR_LOAD:
        wanted = scaled(own, load_mm3)
    else:
        wanted = _like_library(host, library, load_mm3, rng, turn)
    return sorted(wanted, key=lambda lesion: -lesion.volume_mm3)


def _like_own(host: Host) -> list[WantedLesion]:
    """The scan's own lesions, mirrored."""
    indices, level = host.own.indices, host.levels[host.scan.truth_channel]
    if not indices.size:
        return []
    chances = flat(host.own.chances)[indices]
    points_mm = host.grid.to_world(voxels_of(host.grid.shape, indices).T)
    contrasts = level.excess(host.scan.primary, host.grid, points_mm)
    mirrored_mm = host.anatomy.to_mni(indices).T * MIRROR
    numbers = pieces(host.grid.shape, indices, 6)
    groups = np.split(numbers.argsort(kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
    lesions = []
    for members in groups:
        if len(members) >= _LEAST_MM3:
            contrast = max(abs(np.average(contrasts[members], weights=chances[members])), _FAINTEST)
            volume_mm3 = max(float(chances[members].sum()), _LEAST_MM3)
            lesions.append(WantedLesion(volume_mm3, mirrored_mm[members], contrast))
    return lesions


def _like_library(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> list[WantedLesion]:
    """A patient with about this load, and as many more as it takes to come near to it."""
    scale = host.anatomy.brain_volume_ml / _TEMPLATE_ML
    maps = sorted(library, key=lambda each: abs(math.log(scale * each.volume_mm3 / load_mm3)))
    maps.insert(0, maps.pop(turn % min(_CANDIDATES, len(maps))))
    lesions, reach_mm3 = [], 0.0
    for each in maps:
        side = MIRROR if rng.integers(2) else np.ones(3)
        for real in each.lesions:
            volume_mm3 = scale * real.volume_mm3
            contrast = np.interp(volume_mm3, *_USUAL_CONTRAST) * rng.lognormal(0, _CONTRAST_SPREAD)
            lesions.append(WantedLesion(volume_mm3, real.points_mm * side, float(contrast)))
            reach_mm3 += _MOST_SWELLING * volume_mm3
        if reach_mm3 >= load_mm3:
            break
    return scaled(lesions, min(load_mm3, reach_mm3))


def scaled(lesions: list[WantedLesion], load_mm3: float) -> list[WantedLesion]:
    """The same lesions, swollen or shrunk alike to a load."""
    total_mm3 = sum(lesion.volume_mm3 for lesion in lesions)
    return [replace(each, volume_mm3=each.volume_mm3 * load_mm3 / total_mm3) for each in lesions]
