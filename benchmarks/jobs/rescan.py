"""`rescanphantom` beside bidsgate 0.3.0, with a copy of one mask as the tool; and scoring."""

import shutil

from benchmarks.harness import BIDSGATE, DATA, Job, floor, large_dataset, peer, python_api
from bidsgate import api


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


def scoring(scratch, experiment, subject, output, **options):
    """The group level on one head, with the same output for every case."""
    heads, out = DATA / "heads", scratch / f"{experiment}-{output.name.split('.')[0]}"
    made = api.participant(heads, out, experiments=experiment, participant_label=subject, **options)
    (cases,) = (record.cases for record in made.records)
    (out / "outputs").mkdir()
    for case in cases:
        shutil.copyfile(output, out / f"outputs/{case.base}.nii.gz")

    def command(name):
        # Another name each time, since scores are kept.
        pred = ("--pred", out / "outputs/{base}.nii.gz", "--pipeline", name.name)
        return [BIDSGATE, heads, out, "group", "--participant-label", subject, *pred]

    what = "label maps" if "dseg" in output.name else "brain masks"
    size = f"{len(cases)} {what} at 1 mm"
    return Job(
        f"{experiment} scoring", size, {"BIDS App": command}, {}, floor([output] * len(cases))
    )


def scorings(scratch, experiment, **options):
    for ending in ("deepbet/sub-mne/anat/*_mask.nii.gz", "freesurfer/sub-mne/anat/*_dseg.nii.gz"):
        (output,) = DATA.glob(f"heads/derivatives/{ending}")
        yield scoring(scratch, experiment, "mne", output, **options)


def jobs(scratch):
    yield from scorings(scratch, "rescan")
    dataset = DATA / "ms-1mm"
    mask = dataset / "derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"
    yield job("1 mm T1w and FLAIR", dataset, "sub-19", mask)
    large = large_dataset(scratch)
    (mask,) = large.glob("derivatives/*/sub-01/anat/*_label-L_mask.nii.gz")
    yield job("0.5 mm T1w and FLAIR", large, "sub-01", mask, with_peer=False)
