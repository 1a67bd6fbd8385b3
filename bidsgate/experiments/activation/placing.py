"""Laying the truth on a case's output, and its twin's output beside it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.activation import blobs, locate, spaces
from bidsgate.experiments.activation.locate import Alternative, Sighting, Targets
from bidsgate.experiments.activation.motion import sample
from bidsgate.experiments.activation.spaces import Chain, Frame
from bidsgate.imaging import Array, Grid, Image
from bidsgate.storage.bold_outputs import OWN_SPACE

_SAME_MM = 0.02
_UNMOVED_MM = 1.5  # blobs this near to where a header puts them show that it is the run's world
# The most that the field is taken to be off: in the whole of a shimmed brain, and at one place
# that still gives signal. At 3 T, that is 26 and 128 Hz.
_COMMON_PPM, _LOCAL_PPM = 0.2, 1.0
_USUAL_MM_PER_PPM = 19.0  # at 3 T, with voxels of 3 mm and a readout of 50 ms


class UnplacedError(DataError):
    """Nothing says where in the run an output lies."""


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
    seen: Sighting | None = None
    """Where they are."""
    flipped: bool = False
    sign_reversed: bool = False
    unwarping_mm: float | None = None
    """The mean shift of the blobs that was put down to distortion correction."""

    @property
    def found_frame(self) -> Frame:
        """Where the output's voxels really are, as far as the blobs show it."""
        return self.seen.frame if self.seen else self.claimed

    def position_errors_mm(self, targets: Targets) -> Array:
        """Of each strong blob; infinite if they are not seen."""
        centres = self.centres[targets.strong]
        if self.seen is None:
            return np.full(len(centres), np.inf)
        found = self.claimed.points_at(self.seen.frame.voxels_at(self.seen.centroids))
        return np.linalg.norm(found - centres, axis=1)

    def registered_mm(self, targets: Targets) -> Array:
        """Where the strong blobs lie in the output's world, after any distortion correction."""
        if self.seen is None:
            return np.empty((0, 3))
        if self.by == "header":  # less the head's motion, since any volume may be the reference
            return self.centres[targets.strong]
        return self.claimed.grid.to_world(self.claimed.voxels_at(self.centres[targets.strong]))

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
        # The median, since a blob that a mask has cut seems to have moved.
        errors_mm = [np.median(each.position_errors_mm(targets)) for each in tried]
        if min(errors_mm) < _UNMOVED_MM:
            return tried[np.argmin(errors_mm)]
        own = tried[shared.index(OWN_SPACE)]
        if own.seen and _is_on_lattice(grid, targets.grid):
            return own  # cropped or padded, with an origin that was not moved to match
    return _fitted(named or "unnamed", case, twin, targets)


def _is_on_lattice(grid: Grid, of_run: Grid) -> bool:
    """Whether a grid's voxels are the run's own, but for how many it has on each side."""
    to_run = np.linalg.solve(of_run.affine, grid.affine)
    is_parallel = np.allclose(to_run[:3, :3], np.eye(3), atol=1e-3)
    return is_parallel and np.allclose(to_run, np.rint(to_run), atol=1e-2)


def _through(space: str, case: Side, twin: Side, targets: Targets, unwarped: bool) -> Placement:
    frame, twins = (spaces.through(each.chains[space], each.effect.grid) for each in (case, twin))
    partners = _partners(frame, twins, targets)
    difference = case.effect.with_data(case.effect.data - _paired(twin.effect, partners))
    by: Literal["header", "transforms"] = "header" if space == OWN_SPACE else "transforms"
    placement = Placement(space, by, difference, partners, frame, targets.centres)
    found = _first_found(locate.in_place(difference, frame, targets))
    if found is None:
        found = _first_found(locate.elsewhere(difference, frame, targets))
        return replace(placement, **found._asdict()) if found else placement
    placement = replace(placement, claimed=found.seen.frame, **found._asdict())
    if not unwarped or targets.truth.phase_axis is None:
        return placement
    shifts_mm = _unwarping(found.seen, targets, targets.truth.phase_axis)
    mean_mm = float(np.linalg.norm(shifts_mm, axis=1).mean())
    return replace(placement, centres=targets.centres + shifts_mm, unwarping_mm=mean_mm)


def _unwarping(seen: Sighting, targets: Targets, phase_axis: int) -> Array:
    """Each blob's shift along the phase-encoding axis, as far as a field could have caused it."""
    along = targets.grid.affine[:3, phase_axis] / targets.grid.spacing_mm[phase_axis]
    shifts_mm = (locate.followed(seen, targets) - targets.centres) @ along
    mm_per_ppm = targets.truth.distortion_mm_per_ppm or _USUAL_MM_PER_PPM
    shifts_ppm = shifts_mm / mm_per_ppm
    common_ppm = np.median(shifts_ppm)
    plausible_ppm = np.clip(common_ppm, -_COMMON_PPM, _COMMON_PPM) + np.clip(
        shifts_ppm - common_ppm, -_LOCAL_PPM, _LOCAL_PPM
    )
    return np.outer(plausible_ppm * mm_per_ppm, along)


def _fitted(space: str, case: Side, twin: Side, targets: Targets) -> Placement:
    frame, twins = (Frame.by_header(each.effect.grid) for each in (case, twin))
    partners = _partners(frame, twins, targets)
    difference = case.effect.with_data(case.effect.data - _paired(twin.effect, partners))
    found = _first_found(locate.by_pattern(difference, targets))
    if found is None:
        raise UnplacedError(
            f"{case.path}: not in the run's space, and neither transforms nor the blobs' pattern "
            "place it; name a folder with its ITK transforms (*_from-A_to-B_*xfm.*) by --transforms"
        )
    if found.flipped:
        claimed = found.seen.frame.moved(blobs.array_mirror(targets.grid))
        centres = targets.centres
    else:
        claimed, centres = found.seen.frame, locate.followed(found.seen, targets)
    return Placement(space, "fit", difference, partners, claimed, centres, *found)


def _first_found(alternatives: Iterable[Alternative]) -> Alternative | None:
    return next((each for each in alternatives if each.seen.found), None)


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
