"""Making and scoring the cases of tumour and stroke tools."""

from functools import partial

from benchmarks.harness import DATA, Job, floor, group_job, participant_level
from benchmarks.jobs.rescan import nearly

CASES = {"experiments": "robustness", "budget": 12}


def making(size, dataset, subject, **options):
    images = sorted(dataset.glob(f"sub-{subject}/*/*.nii.gz"))
    runs = participant_level(dataset, participant_label=subject, **CASES, **options)
    return Job("robustness, twelve cases", size, runs, floor=floor(images, copies=12))


def jobs(scratch):
    glioma, protocol = DATA / "glioma", "brats2023-gli"
    yield making("2 mm trace and ADC", DATA / "stroke", "01")
    yield making("1 mm FLAIR and enhanced T1w", glioma, "01", protocol=protocol)
    yield group_job(
        "robustness, scoring",
        "1 mm tumour regions",
        glioma,
        scratch / "regions",
        partial(nearly, glioma / "derivatives/expert/sub-01/anat/sub-01_dseg.nii.gz", scratch),
        participant_label="01",
        protocol=protocol,
        **CASES,
    )
