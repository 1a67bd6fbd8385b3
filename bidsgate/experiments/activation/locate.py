"""Where the blobs are in an output, and where they belong."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bidsgate.experiments.activation import blobs, motion
from bidsgate.experiments.activation.constellation import fit_constellation
from bidsgate.experiments.activation.plan import time_course
from bidsgate.experiments.activation.records import ActivationTruth
from bidsgate.experiments.activation.spaces import Frame
from bidsgate.imaging import Array, Grid, Image

STRONG_PCT = 1.0
_VISIBLE_PCT = 0.5
_WINDOW_MM = 11.0
_MOMENTS = 24
_LEAST_LIKENESS = 0.4


@dataclass(frozen=True, eq=False)
class Targets:
    """What is known of a run."""

    truth: ActivationTruth
    mean: Image
    brain: Image
    slow: Image
    """Voxels whose noise is autocorrelated."""

    @property
    def grid(self) -> Grid:
        return self.mean.grid

    @property
    def centres(self) -> Array:
        return np.array([blob.centre_mm for blob in self.truth.blobs])

    @property
    def amplitudes_pct(self) -> Array:
        """Zero for probes."""
        return np.array(
            [b.amplitude_pct if b.kind == "activation" else 0 for b in self.truth.blobs]
        )

    @property
    def strong(self) -> Array:
        return self.amplitudes_pct >= STRONG_PCT


@dataclass(frozen=True, eq=False)
class Sighting:
    """The strong blobs, as seen through a frame whose points are of the head's usual pose."""

    effect: Image
    frame: Frame
    centroids: Array
    likeness: float
    """The correlation of the effect with the blobs' pattern."""

    @property
    def found(self) -> bool:
        return self.likeness >= _LEAST_LIKENESS


def sight(effect: Image, frame: Frame, targets: Targets, *, free: bool = False) -> Sighting:
    """Find the blobs near their places; or, if they are `free`, each near its own.

    Motion correction may align a run to any of its volumes, so the pose that fits best is undone.
    """
    centres = targets.centres[targets.strong]
    windows = [(points, effect.data[index]) for index, points in frame.around(centres, 22.0)]
    centroids = np.array([_centroid(*w, c) for w, c in zip(windows, centres, strict=True)])
    poses = np.array(targets.truth.poses)
    poses = np.concatenate([poses, poses.mean(axis=0, keepdims=True)])
    expected = motion.moved(poses, centres)
    best = np.linalg.norm(expected - centroids, axis=-1).mean(axis=1).argmin()
    near = centroids
    if not free:
        near = expected[best] + np.median(centroids - expected[best], axis=0)
    seen, pattern = [], []
    for (points, values), centre, size in zip(
        windows, near, targets.amplitudes_pct[targets.strong], strict=True
    ):
        distance = np.linalg.norm(points - centre, axis=1)
        seen.append(values[distance < _WINDOW_MM])
        pattern.append(size * blobs.profile(distance[distance < _WINDOW_MM]))
    a, b = np.concatenate(seen), np.concatenate(pattern)
    likeness = float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-30))
    pose = poses[best] if likeness >= _LEAST_LIKENESS else np.eye(4)
    undo = np.linalg.inv(pose)
    return Sighting(effect, frame.moved(undo), motion.moved(undo[None], centroids)[0], likeness)


def _centroid(points: Array, values: Array, centre: Array) -> Array:
    """By mean shift."""
    for _ in range(12):
        weights = values * (np.linalg.norm(points - centre, axis=1) < _WINDOW_MM)
        weights = np.maximum(weights - 0.15 * weights.max(initial=0), 0)
        if not weights.any():
            break
        before, centre = centre, weights @ points / weights.sum()
        if np.linalg.norm(centre - before) < 0.01:
            break
    return centre


class Alternative(NamedTuple):
    """A sighting, and the fault that it takes to see the blobs so."""

    seen: Sighting
    flipped: bool = False
    sign_reversed: bool = False


def in_place(effect: Image, frame: Frame, targets: Targets) -> Iterator[Alternative]:
    """Through the frame that the output claims, with either sign."""
    yield Alternative(sight(effect, frame, targets))
    yield Alternative(sight(effect.with_data(-effect.data), frame, targets), sign_reversed=True)


def elsewhere(effect: Image, frame: Frame, targets: Targets) -> Iterator[Alternative]:
    """Through other frames, the likeliest first."""
    for mirrored in (frame.flipped(), frame.moved(blobs.array_mirror(targets.grid))):
        yield Alternative(sight(effect, mirrored, targets), flipped=True)
    yield from by_pattern(effect, targets)


def by_pattern(effect: Image, targets: Targets) -> Iterator[Alternative]:
    """The sightings that the blobs' own pattern gives, with either sign."""
    strongest_first = np.argsort(-targets.amplitudes_pct, kind="stable")
    centres = targets.centres[strongest_first[: np.sum(targets.amplitudes_pct >= _VISIBLE_PCT)]]
    for sign in (1, -1):
        signed = effect.with_data(sign * effect.data)
        matrix = fit_constellation(signed, centres)
        if matrix is not None:
            seen = sight(signed, Frame.by_header(effect.grid).moved(matrix), targets, free=True)
            yield Alternative(seen, bool(np.linalg.det(matrix) < 0), sign_reversed=sign < 0)


def followed(sighting: Sighting, targets: Targets, trusted: Array | None = None) -> Array:
    """Every centre, shifted as the strong blobs near it were; or only the `trusted` ones."""
    centres, guides = targets.centres, targets.strong
    if trusted is not None:
        guides = guides & trusted
    shifts = sighting.centroids[guides[targets.strong]] - centres[guides]
    weights = (np.linalg.norm(centres[:, None] - centres[guides], axis=-1) + 0.1) ** -3
    return centres + weights @ shifts / weights.sum(axis=1, keepdims=True)


def sway(targets: Targets) -> Array:
    """How far from its mean place each blob is, at moments that weigh alike in its effect."""
    truth = targets.truth
    course = time_course(truth, "activation", np.arange(truth.timing.volumes) * truth.timing.tr_s)
    weights = np.maximum(course * (course - course.mean()), 0).cumsum()
    moments = np.searchsorted(weights / weights[-1], (np.arange(_MOMENTS) + 0.5) / _MOMENTS)
    places = motion.moved(np.array(truth.poses)[moments], targets.centres)
    return places - places.mean(axis=0)
