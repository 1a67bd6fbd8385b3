"""`rescanphantom` beside bidsgate 0.3.0, with a copy of one mask as the tool."""

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset, peer, python_api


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
            "BIDS App": lambda out: [
                *(BIDSGATE, dataset, out, "participant", "--experiments", "rescan"),
                *("--participant-label", subject, "--cmd", cmd),
            ],
        },
        {"bidsgate 0.3.0": command(peer("bidsgate", "bidsgate"))} if with_peer else {},
        floor(images, copies=3),
        target=5,
    )


def jobs(scratch):
    dataset = DATA / "ms-1mm"
    mask = dataset / "derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"
    yield job("1 mm T1w and FLAIR", dataset, "sub-19", mask)
    large = large_dataset(scratch)
    (mask,) = large.glob("derivatives/*/sub-01/anat/*_label-L_mask.nii.gz")
    yield job("0.5 mm T1w and FLAIR", large, "sub-01", mask, with_peer=False)
