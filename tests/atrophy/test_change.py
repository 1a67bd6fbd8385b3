"""The warp on a phantom, measured on the images and on points, not by its own Jacobian."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from bidsgate import api
from bidsgate.errors import DataError, UsageError
from bidsgate.experiments.atrophy.options import AtrophySettings
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.spline import move_rigidly
from bidsgate.storage.images import read_image
from bidsgate.transforms.warps import Chain, bright_on_flair, choose_shift, draw, find_tissue
from tests.outside import DATA
from tests.phantoms import phantom

FLUID = (4, 14, 15, 24, 43)


@cache
def planned(model="jacobian", stripped=False):
    head = phantom(modalities=("T1w",), stripped=stripped)
    tissue = find_tissue(head.scan.structural, head.brain)
    return head, draw(head.brain, tissue, model=model)


def pair(image, warp):
    shift = choose_shift(Scan({"T1w": image}))
    sham = move_rigidly(image, shift)
    return sham.data, Chain([shift, warp]).render(image, unwarped=sham).data


def counted_factor(mask, warp, points=600_000):
    """The mask's volume factor, from how many random points end in it and how many start there."""
    rng = np.random.default_rng(0)
    near = np.argwhere(ndimage.binary_dilation(mask.data, iterations=3))
    world = mask.grid.to_world(rng.choice(near, points) + rng.uniform(-0.5, 0.5, (points, 3)))
    return mask.at(warp.inverse(world)).sum() / mask.at(world).sum()


def ball(radius_mm=24, centre_mm=(0, 0, 0)):
    """Tissue about a ventricle, in a shell of CSF, at 1 mm; and distances from its centre."""
    grid = Grid.covering([[-34] * 3, [34] * 3], 1.0)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    radii = np.linalg.norm(points - centre_mm, axis=-1)
    brain, tissue = radii < radius_mm + 6, (radii < radius_mm) & (radii > 6)
    return Image(brain, grid), Image(tissue, grid), radii


def test_tissue_is_the_brain_less_its_fluid_whatever_the_bias():
    head = phantom(modalities=("T1w",))
    image, truth = head.scan.structural, head.brain.data & ~np.isin(head.dseg.data, FLUID)
    ramp = np.linspace(0.6, 1.4, image.grid.shape[1], dtype=np.float32)[:, None]
    for data in (image.data, image.data * ramp):
        found = find_tissue(image.with_data(data), head.brain).data
        assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.93


@pytest.mark.parametrize("offset", [0, -300])
def test_a_lesion_that_is_dark_on_t1w_is_told_from_fluid_by_the_flair(offset):
    brain, tissue, radii = ball()
    lesion = ball(centre_mm=(14, 0, 0))[2] < 4
    noise = np.random.default_rng(0).normal(0, 5, radii.shape)
    flair = np.select([lesion, tissue.data], [150, 100], 20) + noise + offset
    bright = bright_on_flair(brain.with_data(flair), tissue.with_data(tissue.data & ~lesion))
    assert bright[lesion].all()
    assert not bright[~tissue.data].any()


@pytest.mark.parametrize("model", ["jacobian", "radial"])
def test_the_target_loses_the_factor(model):
    _, plan = planned(model)
    assert 1 - counted_factor(plan.target, plan.step(0.9).warp) == pytest.approx(0.1, rel=0.02)


def test_the_skull_stays_and_csf_takes_up_the_loss():
    head, plan = planned()
    step = plan.step(0.95)
    sham, after = pair(head.scan.structural, step.warp)
    np.testing.assert_array_equal(after[~head.brain.data], sham[~head.brain.data])
    assert counted_factor(head.ventricles, step.warp, 50_000) > 1.1
    assert after.sum(dtype=float) < sham.sum(dtype=float)
    assert plan.jacobian(step).data[head.brain.data].mean(dtype=float) == pytest.approx(1, abs=2e-4)


def test_both_images_are_equally_sharp_and_the_source_would_not_be():
    head, plan = planned()
    sham, after = pair(head.scan.structural, plan.step(0.95).warp)
    images = (head.scan.structural.data, sham, after)
    source, before, later = (ndimage.laplace(data)[head.brain.data].std() for data in images)
    assert later / before == pytest.approx(1, abs=0.05)
    assert abs(later / source - 1) > abs(later / before - 1)


def test_a_stripped_brain_shrinks_in_the_image_by_what_the_truth_says():
    head, plan = planned("radial", stripped=True)
    sham, after = pair(head.scan.structural, plan.step(0.95).warp)
    assert 1 - after.sum(dtype=float) / sham.sum(dtype=float) == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize("model", ["jacobian", "radial"])
def test_tissue_at_the_edge_of_the_image_gets_no_holes_and_keeps_its_truth(model):
    brain, tissue, _ = ball(centre_mm=(0, 0, -22))
    warp = draw(brain, tissue, model=model).step(0.9).warp
    sham, after = pair(tissue.with_data(50 + 100 * tissue.data.astype(np.float32)), warp)
    assert after[..., 0].min() > 30
    assert 1 - (after - 50).sum() / (sham - 50).sum() == pytest.approx(0.1, rel=0.05)


def test_a_small_region_is_met_on_linearly_warped_labels_and_spares_the_rest():
    brain, tissue, radii = ball()
    region = brain.with_data(ball(centre_mm=(14, 1, 0))[2] < 7)
    plan = draw(brain, tissue, region)
    step = plan.step(0.95)
    centres = brain.grid.to_world(np.argwhere(radii < 30))
    origins = brain.grid.to_voxels(step.warp.inverse(centres)).T
    warped = ndimage.map_coordinates(region.data.astype(float), origins, order=1)
    assert 1 - warped.sum() / region.data.sum() == pytest.approx(0.05, rel=0.03)
    others = plan.jacobian(step).data[tissue.data & ~region.data]
    assert abs(others.mean() - 1) < 0.001


def test_a_warp_that_would_fold_is_refused():
    brain, tissue, _ = ball()
    with pytest.raises(DataError, match=r"would fold.*longer --falloff"):
        draw(brain, tissue, model="radial", falloff_mm=4).step(1.6)
    with pytest.raises(DataError, match=r"would fold.*1\.5.*nearer to 1"):
        draw(brain, tissue).step(1.5)


def test_a_brain_with_no_csf_or_no_contrast_is_refused():
    brain, _, _ = ball()
    with pytest.raises(DataError, match="no CSF"):
        draw(brain, brain)
    with pytest.raises(DataError, match="no contrast"):
        find_tissue(brain.with_data(brain.data * np.float32(0)), brain)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"factor": 0.7}, "would fold"),
        ({"factor": 5}, "0.95 is a 5 % loss"),
        ({"factor": [0.9, 0.9]}, "twice"),
        ({"falloff": 1, "model": "radial"}, "would fold"),
        ({"falloff": 20}, "no effect"),
        ({"label": 17}, "--region"),
    ],
)
def test_options_that_would_mislead_are_refused(options, reason):
    with pytest.raises(UsageError, match=reason):
        AtrophySettings(**options)


def test_the_shift_suits_every_image_of_a_scan():
    scan = phantom(flair_slice_mm=5).scan
    shift_mm = choose_shift(scan)[:3, 3]
    for image in scan.images.values():
        phases = image.grid.inverse[:3, :3] @ shift_mm
        np.testing.assert_allclose(np.sin(np.pi * phases) ** 2, 0.5, atol=0.25)


def test_on_thick_slices_the_jacobian_is_still_exact():
    brain, tissue, _ = ball()
    brain, tissue = (mask.crop(np.s_[:, :, ::4]) for mask in (brain, tissue))
    plan = draw(brain, tissue)
    step = plan.step(0.85)
    # Nothing crosses the brain's edge, so its volume stays.
    assert plan.jacobian(step).data[brain.data].mean(dtype=float) == pytest.approx(1, abs=2e-4)
    assert 1 - counted_factor(tissue, step.warp) == pytest.approx(0.15, rel=0.02)


def test_a_brain_whose_truth_would_be_false_is_refused():
    head = phantom(modalities=("T1w",))
    image, spacing_mm = head.scan.structural, head.brain.grid.spacing_mm
    with_scalp = head.brain.with_data(dilate(head.brain.data, 12, spacing_mm))
    with pytest.raises(DataError, match="skull and scalp"):
        find_tissue(image, with_scalp)
    faint = image.data + 5 * np.median(image.data[head.brain.data]) * ndimage.binary_dilation(
        head.brain.data, iterations=2
    )
    with pytest.raises(DataError, match="cortex would swell"):
        find_tissue(image.with_data(np.float32(faint)), head.brain)


@pytest.mark.data
def test_a_brain_with_little_fluid_loses_a_tenth_without_folding(tmp_path):
    made = api.inject_atrophy(DATA / "child", tmp_path, factor=0.9, skip_bids_validator=True)
    assert (made.failures, made.forecast.cases) == ([], 2)


@pytest.mark.data
def test_a_childs_tissue_shrinks_by_what_is_asked(tmp_path):
    """Counted on the images, within another tool's brain mask."""
    assert not api.inject_atrophy(DATA / "child", tmp_path, skip_bids_validator=True).failures
    before, after = (
        read_image(tmp_path / f"{name}/anat/{name}_T1w.nii.gz").data
        for name in ("sub-childxsham", "sub-child")
    )
    (path,) = DATA.glob("child/derivatives/deepbet/*/anat/*_mask.nii.gz")
    brain = read_image(path).data > 0
    level = (
        ndimage.uniform_filter(before * brain, 50)[brain]
        / ndimage.uniform_filter(np.float32(brain), 50)[brain]
    )
    before, after = before[brain] / level, after[brain] / level
    fluid, cortex = np.percentile(before, [0.2, 30])
    counts = [np.count_nonzero(each > (fluid + cortex) / 2) for each in (before, after)]
    assert 100 * (counts[1] / counts[0] - 1) == pytest.approx(-5, abs=1)
    of_cortex = [np.count_nonzero(np.abs(each / cortex - 1) < 0.12) for each in (before, after)]
    assert of_cortex[1] < 0.98 * of_cortex[0]
