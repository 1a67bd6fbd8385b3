"""Eleven corruptions at five severities, after ROOD-MRI (Boone et al. 2022).

A corruption is a record of parameters, a function that draws them and a function that applies them,
side by side in one file, and an entry in `CORRUPTIONS`. Lengths are millimetres and directions are
anatomical.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from bidsgate.experiments.robustness.corruptions import intensity, kspace, spatial
from bidsgate.experiments.robustness.corruptions.intensity import Bias, Noise, PowerLaw, Smoothing
from bidsgate.experiments.robustness.corruptions.kspace import Ghosting, Motion
from bidsgate.experiments.robustness.corruptions.spatial import Downsampling, Elastic
from bidsgate.imaging import Array, Grid, Image, Scan
from bidsgate.results.acquisition import Rigid
from bidsgate.results.base import Record
from bidsgate.transforms.signal import in_anatomical_order, stored_like, zero_of

Parameters = (
    Noise | PowerLaw | Smoothing | Bias | Rigid | Elastic | Downsampling | Ghosting | Motion
)


class CorruptionPlan(Record):
    """Everything needed to apply a corruption again."""

    corruption: str
    severity: int
    images: dict[str, Parameters] = {}
    """By modality, where each image has a draw of its own."""
    spatial: Parameters | None = None
    """What changes all images and the truth together."""

    @property
    def moves(self) -> bool:
        """Whether the anatomy moves; downsampling only samples it more coarsely."""
        return isinstance(self.spatial, Rigid | Elastic)


@dataclass(frozen=True)
class Corruption:
    draw: Callable[[int, Grid, Generator], Parameters]
    """(severity, a grid in anatomical order, generator)"""
    apply: Callable[..., Array]
    """(an image in anatomical order, what `draw` gave); if spatial, also an interpolation."""
    apply_to_map: Callable[..., Array] | None
    """The same for a quantitative map; `None` if it cancels when the map is computed."""
    spatial: bool = False
    """Whether one draw serves all images, and changes the truth too."""


def _spatial(
    draw: Callable[[int, Grid, Generator], Parameters], apply: Callable[..., Array]
) -> Corruption:
    return Corruption(draw, apply, apply, spatial=True)


CORRUPTIONS = {
    "ricianNoise": Corruption(
        intensity.draw_noise, intensity.add_noise, intensity.add_noise_to_map
    ),
    "contrastCompression": Corruption(intensity.draw_compression, intensity.adjust_contrast, None),
    "contrastExpansion": Corruption(intensity.draw_expansion, intensity.adjust_contrast, None),
    "smoothing": Corruption(intensity.draw_smoothing, intensity.smooth, intensity.smooth),
    "biasField": Corruption(intensity.draw_bias, intensity.add_bias, None),
    "affine": _spatial(spatial.draw_affine, spatial.move),
    "elasticDeformation": _spatial(spatial.draw_elastic, spatial.deform),
    "isoDownsample": _spatial(spatial.draw_isotropic, spatial.downsample),
    "anisoDownsample": _spatial(spatial.draw_anisotropic, spatial.downsample),
    "motion": Corruption(kspace.draw_motion, kspace.add_motion, kspace.add_motion_to_map),
    "ghosting": Corruption(kspace.draw_ghosts, kspace.add_ghosts, kspace.add_ghosts_to_map),
}


def draw(scan: Scan, rng: Generator, corruption: str, severity: int) -> CorruptionPlan:
    """Draw a corruption. Generators in one state give one pattern, scaled by the severity."""
    kind = CORRUPTIONS[corruption]
    if kind.spatial:
        shared = kind.draw(severity, scan.primary.canonical().grid, rng)
        return CorruptionPlan(corruption=corruption, severity=severity, spatial=shared)
    images = {
        modality: kind.draw(severity, scan.images[modality].canonical().grid, own)
        for modality, own in zip(sorted(scan.images), rng.spawn(len(scan.images)), strict=True)
    }
    if "ADC" in images and isinstance(images.get("trace"), Motion | Ghosting):
        images["ADC"] = images["trace"]  # both come from one acquisition
    return CorruptionPlan(corruption=corruption, severity=severity, images=images)


def apply(scan: Scan, plan: CorruptionPlan) -> Scan:
    """The corrupted scan as float32, on the same grids."""

    kind = CORRUPTIONS[plan.corruption]

    def corrupted(name: str, image: Image) -> Image:
        parameters = plan.spatial or plan.images[name]
        change = kind.apply_to_map if scan.channel(name).quantitative else kind.apply
        if change is None:
            return image
        zero = np.float32(zero_of(scan, name))
        if not zero:
            return _apply(image, change, parameters)
        above = _apply(image.with_data(image.data - zero), change, parameters)
        return above.with_data(above.data + zero)

    return scan.map(corrupted)


def move_mask(mask: Image, plan: CorruptionPlan) -> Image:
    """A mask after a corruption: transformed like an image if it is spatial, and cut at 0.5."""
    if plan.spatial is None:
        return mask
    moved = _apply(mask, CORRUPTIONS[plan.corruption].apply, plan.spatial)
    return mask.with_data(moved.data >= 0.5)


def move_labels(labels: Image, plan: CorruptionPlan) -> Image:
    """A label map after a corruption, by nearest neighbour."""
    if plan.spatial is None:
        return labels
    canonical = in_anatomical_order(labels, labels.data.dtype)
    moved = CORRUPTIONS[plan.corruption].apply(canonical, plan.spatial, "nearest")
    return stored_like(canonical.with_data(moved), labels)


def spared(scan: Scan, plan: CorruptionPlan) -> dict[str, str]:
    """The images that a corruption leaves as they are, and why."""
    reasons = {}
    for name, image in scan.images.items():
        if isinstance(plan.spatial, Downsampling):
            if not spatial.coarsened_axes(image.canonical().grid, plan.spatial):
                reasons[name] = "its voxels are that coarse"
        elif scan.channel(name).quantitative and not CORRUPTIONS[plan.corruption].apply_to_map:
            reasons[name] = "a quantitative map has no bias field and no contrast curve"
    return reasons


def _apply(image: Image, change: Callable[..., Array], parameters: Parameters) -> Image:
    canonical = in_anatomical_order(image)
    return stored_like(canonical.with_data(change(canonical, parameters)), image)
