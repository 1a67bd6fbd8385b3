"""Making a virtual patient from a source scan, and judging a mask against one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.imaging import Array, Image
from bidsgate.injection import library
from bidsgate.injection.refusals import check_host
from bidsgate.metrics import Region, label, score_protocol
from bidsgate.metrics.sweep import is_rim
from bidsgate.settings.virtual import LEAST_LOAD_ML, VirtualTruthSettings
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms import virtual
from bidsgate.transforms.host import Host
from bidsgate.transforms.virtual import Plan, VirtualPatient


def other_inputs(settings: VirtualTruthSettings, _: ScanFiles) -> Mapping[str, Path]:
    """For `Maker.other_inputs`."""
    return library.inputs(settings)


def load_mm3(host: Host, settings: VirtualTruthSettings) -> float:
    """The lesion volume that is asked of each virtual patient."""
    return 1000 * (settings.lesion_load or max(host.own.load_mm3 / 1000, LEAST_LOAD_ML))


def draw(source: Source, settings: VirtualTruthSettings, number: int) -> Plan:
    """The plan of a scan's first virtual patient, or of a later one."""
    host = source.host
    turn = int(source.rng("virtual").integers(2**16)) + number
    rng = source.rng("virtual", number)
    return virtual.draw(host, library.lesion_maps(source), load_mm3(host, settings), rng, turn)


def virtual_patient(source: Source, settings: VirtualTruthSettings) -> VirtualPatient:
    """A scan's first virtual patient, in memory."""
    check_host(source, settings)
    return virtual.apply(draw(source, settings, 1))


def judged(mask: Array, unjudged: Array) -> Array:
    """The marks that count."""
    return mask & ~unjudged


def lesions_judged(mask: Array, truth: Array, unjudged: Array) -> Array:
    """The marks that count as lesions, true or false.

    A mark on one of the scan's own lesions may stick out of the zone. What sticks out is false
    volume, but it is no lesion of its own, unless it is several times what lies within.
    """
    counted = judged(mask, unjudged)
    where = np.flatnonzero(mask.T)
    inside = unjudged.T.ravel()[where]
    if not inside.any():
        return counted
    whole, piece = (label(each, 1)[0].T.ravel()[where] for each in (mask, counted))
    true = np.bincount(piece, truth.T.ravel()[where])[piece] > 0
    rims = is_rim(np.bincount(piece)[piece], true, np.bincount(whole, inside)[whole])
    counted[np.unravel_index(where[rims], mask.shape, order="F")] = False
    return counted


def score_lesions(mask: Image, truth: Image, unjudged: Image) -> Region:
    """MSSEG's lesion-wise scores. All three are boolean, and on one grid."""
    counted = lesions_judged(mask.data, truth.data, unjudged.data)
    return score_protocol(counted, truth.data, truth.grid.spacing_mm, "msseg")["lesion"]
