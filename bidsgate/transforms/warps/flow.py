"""The default model: the target gives up volume and CSF takes it, within a still brain mask.

The displacement is m·∇p, where −∇·(m∇p) + k·p is 1 in the target and 0 elsewhere. The compliance k
is zero except in CSF, which therefore swells by k·p: most where most is lost nearby, and in total
by just what is lost. The mobility m falls to zero at the mask's edge, since along a hard wall the
tissue would slide, and shear until it folds.
"""

from __future__ import annotations

import edt
import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import Regridder
from bidsgate.imaging.filters import Separable
from bidsgate.transforms.warps.nodes import SPACING_MM, Nodes
from bidsgate.transforms.warps.warp import cell_jacobians, corner_jacobians

_RAMP_MM = 4.0
_STEPS = 10  # the total is made exact afterwards, so the solution need only be near
_LEAST_MOBILE_SHARE = 0.3
_CORE_SIGMA_MM = 1.0
_CORE_POWER = 6
_EASED_LOSS = 0.11
_EASED_JACOBIAN = 0.2
_EASINGS, _EASINGS_PER_RING = 120, 30


def flow(
    nodes: Nodes, brain: Image, target: Image, fluid: Image, reach_mm: float, *, cored: bool
) -> Array:
    """The displacement (3×…, upright) that at first shrinks the target at about a rate of 1.

    The loss is taken up by the CSF within about `reach_mm` of it. If `cored`, it fades towards
    the target's surface, which is then carried along unsqueezed. A small structure's change
    would otherwise depend on just where a tool draws that surface: by 7 % for half a voxel.
    """
    inside = np.pad(nodes.share(brain) > 1 - 1e-4, 1)
    # A node moves only if all eight cells about it lie wholly in the brain.
    free = np.asfortranarray(_pairs(inside, np.logical_and, range(3)))
    mobility = np.minimum(edt.edt(free, black_border=True) * np.float32(SPACING_MM / _RAMP_MM), 1)
    mobile = np.minimum(_pairs(mobility, np.add, range(3)) / 4, 1)

    share = nodes.share(target)
    if np.sum(share * (mobile > 0)) < _LEAST_MOBILE_SHARE * share.sum():
        raise DataError(
            "most of the target lies outside the brain mask or on its edge, where nothing moves; "
            "check --region and --mask, or use --model radial"
        )
    # The fourth power, so that it is cells of pure CSF that swell, and little cortex with them.
    compliance = np.square(np.square(nodes.share(fluid))) * mobile
    if compliance.sum() < 1e-3 * mobile.sum():
        raise DataError(
            "there is no CSF within the brain mask to take up the change; give a --mask that "
            "includes the ventricles and sulci, or use --model radial"
        )
    mean_compliance = (SPACING_MM / reach_mm) ** 2
    compliance *= mean_compliance * mobile.sum() / compliance.sum()
    faces = [
        _pairs(mobility, np.add, {0, 1, 2} - {axis})[_part(axis, 1, -1)] / 4 for axis in range(3)
    ]
    loss = share * mobile
    if cored:
        depth = Regridder(nodes.cells, nodes.cells, _CORE_SIGMA_MM)(share)
        loss *= (depth / depth.max()) ** _CORE_POWER
    pressure = _solve(faces, compliance, mean_compliance, loss)

    parts = [np.zeros_like(mobility) for _ in range(3)]
    rate = 0.0
    for axis, part in enumerate(parts):
        across = {0, 1, 2} - {axis}
        part[1:-1, 1:-1, 1:-1] = _pairs(np.diff(pressure, axis=axis), np.add, across) / 4
        part *= mobility
        rate -= float(np.sum(share * _pairs(np.diff(part, axis=axis), np.add, across))) / 4
    strength = np.float32(_EASED_LOSS * share.sum() / rate)
    parts = [part * strength for part in parts]
    _ease(parts, free)
    return np.array(parts) * np.float32(SPACING_MM / _EASED_LOSS)


def _part(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return (*(slice(None),) * axis, slice(start, stop))


def _pairs(data: Array, combine: np.ufunc, axes: range | set[int]) -> Array:
    """Each value combined with the next, along several axes in turn."""
    for axis in sorted(axes):
        data = combine(data[_part(axis, None, -1)], data[_part(axis, 1, None)])
    return data


def _solve(faces: list[Array], compliance: Array, mean_compliance: float, loss: Array) -> Array:
    """The pressure, by conjugate gradients.

    The preconditioner solves the problem for even m and k in a box, which cosines diagonalise.
    """
    bases, waves = [], []
    for size in loss.shape:
        angles = np.pi * np.arange(size) / size
        basis = np.cos(np.outer(angles, np.arange(size) + 0.5))
        bases.append(basis / np.linalg.norm(basis, axis=1, keepdims=True))
        waves.append(2 - 2 * np.cos(angles))
    eigenvalues = np.asfortranarray(sum(np.ix_(*waves)) + mean_compliance, np.float32)
    to_waves, from_waves = Separable(bases), Separable([basis.T for basis in bases])

    def dot(a: Array, b: Array) -> float:
        return float((a * b).sum())

    residual = np.array(loss, np.float32, order="F")
    pressure, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(_STEPS):
        guess = from_waves(to_waves(residual) / eigenvalues)
        current = dot(residual, guess)
        direction = guess + direction * (current / previous)
        outflow = compliance * direction
        for axis, mobility in enumerate(faces):
            flux = np.diff(direction, axis=axis) * mobility
            outflow[_part(axis, None, -1)] -= flux
            outflow[_part(axis, 1, None)] += flux
        step, previous = current / dot(direction, outflow), current
        pressure += step * direction
        residual -= step * outflow
    return pressure


def _ease(parts: list[Array], free: Array) -> None:
    """Smooth a displacement (in cells) in place, just where it comes near to folding.

    Those are cells in notches of the mask and beside thin sheets of CSF, so a tight brain has most.
    Cells and nodes go by their index in Fortran order; a cell's is that of its first node.
    """
    strides = np.cumprod([1, *free.shape[:2]])
    corners = np.tensordot(strides, np.indices((2, 2, 2)), 1)[..., None]
    neighbours = np.concatenate([strides, -strides])[:, None]
    flats = [part.ravel(order="F") for part in parts]
    cells = strides @ np.nonzero(cell_jacobians(parts).T < _EASED_JACOBIAN)[::-1]
    is_free = free.ravel(order="F")
    for easing in range(_EASINGS):
        if not cells.size:
            break
        nodes = _distinct(cells + corners)
        nodes = nodes[is_free[nodes]]
        # A few cells are pinched by their surroundings, so those are smoothed too in the end.
        for _ in range(easing // _EASINGS_PER_RING):
            nodes = _distinct(np.vstack([nodes, nodes + neighbours]))
            nodes = nodes[is_free[nodes]]
        for flat in flats:
            flat[nodes] = flat[nodes] / 4 + flat[nodes + neighbours].sum(axis=0) / 8
        cells = _distinct(nodes - corners)
        least = corner_jacobians([flat[cells + corners] for flat in flats])
        cells = cells[least.ravel() < _EASED_JACOBIAN]


def _distinct(indices: Array) -> Array:
    """What `np.unique` gives. Its hash table takes ten times as long for indices like these."""
    ordered = np.sort(indices.astype(np.int32), axis=None)
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new].astype(np.intp)
