"""`segcard` from saved results, and `compare`."""

import numpy as np

from benchmarks.harness import BIDSGATE, Job, peer, python_api
from bidsgate.storage.records import write_record
from tests.cards.made_up import lesion_scores


def _segcard(size, scores):
    return Job(
        "segcard",
        size,
        ours={
            "command": lambda out: [BIDSGATE, "segcard", "t", "--bidsgate", scores, "--out", out],
            "Python": lambda out: python_api("segcard", "t", bidsgate=scores, out=out),
        },
        peers={
            "bidsgate 0.3.0": lambda out: [
                *(peer("bidsgate", "bidsgate"), "segcard", "t"),
                *("--bidsgate", scores, "--out", out / "t"),
            ]
        },
    )


def _compare(size, files):
    return Job(
        "compare",
        size,
        ours={
            "command": lambda out: [BIDSGATE, "compare", *files, "--out", out],
            "Python": lambda out: python_api("compare", *files, out=out),
        },
    )


def jobs(scratch):
    rng = np.random.default_rng(0)
    for subjects in (10, 1000):
        files = [scratch / f"scores-{subjects}-{name}.json" for name in "ab"]
        for file in files:
            write_record(file, lesion_scores(rng.random((subjects, 12)) < 0.8, file.stem))
        yield _segcard(f"{subjects:,} subjects", files[0])
        yield _compare(f"{subjects:,} subjects", files)
