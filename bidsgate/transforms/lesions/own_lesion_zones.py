"""The tissue that injected lesions keep off, because it may be a lesion of the scan's own.

A scan's faintest lesions cannot be told from noise. So there are several zones, from the most
cautious to the least, and placement uses the most cautious one that leaves it room.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bidsgate.imaging import Array
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.parallel import thread_map
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.contrasts import showing_in
from bidsgate.transforms.host.fields import flat
from bidsgate.transforms.lesions.voxel_indices import scattered


class _Zone(NamedTuple):
    """What is brighter than white matter on FLAIR (without one, darker on T1w) by a share.

    A lesion shows about half as strongly on a T1w, and a large one is not taken for white matter.
    So with a T1w alone the zone also holds what is darker by `t1w_share`, wherever the template
    expects white matter.
    """

    share: float
    has_wide_margin: bool
    """3 mm, instead of 1 mm."""
    t1w_share: float
    t1w_margin_mm: int


# By their bits in `PlacementMap.zones`.
_ZONES = {
    128: _Zone(share=0.11, has_wide_margin=True, t1w_share=0.06, t1w_margin_mm=2),
    256: _Zone(share=0.14, has_wide_margin=True, t1w_share=0.08, t1w_margin_mm=2),
    512: _Zone(share=0.11, has_wide_margin=False, t1w_share=0.08, t1w_margin_mm=1),
    1024: _Zone(share=0.135, has_wide_margin=False, t1w_share=0.11, t1w_margin_mm=1),
}
_TEMPLATE_WHITE = 0.8  # the template expects white matter where its chance is above this
_TOO_BRIGHT = 0.16  # the share beyond which tissue is never used
_USUAL_NOISE = 0.07  # the shares suit this much noise or less, and grow with more
_SURE_MARGIN_MM = 2  # around found lesions that are likelier than not; the others get 1 mm


def own_lesion_zones(host: Host) -> tuple[Array, dict[int, Array]]:
    """The mask of what is never used, and the mask of each zone by its bit."""
    own = host.own
    sure = dilate(own.chances > 0.5, _SURE_MARGIN_MM)
    excess = _excess_over_noise(host)
    brightness = excess * _amid_white_matter(host)

    def mask_of(zone: _Zone) -> Array:
        bright = brightness > zone.share
        if zone.has_wide_margin:
            return dilate(dilate(bright, 1) | sure, 2)
        return dilate(bright | sure, 1)

    masks = dict(zip(_ZONES, thread_map(mask_of, _ZONES.values()), strict=True))
    if host.scan.truth_channel != "FLAIR":
        expects_white = host.likely_white + host.likely_ventricles > _TEMPLATE_WHITE
        darkness = excess * expects_white
        for bit, zone in _ZONES.items():
            masks[bit] |= dilate(darkness > zone.t1w_share, zone.t1w_margin_mm)
    never = sure | dilate(own.mask | (brightness > _TOO_BRIGHT), 1)
    return never, masks


def _excess_over_noise(host: Host) -> Array:
    """The host's excess, scaled down where white matter is noisy or uneven."""
    anatomy = host.anatomy
    white = anatomy.white_matter.data & (host.relative > 0)
    # Noise is judged from the side that lesions do not reach.
    sign = showing_in(host.scan, host.scan.truth_channel).sign
    sample = sign * flat(host.smoothed)[scattered(white, 40_000)]
    noise = np.subtract(*np.percentile(sample, [50, 16])) if sample.size else 0.0
    brightness = host.excess / np.float32(max(noise / _USUAL_NOISE, 1))
    if anatomy.has_locations:
        # Healthy white matter is twice as uneven here: the pons is brighter than the cerebellum's.
        np.divide(brightness, 2, out=brightness, where=anatomy.infratentorial.data)
    return brightness


def _amid_white_matter(host: Host) -> Array:
    """Cortex looks like a faint lesion, so it must be left out. On a T1w, its edge must be too."""
    white = host.anatomy.white_matter.data & (host.relative > 0)
    if host.anatomy.has_locations:
        white |= host.ventricles
    edge_mm = 0 if host.scan.truth_channel == "FLAIR" else 2
    return erode(dilate(white, 2), 2 + edge_mm)
