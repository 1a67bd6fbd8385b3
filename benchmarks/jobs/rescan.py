"""`rescanphantom` beside bidsgate 0.3.0, with a copy of one mask as the tool; and scoring."""

from functools import partial

import numpy as np

from benchmarks.harness import (
    BIDSGATE,
    DATA,
    Job,
    floor,
    group_job,
    large_dataset,
    participant_level,
    peer,
    python_api,
)
from bidsgate.storage.images import read_values, write_values


def job(size, dataset, subject, mask, with_peer=True):
    images = [dataset / f"{subject}/anat/{subject}_{name}.nii.gz" for name in ("T1w", "FLAIR")]
    cmd = f"cp {mask} {{out}}"

    def command(program):
        return lambda out: [program, "rescanphantom", *images, "--cmd", cmd, "--out", out]

    return Job(
        "rescanphantom, three copies",
        size,
        {
            "command": command(BIDSGATE),
            "Python": lambda out: python_api("rescanphantom", *images, cmd=cmd, out=out),
            # The participant level alone, on every image of the visit.
            "BIDS App": participant_level(
                dataset, experiments="rescan", participant_label=subject, cmd=cmd
            )["BIDS App"],
        },
        {"bidsgate 0.3.0": command(peer("bidsgate", "bidsgate"))} if with_peer else {},
        floor(images, copies=3),
        target=5,
    )


def nearly(output, scratch, manifest, case):
    """An output, less a few voxels that differ from case to case."""
    labels = read_values(output)
    data = labels.data.copy()
    data.flat[np.flatnonzero(data)[: manifest["cases"].index(case)]] = 0
    write_values(path := scratch / "output.nii.gz", labels.with_data(data))
    return path


def scorings(scratch, experiment, **options):
    """The group level on one head, with nearly the same output for every case."""

    for what, tool, suffix in (
        ("brain masks", "deepbet", "mask"),
        ("label maps", "freesurfer", "dseg"),
    ):
        (output,) = DATA.glob(f"heads/derivatives/{tool}/sub-mne/anat/*_{suffix}.nii.gz")
        yield group_job(
            f"{experiment}, scoring",
            f"1 mm {what}",
            DATA / "heads",
            scratch / f"{experiment}-{tool}",
            partial(nearly, output, scratch),
            experiments=experiment,
            participant_label="mne",
            **options,
        )


def jobs(scratch):
    dataset = DATA / "ms-1mm"
    mask = dataset / "derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"
    yield job("1 mm T1w and FLAIR", dataset, "sub-19", mask)
    yield from scorings(scratch, "rescan")


def large_jobs(scratch):
    large = large_dataset(scratch)
    (mask,) = large.glob("derivatives/*/sub-01/anat/*_label-L_mask.nii.gz")
    yield job("0.5 mm T1w and FLAIR", large, "sub-01", mask, with_peer=False)
