"""Where an output's voxels lie in the run's world. Outputs themselves are never resampled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation.blobs import left_right_axis
from bidsgate.experiments.activation.motion import sample
from bidsgate.imaging import Array, Grid
from bidsgate.imaging.grid import transformed
from bidsgate.storage.bold_outputs import OWN_SPACE, transforms_among

_LPS = np.array([-1.0, -1.0, 1.0])  # ITK's world
_STRETCH = 1.4  # a template is rarely larger than the head by more

Chain = Sequence[tuple[Path, bool]]
"""Transform files from the run's space onward, each with whether it is to be inverted."""


@dataclass(frozen=True, eq=False)
class Frame:
    """An output's grid, and the point (X×Y×Z×3) of the run that each voxel shows."""

    grid: Grid
    points: Array

    @classmethod
    def by_header(cls, grid: Grid) -> Frame:
        return cls(grid, grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)))

    def moved(self, matrix: Array) -> Frame:
        return Frame(self.grid, transformed(matrix, self.points))

    def flipped(self) -> Frame:
        """What it would be if the array's left-right axis were reversed."""
        return Frame(self.grid, np.flip(self.points, left_right_axis(self.grid)))

    @cached_property
    def _steps(self) -> Array:
        """Voxels per millimetre of the run's world, on the whole."""
        some = tuple(slice(n // 5, n - n // 5, max(n // 12, 1)) for n in self.grid.shape)
        points = self.points[some].reshape(-1, 3)
        voxels = np.mgrid[some].reshape(3, -1).T
        return np.linalg.lstsq(points - points.mean(axis=0), voxels - voxels.mean(axis=0))[0]

    def points_at(self, voxels: Array) -> Array:
        """The points that fractional voxels (N×3) show."""
        return np.transpose([sample(self.points[..., axis], voxels) for axis in range(3)])

    def voxels_at(self, points_mm: Array, start: Array | None = None) -> Array:
        """The fractional voxels that show points (N×3), or the nearest ones in the grid."""
        last = np.array(self.grid.shape) - 1
        voxels = np.broadcast_to(last / 2 if start is None else start, points_mm.shape)
        for _ in range(12):
            before = voxels
            voxels = np.clip(voxels + (points_mm - self.points_at(voxels)) @ self._steps, 0, last)
            if np.abs(voxels - before).max(initial=0) < 0.01:
                break
        return voxels

    def around(self, centres_mm: Array, radius_mm: float) -> Iterator[tuple[Any, Array]]:
        """For each centre, an index of the voxels within a radius, and their points (N×3)."""
        reach = np.ceil(_STRETCH * radius_mm * np.linalg.norm(self._steps, axis=0)).astype(int)
        middles = np.rint(self.voxels_at(centres_mm)).astype(int)
        for centre, middle in zip(centres_mm, middles, strict=True):
            low = np.maximum(middle - reach, 0)
            box = tuple(map(slice, low, middle + reach + 1))
            near = np.nonzero(((self.points[box] - centre) ** 2).sum(axis=-1) <= radius_mm**2)
            index = tuple(each + start for each, start in zip(near, low, strict=True))
            yield index, self.points[index]

    def joined_around(self, centres_mm: Array, radius_mm: float) -> tuple[Any, Array, Array]:
        """One index of all those voxels, their points, and the number of each one's centre."""
        indices = [index for index, _ in self.around(centres_mm, radius_mm)]
        index = tuple(np.concatenate([np.empty((3, 0), int), *indices], axis=1))
        owners = np.repeat(np.arange(len(indices)), [len(each[0]) for each in indices])
        return index, self.points[index], owners.astype(int)


def chains(files: Sequence[Path]) -> dict[str, Chain]:
    """The shortest way from the run's space to each other one, among a case's files."""
    transforms = list(transforms_among(files))
    steps = [(each.start, each.end, (each.path, False)) for each in transforms]
    steps += [(each.end, each.start, (each.path, True)) for each in transforms if each.is_linear]
    ways: dict[str, Chain] = {OWN_SPACE: []}
    for _ in transforms:
        for start, end, step in steps:
            if start in ways and end not in ways:
                ways[end] = [*ways[start], step]
    return ways


def through(chain: Chain, grid: Grid) -> Frame:
    """The frame of an output that was resampled by these ITK transforms."""
    frame = Frame.by_header(grid)
    if not chain:
        return frame
    import SimpleITK as sitk

    # The last to be added is the first to be applied.
    whole = sitk.CompositeTransform([_read(path, invert) for path, invert in chain])
    shifts = sitk.TransformToDisplacementField(
        whole,
        sitk.sitkVectorFloat32,
        grid.shape,
        (grid.affine[:3, 3] * _LPS).tolist(),
        grid.spacing_mm.tolist(),
        (grid.affine[:3, :3] * _LPS[:, None] / grid.spacing_mm).ravel().tolist(),
    )
    return Frame(grid, frame.points + sitk.GetArrayViewFromImage(shifts).swapaxes(0, 2) * _LPS)


def _read(path: Path, invert: bool) -> Any:
    import SimpleITK as sitk

    try:
        if ".nii" in path.suffixes:
            return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
        transform = sitk.ReadTransform(path)
        return transform.GetInverse() if invert else transform
    except RuntimeError as error:
        raise DataError(
            f"{path}: cannot be read as an ITK transform; write it as ANTs and fMRIPrep do, or "
            "move it away to have the output placed by its blobs"
        ) from error
