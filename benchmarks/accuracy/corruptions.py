"""Each corruption against TorchIO or MONAI on a real 1 mm head, and a sheet of all 55 to look at.

python -m benchmarks.accuracy.corruptions [SHEET.png]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image

from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.options import SEVERITIES
from bidsgate.imaging import Scan
from bidsgate.storage.images import read_image
from tests.outside import DATA
from tests.robustness.agreement import differences


def sheet(image):
    """A sagittal slice for each corruption (columns) and severity (rows, clean first)."""
    scan, columns = Scan({"T1w": image}), []
    for name in corruptions.CORRUPTIONS:
        plans = (corruptions.draw(scan, np.random.default_rng(4), name, s) for s in SEVERITIES)
        tiles = []
        for each in (scan, *(corruptions.apply(scan, plan) for plan in plans)):
            tile = each.primary.canonical().data[image.grid.shape[0] // 2 - 20].T[::-1]
            tiles.append(np.clip(255 * tile / np.percentile(tile, 99.5), 0, 255))
        columns.append(np.vstack(tiles))
    return PIL.Image.fromarray(np.hstack(columns).astype(np.uint8))


if __name__ == "__main__":
    head = read_image(DATA / "heads/sub-colin/anat/sub-colin_T1w.nii.gz")
    if sys.argv[1:]:
        sheet(head).save(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        found = differences(head, SEVERITIES, Path(folder))
    print("Largest difference over the image's maximum, at severities 1 to 5")
    for name in corruptions.CORRUPTIONS:
        print(f"{name:22}", *(f"{found[f'{name}{severity}']:8.1e}" for severity in SEVERITIES))
