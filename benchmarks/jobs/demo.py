"""The demo, and one launch of the baseline."""

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset

BASELINE = BIDSGATE.with_name("bidsgate-baseline")


def _baseline(size, bids, subject):
    flair, t1 = (bids / f"{subject}/anat/{subject}_{name}.nii.gz" for name in ("FLAIR", "T1w"))
    ours = {
        "command": lambda out: [BASELINE, "--flair", flair, "--t1", t1, "--out", out / "m.nii.gz"],
        "BIDS App": lambda out: [
            BASELINE,
            bids,
            out,
            "participant",
            "--participant_label",
            subject,
        ],
    }
    return Job("baseline", size, ours, floor=floor([flair, t1]))


def jobs(scratch):
    yield Job("demo", "three 1 mm phantoms", {"command": lambda out: [BIDSGATE, "demo", out]})
    yield _baseline("one 1 mm scan", DATA / "ms-1mm", "sub-07")


def large_jobs(scratch):
    yield _baseline("one 0.5 mm phantom", large_dataset(scratch), "sub-01")
