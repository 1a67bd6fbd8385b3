"""Both experiments on real scans: python -m benchmarks.accuracy.rescan_robustness RUN FOLDER

RUN is one of the names in `RUNS`. The cards stay in FOLDER.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DATA, peer
from bidsgate import api

BASELINE = "bidsgate-baseline --flair {flair} --t1 {t1} --out {out}"
# One process for all cases, so that the model is loaded once.
DEEPBET = """
import pathlib, sys, deepbet
cases, masks = sorted(pathlib.Path(sys.argv[1]).glob("*/anat/*_T1w.nii.gz")), sys.argv[2]
pathlib.Path(masks).mkdir(exist_ok=True)
outputs = [f"{masks}/{case.name.replace('_T1w', '')}" for case in cases]
deepbet.run_bet([str(case) for case in cases], mask_paths=outputs, no_gpu=True)
"""


def baseline(out, dataset, **options):
    api.participant(DATA / dataset, out, cmd=BASELINE, pipeline="baseline", **options)
    return api.group(DATA / dataset, out)


def deepbet(out):
    options = {"experiments": ("rescan", "robustness"), "robustness_truth": "consistency"}
    api.participant(DATA / "heads", out, participant_label="colin", severities=(1, 3, 5), **options)
    arguments = [peer("torch"), "-c", DEEPBET, out / "sourcedata/cases", out / "deepbet"]
    subprocess.run(arguments, check=True, capture_output=True)
    return api.group(DATA / "heads", out, pipeline="deepbet", pred=f"{out}/deepbet/{{base}}.nii.gz")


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
    "deepbet": deepbet,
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
