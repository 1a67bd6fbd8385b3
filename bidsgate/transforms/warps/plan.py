"""One scan's atrophy, at any factor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Image
from bidsgate.settings.common import FALLOFF_MM
from bidsgate.transforms.warps.expansion import Expansion
from bidsgate.transforms.warps.flow import flow
from bidsgate.transforms.warps.nodes import SPACING_MM, Nodes
from bidsgate.transforms.warps.radial import contraction
from bidsgate.transforms.warps.warp import Warp

# Shorter, and the little CSF of a tight brain swells threefold; longer, and whole lobes drift.
_BRAIN_REACH_MM = 30.0


@dataclass(frozen=True)
class Step:
    """The warp for one factor."""

    warp: Warp
    strength: float
    least_jacobian: float


@dataclass(frozen=True)
class Atrophy:
    """A pattern of displacement, which is scaled until the target changes by just the factor."""

    target: Image
    pattern: Warp
    expansion: Expansion
    remedy: str
    """What to try if the warp folds."""

    @cached_property
    def polynomial(self) -> np.polynomial.Polynomial:
        """The target's volume factor as a function of the pattern's strength."""
        return self.expansion.polynomial(self.target)

    def step(self, factor: float) -> Step:
        """The warp that multiplies the target's volume by the factor; a fold is refused."""
        roots = (self.polynomial - factor).roots()
        real = roots[np.abs(roots.imag) < 1e-9].real
        if not real.size:
            raise DataError(f"no warp changes the target by a factor of {factor:g}; {self.remedy}")
        strength = 0.0 if factor == 1 else float(real[np.abs(real).argmin()])
        warp = self.pattern.scaled(strength)
        return Step(warp, strength, warp.refuse_folds(f"at a factor of {factor:g}, {self.remedy}"))

    def jacobian(self, step: Step) -> Image:
        """Each voxel's volume factor, on the target's grid."""
        return self.expansion.jacobian(step.strength, self.target)


def draw(
    brain: Image,
    tissue: Image,
    region: Image | None = None,
    *,
    model: str = "jacobian",
    falloff_mm: float = FALLOFF_MM,
) -> Atrophy:
    """Plan the atrophy of a region, or else of the tissue. All are masks on one grid."""
    target = tissue if region is None else region
    if not target.data.any():
        raise DataError("the target has no voxel in the scan; check --region, --label and --mask")
    if model == "radial":
        body = brain if region is None else region
        nodes = Nodes.around(body, falloff_mm + 2 * SPACING_MM)
        displacement_mm = contraction(nodes, body, falloff_mm)
        remedy = "choose a --factor nearer to 1 or a longer --falloff"
    else:
        nodes = Nodes.around(brain, 0.0)
        fluid = brain.with_data(brain.data & ~tissue.data & ~target.data)
        reach_mm = _BRAIN_REACH_MM if region is None else falloff_mm
        displacement_mm = flow(nodes, brain, target, fluid, reach_mm, cored=region is not None)
        remedy = "choose a --factor nearer to 1"
    expansion = Expansion.of(nodes, displacement_mm)
    return Atrophy(target, nodes.warp(displacement_mm), expansion, remedy)
