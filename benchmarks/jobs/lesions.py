"""Injecting lesions, and scoring them."""

import shutil

import nibabel as nib
import numpy as np

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    floor,
    large_dataset,
    peer,
    python_api,
    time_process,
)

PEER = peer("bidsgate", "bidsgate")


def images(bids):
    return sorted(bids.glob("sub-*/**/*.nii.gz"))


def injecting(bids, size, target, subject=None, with_peer=True):
    chosen = ["--subject", subject] if subject else []
    keyword = {"participant_label": subject} if subject else {}
    theirs = {"bidsgate 0.3.0": lambda out: [PEER, "inject-lesions", bids, "--out", out, *chosen]}
    return Job(
        "inject-lesions",
        size,
        {
            "command": lambda out: [BIDSGATE, "inject-lesions", bids, "--out", out, *chosen],
            "BIDS App": lambda out: [BIDSGATE, bids, out, "participant", *chosen],
            "Python": lambda out: python_api("inject_lesions", bids, out, **keyword),
        },
        theirs if with_peer else {},
        floor([path for path in images(bids) if (subject or "") in path.name], copies=1),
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
    scratch.mkdir()
    time_process([BIDSGATE, "inject-lesions", bids, "--out", ours := scratch / "ours"])
    pred = predict(ours, "desc-lesions_dseg.nii.gz", scratch / "our-pred")
    peers = {}
    if with_peer:
        time_process([PEER, "inject-lesions", bids, "--out", theirs := scratch / "theirs"])
        their_pred = predict(theirs, "lesionTruth_mask.nii.gz", scratch / "their-pred")
        options = ["--truth", theirs, "--pred", their_pred, "--pipeline", "x", "--out"]
        peers["bidsgate 0.3.0"] = lambda out: [PEER, "score-lesions", *options, out]

    def afresh(command):
        shutil.rmtree(ours / "derivatives/bidsgate/.bidsgate/scores", ignore_errors=True)
        return command

    return Job(
        "score-lesions",
        size,
        {
            "command": lambda out: afresh(
                [BIDSGATE, "score-lesions", "--truth", ours, "--pred", pred, "--out", out]
            ),
            "BIDS App": lambda out: afresh([BIDSGATE, bids, ours, "group", "--pred", pred]),
            "Python": lambda out: afresh(python_api("score_lesions", ours, pred, out)),
        },
        peers,
        floor([*pred.parent.iterdir(), *ours.rglob("*desc-lesions_dseg.nii.gz")]),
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
    large = large_dataset(scratch)
    yield injecting(large, "0.5 mm pair", 2, with_peer=False)
    yield scoring(large, "0.5 mm pair", 2, scratch / "score-large", with_peer=False)
