"""Drawing shapes of a given volume."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bidsgate.changes.lesions.solids import Surface, lattice_points
from bidsgate.imaging import Array
from bidsgate.results.injection import Lobe, Outline, Shape, Wave

ShapeSource = Callable[[float, np.random.Generator], Shape]
"""(volume_mm3, rng)"""


def ellipsoid(volume_mm3: float, rng: np.random.Generator) -> Shape:
    """An ellipsoid whose longest axis is 1 to 2 times its shortest."""
    longest = rng.uniform(1, 2)
    ratios = np.array([longest, rng.uniform(1, longest), 1])
    semi_axes = rounded(ratios * _radius_mm(volume_mm3) / np.cbrt(ratios.prod()))
    return Shape(semi_axes_mm=semi_axes, reach_mm=semi_axes)


def random_axes(rng: np.random.Generator, first: Array | None = None) -> Array:
    """Three orthonormal rows, uniform over all directions or over those around a given first."""
    vectors = rng.normal(size=(3, 3))
    if first is not None:
        vectors[:, 0] = first
    axes, triangle = np.linalg.qr(vectors)
    return np.round((axes * np.where(np.diag(triangle) < 0, -1, 1)).T, 6)


def rounded(values: Any) -> Any:
    """Numbers as a plan holds them: short enough to read, and the same after saving."""
    return np.round(np.asarray(values, float), 6).tolist()


def _radius_mm(volume_mm3: float) -> float:
    return float(np.cbrt(3 * volume_mm3 / (4 * np.pi)))
