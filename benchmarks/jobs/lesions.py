"""Injecting lesions, and scoring them."""

import shutil
from functools import cache

import nibabel as nib
import numpy as np

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    afresh,
    flags,
    floor,
    group_level,
    images_of,
    large_dataset,
    participant_level,
    peer,
    python_api,
    time_process,
)

PEER = peer("bidsgate", "bidsgate")
_TRUTH, _THEIR_TRUTH = "desc-lesions_dseg.nii.gz", "lesionTruth_mask.nii.gz"


def injecting(bids, size, target, subject=None, with_peer=True):
    chosen = ["--subject", subject] if subject else []
    keyword = {"participant_label": subject} if subject else {}
    theirs = {"bidsgate 0.3.0": lambda out: [PEER, "inject-lesions", bids, "--out", out, *chosen]}
    return Job(
        "inject-lesions",
        size,
        {
            "command": lambda out: [BIDSGATE, "inject-lesions", bids, "--out", out, *chosen],
            "BIDS App": participant_level(bids, experiments="lesions", **keyword)["BIDS App"],
            "Python": lambda out: python_api("inject_lesions", bids, out, **keyword),
        },
        theirs if with_peer else {},
        floor(images_of(bids, subject or "sub-*"), copies=1),
        target,
    )


def predict(cases, truth_ending, folder):
    """A fair tool's masks: a quarter of the lesions missed, and twenty false ones."""
    folder.mkdir()
    for path in cases.rglob(f"*{truth_ending}"):
        truth = nib.load(path)
        labels = np.asanyarray(truth.dataobj)
        mask = (labels % 4 != 0).astype(np.uint8)
        for x, y, z in np.random.default_rng(0).uniform(0.3, 0.7, (20, 3)) * labels.shape:
            mask[int(x) : int(x) + 3, int(y) : int(y) + 3, int(z) : int(z) + 3] = 1
        nib.Nifti1Image(mask, truth.affine).to_filename(
            folder / f"{path.name.split('_')[0]}.nii.gz"
        )
    return folder / "{subject}.nii.gz"


def scoring(bids, size, target, scratch, with_peer=True):
    @cache
    def made(program, truth_ending):
        top = scratch / truth_ending.partition("_")[0]
        time_process([program, "inject-lesions", bids, "--out", top])
        return top, predict(top, truth_ending, top.with_name(f"{top.name}-pred"))

    def ours():
        return made(BIDSGATE, _TRUTH)

    def command(program, truth, pred, out):
        given = flags(truth=afresh(truth), pred=pred, pipeline="x", out=out)
        return [program, "score-lesions", *given]

    theirs = {"bidsgate 0.3.0": lambda out: command(PEER, *made(PEER, _THEIR_TRUTH), out)}
    return Job(
        "score-lesions",
        size,
        {
            "command": lambda out: command(BIDSGATE, *ours(), out),
            "BIDS App": group_level(bids, ours)["BIDS App"],
            "Python": lambda out: python_api("score_lesions", afresh(ours()[0]), ours()[1], out),
        },
        theirs if with_peer else {},
        lambda out: floor([*ours()[1].parent.iterdir(), *ours()[0].rglob(f"*{_TRUTH}")])(out),
        target,
    )


def ten_scans(bids):
    """The two patients of ms-1mm, five times each under other names, which give other lesions."""
    bids.mkdir()
    shutil.copy(DATA / "ms-1mm/dataset_description.json", bids)
    for number in range(10):
        source = ("sub-07", "sub-19")[number % 2]
        (anat := bids / f"sub-{number}/anat").mkdir(parents=True)
        for suffix in ("T1w", "FLAIR"):
            image = DATA / f"ms-1mm/{source}/anat/{source}_{suffix}.nii.gz"
            shutil.copy(image, anat / f"sub-{number}_{suffix}.nii.gz")
    return bids


def jobs(scratch):
    yield injecting(DATA / "heads", "four heads", 10)
    yield injecting(DATA / "heads", "the smallest head", 2, "sub-colin")
    yield scoring(ten_scans(scratch / "ten"), "ten 1 mm scans", 5, scratch / "score-ten")


def large_jobs(scratch):
    large = large_dataset(scratch)
    yield injecting(large, "0.5 mm pair", 2, with_peer=False)
    yield scoring(large, "0.5 mm pair", 2, scratch / "score-large", with_peer=False)
