"""The ICBM152 template at 2 mm. `icbm152.LICENSE` has its licence and credit."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np

from bidsgate.imaging.axis_aligned import lattice
from bidsgate.imaging.image import Image

CENTRE_MM = np.array([0.0, -20.0, 10.0])  # the middle of the brain, in MNI coordinates


@cache
def prior(name: str) -> Image:
    """`depth_mm` (inside the brain's edge) or a map from 0 to 1, about the middle of the brain.

    The maps are `grey`, `white`, `fluid`, `placeable` (white matter with the whole brainstem, less
    the nuclei), `nuclei`, `ventricles`, `ventricle_reach`, `infratentorial` and `brainstem`.
    """
    key, steps = ("depth_quarter_mm", 4) if name == "depth_mm" else (name, 31)
    with files(__package__).joinpath("icbm152.npz").open("rb") as file, np.load(file) as stored:
        data = np.asfortranarray(stored[key], np.float32) / np.float32(steps)
        grid = lattice(data.shape, 2.0, stored["origin_mm"] - CENTRE_MM)
    data.flags.writeable = False
    return Image(data, grid)
