"""The labelled patients, and what is trained for each cohort on the other cohorts alone."""

import os
import pickle
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from benchmarks.accuracy.virtual_tools import Flair, train
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import Anatomy, estimate_anatomy
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.storage.images import read_image, read_values
from tests.outside import DATA
from tools import train_lesion_network

COHORTS = ("ms-1mm", "ms-catania", "ms-tabriz")
# Training takes about half an hour of one core, so its results are kept. Empty this to train anew.
TRAINED = Path(os.environ.get("BIDSGATE_TRAINED", Path(tempfile.gettempdir()) / "bidsgate-trained"))


@dataclass
class Patient:
    cohort: str
    name: str
    scan: Scan
    anatomy: Anatomy
    expert: Image

    @cached_property
    def brain(self):
        """The mask that every tool is given, for the real scan and for virtual patients alike."""
        return resample_like(self.anatomy.brain, self.scan.primary.canonical().grid)

    def cropped(self, image):
        """An image on the FLAIR's grid, as the tools see it."""
        part = image.canonical().crop(bounding_box(self.brain.data, 3))
        return part.with_data(np.asfortranarray(part.data))

    def flair(self, scan):
        image = self.cropped(scan.primary)
        return Flair(np.float32(image.data), self.cropped(self.brain).data, image.grid.spacing_mm)


@cache
def patients(cohort):
    found = []
    for folder in sorted((DATA / cohort).glob("sub-*")):
        paths = {name: folder / f"anat/{folder.name}_{name}.nii.gz" for name in ("T1w", "FLAIR")}
        scan, _ = align(Scan({name: read_image(p) for name, p in paths.items() if p.exists()}))
        masks = DATA / cohort / "derivatives/expert" / folder.name
        mask = read_values(next(masks.glob("anat/*.nii.gz")))
        expert = mask.with_data(mask.data > 0)
        found.append(Patient(cohort, folder.name, scan, estimate_anatomy(scan), expert))
    return found


@cache
def tool_models(cohort):
    """The classifiers and U-Nets that are scored on this cohort."""
    path = TRAINED / f"models-{cohort}.pickle"
    if not path.exists():
        others = [each for name in COHORTS if name != cohort for each in patients(name)]
        flairs = [each.flair(each.scan) for each in others]
        models = train(flairs, [each.cropped(each.expert).data for each in others])
        TRAINED.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(models))
    return pickle.loads(path.read_bytes())


@cache
def lesion_network(cohort):
    """bidsgate's network, as it is when it has not seen this cohort."""
    path = TRAINED / f"network-{cohort}.npz"
    if not path.exists():
        TRAINED.mkdir(exist_ok=True)
        np.savez_compressed(path, **train_lesion_network.weights_without(DATA, cohort))
    return dict(np.load(path))
