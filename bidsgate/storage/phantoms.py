"""Phantoms as a raw BIDS dataset, with their truth as a derivative."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from bidsgate.errors import BidsgateError, CannotCreateError
from bidsgate.imaging.phantom import LABEL_NAMES, Phantom
from bidsgate.storage.datasets import DESCRIPTION, describe
from bidsgate.storage.files import TEMPORARY, writing
from bidsgate.storage.images import write_values
from bidsgate.storage.records import read_json, write_json
from bidsgate.storage.tables import write_table

DATASET_NAME = "Synthetic heads for bidsgate"
TRUTH = Path("derivatives/phantom")

_README = """\
Synthetic heads made by bidsgate from the ICBM152 2009a tissue priors (McConnell Brain Imaging
Centre, Montreal Neurological Institute). They show no person, and are for testing software.
"""


def require_room(folder: Path, root: Path, subjects: Collection[str]) -> None:
    """Refuse a folder unless it holds no file, or `root` in it has just these phantoms."""
    with writing(folder):
        if all(p.name.startswith(TEMPORARY) or _plain_folder(p) for p in folder.rglob("*")):
            return
        present = {path.name.removeprefix("sub-") for path in root.glob("sub-*")}
    with suppress(BidsgateError):
        if read_json(root / DESCRIPTION).get("Name") == DATASET_NAME and present <= set(subjects):
            return
    raise CannotCreateError(f"{folder} holds files that are not the demo's; give a new folder")


def _plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def describe_phantoms(root: Path, *, truth: bool) -> None:
    """Write the files at the root of the dataset, and of its truth."""
    describe(root, DATASET_NAME, "raw", _README)
    if truth:
        describe(root / TRUTH, f"{DATASET_NAME}: their truth", "derivative", _README)
        rows = [{"index": index, "name": name} for index, name in sorted(LABEL_NAMES.items())]
        write_table(root / TRUTH / "desc-aseg_dseg.tsv", ("index", "name"), rows)


def write_phantom(
    root: Path, phantom: Phantom, subject: str, session: str | None = None, *, truth: bool
) -> None:
    """Write one visit. The labels come without `sub-` and `ses-`."""
    entities = [f"sub-{subject}"]
    if session:
        entities.append(f"ses-{session}")
    stem = Path(*entities, "anat", "_".join(entities))
    for modality, image in phantom.scan.images.items():
        whole = image.with_data(image.data.astype(np.int16))
        write_values(root / f"{stem}_{modality}.nii.gz", whole)
        thick = image.grid.spacing_mm.max() > 1.01 * image.grid.spacing_mm.min()
        write_json(
            root / f"{stem}_{modality}.json",
            {"MagneticFieldStrength": 3, "MRAcquisitionType": "2D" if thick else "3D"},
        )
    if truth:
        for name, image in {
            "desc-brain_mask": phantom.brain,
            "label-WM_mask": phantom.white_matter,
            "label-L_mask": phantom.lesions,
            "desc-aseg_dseg": phantom.dseg,
        }.items():
            write_values(root / TRUTH / f"{stem}_{name}.nii.gz", image)
