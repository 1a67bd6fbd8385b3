"""Bringing a FLAIR to a usual contrast, so that one network serves every scanner.

A sequence that makes cortex brighter against white matter does the same to lesions, and raters set
their window by the whole brain.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bidsgate.imaging import Array

if TYPE_CHECKING:
    from bidsgate.transforms.host.survey import Host

_BRIGHT_CORTEX = 95  # a percentile of its voxels
_USUAL_EXCESS = 0.35  # of that over white matter: the middle of sixteen FLAIRs from four scanners
_STRETCHES = (0.65, 1.5)
_DEPTH_MM = (3, 16)
_SAMPLE = (slice(None, None, 2),) * 3


def with_usual_contrast(host: Host) -> Array:
    """`Host.relative`, with all that is brighter than white matter stretched or squeezed."""
    values, depth_mm = host.smoothed[_SAMPLE], host.anatomy.depth_mm.data[_SAMPLE]
    cortex = (host.likely_white[_SAMPLE] < 0.3) & (values > host.fluid_level)
    cortex &= (depth_mm > _DEPTH_MM[0]) & (depth_mm < _DEPTH_MM[1])
    if host.anatomy.has_locations:
        cortex &= ~host.anatomy.infratentorial.data[_SAMPLE]
    if not cortex.any():
        return host.relative
    excess = max(float(np.percentile(values[cortex], _BRIGHT_CORTEX)) - 1, 1e-3)
    stretch = round(float(np.clip(_USUAL_EXCESS / excess, *_STRETCHES)), 2)
    return host.relative + (stretch - 1) * np.maximum(host.relative - 1, 0)
