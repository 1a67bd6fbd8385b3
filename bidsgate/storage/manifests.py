"""A series as the table that lesion trackers read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsgate.errors import DataError
from bidsgate.results.cases import Case, Preparation
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_values, write_values
from bidsgate.storage.layout import Layout
from bidsgate.storage.tables import write_table
from bidsgate.storage.workspaces import in_view

MANIFEST = Path("derivatives/masks/manifest.tsv")
"""Within a view, where it leaves the dataset valid."""
_COLUMNS = ("subject", "session", "time_years", "t1", "flair", "mask", "brainmask")
_MASKS = {"mask": "desc-{visit}_dseg.nii.gz", "brainmask": "desc-{visit}_mask.nii.gz"}


def write_manifest(view: Path, layout: Layout, record: Preparation, cases: Sequence[Case]) -> None:
    """A tracker starts from each visit's masks. They are binary: labels would give fates away."""
    rows = []
    for case in cases:
        row: dict[str, Any] = dict(case)
        for column, modality in (("t1", "T1w"), ("flair", "FLAIR")):
            if modality in case.images:
                row[column] = f"../../{in_view(case, case.images[modality])}"
        for column, ending in _MASKS.items():
            visit = (case.session or "").removeprefix("ses-")
            if file := record.truth.get(ending.format(visit=visit)):
                if sha256(path := layout.root / file.path) != file.sha256:
                    raise DataError(f"{path}: has changed since it was written; make it again")
                labels, row[column] = read_values(path), f"{case.base}_{column}.nii.gz"
                write_values(
                    view / MANIFEST.with_name(row[column]), labels.with_data(labels.data > 0)
                )
        rows.append(row)
    write_table(view / MANIFEST, _COLUMNS, rows)
