"""The scan that a series starts from, and the lesions in it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.errors import DataError
from bidsgate.experiments.longitudinal.bodies import Body, bodies_of
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.imaging.resample import resample_like
from bidsgate.input_bounds import MAX_LESIONS
from bidsgate.transforms import lesions
from bidsgate.transforms.host import Host

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy

_INJECTED_MM3 = (200.0, 80.0, 400.0, 120.0)
_MOST_OF_BRAIN = 0.4  # the heaviest lesion loads reach about a fifth


@dataclass(frozen=True)
class Baseline:
    host: Host
    scan: Scan
    """The host's, with any lesions that were injected."""
    bodies: list[Body]
    """On the image that carries the truth."""
    injected: bool
    place_in: Image | None
    """What confines new lesions."""

    @property
    def anatomy(self) -> Anatomy:
        return self.host.anatomy


def masked_baseline(host: Host, place_in: Image | None) -> Baseline:
    """The scan's own lesions, as the 18-connected components of its mask."""
    scan, anatomy, mask = host.scan, host.anatomy, host.lesion_mask
    assert mask is not None
    marked = resample_like(mask, scan.primary.grid).canonical()
    labels = np.zeros(marked.grid.shape, np.uint16, order="F")
    box = bounding_box(marked.data)
    if labels[box].size:
        pieces, count = label(marked.data[box], 18)
        if count > MAX_LESIONS:
            raise DataError(
                f"has {count} separate lesions, and at most {MAX_LESIONS} are accepted; "
                "remove the specks"
            )
        labels[box] = pieces
    bodies = bodies_of(marked.with_data(labels))
    volume_ml = sum(body.volume_mm3 for body in bodies) / 1000
    if volume_ml > _MOST_OF_BRAIN * anatomy.brain_volume_ml:
        raise DataError(f"marks {volume_ml:.0f} ml, which is no lesion mask; is it the brain's?")
    inside_ml = sum(anatomy.brain.at(b.points_mm).mean() * b.volume_mm3 for b in bodies) / 1000
    if inside_ml < np.count_nonzero(mask.data) * mask.grid.voxel_mm3 / 2000:
        raise DataError("lies mostly outside the brain; give a mask in the scan's own space")
    return Baseline(host, scan, bodies, False, place_in)


def injected_baseline(
    host: Host, count: int, rng: np.random.Generator, place_in: Image | None
) -> Baseline:
    """The scan with as many of `count` injected lesions as fit."""
    placement_map = lesions.build_placement_map(host, place_in)
    plan = lesions.draw(placement_map, lesions.standard(count, volumes_mm3=_INJECTED_MM3), rng)
    injected = lesions.apply(host.scan, plan)
    return Baseline(host, injected.scan, bodies_of(injected.label_map), True, place_in)
