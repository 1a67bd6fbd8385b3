"""Painting a plan's lesions into every image of a scan, each on its own grid.

The scan's own lesions are faded first, so that a tool which adapts to the whole image sees the
load that is stated, and not twice that. What is left of them lies in the unjudged zone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.axis_aligned import Sampler, lattice
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.results.injection import VirtualLook
from bidsgate.transforms.host import Canvas, Host, Painted
from bidsgate.transforms.host.contrasts import BULK_SIGMA_MM, showing_in
from bidsgate.transforms.host.fields import (
    NOISE_SIGMA_MM,
    blurred,
    flat,
    scatter,
    voxel_means,
    voxels_of,
)
from bidsgate.transforms.host.painting import distinct_grids

# How real lesions look, from the expert masks of two patients (Lesjak et al.).
_EDGE_SIGMA_MM = 0.5
_CONTRAST = (0.05, 0.3, 0.6), (0.44, 0.58, 0.5)  # on FLAIR by bulk, as a share of white matter
_HALO = 0.12  # of its contrast, beside a large lesion: white matter there is "dirty"
_TEXTURE = {8.0: 0.25, 2.0: 0.14}  # the SD of the contrast's logarithm, by the distance (mm)
_DARKEST = 0.75

_NORMAL = 0.1  # white matter varies by this much; beyond it, tissue is already like a lesion
_VISIBLE = 0.2
_TRUSTED_MM3 = 500  # own lesions of this volume count as much as the usual contrast
_GAINS = (*np.geomspace(0.5, 2.0, 14), 2.4, 3.0)


@dataclass(frozen=True, eq=False)
class Plan:
    """One virtual patient's lesions, and how they are painted."""

    mask: Array
    """On the host's 1 mm grid."""
    maps: list[str]
    """Where they came from, the main map first."""
    look: VirtualLook


@dataclass(frozen=True, eq=False)
class VirtualPatient(Painted):
    """A scan with a patient's lesions. Its labels number the 6-connected ones on each grid."""

    unjudged: dict[str, Image]
    """By channel, where the scan may have lesions of its own; never where `labels` is set."""


@dataclass(frozen=True, eq=False)
class _Profile:
    """Lesions of the usual contrast, at the voxels of the host's grid that they change."""

    indices: Array
    share: Array
    """Of the full contrast: 1 inside a lesion, and less at its edge and in its halo."""
    contrasts: dict[str, Array]
    """The full contrast, by channel."""


def match_look(host: Host, mask: Array, rng: np.random.Generator) -> VirtualLook:
    """A look for these lesions that is like that of the scan's own."""
    seed = int(rng.integers(2**63))
    profile = _profile(host, mask, seed)
    usual = {name: profile.share * each for name, each in profile.contrasts.items()}
    return VirtualLook(texture_seed=seed, gains=_gains(host, mask, profile.indices, usual))


def apply(host: Host, plan: Plan) -> VirtualPatient:
    """Voxels keep their values exactly, but for those near the lesions or in the unjudged zone."""
    scan = host.scan
    canvas = Canvas(scan, host.intensities)
    profile = _profile(host, plan.mask, plan.look.texture_seed)
    labels, unjudged = {}, {}
    for first, names in distinct_grids(scan).items():
        grid = scan.images[first].grid
        covered = voxel_means(Image(plan.mask, host.grid), grid) >= 0.5
        numbered = _numbered(Image(covered, grid))
        zone = host.unjudged[first] & ~covered
        for name in names:
            if name in host.own_changes:
                own = host.own_changes[name]
                canvas.add_field(name, _field(host, own.indices, -own.excess), host.unjudged[first])
            steps = _steps(host, name, canvas.scan.images[name], profile, plan.look.gains[name])
            canvas.add_field(name, _field(host, profile.indices, steps))
            labels[name] = scan.images[name].with_data(numbered)
            unjudged[name] = scan.images[name].with_data(zone)
    return VirtualPatient(canvas.scan, labels, unjudged)


def _profile(host: Host, mask: Array, texture_seed: int) -> _Profile:
    bulk, edge = blurred(mask, BULK_SIGMA_MM), blurred(mask, _EDGE_SIGMA_MM)
    indices = np.flatnonzero(flat(((bulk > 0.02) | (edge > 0.01)) & host.brain))
    voxels = voxels_of(mask.shape, indices).astype(np.float32)
    bulk, edge = flat(bulk)[indices], flat(edge)[indices]
    share = edge + (1 - edge) * _HALO * np.maximum(bulk - 0.02, 0) * flat(host.allowed)[indices]
    texture = _texture(mask.shape, voxels, np.random.default_rng(texture_seed))
    # Large lesions are more even inside than at their edges.
    on_flair = np.interp(bulk, *_CONTRAST) * texture ** (1 - bulk / 2)
    contrasts = {name: on_flair * showing_in(host.scan, name).at(bulk) for name in host.scan.images}
    return _Profile(indices, share, contrasts)


def _steps(host: Host, name: str, image: Image, profile: _Profile, gain: float) -> Array:
    """What the lesions add to one image, in its units, at the profile's voxels."""
    voxels = voxels_of(host.grid.shape, profile.indices).astype(np.float32)
    white, there = host.levels[name].measure(image, host.grid, voxels)
    full = np.maximum(gain * profile.contrasts[name], -_DARKEST)
    # What is already as a lesion is, as the ventricles' lining is, is not changed twice.
    room = np.clip(1 - (np.sign(full) * there - _NORMAL) / np.abs(full), 0, 1)
    return profile.share * full * room * white


def _field(host: Host, indices: Array, values: Array) -> Image:
    return Image(scatter(host.grid.shape, indices, values.astype(np.float32)), host.grid)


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
