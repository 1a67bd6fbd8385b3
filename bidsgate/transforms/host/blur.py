"""How blurred an image is, which its noise tells."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.transforms.host.fields import flat, voxels_of

_SIGMAS_MM = (0.4, 1.5)


def blur_sigma_mm(image: Image, white_matter: Image) -> float:
    """The sigma of the Gaussian, along the image's finest axis.

    Noise that a Gaussian has blurred differs more between voxels that are two apart than between
    neighbours, by a ratio that gives its sigma.
    """
    image = image.canonical()
    axis = int(image.grid.spacing_mm.round(2).argmin())
    white = np.flatnonzero(flat(white_matter.data))[::17]
    points_mm = white_matter.grid.to_world(voxels_of(white_matter.grid.shape, white).T)
    first, second, third = (image.at(points_mm + n * image.grid.affine[:3, axis]) for n in range(3))
    near, far = (_typical_square(other.astype(float) - first) for other in (second, third))
    sigmas = np.linspace(0.3, 2, 50)  # in voxels
    ratios = (1 - np.exp(-1 / sigmas**2)) / (1 - np.exp(-0.25 / sigmas**2))
    sigma_mm = np.interp(far / max(near, 1e-12), ratios, sigmas) * image.grid.spacing_mm[axis]
    return round(float(np.clip(sigma_mm, *_SIGMAS_MM)), 2)


def _typical_square(differences: Array) -> float:
    """The mean square, less the largest tenth, which are edges and not noise."""
    squares = np.sort(differences**2)
    return float(squares[: 1 + int(0.9 * len(squares))].mean())
