"""Tools whose score is known, and predictions as tools really save them."""

import shutil
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

from bidsgate import workflows
from bidsgate.experiments.lesions import score as lesions
from tests.app.helpers import (
    QUICK,
    one_voxel_each,
    perfect,
    predict,
    read,
    run,
    save,
    score,
    truths,
    voxels,
)
from tests.outside import DATA
from tests.phantoms import DSEG, write_dataset

ONE = ("--subject", "01")


@pytest.fixture(
    scope="module",
    params=[
        "phantom",
        pytest.param("ms-1mm 19", marks=pytest.mark.data),
        pytest.param("ms-clinical 04", marks=pytest.mark.data),
    ],
)
def patient(request, tmp_path_factory):
    """The output for one patient, and the patient's own lesions on the truth's grid."""
    folder = tmp_path_factory.mktemp("patient")
    if request.param == "phantom":
        bids, label = write_dataset(folder / "bids", masks=True, flair_slice_mm=4, lesions=4), "01"
    else:
        name, label = request.param.split()
        bids = DATA / name
    assert run(bids, folder / "out", "participant", "--participant-label", label, QUICK) == 0
    if own := list(bids.glob(f"derivatives/*/sub-{label}/anat/*label-L_mask.nii.gz")):
        return folder / "out", voxels(own[0]) > 0
    flair = voxels(next(bids.glob(f"sub-{label}/**/*FLAIR.nii.gz")))
    return folder / "out", flair > np.percentile(flair, 99.9)


def scored(out, tmp_path, tool, twin=None, *options):
    code, scores = score(out, predict(out, tmp_path / "pred", tool, twin), tmp_path, *options)
    assert code == 0
    found = scores["results"][0]["score"]
    # A brain with 50 ml of its own lesions may have no room for one of the twelve.
    assert found["lesions"] == next(truths(out))[0].get_fdata().max() >= 11
    return found


def test_perfect(patient, tmp_path):
    found = scored(patient[0], tmp_path, perfect)
    assert (found["dice"], found["volume_ratio"], found["recovered_fraction"]) == (1, 1, 1)
    assert found["false_positive_components"] == 0
    assert [group["n"] for group in found["by_size"].values()] == [6, 2, found["lesions"] - 8]
    assert sum(group["recovered"] for group in found["by_height"].values()) == found["lesions"]


def test_perfect_on_a_patient(patient, tmp_path):
    out, own = patient
    found = scored(out, tmp_path, lambda labels: own | (labels > 0), lambda _: own)
    assert found["recovered_fraction"] == 1
    # An injected lesion may share a voxel or two with a faint one that the experts outlined.
    assert (found["dice"], found["volume_ratio"]) == pytest.approx((1, 1), abs=1e-3)
    assert found["induced_fp_components"] == 0
    assert found["preexisting_fp_components"] == found["false_positive_components"] > 0


def test_empty(patient, tmp_path):
    found = scored(patient[0], tmp_path, lambda labels: labels < 0)
    assert (found["dice"], found["volume_ratio"], found["detected"]) == (0, 0, 0)
    assert all(lesion["picture"] for lesion in found["per_lesion"])


@pytest.mark.parametrize(("also_twin", "why"), [(True, "marked on the twin"), (False, "swamped")])
def test_whole_brain(patient, tmp_path, also_twin, why):
    def everything(labels):
        return labels >= 0

    found = scored(patient[0], tmp_path, everything, everything if also_twin else None)
    assert (found["sensitivity"], found["recovered"]) == (1, 0)
    assert {lesion["outcome"] for lesion in found["per_lesion"]} == {why}
    assert found["dice"] < 0.01


def test_the_twins_own_prediction(patient, tmp_path):
    out, own = patient
    found = scored(out, tmp_path, lambda _: own, lambda _: own)
    assert (found["recovered"], found["dice"], found["induced_fp_components"]) == (0, 0, 0)


def test_one_voxel_a_lesion_at_1_mm(tmp_path):
    bids = write_dataset(tmp_path / "bids", spacing_mm=1, modalities=("FLAIR",))
    assert run(bids, tmp_path / "out", "participant", QUICK) == 0
    found = scored(tmp_path / "out", tmp_path, one_voxel_each)
    assert (found["detected"], found["recovered"]) == (12, 0)


def test_a_prediction_on_the_t1w_grid(tmp_path):
    bids, out = write_dataset(tmp_path / "bids", flair_slice_mm=4), tmp_path / "out"
    assert run(bids, out, "participant", QUICK) == 0
    clean, changed = (
        nib.load(next(out.glob(f"sourcedata/cases/sub-01x{c}/anat/*T1w.nii.gz")))
        for c in ("clean", "lesions")
    )
    darker = clean.get_fdata() - changed.get_fdata()
    save(tmp_path / "pred/sub-01xlesions.nii.gz", darker >= darker.max() / 2, clean.affine)
    save(tmp_path / "pred/sub-01xclean.nii.gz", darker < -1, clean.affine)
    found = score(out, tmp_path / "pred", tmp_path)[1]["results"][0]["score"]
    assert (found["grid"], found["recovered"]) == ("T1w", 12)
    assert found["dice"] > 0.99


def test_all_48_axis_orders(out, tmp_path):
    pred = predict(out, tmp_path / "pred", lambda labels: labels > 1)
    image = nib.load(path := pred / "sub-01xlesions_mask.nii.gz")
    image = nib.Nifti1Image(np.asanyarray(image.dataobj), image.affine)
    seen = set()
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        image.as_reoriented(np.column_stack([order, signs])).to_filename(path)
        found = workflows.score(out, "lesions", {"pred": pred, "participant_label": "01"})
        seen.add(found.results[0].score.model_dump_json())
    assert len(seen) == 1
    assert [each.recovered for each in found.results[0].score.per_lesion] == [False] + [True] * 11


@pytest.mark.parametrize(
    ("tool", "asked", "option"),
    [
        (lambda labels: np.uint8(255) * (labels > 0), None, ()),
        (lambda labels: np.where(labels > 0, 0.8, 0.3).astype("f4"), None, ()),
        (
            lambda labels: np.where(labels > 0, 18, 2).astype("i2"),
            "--pred-label",
            ("--pred-label", 18),
        ),
        (
            lambda labels: np.where(labels > 0, 204, 76).astype("u1"),
            "--threshold",
            ("--threshold", 128),
        ),
    ],
)
def test_kinds_of_output(out, tmp_path, tool, asked, option):
    pred = predict(out, tmp_path / "pred", tool, lambda labels: tool(0 * labels))
    if asked:
        code, scores = score(out, pred, tmp_path, *ONE)
        assert (code, scores["results"]) == (65, [])
        assert asked in scores["failures"][0]["reason"]
    assert score(out, pred, tmp_path, *ONE, *option)[1]["results"][0]["score"]["dice"] == 1


def test_mgz(out, tmp_path):
    truth, case, clean = next(truths(out))
    for name, value in ((case, 99), (clean, 3)):
        labels = np.where(truth.get_fdata() > 0, value, 2).astype("i4")
        (tmp_path / name).mkdir()
        nib.MGHImage(labels, truth.affine).to_filename(tmp_path / name / "seg.mgz")
    scores = score(out, tmp_path / "{base}/seg.mgz", tmp_path, *ONE, "--pred-label", 99)[1]
    assert scores["results"][0]["score"]["dice"] == 1


def test_another_grid_is_refused_unless_resampling_is_asked_for(out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    truth, case, _ = next(truths(out))
    shifted = truth.affine.copy()
    shifted[0, 3] += 17
    save(pred / f"{case}_mask.nii.gz", truth.get_fdata() > 0, shifted)
    code, scores = score(out, pred, tmp_path)
    assert (code, len(scores["results"])) == (65, 1)
    assert scores["failures"][0]["reason"].count("centred at") == 2
    assert score(out, pred, tmp_path, "--resample-pred")[1]["results"][0]["score"]["dice"] < 0.2
    cropped = truth.slicer[3:-2, 1:, :-4]
    save(pred / f"{case}_mask.nii.gz", cropped.get_fdata() > 0, cropped.affine)
    assert score(out, pred, tmp_path, "--resample-pred")[1]["results"][0]["score"]["dice"] == 1


def test_missing_predictions_are_counted_and_fail_the_gate(made, out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    (pred / "sub-02xlesions_mask.nii.gz").rename(pred / "sub-02xlesions_MASK.nii.gz")
    group = (made / "bids", out, "group", "--pred", pred / "{base}_mask.nii.gz")
    assert run(*group) == 66
    (failure,) = read(out / "tool_segcard.json")["failures"]
    assert "sub-02xlesions_MASK.nii.gz?" in failure["reason"]
    assert "sub-02xlesions_MASK.nii.gz" in (out / "tool_segcard.html").read_text()
    assert run(*group, "--require", "recovered_fraction>=0.5") == 1


def test_one_file_cannot_be_two_predictions(out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    code, scores = score(out, pred / "sub-01xlesions_mask.nii.gz", tmp_path, *ONE)
    assert (code, scores["summary"]) == (65, None)
    assert "{base}" in scores["failures"][0]["reason"]


def test_without_a_twin_induced_is_null_until_a_baseline_is_given(made, tmp_path):
    flat = tmp_path / "flat"
    assert run("inject-lesions", made / "bids", "--out", flat, *ONE, QUICK) == 0
    truth = nib.load(flat / "derivatives/bidsgate/sub-01/anat/sub-01_desc-lesions_dseg.nii.gz")
    own = np.zeros(truth.shape, bool)
    own[:2, :2, :2] = True
    pred = save(tmp_path / "pred/sub-01.nii.gz", own | (truth.get_fdata() > 0), truth.affine)
    alone = score(flat, pred, tmp_path)[1]["results"][0]["score"]
    assert (alone["twin"], alone["induced_fp_components"]) == (False, None)
    assert "twin" in alone["undefined"]["induced_fp_components"]
    assert (alone["false_positive_components"], alone["false_positive_volume_mm3"]) == (
        1,
        pytest.approx(64),
    )
    before = save(tmp_path / "before/sub-01.nii.gz", own, truth.affine)
    paired = score(flat, pred, tmp_path, "--baseline", before.parent)[1]["results"][0]["score"]
    assert (paired["dice"], paired["induced_fp_components"]) == (1, 0)


def test_what_is_marked_on_the_twin_is_counted_though_it_costs_no_recovery(out, tmp_path):
    def scalp(labels):
        marks = np.zeros(labels.shape, bool)
        marks[:4, :5, :10] = marks[-2:, -5:, -5:] = True  # 250 voxels of 8 mm³
        return marks

    pred = predict(out, tmp_path / "pred", lambda labels: scalp(labels) | (labels > 0), scalp)
    summary = score(out, pred, tmp_path)[1]["summary"]
    assert summary["recovered_fraction"] == summary["dice_injected_mean"] == 1
    assert summary["untouched_volume_mm3_per_scan"] == pytest.approx(2000)
    assert summary["untouched_lesions_per_scan"] == 2
    assert "sensitivity only" in next(tmp_path.rglob("scorecard_lesions.html")).read_text()


def test_regions(made, out, tmp_path):
    grid = nib.load(str(made / "bids" / DSEG).format(subject="sub-01", session="", base="sub-01"))
    x = nib.affines.apply_affine(grid.affine, np.indices(grid.shape).transpose(1, 2, 3, 0))[..., 0]
    sides = nib.Nifti1Image(np.where(x < 0, 1, 2).astype("u1"), grid.affine)
    sides.as_reoriented([[2, -1], [0, -1], [1, 1]]).to_filename(tmp_path / "sides.nii")
    (tmp_path / "names.csv").write_text("Sides\n\nIndex;Name\n1;left\n2;right\n")
    options = ("--regions", tmp_path / "sides.nii", "--region-names", tmp_path / "names.csv")
    found = scored(out, tmp_path, perfect, None, *options)
    clear = [each for each in found["per_lesion"] if abs(each["centre_mm"][0]) > 3]
    assert [e["region"] for e in clear] == [("left", "right")[e["centre_mm"][0] > 0] for e in clear]
    assert sum(group["n"] for group in found["by_region"].values()) == 12


def test_rescoring_does_only_the_new_work(out, tmp_path, monkeypatch):
    calls, real = [], lesions.score_case
    monkeypatch.setattr(lesions, "score_case", lambda *a: calls.append(a[1].base) or real(*a))
    pred = predict(out, tmp_path / "pred", perfect)
    score(out, pred, tmp_path, *ONE)
    assert score(out, pred, tmp_path)[1]["summary"]["recovered"] == 24
    assert calls == ["sub-01xlesions", "sub-02xlesions"]
    shutil.copy2(pred / "sub-01xclean_mask.nii.gz", pred / "sub-01xlesions_mask.nii.gz")
    assert score(out, pred, tmp_path)[1]["summary"]["recovered"] == 12
    assert calls[2:] == ["sub-01xlesions"]


def test_a_new_prediction_behind_a_linked_folder_is_scored_again(out, tmp_path):
    for path in predict(out, tmp_path / "store", perfect).iterdir():
        folder = tmp_path / "real" / path.name.split("_")[0]
        folder.mkdir(parents=True)
        (folder / "mask.nii.gz").symlink_to(path)
        (tmp_path / "pred" / folder.name).mkdir(parents=True)
        (tmp_path / "pred" / folder.name / "anat").symlink_to(folder)
    assert score(out, tmp_path / "pred/{subject}", tmp_path)[1]["summary"]["recovered"] == 24
    predict(out, tmp_path / "store", lambda labels: labels < 0)
    assert score(out, tmp_path / "pred/{subject}", tmp_path)[1]["summary"]["recovered"] == 0
