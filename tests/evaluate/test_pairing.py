"""Which prediction goes with which reference. The files need no content."""

from pathlib import Path

import pytest

from bidsgate.errors import DataError, MissingInputError
from bidsgate.experiments.reference.pairing import assign, cases_of
from bidsgate.storage.patterns import Pattern


def paired(files, reference, pred):
    for name in files.split():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    sides = Pattern(reference, "reference"), Pattern(pred, "pred")
    true, found = (assign(side, cases_of(sides[0])) for side in sides)
    return {base: (true[base], found[base]) for base in true}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("true", "predicted", "reference", "pred", "case"),
    [
        ("r/case#.nii.gz", "p/case#.nii", "r", "p", "case#"),
        ("r/case#_gt.nii.gz", "p/pred_case#.mgz", "r/", "./p", "case#"),
        ("r/case#/seg.nii.gz", "p/case#.nii.gz", "r", "p", "case#"),
        ("r/BraTS-#/BraTS-#-seg.nii.gz", "p/BraTS-#.nii.gz", "r", "p", "BraTS-#"),
        ("d/a#_x.nii.gz", "d/b#_y.nii.gz", "d/a*_x.nii.gz", "d/b*_y.nii.gz", "a#_x"),
        ("r/a/b/n#.nii.gz", "p/a/b/n#.nii.gz", "r/**/*.nii.gz", "p", "a/b/n#"),
        ("r/n#_a.nii.gz", "p/n#/b.mgz", "r/{subject}_a.nii.gz", "p/{subject}/b.mgz", "n#"),
        ("r/n#_a.nii.gz", "p/n#.nii.gz", "r/{base}_a.nii.gz", "p", "n#"),
        ("r/c_000#.nii.gz", "p/c_000#.nii.gz", "r", "p", "c_000#"),
        ("r/c_#.nii.gz", "p/c_#_0000.nii.gz", "r", "p", "c_#"),
        ("r/c_#.nii.gz", "p/c_#_0000/c_#_0000_seg.nii.gz", "r", "p", "c_#"),
        ("r/c#_seg.nii.gz", "p/c#_flair/c#_flair_trans.nii.gz", "r", "p", "c#"),
        ("r/c#/seg.nii.gz", "p/c#/flair/flair_seg.nii.gz", "r", "p", "c#"),
        ("r/seg#.nii", "p/img#/img#_seg.nii", "r/seg{base}.nii", "p/img{base}/*.nii", "#"),
        ("r/n#.nii.gz", "p/n#_b.nii.gz", "r", "p/{base}*.nii.gz", "n#"),
        ("r/sub-#_m.nii", "p/#_x.nii", "r/sub-*_m.nii", "p/*_x.nii", "sub-#"),
        ("r/sub-#_space-MNI_mask.nii", "p/sub-#_space-MNI_dseg.nii", "r", "p", "sub-#"),
        ("r/sub-#/func/sub-#_mask.nii", "p/sub-#/func/sub-#_dseg.nii", "r", "p", "sub-#"),
        ("r/sub-#.nii", "p/sub-#xa/sub-#xa_mask.nii", "r", "p/{subject}xa/*mask.nii", "sub-#"),
        ("r/sub-#xa/sub-#xa_mask.nii", "p/sub-#.nii", "r/{subject}xa/*mask.nii", "p", "sub-#"),
        ("r/n#.nii.gz", "p/n#/b.mgz", "r", "p/{base}/b.mgz", "n#"),
        ("r/sub-#/anat/sub-#_label-L_mask.nii", "p/sub-#_acq-x_desc-a_dseg.nii", "r", "p", "sub-#"),
        (
            "r/sub-#/sub-#_mask.nii",
            "p/sub-#_space-flair_seg.nii",
            "r/{subject}/{session}/{subject}_{session}_mask.nii",
            "p/{subject}*_seg.nii",
            "sub-#",
        ),
        (
            "r/sub-a/ses-#/sub-a_ses-#_mask.nii",
            "p/sub-a_ses-#.nii",
            "r/{subject}/{session}/{subject}_{session}_mask.nii",
            "p/{base}.nii",
            "sub-a_ses-#",
        ),
    ],
)
def test_files_are_paired_by_name_and_a_gap_shifts_nothing(true, predicted, reference, pred, case):
    numbers = "1", "10", "2"
    files = [true.replace("#", "0")] + [
        n.replace("#", i) for n in (true, predicted) for i in numbers
    ]
    found = paired(" ".join(files), reference, pred)
    assert isinstance(found.pop(case.replace("#", "0"))[1], MissingInputError)
    assert found == {
        case.replace("#", i): (Path(true.replace("#", i)), Path(predicted.replace("#", i)))
        for i in numbers
    }


def test_scans_and_brain_masks_beside_the_reference_are_passed_over():
    brats = paired("r/a/a-t1c.nii r/a/a-t2f.nii r/a/a-seg.nii p/a.nii", "r", "p")
    assert brats == {"a": (Path("r/a/a-seg.nii"), Path("p/a.nii"))}
    bids = paired("b/sub-1_desc-brain_mask.nii b/sub-1_label-L_mask.nii q/sub-1.nii", "b", "q")
    assert bids == {"sub-1": (Path("b/sub-1_label-L_mask.nii"), Path("q/sub-1.nii"))}


def test_a_prediction_never_stands_for_two_cases():
    found = paired("r/sub-1_run-1.nii r/sub-1_run-2.nii p/sub-1.nii", "r", "p")
    assert all("of both sub-1_run-1 and sub-1_run-2" in str(p) for _, p in found.values())
    found = paired("s/sub-1.nii s/sub-1_acq-x.nii q/sub-1_acq-x.nii", "s", "q")
    assert isinstance(found["sub-1"][1], MissingInputError)
    assert found["sub-1_acq-x"][1] == Path("q/sub-1_acq-x.nii")


def test_two_candidates_are_named():
    error = paired("r/a.nii p/a_pred.nii p/a_seg.nii", "r", "p")["a"][1]
    assert isinstance(error, DataError)
    assert "p/a_pred.nii, p/a_seg.nii" in str(error)


def test_files_that_share_only_a_number_are_listed_and_not_paired():
    error = paired("r/seg3.nii p/img3.nii", "r", "p")["seg3"][1]
    assert "is it img3?" in str(error)


def test_a_near_match_is_named():
    found = paired("r/sub-1.nii p/sub-1_space-flair.nii", "r", "p/{subject}_space-FLAIR.nii")
    assert "is it sub-1_space-flair.nii?" in str(found["sub-1"][1])
