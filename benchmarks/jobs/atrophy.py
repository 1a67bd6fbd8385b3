"""`inject-atrophy` and `score-atrophy` beside bidsgate 0.3.0, which writes no sham."""

import subprocess

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset, peer, python_api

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
            "BIDS App": lambda out: [
                *(BIDSGATE, dataset, out, "participant", "--experiments", "atrophy"),
                *("--participant-label", subject),
            ],
        },
        {"bidsgate 0.3.0": inject(PEER, dataset, subject)} if with_peer else {},
        floor(sorted(dataset.glob(f"{subject}/anat/*.nii.gz")), copies=2),
        target=3,
    )


def scoring(scratch, dataset, subject):
    """bidsgate 0.3.0 scores tables only, which is start-up time, so label maps have a floor."""
    truth = scratch / "atrophy"
    subprocess.run(inject(BIDSGATE, dataset, subject)(truth), check=True, capture_output=True)
    aseg = dataset / f"derivatives/freesurfer/{subject}/anat/{subject}_dseg.nii.gz"
    for case in (subject, f"{subject}xsham"):
        (truth / f"{case}.nii.gz").symlink_to(aseg)

    def command(out):
        # Another name each time, since scores are kept.
        pred = ("--pred", truth / "{base}.nii.gz", "--pipeline", out.name)
        return [BIDSGATE, "score-atrophy", "--truth", truth, *pred, "--out", out]

    read = [aseg, aseg, *truth.glob("derivatives/*/*/anat/*_jacobian.nii.gz")]
    return Job("score-atrophy, label maps", "one 1 mm aseg", {"command": command}, {}, floor(read))


def jobs(scratch):
    heads = DATA / "heads"
    yield injection("0.9 mm T1w", heads, "sub-myconnectome", with_peer=True)
    yield scoring(scratch, heads, "sub-mne")
    yield injection("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01", with_peer=False)
