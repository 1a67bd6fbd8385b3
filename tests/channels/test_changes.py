"""What each change does to each channel, and which images are taken to be co-registered."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.experiments.robustness import corruptions
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.pictures import find_brain
from bidsgate.transforms import acquisition
from tests.anatomy import perturb
from tests.app.helpers import QUICK, run, save, voxels
from tests.channels.patients import patient
from tests.phantoms import phantom, write_dataset

CANCELLING = ("biasField", "contrastCompression", "contrastExpansion")


def stroke(unit=1.0):
    images, _, affine = patient()
    grid = Grid(images["ADC"].shape, affine)
    return Scan({"trace": Image(images["trace"], grid), "ADC": Image(images["ADC"] * unit, grid)})


def corrupted(scan, name, severity=3, seed=0):
    plan = corruptions.draw(scan, np.random.default_rng(seed), name, severity)
    return corruptions.apply(scan, plan)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_a_rescanned_map_keeps_its_values_on_either_side(seed):
    scan = stroke()
    before = scan.images["ADC"].data
    copy = acquisition.apply(scan, acquisition.draw(scan, np.random.default_rng(seed)))
    after = copy.images["ADC"].data
    assert not np.array_equal(after, before)
    assert not after[before == 0].any()
    for half in np.array_split(np.arange(len(before)), 2):
        assert after[half].sum() == pytest.approx(before[half].sum(), rel=0.003)


# The voxels are as coarse as the harshest isotropic downsampling.
@pytest.mark.parametrize("name", sorted(corruptions.CORRUPTIONS.keys() - {"isoDownsample"}))
def test_a_corruption_reaches_the_map_unless_it_cancels_and_whatever_its_unit(name):
    scan = stroke()
    after, in_other_unit = corrupted(scan, name), corrupted(stroke(1e6), name)
    adc = after.images["ADC"].data
    assert not np.array_equal(after.images["trace"].data, scan.images["trace"].data)
    assert np.array_equal(adc, scan.images["ADC"].data) == (name in CANCELLING)
    assert np.allclose(in_other_unit.images["ADC"].data, 1e6 * adc, atol=1e4 * adc.max())
    assert adc.min() >= 0


def test_noise_in_a_map_has_no_floor():
    before = stroke().images["ADC"].data
    after = corrupted(stroke(), "ricianNoise").images["ADC"].data
    assert not after[before == 0].any()
    assert after.sum() == pytest.approx(before.sum(), rel=0.01)


@pytest.mark.parametrize("name", ["motion", "ghosting"])
def test_an_artefact_cancels_in_a_map_of_one_tissue(name):
    adc = stroke().images["ADC"]
    uniform = adc.with_data(np.float32(0.8) * (adc.data != 0))
    after = corrupted(Scan({"ADC": uniform}), name, 1).images["ADC"].data
    assert np.allclose(after, uniform.data, atol=0.01)


def test_a_map_is_moved_with_its_trace():
    flair = phantom(modalities=("T1w", "FLAIR", "T2w", "PDw"), stripped=True).scan.primary
    move = perturb.rigid((0, 0, 0), (3, 0, 2), (4, 1, 0))
    images = {name: each.moved(move) for name, each in stroke().images.items()}
    _, offsets = align(Scan({"FLAIR": flair, **images}))
    assert offsets["trace"].applied
    assert np.array_equal(offsets["ADC"].matrix, offsets["trace"].matrix)


def smeared(image, axis):
    """As thick slices along one axis, resampled and stripped again."""
    sigmas = np.where(np.arange(3) == axis, 5.0, 1.5)
    return image.with_data(ndimage.gaussian_filter(image.data, sigmas) * (image.data != 0))


def test_images_under_one_mask_are_trusted_unless_they_are_shown_to_be_misaligned():
    images = phantom(modalities=("T1w", "FLAIR", "T2w", "PDw"), stripped=True).scan.images
    flair, t1w = smeared(images["FLAIR"], 2), smeared(images["T1w"], 0)
    assert not align(Scan({"FLAIR": flair, "T1w": t1w}))[1]["T1w"].applied
    shifted = images["T1w"].with_data(np.roll(images["T1w"].data, 3, axis=1))
    offset = align(Scan({"FLAIR": images["FLAIR"], "T1w": shifted}))[1]["T1w"]
    assert (offset.applied, offset.shift_mm) == (True, pytest.approx(6, abs=0.5))
    with pytest.raises(DataError, match="T1w cannot be aligned"):
        align(Scan({"FLAIR": flair, "T1w": t1w.with_data(t1w.data[:, ::-1, ::-1])}))


def test_a_stripped_brain_can_be_pictured_whatever_it_shows():
    adc = stroke().images["ADC"]
    noise = adc.with_data((adc.data != 0) * np.random.default_rng(0).uniform(1, 9, adc.data.shape))
    for image, channel in ((adc, "ADC"), (noise, "FLAIR")):
        brain = find_brain(image, channel)
        volume_mm3 = np.count_nonzero(adc.data) * adc.grid.voxel_mm3
        assert brain.data.sum() * brain.grid.voxel_mm3 == pytest.approx(volume_mm3, rel=0.15)


@pytest.mark.parametrize("experiment", ["lesions", "virtual"])
def test_lesions_are_as_dark_in_the_enhanced_t1w_as_in_the_plain_one(tmp_path, experiment):
    bids, out = write_dataset(tmp_path / "bids", stripped=True), tmp_path / "out"
    t1w = phantom(stripped=True).scan.images["T1w"]
    save(bids / "sub-01/anat/sub-01_ce-gad_T1w.nii.gz", 2 * t1w.data, t1w.grid.affine)
    assert run(bids, out, "participant", "--experiments", experiment, "--budget", 2, QUICK) == 0
    case = next(out.glob(f"sourcedata/cases/sub-01x{experiment}*/anat"))
    plain, enhanced = (
        voxels(case / f"{case.parent.name}_{n}.nii.gz") for n in ("T1w", "ce-gad_T1w")
    )
    lost = (t1w.data - plain).sum()
    assert lost > 0
    assert (t1w.data - enhanced / 2).sum() == pytest.approx(lost, rel=0.15)
