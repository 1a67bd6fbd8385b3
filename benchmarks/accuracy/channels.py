"""Tumour and stroke tools on real scans, and which images are taken to be co-registered.

python -m benchmarks.accuracy.channels [trust] [tools]
"""

import json
import shutil
import sys
import tempfile
from itertools import permutations
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from bidsgate import api
from bidsgate.cli import main
from bidsgate.errors import DataError
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.storage.images import read_image
from tests.channels import tools as own_tools
from tests.outside import DATA

EVERY_OTHER = (slice(None, None, 2),) * 3
REGIONS = {"WT": (1, 2, 3), "TC": (1, 3), "ET": (3,)}


def blurred(image, sigmas_mm, stripped=True):
    data = ndimage.gaussian_filter(image.data, sigmas_mm / image.grid.spacing_mm)
    return image.with_data(data * (image.data != 0) if stripped else data)


def is_accepted(flair, t1w):
    try:
        align(Scan({"FLAIR": flair, "T1w": t1w}))
    except DataError:
        return False
    return True


def pairs_of(dataset):
    for t1w in sorted(DATA.glob(f"{dataset}/sub-*/**/*_T1w.nii.gz")):
        yield read_image(next(t1w.parent.glob("*_FLAIR.nii.gz"))), read_image(t1w)


def mirrored(image):
    image = image.canonical()
    return image.with_data(image.data[::-1])


def trust():
    accepted = [is_accepted(flair, mirrored(t1w)) for flair, t1w in pairs_of("ms-clinical")]
    print(f"ms-clinical, mirrored T1w: {sum(accepted)} of {len(accepted)} accepted")
    for dataset in ("glioma", "ms-catania", "ms-1mm"):
        pairs = [[each.crop(EVERY_OTHER) for each in pair] for pair in pairs_of(dataset)]
        trials = {
            "thick slices": [(blurred(f, (1, 1, 5)), blurred(t, (5, 1, 1))) for f, t in pairs],
            "blurred FLAIR": [(blurred(f, (3, 3, 3), stripped=False), t) for f, t in pairs],
            "mirrored T1w": [(f, mirrored(t)) for f, t in pairs],
            "two people": [(one[0], other[1]) for one, other in permutations(pairs, 2)],
        }
        for name, own in trials.items():
            accepted = sum(is_accepted(*each) for each in own)
            print(f"{dataset}, {name}: {accepted} of {len(own)} accepted")


def at_2_mm(dataset, copy):
    shutil.copytree(dataset, copy, copy_function=shutil.copyfile)
    for path in copy.rglob("*.nii.gz"):
        nib.load(path).slicer[EVERY_OTHER].to_filename(path)
    return copy


def card_of(bids, out, release, segment):
    (folder := out / f"outputs-{release}").mkdir()
    for case in out.glob("sourcedata/cases/sub-*"):
        segment(case, folder / f"{case.name}.nii.gz", release)
    api.group(bids, out, pred=str(folder), pipeline=release, nprocs=1)
    return out / f"{release}_segcard.json"


def tumour(case, out, release):
    flair, t1c = (next(case.glob(f"anat/*_{name}.nii.gz")) for name in ("FLAIR", "T1w"))
    own_tools.tumour(flair, t1c, out, release)


def stroke(case, out, _):
    own_tools.stroke(*(next(case.glob(f"dwi/*_{name}.nii.gz")) for name in ("trace", "ADC")), out)


def counted_dice(bids, out, labels):
    values = []
    for path in sorted(bids.glob("derivatives/expert/sub-*/*/*.nii.gz")):
        files = path, out / f"outputs-first/{path.parents[1].name}xclean.nii.gz"
        true, marked = (np.isin(np.asarray(nib.load(each).dataobj), labels) for each in files)
        values.append(2 * (true & marked).sum() / (true.sum() + marked.sum()))
    return float(np.mean(values))


def tools(scratch):
    glioma = at_2_mm(DATA / "glioma", scratch / "glioma")
    for bids, segment in ((glioma, tumour), (DATA / "stroke", stroke)):
        for masks in (bids / "derivatives/expert", None):
            out = scratch / f"{segment.__name__}-{'masks' if masks else 'none'}"
            api.participant(
                bids,
                out,
                experiments=["rescan", "robustness"],
                budget=20,
                reference=masks and str(masks),
                protocol="brats2023-gli" if segment is tumour else None,
                nprocs=1,
            )
            first = card_of(bids, out, "first", segment)
            evidence = json.loads(first.read_text())["evidence"]
            print(out.name, "weighted Dice", evidence["robustness"]["dice_weighted_mean"])
            if masks and segment is stroke:
                print("  Dice", evidence["reference"]["dice_mean"], counted_dice(bids, out, [1]))
            if segment is stroke:
                continue
            for name, labels in REGIONS.items() if masks else ():
                scored = evidence["reference"]["regions"][name]["measures"]["dice"]["mean"]
                clean = evidence["robustness"]["by_structure"][name]["clean_dice"]
                counted = counted_dice(bids, out, labels)
                print(f"  {name}: {scored:.6f}, {clean:.6f}, counted {counted:.6f}")
            for release in ("swapped", "ignores-t1c", "harmless"):
                cards = [str(first), str(card_of(bids, out, release, segment))]
                code = main(
                    ["compare", *cards, "--fail-on-regression", "--out", str(out / release)]
                )
                print(f"  {release}: exit code {code}")


if __name__ == "__main__":
    asked = sys.argv[1:] or ["trust", "tools"]
    if "trust" in asked:
        trust()
    if "tools" in asked:
        with tempfile.TemporaryDirectory() as folder:
            tools(Path(folder))
