"""`longphantom` beside bidsgate 0.3.0, and the scoring of masks on its series."""

from functools import cache

import nibabel as nib
import numpy as np

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    afresh,
    floor,
    large_dataset,
    participant_level,
    peer,
    python_api,
    time_process,
)


def making(size, dataset, subject, lesions, brain, peers):
    images = [dataset / f"{subject}/anat/{subject}_{name}.nii.gz" for name in ("T1w", "FLAIR")]

    def command(program):
        return lambda out: [program, "longphantom", *images, lesions, brain, "--out", out]

    return Job(
        "longphantom, four visits",
        size,
        {
            "command": command(BIDSGATE),
            "Python": lambda out: python_api("longphantom", *images, lesions, brain, out=out),
            # On every image of the visit.
            "BIDS App": participant_level(
                dataset,
                experiments="longitudinal",
                participant_label=subject,
                lesion_mask=lesions,
                mask=brain,
            )["BIDS App"],
        },
        {"bidsgate 0.3.0": command(peer("bidsgate", "bidsgate"))} if peers else {},
        floor(images, copies=4),
        target=4,
    )


def scoring(made, series):
    """The series' own lesion masks, under the names that a segmenter would give them."""
    masks = series.with_name(f"{series.name}-masks")

    @cache
    def ready():
        time_process(made.ours["command"](series))
        masks.mkdir()
        for visit in range(4):
            own = series / f"sub-01/anat/sub-01_desc-v{visit}Lesions_mask.nii.gz"
            (masks / f"v{visit}.nii.gz").write_bytes(own.read_bytes())
        return series

    def command(out):
        return [BIDSGATE, "longphantom", "score", afresh(ready()), masks, "--out", out]

    def python(out):
        return python_api("score_longphantom", afresh(ready()), masks, out=out)

    def reading(out):
        return floor([*ready().glob("sub-01/anat/*_dseg.nii.gz"), *masks.iterdir()])(out)

    ours = {"command": command, "Python": python}
    return Job("longphantom score, four masks", made.size, ours, floor=reading)


def stripped_brain(subject, path):
    """The scans of ms-1mm are stripped, so the brain is what is not zero."""
    t1 = nib.load(DATA / f"ms-1mm/{subject}/anat/{subject}_T1w.nii.gz")
    nib.Nifti1Image((np.asarray(t1.dataobj) != 0).astype(np.uint8), t1.affine).to_filename(path)
    return path


def jobs(scratch):
    dataset = DATA / "ms-1mm"
    lesions = dataset / "derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"
    brain = stripped_brain("sub-19", scratch / "sub-19_brain.nii.gz")
    small = making("1 mm T1w and FLAIR", dataset, "sub-19", lesions, brain, peers=True)
    yield small
    yield scoring(small, scratch / "series")


def large_jobs(scratch):
    dataset = large_dataset(scratch)
    (lesions,) = dataset.glob("derivatives/*/sub-01/anat/*_label-L_mask.nii.gz")
    (brain,) = dataset.glob("derivatives/*/sub-01/anat/*_desc-brain_mask.nii.gz")
    yield making("0.5 mm T1w and FLAIR", dataset, "sub-01", lesions, brain, peers=False)
