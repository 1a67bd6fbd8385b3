"""The local warp that makes one lesion enlarge or shrink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.longitudinal.bodies import Body
from bidsgate.imaging import Image
from bidsgate.transforms.warps import Chain, Warp
from bidsgate.transforms.warps.radial import smooth_step

_CORE_MM = 1.5  # around the label: scaled with it, so that its blurred edge is too
_LEAST_FADE_MM = 3.0
# The fade's length over the largest displacement. Its steepest slope is 1.5, so the tissue around
# an enlarging lesion keeps about half of its thickness.
_FADE = 3.0
_LEAST_JACOBIAN = 0.2  # of what the lesion itself keeps


@dataclass(frozen=True)
class Growth:
    """A uniform scaling about the centroid, which fades with the distance from the surface.

    A window that is radial too would miss the ends of a long lesion, which would grow too little.
    """

    body: Body
    pattern: Warp
    zone: Image
    """All that moves."""

    @classmethod
    def around(cls, body: Body, last_factor: float) -> Growth:
        """With room for the largest change of volume that will be asked for."""
        radius_mm = np.linalg.norm(body.fine_mm - body.centre_mm, axis=1).max() + _CORE_MM
        fade_mm = max(_LEAST_FADE_MM, _FADE * abs(np.cbrt(last_factor) - 1) * radius_mm)
        distances = body.distances(_CORE_MM + fade_mm + 1)
        weights = smooth_step(1 - (distances.data - _CORE_MM) / fade_mm)[..., None]
        pattern = Warp.sampled(distances.grid, lambda nodes: (nodes - body.centre_mm) * weights)
        return cls(body, pattern, distances.with_data(distances.data < _CORE_MM + fade_mm + 1))

    def folds(self, factor: float) -> bool:
        least = self.pattern.scaled(np.cbrt(factor) - 1).least_jacobian()
        return least < _LEAST_JACOBIAN * min(factor, 1)

    def warp(self, factor: float, later: Sequence[Warp]) -> Warp:
        """The warp that, followed by the later ones, multiplies the volume by just this factor."""
        scale = np.cbrt(factor)
        for _ in range(2):
            chain = Chain([self.pattern.scaled(scale - 1), *later])
            scale *= np.cbrt(factor / chain.jacobian_at(self.body.fine_mm).mean())
        return self.pattern.scaled(scale - 1)
