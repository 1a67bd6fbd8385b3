"""The head's rigid motion through a run, by inverse compositional Gauss-Newton steps.

Baker and Matthews (2004), doi:10.1023/B:VISI.0000011205.11775.fd.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from bidsgate.imaging import Array, Grid
from bidsgate.imaging.axis_aligned import rotation
from bidsgate.imaging.filters import gaussian
from bidsgate.imaging.grid import transformed

HEAD_RADIUS_MM = 60.0
_POINTS = 3000
_STEPS = 40
_SETTLED_MM = 0.05
_SIGMA_MM = 4.0


def estimate_motion(series: Array, grid: Grid) -> Array:
    """For each volume, the 4×4 world transform that takes the middle volume's head to its own."""
    middle = series.shape[3] // 2
    reference = np.nan_to_num(series[..., middle].astype(np.float32), posinf=0, neginf=0)
    reference = (reference - reference.mean()) / (reference.std() or 1)
    smooth = gaussian(reference, _SIGMA_MM / grid.spacing_mm)
    voxels = _edges(smooth)
    points = grid.to_world(voxels)
    centre = points.mean(axis=0)
    values = sample(reference, voxels)

    def jacobian(image: Array) -> Array:
        steps = [sample(image, voxels + d) - sample(image, voxels - d) for d in np.eye(3) / 2]
        slopes = np.transpose(steps) @ grid.inverse[:3, :3]
        turns = np.cross(points - centre, slopes)
        return np.column_stack([slopes, turns, sample(image, voxels), np.ones(len(points))])

    # The smooth image's slopes reach further, so no other volume needs smoothing.
    wide = jacobian(smooth)
    solver = np.linalg.pinv(wide.T @ jacobian(reference))[:6] @ wide.T
    poses = np.empty((series.shape[3], 4, 4))
    for order in (range(middle, len(poses)), range(middle - 1, -1, -1)):
        pose = np.eye(4)
        for index in order:
            for _ in range(_STEPS):
                seen = sample(series[..., index], transformed(grid.inverse @ pose, points))
                if not seen.std():  # a blank volume
                    break
                change = -solver @ (seen * (values.std() / seen.std()) - values)
                step = np.eye(4)
                step[:3, :3] = rotation(change[3:])
                step[:3, 3] = change[:3] + centre - step[:3, :3] @ centre
                pose = pose @ step
                if np.abs(change * np.repeat([1, HEAD_RADIUS_MM], 3)).max() < _SETTLED_MM:
                    break
            poses[index] = pose
    return poses


def sample(volume: Array, voxels: Array) -> Array:
    """Linear interpolation at fractional indices (N×3), with edges extended and NaN as 0."""
    values = ndimage.map_coordinates(volume, voxels.T, np.float64, order=1, mode="nearest")
    return np.where(np.isfinite(values), values, 0)


def _edges(smooth: Array) -> Array:
    """Points of steep slope, off the voxel centres, where interpolation would favour no motion."""
    steepness = np.square(np.gradient(smooth)).sum(axis=0)
    # What the outer slices show leaves the image when the head moves.
    steepness = steepness[2:-2, 2:-2, 2:-2]
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(steepness >= np.percentile(steepness, 80)), _POINTS)
    voxels = np.transpose(np.unravel_index(chosen, steepness.shape)) + 2
    return voxels + rng.uniform(-0.5, 0.5, voxels.shape)


def landmarks(poses: Array, centre_mm: Array) -> Array:
    """Where each pose puts six points of the head (T×18), scaled so that distances are RMS mm."""
    points = centre_mm + HEAD_RADIUS_MM * np.vstack([np.eye(3), -np.eye(3)])
    return moved(poses, points).reshape(len(poses), -1) / np.sqrt(6)


def moved(poses: Array, points_mm: Array) -> Array:
    """Points (N×3) under each pose: T×N×3."""
    return points_mm @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
