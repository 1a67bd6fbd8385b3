"""Sound and faulty fMRI pipelines on the two real runs.

python -m benchmarks.accuracy.activation FOLDER [faults] [events] [motion] [spaces] [grey]

What is in FOLDER is reused. It needs the peers `fmri` and, for `spaces`, `ants`.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.filters import threshold_multiotsu

from benchmarks.harness import BIDSGATE, DATA, PEERS, peer
from bidsgate import api
from bidsgate.experiments.activation.records import ActivationScores
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample
from bidsgate.storage.images import read_image, write_values

BOLD, HERE = DATA / "bold", Path(__file__).parent
T1W = BOLD / "sub-forrest/anat/sub-forrest_T1w.nii.gz"
FAULTS = ("no-slice-correction", "reversed-slices", "half-tr", "wrong-tr", "flipped", "ols")
FIGURES = (
    *("recovery", "integrated_recovery", "smoothing_fwhm_mm", "lag_s", "lag_sd_s", "tr_error_pct"),
    *("position_error_mm", "amplitude_50_pct", "false_positive_rate", "null_z_sd"),
)


def run_pipelines(bids, folder, names, **options):
    api.participant(bids, folder / "out", experiments=["activation"], nprocs=1, **options)
    script, cases = HERE / "activation_pipelines.py", folder / "out/sourcedata/cases"
    subprocess.run([peer("fmri"), script, cases, folder, *names], check=True)


def score(bids, folder, name, label, **options):
    """Prints a row for each run, and returns the card's path."""
    options |= {"pred": str(folder / name), "pipeline": label, "effect_units": "percent"}
    (card,) = api.group(bids, folder / "out", nprocs=1, **options)
    for result in ActivationScores(**card.details.scores["activation"]).results:
        values = {figure: getattr(result.score, figure) for figure in FIGURES}
        values["false_positive_rate"] = (rate := values["false_positive_rate"]) and 100 * rate
        cells = ("n/a" if value is None else f"{value:.2f}" for value in values.values())
        print(f"| {label} | {result.subject} | {' | '.join(cells)} |", flush=True)
    for failure in card.failures:
        print(failure.reason)
    return folder / f"out/{label}_segcard.json"


def faults(folder, design="block", names=("matched", "as-good", "smoothed", *FAULTS)):
    run_pipelines(BOLD, folder, names, design=design)
    for kind in ("series", "maps"):
        kept = [name for name in names if (name, kind) != ("ols", "series")]
        cards = [score(BOLD, folder, name, f"{name}-{kind}", score_from=kind) for name in kept]
        for card in cards[1:]:
            command = [BIDSGATE, "compare", cards[0], card, "--fail-on-regression", "--out", folder]
            ran = subprocess.run(command, capture_output=True, text=True, check=False)
            verdict = [line for line in ran.stdout.splitlines() if line.startswith("  ")]
            print(f"{card.stem}: compare exits {ran.returncode}.", *verdict[:1], flush=True)


def events(folder):
    faults(folder, "event", ("matched", "half-tr", "wrong-tr", "ols"))


def motion(folder):
    """The head drifts and jumps by up to 4 mm and 2° on each axis."""
    bids = folder / "bids"
    if not bids.exists():
        shutil.copytree(BOLD, bids, copy_function=shutil.copyfile)
        for path in bids.glob("sub-*/func/*_bold.nii.gz"):
            shake(path, np.random.default_rng(0))
    run_pipelines(bids, folder, ("matched", "no-motion-correction"))
    for name in ("matched", "no-motion-correction"):
        for kind in ("series", "maps"):
            score(bids, folder, name, f"{name}-{kind}", score_from=kind)


def shake(path, rng):
    image = nib.load(path)
    data, spacing = image.get_fdata(dtype=np.float32), np.array(image.header.get_zooms()[:3])
    steps = rng.standard_normal((data.shape[3], 6))
    course = (steps * np.where(rng.random((len(steps), 1)) < 0.05, 6, 1)).cumsum(axis=0)
    course = (course - course[0]) / np.abs(course - course[0]).max(axis=0)
    middle = (np.array(data.shape[:3]) - 1) / 2
    for index, pose in enumerate(course):
        turn = Rotation.from_rotvec(2 * pose[3:], degrees=True).as_matrix()
        matrix = turn * spacing / spacing[:, None]
        offset = middle - matrix @ middle + 4 * pose[:3] / spacing
        data[..., index] = ndimage.affine_transform(data[..., index], matrix, offset, order=2)
    nib.Nifti1Image(np.maximum(data, 0), image.affine, image.header).to_filename(path)


def spaces(folder):
    run_pipelines(BOLD, folder, ["matched"], participant_label=["forrest"])
    if not (folder / "ants").exists():
        write_values(
            folder / "brain.nii.gz", estimate_anatomy(Scan({"T1w": read_image(T1W)})).brain
        )
        (template,) = PEERS.glob("fmri/lib/*/site-packages/nilearn/datasets/data/mni_icbm152_t1_*")
        given = [folder / "matched", folder / "out/sourcedata/cases", template]
        script = HERE / "activation_spaces.py"
        subprocess.run(
            [peer("ants"), script, *given, folder / "brain.nii.gz", folder / "ants"], check=True
        )
        shutil.copytree(folder / "ants", folder / "bare", ignore=shutil.ignore_patterns("*_xfm.*"))
    for name in ("ants", "bare"):
        for space in ("T1w", "MNI152NLin2009aSym"):
            score(BOLD, folder, name, f"{name}-{space}", space=space, participant_label=["forrest"])


def grey(folder):
    """The tissue of the blobs' cores, by three classes of the T1w's intensity."""
    t1w = read_image(T1W)
    brain = estimate_anatomy(Scan({"T1w": t1w})).brain.data
    blurred = [ndimage.gaussian_filter(each * 1.0, 20) for each in (t1w.data * brain, brain)]
    flat = t1w.data * blurred[1] / np.maximum(blurred[0], 1e-6)
    classes = np.digitize(flat, threshold_multiotsu(flat[brain].clip(0, 1.8)))
    print("Fluid, grey and white in the brain:", np.bincount(classes[brain]) / brain.sum())
    for seed in range(3):
        out = folder / str(seed)
        api.participant(
            BOLD, out, experiments=["activation"], participant_label=["forrest"], seed=seed
        )
        labels = read_image(*out.glob("*/func/*_dseg.nii.gz"))
        mean = labels.with_data(
            nib.load(*BOLD.glob("sub-forrest/func/*.nii.gz")).get_fdata().mean(3)
        )
        offset = align(Scan({"T1w": t1w, "T2w": mean}))[1]["T2w"].matrix
        inside = resample(labels.moved(offset), t1w.grid, "nearest").data > 0
        print("In the blobs:", np.bincount(classes[inside]) / inside.sum())


if __name__ == "__main__":
    folder, *parts = sys.argv[1:]
    print(f"| Pipeline | Run | {' | '.join(FIGURES)} |")
    for part in parts or ("faults", "events", "motion", "spaces", "grey"):
        globals()[part](Path(folder, part))
