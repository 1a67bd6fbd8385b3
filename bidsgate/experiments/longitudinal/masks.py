"""Tracking a tool's per-visit masks or label maps through the known transforms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cc3d
import numpy as np

from bidsgate.engine.context import Prediction
from bidsgate.errors import DataError
from bidsgate.experiments.longitudinal.bodies import Body, bodies_of
from bidsgate.experiments.longitudinal.sites import Claim, Sites
from bidsgate.experiments.longitudinal.tally import change_pct, fate_of
from bidsgate.imaging import Array
from bidsgate.imaging.grid import bounding_box
from bidsgate.metrics.components import clusters

_MOST_COMPONENTS = 20_000


@dataclass(frozen=True)
class _Seen:
    """One visit's prediction: the volume given to each true lesion, and the rest."""

    volumes_mm3: dict[int, float]
    strays: list[Body]
    engulfed: set[int]
    """Lesions within a far larger component: neither absent, nor of any known volume."""


def claims_from_masks(
    predictions: Iterator[Prediction], sites: Sites, band_pct: float
) -> dict[int, list[Claim]]:
    """A component that bridges lesions is shared out between them, voxel by voxel."""
    first, *later = (_seen(n, each, sites) for n, each in enumerate(predictions))
    claims = {}
    for number, seen in enumerate(later, 1):
        years = sites.truth.visits[number].time_years - sites.truth.visits[0].time_years
        found: list[tuple[dict[int, float], Array | None, float, float]] = [
            ({n: 1.0}, None, first.volumes_mm3.get(n, 0.0), seen.volumes_mm3.get(n, 0.0))
            for n in sorted(first.volumes_mm3 | seen.volumes_mm3)
            if n not in first.engulfed and n not in seen.engulfed
        ]
        found += [({}, *each) for each in _paired(first.strays, seen.strays, sites, number)]
        claims[number] = [
            Claim(call, lesions, points_mm, max(before, after), change_pct(before, after))
            for lesions, points_mm, before, after in found
            if (call := fate_of(before, after, years, band_pct))
        ]
    return claims


def _seen(number: int, prediction: Prediction, sites: Sites) -> _Seen:
    volumes_mm3: dict[int, float] = defaultdict(float)
    strays, engulfed = [], set[int]()
    for body in _components(prediction):
        lesions, outlined = sites.under(number, body.points_mm)
        if lesions and outlined:
            for index, points in lesions.items():
                volumes_mm3[index] += body.volume_mm3 * points / sum(lesions.values())
        else:
            strays.append(body)
            engulfed.update(lesions)
    return _Seen(dict(volumes_mm3), strays, engulfed - set(volumes_mm3))


def _components(prediction: Prediction) -> list[Body]:
    scoring = prediction.scoring
    told = scoring.pred_label or scoring.threshold is not None
    if not told and prediction.numbers_lesions:
        marked = prediction.labels.canonical()
    else:
        marked = prediction.mask.canonical()
    marked = marked.crop(bounding_box(marked.data))
    if not marked.data.size:
        return []
    # Not `morphology.label`: lesions that touch stay apart if the tool numbered them so.
    labels = cc3d.connected_components(np.asfortranarray(marked.data), connectivity=18)
    if labels.max() > _MOST_COMPONENTS:
        raise DataError(
            f"{prediction.path}: has {labels.max()} components, which is noise and not lesions; "
            "raise --threshold or --min-mm3"
        )
    return bodies_of(marked.with_data(labels))


def _paired(
    before: Sequence[Body], after: Sequence[Body], sites: Sites, number: int
) -> Iterator[tuple[Array, float, float]]:
    """Groups of components that lie within a voxel of each other: their points, and two volumes."""
    from scipy.spatial import cKDTree

    bodies = [*before, *after]
    parts = [sites.carried(b.points_mm, 0, number) for b in before] + [b.points_mm for b in after]
    groups = np.arange(len(bodies))
    if before and after:
        owners = np.repeat(groups, [len(part) for part in parts])
        points_mm, late = np.concatenate(parts), owners >= len(before)
        reach_mm = 2 * sites.touch_mm(number)
        links = []
        for side in (late, ~late):
            tree = cKDTree(points_mm[~side])
            distances, nearest = tree.query(points_mm[side], distance_upper_bound=reach_mm)
            near = np.isfinite(distances)
            links.append([owners[side][near], owners[~side][nearest[near]]])
        ends = np.concatenate(links, axis=1)
        groups, _ = clusters(ends[0], ends[1], len(bodies))
    members = defaultdict(list)
    for n, group in enumerate(groups):
        members[group].append(n)
    for own in members.values():
        early_mm3 = sum(bodies[n].volume_mm3 for n in own if n < len(before))
        late_mm3 = sum(bodies[n].volume_mm3 for n in own if n >= len(before))
        yield np.concatenate([parts[n] for n in own]), early_mm3, late_mm3
