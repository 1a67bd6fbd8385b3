"""`segcard` from saved results, also by groups, `compare` and `rank`."""

import shutil

import numpy as np

from benchmarks.harness import BIDSGATE, Job, flags, peer, python_api
from bidsgate.api.cards import publish
from bidsgate.storage.records import write_record
from tests.cards.made_up import lesion_scores
from tests.choosing.made_up import name_of, virtual_scores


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


def _by_site(size, card):
    """With the search for suspect scans, which every card of real scans' outputs has."""
    options = {"bidsgate": card, "by": "site"}
    return Job(
        "segcard --by, with suspect scans",
        size,
        ours={
            "command": lambda out: [BIDSGATE, "segcard", "t", *flags(**options, out=out)],
            "Python": lambda out: python_api("segcard", "t", **options, out=out),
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


def _rank(size, files):
    return Job(
        "rank",
        size,
        ours={
            "command": lambda out: [BIDSGATE, "rank", *files, "--out", out],
            "Python": lambda out: python_api("rank", *files, out=out),
        },
    )


def cards_to_rank(folder, tools, subjects):
    """Cards of the default experiments. Reading them is the work, so they are copies of one."""
    rng = np.random.default_rng(0)
    masks = rng.random((subjects, 16, 16, 16)) < 0.5
    virtual = virtual_scores("tool", rng.random(subjects), masks, lesions=50)
    injected = lesion_scores(np.ones((subjects, 12), bool))
    first = folder / "tool_segcard"
    sites = {name_of(number): f"site{number % 3}" for number in range(subjects)}
    publish(first, "tool", {"virtual": virtual, "lesions": injected}, groups={"site": sites})
    for number in range(tools):
        (folder / str(number)).mkdir()
        for path in folder.glob("tool_segcard*json*"):
            shutil.copy(path, folder / str(number))
    return sorted(folder.glob("*/tool_segcard.json"))


def jobs(scratch):
    rng = np.random.default_rng(0)
    for subjects in (10, 1000):
        files = [scratch / f"scores-{subjects}-{name}.json" for name in "ab"]
        for file in files:
            write_record(file, lesion_scores(rng.random((subjects, 12)) < 0.8, file.stem))
        yield _segcard(f"{subjects:,} subjects", files[0])
        yield _compare(f"{subjects:,} subjects", files)
    for tools, subjects in ((3, 10), (30, 300)):
        files = cards_to_rank(scratch / f"rank-{subjects}", tools, subjects)
        yield _rank(f"{tools} tools, {subjects} subjects", files)
        yield _by_site(f"{subjects} subjects", files[0])
