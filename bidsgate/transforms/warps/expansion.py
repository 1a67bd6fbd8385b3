"""How each voxel's volume changes under a warp, at any strength of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Box, Image
from bidsgate.imaging.axis_aligned import axes_mm
from bidsgate.imaging.filters import Separable, along_axis
from bidsgate.transforms.warps.nodes import SPACING_MM, Nodes
from bidsgate.transforms.warps.warp import determinant

_SLICES = 8
# The Jacobian of a mean gradient is not quite the mean Jacobian. Thicker voxels are cut in parts,
# or 4 mm slices would put a loss of 10 % out by 0.2 points.
_THICKEST_MM = 1.3


@dataclass(frozen=True)
class Expansion:
    """The Jacobian of s times a displacement is 1 + s·a + s²·b + s³·c; these are a, b and c.

    They come from the displacement's gradient averaged over each voxel, not sampled at its centre,
    so their sum over any set of voxels is the volume that its surface sweeps.
    """

    box: Box
    """Of the upright voxels; all others keep their volume."""
    terms: Array

    @classmethod
    def of(cls, nodes: Nodes, upright_mm: Array) -> Expansion:
        means, slopes = [], []
        cuts = np.ceil(nodes.voxels.spacing_mm / _THICKEST_MM).astype(int)
        shape = nodes.voxels.crop(nodes.box).shape
        for axis, (ends_mm, along_mm) in enumerate(
            zip(nodes.faces_mm(), axes_mm(nodes.grid), strict=True)
        ):
            faces_mm = np.linspace(ends_mm[0], ends_mm[-1], cuts[axis] * shape[axis] + 1)
            apart = np.clip((faces_mm[:, None] - along_mm) / SPACING_MM, -1, 1)
            widths_mm = np.diff(faces_mm)[:, None]
            # Each node's hat function, and its integral, from one face of a voxel to the next.
            slopes.append(np.diff(1 - np.abs(apart), axis=0) / widths_mm)
            integral_mm = SPACING_MM * apart * (1 - np.abs(apart) / 2)
            means.append(np.diff(integral_mm, axis=0) / widths_mm)
        terms = np.zeros((3, *shape[::-1]), np.float32).transpose(0, 3, 2, 1)
        depth = max(_SLICES // cuts[2], 1)
        parts = [np.asfortranarray(part) for part in upright_mm]
        by_x, by_y, level = (
            Separable([x, y, None])
            for x, y in ((slopes[0], means[1]), (means[0], slopes[1]), (means[0], means[1]))
        )

        # On one thread: two take half as long again, in waiting for the interpreter.
        for start in range(0, shape[2], depth):
            slab = slice(cuts[2] * start, cuts[2] * (start + depth))
            used = np.flatnonzero(means[2][slab].any(axis=0))
            if not used.size:
                continue
            band = slice(used[0], used[-1] + 1)
            rows = []
            for part in parts:
                mean, slope = (
                    along_axis(part[..., band], z[slab, band], 2) for z in (means[2], slopes[2])
                )
                rows.append([by_x(mean), by_y(mean), level(slope)])
            (a, b, c), (d, e, f), (g, h, i) = rows
            minors = a * (e + i) + e * i - b * d - c * g - f * h
            for term, values in zip(terms, (a + e + i, minors, determinant(rows)), strict=True):
                for x, y, z in np.ndindex(*cuts):
                    part = values[x :: cuts[0], y :: cuts[1], z :: cuts[2]]
                    term[..., start : start + depth] += part / np.float32(cuts.prod())
        return cls(nodes.box, terms)

    def polynomial(self, mask: Image) -> np.polynomial.Polynomial:
        """A mask's volume factor as a function of the strength."""
        inside = np.asfortranarray(mask.canonical().data[self.box]).T
        sums = [term.T[inside].sum(dtype=np.float64) for term in self.terms]
        return np.polynomial.Polynomial([1, *np.divide(sums, np.count_nonzero(mask.data))])

    def jacobian(self, strength: float, like: Image) -> Image:
        """Each voxel's volume factor, in the voxels of the image that the nodes were laid on."""
        s = np.float32(strength)
        result = like.with_data(np.ones(like.grid.shape, np.float32, order="F"))
        a, b, c = self.terms
        result.canonical().data[self.box] += s * (a + s * (b + s * c))
        return result
