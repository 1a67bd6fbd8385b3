"""Phantoms as a raw BIDS dataset, with their truth as a derivative."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bidsgate.imaging.phantom import LABEL_NAMES, Phantom
from bidsgate.storage.files import write_text
from bidsgate.storage.images import write_values
from bidsgate.storage.records import write_json
from bidsgate.storage.tables import write_table

DATASET_NAME = "bidsgate phantoms"
TRUTH = Path("derivatives/phantom")

_README = """\
Synthetic heads made by bidsgate from the ICBM152 2009a tissue priors (McConnell Brain Imaging
Centre, Montreal Neurological Institute). They show no person, and are for testing software.
"""


def describe_phantoms(root: Path, *, truth: bool) -> None:
    """Write the files at the root of the dataset, and of its truth."""
    description = {"Name": DATASET_NAME, "BIDSVersion": "1.10.0", "DatasetType": "raw"}
    write_json(root / "dataset_description.json", description)
    write_text(root / "README", _README)
    if truth:
        description |= {"Name": f"Truth of the {DATASET_NAME}", "DatasetType": "derivative"}
        write_json(
            root / TRUTH / "dataset_description.json",
            {**description, "GeneratedBy": [{"Name": "bidsgate"}]},
        )
        rows = [{"index": index, "name": name} for index, name in sorted(LABEL_NAMES.items())]
        write_table(root / TRUTH / "desc-aseg_dseg.tsv", ("index", "name"), rows)


def write_phantom(
    root: Path, phantom: Phantom, subject: str, session: str | None = None, *, truth: bool
) -> None:
    """Write one visit. The labels come without `sub-` and `ses-`."""
    entities = [f"sub-{subject}", *([f"ses-{session}"] if session else [])]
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
