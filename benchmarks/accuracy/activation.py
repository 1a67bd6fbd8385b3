"""Sound and faulty fMRI pipelines on the two real runs.

python -m benchmarks.accuracy.activation FOLDER [changes] [events] [motion] [spaces] [grey]
    [--only CHANGE...] [--seed N]

The changes are in activation_pipelines.py. It exits 1 if any gets the wrong verdict or a wrong
cause. What is in FOLDER is reused. It needs the peers `fmri` and, for `spaces`, `ants`.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage.filters import threshold_multiotsu

from benchmarks.harness import DATA, PEERS, peer
from bidsgate import api
from bidsgate.experiments.activation import causes
from bidsgate.experiments.activation.records import ActivationScores
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample
from bidsgate.storage.images import read_image, write_values

BOLD, HERE = DATA / "bold", Path(__file__).parent
T1W = BOLD / "sub-forrest/anat/sub-forrest_T1w.nii.gz"
PIPELINES = [peer("fmri"), HERE / "activation_pipelines.py"]
FIGURES = (
    *("recovery", "integrated_recovery", "smoothing_fwhm_mm", "lag_s", "lag_sd_s", "tr_error_pct"),
    *("position_error_mm", "coverage", "amplitude_50_pct", "false_positive_rate", "null_z_sd"),
)
KINDS = ("series", "maps")


def run_pipelines(bids, folder, names, **options):
    options |= {"experiments": ["activation"], "skip_bids_validator": True, "nprocs": 1}
    api.participant(bids, folder / "out", **options)
    subprocess.run([*PIPELINES, folder / "out/sourcedata/cases", folder, *names], check=True)


def score(bids, folder, name, label, **options):
    """Prints the figures of both runs, and returns their scores."""
    options |= {"pred": str(folder / name), "pipeline": label, "effect_units": "percent"}
    (card,) = api.group(bids, folder / "out", nprocs=1, skip_bids_validator=True, **options)
    runs = [each.score for each in ActivationScores(**card.details.scores["activation"]).results]
    cells = [", ".join(cell(run, figure) for run in runs) for figure in FIGURES]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
    for failure in card.failures:
        print(failure.reason)
    return runs


def cell(run, figure):
    value = getattr(run, figure)
    if value is None:
        return "n/a"
    return f"{100 * value:.2f}" if figure == "false_positive_rate" else f"{value:.2f}"


def is_judged_rightly(folder, name, kind, runs, expected):
    """Whether `compare` gives the right verdict, and the card names no cause that is untrue."""
    verdict = expected[kind]
    if verdict == "by loss":
        verdict = "fail" if expected["kept"] < 0.92 else "pass"
    cards = [folder / f"out/{each}-{kind}_segcard.json" for each in (expected["against"], name)]
    (compared,) = api.compare(*cards, out=folder / f"{name}-{kind}").others
    named = {cause.__name__ for cause in causes.ALL if cause(runs)}
    problems = [f"wrongly names {each}" for each in named - {expected["must"], *expected["may"]}]
    if compared.regressed != (verdict == "fail"):
        problems.append(f"compare says {compared.status}")
    if verdict == "fail" and expected["must"] not in {None, *named}:
        problems.append(f"does not name {expected['must']}")
    outcome = f"WRONG: {', '.join(problems)}" if problems else "right"
    print(
        f"  Should {verdict} (confounds leave {expected['kept']:.2f}): {outcome}. {sorted(named)}"
    )
    for each in compared.contrasts:
        if each.finding == "worse":
            print(f"    {each.name}: {each.fault}")
    return not problems


def changes(folder, only=(), **options):
    """Returns how many were misjudged. `only` also makes the cards that those are held against."""
    names = list(only) or subprocess.check_output(PIPELINES, text=True).split()
    wrong = 0
    for name in names:
        run_pipelines(BOLD, folder, [name], **options)
        expected = json.loads((folder / name / "expected.json").read_text())
        against = expected["against"]
        if against != name and not (folder / f"out/{against}-maps_segcard.json").exists():
            wrong += changes(folder, [against], **options)
        for kind in KINDS:
            if expected[kind]:
                runs = score(BOLD, folder, name, f"{name}-{kind}", score_from=kind)
                wrong += not is_judged_rightly(folder, name, kind, runs, expected)
        for series in (folder / name).rglob("*_bold.nii"):  # half a gigabyte for each change
            series.unlink()
    return wrong


def motion(folder):
    """The head drifts and jumps by up to 4 mm and 2° on each axis."""
    bids = folder / "bids"
    if not bids.exists():
        shutil.copytree(BOLD, bids, copy_function=shutil.copyfile)
        for path in bids.glob("sub-*/func/*_bold.nii.gz"):
            shake(path, np.random.default_rng(0))
    run_pipelines(bids, folder, ("matched", "no-motion-correction"))
    for name in ("matched", "no-motion-correction"):
        for kind in KINDS:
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


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["changes"])
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print(f"| Pipeline | {' | '.join(FIGURES)} |")
    wrong = 0
    for part in given.parts:
        folder = given.folder / f"{part}-{given.seed}"
        if part in ("changes", "events"):
            design = "block" if part == "changes" else "event"
            wrong += changes(folder, given.only, design=design, seed=given.seed)
        else:
            {"motion": motion, "spaces": spaces, "grey": grey}[part](folder)
    sys.exit(f"{wrong} were misjudged" if wrong else 0)


if __name__ == "__main__":
    main()
