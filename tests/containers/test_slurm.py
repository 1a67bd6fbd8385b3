"""A job array gives what one process gives."""

import json
import re

import pytest

from tests.containers.engines import BASELINE_COMMAND, LESIONS, digests, outcome, plain, run
from tests.outside import ROOT
from tests.phantoms import write_dataset
from tests.runners.bench import wait_until

pytestmark = [pytest.mark.container, pytest.mark.slurm]


def submit(bids, out, *options, **variables):
    jobs = run(ROOT / "slurm/submit", bids, out, *options, **variables).split()
    wait_until(lambda: not run("squeue", "--noheader", f"--jobs={','.join(jobs)}"), 900, pause=1)
    return "".join(path.read_text() for path in sorted(out.glob("logs/*.log")))


def test_an_array_gives_the_results_of_one_process(dataset, gate_sif, tmp_path):
    bids, one, out = dataset("ms-clinical"), tmp_path / "one", tmp_path / "an array"
    plain(bids, one)
    counted = f"echo {{base}} >> '{out}/logs/calls.txt'; {BASELINE_COMMAND}"
    logs = submit(bids, out, *LESIONS, "--cmd", counted, GATE_SIF=gate_sif)
    assert "segcard.html" in logs, logs
    assert outcome(out) == outcome(one)
    predictions = digests(one / "derivatives", "*.nii.gz")
    assert digests(out / "derivatives", "*.nii.gz") == predictions
    calls = (out / "logs/calls.txt").read_text().split()
    assert len(calls) == len(set(calls)) == len(predictions)


def test_a_tool_in_its_own_image_and_a_refused_scan(gate_sif, baseline_sif, tmp_path):
    bids, out = write_dataset(tmp_path / "bids", ["01", "01x2", "03"]), tmp_path / "out"
    broken = bids / "sub-03/anat/sub-03_FLAIR.nii.gz"
    broken.write_bytes(broken.read_bytes()[:5000])
    logs = submit(bids, out, *LESIONS, GATE_SIF=gate_sif, TOOL_SIF=baseline_sif)
    assert re.findall(r"segmenting (\S+)", logs) == [
        f"sub-{label}x{condition}" for label in ("01", "01x2") for condition in ("clean", "lesions")
    ]
    card = json.loads((out / "bidsgate-baseline_segcard.json").read_text())
    assert card["evidence"]["injection"]["scans"] == 2
    assert [failure["subject"] for failure in card["failures"]] == ["sub-03"]
