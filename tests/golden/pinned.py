"""Each experiment's cases, plans and scores on a seeded phantom, as numbers that can be stored.

`python -m tests.golden.pinned EXPERIMENT...` pins them anew. It refuses cases that changed under
the same `generator_version`.
"""

import json
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from bidsgate.cli import main
from tests.activation.contract import CONTRACT, three_runs
from tests.contract.tools import run_tool
from tests.phantoms import LESION_MASK, write_dataset

FOLDER = Path(__file__).parent
FLAGS = {
    "limits": ["--limits-cases", "1", "--limits-lesions", "32"],
    "rescan": ["--k", "2", "--reposition", "--tool-kind", "lesions"],
    "robustness": ["--severities", "3", "--tool-kind", "lesions"],
    "longitudinal": ["--times", "0", "1"],
}


def fingerprint(path):
    """Sums under fixed random weights, which any moved lesion or other noise would change."""
    data = np.asanyarray(nib.load(path).dataobj).astype(float).ravel()
    weights = np.random.default_rng(0).choice([-1.0, 1.0], (3, data.size))
    return [*data.shape, *(np.abs(weights * data).mean(1)[:1]), *(weights * data).sum(1).tolist()]


def threshold_tool(cases, folder, level):
    for path in cases.glob("sub-*/**/*_FLAIR.nii.gz"):
        image = nib.load(path)
        data = np.asanyarray(image.dataobj)
        mask = data > level * np.median(data[data > data.mean()])
        name = path.name.replace("_FLAIR", "_mask")
        nib.Nifti1Image(mask.astype(np.uint8), image.affine).to_filename(folder / name)


def measure(name, folder):
    functional, bids, out = name == "activation", folder / "bids", folder / "out"
    three_runs(bids) if functional else write_dataset(bids, masks=True, lesions=4)
    flags = [
        "--experiments",
        name,
        "--participant-label=01",
        "--skip-bids-validator",
        *FLAGS.get(name, []),
    ]
    flags += ["--reference", str(bids / LESION_MASK)] * (name == "reference")
    assert main([str(bids), str(out), "participant", *flags]) == 0
    if functional:
        pred = run_tool(CONTRACT.perfect, out, folder / "pred")
    else:
        (pred := folder / "pred").mkdir()
        threshold_tool(out / "sourcedata/cases", pred, 0.5 if name == "atrophy" else 1.35)
    assert main([str(bids), str(out), "group", "--pred", str(pred), *flags]) == 0
    (record,) = (json.loads(path.read_text()) for path in out.glob("sub-*/*/*_cases.json"))
    images = sorted([*out.glob("sourcedata/**/*.nii.gz"), *out.glob("sub-*/**/*.nii.gz")])
    plans = [
        p for p in out.glob("sub-*/*/*.json") if not p.match("*_cases.*") and "gall" not in p.name
    ]
    return {
        "generator_version": record["generator_version"],
        "cases": {
            "images": {path.name: fingerprint(path) for path in images},
            "plans": {path.name: numbers(json.loads(path.read_text())) for path in sorted(plans)},
        },
        "evidence": json.loads((out / "tool_segcard.json").read_text())["evidence"],
    }


def numbers(content):
    """How many numbers a plan holds, and the sum of their logarithms, in which each one tells."""
    found = []
    json.loads(json.dumps(content), parse_float=found.append, parse_int=found.append)
    return [len(found), float(np.log1p(np.abs(np.array(found, float))).sum())]


def differences(now, then, where=""):
    """Where a stored value no longer holds. Keys may have been added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [d for k, v in then.items() for d in differences(now.get(k), v, f"{where}/{k}")]
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return [d for i, v in enumerate(then) for d in differences(now[i], v, f"{where}/{i}")]
    same = now == (pytest.approx(then, rel=1e-3, abs=1e-6) if isinstance(then, float) else then)
    return [] if same else [f"{where}: {str(now)[:80]}, not {str(then)[:80]}"]


if __name__ == "__main__":
    for each in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            now, path = measure(each, Path(scratch)), FOLDER / f"{each}.json"
        then = json.loads(path.read_text()) if path.exists() else {}
        same_version = now["generator_version"] == then.get("generator_version")
        if same_version and differences(now["cases"], then["cases"]):
            sys.exit(f"The cases of {each} have changed: raise its generator_version first.")
        path.write_text(json.dumps(now, separators=(",", ":")) + "\n")
