"""Choosing lesion maps for a load, and carrying their lesions onto a scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array
from bidsgate.imaging.morphology import label
from bidsgate.transforms.virtual.fields import flat, scatter
from bidsgate.transforms.virtual.host import Host
from bidsgate.transforms.virtual.library import LesionMap

TEMPLATE_ML = 1887.0
_TOLERANCE = 0.08  # of the load
_CANDIDATES = 4  # the first map is one of so many with the nearest loads
_MOST_MAPS = 6
_SHIFT_MM = 6  # about the error with which two brains' folds are matched
_SHIFT_COST = 0.04  # the share of a lesion that must gain room, for each millimetre
_PROBES = 64


@dataclass(frozen=True, eq=False)
class Plan:
    """One virtual patient's lesions, on the host's 1 mm grid."""

    mask: Array
    maps: list[str]
    """Where they came from, the main map first."""
    texture_seed: int


def draw(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> Plan:
    """The lesions of a patient with about this load, made up to it with whole lesions of others.

    Successive values of `turn` take the likeliest patients in turn.
    """
    mask = np.zeros(host.allowed.shape, bool, order="F")
    total, used = 0, []
    scale = host.anatomy.brain_volume_ml / TEMPLATE_ML
    for each in _in_order(library, load_mm3 / scale, turn):
        mirrored, before = bool(rng.integers(2)), total
        lesions = _carried(host, each, mirrored)
        order = rng.permutation(len(lesions))
        if not used:
            # A confluent lesion is what makes the patient, so it does not wait for its turn.
            order = order[np.argsort([len(lesions[i]) < load_mm3 / 5 for i in order], stable=True)]
        for index in order:
            voxels = _fitted(host, lesions[index])
            added = np.count_nonzero(~flat(mask)[voxels])
            if total + added <= (1 + _TOLERANCE) * load_mm3:
                flat(mask)[voxels] = True
                total += added
            if total >= load_mm3:
                break
        if total > before:
            used.append(each.name + " (mirrored)" * mirrored)
        if total >= (1 - _TOLERANCE) * load_mm3:
            break
    if not total:
        raise DataError(
            f"no lesion of the library fits in the white matter at a load of {load_mm3 / 1000:.3g} "
            "ml; check --lesion-load, --lesion-library and any masks"
        )
    return Plan(mask, used, int(rng.integers(2**63)))


def _in_order(library: Sequence[LesionMap], volume_mm3: float, turn: int) -> list[LesionMap]:
    """The maps whose volumes are nearest, after the one of those whose turn it is."""
    nearest = sorted(library, key=lambda each: abs(np.log(each.volume_mm3 / volume_mm3)))
    return [nearest.pop(turn % min(_CANDIDATES, len(nearest))), *nearest][:_MOST_MAPS]


def _carried(host: Host, lesion_map: LesionMap, mirrored: bool) -> list[Array]:
    """Each lesion's voxels, where the template's fit puts them."""
    indices = host.inner[lesion_map.holds(host.inner_mni_mm, mirrored)]
    if not indices.size:
        return []
    mask = scatter(host.allowed.shape, indices, np.ones(1, bool))
    lesion = flat(label(mask, 26)[0])[indices]
    return np.split(indices[lesion.argsort(stable=True)], np.cumsum(np.bincount(lesion)[1:-1]))


def _fitted(host: Host, voxels: Array) -> Array:
    """A lesion, shifted a little to where it has most room, less what then has none."""
    allowed, (steps, costs) = flat(host.allowed), _shifts(host.allowed.shape)
    probes = voxels[:: 1 + len(voxels) // max(_PROBES, int(len(voxels) ** 0.65))]
    room = allowed.take(probes + steps[:, None], mode="clip").mean(axis=1)
    moved = voxels + steps[(room - costs).argmax()]
    kept = moved[allowed.take(moved, mode="clip")]
    return kept if 2 * len(kept) >= len(voxels) else kept[:0]


@cache
def _shifts(shape: tuple[int, ...]) -> tuple[Array, Array]:
    shifts = np.array(list(product(range(-_SHIFT_MM, _SHIFT_MM + 1), repeat=3)))
    lengths = np.linalg.norm(shifts, axis=1)
    kept = (lengths <= _SHIFT_MM) & ((lengths < 2) | (shifts.sum(axis=1) % 2 == 0))
    return shifts[kept] @ (1, shape[0], shape[0] * shape[1]), _SHIFT_COST * lengths[kept]
