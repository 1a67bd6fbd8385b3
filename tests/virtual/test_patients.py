"""Virtual patients on arrays."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.imaging import Image
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.anatomy.prior import CENTRE_MM, prior
from bidsgate.imaging.axis_aligned import lattice
from bidsgate.imaging.resample import resample_like
from bidsgate.injection.virtual import lesions_judged
from bidsgate.transforms import virtual
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import voxel_means
from bidsgate.transforms.host.voxels import Voxels
from tests.phantoms import phantom

HEAD = phantom(1, flair_slice_mm=4.0)


@cache
def host():
    return Host(HEAD.scan, estimate_anatomy(HEAD.scan))


def plan_for(load_mm3, on):
    return virtual.draw(on, virtual.shipped_maps(), load_mm3, np.random.default_rng(0), 0)


def patient(load_mm3):
    return virtual.apply(plan_for(load_mm3, host()))


def ball(centre_mm, radius_mm):
    grid = lattice((41, 41, 41), 1.0, np.subtract(centre_mm, 20))
    return Image(((np.indices(grid.shape) - 20) ** 2).sum(axis=0) <= radius_mm**2, grid)


def test_the_library_leaves_out_the_patients_of_the_validation():
    maps = virtual.shipped_maps()
    assert len(maps) == 27
    assert not {"patient07", "patient19"} & {each.name for each in maps}
    for each in maps:
        voxels = np.transpose(np.unravel_index(each.indices, each.grid.shape, order="F"))
        assert prior("placeable").at(each.grid.to_world(voxels) - CENTRE_MM).mean() > 0.5


def test_a_point_carried_from_mni_space_lands_where_the_fit_puts_it():
    indices = np.flatnonzero(host().anatomy.white_matter.data.T)[::997]
    voxels = np.transpose(np.unravel_index(indices, host().grid.shape, order="F"))
    carried = host().carrier.voxels(host().anatomy.to_mni(indices).T)
    assert np.percentile(np.linalg.norm(carried - voxels, axis=1), 95) < 2


def test_a_lab_s_lesion_keeps_its_place_and_swells_only_so_far():
    lesion = ball((26, -15, 34), 7)  # in the centrum semiovale
    library = [virtual.LesionMap.of("ball", lesion)]
    mask = virtual.draw(host(), library, 50_000, np.random.default_rng(0), 0).lesions.mask
    x, y, z = host().anatomy.to_mni(np.flatnonzero(mask.T)).mean(axis=1)
    assert np.hypot.reduce([abs(x) - 26, y + 15, z - 34]) < 6
    assert 0.5 * lesion.data.sum() < mask.sum() < 2.5 * lesion.data.sum()


@pytest.mark.parametrize("load_mm3", [2000, 30000])
def test_lesions_have_the_load_and_show_in_each_image_on_its_own_grid(load_mm3):
    made = patient(load_mm3)
    truth = made.labels["FLAIR"]
    assert np.count_nonzero(truth.data) * truth.grid.voxel_mm3 == pytest.approx(load_mm3, rel=0.2)
    for name, low, high in (("FLAIR", 0.2, 0.6), ("T1w", -0.45, -0.08)):
        before, inside = HEAD.scan.images[name], made.labels[name].data > 0
        change = made.scan.images[name].data - before.data
        white = resample_like(HEAD.white_matter, before.grid).data
        assert low < change[inside].mean() / np.median(before.data[white]) < high
        assert resample_like(HEAD.brain, before.grid).data[inside].all()
        assert white[inside].mean() > 0.7
        away_mm = ndimage.distance_transform_edt(~inside, before.grid.spacing_mm)
        far = (away_mm > 12) & ~made.unjudged[name].data
        assert np.abs(change[far]).sum() < 0.03 * np.abs(change).sum()
        assert not (made.unjudged[name].data & inside).any()


def test_a_heavy_load_has_a_confluent_lesion_against_the_ventricles():
    labels = patient(50000).labels["T1w"]
    largest = labels.data == np.bincount(labels.data[labels.data > 0]).argmax()
    ventricles = np.isin(resample_like(HEAD.dseg, labels.grid).data, (4, 43))
    assert largest.sum() * labels.grid.voxel_mm3 > 5000
    assert (ndimage.binary_dilation(largest) & ventricles).any()


def test_neither_axis_order_nor_gain_changes_the_patient():
    def stored_otherwise(_, image):
        turned = Image(image.data.transpose(2, 0, 1), image.grid.transpose((2, 0, 1)))
        flipped = turned.crop((slice(None, None, -1), slice(None), slice(None)))
        return flipped.with_data(np.asfortranarray(flipped.data * 4))

    scan = HEAD.scan.map(stored_otherwise)
    hosts = Host(scan, estimate_anatomy(scan)), host()
    plans = [plan_for(5000, each) for each in hosts]
    other, usual = map(virtual.apply, plans)
    a, b = (each.labels["FLAIR"].canonical().data > 0 for each in (other, usual))
    assert (a != b).sum() <= 0.02 * b.sum()
    assert plans[0].look.gains == pytest.approx(plans[1].look.gains, abs=0.01)


@cache
def with_own_lesions(step, masked):
    """A phantom's lesions, made brighter by a share of white matter; its host, and its level."""
    head = phantom(2, lesions=12)
    own, flair = head.lesions.data > 0, head.scan.primary
    level = np.median(flair.data[head.white_matter.data])
    brighter = flair.with_data(flair.data + np.float32(step * level) * own)
    scan = head.scan.with_images(dict(head.scan.images, FLAIR=brighter))
    return own, Host(scan, estimate_anatomy(scan), flair.with_data(own) if masked else None), level


@pytest.mark.parametrize("step", [0.0, 0.4])
def test_virtual_lesions_have_the_load_number_and_spread_of_contrast_of_the_own(step):
    own, surveyed, level = with_own_lesions(step, masked=True)
    made = virtual.apply(plan_for(own.sum() * 8, surveyed))
    truth = made.label_map.data > 0
    assert truth.sum() == pytest.approx(own.sum(), rel=0.15)
    counts = [ndimage.label(mask, np.ones((3, 3, 3)))[1] for mask in (truth, own)]
    assert counts[0] == pytest.approx(counts[1], abs=2)
    assert (truth & own).sum() < 0.3 * own.sum()
    real = np.percentile(surveyed.scan.primary.data[own], (25, 50, 75)) / level
    painted = np.percentile(made.scan.primary.data[truth], (25, 50, 75)) / level
    assert painted == pytest.approx(real, abs=0.07)


@pytest.mark.parametrize("step", [0.0, 0.4])
def test_own_lesions_are_found_and_faded_into_white_matter_with_its_noise(step):
    own, surveyed, level = with_own_lesions(step, masked=False)
    assert surveyed.own.load_mm3 == pytest.approx(own.sum() * 8, rel=0.5)
    assert surveyed.unjudged["FLAIR"][own].mean() > 0.85
    made = virtual.apply(plan_for(surveyed.own.load_mm3, surveyed))
    left = own & ~ndimage.binary_dilation(made.label_map.data > 0, iterations=2)
    before, after = (each.primary.data[left] / level - 1 for each in (surveyed.scan, made.scan))
    assert after.mean() < before.mean() / 3
    white = ndimage.binary_erosion(phantom(2, lesions=12).white_matter.data & ~own)
    noise = np.diff(surveyed.scan.primary.data, axis=0)[white[1:]].std() / np.sqrt(2) / level
    assert after.std() > 0.7 * noise


def test_a_healthy_head_has_hardly_any_lesions():
    assert host().own.load_mm3 < 1000


@pytest.mark.parametrize("sigma_mm", [1.0, 1.4])
def test_the_blur_of_an_image_is_read_from_its_noise(sigma_mm):
    grid = host().grid
    noise = np.random.default_rng(0).normal(0, 20, grid.shape)
    flair = Image(np.float32(100 + ndimage.gaussian_filter(noise, sigma_mm)), grid)
    blurred = Host(HEAD.scan.with_images({"FLAIR": flair}), host().anatomy, ball((0, 0, 0), 1))
    assert blurred.blur_mm == pytest.approx(sigma_mm, abs=0.15)


def test_on_thick_slices_the_truth_takes_in_voxels_that_are_a_third_lesion():
    plan = plan_for(5000, host())
    truth = virtual.apply(plan).label_map
    filled = voxel_means(Image(plan.lesions.mask, host().grid), truth.grid)
    assert (truth.data[filled > 0.36] > 0).all()
    assert not truth.data[filled < 0.3].any()
    assert ((filled > 0.36) & (filled < 0.49)).any()


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3, 5]), st.permutations(range(3)))
def test_a_thick_voxel_is_the_mean_of_the_thin_ones_in_it(seed, slices, order):
    data = np.zeros((6, 6, 30), np.float32)
    data[1:-1, 1:-1, 3:-3] = np.random.default_rng(seed).random((4, 4, 24))
    thick = lattice((6, 6, 30 // slices), (1, 1, slices), (0, 0, (slices - 1) / 2))
    means = voxel_means(Image(data, lattice(data.shape, 1.0)), thick.transpose(tuple(order)))
    assert np.allclose(means, data.reshape(6, 6, -1, slices).mean(3).transpose(order), atol=1e-5)
    every = Image(np.ones(means.shape, bool), thick.transpose(tuple(order)))
    voxels = Voxels(every, lattice(data.shape, 1.0))
    assert np.allclose(voxels.means(data), voxels.values(means), atol=2e-3)


def test_a_rim_outside_the_zone_is_no_lesion_but_a_far_larger_mark_is():
    mask, zone = np.zeros((2, 40, 3, 3), bool)
    zone[5:8] = zone[20] = True
    mask[4:9] = mask[20:30] = mask[35] = True
    counted = lesions_judged(mask, np.zeros_like(mask), zone)
    assert np.flatnonzero(counted[:, 0, 0]).tolist() == [*range(21, 30), 35]
