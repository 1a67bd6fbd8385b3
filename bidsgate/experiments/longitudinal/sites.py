"""Where the true lesions lie at each visit, and which of them a tracker means."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.experiments.longitudinal.bodies import bodies_of
from bidsgate.experiments.longitudinal.records import UNJUDGED, SeriesTruth
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.grid import transformed
from bidsgate.transforms.acquisition import movement_matrix

_MARGIN_MM = 2.0
_LEAST_NEAR = 0.3  # of a component: with less on or near lesions, it has not outlined them
_POINT_MM = 3.0


@dataclass(frozen=True)
class Claim:
    """What a tracker says of one thing at one follow-up. Points are in that visit's world."""

    call: str
    lesions: dict[int, float]
    """The true lesions that it lies on, and how much of it does."""
    points_mm: Array | None = None
    """Its voxels (N×3), or its one position."""
    volume_mm3: float | None = None
    change_pct: float | None = None


@dataclass(frozen=True)
class _Tree:
    tree: Any
    indices: Array
    grid: Grid


@dataclass
class Sites:
    """Every lesion's site is known at every visit, so marking one that has resolved is noticed."""

    context: ScoringContext
    truth: SeriesTruth
    _points: dict[int, tuple[dict[int, Array], Grid]] = field(default_factory=dict)
    _trees: dict[int, _Tree] = field(default_factory=dict)

    def carried(self, points_mm: Array, source: int, target: int) -> Array:
        """Points (…×3) of one visit's world in another's, by the head's known movements."""
        there, here = (movement_matrix(self.truth.visits[n].rescan) for n in (target, source))
        return transformed(there @ np.linalg.inv(here), points_mm)

    def touch_mm(self, visit: int) -> float:
        """A point this near to the centre of a label's voxel may lie within that voxel."""
        return 0.501 * float(np.linalg.norm(self._tree(visit).grid.spacing_mm))

    def under(self, visit: int, points_mm: Array) -> tuple[dict[int, float], bool]:
        """The lesions that a component touches, with the number of its points nearest to each;
        and whether it outlines them, as opposed to engulfing them."""
        known = self._tree(visit)
        reach_mm = max(_MARGIN_MM, *known.grid.spacing_mm, self.touch_mm(visit)) + 1e-3
        distances, nearest = known.tree.query(points_mm, distance_upper_bound=reach_mm)
        near = np.isfinite(distances)
        indices = known.indices[nearest[near]]
        counts = np.bincount(indices)
        touched = np.unique(indices[distances[near] <= self.touch_mm(visit)])
        return {int(n): float(counts[n]) for n in touched}, bool(near.mean() >= _LEAST_NEAR)

    def at(self, visit: int, point_mm: Array) -> int | None:
        """The lesion at a position, or whose centroid is: that of a curved one lies outside it."""
        known = self._tree(visit)
        centres_mm = np.array([lesion.centres_mm[visit] for lesion in self.truth.lesions])
        apart = np.linalg.norm(centres_mm - point_mm, axis=1)
        distance, nearest = known.tree.query(point_mm)
        if min(distance, apart.min()) > max(_POINT_MM, self.touch_mm(visit)):
            return None
        if apart.min() < max(distance, self.touch_mm(visit)):
            return self.truth.lesions[apart.argmin()].index
        return int(known.indices[nearest])

    def labelled_mm3(self, visit: int, lesion: int) -> float:
        """A lesion's volume in a visit's true label map."""
        points, grid = self._labelled(visit)
        return len(points.get(lesion, ())) * grid.voxel_mm3

    def may_be_own(self, visit: int, points_mm: Array | None) -> bool:
        """Whether points lie mostly where the scan may have a lesion that the truth lacks."""
        if points_mm is None or self._unjudged is None:
            return False
        zone = self._unjudged.moved(movement_matrix(self.truth.visits[visit].rescan))
        return bool((zone.at(points_mm) != 0).mean() >= 0.5)

    @cached_property
    def _unjudged(self) -> Image | None:
        known = f"desc-{UNJUDGED}_mask.nii.gz" in self.context.record.truth
        return self.context.truth_image(UNJUDGED, "mask") if known else None

    def _labelled(self, visit: int) -> tuple[dict[int, Array], Grid]:
        if visit not in self._points:
            labels = self.context.truth_image(self.truth.visits[visit].name, "dseg")
            self._points[visit] = {b.index: b.points_mm for b in bodies_of(labels)}, labels.grid
        return self._points[visit]

    def _tree(self, visit: int) -> _Tree:
        from scipy.spatial import cKDTree

        if visit not in self._trees:
            present, grid = self._labelled(visit)
            parts = {0: np.empty((0, 3))} | present
            for lesion in self.truth.lesions:
                other = int(np.argmax(lesion.volumes_mm3))
                if lesion.index not in parts and lesion.index in self._labelled(other)[0]:
                    moved = self.carried(self._labelled(other)[0][lesion.index], other, visit)
                    parts[lesion.index] = moved - moved.mean(axis=0) + lesion.centres_mm[visit]
            indices = np.repeat(list(parts), [len(each) for each in parts.values()])
            self._trees[visit] = _Tree(cKDTree(np.concatenate(list(parts.values()))), indices, grid)
        return self._trees[visit]
