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
from bidsgate.transforms.virtual.fading import fade
from bidsgate.transforms.virtual.library import LesionMap
from bidsgate.transforms.virtual.matching import match_look
from bidsgate.transforms.virtual.pattern import scaled, wanted_lesions
from bidsgate.transforms.virtual.placement import place
from bidsgate.transforms.virtual.profile import Lesions
from bidsgate.transforms.virtual.render import Plan

SHORT = 0.75  # of the load that was asked for: a patient with less is noted

_TRIES, _TOLERANCE = 2, 0.08


def draw(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> Plan:
    """A patient with about this load. Successive values of `turn` take other patients' maps."""
    wanted = wanted_lesions(host, library, load_mm3, rng, turn)
    fading = fade(host)
    wanted_mm3 = sum(lesion.volume_mm3 for lesion in wanted)
    # The load is that of the truth, and how thick slices cut a lesion is known only roughly.
    for _ in range(_TRIES):
        placed = place(host, wanted, library, rng)
        lesions = Lesions(host, fading, placed.contrasts > 0, host.blur_mm)
        truth_mm3 = _truth_mm3(lesions)
        if not truth_mm3:
            raise DataError(
                "no lesion of the library fits in the white matter at a load of "
                f"{load_mm3 / 1000:.3g} ml; check --lesion-load, --lesion-library and any masks"
            )
        if abs(truth_mm3 / wanted_mm3 - 1) < _TOLERANCE:
            break
        wanted = scaled(wanted, wanted_mm3 * min(wanted_mm3 / truth_mm3, 2))
    look = match_look(lesions, placed.contrasts, int(rng.integers(2**63)))
    return Plan(lesions, placed.maps, look)


def _truth_mm3(lesions: Lesions) -> float:
    if not lesions.mask.any():
        return 0.0
    scan = lesions.host.scan
    truth = lesions.profile_on(scan.truth_channel).truth
    return np.count_nonzero(truth) * scan.primary.grid.voxel_mm3


def to_record(plan: Plan) -> VirtualPlan:
    """The plan as it is saved."""
    mask = plan.lesions.mask
    part = Image(mask, plan.lesions.host.grid).crop(bounding_box(mask))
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
    outlines = Image(unpack(saved.lesions.bits, grid.shape), grid)
    mask = (voxel_means(outlines, host.grid) >= 0.5) & host.brain
    if not mask.any():
        raise DataError("none of its lesions lies in the brain; give the plan as written")
    lesions = Lesions(host, fade(host), mask, saved.look.edge_mm)
    if lesions.numbers.max() + 1 != len(saved.look.strengths):
        raise DataError("it has not one strength for each lesion; give the plan as written")
    return Plan(lesions, saved.maps, saved.look)
