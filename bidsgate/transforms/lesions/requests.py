"""Which lesions to ask for: their volumes, and their contrasts on each modality."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle, islice
from statistics import NormalDist

import numpy as np

from bidsgate.imaging import Array
from bidsgate.settings.lesions import FLAIR_CONTRAST, T1_CONTRAST
from bidsgate.transforms.host.contrasts import PER_FLAIR, bulk_of

VOLUMES_MM3 = (30.0, 80.0, 200.0, 600.0, 1500.0)

# The core's contrast on FLAIR, fitted to the expert lesions of two patients (Lesjak et al.).
_FITTED_MM3 = (20, 200, 600)
_MEDIAN_CONTRAST = (0.44, 0.63, 0.575)
_CONTRAST_SPREAD = 0.22  # the SD of its logarithm
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class LesionRequest:
    """A lesion that is wanted."""

    volume_mm3: float
    contrasts: dict[str, float]
    """By the keys of `PER_FLAIR`."""


def standard(
    count: int = 12,
    flair: float | None = None,
    t1: float | None = None,
    volumes_mm3: tuple[float, ...] = VOLUMES_MM3,
) -> list[LesionRequest]:
    """Lesions of one contrast that cycle through some volumes."""
    if flair is None:
        flair = FLAIR_CONTRAST
    if t1 is None:
        t1 = T1_CONTRAST
    contrasts = _contrasts(flair, t1, VOLUMES_MM3[0])
    return [LesionRequest(volume, contrasts) for volume in islice(cycle(volumes_mm3), count)]


def realistic(
    count: int, rng: np.random.Generator, flair: float | None = None, t1: float | None = None
) -> list[LesionRequest]:
    """The same volumes, with the contrasts that are not given drawn like those of real lesions."""
    requests = []
    ranks = 0.01 + 0.98 * _spread(count, rng)
    for volume, rank in zip(cycle(VOLUMES_MM3), ranks):
        median = np.interp(np.log(volume), np.log(_FITTED_MM3), _MEDIAN_CONTRAST)
        drawn = median * np.exp(_CONTRAST_SPREAD * NormalDist().inv_cdf(rank))
        core = round(float(drawn), 4) if flair is None else flair
        requests.append(LesionRequest(volume, _contrasts(core, t1, volume)))
    return requests


def graded(
    count: int,
    volumes_mm3: tuple[float, ...],
    contrasts: tuple[float, ...],
    rng: np.random.Generator,
) -> list[LesionRequest]:
    """Lesions spread evenly over a range of log volume and one of FLAIR contrast."""
    low, high = np.log(volumes_mm3)
    volumes = np.exp(low + (high - low) * (np.arange(count) + rng.random(count)) / count)
    cores = contrasts[0] + (contrasts[1] - contrasts[0]) * _spread(count, rng)
    return [
        LesionRequest(round(volume, 2), _contrasts(round(core, 4), None, volume))
        for volume, core in zip(volumes.tolist(), cores.tolist(), strict=True)
    ]


def _spread(count: int, rng: np.random.Generator) -> Array:
    """Numbers from 0 to 1, each uniform, of which no run leaves a wide gap."""
    return (rng.random() + _GOLDEN * np.arange(count)) % 1


def _contrasts(flair: float, t1: float | None, volume_mm3: float) -> dict[str, float]:
    """Each kind's contrast, in step with the FLAIR's, but for the T1w's if that is given."""
    bulk = bulk_of(volume_mm3)
    contrasts = {
        kind: round(max(flair * float(showing.at(bulk)), -1), 4)
        for kind, showing in PER_FLAIR.items()
    }
    if t1 is not None:
        contrasts["T1w"] = t1
    return contrasts
