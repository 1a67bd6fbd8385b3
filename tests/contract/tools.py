"""For each experiment: a dataset, a perfect tool, an empty tool, and the figure that tells."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import nibabel as nib
import numpy as np

from tests.app.helpers import read, save
from tests.phantoms import LESION_MASK, phantom, write_dataset


def three_heads(path):
    return write_dataset(path, 3, masks=True, lesions=4)


@dataclass(frozen=True)
class Contract:
    """`perfect` and `empty` get (out, manifest, case, folder), and write that case's output."""

    figure: str
    perfect: Callable
    empty: Callable
    flags: tuple[str, ...] = ()
    """For both levels; {bids} is the dataset."""
    dataset: Callable = three_heads
    tolerance: float = 1e-9
    pattern: str = ""
    """Of the outputs within their folder, unless they are images."""


def _write(case, folder, data):
    save(folder / f"{case['base']}_mask.nii.gz", data, np.array(case["images"]["FLAIR"]["affine"]))


def nothing(out, manifest, case, folder):
    _write(case, folder, np.zeros(case["images"]["FLAIR"]["shape"], bool))


def truth(ending):
    """A tool that marks a truth file, in whose name {} is the case's visit or condition."""

    def tool(out, manifest, case, folder):
        if case["condition"] == "clean":
            return nothing(out, manifest, case, folder)
        which = (case["session"] or case["condition"]).removeprefix("ses-")
        path = out / manifest["truth"][ending.format(which)]["path"]
        return _write(case, folder, np.asanyarray(nib.load(path).dataobj) > 0)

    return tool


def own_lesions(out, manifest, case, folder):
    _write(case, folder, phantom(int(manifest["subject"][4:]), lesions=4).lesions.data > 0)


def volume(before_mm3):
    """A tool that measures the default loss of 5 %, a little differently in each subject."""

    def tool(out, manifest, case, folder):
        factor = 0.95 + int(manifest["subject"][4:]) / 1e4
        measured = before_mm3 * (factor if case["condition"] == "atrophy" else 1)
        (folder / f"{case['base']}_volume.txt").write_text(f"volume_mm3\n{measured}\n")

    return tool


_LABELS = truth("desc-{}_dseg.nii.gz")
_BUILT_IN = {
    "virtual": Contract("dice", _LABELS, nothing, ("--lesion-mask", f"{{bids}}/{LESION_MASK}")),
    "lesions": Contract("recovered_fraction", _LABELS, nothing),
    "limits": Contract(
        "recovered_fraction", _LABELS, nothing, ("--limits-cases", "1", "--limits-lesions", "16")
    ),
    "rescan": Contract("mean_dice", own_lesions, nothing, ("--k", "2")),
    "robustness": Contract(
        "dice_weighted_mean",
        truth("desc-uncorrupted_mask.nii.gz"),
        nothing,
        ("--corruptions", "ricianNoise", "--severities", "1", "5"),
    ),
    "atrophy": Contract(
        "recovery_mean", volume(1e6), volume(0), tolerance=0.01, pattern="{base}_volume.txt"
    ),
    "longitudinal": Contract("correct_fraction", _LABELS, nothing, ("--times", "0", "1")),
    "reference": Contract(
        "dice_mean", own_lesions, nothing, ("--reference", f"{{bids}}/{LESION_MASK}")
    ),
}


def contract_of(name):
    """An experiment that is not listed above has its own, in tests/<name>/contract.py."""
    return _BUILT_IN.get(name) or import_module(f"tests.{name}.contract").CONTRACT


def run_tool(tool, out, folder):
    folder.mkdir()
    for manifest in map(read, sorted(out.glob("sub-*/**/*_cases.json"))):
        for case in manifest["cases"]:
            tool(out, manifest, case, folder)
    return folder
