"""Fitting a look, until the virtual lesions measure as the scan's own do."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.results.injection import VirtualLook
from bidsgate.transforms.host.contrasts import showing_in
from bidsgate.transforms.host.fields import flat, scatter
from bidsgate.transforms.virtual.appearance import (
    QUANTILES,
    Appearance,
    beside_levels,
    own_appearance,
    own_weights,
    slope_by_bulk,
    trust_in_own,
)
from bidsgate.transforms.virtual.profile import Lesions, Profile

_DOMES = (-1.2, -0.8, -0.4, 0.0, 0.4, 0.8, 1.2)
_DOME_COST = 0.02  # in the slope's error, so that a dome which hardly helps is not taken
_HALOS = (-0.8, -0.4, 0.0, 0.5, 1.0, 1.6)
_USUAL_HALO = 0.4
_CURVE_ROUNDS, _CURVE_STEP = 5, 0.8
_FITTED_VOXELS = 8000  # about so many of the truth's are enough
_GAINS = (0.2, 3.0)


def match_look(lesions: Lesions, contrasts: Array, seed: int) -> VirtualLook:
    """The look with the own lesions' spread of contrast, dome and edge, in every channel.

    `contrasts` is `Placed.contrasts`, by which lesions are brighter or fainter than each other.
    """
    host = lesions.host
    channel = host.scan.truth_channel
    profile = lesions.profile_on(channel)
    wanted = own_appearance(host, lesions.fading.voxels[channel])
    before = _before(lesions, profile)
    strengths = _strengths(lesions, profile, contrasts)
    textured = profile.textured(strengths, seed)
    inside = np.flatnonzero(profile.truth)
    inside = inside[:: 1 + len(inside) // _FITTED_VOXELS]
    judged = ~profile.truth & ~profile.voxels.values(host.unjudged[channel])

    def painted(dome: float, halo: float) -> tuple[Array, Array]:
        """The curve that gives the wanted contrasts, and what is then added to each voxel."""
        heights = profile.heights(textured, dome, halo)
        curve = _fitted_curve(profile, heights, before, inside, wanted)
        return curve, profile.added(np.interp(heights, *curve))

    def slope_error(dome: float) -> float:
        after = before + painted(dome, _USUAL_HALO)[1]
        slope = slope_by_bulk(after[inside], profile.bulk[inside])
        return abs(slope - wanted.slope) + _DOME_COST * abs(dome)

    dome = min(_DOMES, key=slope_error)

    def beside_error(halo: float) -> float:
        old, new = before[judged], (before + painted(dome, halo)[1])[judged]
        levels = beside_levels(wanted.contrasts)
        raised = [np.count_nonzero((new > level) & (old <= level)) for level in levels]
        return abs(np.sum(np.sqrt(raised / profile.truth.sum()) - np.sqrt(wanted.beside)))

    halo = min(_HALOS, key=beside_error)
    curve, added = painted(dome, halo)
    return VirtualLook(
        texture_seed=seed,
        edge_mm=lesions.edge_mm,
        strengths=strengths.tolist(),
        dome=dome,
        halo=halo,
        curve=curve.T.tolist(),
        gains=_gains(lesions, profile, added),
    )


def _before(lesions: Lesions, profile: Profile) -> Array:
    """The FLAIR's contrast at the profile's voxels once the own lesions are faded, with noise."""
    host, fading = lesions.host, lesions.fading
    if host.scan.truth_channel != "FLAIR":
        return np.zeros(len(profile.truth))
    faded = np.array(host.scan.primary.data, np.float32)
    faded[tuple(fading.voxels["FLAIR"].indices.T)] += fading.steps["FLAIR"]
    image = host.scan.primary.with_data(faded)
    return host.levels["FLAIR"].excess(image, host.grid, profile.voxels.points_mm)


def _strengths(lesions: Lesions, profile: Profile, contrasts: Array) -> Array:
    """For each lesion, what makes up for the contrast that it loses to blur and thick slices."""
    count = lesions.numbers.max() + 1
    wanted = np.zeros(count)
    wanted[lesions.numbers] = flat(contrasts)[lesions.indices]
    numbered = scatter(lesions.mask.shape, lesions.indices, lesions.numbers.astype(np.int32) + 1)
    numbers = Image(numbered, lesions.host.grid).at(profile.voxels.points_mm[profile.truth])
    sums = np.bincount(numbers, profile.core[profile.truth], count + 1)[1:]
    sizes = np.bincount(numbers, minlength=count + 1)[1:]
    # The middle of a thick voxel may miss a lesion that fills a third of it.
    kept = np.where(sizes > 0, sums / np.maximum(sizes, 1), 1 / 3)
    return (wanted / np.maximum(kept, 0.2)).round(3)


def _fitted_curve(
    profile: Profile, heights: Array, before: Array, inside: Array, wanted: Appearance
) -> Array:
    """Heights in one row, and in the other the contrasts that give the truth the wanted spread."""
    curve = np.zeros((2, len(QUANTILES) + 1))
    curve[0, 1:] = np.quantile(heights[inside], QUANTILES)
    curve[1, 1:] = np.maximum(wanted.contrasts, 0)
    # The image's noise adds to the spread, so the curve itself needs less.
    for _ in range(_CURVE_ROUNDS):
        after = before[inside] + profile.added(np.interp(heights[inside], *curve), inside)
        curve[1, 1:] += _CURVE_STEP * (wanted.contrasts - np.quantile(after, QUANTILES))
        curve[1] = np.maximum.accumulate(curve[1])
    return curve.round(4)


def _gains(lesions: Lesions, profile: Profile, added: Array) -> dict[str, float]:
    """For each other channel, the factor that gives lesions the mean contrast of the own ones."""
    host, channel = lesions.host, lesions.host.scan.truth_channel
    zone = lesions.fading.voxels[channel]
    weights = own_weights(host, zone, channel)
    gains = dict.fromkeys(host.scan.images, 1.0)
    for name, image in host.scan.images.items():
        if name == "FLAIR" or not weights.any():
            continue
        own = np.average(
            host.levels[name].excess(image, host.grid, zone.points_mm), weights=weights
        )
        usual = np.mean((added * showing_in(host.scan, name).at(profile.bulk))[profile.truth])
        gains[name] = round(float(np.clip(own / usual, *_GAINS) ** trust_in_own(host)), 3)
    return gains
