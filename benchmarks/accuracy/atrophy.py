"""How exactly `inject-atrophy` meets the change asked for, measured without its Jacobian.

    python -m benchmarks.accuracy.atrophy [SUBJECT...]

The warp is read from the saved displacement, and applied and inverted here with SciPy.
"""

import json
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from skimage.measure import marching_cubes

from benchmarks.harness import DATA
from bidsgate import api
from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample_like
from bidsgate.storage.images import read_image

HEADS = DATA / "heads"
ASEG = HEADS / "derivatives/freesurfer/sub-mne/anat/sub-mne_dseg.nii.gz"
FACTORS = (0.998, 0.95, 0.9)
ASEG_FLUID = (4, 5, 14, 15, 24, 31, 43, 44, 63, 72)


class Injected:
    """One run's files."""

    def __init__(self, out, subject):
        self.stem = f"{out}/derivatives/bidsgate/{subject}/anat/{subject}_desc-"
        self.affine = nib.load(f"{self.stem}brain_mask.nii.gz").affine
        self.brain, self.target = (self.truth(f"{n}_mask") > 0 for n in ("brain", "target"))
        self.sham, self.after = (
            nib.load(f"{out}/{name}/anat/{name}_T1w.nii.gz").get_fdata(dtype=np.float32)
            for name in (f"{subject}xsham", subject)
        )
        change = json.loads(Path(f"{self.stem}atrophy_truth.json").read_text())["changes"]
        self.least_jacobian = change["atrophy"]["least_jacobian"]
        names = [f"displacement{axis}_truth" for axis in "XYZ"]
        self.field_mm = [self.truth(name) * change["atrophy"]["strength"] for name in names]
        self.to_nodes = np.linalg.inv(nib.load(f"{self.stem}{names[0]}.nii.gz").affine)

    def truth(self, ending):
        return np.asanyarray(nib.load(f"{self.stem}{ending}.nii.gz").dataobj)

    def displacement(self, voxels):
        """In voxels, at voxel positions (N×3)."""
        nodes = apply_affine(self.to_nodes @ self.affine, voxels).T
        steps_mm = [ndimage.map_coordinates(part, nodes, order=1) for part in self.field_mm]
        return np.linalg.solve(self.affine[:3, :3], steps_mm).T

    def faces_change(self, mask):
        """Of the volume within the mask's voxel faces, each cut in four and then displaced."""
        volume, middle = 0.0, np.argwhere(mask).mean(axis=0)
        for axis in range(3):
            jumps = np.diff(mask.astype(np.int8), axis=axis, prepend=np.int8(0), append=np.int8(0))
            along, u, v = np.roll(np.eye(3), -axis, axis=0) / 4
            corners = np.array([-u - v, u - v, u + v, v - u])
            centres = (np.argwhere(jumps) - 2 * along + corners[:, None]).reshape(-1, 3)
            a, b, c, d = (centres + k + self.displacement(centres + k) - middle for k in corners)
            cones = np.sum((a + b + c + d) * np.cross(c - a, d - b), axis=1) / 24
            volume -= cones @ np.tile(jumps[jumps != 0], 4)
        return volume / mask.sum() - 1

    def mesh_change(self, mask):
        """Of the volume within a marching-cubes surface whose vertices are displaced."""
        vertices, faces, *_ = marching_cubes(np.pad(mask, 1).astype(np.float32), 0.5)
        vertices = vertices.astype(float) - 1

        def volume(points):
            a, b, c = (points - vertices.mean(axis=0))[faces].swapaxes(0, 1)
            return np.sum(a * np.cross(b, c))

        return volume(vertices + self.displacement(vertices)) / volume(vertices) - 1

    def label_change(self, mask):
        """Of the sum of a linearly warped mask. Also how far that warp is from the image's."""
        voxels = np.argwhere(self.brain).astype(float)
        origins, unsettled = voxels.copy(), np.arange(len(voxels))
        for iteration in range(200):
            points = origins[unsettled]
            miss = points + self.displacement(points) - voxels[unsettled]
            origins[unsettled] -= miss * (1 if iteration < 2 else 0.6 if iteration < 12 else 0.15)
            if not (unsettled := unsettled[np.abs(miss).max(axis=1) > 1e-3]).size:
                break
        warped = ndimage.map_coordinates(mask.astype(np.float32), origins.T, order=1)
        expected = ndimage.map_coordinates(self.sham, origins[::20].T, order=1)
        agreement = np.corrcoef(expected, self.after[self.brain][::20])[0, 1]
        return (warped.sum(dtype=float) - mask[self.brain].sum()) / mask.sum(), agreement

    def sharpness_change(self):
        """Of the Laplacian's SD within the brain."""
        (box,) = ndimage.find_objects(self.brain.astype(np.uint8))
        before, after = (ndimage.laplace(i[box])[self.brain[box]] for i in (self.sham, self.after))
        return after.std() / before.std() - 1


def measure(subject, factor, ventricles, **options):
    with tempfile.TemporaryDirectory() as out:
        chosen = {"participant_label": subject, "skip_bids_validator": True}
        failures = api.inject_atrophy(HEADS, out, factor=factor, **chosen, **options).failures
        assert not failures, failures
        run = Injected(out, subject)
        labels, agreement = run.label_change(run.target)
        print(
            f"{subject:17}{options.get('label', 'brain'):>6} {100 * (1 - factor):4.1f} % loss: "
            f"marching cubes {run.mesh_change(run.target) / (factor - 1):.4f}, "
            f"labels {labels / (factor - 1):.4f} (r {agreement:.3f}), "
            f"sharpness {100 * run.sharpness_change():+.1f} %, "
            f"ventricles {100 * run.mesh_change(ventricles):+.1f} %, "
            f"changed outside {np.count_nonzero((run.sham != run.after) & ~run.brain)}, "
            f"least Jacobian {run.least_jacobian:.2f}",
            flush=True,
        )
        if options:  # marching cubes cuts corners, which tells on a small structure
            print(f"  on its voxels' faces: {run.faces_change(run.target) / (factor - 1):.4f}")
        elif subject == "sub-mne" and factor == 0.95:
            compare_with_aseg(run)


def compare_with_aseg(run):
    aseg, jacobian = np.asanyarray(nib.load(ASEG).dataobj), run.truth("atrophy_jacobian")
    matter = (aseg > 0) & ~np.isin(aseg, ASEG_FLUID)
    dice = 2 * np.sum(matter & run.target) / (matter.sum() + run.target.sum())
    parts = {"white matter": (2, 41), "cortex": (3, 42), "lateral ventricles": (4, 43)}
    changes = (
        f"{name} {100 * (jacobian[np.isin(aseg, labels)].mean(dtype=float) - 1):+.1f} %"
        for name, labels in parts.items()
    )
    print(f"  against the aseg: tissue Dice {dice:.3f}; {', '.join(changes)}")


def main(subjects):
    for subject in subjects or sorted(path.name for path in HEADS.glob("sub-*")):
        image = read_image(HEADS / subject / "anat" / f"{subject}_T1w.nii.gz")
        ventricles = resample_like(
            estimate_anatomy(Scan({"T1w": image})).ventricles, image.grid
        ).data
        if subject == "sub-mne":
            measure(subject, 0.95, ventricles, region=str(ASEG), label=17)
        for factor in FACTORS:
            measure(subject, factor, ventricles)


if __name__ == "__main__":
    main(sys.argv[1:])
