"""Painting a plan's lesions into every image of a scan, each on its own grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.results.injection import VirtualLook
from bidsgate.transforms.host import Canvas, Painted
from bidsgate.transforms.host.contrasts import showing_in
from bidsgate.transforms.host.painting import distinct_grids
from bidsgate.transforms.virtual.profile import Lesions

_DARKEST = -0.75  # no lesion is darker than fluid on a T1w


@dataclass(frozen=True, eq=False)
class Plan:
    """One virtual patient's lesions in their host, and how they are painted."""

    lesions: Lesions
    maps: list[str]
    """Where their shapes came from, that of the largest first."""
    look: VirtualLook


@dataclass(frozen=True, eq=False)
class VirtualPatient(Painted):
    """A scan with a patient's lesions. Its labels number the 6-connected ones on each grid."""

    unjudged: dict[str, Image]
    """By channel, where the scan may have lesions of its own; never where `labels` is set."""


def apply(plan: Plan) -> VirtualPatient:
    """Voxels keep their values exactly, but for those near the lesions or in the unjudged zone."""
    host, fading, look = plan.lesions.host, plan.lesions.fading, plan.look
    scan = host.scan
    canvas = Canvas(scan, host.intensities)
    labels, unjudged = {}, {}
    for first, names in distinct_grids(scan).items():
        profile = plan.lesions.profile_on(first)
        on_flair = profile.added_for(look)
        truth = np.zeros(scan.images[first].grid.shape, bool, order="F")
        truth[tuple(profile.voxels.indices[profile.truth].T)] = True
        numbered = _numbered(scan.images[first].with_data(truth))
        zone = host.unjudged[first] & ~truth
        for name in names:
            canvas.add(name, fading.voxels[name].indices, fading.steps[name])
            contrasts = on_flair * look.gains[name] * showing_in(scan, name).at(profile.bulk)
            white = host.levels[name].at(profile.voxels.on_host)
            canvas.add(name, profile.voxels.indices, np.maximum(contrasts, _DARKEST) * white)
            labels[name] = scan.images[name].with_data(numbered)
            unjudged[name] = scan.images[name].with_data(zone)
    return VirtualPatient(canvas.scan, labels, unjudged)


def _numbered(mask: Image) -> Array:
    """Along anatomical axes, so that the order of storage decides nothing."""
    labels = mask.with_data(np.zeros(mask.grid.shape, np.int16, order="F"))
    box = bounding_box(mask.canonical().data)
    # Transposed, to number them in the order in which the metrics do.
    labels.canonical().data[box] = label(mask.canonical().data[box].T, 6)[0].T
    return labels.data
