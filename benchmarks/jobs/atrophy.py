"""`inject-atrophy` and `score-atrophy` beside bidsgate 0.3.0, which writes no sham."""

import shutil
from functools import cache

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


def jobs(scratch):
    heads = DATA / "heads"
    yield injection("0.9 mm T1w", heads, "sub-myconnectome", with_peer=True)
    yield scoring(scratch, heads, "sub-mne")


def large_jobs(scratch):
    yield injection("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01", with_peer=False)
