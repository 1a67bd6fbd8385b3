"""Which image a mask was made on, and so where it lies once the images are aligned.

A scan's images each state a world of their own, since the head moves between them, and an image
whose qform and sform disagree states two. The truth has no say: a tool would be scored wherever
it did best.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import SAME_PLACE_VOXELS, bounding_box
from bidsgate.imaging.outlines import outline_faces

SAME, CROPPED, RESAMPLED, CENTRED = range(4)
_CONFORMED = (256, 256, 256)  # FreeSurfer's grid
_VISIBLE_MM = 1.0
_ASIDE_MM = 4.0  # along each axis
_SHARPER = 2.0
# By how much another world's contrast must exceed the first's: as a share of it, and in SDs.
_CLEAR_GAIN, _CLEAR_SDS = 0.15, 3
_ALIKE_FACES = 10  # neighbours on an outline, which do not vary independently


@dataclass(frozen=True, eq=False)
class World:
    """An image's voxels as one form of its header states them, and in the scan's world."""

    modality: str
    stated: Grid
    aligned: Grid

    @cached_property
    def matrix(self) -> Array:
        return self.aligned.affine @ self.stated.inverse

    def place(self, image: Image) -> Image:
        """An image of this world in the scan's; on `aligned` itself, if it has those voxels."""
        same = image.on_voxels_of(self.stated)
        if same:
            return Image(same.data, self.aligned)
        return image.moved(self.matrix)


def preferred(worlds: Iterable[World], path: Path, usual: str) -> list[World]:
    """First the worlds of an image that the file is named after, then those of the usual one."""
    words = {word.removesuffix("w") for word in re.split(r"[-_.]", path.name.lower())}
    return sorted(
        worlds,
        key=lambda w: (w.modality.lower().removesuffix("w") not in words, w.modality != usual),
    )


def traced(grid: Grid, worlds: Sequence[World]) -> list[World]:
    """The worlds that a grid is most plainly derived from, likeliest first; none if misplaced."""
    found = {}
    for world in worlds:
        fit = derivation(grid, world.stated)
        if fit:
            found[world] = fit
    best = min((kind for kind, _ in found.values()), default=None)
    if best != SAME and any(_displaced(grid, world.stated) for world in worlds):
        return []
    return sorted((w for w in found if found[w][0] == best), key=lambda w: found[w][1])


def derivation(grid: Grid, source: Grid) -> tuple[int, int] | None:
    """How a tool came from one grid to another, and by how many mm their faces differ in all.

    Cropping, padding, resampling and conforming all keep a corner or the centre of the source on
    the new lattice, and none of them slides the field of view along.
    """
    grid = _reordered(grid, source)
    if source.matches(grid):
        return SAME, 0
    steps = (grid.inverse @ source.affine)[:3, :3]
    if not (_is_diagonal(steps) or _is_diagonal(grid.affine[:3, :3])) or _displaced(grid, source):
        return None
    last = np.array(source.shape) - 1.0
    centres, edges, middles = (
        grid.to_voxels(source.to_world(list(product(*choices))))
        for choices in (
            [(0, n) for n in last],
            [(-0.5, n + 0.5) for n in last],
            [(n / 2 - 0.5, n / 2, n / 2 + 0.5) for n in last],
        )
    )
    # How far the grid reaches beyond the source at each end of each axis, in its own voxels.
    before, after = edges.min(axis=0) + 0.5, np.array(grid.shape) - 0.5 - edges.max(axis=0)
    slack = np.maximum(1, np.abs(steps).max(axis=1)) + SAME_PLACE_VOXELS
    slid = np.minimum(np.maximum(before, after), -np.minimum(before, after))
    misfit_mm = round(float((np.abs(before) + np.abs(after)) @ grid.spacing_mm))
    anchors = np.vstack([centres, edges, middles, centres.min(axis=0)])
    centred = np.abs(before - after) <= 2 * slack
    # A conformed grid has room for a shift, which would pass for uneven padding.
    adrift = grid.shape == _CONFORMED and (~centred & (np.minimum(before, after) > 0.5)).any()
    if adrift or (slid > slack).any():
        return None
    if np.allclose(steps, np.eye(3), atol=1e-4):
        if _on_lattice(centres[0]) and (slid < 0.5).all():
            return CROPPED, misfit_mm
    elif _on_lattice(2 * anchors).any():
        return RESAMPLED, misfit_mm
    return (CENTRED, misfit_mm) if centred.all() else None


def share_outside(image: Image, grid: Grid) -> float:
    """The share of what an image marks that lies more than a voxel outside a grid."""
    core = image.crop(bounding_box(image.data))
    marked = np.argwhere(core.data >= 0.5)
    marked = marked[:: 1 + len(marked) // 200_000]
    voxels = grid.to_voxels(core.grid.to_world(marked))
    slack = np.maximum(1, image.grid.spacing_mm.max() / grid.spacing_mm)
    outside = ((voxels < -slack) | (voxels > np.array(grid.shape) - 1 + slack)).any(axis=1)
    return float(outside.mean()) if outside.size else 0.0


def differ(worlds: Sequence[World]) -> bool:
    """Whether the choice among them would move a mask far enough for its outline to show."""
    corners = worlds[0].stated.corners_mm
    moves = (each.matrix - worlds[0].matrix for each in worlds[1:])
    return any(
        np.abs(corners @ move[:3, :3].T + move[:3, 3]).max() >= _VISIBLE_MM for move in moves
    )


def by_outline(worlds: Sequence[World], seen: Iterable[tuple[Image, Sequence[Image]]]) -> World:
    """The first world, unless in another the outlines clearly follow the scans' edges better.

    `seen` holds label maps as their files state them, each with its aligned scans.
    """
    contrasts, variance = np.zeros(len(worlds)), 0.0
    for labels, scans in seen:
        here_mm, there_mm, borders = outline_faces(labels)
        if not borders.size:
            continue
        for scan, (index, world) in product(scans, enumerate(worlds)):
            stated = scan.moved(np.linalg.inv(world.matrix))
            steps = stated.at(here_mm) - stated.at(there_mm)
            steps = steps / (scan.data[::4, ::4, ::4].std() or 1)
            contrasts[index] += np.abs(np.bincount(borders, steps)).sum()
            variance += _ALIKE_FACES * steps.var() * steps.size / len(worlds)
    gain = contrasts.max() - contrasts[0]
    clear = gain > _CLEAR_GAIN * contrasts[0] and gain > _CLEAR_SDS * np.sqrt(variance)
    return worlds[int(contrasts.argmax()) if clear else 0]


def follows_edges(labels: Image, scan: Image) -> bool:
    """Whether a scan changes across an outline clearly more than it does a few voxels away."""
    here_mm, there_mm, borders = outline_faces(labels)
    if not borders.size:
        return False

    def contrast(shift_mm: Array) -> float:
        steps = scan.at(here_mm + shift_mm) - scan.at(there_mm + shift_mm)
        return float(np.abs(np.bincount(borders, steps)).sum())

    aside_mm = max(_ASIDE_MM, 2 * labels.grid.spacing_mm.min())
    aside = [contrast(aside_mm * np.array(signs)) for signs in product((-1, 1), repeat=3)]
    return bool(contrast(np.zeros(3)) > _SHARPER * np.mean(aside))


def _displaced(grid: Grid, source: Grid) -> bool:
    """Whether a grid has the source's own voxels, which no tool would put elsewhere on purpose."""
    grid = _reordered(grid, source)
    if grid.shape == _CONFORMED and np.linalg.norm(grid.centre_mm - source.centre_mm) < 1.8:
        return False
    return grid.shape == source.shape and np.allclose(grid.spacing_mm, source.spacing_mm, 1e-3)


def _reordered(grid: Grid, like: Grid) -> Grid:
    order, flips = grid.reordering(like.affine[:3, :3] / like.spacing_mm)
    return grid.transpose(order).crop(flips)


def _is_diagonal(matrix: Array) -> bool:
    """Whether each column has one entry, in whichever row."""
    return bool((np.abs(matrix).sum(axis=0) < 1.001 * np.abs(matrix).max(axis=0)).all())


def _on_lattice(voxels: Array) -> Array:
    return (np.abs(voxels - np.rint(voxels)) <= SAME_PLACE_VOXELS).all(axis=-1)
