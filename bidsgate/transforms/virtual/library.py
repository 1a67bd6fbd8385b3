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


@dataclass(frozen=True, eq=False)
class RealLesion:
    """One lesion of a map."""

    points_mm: Array
    """The centres (N×3) of its voxels."""
    centre_mm: Array
    volume_mm3: float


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
    def points_mm(self) -> Array:
        """The centres (N×3) of its voxels."""
        return self.grid.to_world(voxels_of(self.grid.shape, self.indices).T)

    @property
    def volume_mm3(self) -> float:
        return len(self.indices) * self.grid.voxel_mm3

    @cached_property
    def lesions(self) -> list[RealLesion]:
        numbers, points_mm = pieces(self.grid.shape, self.indices, 26), self.points_mm
        sizes = np.bincount(numbers)
        centres_mm = np.transpose([np.bincount(numbers, axis) / sizes for axis in points_mm.T])
        groups = np.split(points_mm[numbers.argsort(kind="stable")], np.cumsum(sizes)[:-1])
        return list(map(RealLesion, groups, centres_mm, sizes * self.grid.voxel_mm3))

    @property
    def in_mni_space(self) -> bool:
        """Whether it could be: its grid is not tilted, and its lesions lie in the template's."""
        directions = np.abs(self.grid.affine[:3, :3] / self.grid.spacing_mm)
        points_mm = self.points_mm - CENTRE_MM
        white, grey, fluid = (prior(name).at(points_mm) for name in ("white", "grey", "fluid"))
        in_brain = (white + grey + fluid > 0.5).mean()
        upright = directions.max(axis=0).min() > 0.9999
        return bool(upright and in_brain > 0.95 and white.mean() > 0.2)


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
