"""Laying the truth on a case's output, and its twin's output beside it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import blobs, locate, spaces
from bidsgate.experiments.activation.locate import Sighting, Targets
from bidsgate.experiments.activation.motion import sample
from bidsgate.experiments.activation.outputs import OWN_SPACE
from bidsgate.experiments.activation.spaces import Chain, Frame
from bidsgate.imaging import Array, Image

_SAME_MM = 0.02
_UNMOVED_MM = 1.5  # blobs this near to where a header puts them show that it is the run's world


@dataclass(frozen=True, eq=False)
class Placement:
    """Everything is on the grid of the case's output."""

    space: str
    by: Literal["header", "transforms", "fit"]
    difference: Image
    """The case's effect less the twin's."""
    partners: Array
    """For each voxel, the twin's voxel that shows the same point: X×Y×Z×3, whole if it can be."""
    claimed: Frame
    """Where the output says that its voxels are."""
    centres: Array
    """Where the blobs belong in that frame."""
    seen: Sighting | None
    """Where they are."""
    flipped: bool = False

    def position_error_mm(self, targets: Targets) -> float | None:
        if self.seen is None:
            return None
        voxels = self.seen.frame.voxels_at(self.seen.centroids)
        found = np.transpose([sample(self.claimed.points[..., axis], voxels) for axis in range(3)])
        return float(np.linalg.norm(found - self.centres[targets.strong], axis=1).mean())

    def paired(self, twin: Image) -> Array:
        """A map of the twin's, on the case's voxels."""
        return _paired(twin, self.partners)


@dataclass(frozen=True, eq=False)
class Side:
    """The case's output, or the twin's."""

    path: Path
    space: str | None
    effect: Image
    chains: Mapping[str, Chain]


def place(case: Side, twin: Side, targets: Targets, *, unwarped: bool) -> Placement:
    """`unwarped` says that distortion may have been corrected, which no transform file shows."""
    grid, named = case.effect.grid, case.space
    if named == OWN_SPACE or (not named and sorted(grid.shape) == sorted(targets.grid.shape)):
        return _through(OWN_SPACE, case, twin, targets, unwarped)
    shared = [space for space in case.chains if space in twin.chains]
    if named in shared:
        return _through(named, case, twin, targets, unwarped)
    if not named:
        tried = [_through(space, case, twin, targets, unwarped) for space in shared]
        errors = [each.position_error_mm(targets) for each in tried]
        near = [(e, index) for index, e in enumerate(errors) if e is not None and e < _UNMOVED_MM]
        if near:
            return tried[min(near)[1]]
    return _fitted(named or "unnamed", case, twin, targets)


def _through(space: str, case: Side, twin: Side, targets: Targets, unwarped: bool) -> Placement:
    frame, twins = (spaces.through(each.chains[space], each.effect.grid) for each in (case, twin))
    partners = _partners(frame, twins, targets)
    difference = case.effect.with_data(case.effect.data - _paired(twin.effect, partners))
    by: Literal["header", "transforms"] = "header" if space == OWN_SPACE else "transforms"
    direct = locate.sight(difference, frame, targets)
    if direct.found:
        centres, axis = targets.centres, targets.truth.phase_axis
        if unwarped and axis is not None:
            along = targets.grid.affine[:3, axis] / targets.grid.spacing_mm[axis]
            centres = locate.followed(direct, targets, along)
        return Placement(space, by, difference, partners, direct.frame, centres, direct)
    seen, flipped = _first_found(locate.elsewhere(difference, frame, targets))
    return Placement(space, by, difference, partners, frame, targets.centres, seen, flipped)


def _fitted(space: str, case: Side, twin: Side, targets: Targets) -> Placement:
    frame, twins = (Frame.by_header(each.effect.grid) for each in (case, twin))
    partners = _partners(frame, twins, targets)
    difference = case.effect.with_data(case.effect.data - _paired(twin.effect, partners))
    seen, flipped = _first_found(locate.by_pattern(difference, targets))
    if seen is None:
        raise DataError(
            f"{case.path}: not in the run's space, and neither transforms nor the blobs' pattern "
            "place it; name a folder with its ITK transforms (*_from-A_to-B_*xfm.*) by --transforms"
        )
    claimed = seen.frame.moved(blobs.array_mirror(targets.grid)) if flipped else seen.frame
    centres = targets.centres if flipped else locate.followed(seen, targets)
    return Placement(space, "fit", difference, partners, claimed, centres, seen, flipped)


def _first_found(sightings: Iterator[tuple[Sighting, bool]]) -> tuple[Sighting | None, bool]:
    return next((each for each in sightings if each[0].found), (None, False))


def _partners(frame: Frame, twins: Frame, targets: Targets) -> Array:
    """The two are subjects of their own, so each has its own registration."""
    voxels = np.moveaxis(np.indices(frame.grid.shape, np.int32), 0, -1)
    if (
        frame.grid.shape == twins.grid.shape
        and np.abs(frame.points - twins.points).max() < _SAME_MM
    ):
        return voxels
    partners = twins.grid.to_voxels(frame.grid.to_world(voxels))
    for index, points in frame.around(targets.centres, 20.0):
        partners[index] = twins.voxels_at(points, partners[index])
    return np.clip(partners, 0, np.array(twins.grid.shape) - 1)


def _paired(twin: Image, partners: Array) -> Array:
    if partners.dtype.kind == "i":
        return twin.data
    return sample(twin.data, partners.reshape(-1, 3)).reshape(partners.shape[:3])
