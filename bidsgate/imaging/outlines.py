"""Whether a mask's outline lies on an image's edges, or would if it were shifted or mirrored."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from bidsgate.imaging.grid import Array, Grid, bounding_box
from bidsgate.imaging.image import Image

_FACES = 20_000  # of an outline, at most
_PROBES = 800  # faces that are tried in each place
_BORDERS = 8  # the longest of a label map; in the others, too few faces would be probed
_BEYOND_MM = 1.5  # the outer probe lies so much further out, past the blur of the edge
# A brain's outline lies in the fluid around it, so its inner probe goes deeper, into the cortex.
_ORGAN_MM3, _INTO_ORGAN_MM = 800_000, 3.0
_ALIKE_FACES = 5  # neighbours on an outline, which do not vary independently

_LEAST_GAIN = 0.2  # in fit, by which another place must be better
_LEAST_FIT = 0.4  # that the other place must have
_LEAST_SHIFT_MM = 2.0
# How far to search, and in what steps. The far search takes a tenth of a second.
_NEAR_MM, _FAR_MM, _FINE_MM = (6.0, 2.0), (30.0, 3.0), (2.0, 1.0)


@dataclass(frozen=True)
class Placement:
    """Where an outline fits best. A fit runs from 0 (by chance) to 1 (an edge all around)."""

    fit: float
    """Where it lies."""
    mirrored: bool = False
    """Whether it clearly fits better when it is mirrored."""
    shift_mm: float = 0.0
    """How far it is from a place where it clearly fits better, unmirrored."""


def outline_faces(labels: Image) -> tuple[Array, Array, Array]:
    """Pairs of points across borders, the higher label first, and which border each crosses."""
    labels = labels.crop(bounding_box(labels.data, 1)).canonical()
    faces = [np.argwhere(np.diff(labels.data, axis=a)) for a in range(3)]
    every = 1 + sum(map(len, faces)) // _FACES
    here = np.vstack(faces)[::every]
    there = np.vstack(
        [face + step for face, step in zip(faces, np.eye(3, dtype=int), strict=True)]
    )[::every]
    pairs = np.stack([labels.data[tuple(side.T)].astype(int) for side in (here, there)], axis=1)
    turned = pairs[:, :1] < pairs[:, 1:]
    here, there = np.where(turned, there, here), np.where(turned, here, there)
    borders = np.unique(np.sort(pairs), axis=0, return_inverse=True)[1].ravel()
    return labels.grid.to_world(here), labels.grid.to_world(there), borders


def placement(labels: Image, image: Image) -> Placement | None:
    """Of a mask or a label map on an image; None if it has no outline."""
    inner_mm, outer_mm, borders = outline_faces(labels)
    if not len(borders):
        return None
    longest = np.argsort(-np.bincount(borders), kind="stable")[:_BORDERS]
    faces = np.flatnonzero(np.isin(borders, longest))
    chosen = faces[:: 1 + len(faces) // _PROBES]
    outward = outer_mm[chosen] - inner_mm[chosen]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    points_mm = np.stack([inner_mm[chosen], outer_mm[chosen] + _BEYOND_MM * outward])
    least_shift_mm = _LEAST_SHIFT_MM
    if len(longest) == 1 and np.count_nonzero(labels.data) * labels.grid.voxel_mm3 > _ORGAN_MM3:
        points_mm[0] -= _INTO_ORGAN_MM * outward
        least_shift_mm += _BEYOND_MM  # such an outline may lie anywhere in the fluid
    probes = _Probes(image.canonical(), borders[chosen, None] == longest)

    fit, _ = probes.search(points_mm)
    independent = min(len(chosen), len(faces) / _ALIKE_FACES)
    enough = max(fit + max(_LEAST_GAIN, 3 / np.sqrt(independent)), _LEAST_FIT)
    if enough > 1:
        return Placement(fit)
    flips = [_flipped(points_mm, labels.grid, axes) for axes in product((0, 1), repeat=3)][1:]
    shifted, shift_mm = probes.search(points_mm, _NEAR_MM, _FINE_MM)
    mirrored = max(probes.search(each)[0] for each in flips)
    if max(shifted, mirrored) < enough and fit < _LEAST_FIT:
        shifted, shift_mm = probes.search(points_mm, _FAR_MM, _FINE_MM)
        # The head's midline need not be the grid's.
        sideways = np.abs(labels.grid.affine[0, :3]) / labels.grid.spacing_mm
        left_to_right = _flipped(points_mm, labels.grid, sideways == sideways.max())
        mirrored, _ = probes.search(left_to_right, _FAR_MM, _FINE_MM)
    if mirrored >= max(enough, shifted):
        return Placement(fit, mirrored=True)
    if shifted >= enough and shift_mm >= least_shift_mm:
        return Placement(fit, shift_mm=shift_mm)
    return Placement(fit)


def _flipped(points_mm: Array, grid: Grid, axes: Array | tuple[int, ...]) -> Array:
    """Where points go if an array on the grid is reversed along the axes that are true."""
    voxels = grid.to_voxels(points_mm)
    return grid.to_world(np.where(axes, np.array(grid.shape) - 1 - voxels, voxels))


class _Probes:
    """Pairs of points across an outline, tried in many places of an image.

    The fit is how consistently the image is brighter on one side of each border. Only the sign of
    each step counts, so the image's scale does not matter, and the skull cannot outweigh a lesion.
    """

    def __init__(self, image: Image, on_border: Array) -> None:
        """`on_border` has a row for each pair, and a column for each border."""
        self._grid = image.grid
        self._values = image.data.ravel(order="F")
        self._strides = np.cumprod((1, *image.grid.shape[:2]))
        self._on_border = on_border.astype(np.float32)

    def search(self, points_mm: Array, *rounds: tuple[float, float]) -> tuple[float, float]:
        """The best fit, and the length of its shift. A round has a reach and a step, in mm."""
        voxels = np.rint(self._grid.to_voxels(points_mm)).astype(np.intp)
        places = np.clip(voxels, 0, np.array(self._grid.shape) - 1) @ self._strides
        best = np.zeros(3, np.intp)
        for reach_mm, step_mm in rounds:
            shifts = best + self._shifts(reach_mm, step_mm)
            best = shifts[self._fits(places, shifts).argmax()]
        fit = self._fits(places, best[None])[0]
        return float(fit), float(np.linalg.norm(best * self._grid.spacing_mm))

    def _shifts(self, reach_mm: float, step_mm: float) -> Array:
        """In voxels, the shortest first, so that it wins a tie."""
        steps = np.maximum(np.rint(step_mm / self._grid.spacing_mm), 1).astype(np.intp)
        counts = np.rint(reach_mm / (steps * self._grid.spacing_mm)).astype(np.intp)
        shifts = (np.indices(tuple(2 * counts + 1)).reshape(3, -1).T - counts) * steps
        lengths_mm = np.linalg.norm(shifts * self._grid.spacing_mm, axis=1)
        return shifts[np.argsort(lengths_mm, kind="stable")]

    def _fits(self, places: Array, shifts: Array) -> Array:
        fits = []
        for offsets in np.array_split(shifts @ self._strides, 1 + len(shifts) // 256):
            inner, outer = (
                self._values.take(side + offsets[:, None], mode="clip") for side in places
            )
            signs = np.sign(inner - outer, dtype=np.float32)
            fits.append(np.abs(signs @ self._on_border).sum(axis=1) / len(self._on_border))
        return np.concatenate(fits)
