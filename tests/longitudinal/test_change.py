"""The series itself, measured without the product's own truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

from bidsgate.errors import DataError, UsageError
from bidsgate.experiments.longitudinal import series as change
from bidsgate.experiments.longitudinal.bodies import Body, bodies_of
from bidsgate.experiments.longitudinal.options import SeriesSettings
from bidsgate.experiments.longitudinal.series.growth import Growth
from bidsgate.experiments.longitudinal.series.labels import draw_labels
from bidsgate.experiments.longitudinal.series.visit import warps
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.transforms import acquisition
from bidsgate.transforms.host import Host
from bidsgate.transforms.signal import rigid_matrix
from bidsgate.transforms.warps import Chain
from tests.longitudinal.series import COUNTS, TIMES, head
from tests.phantoms import phantom

GRID = Grid((60, 60, 60), np.eye(4))
# So that the counting lattice does not run along the faces of the voxels.
ASKEW = rigid_matrix([17, 29, 13], [0, 0, 0], np.zeros(3))


def counted_mm3(mask, chain, around_mm, step_mm=0.25):
    """The volume of a warped mask, by counting the points of a fine lattice that come from it."""
    fine = Grid.covering(chain.forward(around_mm), step_mm, 2.6)
    points = fine.to_world(np.moveaxis(np.indices(fine.shape), 0, -1))
    return np.count_nonzero(mask.at(chain.inverse(points))) * fine.voxel_mm3


def mask_of(body):
    data = np.zeros(body.grid.shape, bool)
    data[tuple(body.voxels.T)] = True
    return Image(data, body.grid)


def drawn(mask=None, **options):
    scan, anatomy, own = head()
    baseline = change.masked_baseline(Host(scan, anatomy, mask or own), None)
    wanted = SeriesSettings(**{"times": TIMES, **COUNTS, **options})
    return change.draw(baseline, wanted, np.random.default_rng(0))


@pytest.fixture(scope="module")
def plan():
    return drawn()


@pytest.mark.parametrize("factor", [1.69, 0.5625, 4])
def test_a_long_curved_lesion_meets_its_design(factor):
    x, y, z = np.indices(GRID.shape) - 30
    (body,) = bodies_of(Image(((np.hypot(x, y) - 9) ** 2 + z**2 < 4) & (x > 0), GRID))
    growth = Growth.around(body, factor)
    assert not growth.folds(factor)
    volume_mm3 = counted_mm3(
        mask_of(body), Chain([growth.warp(factor, []), ASKEW]), body.points_mm, 0.4
    )
    assert volume_mm3 / body.volume_mm3 == pytest.approx(factor, rel=0.02)


def test_the_design_is_met_and_stable_lesions_do_not_drift(plan):
    local, loss = warps(plan, 2)
    chain = Chain([*local, *loss, ASKEW])
    visit = change.make_visit(plan, 2)
    expected = {"enlarging": 1.69, "shrinking": 0.5625, "stable": 0.99**2}
    checked = set()
    for course, stated_mm3 in zip(plan.courses, visit.volumes_mm3, strict=True):
        if course.design in expected:
            body = course.body
            volume_mm3 = counted_mm3(mask_of(body), chain, body.points_mm, 0.37)
            assert volume_mm3 / body.volume_mm3 == pytest.approx(expected[course.design], rel=0.02)
            assert stated_mm3 == pytest.approx(volume_mm3, rel=0.01)
            checked.add(course.design)
    assert checked == set(expected)


def test_the_brain_loses_its_rate_and_nothing_moves_outside_it(plan):
    local, loss = warps(plan, 2)
    brain, tissue = plan.baseline.anatomy.brain, plan.atrophy.target
    inside = tissue.grid.to_world(np.argwhere(tissue.data)[::3])
    inside = inside + np.random.default_rng(0).uniform(-1, 1, inside.shape)
    assert Chain(loss).jacobian_at(inside).mean() == pytest.approx(0.99**2, abs=0.001)
    outside = brain.grid.to_world(np.argwhere(~brain.data)[::3])
    assert np.abs(Chain([*local, *loss]).forward(outside) - outside).max() < 0.01


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 90))
def test_a_label_keeps_its_voxel_count_wherever_the_head_lies(seed, count):
    rng = np.random.default_rng(seed)
    cube = np.argwhere(np.ones((7, 7, 7))) + 27
    body = Body(1, cube[np.argsort(np.square((cube - 30) * [1, 2, 1]).sum(axis=1))[:count]], GRID)
    move = rigid_matrix(rng.uniform(-2, 2, 3), rng.uniform(-2, 2, 3), np.zeros(3))
    points_mm = Chain([move]).forward(body.points_mm)
    like = Image(np.zeros(GRID.shape), GRID)
    voxels = np.argwhere(draw_labels(like, points_mm, np.ones(count), np.ones(count, int)).data)
    assert len(voxels) == count
    assert np.abs(voxels.mean(axis=0) - points_mm.mean(axis=0)).max() < 0.75


def test_a_lesion_inside_anothers_deformation_is_no_control():
    _, anatomy, own = head()
    x, y, z = bodies_of(own)[0].voxels.mean(axis=0).round().astype(int)
    data = np.zeros_like(own.canonical().data)
    data[x - 3 : x, y - 1 : y + 2, z - 1 : z + 2] = True
    data[x + 1, y, z] = data[x + 15, y, z] = True
    mask = own.canonical().with_data(data)
    plan = drawn(mask, enlarging=2, shrinking=0, resolving=0, new=0, atrophy=1)
    assert [course.design for course in plan.courses] == ["enlarging", "disturbed", "stable"]
    assert plan.shortfall == {"enlarging": 1}
    _, beside, far = change.make_visit(plan, 2).volumes_mm3
    assert beside < 7.9
    assert far == pytest.approx(8)
    assert anatomy.brain.at(plan.courses[2].body.points_mm).all()


def test_each_image_is_resampled_once_and_the_first_visit_too(plan, monkeypatch):
    chains, render = [], Chain.render_alike
    monkeypatch.setattr(
        Chain, "render_alike", lambda *a: chains.extend([a[0]] * len(a[1])) or render(*a)
    )
    change.make_visit(replace(plan, atrophy=None), 0)
    assert len(chains) == len(plan.baseline.scan.images)
    assert all(np.abs(chain.steps[-1] - np.eye(4)).max() > 0.1 for chain in chains)


def test_the_images_show_lesions_come_and_go(series):
    def contrast(lesion, visit):
        image = series.image(visit)
        return image[series.voxel(lesion, visit)] / np.median(image[image > 0])

    for lesion in series.designed("new"):
        assert contrast(lesion, 2) > contrast(lesion, 0) + 0.3
    for lesion in series.designed("resolving"):
        assert contrast(lesion, 2) < contrast(lesion, 0) - 0.3


def test_a_lesions_brightness_in_the_image_follows_its_design(plan, monkeypatch):
    """The same visit is made of a scan that holds nothing but the lesions' excess."""
    monkeypatch.setattr(acquisition, "acquire", lambda image, _: image)
    healthy = phantom(stripped=True).scan.primary
    excess = healthy.with_data(plan.baseline.scan.primary.data - healthy.data)
    level = 1000  # or the spline's undershoot would be clipped
    bare = replace(plan.baseline, scan=Scan({"FLAIR": excess.with_data(excess.data + level)}))
    first, last = (change.make_visit(replace(plan, baseline=bare), n) for n in (0, 2))
    expected = {"enlarging": 1.69, "shrinking": 0.5625}
    for number, course in enumerate(plan.courses):
        if course.design in expected:
            sums = []
            for visit in (first, last):
                near = binary_dilation(visit.labels.data == number + 1, np.ones((3, 3, 3)))
                sums.append((visit.scan.primary.data[near] - level).sum())
            assert sums[1] / sums[0] == pytest.approx(expected[course.design], rel=0.05)


@pytest.mark.parametrize("modality", ["T1w", "FLAIR"])
def test_a_resolved_lesion_is_refilled_with_textured_normal_tissue(plan, modality):
    healthy = phantom(stripped=True).scan.images[modality].canonical()
    image = plan.baseline.scan.images[modality].canonical()
    median = plan.new.white_matter_medians[modality]
    assert len(plan.refills) == 2
    for index, refill in plan.refills.items():
        box, values = refill.patch(image, median)
        inside = mask_of(plan.courses[index - 1].body).data[box]
        was = healthy.data[box][inside]
        assert values[inside].mean() == pytest.approx(was.mean(), rel=0.05)
        assert values[inside].std() > 0.3 * was.std()


def test_label_maps_hold_the_true_volumes_to_half_a_voxel(series):
    for visit in range(3):
        counts = np.bincount(series.labels(visit).ravel(), minlength=len(series.lesions) + 1)[1:]
        true = [lesion["volumes_mm3"][visit] for lesion in series.lesions]
        assert counts * 8 == pytest.approx(true, abs=4.01)
        assert np.array_equal(series.image(visit, "mask"), series.labels(visit) > 0)
    for design, present in (("new", [0, 2, 3]), ("resolving", [2, 1, 0])):
        volumes = np.array([lesion["volumes_mm3"] for lesion in series.designed(design)])
        assert list((volumes > 0).sum(axis=0)) == present


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": (0,)}, "from 2 to 50"),
        ({"times": range(51)}, "--times"),
        ({"times": (0, 1, 1)}, "must rise"),
        ({"times": (1, 0)}, "must rise"),
        ({"growth": 5}, "would fold"),
        ({"growth": 0.9}, "at least 1"),
        ({"shrinkage": 0.1}, "would fold"),
        ({"atrophy": 0.7}, "would fold"),
        ({"new": -1}, "at least 0"),
    ],
)
def test_senseless_settings_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        SeriesSettings(**options)


def test_masks_that_are_no_lesion_masks_are_refused():
    scan, anatomy, own = head()
    with pytest.raises(DataError, match="is it the brain's"):
        change.masked_baseline(Host(scan, anatomy, anatomy.brain), None)
    with pytest.raises(DataError, match="outside the brain"):
        change.masked_baseline(
            Host(scan, anatomy, own.with_data(~anatomy.brain.data & corner(own))), None
        )


def corner(image):
    data = np.zeros(image.grid.shape, bool)
    data[:3, :3, :3] = True
    return data
