"""The truth holds on shifted intensities and on slabs, in every experiment that draws lesions."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from tests.app.helpers import QUICK, read, run, save, tree, voxels
from tests.phantoms import LESION_MASK, write_dataset

FEW = {
    "lesions": ("--n", 8),
    "limits": ("--limits-cases", 1, "--limits-lesions", 8, "--limits-volumes", 100, 400),
    "longitudinal": ("--times", 0, 0.5, 1, "--visits", 2, "--atrophy", 1),
}


def dataset(folder, change, modalities=("T1w", "FLAIR")):
    bids = write_dataset(folder, modalities=modalities)
    for path in bids.glob("sub-01/anat/*.nii.gz"):
        image = nib.load(path)
        change(path.name.split("_")[-1][:-7], image).to_filename(path)
    return bids


def narrow_t2w(modality, image):
    whole = nib.Nifti1Image(np.asarray(image.dataobj), image.affine)
    return whole.slicer[:, 44:64] if modality == "T2w" else whole


def make(bids, out, experiment, *options):
    chosen = ("--experiments", experiment, *FEW[experiment])
    return run(bids, out, "participant", QUICK, *chosen, *options)


def case(out, condition, modality):
    return voxels(sorted(out.glob(f"sourcedata/cases/*x{condition}/**/*{modality}.nii.gz"))[-1])


@pytest.mark.parametrize(("gain", "shift"), [(1, 700), (0.004, -0.9)])
@pytest.mark.parametrize("condition", ["lesions", "limits1"])
def test_a_shift_or_a_gain_leaves_the_contrast_as_stated(tmp_path, condition, gain, shift):
    def change(_, image):
        return nib.Nifti1Image(image.get_fdata(dtype="f4") * gain + shift, image.affine)

    out = tmp_path / "out"
    assert make(dataset(tmp_path / "bids", change), out, condition.strip("1")) == 0
    labels = voxels(out / f"sub-01/anat/sub-01_desc-{condition}_dseg.nii.gz")
    truth = read(out / f"sub-01/anat/sub-01_desc-{condition}_dseg.json")["lesions"]
    clean, changed = case(out, "clean", "FLAIR"), case(out, condition, "FLAIR")
    white = np.median(clean[labels > 0]) - shift
    for lesion in truth:
        measured = (changed - clean)[labels == lesion["index"]].mean() / white
        assert measured == pytest.approx(lesion["mean_contrast"], rel=0.1)


def test_a_shifted_scan_gives_the_shifted_visits(tmp_path):
    def shifted(_, image):
        return nib.Nifti1Image(image.get_fdata(dtype="f4") + 700, image.affine)

    out = tmp_path / "out"
    assert make(dataset(tmp_path / "bids", shifted), out, "longitudinal") == 0
    truth = read(out / "sub-01/anat/sub-01_desc-series_truth.json")["lesions"]
    labels = voxels(out / "sub-01/anat/sub-01_desc-v2_dseg.nii.gz")
    flair = case(out, "series", "FLAIR") - 700
    largest = max((e for e in truth if e["design"] == "new"), key=lambda e: e["volumes_mm3"][1])
    inside = labels == largest["index"]
    rim = ndimage.binary_dilation(inside, iterations=2) & ~ndimage.binary_dilation(inside)
    assert flair[inside].max() / np.median(flair[rim]) == pytest.approx(1.6, abs=0.12)
    assert np.median(np.abs(flair[[0, -1]])) < 0.1 * np.median(flair[rim])


@pytest.mark.parametrize("experiment", FEW)
def test_a_narrow_t2w_confines_no_lesion(tmp_path, experiment):
    bids = dataset(tmp_path / "bids", narrow_t2w, ("T1w", "FLAIR", "T2w"))
    out = tmp_path / "out"
    assert make(bids, out, experiment) == 0
    name = {"lesions": "lesions", "limits": "limits1", "longitudinal": "v2"}[experiment]
    labels = voxels(out / f"sub-01/anat/sub-01_desc-{name}_dseg.nii.gz")
    assert 0 < np.count_nonzero(labels[:, 44:64]) < 0.8 * np.count_nonzero(labels)
    if experiment == "longitudinal":
        return
    changed = case(out, name, "T2w") > case(out, "clean", "T2w")
    assert changed[labels[:, 44:64] > 0].all()


def test_a_scans_own_lesions_are_not_false_in_a_series_but_other_marks_are(tmp_path):
    bids, out = write_dataset(tmp_path / "bids", lesions=6, masks=True), tmp_path / "out"
    own = f"own={bids / LESION_MASK}"
    assert make(bids, out, "longitudinal", "--extra-input", own) == 0
    for visit in ("v0", "v2"):
        injected = nib.load(out / f"sub-01/anat/sub-01_desc-{visit}Lesions_mask.nii.gz")
        (moved,) = out.glob(f"sourcedata/cases/derivatives/inputs/**/*{visit}*_own.nii.gz")
        mask = (np.asarray(injected.dataobj) > 0) | (voxels(moved) > 0)
        flair = voxels(next(out.glob(f"sourcedata/cases/sub-*/ses-{visit}/anat/*FLAIR.nii.gz")))
        own_level, injected_level = (
            np.median(flair[voxels(p) > 0]) for p in (moved, injected.get_filename())
        )
        assert own_level > 0.85 * injected_level  # so the mask has moved with the head
        mask[2:7, 2:7, 2:7] = True
        save(tmp_path / f"pred/sub-01xseries_ses-{visit}_mask.nii.gz", mask, injected.affine)
    scoring = ("--pred", tmp_path / "pred", "--pipeline", "t", "--band", 60)
    assert run(bids, out, "group", *scoring, QUICK) == 0
    found = read(out / "t_segcard.json")["evidence"]["longitudinal"]
    assert (found["false_lesions"], found["fragments"]) == (1, 6)


def test_lesions_beyond_a_slab_count_against_a_tool_that_marks_only_the_slab(tmp_path):
    bids = dataset(tmp_path / "bids", narrow_t2w, ("T1w", "FLAIR", "T2w"))
    out = tmp_path / "out"
    assert make(bids, out, "lesions") == 0
    slab = nib.load(out / "sub-01/anat/sub-01_desc-lesionsOnT2w_dseg.nii.gz")
    labels = np.asarray(slab.dataobj)
    save(tmp_path / "pred/sub-01xlesions_mask.nii.gz", labels > 0, slab.affine)
    save(tmp_path / "pred/sub-01xclean_mask.nii.gz", labels < 0, slab.affine)
    assert run(bids, out, "group", "--pred", tmp_path / "pred", "--pipeline", "t", QUICK) == 0
    found = read(out / "t_segcard.json")["evidence"]["injection"]
    assert found["detected"] == len(np.unique(labels)) - 1 < found["injected"] == 8


@pytest.mark.parametrize(
    ("experiment", "more"),
    [
        ("limits", ("--limits-cases", 2)),
        ("longitudinal", ("--visits", 3)),
    ],
)
def test_more_cases_leave_the_earlier_ones_as_they_were(tmp_path, experiment, more):
    bids, out = write_dataset(tmp_path / "bids"), tmp_path / "out"
    assert make(bids, out, experiment) == 0
    before = {k: v for k, v in tree(out / "sourcedata/cases").items() if "nii" in str(k)}
    assert make(bids, out, experiment, *more) == 0
    after = {k: v for k, v in tree(out / "sourcedata/cases").items() if "nii" in str(k)}
    assert before.items() < after.items()
    assert (len(before), len(after)) == (4, 6)
