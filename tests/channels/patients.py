"""Small datasets with a tumour or a stroke, whose labels are known."""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from tests.app.helpers import save
from tests.phantoms import phantom

TOOLS = f"{sys.executable} {Path(__file__).with_name('tools.py')}"
BRATS = ("anat/T1w", "anat/ce-gad_T1w", "anat/T2w", "anat/FLAIR")
ISLES = ("dwi/dwi", "dwi/adc")
EVERY_OTHER = (slice(None, None, 2),) * 3


@cache
def patient(enhancing=True):
    """The images by their names' ends, the labels and the affine, at 4 mm."""
    scan = phantom(modalities=("T1w", "FLAIR", "T2w", "PDw"), stripped=True).scan
    t1w, flair, t2w = (scan.images[n].crop(EVERY_OTHER) for n in ("T1w", "FLAIR", "T2w"))
    grid, brain = flair.grid, flair.data != 0
    places_mm = grid.to_world(np.stack(np.indices(grid.shape), axis=-1))
    centre_mm = places_mm[brain].mean(axis=0) + np.array([25, 0, 15])
    apart_mm = np.linalg.norm(places_mm - centre_mm, axis=-1)
    labels = np.select([apart_mm < 9, apart_mm < 16, apart_mm < 25], [1, 3 if enhancing else 1, 2])
    labels = (labels * brain).astype(np.uint8)

    def painted(image, *levels):
        usual = np.median(image.data[brain])
        painted = np.where(labels > 0, usual * np.array([0, *levels])[labels], image.data)
        return painted.astype(np.float32)

    t1c = painted(t1w, 0.4, 1.0, 2.2) * 1.1
    images = {
        "T1w": painted(t1w, 0.4, 0.9, 0.8),
        "ce-gad_T1w": t1c,
        "FLAIR": painted(flair, 2, 2, 2),
        "T2w": painted(t2w, 2, 2, 2),
        "adc": painted(t2w, 0.5, 0.5, 0.5) * 2e-6,
        "dwi": painted(flair, 3, 3, 3),
    }
    images |= {"ADC": images["adc"], "trace": images["dwi"]}
    images |= dict.fromkeys(("swi", "T2starw", "T1map"), images["T2w"])
    return images, labels, grid.affine


def write_patient(root, files, subject="sub-01", *, enhancing=True):
    """`files` are as anat/ce-gad_T1w. The labels go to derivatives/expert."""
    images, labels, affine = patient(enhancing)
    root.mkdir(exist_ok=True)
    description = {"Name": "Patients", "BIDSVersion": "1.10.0"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    for file in files:
        datatype, ending = file.split("/")
        save(root / subject / datatype / f"{subject}_{ending}.nii.gz", images[ending], affine)
    datatype = files[0].partition("/")[0]
    truth = labels if datatype == "anat" else labels > 0
    save(root / f"derivatives/expert/{subject}/{datatype}/{subject}_dseg.nii.gz", truth, affine)
    return root
