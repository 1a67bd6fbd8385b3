"""Both experiments on real scans: python -m benchmarks.accuracy.rescan_robustness RUN FOLDER

RUN is one of the names in `RUNS`. The cards stay in FOLDER.
"""

import json
import shlex
import sys
from collections import defaultdict
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.harness import DATA, ROOT, peer
from bidsgate import api

BASELINE = "bidsgate-baseline --flair {flair} --t1 {t1} --out {out}"
DEEPBET = (
    "import sys, deepbet; deepbet.run_bet(sys.argv[1:2], mask_paths=sys.argv[2:], no_gpu=True)"
)
EXTRACT = shlex.join([str(peer("torch")), "-c", DEEPBET])
CLASSIFY = shlex.join(map(str, [peer("ants"), ROOT / "benchmarks/atropos_tool.py"]))
TOOLS = {
    "deepbet": f"{EXTRACT} {{t1}} {{out}}",
    "atropos": f"{EXTRACT} {{t1}} {{out}} && {CLASSIFY} {{t1}} {{out}} {{out}}",
}


def baseline(out, dataset, **options):
    api.participant(DATA / dataset, out, cmd=BASELINE, pipeline="baseline", **options)
    return api.group(DATA / dataset, out, participant_label=options.get("participant_label", ()))


def structures(out, pipeline, command, **options):
    """Three experiments, with each volume change checked against a count of the tool's outputs."""
    experiments, options["cmd"] = ("rescan", "robustness", "atrophy"), command
    api.participant(DATA / "heads", out, experiments=experiments, pipeline=pipeline, **options)
    labels = {"participant_label": options.get("participant_label", ())}
    cards = api.group(DATA / "heads", out, pipeline=pipeline, **labels)
    recount(out, pipeline)
    return cards


def recount(out, pipeline):
    def change_pct(scan, before, after, key):
        first, second = (
            voxels(out / f"derivatives/{pipeline}/{scan}x{c}") for c in (before, after)
        )
        return 100 * (second[int(key)] / first[int(key)] - 1)

    errors = defaultdict(list)
    details = json.loads((out / f"{pipeline}_segcard.json").read_text())["details"]["scores"]
    for result in details["rescan"]["results"]:
        for key, found in result["score"]["by_structure"].items():
            pairs = combinations([copy["condition"] for copy in result["score"]["per_copy"]], 2)
            counted = np.mean([change_pct(result["scan"], *pair, key) for pair in pairs])
            errors["rescan"].append(found["volume_change_pct"] - counted)
    for result in details["robustness"]["results"]:
        for case in result["score"]["cases"]:
            moved = case["corruption"] in ("affine", "elasticDeformation")
            for key, found in {} if moved else case["volume_change_pct_by_structure"].items():
                counted = change_pct(result["scan"], "uncorrupted", case["condition"], key)
                errors["robustness"].append(found - counted)
    for result in details["atrophy"]["results"]:
        (pair,) = result["score"]["pairs"]
        for found in pair["structures"] or [pair | {"label": 1}]:
            counted = change_pct(result["scan"], "sham", "atrophy", found["label"])
            errors["atrophy"].append(found["measured_change_pct"] - counted)
    for name, each in errors.items():
        print(f"{name}: {len(each)} changes, at most {np.abs(each).max():.1g} points from a count")


@cache
def voxels(folder):
    (path,) = folder.rglob("*.nii.gz")
    return np.bincount(np.asarray(nib.load(path).dataobj, np.uint8).ravel("K"), minlength=4)


RUNS = {
    "rescan": lambda out: baseline(out, "ms-1mm", experiments="rescan"),
    "rescan-clinical": lambda out: baseline(out, "ms-clinical", experiments="rescan"),
    "reposition": lambda out: baseline(out, "ms-1mm", experiments="rescan", reposition=True),
    "reference": lambda out: baseline(
        out,
        "ms-1mm",
        experiments="robustness",
        participant_label="19",
        reference=str(DATA / "ms-1mm/derivatives/expert"),
        discard_cases=True,
    ),
    "lesions": lambda out: baseline(
        out, "ms-clinical", experiments="robustness", participant_label="04", discard_cases=True
    ),
    **{name: partial(structures, pipeline=name, command=c, budget=10) for name, c in TOOLS.items()},
    **{
        f"{name}-whole": partial(structures, pipeline=name, command=c, participant_label="colin")
        for name, c in TOOLS.items()
    },
}


def show(figures, *, label=""):
    numbers = {name: value for name, value in figures.items() if isinstance(value, int | float)}
    print(label, *(f"{name}={value:.3g}" for name, value in numbers.items()))


if __name__ == "__main__":
    (card,) = RUNS[sys.argv[1]](Path(sys.argv[2]))
    print(len(card.failures), "failures")
    if total := card.evidence.get("rescan"):
        show(total, label="rescan")
    if total := card.evidence.get("robustness"):
        show(total["clean"], label="clean")
        show(total, label="robustness")
        for name, curve in total["by_corruption"].items():
            dice = (level["dice"] and round(level["dice"], 3) for level in curve["levels"])
            print(f"{name:22}", *dice, "breaks at", curve["breaks_at"])
