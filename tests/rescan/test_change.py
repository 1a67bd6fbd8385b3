import numpy as np
import pytest
from hypothesis import given, settings
from scipy import ndimage, stats

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.results.acquisition import RescanPlan
from bidsgate.transforms import acquisition
from bidsgate.transforms.signal import add_rician_noise, magnitude_zero
from tests.phantoms import phantom
from tests.robustness.orders import ORDERS, restored


def block(values=100.0):
    data = np.zeros((50, 56, 44), np.float32, order="F")
    data[5:-5, 5:-5, 5:-5] = values
    return Scan({"T1w": Image(data, Grid(data.shape, np.diag([1.0, 1.0, 2.0, 1.0])))})


def copy_of(scan, seed=0, **options):
    plan = acquisition.draw(scan, np.random.default_rng(seed), **options)
    return plan, acquisition.apply(scan, plan)


@pytest.mark.parametrize("seed", range(5))
def test_the_bias_is_smooth_and_ten_per_cent_peak_to_peak_around_the_gain(seed):
    plan, copy = copy_of(block(), seed, noise=0)
    gain = plan.images["T1w"].gain
    field = copy.primary.data[5:-5, 5:-5, 5:-5] / (100 * gain)
    assert 0.95 <= gain <= 1.05
    assert (field.min(), field.max()) == pytest.approx((0.95, 1.05), abs=1e-5)
    assert max(np.abs(np.diff(field, axis=axis)).max() for axis in range(3)) < 0.012


def test_the_noise_is_one_and_a_half_per_cent_of_the_99th_percentile():
    _, copy = copy_of(block(), bias=0, gain=0)
    assert copy.primary.data[5:-5, 5:-5, 5:-5].std() == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize("signal", [0.0, 1.0, 5.0])
@pytest.mark.parametrize("unit", [1e-25, 1.0, 1e25])
def test_the_noise_follows_rices_distribution_in_any_unit(signal, unit):
    noisy = add_rician_noise(np.full(100_001, signal * unit, np.float32), unit, seed=3) / unit
    assert stats.kstest(noisy, stats.rice(signal).cdf).pvalue > 0.01
    assert abs(np.corrcoef(noisy[1:], noisy[:-1])[0, 1]) < 0.01


def test_dim_voxels_are_not_zeroed():
    values = np.full((40, 46, 34), 0.1)
    values[:20] = 100
    _, copy = copy_of(block(values))
    assert copy.primary.data[5:-5, 5:-5, 5:-5].min() > 0


def test_zeros_in_noisy_air_get_noise_like_their_neighbours():
    air = np.random.default_rng(0).integers(0, 4, (30, 30, 30)).astype(np.float32)
    air[10:20, 10:20, 10:20] = 100
    _, copy = copy_of(Scan({"T1w": Image(air, Grid(air.shape, np.eye(4)))}))
    assert copy.primary.data.min() > 0


def test_a_stripped_background_stays_zero():
    scan = phantom(stripped=True).scan
    for reposition in (False, True):
        _, copy = copy_of(scan, reposition=reposition)
        for modality, image in scan.images.items():
            before, after = image.data != 0, copy.images[modality].data != 0
            assert after.sum() == pytest.approx(before.sum(), rel=0.01)
            assert (before == after).all() != reposition


def test_each_image_has_its_own_draws():
    image = block().primary
    _, copy = copy_of(Scan({"T1w": image, "FLAIR": image}), bias=0, gain=0)
    t1, flair = (each.data[image.data != 0] for each in copy.images.values())
    assert abs(np.corrcoef(t1, flair)[0, 1]) < 0.02


def test_all_images_move_by_the_plans_matrix():
    spot, images = np.array([12.0, -9.0, 6.0]), {}
    for modality, spacing in {"T1w": (1, 1, 1), "FLAIR": (-1.5, 1.5, 2)}.items():
        affine = np.diag([*spacing, 1.0])
        affine[:3, 3] = -30 * np.sign(spacing)
        grid = Grid(tuple(60 // np.abs(spacing)), affine)
        points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
        images[modality] = Image(np.exp(-np.square(points - spot).sum(axis=-1) / 18), grid)
    plan, copy = copy_of(Scan(images), reposition=True, bias=0, noise=0)
    expected = (acquisition.movement_matrix(plan) @ [*spot, 1])[:3]
    assert np.linalg.norm(expected - spot) > 1
    for image in copy.images.values():
        found = image.grid.to_world(ndimage.center_of_mass(image.data))
        assert found == pytest.approx(expected, abs=0.02)


def test_a_moved_slab_has_no_black_wedge():
    slab = Image(np.full((30, 30, 8), 50, np.float32), Grid((30, 30, 8), np.diag([4, 4, 3, 1])))
    _, copy = copy_of(Scan({"T1w": slab}), reposition=True, noise=0)
    assert copy.primary.data.min() > 40


@settings(max_examples=15)
@given(ORDERS)
def test_storage_order_changes_no_voxel(order):
    scan = block(np.random.default_rng(0).uniform(1, 100, (40, 46, 34)))
    _, expected = copy_of(scan, reposition=True)
    _, copy = copy_of(scan.map(lambda _, image: restored(image, order)), reposition=True)
    assert np.array_equal(copy.primary.canonical().data, expected.primary.data)


def test_a_saved_plan_gives_the_same_copy():
    plan, copy = copy_of(block(), reposition=True)
    again = acquisition.apply(block(), RescanPlan.model_validate_json(plan.model_dump_json()))
    assert np.array_equal(again.primary.data, copy.primary.data)


@pytest.mark.parametrize("shift", [-1.0, 5.0])
def test_a_shifted_scan_gets_the_noise_and_bias_of_its_source(shift):
    scan = Scan({"T1w": phantom().scan.structural})
    offset = np.float32(shift * scan.primary.data.mean())
    shifted = scan.map(lambda _, image: image.with_data(image.data + offset))
    expected, found = (copy_of(each)[1].primary.data for each in (scan, shifted))
    change = (expected - scan.primary.data).std()
    assert (found - offset - scan.primary.data).std() == pytest.approx(change, rel=0.05)


def test_images_z_scored_within_a_mask_and_blank_ones_are_refused():
    made = phantom()
    image, brain = made.scan.structural, made.brain.data
    scored = (image.data - image.data[brain].mean()) / image.data[brain].std() * brain
    with pytest.raises(DataError, match="normalised"):
        magnitude_zero("T1w", image.with_data(scored))
    with pytest.raises(DataError, match="blank"):
        magnitude_zero("T1w", image.with_data(image.data * 0))
