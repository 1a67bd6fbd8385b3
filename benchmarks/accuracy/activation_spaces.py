"""Takes preprocessed runs to T1w and template space with ANTs, and names the results as fMRIPrep
does. It runs in the peers' `ants` environment.

python activation_spaces.py PREPROCESSED CASES TEMPLATE BRAIN_MASK OUT
"""

import shutil
import sys
from pathlib import Path

import ants
import numpy as np

SPACE = "MNI152NLin2009aSym"


def normalise(series, t1w, template, mask, out):
    subject, base = series.name.split("_")[0], series.name.partition("_desc-")[0]
    func, anat = out / subject / "func", out / subject / "anat"
    for folder in (func, anat):
        folder.mkdir(parents=True, exist_ok=True)
    bold = ants.image_read(str(series))
    mean = ants.get_average_of_timeseries(bold)
    brain = ants.image_read(str(t1w)) * ants.image_read(str(mask))
    brain = ants.resample_image(ants.crop_image(brain), (2, 2, 2), interp_type=0)
    # Each subject is registered on its own, from random samples, so case and twin differ a little.
    rigid = ants.registration(brain, mean, "Rigid")["fwdtransforms"][0]
    warp = ants.registration(template, brain, "SyN", write_composite_transform=True)
    to_t1w = func / f"{base}_from-boldref_to-T1w_mode-image_desc-coreg_xfm.txt"
    ants.write_transform(ants.read_transform(rigid), str(to_t1w))
    to_template = anat / f"{subject}_from-T1w_to-{SPACE}_mode-image_xfm.h5"
    shutil.copy(warp["fwdtransforms"], to_template)
    shutil.copy(warp["invtransforms"], anat / f"{subject}_from-{SPACE}_to-T1w_mode-image_xfm.h5")
    for space, fixed, chain in (("T1w", brain, [to_t1w]), (SPACE, template, [to_template, to_t1w])):
        grid = ants.resample_image(fixed, (3, 3, 3.3), interp_type=0)
        moved = ants.apply_transforms(grid, bold, list(map(str, chain)), "bSpline", imagetype=3)
        stem = func / f"{base}_space-{space}_desc-preproc_bold"
        ants.image_write(moved.new_image_like(np.maximum(moved.numpy(), 0)), f"{stem}.nii")
        shutil.copy(series.with_suffix(".json"), f"{stem}.json")


if __name__ == "__main__":
    preprocessed, cases, template, mask, out = map(Path, sys.argv[1:])
    template = ants.crop_image(ants.image_read(str(template)))
    template = ants.resample_image(
        ants.pad_image(template, pad_width=[12] * 3), (2, 2, 2), interp_type=0
    )
    for t1w in sorted(cases.glob("sub-*/anat/*_T1w.nii.gz")):
        (series,) = preprocessed.glob(f"{t1w.parts[-3]}/func/*_desc-preproc_bold.nii")
        normalise(series, t1w, template, mask, out)
