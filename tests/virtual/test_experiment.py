"""The `virtual` experiment through the command, with tools whose answer is known."""

import hashlib
import json
import re
import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bidsgate.experiments.virtual.error import DICE_ERROR
from tests.app.helpers import QUICK, read, run, save, tree, voxels
from tests.outside import DATA
from tests.phantoms import LESION_MASK, phantom, write_dataset

ONLY = ("--experiments", "virtual", QUICK, "--nprocs", 1)
HEAD = phantom(1, lesions=4)


class Run:
    """One subject's cases, and a way to score any mask on the first."""

    def __init__(self, bids, out, subject, *options):
        self.bids, self.out, self.subject = bids, out, subject
        assert run(bids, out, "participant", *ONLY, "--participant-label", subject, *options) == 0
        self.stem = f"{out}/{subject}/anat/{subject}_desc-virtual1"
        self.labels = voxels(f"{self.stem}_dseg.nii.gz")
        self.truth, self.zone = self.labels > 0, voxels(f"{self.stem}Unjudged_mask.nii.gz") > 0

    def card(self, name, mask, image=""):
        affine = nib.load(f"{self.stem}{image}_dseg.nii.gz").affine
        pred = save(self.out.parent / name / f"{self.subject}xvirtual1.nii.gz", mask, affine).parent
        only = (*ONLY, "--participant-label", self.subject)
        assert run(self.bids, self.out, "group", *only, "--pipeline", name, "--pred", pred) == 0
        return self.out / f"{name}_segcard.json"

    def score(self, *arguments):
        return read(self.card(*arguments))["evidence"]["virtual"]


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("bids"), masks=True, lesions=4)


@pytest.fixture(scope="module")
def heavy(bids, tmp_path_factory):
    options = ("--lesion-load", 20, "--lesion-mask", f"{bids}/{LESION_MASK}")
    return Run(bids, tmp_path_factory.mktemp("heavy") / "out", "sub-01", *options)


def test_the_zone_is_the_given_mask_and_a_perfect_tool_scores_one(heavy):
    own = HEAD.lesions.data > 0
    assert not (own & ~heavy.truth & ~heavy.zone).any()
    assert not (heavy.zone & ~ndimage.binary_dilation(own)).any()
    found = heavy.score("perfect", heavy.truth | own)
    ones = ("dice", "lesion_f1", "lesion_recall", "lesion_precision", "volume_ratio")
    assert [found[name] for name in ones] == [1] * 5
    assert (found["false_lesions_per_scan"], found["false_volume_mm3_per_scan"]) == (0, 0)
    assert found["load_ml"] == pytest.approx(20, rel=0.15)


@pytest.mark.parametrize("tissue", ["outside_brain", "cortex", "fluid"])
def test_false_marks_cost_their_volume_and_are_put_where_they_lie(heavy, tissue):
    marks = {
        "outside_brain": ndimage.distance_transform_edt(~HEAD.brain.data).round() == 5,
        "cortex": np.isin(HEAD.dseg.data, (3, 42)),
        "fluid": ndimage.binary_erosion(np.isin(HEAD.dseg.data, (4, 43))),
    }[tissue] & ~(heavy.truth | heavy.zone)
    found, true = heavy.score(tissue.replace("_", ""), heavy.truth | marks), heavy.truth.sum()
    assert found["dice"] == pytest.approx(2 * true / (2 * true + marks.sum()))
    assert found["false_volume_mm3_per_scan"] == pytest.approx(8 * marks.sum())
    assert found["false_by_tissue"][tissue]["mm3_per_scan"] > 0.7 * 8 * marks.sum()


def test_the_largest_misses_are_pictured_each_with_why_it_counts_as_missed(heavy):
    sizes = np.bincount(heavy.labels.ravel())
    largest, second, third = np.argsort(-sizes[1:], kind="stable")[:3] + 1
    mask = np.zeros_like(heavy.truth)
    mask[tuple(np.argwhere(heavy.labels == largest)[0])] = True
    around = ndimage.binary_dilation(heavy.labels == third, iterations=6)
    mask |= (heavy.labels == third) | (around & ~heavy.truth)
    page = heavy.card("misses", mask).with_suffix(".html").read_text()
    gallery = page.partition("The largest of the missed lesions")[2].partition("<h4>")[0]
    captions = re.findall("</a>: (.*?)</figcaption>", gallery)
    assert len(captions) == 4
    reasons = ("Only", "Not marked at all", "of which over 70 % is false")
    for caption, label, reason in zip(captions, (largest, second, third), reasons, strict=False):
        assert caption.startswith(f"{8 * sizes[label]:,}")
        assert reason in caption


def test_the_lesions_that_are_dropped_are_those_named_and_compare_fails(heavy, tmp_path):
    large = np.bincount(heavy.labels.ravel()) * 8 > 2000
    cards = heavy.card("all", heavy.truth), heavy.card("small", ~large[heavy.labels])
    by_size = read(cards[1])["evidence"]["virtual"]["by_size"]
    assert (by_size["2000-infmm3"]["n"], by_size["2000-infmm3"]["found"]) == (large[1:].sum(), 0)
    assert by_size["0-100mm3"]["found"] == by_size["0-100mm3"]["n"] > 0
    assert run("compare", *cards, "--out", tmp_path, "--fail-on-regression") == 1


def test_marking_everything_earns_no_lesion(heavy):
    found = heavy.score("everything", np.ones_like(heavy.truth))
    assert found["dice"] < 0.02
    assert found["lesion_f1"] < 0.01  # the zone can enclose a lesion, and so outline it


def test_a_mask_on_the_t1w_is_scored_on_its_grid(tmp_path):
    bids = write_dataset(tmp_path / "bids", flair_slice_mm=4.0)
    made = Run(bids, tmp_path / "out", "sub-01")
    assert read(f"{made.stem}_dseg.json")["load_source"] == "floor"
    found = made.score("t1", voxels(f"{made.stem}OnT1w_dseg.nii.gz") > 0, "OnT1w")
    assert (found["dice"], found["lesion_f1"]) == (1, 1)


def test_lesions_beyond_a_slab_count_against_a_mask_on_it(tmp_path):
    bids = write_dataset(tmp_path / "bids", modalities=("T1w", "FLAIR", "T2w"))
    whole = nib.load(path := bids / "sub-01/anat/sub-01_T2w.nii.gz")
    nib.Nifti1Image(np.asarray(whole.dataobj), whole.affine).slicer[:, 44:64].to_filename(path)
    made = Run(bids, tmp_path / "out", "sub-01")
    within, true = made.truth[:, 44:64], made.truth.sum()
    found = made.score("slab", within, "OnT2w")
    assert found["dice"] == pytest.approx(2 * within.sum() / (within.sum() + true))
    assert 0 < found["lesion_recall"] < 0.8


def test_more_cases_have_other_patients_and_keep_the_first(bids, tmp_path):
    first = Run(bids, tmp_path, "sub-01")
    again = Run(bids, tmp_path, "sub-01", "--virtual-cases", 2)
    assert np.array_equal(first.labels, again.labels)
    second = voxels(f"{first.stem[:-1]}2_dseg.nii.gz") > 0
    assert (second & first.truth).sum() < 0.3 * second.sum()


def test_replay_rebuilds_the_patient_whatever_the_options_for_drawing(heavy, tmp_path):
    mask = ("--lesion-mask", f"{heavy.bids}/{LESION_MASK}")
    again = Run(heavy.bids, tmp_path, "sub-01", "--replay", heavy.out, "--seed", 9, *mask)
    assert tree(tmp_path / "sourcedata/cases/sub-01xvirtual1") == tree(
        heavy.out / "sourcedata/cases/sub-01xvirtual1"
    )
    assert read(f"{again.stem}_dseg.json")["plan"] == read(f"{heavy.stem}_dseg.json")["plan"]


def test_replay_refuses_other_masks_and_a_damaged_plan(heavy, tmp_path, capsys):
    saved = shutil.copytree(heavy.out, tmp_path / "saved")
    replay = (heavy.bids, tmp_path / "out", "participant", *ONLY, "--replay", saved)
    assert run(*replay) == 65
    assert "planned with another --lesion-mask" in capsys.readouterr().err
    truth = read(f"{heavy.stem}_dseg.json")
    truth["plan"]["lesions"]["bits"] = "AAAA"
    (saved / "sub-01/anat/sub-01_desc-virtual1_dseg.json").write_text(json.dumps(truth))
    assert run(*replay, "--lesion-mask", f"{heavy.bids}/{LESION_MASK}") == 65
    assert "virtual1_dseg.json: a saved lesion's outline is damaged" in capsys.readouterr().err


def test_a_library_of_ones_own_must_be_in_mni_space(bids, tmp_path, capsys):
    ball = ((np.indices((21, 21, 21)) - 10) ** 2).sum(axis=0) <= 49
    for name, corner_mm in (("mni", (16, -25, 24)), ("scanner", (110, 140, 60))):
        save(tmp_path / name / "a.nii.gz", ball, nib.affines.from_matvec(np.eye(3), corner_mm))
    made = Run(bids, tmp_path / "out", "sub-01", "--lesion-library", tmp_path / "mni")
    digest = hashlib.sha256((tmp_path / "mni/a.nii.gz").read_bytes()).hexdigest()
    assert read(f"{made.stem}_dseg.json")["maps"] == [digest[:12]]
    wrong = ("--lesion-library", tmp_path / "scanner")
    assert run(bids, tmp_path / "refused", "participant", *ONLY, *wrong) != 0
    assert "a.nii.gz: its lesions are not in the white matter of MNI" in capsys.readouterr().err


@pytest.mark.parametrize("cause", ["over a quarter of the brain", "mostly outside the brain"])
def test_a_lesion_mask_that_cannot_be_one_is_refused(bids, tmp_path, capsys, cause):
    speck = np.zeros_like(HEAD.brain.data)
    speck[:3, :3, :3] = True
    save(
        tmp_path / "sub-01.nii.gz",
        speck if "outside" in cause else HEAD.brain.data,
        HEAD.brain.grid.affine,
    )
    wrong = ("--lesion-mask", tmp_path / "{subject}.nii.gz")
    assert run(bids, tmp_path / "out", "participant", *ONLY, *wrong) != 0
    assert cause in capsys.readouterr().err


@pytest.mark.data
def test_on_a_real_patient_only_a_good_tool_scores_well(tmp_path):
    bids = DATA / "ms-1mm"
    made = Run(bids, tmp_path / "out", "sub-07")
    expert = voxels(bids / "derivatives/expert/sub-07/anat/sub-07_label-L_mask.nii.gz") > 0
    assert made.score("perfect", made.truth | expert)["dice"] >= 0.9
    assert (made.truth.sum(), made.zone.sum() < 20_000) == (pytest.approx(1300, rel=0.3), True)
    t1 = voxels(bids / "sub-07/anat/sub-07_T1w.nii.gz")
    white = (t1 > np.percentile(t1[t1 > 0], 60)) | made.truth
    for name, mask in (("white", white), ("zone", made.zone | expert)):
        found = made.score(name, mask)
        assert max(found["dice"], found["lesion_f1"]) < 0.1


def test_the_card_tells_these_scans_from_further_patients(heavy):
    half = heavy.truth & (np.arange(heavy.truth.shape[1])[:, None] % 2 == 0)
    card = heavy.card("half", half)
    dice, page = read(card)["evidence"]["virtual"]["dice"], card.with_suffix(".html").read_text()
    low, high = dice - DICE_ERROR.most, dice + DICE_ERROR.most
    first_screen = page.partition("<nav>")[0]
    assert f"ml, experts would give {low:.2f} to {high:.2f}<" in first_screen
    assert "own load may be another" in page
    assert "too few subjects to tell for further patients" in page
    assert f"off by {DICE_ERROR.mean} in Dice" in page
