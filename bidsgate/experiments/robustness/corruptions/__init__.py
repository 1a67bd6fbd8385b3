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
from bidsgate.transforms.signal import in_anatomical_order, magnitude_zero, stored_like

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
    spatial: bool = False
    """Whether one draw serves all images, and changes the truth too."""


CORRUPTIONS = {
    "ricianNoise": Corruption(intensity.draw_noise, intensity.add_noise),
    "contrastCompression": Corruption(intensity.draw_compression, intensity.adjust_contrast),
    "contrastExpansion": Corruption(intensity.draw_expansion, intensity.adjust_contrast),
    "smoothing": Corruption(intensity.draw_smoothing, intensity.smooth),
    "biasField": Corruption(intensity.draw_bias, intensity.add_bias),
    "affine": Corruption(spatial.draw_affine, spatial.move, spatial=True),
    "elasticDeformation": Corruption(spatial.draw_elastic, spatial.deform, spatial=True),
    "isoDownsample": Corruption(spatial.draw_isotropic, spatial.downsample, spatial=True),
    "anisoDownsample": Corruption(spatial.draw_anisotropic, spatial.downsample, spatial=True),
    "motion": Corruption(kspace.draw_motion, kspace.add_motion),
    "ghosting": Corruption(kspace.draw_ghosts, kspace.add_ghosts),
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
    return CorruptionPlan(corruption=corruption, severity=severity, images=images)


def apply(scan: Scan, plan: CorruptionPlan) -> Scan:
    """The corrupted scan as float32, on the same grids."""

    def corrupted(modality: str, image: Image) -> Image:
        parameters = plan.spatial or plan.images[modality]
        if not (zero := np.float32(magnitude_zero(modality, image))):
            return _apply(image, plan, parameters)
        above = _apply(image.with_data(image.data - zero), plan, parameters)
        return above.with_data(above.data + zero)

    return scan.map(corrupted)


def move_mask(mask: Image, plan: CorruptionPlan) -> Image:
    """A mask after a corruption: transformed like an image if it is spatial, and cut at 0.5."""
    if plan.spatial is None:
        return mask
    return mask.with_data(_apply(mask, plan, plan.spatial).data >= 0.5)


def move_labels(labels: Image, plan: CorruptionPlan) -> Image:
    """A label map after a corruption, by nearest neighbour."""
    if plan.spatial is None:
        return labels
    canonical = in_anatomical_order(labels, labels.data.dtype)
    moved = CORRUPTIONS[plan.corruption].apply(canonical, plan.spatial, "nearest")
    return stored_like(canonical.with_data(moved), labels)


def spared(scan: Scan, plan: CorruptionPlan) -> list[str]:
    """The images that a downsampling leaves as they are, since their voxels are that coarse."""
    if not isinstance(plan.spatial, Downsampling):
        return []
    return [
        modality
        for modality, image in scan.images.items()
        if not spatial.coarsened_axes(image.canonical().grid, plan.spatial)
    ]


def _apply(image: Image, plan: CorruptionPlan, parameters: Parameters) -> Image:
    canonical = in_anatomical_order(image)
    changed = CORRUPTIONS[plan.corruption].apply(canonical, parameters)
    return stored_like(canonical.with_data(changed), image)
