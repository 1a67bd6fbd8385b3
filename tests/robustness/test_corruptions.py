from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import ndimage

from bidsgate.experiments.robustness import corruptions, options
from bidsgate.experiments.robustness.corruptions import CORRUPTIONS, CorruptionPlan
from bidsgate.experiments.robustness.corruptions.spatial import DIRECTIONS, Downsampling
from bidsgate.imaging import Grid, Image, Scan
from tests.robustness.orders import ORDERS, restored

SPATIAL = ["affine", "elasticDeformation", "isoDownsample", "anisoDownsample"]


def centred(shape, spacing_mm):
    affine = np.diag([*np.broadcast_to(spacing_mm, 3), 1.0])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(shape, affine)


def texture(spacing_mm=1.0, shape=(36, 41, 38)):
    data = np.random.default_rng(0).uniform(10, 100, shape).astype(np.float32)
    data.flags.writeable = False
    return Scan({"T1w": Image(data, centred(shape, spacing_mm))})


def ball(grid, centre_mm=(10, -5, 8), radius_mm=14):
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Image(np.linalg.norm(points - centre_mm, axis=-1) < radius_mm, grid)


def drawn(scan, name, severity, seed=0):
    return corruptions.draw(scan, np.random.default_rng(seed), name, severity)


def corrupted(scan, name, severity, seed=0):
    return corruptions.apply(scan, drawn(scan, name, severity, seed)).primary


def test_the_options_name_exactly_the_corruptions():
    assert list(options.CORRUPTIONS) == list(CORRUPTIONS)
    assert [name for name, each in CORRUPTIONS.items() if each.spatial] == SPATIAL


@pytest.mark.parametrize(
    ("name", "field", "values"),
    [
        ("ricianNoise", "relative_sd", [0.16, 0.32, 0.48, 0.64, 0.8]),
        ("contrastCompression", "gamma", [0.86, 0.72, 0.58, 0.44, 0.3]),
        ("contrastExpansion", "gamma", [1.4, 1.8, 2.2, 2.6, 3]),
        ("smoothing", "sigma_mm", [0.8, 1.6, 2.4, 3.2, 4]),
        ("isoDownsample", "spacing_mm", [1.6, 2.2, 2.8, 3.4, 4]),
        ("anisoDownsample", "spacing_mm", [2.8, 4.6, 6.4, 8.2, 10]),
        ("ghosting", "ghosts", [3, 5, 7, 9, 11]),
        ("ghosting", "intensity", [0.5, 1, 1.5, 2, 2.5]),
    ],
)
def test_fixed_parameters_are_rood_mris(name, field, values):
    plans = [drawn(texture(), name, severity) for severity in range(1, 6)]
    assert [getattr(p.spatial or p.images["T1w"], field) for p in plans] == pytest.approx(values)


@pytest.mark.parametrize(
    ("name", "values", "bound"),
    [
        ("biasField", lambda p: p.images["T1w"].coefficients, 0.9),
        ("affine", lambda p: p.spatial.angles_deg, 18),
        ("affine", lambda p: p.spatial.shift_mm, 24),
        ("elasticDeformation", lambda p: [x for x in p.spatial.control_points_mm if x], 18),
        ("motion", lambda p: [m.angles_deg for m in p.images["T1w"].movements], 3),
        ("motion", lambda p: [m.shift_mm for m in p.images["T1w"].movements], 6),
        ("motion", lambda p: np.multiply(p.images["T1w"].times, 7) - np.arange(1, 7), 0.3),
    ],
)
def test_random_parameters_are_uniform_within_rood_mris_bounds(name, values, bound):
    scan = texture()
    sample = np.concatenate([np.ravel(values(drawn(scan, name, 3, seed))) for seed in range(150)])
    assert np.abs(sample).max() <= bound
    assert np.percentile(sample, [1, 25, 75, 99]) / bound == pytest.approx(
        [-1, -0.5, 0.5, 1], abs=0.12
    )


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("spacing_mm", [1.0, (0.7, 0.7, 4.0)])
def test_every_severity_changes_the_image_in_its_own_way(name, spacing_mm):
    scan = texture(spacing_mm, (90, 100, 30))
    images = [scan.primary.data, *(corrupted(scan, name, s).data for s in range(1, 6))]
    for before, after in pairwise(images):
        assert after.dtype == np.float32
        assert np.isfinite(after).all()
        assert np.abs(after - before).mean() > 0.1


@pytest.mark.parametrize("name", CORRUPTIONS)
@settings(max_examples=6)
@given(order=ORDERS)
def test_storage_order_changes_no_voxel(name, order):
    scan = texture((1.0, 1.25, 1.5))
    other = scan.map(lambda _, image: restored(image, order))
    result = corrupted(other, name, 2)
    assert result.grid.matches(other.primary.grid)
    assert np.array_equal(result.canonical().data, corrupted(scan, name, 2).data)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_saved_plan_gives_the_same_image(name):
    plan = drawn(texture(), name, 2)
    saved = CorruptionPlan.model_validate_json(plan.model_dump_json())
    assert saved == plan
    assert np.array_equal(*(corruptions.apply(texture(), p).primary.data for p in (plan, saved)))


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("shape", [(12, 12, 12), (20, 20, 1), (2, 3, 2)])
def test_flat_and_tiny_images_stay_finite(name, shape):
    flat = Scan({"T1w": Image(np.full(shape, 7, np.float32), centred(shape, 1.0))})
    for scan in (flat, texture(1.0, shape)):
        assert np.isfinite(corrupted(scan, name, 5).data).all()


def test_smoothing_is_in_millimetres():
    scan = texture((0.5, 1.0, 3.0))
    expected = ndimage.gaussian_filter(scan.primary.data, (4.8, 2.4, 0.8))
    assert np.allclose(corrupted(scan, "smoothing", 3).data, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", [0, 1])
def test_ghosting_weakens_planes_of_k_space_along_the_recorded_direction(seed):
    scan = texture()
    plan = drawn(scan, "ghosting", 3, seed)
    spectrum = np.fft.fftshift(np.fft.fftn(scan.primary.data))
    planes = np.moveaxis(spectrum, DIRECTIONS.index(plan.images["T1w"].direction), 0)
    planes[[k for k in range(0, len(planes), 7) if k != len(planes) // 2]] *= -0.5
    expected = np.fft.ifftn(np.fft.ifftshift(spectrum)).real.clip(0)
    assert np.allclose(corruptions.apply(scan, plan).primary.data, expected, atol=1e-3)


def test_motion_leaves_the_anatomy_where_it_was():
    mask = ball(centred((70, 70, 70), 1.0))
    moved = corrupted(Scan({"T1w": mask}), "motion", 2).data
    assert ndimage.center_of_mass(moved > 0.5) == pytest.approx(
        ndimage.center_of_mass(mask.data), abs=1
    )


@pytest.mark.parametrize("name", SPATIAL)
def test_images_on_different_grids_and_the_truth_move_together(name):
    flair = ball(centred((70, 70, 60), (1.5, 1.5, 2.0)))
    t1 = restored(ball(centred((90, 100, 130), 1.0)), ((2, 0, 1), (1, -1, -1)))
    scan = Scan({"T1w": t1, "FLAIR": flair})
    plan = drawn(scan, name, 2, seed=2)
    truth = corruptions.move_mask(flair, plan)
    images = corruptions.apply(scan, plan).images
    assert truth.data.dtype == bool
    assert np.array_equal(truth.data, images["FLAIR"].data >= 0.5)
    centres = [each.grid.to_world(ndimage.center_of_mass(each.data)) for each in images.values()]
    assert centres[0] == pytest.approx(centres[1], abs=0.5)
    if not name.endswith("Downsample"):
        assert np.linalg.norm(centres[0] - (10, -5, 8)) > 1.5


def test_a_small_cube_vanishes_at_seven_of_ten_offsets_as_in_rood_mri():
    coarse = Downsampling(spacing_mm=10, directions=["left-right"])
    plan = CorruptionPlan(corruption="anisoDownsample", severity=5, spatial=coarse)
    voxels = []
    for offset in range(10):
        data = np.zeros((60, 9, 9), bool)
        data[20 + offset : 23 + offset, 3:6, 3:6] = True
        voxels.append(corruptions.move_mask(Image(data, centred(data.shape, 1)), plan).data.sum())
    assert sorted(voxels) == [0] * 7 + [90] * 3


def test_thick_slices_are_downsampled_in_plane_and_coarse_images_are_named():
    thick = texture((0.9, 0.9, 4.0))
    chosen = {drawn(thick, "anisoDownsample", 1, seed).spatial.directions[0] for seed in range(20)}
    assert chosen == {"left-right", "posterior-anterior"}
    coarse = texture(2.0)
    spared = [list(corruptions.spared(coarse, drawn(coarse, "isoDownsample", s))) for s in (1, 2)]
    assert spared == [["T1w"], []]
