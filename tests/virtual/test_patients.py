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
from bidsgate.transforms.host.own_lesions import find_own_lesions
from tests.phantoms import phantom

HEAD = phantom(1, flair_slice_mm=4.0)


@cache
def host():
    return Host(HEAD.scan, estimate_anatomy(HEAD.scan))


def plan_for(load_mm3, on):
    return virtual.draw(on, virtual.shipped_maps(), load_mm3, np.random.default_rng(0), 0)


def patient(load_mm3):
    return virtual.apply(host(), plan_for(load_mm3, host()))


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


def test_a_map_holds_its_own_points_or_their_mirror_images():
    one = virtual.LesionMap.of("ball", ball((25, -10, 30), 4))
    points = np.float32(
        [[25, -10, 30], [29, -10, 30], [30, -10, 30], [-25, -10, 30], [900, 0, 0]]
    ).T
    assert one.holds(points).tolist() == [True, True, False, False, False]
    assert one.holds(points, mirrored=True).tolist() == [False, False, False, True, False]


def test_a_lesion_keeps_its_place_and_its_share_of_the_brain():
    lesion = ball((26, -15, 34), 7)  # in the centrum semiovale
    plan = virtual.draw(
        host(), [virtual.LesionMap.of("ball", lesion)], 5000, np.random.default_rng(0), 0
    )
    anatomy = host().anatomy
    x, y, z = anatomy.to_mni(np.flatnonzero(plan.mask.T)).mean(axis=1)
    assert np.hypot.reduce([abs(x) - 26, y + 15, z - 34]) < 6
    share = np.count_nonzero(HEAD.brain.data) * HEAD.brain.grid.voxel_mm3 / 1_887_000
    assert plan.mask.sum() == pytest.approx(lesion.data.sum() * share, rel=0.3)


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
    labels = patient(30000).labels["T1w"]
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
    other, usual = map(virtual.apply, hosts, plans)
    a, b = (each.labels["FLAIR"].canonical().data > 0 for each in (other, usual))
    assert (a != b).sum() <= 0.02 * b.sum()
    assert plans[0].look.gains == pytest.approx(plans[1].look.gains, abs=0.01)


def test_own_lesions_are_faded_and_give_their_load_and_brightness():
    head = phantom(2, lesions=12)
    anatomy, own = estimate_anatomy(head.scan), head.lesions.data > 0
    gains = []
    for step in (0.0, 0.3):
        flair = head.scan.primary
        level = np.median(flair.data[head.white_matter.data])
        brighter = flair.with_data(flair.data + np.float32(step * level) * own)
        scan = head.scan.map(lambda name, image, new=brighter: new if name == "FLAIR" else image)
        surveyed = Host(scan, anatomy)
        plan = plan_for(3000, surveyed)
        made = virtual.apply(surveyed, plan)
        gains.append(plan.look.gains["FLAIR"])
        assert surveyed.own.load_mm3 == pytest.approx(own.sum() * 8, rel=0.5)
        assert surveyed.unjudged["FLAIR"][own].mean() > 0.85
        left = own & (made.labels["FLAIR"].data == 0)
        before, after = (np.mean(each.primary.data[left]) / level - 1 for each in (scan, made.scan))
        assert after < before / 2
    assert gains[1] > 1.2 * gains[0]


def test_an_island_is_a_lesion_and_a_sheet_as_bright_is_not():
    excess, white = np.zeros((60, 60, 60), np.float32, "F"), np.zeros((60, 60, 60), np.float32, "F")
    white[:35] = 1
    excess[40:44] = 0.3  # cortex
    excess[30:40, 40:44, 10:50] = 0.3  # a fold of it, which dips into the template's white matter
    excess[10:15, 10:15, 10:15] = 0.3
    own = find_own_lesions(excess, white, np.zeros_like(white), 1.0)
    assert own.mask.sum() == own.mask[10:15, 10:15, 10:15].sum() == 125


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3, 5]), st.permutations(range(3)))
def test_a_thick_voxel_is_the_mean_of_the_thin_ones_in_it(seed, slices, order):
    data = np.zeros((6, 6, 30), np.float32)
    data[1:-1, 1:-1, 3:-3] = np.random.default_rng(seed).random((4, 4, 24))
    thick = lattice((6, 6, 30 // slices), (1, 1, slices), (0, 0, (slices - 1) / 2))
    means = voxel_means(Image(data, lattice(data.shape, 1.0)), thick.transpose(tuple(order)))
    assert np.allclose(means, data.reshape(6, 6, -1, slices).mean(3).transpose(order), atol=1e-5)


def test_a_rim_outside_the_zone_is_no_lesion_but_a_far_larger_mark_is():
    mask, zone = np.zeros((2, 40, 3, 3), bool)
    zone[5:8] = zone[20] = True
    mask[4:9] = mask[20:30] = mask[35] = True
    counted = lesions_judged(mask, np.zeros_like(mask), zone)
    assert np.flatnonzero(counted[:, 0, 0]).tolist() == [*range(21, 30), 35]
