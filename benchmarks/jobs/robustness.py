"""The corruption suite, and each corruption alone, beside TorchIO and MONAI."""

import json
import subprocess
from functools import cache

from benchmarks.harness import (
    DATA,
    ROOT,
    Job,
    Timing,
    floor,
    images_of,
    large_dataset,
    participant_level,
    peer,
    time_call,
)
from benchmarks.jobs.rescan import scorings
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.options import SEVERITIES
from bidsgate.imaging import Scan
from bidsgate.storage.images import read_image
from tests.robustness.agreement import write_plans

HEADS = DATA / "heads"
PEER = "TorchIO and MONAI"


def head(subject):
    return HEADS / f"sub-{subject}/anat/sub-{subject}_T1w.nii.gz"


def theirs(*arguments):
    python = ["env", f"PYTHONPATH={ROOT}", peer("torch"), "-W", "ignore"]
    return [*python, "-m", "benchmarks.torchio_suite", *arguments]


def ours(dataset, subject, severities):
    """With no truth to move, as the peer has none."""
    return participant_level(
        dataset,
        experiments="robustness",
        robustness_truth="consistency",
        participant_label=subject,
        severities=severities,
    )


def single_corruptions(scratch):
    path, plans_file = head("myconnectome"), scratch / "severity3.json"
    scan = Scan({"T1w": read_image(path)})
    plans = write_plans(scan, [3], plans_file)
    seconds = cache(lambda: json.loads(subprocess.check_output(theirs(path, plans_file))))
    for condition, plan in plans.items():
        yield Job(
            f"{plan.corruption}, severity 3, in memory",
            "192×256×256 head",
            {"Python": lambda out, plan=plan: time_call(lambda: corruptions.apply(scan, plan))},
            {PEER: lambda out, condition=condition: Timing(seconds()[condition])},
            target=1,
        )


def jobs(scratch):
    path, plans_file = head("colin"), scratch / "suite.json"
    write_plans(Scan({"T1w": read_image(path)}), SEVERITIES, plans_file)
    yield Job(
        "robustness, 55 cases written",
        "1 mm head",
        ours(HEADS, "colin", SEVERITIES),
        {PEER: lambda out: theirs(path, plans_file, out)},
        floor([path], copies=56),
        target=4,
    )
    searching = participant_level(
        HEADS,
        experiments="robustness",
        robustness_truth="consistency",
        participant_label="colin",
        budget=34,
        cmd=f": {{t1}}; cp {HEADS}/derivatives/deepbet/sub-colin/anat/*_mask.nii.gz {{out}}",
    )
    yield Job("robustness, 33 cases, 22 of them searched", "1 mm head", searching)
    yield from single_corruptions(scratch)
    yield from scorings(scratch, "robustness", robustness_truth="consistency", budget=12)


def large_jobs(scratch):
    large = large_dataset(scratch)
    yield Job(
        "robustness, 11 cases written",
        "0.5 mm T1w and FLAIR",
        {"BIDS App": ours(large, "01", [1])["BIDS App"]},
        floor=floor(images_of(large), copies=12),
    )
