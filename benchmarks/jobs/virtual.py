"""Making and scoring a virtual patient, and the default gate, beside reading and writing."""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.harness import (
    DATA,
    Job,
    floor,
    group_job,
    images_of,
    large_dataset,
    participant_level,
)
from bidsgate.storage.images import read_values, write_values

SIZE = "1 mm T1w, FLAIR and T2w"
DEFAULT = "virtual and lesions (the default)"
# The participant level passes --tune on to the group level.
TUNING = {"experiments": "virtual", "tune": True}


def making(size, dataset, subject):
    ours = participant_level(dataset, experiments="virtual", participant_label=subject)
    return Job("virtual, making a case", size, ours, floor=floor(images_of(dataset, subject), 1))


def masks(own, top, manifest, case):
    """The scan's own lesions, and three in four of the added ones."""
    mask = read_values(own)
    if truth := manifest["truth"].get(f"desc-{case['condition']}_dseg.nii.gz"):
        added = read_values(top / truth["path"]).data % 4 != 0
        mask = mask.with_data((mask.data != 0) | added)
    write_values(path := top.with_name("virtual-mask.nii.gz"), mask)
    return path


def chances(own, top, manifest, case):
    """The same, blurred: a map with a halo of low values, as networks give."""
    mask = read_values(masks(own, top, manifest, case))
    blurred = ndimage.gaussian_filter(np.float32(mask.data), 1.5)
    write_values(path := top.with_name("virtual-chances.nii.gz"), mask.with_data(blurred))
    return path


def scoring(feature, size, dataset, subject, top, predict, **options):
    (own,) = dataset.glob(f"derivatives/*/{subject}/anat/*_label-L_mask.nii.gz")
    outputs = partial(predict, own, top)
    return group_job(feature, size, dataset, top, outputs, participant_label=subject, **options)


def jobs(scratch):
    dataset, subject = DATA / "ms-1mm", "sub-19"
    yield Job(
        f"{DEFAULT}, making cases",
        SIZE,
        participant_level(dataset, participant_label=subject),
        floor=floor(images_of(dataset, subject), copies=2),
    )
    scan = SIZE, dataset, subject
    yield scoring(f"{DEFAULT}, scoring", *scan, scratch / "default", masks)
    yield making(*scan)
    yield scoring("virtual, scoring", *scan, scratch / "virtual", masks, experiments="virtual")
    yield scoring("virtual, scoring a map", *scan, scratch / "map", chances, experiments="virtual")
    yield scoring("virtual, tuning", *scan, scratch / "tuning", chances, **TUNING)


def large_jobs(scratch):
    scan = "0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01"
    yield making(*scan)
    yield scoring("virtual, tuning", *scan, scratch / "tuning-large", chances, **TUNING)
