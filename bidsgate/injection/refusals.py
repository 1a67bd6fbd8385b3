"""Refusing the scans whose own disease would make a figure plausible and wrong."""

from __future__ import annotations

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.errors import DataError, NotCoveredError
from bidsgate.settings.lesions import HealthSettings
from bidsgate.transforms.host.large_lesions import find_large_lesion

_LOOKS_LIKE = {"mass": "a tumour or a large stroke", "cavity": "a cavity or an old stroke"}


def require_known_lesions(source: Source, settings: HealthSettings) -> None:
    """Refuse a scan whose own lesions are not given, and cannot be looked for."""
    paths = source.files.paths
    is_lone_t1w = "T1w" in paths and "FLAIR" not in paths
    if is_lone_t1w and "lesion_mask" not in source.inputs and not settings.healthy:
        raise NotCoveredError(
            f"{paths['T1w'].name}: has no FLAIR beside it, and a T1w hides most "
            "lesions, so that right marks on them would count as false; give --lesion-mask, or "
            "--healthy if the scans have none, or rely on --experiments lesions",
            "no FLAIR",
        )


def check_host(source: Source, settings: HealthSettings) -> None:
    """Raise a `DataError` unless the scan and its `--lesion-mask` suit a virtual patient."""
    require_known_lesions(source, settings)
    if "lesion_mask" in source.inputs:
        _check_lesion_mask(source)
    found = find_large_lesion(source.host)
    if found is not None:
        path = source.files.paths[source.scan.truth_channel]
        raise NotCoveredError(
            f"{path.name}: seems to have {_LOOKS_LIKE[found.kind]} on the {found.side} (about "
            f"{found.volume_ml:.0f} ml), and virtual patients stand only for white-matter lesions; "
            "test a tool for it with --experiments rescan robustness, or with --reference masks",
            found.kind,
        )


def _check_lesion_mask(source: Source) -> None:
    """A mask that is too large would excuse false marks, and a misplaced one blame true ones."""
    anatomy, mask = source.anatomy, source.host.lesion_mask
    if mask is None or not mask.data.any():
        return
    path = source.inputs["lesion_mask"]
    volume_ml = np.count_nonzero(mask.data) * mask.grid.voxel_mm3 / 1000
    if volume_ml > anatomy.brain_volume_ml / 4:
        raise DataError(
            f"{path}: marks {volume_ml:.0f} ml, over a quarter of the brain; give "
            "--lesion-mask a mask of the lesions alone"
        )
    if anatomy.brain.at(mask.grid.to_world(np.argwhere(mask.data))).mean() < 0.5:
        raise DataError(
            f"{path}: lies mostly outside the brain; give --lesion-mask this scan's own mask, "
            "in its own space"
        )
