"""Making the cases of `limits`, and realistic lesions, beside reading and writing their files."""

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset, python_api


def jobs_on(size, dataset, subject):
    images = sorted(dataset.glob(f"{subject}/anat/*.nii.gz"))
    chosen = {"participant_label": subject}
    yield Job(
        "limits, making cases",
        size,
        {
            "BIDS App": lambda out: [
                *(BIDSGATE, dataset, out, "participant"),
                *("--experiments", "limits", "--participant-label", subject),
            ],
            "Python": lambda out: python_api(
                "participant", dataset, out, experiments="limits", **chosen
            ),
        },
        floor=floor(images, copies=3),
    )
    yield Job(
        "inject-lesions, realistic",
        size,
        {
            "command": lambda out: [
                *(BIDSGATE, "inject-lesions", dataset, "--out", out),
                *("--lesion-shape", "realistic", "--subject", subject),
            ],
        },
        floor=floor(images, copies=1),
    )


def jobs(scratch):
    yield from jobs_on("1 mm T1w, FLAIR and T2w", DATA / "ms-1mm", "sub-07")
    yield from jobs_on("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01")
