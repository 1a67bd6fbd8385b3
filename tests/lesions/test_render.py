"""Rendering a plan, against geometry worked out by hand."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.axis_aligned import rotation
from bidsgate.results.injection import LesionPlan, PlannedLesion, Shape
from bidsgate.transforms.lesions import apply
from bidsgate.transforms.lesions.shapes import Library, ellipsoid, irregular, random_axes

CONTRASTS = {"FLAIR": 0.6, "T1w": -0.2}


def flat_image(spacing_mm=(1, 1, 1), turn=(0, 0, 0), width_mm=36):
    shape = np.ceil(width_mm / np.array(spacing_mm)).astype(int)
    affine = np.eye(4)
    affine[:3, :3] = rotation(turn) * spacing_mm
    affine[:3, 3] = -affine[:3, :3] @ (shape // 2)
    return Image(np.full(shape, 100, np.float32, order="F"), Grid(shape, affine))


def ball(radius_mm):
    return Shape(semi_axes_mm=(radius_mm,) * 3, reach_mm=(radius_mm,) * 3)


def inject(images, shape, centre_mm=(0, 0, 0), axes=None, contrasts=CONTRASTS, **scale):
    lesion = PlannedLesion(
        shape=shape,
        centre_mm=tuple(centre_mm),
        axes=(np.eye(3) if axes is None else axes).tolist(),
        nominal_volume_mm3=1,
        height=0.5,
        depth_mm=20,
        location="deep",
        contrasts=contrasts,
    )
    plan = LesionPlan(
        requested=1, white_matter_medians=dict.fromkeys(images, 100), lesions=[lesion], **scale
    )
    return apply(Scan(images), plan)


def positions_mm(image):
    return image.grid.to_world(np.moveaxis(np.indices(image.grid.shape), 0, -1))


def test_the_field_is_half_on_the_surface_and_falls_over_a_millimetre_either_side():
    image = flat_image((0.25, 0.25, 0.25), width_mm=16)
    changed = inject({"FLAIR": image}, ball(5)).scan.primary
    along = changed.at([(x, 0, 0) for x in (0, 3.75, 4.5, 5, 5.5, 6.25)])
    assert along == pytest.approx([160, 160, 145, 130, 115, 100], abs=0.1)


def test_far_voxels_are_exact_and_the_source_is_left_alone():
    image = flat_image().with_data(
        np.random.default_rng(0).uniform(50, 150, (36,) * 3).astype("f4")
    )
    before = image.data.copy()
    changed = inject({"FLAIR": image}, ball(4), (0.3, -0.2, 0.4)).scan.primary.data
    apart_mm = np.linalg.norm(positions_mm(image) - (0.3, -0.2, 0.4), axis=-1)
    assert np.array_equal(changed[apart_mm > 5.9], before[apart_mm > 5.9])
    assert (changed[apart_mm < 4.9] > before[apart_mm < 4.9]).all()
    assert np.array_equal(image.data, before)
    assert changed.dtype == before.dtype


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([(1, 1, 1), (0.7, 0.7, 3), (5, 0.9, 0.9)]))
def test_the_label_is_the_half_maximum_and_signal_is_conserved(seed, spacing_mm):
    rng = np.random.default_rng(seed)
    image, centre = flat_image(spacing_mm, rng.normal(size=3)), rng.uniform(-2, 2, 3)
    injected = inject({"FLAIR": image}, ball(5), centre, random_axes(rng))
    field = (injected.scan.primary.data - 100) / 60
    label = injected.label_map.data == 1
    assert field[label].min() > 0.4999 > field[~label].max() - 2e-4
    # A ramp of half-width 1 around a sphere holds 4π/3 (r³ + r).
    assert field.sum() * image.grid.voxel_mm3 == pytest.approx(4 * np.pi / 3 * 130, rel=0.005)
    assert np.average(positions_mm(image).reshape(-1, 3), 0, field.ravel()) == pytest.approx(
        centre, abs=0.15
    )
    assert injected.lesions[0].voxels == label.sum()


def test_a_small_lesion_on_thick_slices_has_partial_volume():
    image, shape = flat_image((1, 1, 3)), ball((30 * 3 / 4 / np.pi) ** (1 / 3))
    centred, between = (inject({"FLAIR": image}, shape, (0, 0, z)).lesions[0] for z in (0, 1.5))
    # Along the axis, the ramp's mean over a slice is 0.945 and 0.64; voxel width takes a little.
    assert centred.peak_contrast / 0.6 == pytest.approx(0.93, abs=0.02)
    assert between.peak_contrast / 0.6 == pytest.approx(0.61, abs=0.03)


def test_a_lesion_that_never_reaches_half_is_labelled_at_half_of_its_own_peak():
    injected = inject({"FLAIR": flat_image((1, 1, 5))}, ball(1.1), (0, 0, 2.5))
    change = injected.scan.primary.data - 100
    assert 0 < change.max() < 30
    assert np.array_equal(injected.label_map.data == 1, change >= change.max() / 2)
    assert injected.lesions[0].label_rule == "half of own peak"
    assert injected.lesions[0].peak_contrast == pytest.approx(change.max() / 100, abs=1e-3)


def test_each_grid_gets_the_lesion_at_the_same_place_with_its_own_contrast():
    images = {"T1w": flat_image(turn=(0.3, 0.1, 0)), "FLAIR": flat_image((0.8, 0.8, 3))}
    injected = inject(images, ball(6), (2, -3, 1))
    for name, core in (("T1w", 80), ("FLAIR", 160)):
        assert injected.scan.images[name].at((2, -3, 1)) == pytest.approx(core)
        inside = positions_mm(images[name])[injected.labels[name].data == 1]
        assert inside.mean(axis=0) == pytest.approx((2, -3, 1), abs=0.25)


def test_all_48_axis_orders_give_the_same_lesion():
    rng = np.random.default_rng(1)
    image, shape, axes = flat_image((1, 1.3, 2), width_mm=20), irregular(80, rng), random_axes(rng)
    expected = inject({"FLAIR": image}, shape, (0.4, 0.1, -0.7), axes)
    for order, steps in product(permutations(range(3)), product((1, -1), repeat=3)):
        stored = Image(image.data.transpose(order), image.grid.transpose(order))
        stored = stored.crop(tuple(slice(None, None, step) for step in steps))
        found = inject({"FLAIR": stored}, shape, (0.4, 0.1, -0.7), axes)
        assert np.allclose(
            found.scan.primary.canonical().data, expected.scan.primary.data, atol=1e-3
        )
        assert np.array_equal(found.label_map.canonical().data, expected.label_map.data)


@pytest.mark.parametrize(("zero", "fills"), [(0, {}), (-2, {}), (-2, {"T2w": 0})])
def test_the_padding_around_a_slab_gets_no_lesion(zero, fills):
    image = flat_image()
    padding = positions_mm(image)[..., 2] > 0
    slab = image.with_data(np.where(padding, fills.get("T2w", zero), image.data).astype("f4"))
    scale = {"zeros": {"FLAIR": 0, "T2w": zero}, "fills": fills}
    contrasts = {"FLAIR": 0.6, "T2w": 0.5}
    changed = inject({"FLAIR": image, "T2w": slab}, ball(5), contrasts=contrasts, **scale)
    step = changed.scan.images["T2w"].data - slab.data
    assert not step[padding].any()
    assert step.max() == pytest.approx(0.5 * (100 - zero))


def test_a_dark_lesion_makes_no_negative_values():
    image = flat_image().with_data(np.full((36,) * 3, 30, np.float32))
    assert inject({"T1w": image}, ball(4), contrasts={"T1w": -1}).scan.primary.data.min() == 0


@given(st.floats(5, 1500), st.integers(0, 10**6))
def test_ellipsoids_have_their_volume_and_an_axis_ratio_of_one_to_two(volume_mm3, seed):
    a, b, c = ellipsoid(volume_mm3, np.random.default_rng(seed)).semi_axes_mm
    assert 4 / 3 * np.pi * a * b * c == pytest.approx(volume_mm3, rel=1e-4)
    assert 2 * c >= a >= b >= c


@pytest.mark.parametrize("volume_mm3", [10, 30, 120])
def test_irregular_labels_have_their_volume_at_one_millimetre(volume_mm3):
    rng, images = np.random.default_rng(0), {"FLAIR": flat_image()}
    made = [
        inject(images, irregular(volume_mm3, rng), rng.random(3), random_axes(rng)).lesions[0]
        for _ in range(20)
    ]
    assert np.mean([each.voxels for each in made]) == pytest.approx(volume_mm3, rel=0.06)


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.5, 1, 2)])
def test_a_library_keeps_the_proportions_of_its_lesions(spacing_mm):
    image = flat_image(spacing_mm)
    bar = (np.abs(positions_mm(image) + 0.25) < (2, 8, 2)).all(axis=-1)  # 4 × 16 × 4 mm
    shape = Library([image.with_data(bar)])(500, np.random.default_rng(0))
    label = inject({"FLAIR": flat_image()}, shape).label_map
    spread = positions_mm(label)[label.data == 1].std(axis=0)
    assert label.data.sum() == pytest.approx(500, rel=0.12)
    assert spread[0] / spread[1:] == pytest.approx([4, 4], rel=0.15)


def test_an_empty_library_and_plans_of_other_scans_are_refused():
    image = flat_image()
    with pytest.raises(DataError, match="--lesion-library"):
        Library([image.with_data(image.data < 0), image.with_data(image.data > 0)])
    with pytest.raises(DataError, match="outside the FLAIR"):
        inject({"FLAIR": image}, ball(3), (90, 0, 0))
    with pytest.raises(DataError, match="no contrast for the T2w"):
        inject({"FLAIR": image, "T2w": image}, ball(3))
