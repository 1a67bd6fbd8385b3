"""Giving each wanted lesion the shape of a real one, and a place in a scan's white matter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from bidsgate.imaging import Array, Box
from bidsgate.imaging.morphology import dilate
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import flat
from bidsgate.transforms.host.locations import PERIVENTRICULAR
from bidsgate.transforms.host.template import MIRROR
from bidsgate.transforms.virtual.library import LesionMap
from bidsgate.transforms.virtual.outline import grown_outline
from bidsgate.transforms.virtual.pattern import WantedLesion

# A real lesion's cost, as a shape for a wanted one.
_COST_PER_LOG_VOLUME = 1.5
_COST_PER_MM = 1 / 15
_COST_IF_USED = 3.0
_COST_NOISE = 0.25  # so that another seed takes other shapes
_TRIES = 4  # the first half where the lesion is wanted, and the rest where the real ones lay

_JITTER_MM = 2.0
_LARGE_MM3 = 1000  # such a lesion follows the anatomy around it, so it stays near its place
_SHIFT_MM = 6  # about the error with which two brains' folds are matched
_SHIFT_COST = 0.08  # the share of a lesion that must gain room, for each millimetre
_PROBES = 64
_APART_MM = 2.0


@dataclass(frozen=True, eq=False)
class Placed:
    """Lesions on the host's 1 mm grid."""

    contrasts: Array
    """Each voxel's `WantedLesion.contrast`; zero outside the lesions."""
    maps: list[str]
    """The library's maps that gave shapes, that of the largest lesion first."""


def place(
    host: Host, wanted: list[WantedLesion], library: Sequence[LesionMap], rng: np.random.Generator
) -> Placed:
    """The volume that a lesion finds no room for is shared among those after it."""
    shapes, carrier = _Shapes(library), host.carrier
    free = np.array(host.allowed, order="F")
    contrasts = np.zeros(free.shape, np.float32, order="F")
    maps = []
    to_come_mm3 = missing_mm3 = sum(lesion.volume_mm3 for lesion in wanted)
    for lesion in wanted:
        volume_mm3 = lesion.volume_mm3 * float(np.clip(missing_mm3 / to_come_mm3, 0.7, 1.5))
        to_come_mm3 -= lesion.volume_mm3
        guide = carrier.voxels(lesion.points_mm) if volume_mm3 > _LARGE_MM3 else None
        for name, points_mm in shapes.for_lesion(lesion, rng):
            shape = _shifted_to_room(host, free, carrier.voxels(points_mm))
            outline = grown_outline(host, free, shape, guide, volume_mm3)
            if outline is not None:
                _take(free, outline.box, outline.mask)
                contrasts[outline.box][outline.mask] = lesion.contrast
                missing_mm3 -= outline.truth_mm3
                maps.append(name)
                break
    return Placed(contrasts, list(dict.fromkeys(maps)))


def _take(free: Array, box: Box, mask: Array) -> None:
    free[box] &= ~dilate(mask, _APART_MM)


class _Shapes:
    """All of a library's lesions, to choose from."""

    def __init__(self, library: Sequence[LesionMap]) -> None:
        self._names = [each.name for each in library for _ in each.lesions]
        self._lesions = [lesion for each in library for lesion in each.lesions]
        self._log_volumes = np.log([lesion.volume_mm3 for lesion in self._lesions])
        self._centres_mm = np.array([lesion.centre_mm for lesion in self._lesions])
        self._used = np.zeros(len(self._lesions), bool)

    def for_lesion(
        self, wanted: WantedLesion, rng: np.random.Generator
    ) -> Iterator[tuple[str, Array]]:
        """The maps' names and the points (MNI) of those that are most like it in size and place."""
        centre_mm = wanted.points_mm.mean(axis=0)
        sides = np.where(self._centres_mm[:, :1] * centre_mm[0] < 0, MIRROR, 1)
        offsets_mm = centre_mm - self._centres_mm * sides
        costs = _COST_PER_LOG_VOLUME * np.abs(self._log_volumes - np.log(wanted.volume_mm3))
        costs += _COST_PER_MM * np.linalg.norm(offsets_mm, axis=1) + _COST_IF_USED * self._used
        costs -= _COST_NOISE * rng.gumbel(size=len(costs))
        jitter_mm = rng.normal(0, _JITTER_MM, 3)
        for attempt, index in enumerate(np.argsort(costs)[:_TRIES]):
            self._used[index] = True
            points_mm = self._lesions[index].points_mm * sides[index]
            if wanted.volume_mm3 < _LARGE_MM3 and attempt < _TRIES / 2:
                points_mm = points_mm + offsets_mm[index] + jitter_mm
            yield self._names[index], points_mm


def _shifted_to_room(host: Host, free: Array, voxels: Array) -> Array:
    """A lesion's voxels (N×3), moved a little to where most of them are free."""
    shifts, costs = _shifts()
    strides = (1, free.shape[0], free.shape[0] * free.shape[1])
    probes = voxels[:: 1 + len(voxels) // max(_PROBES, int(len(voxels) ** 0.6))]
    tried = probes @ strides + (shifts @ strides)[:, None]
    fits = flat(free).take(tried, mode="clip")
    room = fits.mean(axis=1)
    if len(voxels) > _LARGE_MM3:
        # Or the search for room would push it off the ventricles, which it lined in its patient.
        lines = flat(host.locations).take(tried, mode="clip") == PERIVENTRICULAR
        room += (fits & lines).mean(axis=1)
    return (voxels + shifts[(room - costs).argmax()]).clip(0, np.array(free.shape) - 1)


@cache
def _shifts() -> tuple[Array, Array]:
    """Those that are tried, and their costs. Beyond the shortest, every other one will do."""
    shifts = np.array(list(product(range(-_SHIFT_MM, _SHIFT_MM + 1), repeat=3)))
    lengths = np.linalg.norm(shifts, axis=1)
    kept = (lengths <= _SHIFT_MM) & ((lengths < 2) | (shifts.sum(axis=1) % 2 == 0))
    return shifts[kept], _SHIFT_COST * lengths[kept]
