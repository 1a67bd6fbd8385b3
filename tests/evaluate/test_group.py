"""`--reference` at the group level."""

import json

import nibabel as nib
import numpy as np
import pytest

from bidsgate import api
from bidsgate.cli import main
from tests.phantoms import write_dataset


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three patients with thick-slice FLAIRs, their clean twins, and their true lesion masks."""
    root = tmp_path_factory.mktemp("study")
    bids = write_dataset(root / "bids", subjects=3, masks=True, lesions=4, flair_slice_mm=4)
    prepared = api.participant(
        bids, root / "out", experiments="reference", skip_bids_validator=True
    )
    assert not prepared.failures
    return bids, root / "out", sorted(bids.glob("derivatives/phantom/*/anat/*label-L_mask.nii.gz"))


def group(study, predictions, *extra):
    bids, out, _ = study
    given = ["--reference", bids / "derivatives/phantom", "--pred", predictions, *extra]
    code = main([str(each) for each in (bids, out, "group", "--pipeline", "t", *given)])
    return code, json.loads((out / "t_segcard.json").read_text())


def test_a_perfect_an_empty_and_a_missing_prediction(study, tmp_path):
    perfect, other = map(nib.load, study[2][:2])
    perfect.as_reoriented([[1, -1], [2, 1], [0, -1]]).to_filename(tmp_path / "sub-01xclean.nii")
    empty = nib.Nifti1Image(np.zeros(other.shape, np.uint8), other.affine)
    empty.to_filename(tmp_path / "sub-02xclean.nii")
    code, card = group(study, tmp_path)
    evidence = card["evidence"]["reference"]
    assert (code, [failure["scan"] for failure in card["failures"]]) == (66, ["sub-03"])
    assert (evidence["scans"], evidence["dice_mean"]) == (3, pytest.approx(1 / 3))
    assert (evidence["empty_predictions"], evidence["missing_predictions"]) == (1, 1)
    distance = evidence["regions"]["lesion"]["measures"]["hd95_directed_mm"]
    assert (distance["minimum"], distance["penalised"], distance["mean_of_defined"]) == (0, 2, 0)
    assert "MSSEG" in (study[1] / "t_segcard.html").read_text()
    chosen = "--participant-label", "01", "--protocol", "wmh2017", "--require"
    assert group(study, tmp_path, *chosen, "reference.dice_mean>=0.99")[0] == 0
    assert group(study, tmp_path, *chosen, "reference.dice_mean<0.99")[0] == 1


def test_a_prediction_on_the_t1w_grid_is_brought_onto_the_reference(study, tmp_path):
    from nibabel.processing import resample_from_to

    t1 = nib.load(next(study[0].glob("sub-01/anat/*_T1w.nii*")))
    assert t1.shape != nib.load(study[2][0]).shape
    resample_from_to(nib.load(study[2][0]), t1, order=0).to_filename(tmp_path / "sub-01xclean.nii")
    code, card = group(study, tmp_path, "--participant-label", "01")
    assert code == 0
    assert card["evidence"]["reference"]["dice_mean"] > 0.8


def test_a_tool_that_writes_labels_is_scored_label_by_label(study, tmp_path):
    image = nib.load(study[2][0])
    labels = np.zeros(image.shape, np.uint8)
    labels[20:30, 20:30, 10:20], labels[40:50, 20:30, 10:20] = 17, 53
    nib.Nifti1Image(labels, image.affine).slicer[10:60].to_filename(tmp_path / "r.nii")
    labels[45:50] = 0
    labels[62:67, 20:30, 10:20] = 17  # beyond the cropped reference, and false
    nib.Nifti1Image(labels, image.affine).to_filename(tmp_path / "sub-01xclean.nii")
    code, card = group(
        study, tmp_path, "--participant-label", "01", "--reference", tmp_path / "r.nii"
    )
    regions = card["evidence"]["reference"]["regions"]
    dice = {name: region["measures"]["dice"]["mean"] for name, region in regions.items()}
    assert (code, dice) == (0, pytest.approx({"class17": 0.8, "class53": 2 / 3}))
    assert "Worst label: Label 53" in (study[1] / "t_segcard.html").read_text()
