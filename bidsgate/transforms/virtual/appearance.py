"""Measuring how a scan's own lesions look, which is what virtual ones are matched to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.resample import resample_like
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.contrasts import BULK_SIGMA_MM
from bidsgate.transforms.host.fields import blurred
from bidsgate.transforms.host.voxels import Voxels

QUANTILES = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])
BESIDE_LEVELS = np.array([0.45, 0.6, 0.8, 1.0])  # of the median contrast

_HALF_TRUSTED_MM3 = 100  # own lesions of this volume count as much as the usual appearance
_BESIDE_BULK = 0.03  # a voxel with less lesion around it is not beside one
_BESIDE_CHANCE = 0.5


@dataclass(frozen=True)
class Appearance:
    """Lesions on a FLAIR, voxel by voxel. Contrasts are shares of white matter's level."""

    contrasts: Array
    """At each of `QUANTILES`."""
    slope: float
    """The rise of the contrast with the bulk: near zero if lesions are flat inside."""
    beside: Array
    """The volume outside the outlines that exceeds each of `BESIDE_LEVELS`, over the load."""


# About the middle of ten patients with multiple sclerosis, by their raters' masks.
USUAL = Appearance(
    contrasts=np.array([0.18, 0.27, 0.36, 0.47, 0.59, 0.7, 0.82]),
    slope=0.3,
    beside=np.array([0.4, 0.22, 0.08, 0.03]),
)


def trust_in_own(host: Host) -> float:
    """From 0 for a scan without lesions, to nearly 1 for one with a millilitre."""
    return host.own.load_mm3 / (host.own.load_mm3 + _HALF_TRUSTED_MM3)


def own_weights(host: Host, zone: Voxels, name: str) -> Array:
    """The chance of each voxel of a channel's unjudged zone that it is lesion."""
    chances = resample_like(host.own.outlined, host.scan.images[name].grid, "linear")
    return zone.values(chances.data).astype(float)


def own_appearance(host: Host, zone: Voxels) -> Appearance:
    """Each voxel of the FLAIR's zone counts by its chance, so faint parts are heard too."""
    if host.scan.truth_channel != "FLAIR":
        return USUAL
    weights = own_weights(host, zone, "FLAIR")
    if np.count_nonzero(weights) < len(QUANTILES):
        return USUAL
    values = host.levels["FLAIR"].excess(host.scan.primary, host.grid, zone.points_mm)
    order = np.argsort(values, kind="stable")
    contrasts = np.interp(QUANTILES, np.cumsum(weights[order]) / weights.sum(), values[order])
    bulk = zone.means(blurred(host.own.chances, BULK_SIGMA_MM))
    outside = (1 - weights) * (weights < _BESIDE_CHANCE) * (bulk >= _BESIDE_BULK)
    beside = [outside[values > level].sum() / weights.sum() for level in beside_levels(contrasts)]
    trust = trust_in_own(host)
    return Appearance(
        contrasts=trust * contrasts + (1 - trust) * USUAL.contrasts,
        slope=trust * slope_by_bulk(values, bulk, weights) + (1 - trust) * USUAL.slope,
        beside=trust * np.array(beside) + (1 - trust) * USUAL.beside,
    )


def beside_levels(contrasts: Array) -> Array:
    return BESIDE_LEVELS * contrasts[len(contrasts) // 2]


def slope_by_bulk(values: Array, bulk: Array, weights: Array | None = None) -> float:
    deviations = bulk - np.average(bulk, weights=weights)
    variance = np.average(deviations**2, weights=weights)
    return float(np.average(values * deviations, weights=weights) / max(variance, 1e-6))
