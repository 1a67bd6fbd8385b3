import numpy as np
import pytest

from bidsgate.errors import DataError
from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.intensity import as_magnitude, true_zero
from bidsgate.imaging.phantom.tissues import MODALITIES
from tests.anatomy import perturb
from tests.phantoms import phantom


def kept(image, brain):
    return image, brain


def padded(image, brain):
    return image.with_data(image.data * (np.arange(image.grid.shape[2]) > 15)), brain


@pytest.mark.parametrize("modality", MODALITIES)
@pytest.mark.parametrize("change", [kept, perturb.stripped, perturb.noisy, perturb.slab, padded])
def test_the_zero_follows_any_shift_and_gain(modality, change):
    made = phantom(modalities=MODALITIES)
    image, brain = change(made.scan.images[modality], made.brain)
    assert true_zero(image, modality) == 0
    assert as_magnitude(image, modality) is image
    level = float(np.median(image.data[brain.data]))
    for gain, shift in ((1 / level, -0.6), (1, 0.3 * level), (1e3, -2e3 * level)):
        zero = true_zero(image.with_data(gain * image.data + np.float32(shift)), modality)
        assert zero == pytest.approx(shift, abs=0.02 * gain * level)


def test_padding_after_a_shift_is_not_taken_for_the_zero():
    made = phantom()
    level = float(np.median(made.scan.structural.data[made.brain.data]))
    image, _ = padded(*perturb.raised(made.scan.structural, made.brain))
    assert true_zero(image, "T1w") == pytest.approx(level, rel=0.02)


@pytest.mark.parametrize("modality", MODALITIES)
def test_a_zero_that_was_lost_is_refused_by_name(modality):
    made = phantom(modalities=MODALITIES)
    image, _ = perturb.z_scored_within(made.scan.images[modality], made.brain)
    with pytest.raises(DataError, match=f"{modality} was normalised"):
        true_zero(image, modality)


def test_white_matters_level_is_measured_from_the_true_zero():
    made = phantom()
    shifted = Scan({m: i.with_data(i.data / 50 - 7) for m, i in made.scan.images.items()})
    anatomy = estimate_anatomy(shifted)
    for modality, image in made.scan.images.items():
        zero, level = anatomy.white_level(modality)
        assert zero == pytest.approx(-7, abs=0.01 * level)
        assert level == pytest.approx(np.median(image.data[made.white_matter.data]) / 50, rel=0.02)


def test_loud_noise_is_removed_only_where_it_stands_in_for_air():
    made = phantom()
    image, brain = made.scan.structural, made.brain
    quiet = as_magnitude(perturb.mp2rage(image, brain)[0], "T1w").data
    assert np.mean(quiet[image.data < 0.1 * np.median(image.data[brain.data])] == 0) > 0.97
    assert np.mean(quiet[made.white_matter.data] > 0) > 0.99
    everywhere = perturb.noisy(image, brain, 0.4)[0]
    assert as_magnitude(everywhere, "T1w") is everywhere
