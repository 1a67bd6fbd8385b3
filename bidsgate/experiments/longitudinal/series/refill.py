"""Replacing a lesion with normal tissue: the level around it, and the texture of another place."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.longitudinal.bodies import Body, world_points
from bidsgate.imaging import Array, Box, Image
from bidsgate.imaging.axis_aligned import Regridder, lattice
from bidsgate.imaging.filters import masked_mean
from bidsgate.transforms.lesions import PlacementMap
from bidsgate.transforms.lesions.voxel_indices import from_random_start

# A mask leaves out the lesion's blurred edge, which would stay behind as a ring.
_WHOLE_MM, REACH_MM = 1.5, 3.0
_LEVEL_SIGMA_MM = 2.5
_NORMAL = 0.2  # white matter lies within this share of its level; CSF and lesions do not
_DONORS = 400


@dataclass(frozen=True)
class Refill:
    distances: Image
    donor_mm: Array
    """From the lesion to the normal white matter whose texture it gets."""
    normal: Image
    """The white matter that is free of lesions."""

    @classmethod
    def draw(cls, body: Body, placement_map: PlacementMap, rng: np.random.Generator) -> Refill:
        distances = body.distances(REACH_MM + 3 * _LEVEL_SIGMA_MM)
        hole_mm = world_points(distances.with_data(distances.data < REACH_MM))
        hole_mm = hole_mm[:: 1 + len(hole_mm) // 300]
        donors = from_random_start(placement_map.free, _DONORS, rng)
        shifts_mm = placement_map.positions_mm(donors) - body.centre_mm
        normal = placement_map.allowed
        shares = normal.at(hole_mm + shifts_mm[:, None]).mean(axis=1)
        # The nearest of the good ones, since noise varies over the head.
        merit = shares - 1e-3 * np.linalg.norm(shifts_mm, axis=1)
        return cls(distances, shifts_mm[merit.argmax()], normal)

    def patch(self, image: Image, median: float) -> tuple[Box, Array]:
        """A box of an image whose axes are nearest to RAS, and its new values."""
        box = image.grid.box_around(self.distances.grid.corners_mm)
        part = image.crop(box)
        if not part.data.size:
            return box, part.data
        points_mm = part.grid.to_world(np.moveaxis(np.indices(part.grid.shape), 0, -1))
        # A thick slice shows a lesion that lies anywhere within it.
        thickest = part.grid.affine[:3, part.grid.spacing_mm.argmax()]
        step_mm = thickest * max(0.5 - 0.5 / np.linalg.norm(thickest), 0)
        nearness = self.distances.with_data(np.maximum(REACH_MM - self.distances.data, 0))
        near = np.max([nearness.at(points_mm + side * step_mm) for side in (-1, 0, 1)], axis=0)
        weights = np.clip(near / (REACH_MM - _WHOLE_MM), 0, 1)

        flat = lattice(part.grid.shape, part.grid.spacing_mm.round(4))
        blur = Regridder(flat, flat, _LEVEL_SIGMA_MM)

        # Most of the rim is white matter, and its level differs from region to region.
        rim = part.data[(near > 0) & (weights < 1) & (part.data != 0)]
        usual = float(np.median(rim)) if rim.size > 20 else median
        like_white = np.abs(part.data - usual) <= _NORMAL * usual
        around = masked_mean(blur, part.data, like_white & (weights < 0.5), usual)

        whole_voxels = np.rint(part.grid.inverse[:3, :3] @ self.donor_mm)
        donor_mm = points_mm + part.grid.affine[:3, :3] @ whole_voxels
        donor = image.at(donor_mm)
        good = self.normal.at(donor_mm) & (donor != 0)
        texture = (donor - masked_mean(blur, donor, good, median)) * (donor != 0)
        limit = 3 * texture[good].std() if good.any() else 0.0
        texture[np.abs(texture) > limit] = 0

        # Beside the lesion, what differs from white matter in the other direction is anatomy.
        inside = near >= REACH_MM
        if inside.any():
            sign = np.sign((part.data - around)[inside].mean())
            weights[~inside & ~like_white & (sign * (part.data - usual) < 0)] = 0
        weights[part.data == 0] = 0
        return box, part.data + weights * (np.maximum(around + texture, 0) - part.data)
