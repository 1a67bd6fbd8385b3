"""Choosing lesion maps for a load, and carrying their lesions onto a scan."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import flat, pieces, scatter, voxel_means, voxels_of
from bidsgate.transforms.host.locations import PERIVENTRICULAR
from bidsgate.transforms.virtual.library import LesionMap

SHORT = 0.75  # of the load that was asked for

_TEMPLATE_ML = 1887.0
_TOLERANCE = 0.1  # of the load
_MOST_MAPS = 7
_CANDIDATES = 3  # the main map is one of so many that are most like the scan
_LARGER = 1.2  # times the scan's own largest lesion
_LARGE_MM3 = 2000
_SHIFT_MM = 6  # about the error with which two brains' folds are matched
_SHIFT_COST = 0.04  # the share of a lesion that must gain room, for each millimetre
_PROBES = 64
_CRUMB_MM3 = 100
_LINING_MM3 = 1000


def place(
    host: Host, library: Sequence[LesionMap], load_mm3: float, rng: np.random.Generator, turn: int
) -> tuple[Array, list[str]]:
    """The lesions of a patient with about this load, made up to it with whole lesions of others.

    They are a mask on the host's grid, and the names of the maps that they came from.
    Successive values of `turn` take the likeliest patients in turn.
    """
    maps, seed = _in_order(host, library, load_mm3, turn), int(rng.integers(2**63))
    shown_mm3, mask, used = _nearest(host, maps, load_mm3, _largest_mm3(host, load_mm3), seed)
    if shown_mm3 < SHORT * load_mm3:  # as with a lab's library of few and large lesions
        shown_mm3, mask, used = _nearest(host, maps, load_mm3, math.inf, seed)
    if not shown_mm3:
        raise DataError(
            f"no lesion of the library fits in the white matter at a load of {load_mm3 / 1000:.3g} "
            "ml; check --lesion-load, --lesion-library and any masks"
        )
    return mask, used


def _nearest(
    host: Host, maps: Sequence[LesionMap], load_mm3: float, largest_mm3: float, seed: int
) -> tuple[float, Array, list[str]]:
    """The volume, the mask and the maps of the try that comes nearest to the load."""
    tries, asked_mm3 = [], load_mm3
    # The load is that of the truth, and thick slices lose some of each lesion.
    for _ in range(3 if host.scan.primary.grid.spacing_mm.max() > 1.2 else 1):
        mask, used = _filled(host, maps, asked_mm3, largest_mm3, np.random.default_rng(seed))
        mask, shown_mm3 = _shown(host, mask)
        tries.append((shown_mm3, mask, used))
        if abs(shown_mm3 / load_mm3 - 1) <= _TOLERANCE:
            break
        asked_mm3 *= min(load_mm3 / max(shown_mm3, 1), 2)
    return min(tries, key=lambda each: abs(each[0] - load_mm3))


def _in_order(
    host: Host, library: Sequence[LesionMap], load_mm3: float, turn: int
) -> list[LesionMap]:
    """The maps that are most like the scan, after the one of those whose turn it is."""
    scale = host.anatomy.brain_volume_ml / _TEMPLATE_ML

    def by_load(each: LesionMap) -> float:
        return _apart(scale * each.volume_mm3, load_mm3)

    def by_lesions(each: LesionMap) -> float:
        """One load can be five lesions or three hundred, and both figures depend on which."""
        sizes = _typical_mm3(scale * each.volumes_mm3), _typical_mm3(host.own.volumes_mm3)
        return by_load(each) + _apart(each.count + 5, host.own.count + 5) + _apart(*sizes) / 2

    maps = sorted(library, key=by_load)[:_MOST_MAPS]
    if _is_own(host, load_mm3):
        maps.sort(key=by_lesions)
    return [maps.pop(turn % min(_CANDIDATES, len(maps))), *maps]


def _typical_mm3(volumes_mm3: Array) -> float:
    """The size of lesion that most of a load lies in, as far as Dice depends on it."""
    return min(math.exp(np.average(np.log(volumes_mm3), weights=volumes_mm3)), _LARGE_MM3)


def _apart(first: float, second: float) -> float:
    return abs(math.log(first / second))


def _is_own(host: Host, load_mm3: float) -> bool:
    """Whether the load is about the scan's, whose lesions then show what its patient is like."""
    return _apart(max(host.own.load_mm3, 1), load_mm3) < 0.5


def _largest_mm3(host: Host, load_mm3: float) -> float:
    """Large lesions are easier to outline, so a few beyond the scan's own would flatter a tool."""
    if not _is_own(host, load_mm3):
        return math.inf
    return load_mm3 * max(_LARGER * host.own.volumes_mm3.max() / host.own.load_mm3, 0.1)


def _filled(
    host: Host,
    maps: Sequence[LesionMap],
    load_mm3: float,
    largest_mm3: float,
    rng: np.random.Generator,
) -> tuple[Array, list[str]]:
    mask = np.zeros(host.allowed.shape, bool, order="F")
    total, most = 0, (1 + _TOLERANCE) * load_mm3
    used: list[str] = []
    for each in maps:
        mirrored, before = bool(rng.integers(2)), total
        lesions = [one for one in _carried(host, each, mirrored) if len(one) <= largest_mm3]
        lesions = [lesions[index] for index in rng.permutation(len(lesions))]
        if used:
            # Few and large, or the patient would have more small lesions than any real one.
            lesions = [lesion for lesion in lesions if len(lesion) > (load_mm3 - total) / 30]
        else:
            # A confluent lesion is what makes the patient, so it does not wait for its turn.
            lesions.sort(key=lambda lesion: len(lesion) < load_mm3 / 5)
            if lesions and len(lesions[0]) > 1.3 * most and each is not maps[-1]:
                continue
        for lesion in lesions:
            voxels = _fitted(host, lesion)
            added = int(np.count_nonzero(~flat(mask)[voxels]))
            if total + added <= most:
                flat(mask)[voxels] = True
                total += added
            if used and total >= load_mm3:
                break
        if total > before:
            used.append(f"{each.name} (mirrored)" if mirrored else each.name)
        if total >= (1 - _TOLERANCE) * load_mm3:
            break
    return mask, used


def _shown(host: Host, mask: Array) -> tuple[Array, float]:
    """The lesions that fill half of some voxel of the main image, and their volume there."""
    grid, primary = host.anatomy.grid, host.scan.primary
    covered = primary.with_data(voxel_means(Image(mask, grid), primary.grid) >= 0.5)
    indices = np.flatnonzero(flat(mask))
    lesion = pieces(mask.shape, indices, 26)
    seen = np.bincount(lesion, covered.at(grid.to_world(voxels_of(mask.shape, indices).T))) > 0
    volume_mm3 = np.count_nonzero(covered.data) * primary.grid.voxel_mm3
    return scatter(mask.shape, indices, seen[lesion]), volume_mm3


def _carried(host: Host, lesion_map: LesionMap, mirrored: bool) -> list[Array]:
    """Each lesion's voxels, where the template's fit puts them."""
    indices = host.inner[lesion_map.holds(host.inner_mni_mm, mirrored)]
    lesion = pieces(host.allowed.shape, indices, 26)
    return np.split(indices[lesion.argsort(kind="stable")], np.cumsum(np.bincount(lesion)))[:-1]


def _fitted(host: Host, voxels: Array) -> Array:
    """A lesion, shifted a little to where it has most room, less what then has none."""
    allowed, (steps, costs) = flat(host.allowed), _shifts(host.allowed.shape)
    probes = voxels[:: 1 + len(voxels) // max(_PROBES, int(len(voxels) ** 0.65))]
    tried = probes + steps[:, None]
    fits = allowed.take(tried, mode="clip")
    room = fits.mean(axis=1)
    if len(voxels) > _LINING_MM3:
        # Or the search for room would push it off the ventricles, which it lined in its patient.
        lining = flat(host.locations).take(tried, mode="clip") == PERIVENTRICULAR
        room += (fits & lining).mean(axis=1)
    moved = voxels + steps[(room - costs).argmax()]
    kept = moved[allowed.take(moved, mode="clip")]
    if 2 * len(kept) <= len(voxels):
        return kept[:0]
    # Carrying and cutting break crumbs off a lesion, which must not count as lesions.
    piece = pieces(host.allowed.shape, kept, 6)
    sizes = np.bincount(piece)
    return kept[sizes[piece] >= min(sizes.max() / 4, _CRUMB_MM3)]


@cache
def _shifts(shape: tuple[int, ...]) -> tuple[Array, Array]:
    shifts = np.array(list(product(range(-_SHIFT_MM, _SHIFT_MM + 1), repeat=3)))
    lengths = np.linalg.norm(shifts, axis=1)
    kept = (lengths <= _SHIFT_MM) & ((lengths < 2) | (shifts.sum(axis=1) % 2 == 0))
    return shifts[kept] @ (1, shape[0], shape[0] * shape[1]), _SHIFT_COST * lengths[kept]
