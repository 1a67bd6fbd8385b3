"""A series as the table that lesion trackers read."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bidsgate.results.cases import Case, CaseManifest, StoredFile
from bidsgate.storage.layout import Layout
from bidsgate.storage.tables import write_table
from bidsgate.storage.workspaces import copy_checked, in_view

MANIFEST = Path("derivatives/masks/manifest.tsv")
"""Within a view, where it leaves the dataset valid."""
MASKS = {"mask": "{visit}Lesions", "brainmask": "{visit}Brain"}
"""The `desc-` of a visit's masks, by column. They are binary: labels would give fates away."""
_IMAGES = {"t1": "T1w", "flair": "FLAIR"}
_COLUMNS = ("subject", "session", "time_years", *_IMAGES, *MASKS)


def write_manifest(view: Path, layout: Layout, record: CaseManifest, cases: Sequence[Case]) -> None:
    """In a launch's view, with copies of the masks that a tracker starts from."""

    def place(case: Case, column: str, file: StoredFile) -> Path:
        if column in _IMAGES:
            return view / in_view(case, file)
        copy = view / MANIFEST.with_name(f"{case.base}_{column}.nii.gz")
        copy_checked(layout.root / file.path, copy, file)
        return copy

    _write(view / MANIFEST, record, cases, place)


def write_manifest_in_place(path: Path, layout: Layout, record: CaseManifest) -> None:
    """One that names the files where they lie."""
    _write(path, record, record.cases, lambda _, __, file: layout.root / file.path)


def _write(
    path: Path,
    record: CaseManifest,
    cases: Sequence[Case],
    place: Callable[[Case, str, StoredFile], Path],
) -> None:
    rows = []
    for case in cases:
        visit = (case.session or "").removeprefix("ses-")
        files: dict[str, StoredFile | None] = {c: case.images.get(m) for c, m in _IMAGES.items()}
        for column, desc in MASKS.items():
            files[column] = record.truth.get(f"desc-{desc.format(visit=visit)}_mask.nii.gz")
        row: dict[str, Any] = dict(case)
        for column, file in files.items():
            row[column] = file and os.path.relpath(place(case, column, file), path.parent)
        rows.append(row)
    write_table(path, _COLUMNS, rows)
