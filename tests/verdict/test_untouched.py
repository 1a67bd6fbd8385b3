"""`evidence.untouched`: the tool's output on the scans themselves."""

import nibabel as nib
import numpy as np
import pytest

from bidsgate.stats import sketch
from tests.app.helpers import QUICK, read, run, save
from tests.contract.tools import run_tool
from tests.phantoms import LESION_MASK, phantom, write_dataset

OWN = phantom(1, lesions=4).lesions
OWN_MM3 = 8 * np.count_nonzero(OWN.data)


def evidence_of(tool, tmp_path, made, scored=()):
    bids, out = write_dataset(tmp_path / "bids", masks=True, lesions=4), tmp_path / "out"
    made = [str(flag).replace("{bids}", str(bids)) for flag in made]
    assert run(bids, out, "participant", QUICK, "--experiments", *made) == 0
    pred = run_tool(tool, out, tmp_path / "pred")
    assert run(bids, out, "group", "--pred", pred, *scored) == 0
    assert "data:image" not in (out / "tool_segcard.json").read_text()
    assert 'id="untouched"' in (out / "tool_segcard.html").read_text()
    return read(out / "tool_segcard.json")["evidence"]["untouched"]


@pytest.mark.parametrize("experiment", ["virtual", "lesions"])
def test_added_lesions_are_no_part_of_it(experiment, tmp_path):
    def perfect(out, manifest, case, folder):
        marks = OWN.data > 0
        if truth := manifest["truth"].get(f"desc-{case['condition']}_dseg.nii.gz"):
            marks |= np.asanyarray(nib.load(out / truth["path"]).dataobj) > 0
        save(folder / f"{case['base']}_mask.nii.gz", marks, OWN.grid.affine)

    made = [experiment, "--lesion-mask", f"{{bids}}/{LESION_MASK}"]
    bound = ["--require", "untouched.lesions_per_scan==4"]
    found = evidence_of(perfect, tmp_path, made, bound)
    assert found["volume_mm3_per_scan"] == pytest.approx(OWN_MM3)


def test_a_label_tool_has_each_structures_volume(tmp_path):
    def two_cubes(out, manifest, case, folder):
        labels = np.zeros(OWN.grid.shape, np.uint8)
        labels[20:30, 40:50, 40:50], labels[50:55, 40:50, 40:50] = 17, 53
        nib.Nifti1Image(labels, OWN.grid.affine).to_filename(folder / f"{case['base']}_dseg.nii.gz")

    found = evidence_of(two_cubes, tmp_path, ["rescan", "--k", 2])["by_structure"]
    volumes_mm3 = {key: each["volume_mm3_per_scan"] for key, each in found.items()}
    assert volumes_mm3 == pytest.approx({"17": 8000, "53": 4000})


@pytest.mark.parametrize("seed", range(5))
def test_sketches_tell_what_was_lost_and_gained(seed):
    first, second = np.random.default_rng(seed).integers(0, 3, (2, 30, 30, 30))
    second[:10] = first[:10]
    second[25:] = 0
    lost = np.count_nonzero((first == 1) & (second != 1))
    gained = np.count_nonzero((first != 1) & (second == 1))
    found = sketch.turnover(*(sketch.sketch(each == 1, np.eye(4)) for each in (first, second)))
    assert (found.lost_mm3, found.gained_mm3) == pytest.approx((lost, gained), rel=0.25)
    found = sketch.turnover(
        *(sketch.sketch_labels(each, np.eye(4))["1"] for each in (first, second))
    )
    assert found.lost_mm3 - found.gained_mm3 == pytest.approx(lost - gained)
    assert found.lost_mm3 == pytest.approx(lost, rel=0.5)
