"""Distances between surfaces, in millimetres."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import UsageError
from bidsgate.imaging.grid import Array
from bidsgate.metrics._runs.distances import Distances, Surface
from bidsgate.metrics._runs.outlines import border_voxels, in_plane_border, surfels
from bidsgate.metrics._runs.rle import Frame, Mask, Runs, read_masks
from bidsgate.parallel import map_pair

Convention = Literal["directed", "pooled", "surfel", "foreground", "in-plane"]

CONVENTIONS: dict[str, str] = {
    "directed": "the larger of the two directions' percentiles, over surface voxels (MONAI)",
    "pooled": "the percentile of both directions together, over surface voxels (MedPy)",
    "surfel": "the larger of the two directions' percentiles, by surface area (DeepMind)",
    "foreground": "the percentile of both directions together, over all foreground voxels",
    "in-plane": "as directed, with the surface taken within each axial slice (WMH 2017)",
}


def hausdorff(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    percentile: float = 100,
    convention: Convention = "directed",
) -> float | None:
    """Hausdorff distance, or a percentile of the distances between two surfaces.

    A surface is a mask less its 6-neighbour erosion. Each of its voxels has a distance to the
    nearest voxel of the other surface. Libraries combine these differently, so name the
    convention beside the number. A volume that is one voxel thick is measured as a slice.

    Parameters
    ----------
    prediction, reference
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.
    spacing_mm
        The voxel size along each axis of the arrays, or one size for all. Images state their own.
    percentile
        0 to 100, interpolated linearly except under `surfel`.
    convention
        - `directed`: the larger of the two directions' percentiles, as in MONAI and exacta.
        - `pooled`: the percentile of both directions together, as in MedPy and panoptica.
        - `surfel`: as `directed`, over the mixed 2×2×2 blocks, each weighted by its marching-cubes
          area, as in DeepMind's surface-distance and BraTS 2023.
        - `foreground`: as `pooled`, over all foreground voxels and not only the surface.
        - `in-plane`: as `directed`, with a 3×3 erosion in the first two axes, as in WMH 2017. Here
          alone, the edge of the array makes no surface.

    Returns
    -------
    float or None
        Millimetres; lower is better. Infinite if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> hausdorff([1, 1, 0, 0, 0], [1, 1, 0, 0, 1], spacing_mm=2)
    6.0
    """
    frame, masks = read_masks(prediction, reference)
    return hausdorff_of(frame, masks, frame.spacing(spacing_mm), percentile, convention)


def hd95(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    convention: Convention = "directed",
) -> float | None:
    """The 95th percentile of the distances between two surfaces.

    Parameters
    ----------
    prediction, reference, spacing_mm, convention
        As in `hausdorff`, which defines the conventions and names their sources.

    Returns
    -------
    float or None
        Millimetres; lower is better. Infinite if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> import numpy as np
    >>> cube = np.zeros((9, 9, 9), bool)
    >>> cube[1:5, 1:5, 1:5] = True
    >>> hd95(np.roll(cube, 2, axis=2), cube, spacing_mm=(1, 1, 3))
    6.0
    """
    return hausdorff(prediction, reference, spacing_mm, 95, convention)


def assd(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    convention: Convention = "pooled",
) -> float | None:
    """Average symmetric surface distance: the mean of the distances of both directions together.

    Parameters
    ----------
    prediction, reference, spacing_mm
        As in `hausdorff`.
    convention
        Chooses the surface, as in `hausdorff`: its voxels (`pooled`, as in MedPy and MONAI), or
        its area (`surfel`).

    Returns
    -------
    float or None
        Millimetres; lower is better. Infinite if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> assd([1, 1, 0], [0, 1, 1], spacing_mm=3)
    1.5
    """
    frame, masks = read_masks(prediction, reference)
    return assd_of(frame, masks, frame.spacing(spacing_mm), convention)


def nsd(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    tolerance_mm: float | None = None,
    convention: Convention = "pooled",
) -> float | None:
    """Normalised surface Dice: the share of both surfaces within a tolerance of the other.

    Parameters
    ----------
    prediction, reference, spacing_mm
        As in `hausdorff`.
    tolerance_mm
        It has no default. A distance of exactly this much is within it.
    convention
        Chooses the surface, as in `hausdorff`: its voxels (`pooled`, as in MONAI), or its area
        (`surfel`, as in DeepMind's surface-distance).

    Returns
    -------
    float or None
        0 to 1; higher is better. 0 if one mask is empty, and `None` if both are.

    Examples
    --------
    >>> nsd([1, 1, 0], [0, 1, 1], spacing_mm=3, tolerance_mm=2)
    0.5
    """
    frame, masks = read_masks(prediction, reference)
    return nsd_of(frame, masks, frame.spacing(spacing_mm), tolerance_mm, convention)


def hausdorff_of(
    frame: Frame, masks: list[Runs], spacing_mm: Array, percentile: float, convention: str
) -> float | None:
    """`hausdorff` on runs."""
    if not 0 <= percentile <= 100:
        raise UsageError(f"the percentile is {percentile!r}; give one from 0 to 100")
    check_convention(convention)
    if not all(masks):
        return inf if any(masks) else None
    return float(hausdorff_by_layer(frame, masks, spacing_mm, percentile, convention)[0])


def hausdorff_by_layer(
    frame: Frame, masks: Sequence[Runs], spacing_mm: Array, percentile: float, convention: str
) -> Array:
    """For each layer of two masks that have the same layers."""
    runs = sum(map(len, masks))
    first, second = _surfaces(frame, masks, spacing_mm, convention)
    if not is_pooled(convention):
        both = _both_ways(frame, first, second, spacing_mm)
        return np.maximum(*map_pair(lambda way: way.percentiles(percentile), both, runs))
    # The way back gets layers of its own, which share their groups with the way there.
    layers = int(first.keys[-1] >> frame.layer_shift) + 1
    back = layers << frame.layer_shift
    points = Surface(np.append(first.keys, second.keys + back), None)
    distances = Distances(frame, points, np.append(second.keys, first.keys + back), spacing_mm)
    return distances.percentiles(percentile, distances.layer % layers)


def assd_of(frame: Frame, masks: list[Runs], spacing_mm: Array, convention: str) -> float | None:
    """`assd` on runs."""
    return _average(frame, masks, spacing_mm, convention, Distances.total_mm, inf)


def nsd_of(
    frame: Frame, masks: list[Runs], spacing_mm: Array, tolerance_mm: float | None, convention: str
) -> float | None:
    """`nsd` on runs."""
    if tolerance_mm is None or not 0 <= tolerance_mm < inf:
        raise UsageError(f"the tolerance is {tolerance_mm!r}; give a distance of 0 mm or more")
    return _average(
        frame, masks, spacing_mm, convention, lambda found: found.total_within(tolerance_mm), 0.0
    )


def two_way_nsd(
    frame: Frame, masks: list[Runs], spacing_mm: Array, tolerances_mm: Sequence[float]
) -> list[float]:
    """At each tolerance, the mean of the two surfaces' own shares, by area, as in BraTS.

    Neither mask may be empty.
    """
    first, second = _surfaces(frame, masks, spacing_mm, "surfel")
    ways = _both_ways(frame, first, second, spacing_mm)
    return [
        sum(way.total_within(tolerance_mm) / way.surface.total() for way in ways) / 2
        for tolerance_mm in tolerances_mm
    ]


def check_convention(convention: str) -> None:
    if convention not in CONVENTIONS:
        raise UsageError(f"no convention {convention!r}; choose from {', '.join(CONVENTIONS)}")


def is_pooled(convention: str) -> bool:
    return convention in ("pooled", "foreground")


def surface_of(frame: Frame, mask: Runs, spacing_mm: Array, convention: str) -> Surface:
    if convention == "surfel":
        return Surface(*surfels(frame, mask, spacing_mm))
    if convention == "foreground":
        return Surface(mask.keys(), None)
    if convention == "in-plane":
        return Surface(in_plane_border(frame, mask), None)
    return Surface(border_voxels(frame, mask, 1, frame.long_axes), None)


def _surfaces(
    frame: Frame, masks: Sequence[Runs], spacing_mm: Array, convention: str
) -> list[Surface]:
    runs = sum(map(len, masks))
    return map_pair(lambda mask: surface_of(frame, mask, spacing_mm, convention), masks, runs)


def _both_ways(frame: Frame, first: Surface, second: Surface, spacing_mm: Array) -> list[Distances]:
    return [Distances(frame, a, b.keys, spacing_mm) for a, b in ((first, second), (second, first))]


def _average(
    frame: Frame,
    masks: list[Runs],
    spacing_mm: Array,
    convention: str,
    total: Callable[[Distances], float],
    one_empty: float,
) -> float | None:
    check_convention(convention)
    if not all(masks):
        return one_empty if any(masks) else None
    first, second = _surfaces(frame, masks, spacing_mm, convention)
    totals = map_pair(total, _both_ways(frame, first, second, spacing_mm), sum(map(len, masks)))
    return sum(totals) / (first.total() + second.total())
