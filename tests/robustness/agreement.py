"""Our corruptions beside TorchIO's and MONAI's, with the same parameters."""

import json
import subprocess

import numpy as np

from bidsgate.experiments.robustness import corruptions
from bidsgate.imaging import Scan
from bidsgate.storage.images import write_image
from tests.outside import PEERS, ROOT

_EDGE = (slice(10, -10),) * 3  # beyond the last coarse voxel TorchIO has zeros, and we do not


def write_plans(scan, severities, path):
    """Plans by condition. The file holds their parameters, for the peer."""
    plans = {
        f"{name}{severity}": corruptions.draw(scan, np.random.default_rng(1), name, severity)
        for name in corruptions.CORRUPTIONS
        for severity in severities
    }
    parameters = {key: (p.spatial or p.images["T1w"]).model_dump() for key, p in plans.items()}
    path.write_text(json.dumps(parameters))
    return plans


def differences(image, severities, folder):
    """By condition, how far the peer's result is from ours, over the source's maximum.

    The largest difference of a voxel; for noise, that of any percentile of the change.
    """
    scan = Scan({"T1w": image})
    plans = write_plans(scan, severities, folder / "plans.json")
    write_image(folder / "source.nii.gz", image)
    script = ROOT / "benchmarks/torchio_peer.py"
    arguments = (script, folder / "source.nii.gz", folder / "plans.json", folder)
    subprocess.run([PEERS / "torch/bin/python", "-W", "ignore", *arguments], check=True)

    found = {}
    for condition, plan in plans.items():
        ours = corruptions.apply(scan, plan).primary.data
        theirs = np.load(folder / f"{condition}.npy")
        if plan.corruption == "ricianNoise":
            ours, theirs = (np.percentile(x - image.data, range(1, 100)) for x in (ours, theirs))
        elif plan.corruption.endswith("Downsample"):
            ours, theirs = ours[_EDGE], theirs[_EDGE]
        elif plan.corruption == "elasticDeformation":  # a hair decides what is outside the image
            ours, theirs = (x[(ours > 0) & (theirs > 0)] for x in (ours, theirs))
        elif plan.corruption == "biasField":  # the field spans many orders of magnitude
            ours, theirs = (image.data * x / np.maximum(ours, 1e-30) for x in (ours, theirs))
        found[condition] = float(np.abs(ours - theirs).max() / image.data.max())
    return found
