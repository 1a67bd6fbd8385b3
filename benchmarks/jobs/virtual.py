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


def making(size, dataset, subject):
    ours = participant_level(dataset, experiments="virtual", participant_label=subject)
    return Job("virtual, making a case", size, ours, floor=floor(images_of(dataset, subject), 1))


def jobs(scratch):
    dataset, top = DATA / "ms-1mm", scratch / "virtual"
    yield making(SIZE, dataset, "sub-19")
    yield Job(
        "virtual and lesions (the default), making cases",
        SIZE,
        participant_level(dataset, participant_label="sub-19"),
        floor=floor(images_of(dataset, "sub-19"), copies=2),
    )
    own = dataset / "derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"

    def predict(top, manifest, case):
        """The scan's own lesions, and three in four of the added ones."""
        mask = read_values(own)
        if truth := manifest["truth"].get(f"desc-{case['condition']}_dseg.nii.gz"):
            added = read_values(top / truth["path"]).data % 4 != 0
            mask = mask.with_data((mask.data != 0) | added)
        write_values(path := scratch / "virtual-mask.nii.gz", mask)
        return path

    gate = scratch / "default"
    name = "virtual and lesions (the default), scoring"
    yield group_job(name, SIZE, dataset, gate, partial(predict, gate), participant_label="sub-19")

    options = {"experiments": "virtual", "participant_label": "sub-19"}
    yield group_job("virtual, scoring", SIZE, dataset, top, partial(predict, top), **options)

    def chances(top, manifest, case):
        """The same, blurred: a map with a halo of low values, as networks give."""
        mask = read_values(predict(top, manifest, case))
        blurred = ndimage.gaussian_filter(np.float32(mask.data), 1.5)
        write_values(path := scratch / "virtual-chances.nii.gz", mask.with_data(blurred))
        return path

    # The participant level passes --tune on to the group level.
    for name, tuning in (("scoring a map", {}), ("tuning", {"tune": True})):
        folder = scratch / name
        predict_map = partial(chances, folder)
        yield group_job(f"virtual, {name}", SIZE, dataset, folder, predict_map, **options, **tuning)


def large_jobs(scratch):
    yield making("0.5 mm T1w and FLAIR", large_dataset(scratch), "sub-01")
