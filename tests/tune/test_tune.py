"""`--tune`, `--threshold` and `--min-mm3` through the command."""

import numpy as np
import pytest
from scipy import ndimage

from tests.app.helpers import run

VIRTUAL = ("--experiments", "virtual")
SPECKS = np.s_[2:30:4, 2:30:4, 2]  # 49 voxels of 8 mm³, in the air


def chances(lesions, *_):
    """Lesions at 0.87, within a halo at 0.72; and specks that no threshold removes."""
    values = np.float32(0.72) * ndimage.binary_dilation(lesions)
    values[lesions] = 0.87
    values[SPECKS] = 0.9
    return values


def with_specks(lesions, *_):
    return chances(lesions) > 0.8


def test_the_planted_setting_is_found_and_gives_its_dice_when_applied(study, tmp_path):
    study.predict("halo", chances, "probseg")
    found = study.card("halo", *VIRTUAL, "--tune")["evidence"]["virtual"]
    tuned = found["tuned"]
    assert (tuned["threshold"], tuned["min_mm3"]) == (0.8, 10)
    assert found["tuned_for_f1"]["min_mm3"] == 10
    assert tuned["gain"] == pytest.approx(tuned["held_out_dice"] - found["dice"], abs=1e-3)
    assert tuned["gain"] > 0.3
    assert "Virtual Dice by threshold" in study.page("halo")
    tuned_card = (study.out / "halo_segcard.json").rename(tmp_path / "tuned.json")

    card = study.card("halo", "--threshold", 0.8, "--min-mm3", 10)
    for name in ("dice", "lesion_f1"):
        assert card["evidence"]["virtual"][name] == pytest.approx(tuned[name], abs=1e-4)
    assert card["evidence"]["injection"]["fp_components_per_scan"] <= 8  # the scan's own lesions
    assert "threshold of 0.8" in study.page("halo")
    assert "less than 10 mm³" in study.page("halo")
    assert run("compare", tuned_card, study.out / "halo_segcard.json", "--out", tmp_path) == 0


def test_a_mask_has_only_its_size_tuned_unless_probabilities_lie_beside_it(study):
    first = (*VIRTUAL, "--participant-label", "01", "--tune")
    study.predict("both", with_specks)
    alone = study.card("both", *first)["evidence"]["virtual"]
    assert (alone["tuned"]["threshold"], alone["tuned"]["min_mm3"]) == (None, 10)
    assert "two subjects" in alone["tuned"]["undefined"]["gain"]
    study.predict("both", chances, "probseg")
    beside = study.card("both", *first)["evidence"]["virtual"]
    assert (beside["tuned"]["threshold"], beside["dice"]) == (0.8, alone["dice"])


def test_a_map_from_0_to_255_is_swept_on_its_own_scale(study):
    study.predict("bytes", lambda *case: np.uint8(255 * chances(*case)))
    card = study.card("bytes", *VIRTUAL, "--participant-label", "01", "--tune", "--threshold", 128)
    assert card["evidence"]["virtual"]["tuned"]["threshold"] == pytest.approx(0.8 * 256)
