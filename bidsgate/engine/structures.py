"""The volumes and overlaps of the structures in masks and label maps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box

Regions = Mapping[str, tuple[int, ...]]
"""The labels of each region, by its name. Regions may overlap."""


def label_volumes_mm3(labels: Image) -> dict[str, float]:
    """Each label's volume, by its number."""
    if labels.data.dtype == bool:
        voxels = np.count_nonzero(labels.data)
        return {"1": voxels * labels.grid.voxel_mm3} if voxels else {}
    lengths, (values,) = _runs(labels.data)
    return {key: voxels * labels.grid.voxel_mm3 for key, voxels in _sums(values, lengths).items()}


def label_surfaces_mm2(labels: Image) -> dict[str, float]:
    """The area of each label's outline, by its number.

    It is two thirds of that of its voxels' outer faces, as for a surface that turns every way.
    """
    data = labels.data[bounding_box(labels.data, 1)]
    owners, areas_mm2 = [], []
    for axis, spacing_mm in enumerate(labels.grid.spacing_mm):
        along = np.moveaxis(data, axis, 0)
        is_face = along[1:] != along[:-1]
        for side in (along[1:], along[:-1]):
            owners.append(side[is_face].astype(np.int64))
            areas_mm2.append(np.full(len(owners[-1]), 2 / 3 * labels.grid.voxel_mm3 / spacing_mm))
    return _sums(np.concatenate(owners), np.concatenate(areas_mm2))


def label_dice(first: Array, second: Array) -> dict[str, float]:
    """The Dice of each label that either of two label maps has.

    >>> label_dice(np.array([1, 1, 1, 2, 0]), np.array([1, 0, 0, 0, 3]))
    {'1': 0.5, '2': 0.0, '3': 0.0}
    """
    lengths, (a, b) = _runs(first, second)
    sizes = _sums(np.concatenate([a, b]), np.tile(lengths, 2))
    shared = _sums(a, lengths * (a == b))
    return {key: 2 * shared.get(key, 0.0) / size for key, size in sizes.items()}


def region_volumes_mm3(labels: Image, regions: Regions) -> dict[str, float]:
    """The volume of each region that a label map has."""
    by_label = label_volumes_mm3(labels)
    volumes = {name: sum(by_label.get(str(k), 0.0) for k in own) for name, own in regions.items()}
    return {name: volume for name, volume in volumes.items() if volume}


def region_dice(first: Array, second: Array, regions: Regions) -> dict[str, float]:
    """The Dice of each region that either of two label maps has.

    >>> region_dice(np.array([1, 2, 2]), np.array([2, 2, 2]), {"all": (1, 2), "core": (1,)})
    {'all': 1.0, 'core': 0.0}
    """
    lengths, values = _runs(first, second)
    dice = {}
    for name, own in regions.items():
        in_first, in_second = (np.isin(each, own) for each in values)
        size = lengths[in_first].sum() + lengths[in_second].sum()
        if size:
            dice[name] = float(2 * lengths[in_first & in_second].sum() / size)
    return dice


def change_pct(before: float, after: float) -> float:
    """From nothing to something counts as the reverse does, so that an empty mask is no gain."""
    if before:
        return 100 * (after / before - 1)
    return 100.0 if after else 0.0


def _runs(*maps: Array) -> tuple[Array, list[Array]]:
    """The stretches along which no map changes, and each map's value there: far fewer to count."""
    flats = [each.ravel(order="F") for each in maps]
    changes = np.ones(flats[0].size, bool)
    changes[1:] = np.logical_or.reduce([flat[1:] != flat[:-1] for flat in flats])
    starts = np.flatnonzero(changes)
    return np.diff(starts, append=changes.size), [flat[starts] for flat in flats]


def _sums(values: Array, weights: Array) -> dict[str, float]:
    if values.max(initial=0) < 2**16:
        sums = np.bincount(values, weights)
        labels = np.arange(len(sums))
    else:
        labels, places = np.unique(values, return_inverse=True)
        sums = np.bincount(places, weights)
    return {str(labels[i]): float(sums[i]) for i in np.flatnonzero(labels * sums)}
