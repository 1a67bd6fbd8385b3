import numpy as np
import pytest
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample, resample_like
from tests.anatomy import perturb, real
from tests.anatomy.perturb import dice
from tests.phantoms import phantom


def shifted(image, shift_mm):
    return image.moved(perturb.rigid((0, 0, 0), shift_mm=shift_mm))


def featureless():
    """A scan that the template cannot fit."""
    brain = phantom().brain
    noise = np.random.default_rng(0).random(brain.grid.shape, np.float32)
    return Scan({"T1w": brain.with_data(brain.data * (9 + noise))})


@pytest.mark.parametrize("value", [True, np.uint8(255)])
def test_a_mask_is_used_exactly_in_any_axis_order(value):
    brain = phantom().brain
    mask = perturb.restored(brain.with_data(brain.data * value), (2, 0, 1), (-1, 1, -1))
    assert np.array_equal(estimate_anatomy(phantom().scan, mask=mask).brain.data, brain.data)


def test_masks_may_come_on_another_grid():
    made = phantom()
    grid = Grid.covering(made.brain.grid.corners_mm, 1.3)
    mask, white = (resample(each, grid, "nearest") for each in (made.brain, made.white_matter))
    anatomy = estimate_anatomy(made.scan, mask=mask, wm_mask=white)
    assert dice(anatomy.brain.data, made.brain.data) > 0.99
    assert dice(anatomy.white_matter.data, resample_like(white, anatomy.grid).data) > 0.99


def test_generous_masks_and_ones_without_the_cerebellum_are_accepted():
    made = phantom()
    cerebrum = made.brain.data & ~np.isin(made.dseg.data, (7, 8, 46, 47, 15, 16))
    for data in (ndimage.binary_dilation(made.brain.data, iterations=2), cerebrum):
        anatomy = estimate_anatomy(made.scan, mask=made.brain.with_data(data))
        assert np.array_equal(anatomy.brain.data, data)
        assert resample_like(anatomy.brain, anatomy.grid).data[anatomy.white_matter.data].all()


@pytest.mark.parametrize(
    "shift_mm", [(17, 0, 0), (0, -17, 0), (0, 0, 17), (0, 0, -17), (900, 0, 0)]
)
@pytest.mark.parametrize(
    ("option", "truth"), [("mask", "brain"), ("wm_mask", "white_matter"), ("dseg", "dseg")]
)
def test_an_override_off_the_brain_is_refused(option, truth, shift_mm):
    given = shifted(getattr(phantom(), truth), shift_mm)
    with pytest.raises(DataError, match="--" + option.replace("_", "-")):
        estimate_anatomy(phantom().scan, **{option: given})


@pytest.mark.parametrize(("value", "cause"), [(0, "is empty"), (1, "--mask")])
def test_an_empty_or_full_mask_is_refused(value, cause):
    brain = phantom().brain
    with pytest.raises(DataError, match=cause):
        estimate_anatomy(phantom().scan, mask=brain.with_data(np.full(brain.grid.shape, value)))


def test_a_three_class_map_is_not_taken_for_freesurfers():
    made = phantom()
    classes = made.dseg.with_data(made.brain.data + made.white_matter.data.astype(np.uint8))
    with pytest.raises(DataError, match="FreeSurfer's labels"):
        estimate_anatomy(made.scan, dseg=classes)


def test_labels_supply_everything_when_the_template_does_not_fit():
    made = phantom()
    anatomy = estimate_anatomy(featureless(), dseg=made.dseg)
    labels = resample_like(made.dseg, anatomy.grid).data
    assert anatomy.has_locations
    assert dice(anatomy.brain.data, made.brain.data) > 0.98
    assert np.array_equal(anatomy.ventricles.data, np.isin(labels, (4, 43)))
    assert dice(anatomy.cortex.data, np.isin(labels, (3, 42))) > 0.99
    assert (
        dice(anatomy.white_matter.data, resample_like(made.white_matter, anatomy.grid).data) > 0.99
    )


def test_a_poor_fit_blocks_only_what_was_not_given():
    made = phantom()
    anatomy = estimate_anatomy(featureless(), mask=made.brain)
    assert anatomy.depth_mm.data.max() > 30
    with pytest.raises(DataError, match="--wm-mask"):
        _ = anatomy.white_matter
    anatomy = estimate_anatomy(featureless(), mask=made.brain, wm_mask=made.white_matter)
    assert (
        dice(anatomy.white_matter.data, resample_like(made.white_matter, anatomy.grid).data) > 0.99
    )
    assert not anatomy.has_locations
    with pytest.raises(DataError, match="--dseg"):
        _ = anatomy.ventricles


def test_a_shifted_mask_is_refused_without_the_templates_help():
    with pytest.raises(DataError, match="--mask"):
        estimate_anatomy(featureless(), mask=shifted(phantom().brain, (17, 0, 0)))


@pytest.mark.data
def test_a_real_aseg_gives_the_brain_with_its_sulci():
    image, brain = real.head("heads/sub-mne")
    aseg = real.derived("heads/sub-mne", "freesurfer")
    white = aseg.with_data(np.isin(aseg.data, (2, 41)))
    anatomy = estimate_anatomy(Scan({"T1w": image}), dseg=aseg, wm_mask=white)
    assert dice(anatomy.brain.data, brain.data) > dice(aseg.data > 0, brain.data) + 0.02
    assert anatomy.white_matter.data.sum() == white.data.sum()
