"""Making a virtual patient, beside reading and writing its files."""

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset


def job(size, dataset, subject):
    command = (BIDSGATE, dataset)
    chosen = ("participant", "--experiments", "virtual", "--participant-label", subject)
    return Job(
        "virtual, making a case",
        size,
        {"BIDS App": lambda out: [*command, out, *chosen]},
        floor=floor(sorted(dataset.glob(f"{subject}/anat/*.nii.gz")), copies=1),
    )


def jobs(scratch):
    yield job("1 mm T1w, FLAIR and T2w", DATA / "ms-1mm", "sub-19")
    yield job("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01")
