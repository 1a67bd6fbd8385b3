"""Making the cases of `limits`, and realistic lesions, beside reading and writing their files."""

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    flags,
    floor,
    images_of,
    large_dataset,
    participant_level,
    python_api,
)


def jobs_on(size, dataset, subject):
    images = images_of(dataset, subject)
    ours = participant_level(dataset, experiments="limits", participant_label=subject)
    yield Job("limits, making cases", size, ours, floor=floor(images, copies=3))
    options = {"lesion_shape": "realistic", "participant_label": subject}
    ours = {
        "command": lambda out: [BIDSGATE, "inject-lesions", dataset, *flags(out=out, **options)],
        "BIDS App": participant_level(dataset, experiments="lesions", **options)["BIDS App"],
        "Python": lambda out: python_api("inject_lesions", dataset, out, **options),
    }
    yield Job("inject-lesions, realistic", size, ours, floor=floor(images, copies=1))


def jobs(scratch):
    return jobs_on("1 mm T1w, FLAIR and T2w", DATA / "ms-1mm", "sub-07")


def large_jobs(scratch):
    return jobs_on("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01")
