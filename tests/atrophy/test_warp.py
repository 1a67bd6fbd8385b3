"""Warps, chains and splines, against SciPy and against maps whose answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.spline import Spline, move_rigidly
from bidsgate.transforms.signal import rigid_matrix
from bidsgate.transforms.warps import Chain, Warp, choose_shift
from tests.phantoms import phantom

TILT = rigid_matrix([10, -20, 5], [1, 2, -3], np.zeros(3))
NODES = Grid.covering([[-18] * 3, [18] * 3], 1.5).moved(TILT)


def bump(scale, centre_mm=(1, 2, -3)):
    """Scales a ball of 5 mm evenly, and fades by 16 mm."""

    def displacement(points):
        apart = points - centre_mm
        return (
            (scale - 1)
            * apart
            * np.clip((16 - np.linalg.norm(apart, axis=-1)) / 11, 0, 1)[..., None]
        )

    return Warp.sampled(NODES, displacement)


def textured(grid, seed=0):
    noise = np.random.default_rng(seed).normal(size=grid.shape)
    return Image((100 + 30 * ndimage.gaussian_filter(noise, 0.7)).astype(np.float32), grid)


def test_an_even_scaling_has_its_own_displacement_and_jacobian():
    points = np.random.default_rng(0).uniform(-1, 1, (50, 3)) + np.array([1, 2, -3])
    warp = bump(0.9)
    np.testing.assert_allclose(warp.forward(points), 0.9 * points + [0.1, 0.2, -0.3], atol=1e-5)
    np.testing.assert_allclose(warp.jacobian_at(points), 0.729, atol=1e-5)
    far = [[100.0, 0, 0], [-100, 0, 0], [0, 0, -1e4]]
    np.testing.assert_array_equal(warp.forward(far), far)
    np.testing.assert_array_equal(warp.jacobian_at(far), 1)


@settings(max_examples=15)
@given(st.floats(0.4, 1.7), st.integers(0, 99))
def test_the_inverse_undoes_a_chain(scale, seed):
    chain = Chain([bump(scale), TILT, bump(0.8)])
    points = np.random.default_rng(seed).uniform(-22, 22, (2000, 3))
    assert np.abs(chain.inverse(chain.forward(points)) - points).max() < 0.01


def test_a_chains_jacobian_is_that_of_its_finite_differences():
    chain = Chain([bump(1.3), TILT, bump(0.8)])
    points = np.random.default_rng(1).uniform(-14, 14, (300, 3))
    columns = [chain.forward(points + e) - chain.forward(points - e) for e in np.eye(3) * 0.005]
    expected = np.linalg.det(np.stack(columns, -1) / 0.01)
    assert np.quantile(np.abs(chain.jacobian_at(points) - expected), 0.9) < 2e-3


def test_a_fold_that_central_differences_miss_is_refused():
    field = np.zeros((3, 7, 7, 7), np.float32)
    field[0, 3, 3, 3] = 1.2
    assert (1 + np.gradient(field[0], axis=0)).min() > 0.3
    warp = Warp(Grid((7, 7, 7), np.eye(4)), field)
    assert warp.least_jacobian() == pytest.approx(-0.2)
    with pytest.raises(DataError, match=r"would fold.*-0\.20.*ask for less"):
        warp.refuse_folds("ask for less")


@pytest.mark.parametrize("shape", [(9, 12, 30), (5, 2, 1)])
def test_the_spline_is_scipys(shape):
    data = textured(Grid(shape, np.eye(4))).data
    last = np.array(shape)[:, None] - 1
    voxels = (np.random.default_rng(2).uniform(-0.2, 1.2, (3, 500)) * last).astype(np.float32)
    expected = ndimage.map_coordinates(data, np.clip(voxels, 0, last), order=3, mode="mirror")
    np.testing.assert_allclose(Spline(data).at(voxels), expected, atol=1e-3)


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (-0.9, 1.1, 3)])
def test_a_chain_is_rendered_with_one_resampling(spacing_mm):
    affine = np.diag([*spacing_mm, 1.0])
    shape = np.abs(44 // np.array(spacing_mm))
    affine[:3, 3] = -shape * spacing_mm / 2
    image = textured(Grid(shape, affine))
    chain = Chain([bump(1.3), bump(0.85), rigid_matrix([2, 1, -2], [1, 0, 2], np.zeros(3))])
    centres = image.grid.to_world(np.moveaxis(np.indices(image.grid.shape), 0, -1))
    voxels = np.clip(image.grid.to_voxels(chain.inverse(centres)), 0, shape - 1)
    expected = ndimage.map_coordinates(image.data, np.moveaxis(voxels, -1, 0), mode="mirror")
    rendered = chain.render(image).data
    np.testing.assert_allclose(rendered, expected, atol=0.02)


def test_a_stripped_image_keeps_its_black_background_and_gains_no_negative_value():
    grid = Grid.covering([[-20] * 3, [20] * 3], 1.0)
    radii = np.linalg.norm(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)), axis=-1)
    image = Image(textured(grid).data * (radii < 12), grid)
    shift = choose_shift(Scan({"T1w": image}))
    sham = move_rigidly(image, shift).data
    np.testing.assert_allclose(sham, Chain([shift]).render(image).data, atol=1e-3)
    assert sham.min() == 0
    assert not sham[radii > 14].any()
    assert sham.sum() == pytest.approx(image.data.sum(), rel=0.02)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_any_warp_that_does_not_fold_is_inverted(seed):
    rng = np.random.default_rng(seed)
    # Cells that are squeezed to a quarter, beside cells that are stretched fivefold.
    widths = rng.choice([0.25, 0.25, 0.25, 5], (3, 15))
    along = [np.append(0, np.cumsum(each) * 15 / each.sum()) - np.arange(16) for each in widths]
    fade = np.clip(np.minimum(np.arange(16), np.arange(16)[::-1]) / 5, 0, 1)
    field = np.array(np.meshgrid(*along, indexing="ij")) * np.einsum("i,j,k->ijk", *[fade] * 3)
    warp = Warp(Grid((16, 16, 16), np.eye(4)), field.astype(np.float32))
    while warp.least_jacobian() < 0.05:
        warp = warp.scaled(0.9)
    points = rng.uniform(0, 15, (20_000, 3))
    assert np.abs(warp.inverse(warp.forward(points)) - points).max() < 0.03


def test_labels_go_where_the_tissue_goes():
    labels = phantom(modalities=("T1w",)).dseg
    shift = np.eye(4)
    shift[:3, 3] = labels.grid.affine[:3, :3] @ [2, 0, -1]
    moved = Chain([shift]).move_labels(labels)
    np.testing.assert_array_equal(moved.data, np.roll(labels.data, (2, -1), (0, 2)))
