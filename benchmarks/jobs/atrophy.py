"""`inject-atrophy` and `score-atrophy` beside bidsgate 0.3.0, which writes no sham."""

import shutil
from functools import cache

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    afresh,
    floor,
    images_of,
    large_dataset,
    participant_level,
    peer,
    python_api,
    time_process,
)

PEER = peer("bidsgate", "bidsgate")
_GRIDS = {0.88: (188, 256, 190), 1.2: (138, 188, 140)}
_ABOVE_MIDDLE = 22  # voxels, from the middle of the head's image to that of its brain


def inject(program, dataset, subject):
    return lambda out: [program, "inject-atrophy", dataset, "--out", out, "--subject", subject]


def injection(size, dataset, subject, *, with_peer):
    return Job(
        "inject-atrophy, one factor",
        size,
        {
            "command": inject(BIDSGATE, dataset, subject),
            "Python": lambda out: python_api(
                "inject_atrophy", dataset, out, participant_label=subject
            ),
            "BIDS App": participant_level(
                dataset, experiments="atrophy", participant_label=subject
            )["BIDS App"],
        },
        {"bidsgate 0.3.0": inject(PEER, dataset, subject)} if with_peer else {},
        floor(images_of(dataset, subject), copies=2),
        target=3,
    )


def scoring(scratch, dataset, subject):
    """bidsgate 0.3.0 scores tables only, which is start-up time, so label maps have a floor."""
    truth = scratch / "atrophy"
    pred = truth / "{base}.nii.gz"
    aseg = dataset / f"derivatives/freesurfer/{subject}/anat/{subject}_dseg.nii.gz"

    @cache
    def made():
        time_process(inject(BIDSGATE, dataset, subject)(truth))
        for case in (subject, f"{subject}xsham"):
            shutil.copyfile(aseg, truth / f"{case}.nii.gz")
        return truth

    def command(out):
        return [BIDSGATE, "score-atrophy", "--truth", afresh(made()), "--pred", pred, "--out", out]

    def reading(out):
        return floor([aseg, aseg, *made().glob("derivatives/*/*/anat/*_jacobian.nii.gz")])(out)

    ours = {
        "command": command,
        "Python": lambda out: python_api("score_atrophy", afresh(made()), pred=pred, out=out),
    }
    return Job("score-atrophy, label maps", "one 1 mm aseg", ours, {}, reading)


def resampled_head(scratch, spacing_mm, shape):
    """A dataset of one real head on another grid, as small as still holds its brain."""
    dataset = scratch / f"head-{spacing_mm}"
    head = nib.load(DATA / "heads/sub-myconnectome/anat/sub-myconnectome_T1w.nii.gz")
    steps = spacing_mm / np.array(head.header.get_zooms())
    first = (head.shape - steps * shape) / 2 + (0, 0, _ABOVE_MIDDLE)
    data = ndimage.affine_transform(head.get_fdata(dtype="f4"), steps, first, shape, order=1)
    affine = head.affine @ nib.affines.from_matvec(np.diag(steps), first)
    (dataset / "sub-01/anat").mkdir(parents=True, exist_ok=True)
    shutil.copy(DATA / "heads/dataset_description.json", dataset)
    image = nib.Nifti1Image(data.round().astype(np.int16), affine)
    image.to_filename(dataset / "sub-01/anat/sub-01_T1w.nii.gz")
    return dataset


def jobs(scratch):
    heads = DATA / "heads"
    yield injection("0.9 mm T1w", heads, "sub-myconnectome", with_peer=True)
    yield injection("the smallest head", heads, "sub-colin", with_peer=True)
    yield injection("a child, with little fluid", DATA / "child", "sub-child", with_peer=True)
    for spacing_mm, shape in _GRIDS.items():
        dataset = resampled_head(scratch, spacing_mm, shape)
        yield injection(f"{spacing_mm} mm T1w, cropped", dataset, "sub-01", with_peer=True)
    yield scoring(scratch, heads, "sub-mne")


def large_jobs(scratch):
    yield injection("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01", with_peer=False)
