"""Painting a plan's lesions into every image of a scan, each on its own grid.

The scan's own lesions are faded first, so that a tool which adapts to the whole image sees the
load that is stated, and not twice that. What is left of them lies in the unjudged zone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fields import (
    NOISE_SIGMA_MM,
    blurred,
    flat,
    scatter,
    voxel_means,
    voxel_means_in_box,
    voxels_of,
)
from bidsgate.transforms.virtual.host import Host
from bidsgate.transforms.virtual.placement import Plan

# How real lesions look, from the expert masks of two patients (Lesjak et al.). A voxel's bulk is
# the share of lesion nearby: 0.05 in a speck, 0.3 in one of 200 mm³, and 1 deep in a large one.
_BULK_SIGMA_MM, _EDGE_SIGMA_MM = 2.0, 0.5
_CONTRAST = (0.05, 0.3, 0.6), (0.44, 0.58, 0.5)  # on FLAIR by bulk, as a share of white matter
# Each image's change for a unit of the FLAIR's, at a bulk of 0 and of 1. The PDw's is a guess.
_PER_FLAIR = {"FLAIR": (1, 1), "T1w": (-0.35, -1.05), "T2w": (1.0, 2.7), "PDw": (0.4, 0.4)}
_HALO = 0.12  # of its contrast, beside a large lesion: white matter there is "dirty"
_TEXTURE = {8.0: 0.25, 2.0: 0.14}  # the SD of the contrast's logarithm, by the distance (mm)
_DARKEST = 0.75

_NORMAL = 0.1  # white matter varies by this much; beyond it, tissue is already like a lesion
_VISIBLE = 0.2
_TRUSTED_MM3 = 500  # own lesions of this volume count as much as the usual contrast
_GAINS = (*np.geomspace(0.5, 2.0, 14), 2.4, 3.0)


@dataclass(frozen=True, eq=False)
class VirtualPatient:
    """A scan with a patient's lesions. Masks are by modality, each on that image's grid."""

    scan: Scan
    labels: dict[str, Image]
    """Numbers the 6-connected lesions."""
    unjudged: dict[str, Image]
    """Where the scan may have lesions of its own; never where `labels` is set."""
    maps: list[str]
    gains: dict[str, float]
    """The lesions' contrast in each image, over the usual."""


def apply(host: Host, plan: Plan) -> VirtualPatient:
    """Voxels keep their values exactly, but for those near the lesions or in the unjudged zone."""
    scan, grid = host.scan, host.anatomy.grid
    bulk, edge = blurred(plan.mask, _BULK_SIGMA_MM), blurred(plan.mask, _EDGE_SIGMA_MM)
    indices = np.flatnonzero(flat(((bulk > 0.02) | (edge > 0.01)) & (host.tissues > 0)))
    voxels = voxels_of(grid.shape, indices).astype(np.float32)
    bulk, edge = flat(bulk)[indices], flat(edge)[indices]
    share = edge + (1 - edge) * _HALO * np.maximum(bulk - 0.02, 0) * flat(host.allowed)[indices]
    texture = _texture(grid.shape, voxels, np.random.default_rng(plan.texture_seed))
    # Large lesions are more even inside than at their edges.
    contrast = np.interp(bulk, *_CONTRAST) * texture ** (1 - bulk / 2)
    usual = {name: contrast * np.interp(bulk, (0, 1), _PER_FLAIR[name]) for name in scan.images}
    gains = _gains(host, plan.mask, indices, {name: share * each for name, each in usual.items()})

    images, labels, unjudged = {}, {}, {}
    for first, modalities in distinct_grids(scan).items():
        target = scan.images[first].grid
        covered = voxel_means(Image(plan.mask, grid), target) >= 0.5
        numbered, zone = _numbered(Image(covered, target)), host.unjudged[first] & ~covered
        for name in modalities:
            image, level = scan.images[name], host.levels[name]
            data = np.array(image.data, np.float32, order="F")
            images[name] = image.with_data(data)
            if name in host.own_changes:
                own = host.own_changes[name]
                _add(images[name], host, own.indices, -own.excess, level.zero, host.unjudged[first])
            white, there = level.measure(images[name], grid, voxels)
            full = np.maximum(gains[name] * usual[name], -_DARKEST)
            # What is already as a lesion is, as the ventricles' lining is, is not changed twice.
            room = np.clip(1 - (np.sign(full) * there - _NORMAL) / np.abs(full), 0, 1)
            _add(images[name], host, indices, share * full * room * white, level.zero)
            labels[name], unjudged[name] = image.with_data(numbered), image.with_data(zone)
    made = scan.map(lambda name, _: images[name])
    return VirtualPatient(made, labels, unjudged, plan.maps, gains)


def _add(
    image: Image, host: Host, indices: Array, steps: Array, zero: float, within: Array | None = None
) -> None:
    """Add values at voxels of the host's grid to an image, in place, as its voxels show them."""
    grid = host.anatomy.grid
    field = Image(scatter(grid.shape, indices, steps.astype(np.float32)), grid)
    box, means = voxel_means_in_box(field, image.grid)
    changed = means != 0 if within is None else (means != 0) & within[box]
    part, changed = image.data[box].T, changed.T
    before = part[changed]
    # A magnitude image has no values below zero for a dark lesion to reach.
    part[changed] = np.maximum(before + means.T[changed], np.minimum(before, zero))


def _numbered(mask: Image) -> Array:
    """Along anatomical axes, so that the order of storage decides nothing."""
    labels = mask.with_data(np.zeros(mask.grid.shape, np.int16, order="F"))
    box = bounding_box(mask.canonical().data)
    # Transposed, to number them in the order in which the metrics do.
    labels.canonical().data[box] = label(mask.canonical().data[box].T, 6)[0].T
    return labels.data


def _texture(shape: tuple[int, ...], voxels: Array, rng: np.random.Generator) -> Array:
    """Log-normal factors: from one lesion to the next, and within a lesion."""
    total = np.zeros(voxels.shape[1], np.float32)
    for spacing_mm, spread in _TEXTURE.items():
        nodes = lattice(np.array(shape) // spacing_mm + 2, spacing_mm)
        noise = rng.standard_normal(nodes.shape[::-1], np.float32).T
        # Trilinear interpolation leaves (2/3)³ of the variance.
        total += Sampler(nodes, voxels)(noise) * np.float32(spread * 1.5**1.5)
    return np.exp(np.clip(total, -0.7, 0.7))


def _gains(host: Host, mask: Array, indices: Array, usual: dict[str, Array]) -> dict[str, float]:
    """The factors that make the new lesions look like the scan's own, as far as it has any."""
    own = flat(host.excess)[host.own.indices]
    weights = host.own.weights * (own > _VISIBLE)
    if "FLAIR" not in usual or not weights.any():
        return dict.fromkeys(usual, 1.0)
    trust = weights.sum() / (weights.sum() + _TRUSTED_MM3)
    # Brighter islands are surer, so the weights are softened, or the faint would not be heard.
    wanted = np.average(own, weights=np.sqrt(weights))
    # As the scan's own were seen: through its voxels, smoothed against noise, and with its noise.
    steps = host.anatomy.grid.inverse[:3, :3] @ host.scan.primary.grid.affine[:3, :3]
    sigma_mm = np.sqrt(NOISE_SIGMA_MM**2 + np.maximum((steps**2).sum(axis=1) - 1, 0) / 4)
    field = scatter(mask.shape, indices, usual["FLAIR"].astype(np.float32))
    new = np.flatnonzero(flat(mask & ~host.own.mask))
    seen, before = flat(blurred(field, sigma_mm))[new], flat(host.excess)[new]
    means = []
    for gain in _GAINS:
        after = np.maximum(before, np.minimum(before, _NORMAL) + gain * seen)
        means.append(np.append(after[after > _VISIBLE], _VISIBLE).mean())
    flair = float(np.interp(wanted, np.maximum.accumulate(means), _GAINS))

    # The other images follow by how much the own lesions change them, for a unit of the FLAIR's.
    inside, changes = flat(mask)[indices], host.own_changes
    gains = {}
    for name, each in usual.items():
        real = changes[name].mean / max(changes["FLAIR"].mean, _NORMAL)
        ratio = 1 if name == "FLAIR" else real * usual["FLAIR"][inside].sum() / each[inside].sum()
        gains[name] = round(float(np.clip(flair * ratio, 0.2, 3) ** trust), 3)
    return gains
