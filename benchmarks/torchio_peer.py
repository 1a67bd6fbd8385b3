"""Run in the peers' environment: IMAGE PLANS.json FOLDER applies each plan with TorchIO or MONAI.

The image is in RAS with 1 mm voxels. TorchIO takes deformations and motion in LPS.
"""

import json
import sys
from pathlib import Path

import monai.transforms
import nibabel as nib
import numpy as np
import torch
import torchio as tio
from scipy.spatial.transform import Rotation

LPS = np.array([-1, -1, 1])
AXES = {"left-right": 0, "posterior-anterior": 1, "inferior-superior": 2}


def through(transform, image):
    return transform(image).data


def rician(image, plan):
    noise = monai.transforms.RandRicianNoise(
        prob=1, std=plan["relative_sd"], relative=True, sample_std=False
    )
    return noise.set_random_state(0)(image.data.clone())


def contrast(image, plan):
    return monai.transforms.AdjustContrast(plan["gamma"])(image.data)


def smoothing(image, plan):
    return through(tio.Blur((plan["sigma_mm"],) * 3), image)


def bias(image, plan):
    return through(tio.BiasField(plan["coefficients"], 3), image)


def affine(image, plan):
    return through(tio.Affine(1, plan["angles_deg"], plan["shift_mm"]), image)


def elastic(image, plan):
    points = np.reshape(plan["control_points_mm"], (7, 7, 7, 3))[::-1, ::-1] * LPS
    return through(tio.ElasticDeformation(points, (1, 1, 1)), image)


def downsample(image, plan):
    """RandomAnisotropy rounds the coarse size down since ROOD-MRI's time, so name the grid."""
    factors = np.array([plan["spacing_mm"] if name in plan["directions"] else 1 for name in AXES])
    scaling = np.diag([*factors, 1.0])
    scaling[:3, 3] = (factors - 1) / 2 + 1e-4 * (factors > 1)  # ties round up
    shape = np.ceil(np.array(image.spatial_shape) / factors - 1e-6).astype(int).tolist()
    coarse = tio.Resample((shape, image.affine @ scaling), "nearest")(image)
    return through(tio.Resample((image.spatial_shape, image.affine), "linear"), coarse)


def motion(image, plan):
    """TorchIO's numbers say where a point takes its value from, turning about the origin."""
    pulls = np.linalg.inv([movement["matrix"] for movement in plan["movements"]])
    degrees = Rotation.from_matrix(pulls[:, :3, :3]).as_euler("ZXY", degrees=True)[:, [1, 2, 0]]
    transform = tio.Motion(degrees * LPS, pulls[:, :3, 3] * LPS, np.array(plan["times"]), "linear")
    return through(transform, image).clamp(min=0)


def ghosting(image, plan):
    transform = tio.Ghosting(plan["ghosts"], AXES[plan["direction"]], plan["intensity"], None)
    return through(transform, image).clamp(min=0)


APPLY = {
    "ricianNoise": rician,
    "contrastCompression": contrast,
    "contrastExpansion": contrast,
    "smoothing": smoothing,
    "biasField": bias,
    "affine": affine,
    "elasticDeformation": elastic,
    "isoDownsample": downsample,
    "anisoDownsample": downsample,
    "motion": motion,
    "ghosting": ghosting,
}

if __name__ == "__main__":
    source, plans, folder = sys.argv[1:]
    loaded = nib.load(source)
    tensor = torch.from_numpy(np.ascontiguousarray(loaded.get_fdata(dtype=np.float32)))[None]
    for name, plan in json.loads(Path(plans).read_text()).items():
        image = tio.ScalarImage(tensor=tensor.clone(), affine=loaded.affine)
        np.save(f"{folder}/{name}.npy", np.asarray(APPLY[name[:-1]](image, plan))[0])
