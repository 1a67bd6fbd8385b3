"""A small baseline with lesions of known shape, and a written series as a user reads it."""

import csv
import json
from functools import cache

import nibabel as nib
import numpy as np

from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.transforms import lesions
from bidsgate.transforms.host import Host
from tests.phantoms import phantom

TIMES = (0, 1, 2)
COUNTS = {"enlarging": 2, "shrinking": 2, "resolving": 2, "new": 3}


@cache
def head():
    """A stripped 2 mm phantom with twelve lesions, its anatomy and their mask."""
    made = phantom(stripped=True)
    anatomy = estimate_anatomy(made.scan, mask=made.brain)
    placement_map = lesions.build_placement_map(Host(made.scan, anatomy))
    plan = lesions.draw(
        placement_map,
        lesions.standard(12, volumes_mm3=(150.0, 250.0, 400.0)),
        np.random.default_rng(1),
    )
    injected = lesions.apply(made.scan, plan)
    return injected.scan, anatomy, injected.label_map.with_data(injected.label_map.data > 0)


def write_baseline(folder, change=lambda image: image):
    """The four files that `longphantom` takes."""
    scan, anatomy, mask = head()
    images = {**scan.images, "lesions": mask, "brain": anatomy.brain}
    for name, image in images.items():
        change(nib.Nifti1Image(image.data.astype(np.float32), image.grid.affine)).to_filename(
            folder / f"{name}.nii"
        )
    return [folder / f"{name}.nii" for name in ("T1w", "FLAIR", "lesions", "brain")]


def read_tsv(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def write_tsv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        writer = csv.DictWriter(file, list({k: 0 for r in rows for k in r}), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return path


class Series:
    def __init__(self, out):
        self.out = out
        self.manifest = read_tsv(out / "manifest.tsv")
        self.rows = read_tsv(out / "truth.tsv")
        self.truth = json.loads((out / "sub-01/anat/sub-01_desc-series_truth.json").read_text())
        self.lesions = self.truth["lesions"]
        self.affine = nib.load(out / self.manifest[0]["flair"]).affine

    def designed(self, design):
        return [lesion for lesion in self.lesions if lesion["design"] == design]

    def image(self, visit, column="flair"):
        return np.asarray(nib.load(self.out / self.manifest[visit][column]).dataobj)

    def labels(self, visit):
        path = self.out / f"sub-01/anat/sub-01_desc-v{visit}_dseg.nii.gz"
        return np.asarray(nib.load(path).dataobj)

    def voxel(self, lesion, visit):
        position = np.linalg.inv(self.affine) @ [*lesion["centres_mm"][visit], 1]
        return tuple(np.rint(position[:3]).astype(int))

    def movement(self, visit):
        return np.array(self.truth["visits"][visit]["rescan"]["movement"]["matrix"])

    def write_masks(self, folder, make):
        """One image for each visit, from `make(labels, visit)`."""
        folder.mkdir(parents=True, exist_ok=True)
        for visit in range(len(self.manifest)):
            data = make(self.labels(visit), visit).astype(np.uint8)
            nib.Nifti1Image(data, self.affine).to_filename(folder / f"seg_v{visit}.nii")
        return folder

    def calls(self):
        """A perfect tracker's table for the last visit, which knows positions but no numbers."""
        words = {"resolving": "resolved", "disturbed": "stable"}
        rows = []
        for lesion in self.lesions:
            x, y, z = lesion["centres_mm"][-1 if lesion["design"] == "new" else 0]
            rows.append(
                {"call": words.get(lesion["design"], lesion["design"]), "x_mm": x, "y_mm": y}
                | {"z_mm": z, "volume_before_mm3": lesion["volumes_mm3"][0]}
                | {"volume_after_mm3": lesion["volumes_mm3"][-1]}
            )
        return rows
