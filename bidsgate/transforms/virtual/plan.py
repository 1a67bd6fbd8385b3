"""Drawing a virtual patient's plan, saving it, and reading it back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.results.injection import PackedMask, VirtualPlan
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import pack, unpack, voxel_means
from bidsgate.transforms.virtual.library import LesionMap
from bidsgate.transforms.virtual.placement import place
from bidsgate.transforms.virtual.render import Plan, match_look


def draw(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> Plan:
    """A patient with about this load. Successive values of `turn` take other patients' maps."""
    mask, maps = place(host, library, load_mm3, rng, turn)
    return Plan(mask, maps, match_look(host, mask, rng))


def to_record(host: Host, plan: Plan) -> VirtualPlan:
    """The plan as it is saved."""
    part = Image(plan.mask, host.grid).crop(bounding_box(plan.mask))
    lesions = PackedMask(
        shape=part.data.shape, affine=part.grid.affine.tolist(), bits=pack(part.data)
    )
    return VirtualPlan(lesions=lesions, maps=plan.maps, look=plan.look)


def from_record(host: Host, saved: VirtualPlan) -> Plan:
    """The plan that was saved, on the host's grid."""
    absent = sorted(host.scan.images.keys() - saved.look.gains.keys())
    if absent:
        raise DataError(f"the plan has no contrast for the {absent[0]}; it is another scan's")
    grid = Grid(saved.lesions.shape, np.array(saved.lesions.affine))
    if abs(grid.voxel_mm3 - 1) > 0.1:
        raise DataError("its lesions are not on a grid of 1 mm; give the plan as written")
    lesions = Image(unpack(saved.lesions.bits, grid.shape), grid)
    mask = (voxel_means(lesions, host.grid) >= 0.5) & host.brain
    if not mask.any():
        raise DataError("none of its lesions lies in the brain; give the plan as written")
    return Plan(mask, saved.maps, saved.look)
