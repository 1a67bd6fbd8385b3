"""Running bidsgate as users do, and tools whose answer is known."""

import hashlib
import json
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsgate.cli import main

QUICK = "--skip-bids-validator"
ONLY = "--experiments=lesions"


def run(*arguments):
    return main([str(each) for each in arguments])


def read(path):
    return json.loads(Path(path).read_text())


def voxels(path):
    return np.asanyarray(nib.load(path).dataobj)


def save(path, data, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = data.astype(np.uint8) if data.dtype == bool else data
    nib.Nifti1Image(data, affine).to_filename(path)
    return path


def tree(folder):
    """The hash of every file, less bidsgate's own bookkeeping and the list of pages."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
        if ".bidsgate" not in path.parts and path.name != "bidsgate_index.html"
    }


def truths(out):
    """Each label map, with the base names of its case and of its twin."""
    for path in sorted(out.glob("sub-*/**/*_desc-lesions_dseg.nii.gz")):
        subject, _, rest = path.name.removesuffix("_desc-lesions_dseg.nii.gz").partition("_")
        rest = f"_{rest}" if rest else ""
        yield nib.load(path), f"{subject}xlesions{rest}", f"{subject}xclean{rest}"


def predict(out, folder, tool, twin=None):
    """Write `tool(labels)` for each case, and `twin(labels)` or nothing for each twin."""
    for truth, case, clean in truths(out):
        labels = np.asanyarray(truth.dataobj)
        save(folder / f"{case}_mask.nii.gz", tool(labels), truth.affine)
        save(folder / f"{clean}_mask.nii.gz", twin(labels) if twin else labels < 0, truth.affine)
    return folder


def perfect(labels):
    return labels > 0


def one_voxel_each(labels):
    marked = np.zeros(labels.size, bool)
    marked[np.unique(labels, return_index=True)[1][1:]] = True
    return marked.reshape(labels.shape)


def score(out, pred, into, *options):
    """The exit code of `score-lesions`, and what it wrote."""
    code = run("score-lesions", "--truth", out, "--pred", pred, "--out", into, *options)
    return code, read(into / "scores_lesions.json")


def validator_errors(dataset):
    result = subprocess.run(
        ["bids-validator-deno", "--format", "json", dataset], capture_output=True, check=False
    )
    issues = json.loads(result.stdout)["issues"]["issues"]
    return [issue for issue in issues if issue["severity"] == "error"]
