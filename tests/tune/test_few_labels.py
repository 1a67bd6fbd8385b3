"""Reference masks of only some scans correct the virtual Dice."""

import shutil

import numpy as np
import pytest

from bidsgate.experiments.virtual.error import DICE_ERROR, DICE_SCATTER
from bidsgate.stats.correction import Correction
from tests.app.helpers import read, run

VIRTUAL = ("--experiments", "virtual")


def test_one_mask_completes_the_card_and_moves_the_estimate_part_of_the_way(study, tmp_path):
    def blind_to_real_lesions(lesions, subject, condition):
        marks = lesions.copy()
        if condition == "clean":
            marks.flat[np.flatnonzero(marks)[::3]] = False  # a Dice of 0.8
        return marks

    study.predict("few", blind_to_real_lesions)
    (masks := tmp_path / "masks").mkdir()
    assert study.group("few", *VIRTUAL, "--reference", masks) != 0

    shutil.copy(study.own_mask("sub-02"), masks)
    card = study.card("few", *VIRTUAL, "--reference", masks)
    found, expert = card["evidence"]["virtual"], card["evidence"]["reference"]["dice_mean"]
    assert (card["verdict"]["status"], found["dice"]) == ("measured", 1)
    assert expert == pytest.approx(0.8, abs=0.01)
    others = found["corrected_dice_unlabelled"]
    assert 0.88 < others < 0.96
    assert found["corrected_dice"] == pytest.approx((expert + 2 * others) / 3)
    assert found["intervals"]["corrected_dice"]["low"] < 0.8
    assert "2 more had no mask" in study.page("few")

    again = tmp_path / "again"
    assert run("segcard", "few", "--bidsgate", study.out / "few_segcard.json", "--out", again) == 0
    assert read(f"{again}.json")["evidence"] == card["evidence"]


@pytest.mark.parametrize("labelled", [1, 2, 10])
def test_the_correction_helps_and_its_interval_holds(labelled):
    rng = np.random.default_rng(labelled)
    errors, uncorrected, held = [], [], []
    for bias in rng.laplace(0, 0.05, 300):
        residuals = bias + rng.normal(0, 0.08, labelled + 5)
        correction = Correction.of(residuals[:labelled], 0.05, 0.08)
        truth = residuals[labelled:].mean()
        errors.append(abs(correction.bias - truth))
        uncorrected.append(abs(truth))
        held.append(errors[-1] <= correction.reach(5))
    assert np.mean(errors) < np.mean(uncorrected)
    assert 0.92 <= np.mean(held) < 1


def test_large_residuals_that_agree_are_believed():
    assert Correction.of([-0.5, -0.52, -0.48], 0.05, 0.08).bias < -0.4


def test_the_interval_holds_when_one_scan_in_five_is_far_off():
    """As in a real cohort, where the two with masks are seldom the hard one."""
    rng = np.random.default_rng(0)
    held = []
    for _ in range(400):
        residuals = rng.normal(-0.02, 0.04, 5)
        residuals[rng.integers(5)] -= 0.27
        correction = Correction.of(residuals[:2], DICE_ERROR.mean, DICE_SCATTER)
        held.append(abs(residuals[2:].mean() - correction.bias) <= correction.reach(3))
    assert np.mean(held) >= 0.9
