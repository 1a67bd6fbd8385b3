"""Running commands, and reading what they made."""

import hashlib
import json
import os
import subprocess

from tests.outside import ROOT

VERSION = (ROOT / "version").read_text().strip()
LESIONS = ("--experiments", "lesions")
GATE, BASELINE = f"bidsgate:{VERSION}", f"bidsgate-baseline:{VERSION}"


def run(*words, **variables):
    done = subprocess.run(
        [str(word) for word in words],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, f"{done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def digests(folder, pattern):
    """By file name, wherever each lies."""
    found = [(p.name, hashlib.sha256(p.read_bytes()).hexdigest()) for p in folder.rglob(pattern)]
    return sorted(found)


def outcome(out):
    """The cases, the predictions and every score, which no way of running may change."""
    card = json.loads((out / "bidsgate-baseline_segcard.json").read_text())
    assert not card["failures"]
    assert card["evidence"]["injection"]["recovered"] > 0
    return {
        "cases": digests(out / "sourcedata/cases", "sub-*.*"),
        "injection": card["evidence"]["injection"],
        "scans": (out / "bidsgate-baseline_cases.tsv").read_text(),
        "lesions": (out / "bidsgate-baseline_lesions.tsv").read_text(),
    }


def plain(bids, out):
    run("bidsgate", bids, out, "participant", *LESIONS, "--cmd", BASELINE_COMMAND)
    run("bidsgate", bids, out, "group")


BASELINE_COMMAND = "bidsgate-baseline {bids_dir} {output_dir} participant"
