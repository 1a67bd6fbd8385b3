"""How a white-matter lesion shows in each image, for a unit of its contrast on FLAIR.

That depends on its *bulk*: the share of lesion near a voxel, under a Gaussian of `BULK_SIGMA_MM`.
It is 0.05 in a speck, 0.4 in a ball of 200 mm³, and 1 deep in a large lesion.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import UnsuitableScanError
from bidsgate.imaging import Array, Scan

BULK_SIGMA_MM = 2.0
_BALL_MM3 = (10, 30, 200, 600, 1500)
_BALL_BULK = (0.06, 0.15, 0.42, 0.57, 0.68)  # the mean over a ball of each volume


@dataclass(frozen=True)
class Showing:
    """One image's change, for a unit of the FLAIR's."""

    speck: float
    """At a bulk of 0."""
    bulky: float
    """At a bulk of 1."""

    @property
    def sign(self) -> float:
        """1 where lesions are bright, and -1 where they are dark."""
        return float(np.sign(self.bulky))

    def at(self, bulk: ArrayLike) -> Array:
        return np.interp(np.asarray(bulk), (0, 1), (self.speck, self.bulky))


PER_FLAIR = {
    # Fitted to the expert lesions of two patients (Lesjak et al.).
    "FLAIR": Showing(1.0, 1.0),
    "T1w": Showing(-0.35, -1.05),
    "T2w": Showing(1.0, 2.7),
    # Guesses, since those patients had no such images.
    "PDw": Showing(0.4, 0.4),
    "T2starw": Showing(0.5, 0.5),
    "swi": Showing(0.25, 0.25),
    "trace": Showing(0.35, 0.35),
    "ADC": Showing(0.8, 0.8),
}


def contrast_kind(scan: Scan, name: str) -> str:
    """The key of `PER_FLAIR` for one of a scan's channels. One that has none is refused."""
    kind = scan.contrast_of(name)
    if kind not in PER_FLAIR:
        raise UnsuitableScanError(
            f"it is not known how a lesion shows in the {name}; leave that channel out, or "
            f"declare it to be like one of {', '.join(PER_FLAIR)}"
        )
    return kind


def showing_in(scan: Scan, name: str) -> Showing:
    return PER_FLAIR[contrast_kind(scan, name)]


def bulk_of(volume_mm3: float) -> float:
    """That of a compact lesion of this volume, on average over its voxels."""
    return float(np.interp(np.log(volume_mm3), np.log(_BALL_MM3), _BALL_BULK))
