"""Making the cases of a run, beside fmrisim with as many blobs, and of a run of 1,200 volumes."""

import json
import sys

import nibabel as nib
import numpy as np

from benchmarks.harness import DATA, Job, group_job, participant_level, peer
from bidsgate.experiments.activation.demo import make_run
from bidsgate.storage.images import write_gzip

_FLOOR = """
import sys, nibabel as nib
image = nib.load(sys.argv[1])
nib.Nifti1Image(image.dataobj.get_unscaled(), None, image.header).to_filename(sys.argv[2])
"""
_FMRISIM = """
import sys, nibabel as nib, numpy as np
from brainiak.utils import fmrisim
image = nib.load(sys.argv[1])
data, tr = image.get_fdata(dtype="float32"), float(image.header["pixdim"][4])
shape, seconds = np.array(data.shape[:3]), int(data.shape[3] * tr) + 1
places = np.random.default_rng(0).integers(shape // 4, 3 * shape // 4, (36, 3))
blobs = fmrisim.generate_signal(shape, places, [4] * 36, ["sphere"] * 36, [0.01] * 36)
task = fmrisim.generate_stimfunction(list(range(10, seconds - 30, 32)), [16], seconds)
course = fmrisim.convolve_hrf(task, tr)[: data.shape[3]]
data *= 1 + fmrisim.apply_signal(course, blobs)
nib.Nifti1Image(data, None, image.header).to_filename(sys.argv[2])
"""


def job(size, dataset, label, with_peer=True):
    (bold,) = dataset.glob(f"sub-{label}/func/*_bold.nii.gz")

    def script(python, code):
        return lambda out: [python, "-c", code, bold, out / "bold.nii.gz"]

    return Job(
        "activation, a case and its twin",
        size,
        participant_level(
            dataset, experiments="activation", participant_label=label, skip_bids_validator=True
        ),
        {"fmrisim 0.12": script(peer("brainiak"), _FMRISIM)} if with_peer else {},
        script(sys.executable, _FLOOR),
    )


def long_run(root):
    """Forty generated volumes at 2 mm, thirty times over."""
    series, grid = make_run(1, 40, 2.0, 0.5)
    header = nib.Nifti1Image(series, grid.affine).header
    header.set_data_shape((*grid.shape, 1200))
    header.set_xyzt_units("mm", "sec")
    header["pixdim"][4], header["vox_offset"] = 0.72, 352
    stem = root / "sub-01/func/sub-01_task-rest_bold"
    volumes = (series[..., index % 40].tobytes("F") for index in range(1200))
    write_gzip(
        stem.with_suffix(".nii.gz"),
        (b for part in ([header.binaryblock + bytes(4)], volumes) for b in part),
    )
    times = (np.arange(grid.shape[2]) % 9 * 0.08).tolist()
    metadata = {"TaskName": "rest", "RepetitionTime": 0.72, "SliceTiming": times}
    stem.with_suffix(".json").write_text(json.dumps(metadata))
    (root / "dataset_description.json").write_text('{"Name": "Long", "BIDSVersion": "1.10.0"}')
    return f"2 mm, 1,200 volumes, {grid.size * 1200 * 2 / 2**20:.0f} MB"


def jobs(scratch):
    yield job("3 mm, 156 volumes", DATA / "bold", "forrest")
    yield job("3 mm, 155 volumes", DATA / "bold", "opennft")
    top = scratch / "activation"
    yield group_job(
        "activation, scoring",
        "3 mm, 156 volumes, the cases as outputs",
        DATA / "bold",
        top,
        lambda _, case: top / case["images"]["bold"]["path"],
        experiments="activation",
        participant_label="forrest",
    )


def large_jobs(scratch):
    yield job(long_run(scratch / "long"), scratch / "long", "01", with_peer=False)
