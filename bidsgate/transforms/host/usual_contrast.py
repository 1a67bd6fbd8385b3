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

_CORTEX_PERCENTILE = 95
# By how much that percentile of the cortex is brighter than white matter: the middle of sixteen
# FLAIRs from four scanners.
_USUAL_EXCESS = 0.35
_LEAST_STRETCH, _MOST_STRETCH = 0.65, 1.5
_LEAST_DEPTH_MM, _MOST_DEPTH_MM = 3, 16  # cortex is looked for this far below the brain's surface
_SAMPLE = (slice(None, None, 2),) * 3


def with_usual_contrast(host: Host) -> Array:
    """`Host.relative`, with all that is brighter than white matter stretched or squeezed."""
    values, depth_mm = host.smoothed[_SAMPLE], host.anatomy.depth_mm.data[_SAMPLE]
    cortex = (host.likely_white[_SAMPLE] < 0.3) & (values > host.fluid_level)
    cortex &= (depth_mm > _LEAST_DEPTH_MM) & (depth_mm < _MOST_DEPTH_MM)
    if host.anatomy.has_locations:
        cortex &= ~host.anatomy.infratentorial.data[_SAMPLE]
    if not cortex.any():
        return host.relative
    bright_cortex = float(np.percentile(values[cortex], _CORTEX_PERCENTILE))
    excess = max(bright_cortex - 1, 1e-3)
    stretch = round(float(np.clip(_USUAL_EXCESS / excess, _LEAST_STRETCH, _MOST_STRETCH)), 2)
    return host.relative + (stretch - 1) * np.maximum(host.relative - 1, 0)
