"""Painting a plan's lesions into every image of a scan, each on its own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.transforms.lesions.render import distinct_grids
from bidsgate.transforms.virtual.fields import blurred, flat, scatter, voxel_means, voxels_of
from bidsgate.transforms.virtual.host import NOISE_SIGMA_MM, Host
from bidsgate.transforms.virtual.placement import Plan

_EDGE_SIGMA_MM = 0.5
_HALO = 0.12  # of its contrast, beside a large lesion: white matter there is "dirty"
_TEXTURE = {8.0: 0.14, 2.0: 0.16}  # the SD of the contrast's logarithm, by the distance (mm)
# A voxel's bulk is the share of lesion nearby: 0.05 in a speck, 0.3 in 200 mm³, and 1 deep inside.
_CONTRAST = (0.05, 0.3, 0.6), (0.44, 0.58, 0.5)  # on FLAIR by bulk, as a share of white matter
_BULK_SIGMA_MM = 2.0
# Each image's change for a unit of the FLAIR's, in a speck and deep in a large lesion.
_PER_FLAIR = {"FLAIR": (1, 1), "T1w": (-0.35, -1.05), "T2w": (1.0, 2.7), "PDw": (0.4, 0.4)}
_DARKEST = 0.75
_NORMAL = 0.1  # white matter varies by this much; beyond it, a lesion is already partly there
_VISIBLE = 0.2
_TRUSTED_MM3 = 500  # own lesions of this volume count as much as the usual contrast
_GAINS = (0.6, 1.8)


@dataclass(frozen=True, eq=False)
class VirtualPatient:
    """A scan with a patient's lesions. Masks are by modality, each on that image's grid."""

    scan: Scan
    labels: dict[str, Image]
    """Numbers the 6-connected lesions."""
    unjudged: dict[str, Image]
    """Where the scan may have lesions of its own; never where `labels` is set."""
    maps: list[str]
    gain: float
    """The lesions' contrast, over the usual."""


def apply(host: Host, plan: Plan) -> VirtualPatient:
    """Every voxel more than a few millimetres from the lesions keeps its value exactly."""
    scan, grid = host.scan, host.anatomy.grid
    mask = plan.mask
    bulk = blurred(mask, _BULK_SIGMA_MM)
    edge = blurred(mask, _EDGE_SIGMA_MM)
    indices = np.flatnonzero(flat((bulk > 0.02) | (edge > 0.01)) & flat(host.tissues > 0))
    voxels = voxels_of(grid.shape, indices).astype(np.float32)
    bulk, edge = flat(bulk)[indices], flat(edge)[indices]
    halo = _HALO * np.maximum(bulk - 0.02, 0) * flat(host.allowed)[indices]
    share = np.minimum(edge + halo * (1 - edge), 1)
    contrast = np.interp(bulk, *_CONTRAST).astype(np.float32)
    contrast *= _texture(grid.shape, voxels, np.random.default_rng(plan.texture_seed))
    gain = _gain(host, mask, scatter(grid.shape, indices, share * contrast))
    contrast *= gain

    images, labels, unjudged = dict(scan.images), {}, {}
    points_mm = grid.to_world(voxels.T)
    normal = _NORMAL * ~flat(host.own.mask)[indices]
    for first, modalities in distinct_grids(scan).items():
        target = scan.images[first].grid
        covered = voxel_means(Image(mask, grid), target) >= 0.5
        numbered = _numbered(Image(covered, target))
        for name in modalities:
            image, level = scan.images[name], host.levels[name]
            level_at = Sampler(level.white.grid, voxels)(level.white.data)
            full = np.maximum(contrast * np.interp(bulk, (0, 1), _PER_FLAIR[name]), -_DARKEST)
            # What is already as a lesion is, as the scan's own are, is not changed twice.
            there = np.sign(full) * ((image.at(points_mm) - level.zero) / level_at - 1)
            room = np.clip(1 - (there - normal) / np.abs(full), 0, 1)
            step = scatter(grid.shape, indices, np.float32(share * full * room * level_at))
            change = voxel_means(Image(step, grid), target)
            changed = np.flatnonzero(flat(change))
            data = np.array(image.data, np.float32, order="F")
            before = flat(data)[changed]
            # A magnitude image has no negative values for a dark lesion to reach.
            least = np.minimum(before, level.zero)
            flat(data)[changed] = np.maximum(before + flat(change)[changed], least)
            images[name] = image.with_data(data)
            labels[name] = image.with_data(numbered)
            unjudged[name] = image.with_data(host.unjudged[first] & ~covered)
    return VirtualPatient(Scan(images), labels, unjudged, plan.maps, gain)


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


def _gain(host: Host, mask: Array, excess: Array) -> float:
    """The factor that makes the new lesions as bright as the scan's own, as far as it has any."""
    own = flat(host.excess)[host.own.indices]
    weights = host.own.weights * (own > _VISIBLE)
    if host.scan.primary_modality != "FLAIR" or not weights.any():
        return 1.0
    # As the scan's own were seen: through its voxels, smoothed against noise, and with its noise.
    steps = host.anatomy.grid.inverse[:3, :3] @ host.scan.primary.grid.affine[:3, :3]
    sigma_mm = np.sqrt(NOISE_SIGMA_MM**2 + np.maximum((steps**2).sum(axis=1) - 1, 0) / 4)
    new = np.flatnonzero(flat(mask & ~host.own.mask))
    seen, before = flat(blurred(excess, sigma_mm))[new], flat(host.excess)[new]
    # Brighter islands are surer, so the weights are softened, or the faint would not be heard.
    wanted = np.average(own, weights=np.sqrt(weights))
    gains = np.geomspace(*_GAINS, 12)
    means = []
    for gain in gains:
        after = np.maximum(before, np.minimum(before, _NORMAL) + gain * seen)
        means.append(np.append(after[after > _VISIBLE], _VISIBLE).mean())
    gain = np.interp(wanted, np.maximum.accumulate(means), gains)
    return float(gain ** (weights.sum() / (weights.sum() + _TRUSTED_MM3)))
