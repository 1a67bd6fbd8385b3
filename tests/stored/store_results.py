"""Store what a release writes for coarse phantoms, as an archive for these tests.

    python -m tests.stored.store_results 2.0.0 PATH/TO/THAT/RELEASE/bin/bidsgate WORK_DIR

Each kind of result is stored for two tools, so that they can be compared. The one called
`worse` marks less, which does not make it worse in every figure.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from bidsgate.storage.images import read_image
from tests.activation.contract import three_runs
from tests.phantoms import LESION_MASK, write_dataset

SMALL_DESIGNS = {
    "lesions": [],
    "limits": ["--limits-cases", "1", "--limits-lesions", "24"],
    "rescan": ["--k", "2"],
    "robustness": ["--corruptions", "ricianNoise", "smoothing", "--severities", "1", "5"],
    "atrophy": [],
    "longitudinal": ["--times", "0", "1"],
    "reference": ["--reference", f"bids/{LESION_MASK}"],
    "virtual": ["--lesion-mask", f"bids/{LESION_MASK}"],
}
TOOLS = ("sound", "worse")


def lesions(flair, tool):
    inside = structure(flair, "worse")
    level = np.median(flair.data[inside])
    return inside & (flair.data > {"sound": 1.25, "worse": 1.4}[tool] * level)


def structure(flair, tool):
    level = np.median(flair.data[flair.data > flair.data.mean()])
    head = ndimage.binary_fill_holes(ndimage.gaussian_filter(flair.data, 2) > 0.4 * level)
    return ndimage.binary_erosion(head, iterations={"sound": 7, "worse": 9}[tool])


def labels(flair, tool):
    inside = structure(flair, tool)
    return inside * (1 + np.digitize(flair.data, np.quantile(flair.data[inside], [0.2, 0.7])))


def write_predictions(out, folder, kind, tool):
    folder.mkdir(exist_ok=True)
    for path in sorted(out.glob("sourcedata/cases/**/*_FLAIR.nii.gz")):
        base, flair = path.name.removesuffix("_FLAIR.nii.gz"), read_image(path)
        if kind == "volumes":
            volumes = np.bincount(labels(flair, tool).ravel())[1:] * flair.grid.spacing_mm.prod()
            row = ",".join(f"{volume:.1f}" for volume in volumes)
            (folder / f"{base}.csv").write_text(f"csf,white_matter,cortex\n{row}\n")
        else:
            marked = {"lesions": lesions, "structure": structure, "labels": labels}[kind]
            image = nib.Nifti1Image(marked(flair, tool).astype(np.uint8), nib.load(path).affine)
            nib.save(image, folder / f"{base}.nii.gz")


def designs(*names):
    return ["--experiments", *names, *(word for name in names for word in SMALL_DESIGNS[name])]


class Release:
    def __init__(self, command, work):
        self.command, self.work = command, work

    def run(self, *words):
        subprocess.run([self.command, *words, "--nprocs=1"], cwd=self.work, check=False)

    def level(self, out, level, *flags, bids="bids"):
        self.run(bids, out, level, "--skip-bids-validator", *flags)

    def keep(self, out, pipeline):
        """A card's JSON. Only the sound tool's has its pictures beside it."""
        shutil.copy(self.work / out / f"{pipeline}_segcard.json", self.work / "stored/cards")
        if pipeline.endswith("sound"):
            for path in (self.work / out).glob(f"{pipeline}_segcard.pictures.gz"):
                shutil.copy(path, self.work / "stored/cards")

    def cards(self, out, name, kind, *flags):
        for tool in TOOLS:
            pipeline = f"{name}-{tool}"
            write_predictions(self.work / out, self.work / pipeline, kind, tool)
            if pipeline == "structure-worse":  # so that one card has a failure
                (self.work / pipeline / "sub-03xrescan1.nii.gz").unlink()
            pattern = f"{pipeline}/{{base}}.csv" if kind == "volumes" else pipeline
            self.level(out, "group", "--pipeline", pipeline, "--pred", pattern, *flags)
            self.keep(out, pipeline)


def store_scores_file(release):
    release.run("score-lesions", "--truth=out", "--pred=lesions-sound", "--out=scores")
    shutil.copy(release.work / "scores/scores_lesions.json", release.work / "stored/cards")


def store_activation(release):
    three_runs(release.work / "bold")
    release.level("runs", "participant", "--experiments", "activation", bids="bold")
    for tool, sigma in zip(TOOLS, (0, 1.5), strict=True):
        pipeline = f"activation-{tool}"
        (release.work / pipeline).mkdir()
        for path in release.work.glob("runs/sourcedata/cases/**/*_bold.nii.gz"):
            run = nib.load(path)
            smoothed = ndimage.gaussian_filter(run.get_fdata(), (sigma, sigma, sigma, 0))
            name = path.name.replace("_bold", "_desc-preproc_bold")
            nib.save(
                nib.Nifti1Image(smoothed, run.affine, run.header), release.work / pipeline / name
            )
        release.level("runs", "group", "--pipeline", pipeline, "--pred", pipeline, bids="bold")
        release.keep("runs", pipeline)


def store_output_folder(release):
    """One subject's default experiments, with a tool that the release launched."""
    write_dataset(release.work / "stored/bids", 1, spacing_mm=2.5, modalities=["FLAIR"], lesions=4)
    tool = "bidsgate-baseline {bids_dir} {output_dir} participant"
    for level in ("participant", "group"):
        release.level("stored/out", level, "--cmd", tool, "--pipeline=baseline", bids="stored/bids")


def store(version, command, work):
    release = Release(command, work)
    (work / "stored/cards").mkdir(parents=True, exist_ok=True)
    write_dataset(work / "bids", 3, masks=True, spacing_mm=2.5, modalities=["FLAIR"], lesions=4)
    names = list(SMALL_DESIGNS)
    if version == "1.0.0":
        names.remove("virtual")
    release.level("out", "participant", *designs(*names))
    release.cards("out", "lesions", "lesions", *SMALL_DESIGNS["reference"])
    store_scores_file(release)

    of_any_tool = designs("rescan", "robustness", "atrophy")
    release.level("own", "participant", *of_any_tool, "--robustness-truth=consistency")
    release.cards("own", "consistency", "lesions")
    if version != "1.0.0":
        for kind in ("structure", "labels", "volumes"):
            release.cards("own", kind, kind, "--tool-kind", kind)
        corruptions = ["--corruptions", "ricianNoise", "smoothing", "biasField"]
        release.level("few", "participant", "--experiments=robustness", *corruptions, "--budget=8")
        release.cards("few", "budget", "lesions")
        store_activation(release)
        store_output_folder(release)


def pack(version, work):
    """Pages and tables are left out, since bidsgate never reads them back."""

    def read_back(entry):
        if entry.name.endswith((".html", ".svg", ".md", ".xml", "_cases.tsv", "_lesions.tsv")):
            return None
        return entry

    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz"), "w:xz") as archive:
        for path in sorted((work / "stored").iterdir()):
            archive.add(path, path.name, filter=read_back)


if __name__ == "__main__":
    version, command, work = sys.argv[1:]
    store(version, command, Path(work))
    pack(version, Path(work))
