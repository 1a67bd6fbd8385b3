"""The real scans at 2 mm, their cases, and each release's scores on them."""

import json

import nibabel as nib
import numpy as np
from nibabel.processing import resample_from_to, resample_to_output

from benchmarks.accuracy.releases.tools import Case
from benchmarks.harness import DATA
from bidsgate import api
from bidsgate.engine.group import score_all
from bidsgate.engine.registry import experiment
from bidsgate.results.base import without_pictures
from bidsgate.settings.common import Resources
from bidsgate.storage.layout import Layout

# By the image that the tool reads: the datasets, how many seeds each scan gets, and the cases.
SCANS = {
    "FLAIR": (("ms-1mm", "ms-catania", "ms-tabriz"), 2),
    "T1w": (("ms-1mm", "ms-catania", "heads"), 1),
}
CASES = {
    "FLAIR": {"experiments": ["virtual", "lesions", "rescan"], "k": 2},
    "T1w": {
        "experiments": ["rescan", "robustness"],
        "k": 2,
        "robustness_truth": "consistency",
        "corruptions": ["ricianNoise", "biasField"],
        "severities": [2],
    },
}


def image_of(kind):
    return "FLAIR" if kind == "lesions" else "T1w"


def make_cases(folder, suffix):
    """A scan gets other lesions and noise under each of its subject names."""
    bids = folder / suffix / "bids"
    datasets, seeds = SCANS[suffix]
    for dataset in datasets:
        for path in sorted((DATA / dataset).glob(f"sub-*/anat/*_{suffix}.nii.gz")):
            source = path.name.split("_")[0]
            image, own_lesions = _coarse(DATA / dataset, source, path, suffix)
            for seed in range(seeds):
                subject = f"sub-{dataset.replace('-', '')}{source[4:]}s{seed}"
                (bids / subject / "anat").mkdir(parents=True, exist_ok=True)
                image.to_filename(bids / subject / "anat" / f"{subject}_{suffix}.nii.gz")
                if own_lesions:
                    own_lesions.to_filename(folder / suffix / f"{subject}_expert.nii.gz")
    description = {"Name": "Real scans at 2 mm", "BIDSVersion": "1.9.0"}
    (bids / "dataset_description.json").write_text(json.dumps(description))
    api.participant(
        bids, folder / suffix / "out", skip_bids_validator=True, nprocs=1, **CASES[suffix]
    )


def _coarse(dataset, subject, path, suffix):
    image = nib.as_closest_canonical(nib.load(path))
    spacing_mm = np.maximum(image.header.get_zooms()[:3], 2)
    coarse = resample_to_output(
        nib.Nifti1Image(image.get_fdata(dtype="f4"), image.affine), spacing_mm, order=1
    )

    def mask(name):
        found = sorted(dataset.glob(f"derivatives/{name}/{subject}/**/*_mask.nii.gz"))
        return resample_from_to(nib.load(found[0]), coarse, order=0) if found else None

    if suffix == "FLAIR":
        return coarse, mask("expert")
    brain = mask("deepbet") if dataset.name == "heads" else None
    if brain:
        coarse = nib.Nifti1Image(
            coarse.get_fdata(dtype="f4") * (brain.get_fdata() > 0).astype("f4"), coarse.affine
        )
    return coarse, None


def scores_of(folder, kind, tools):
    """For each tool by name, its scores by experiment."""
    suffix = image_of(kind)
    if not (folder / suffix / "out").exists():
        make_cases(folder, suffix)
    kept = {name: folder / "scores" / kind / name.replace("%", "pct") for name in tools}
    new = {kept[name]: tool for name, tool in tools.items() if not (kept[name] / "done").exists()}
    if new:
        _run(folder / suffix, suffix, new)
    for outputs in new:
        _score(folder / suffix / "out", kind, outputs)
    return {
        name: {
            each: experiment(each).scores.model_validate_json(
                (kept[name] / f"{each}.json").read_bytes()
            )
            for each in CASES[suffix]["experiments"]
        }
        for name in tools
    }


def _run(folder, suffix, tools):
    """`tools` are by the folder for their outputs."""
    for path in sorted(folder.glob(f"out/sourcedata/cases/sub-*/anat/*_{suffix}.nii.gz")):
        base = path.name.split("_")[0]
        case = Case(path, folder / f"{base.rpartition('x')[0]}_expert.nii.gz")
        for outputs, tool in tools.items():
            (outputs / "pred").mkdir(parents=True, exist_ok=True)
            output = tool(case)
            if isinstance(output, dict):
                lines = [",".join(output), ",".join(map(str, output.values()))]
                (outputs / "pred" / f"{base}.csv").write_text("\n".join(lines) + "\n")
            else:
                image = nib.Nifti1Image(output.astype(np.uint8), case.image.grid.affine)
                image.to_filename(outputs / "pred" / f"{base}.nii.gz")


def _score(out, kind, outputs):
    ending = "csv" if kind == "volumes" else "nii.gz"
    options = {"pred": f"{outputs}/pred/{{base}}.{ending}", "tool_kind": kind}
    names = CASES[image_of(kind)]["experiments"]
    scoring = {name: experiment(name).scoring.pick(options) for name in names}
    found = score_all(Layout.app(out), kind, scoring, resources=Resources(nprocs=1))
    for name, scores in found.items():
        (outputs / f"{name}.json").write_text(without_pictures(scores)[0].model_dump_json())
    (outputs / "done").touch()
