"""Real patients' lesion maps in MNI space. `lesion_maps.LICENSE` credits those that are shipped."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from bidsgate.imaging.anatomy.prior import CENTRE_MM, prior
from bidsgate.imaging.grid import Array, Grid, bounding_box
from bidsgate.imaging.image import Image
from bidsgate.transforms.host.fields import pieces, scatter, voxels_of
from bidsgate.transforms.host.own_lesions import COUNTED_MM3


@dataclass(frozen=True, eq=False)
class LesionMap:
    """One patient's lesions: the Fortran-order indices of their voxels, on a grid in MNI space."""

    name: str
    indices: Array
    grid: Grid

    @classmethod
    def of(cls, name: str, mask: Image) -> LesionMap:
        part = mask.crop(bounding_box(mask.data))
        return cls(name, np.flatnonzero(part.data.T), part.grid)

    @property
    def mask(self) -> Image:
        return Image(scatter(self.grid.shape, self.indices, np.ones(1, bool)), self.grid)

    @property
    def volume_mm3(self) -> float:
        return len(self.indices) * self.grid.voxel_mm3

    @cached_property
    def volumes_mm3(self) -> Array:
        """Of each lesion."""
        return np.bincount(pieces(self.grid.shape, self.indices, 26)) * self.grid.voxel_mm3

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.volumes_mm3 >= COUNTED_MM3))

    @property
    def in_mni_space(self) -> bool:
        """Whether it could be: its grid is not tilted, and its lesions lie in the template's."""
        directions = np.abs(self.grid.affine[:3, :3] / self.grid.spacing_mm)
        voxels = voxels_of(self.grid.shape, self.indices).T
        points_mm = self.grid.to_world(voxels) - CENTRE_MM
        white, grey, fluid = (prior(name).at(points_mm) for name in ("white", "grey", "fluid"))
        in_brain = (white + grey + fluid > 0.5).mean()
        upright = directions.max(axis=0).min() > 0.9999
        return bool(upright and in_brain > 0.95 and white.mean() > 0.2)

    def holds(self, points_mm: Array, mirrored: bool = False) -> Array:
        """Whether each point (3×N, float32, MNI) lies in a lesion, or in its mirror image."""
        to_voxels = (self.grid.inverse * (-1 if mirrored else 1, 1, 1, 1))[:3].astype(np.float32)
        # With an empty border, which the points outside are moved onto.
        shape = np.add(self.grid.shape, 2)
        mask = np.zeros(shape, bool, order="F")
        mask[1:-1, 1:-1, 1:-1][np.unravel_index(self.indices, self.grid.shape, order="F")] = True
        voxels = (to_voxels[:, :3] @ points_mm + (to_voxels[:, 3:] + 1.5)).astype(np.int32)
        return mask.T.ravel()[np.ravel_multi_index(tuple(voxels), shape, "clip", "F")]


@cache
def shipped_maps() -> tuple[LesionMap, ...]:
    """The package's own library, which `tools/build_lesion_library.py` builds."""
    resource = files(__package__).joinpath("lesion_maps.npz")
    with resource.open("rb") as file, np.load(file) as stored:
        steps = np.split(stored["steps"], np.cumsum(stored["counts"])[:-1])
        columns = stored["names"], steps, stored["shapes"], stored["affines"]
    return tuple(
        LesionMap(str(name), np.cumsum(step), Grid(shape, affine))
        for name, step, shape, affine in zip(*columns, strict=True)
    )
