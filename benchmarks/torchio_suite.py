"""Run in the peers' environment, from the repository's root, with `-m`.

IMAGE PLANS.json          prints each corruption's seconds in memory, as JSON
IMAGE PLANS.json FOLDER   writes each corrupted image with nibabel
"""

import json
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
import torchio as tio

from benchmarks.torchio_peer import APPLY

source, plans, *folder = sys.argv[1:]
loaded = nib.load(source)
tensor = torch.from_numpy(np.ascontiguousarray(loaded.get_fdata(dtype=np.float32)))[None]
seconds = {}
for name, plan in json.loads(Path(plans).read_text()).items():
    times = []
    while not times or (not folder and len(times) < 3 and sum(times) < 2):
        image = tio.ScalarImage(tensor=tensor.clone(), affine=loaded.affine)
        start = time.perf_counter()
        result = APPLY[name[:-1]](image, plan)
        times.append(time.perf_counter() - start)
    seconds[name] = min(times)
    if folder:
        written = nib.Nifti1Image(np.asarray(result)[0], loaded.affine)
        written.to_filename(f"{folder[0]}/{name}.nii.gz")
print(json.dumps(seconds))
