import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.imaging import Image
from bidsgate.imaging.axis_aligned import Matcher, Sampler, lattice, points_mm, regrid, scalped

sizes = st.tuples(*[st.integers(3, 40)] * 3)
spacings = st.tuples(*[st.floats(0.4, 5)] * 3)


def ramp(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) @ [1.0, -2.0, 0.5]


@given(sizes, spacings, sizes)
def test_regridding_reproduces_a_ramp(shape, spacing_mm, new_shape):
    grid = lattice(shape, spacing_mm, (5, -7, 11))
    extent_mm = (np.array(shape) - 1) * spacing_mm
    target = lattice(new_shape, extent_mm / (np.array(new_shape) - 1), (5, -7, 11))
    assert np.allclose(regrid(Image(ramp(grid), grid), target).data, ramp(target), atol=1e-3)


def test_smoothing_in_bands_is_scipys_and_keeps_the_edges_bright():
    grid = lattice((70, 80, 90), (1, 2, 1))
    data = np.random.default_rng(0).random(grid.shape)
    expected = ndimage.gaussian_filter(data, (2, 1, 2), truncate=3)
    inner = (slice(7, -7),) * 3
    assert np.allclose(regrid(Image(data, grid), grid, 2.0).data[inner], expected[inner], atol=1e-5)
    assert np.allclose(regrid(Image(np.ones(grid.shape), grid), grid, 6.0).data, 1, atol=1e-4)


@given(sizes, spacings)
def test_sampler_agrees_with_scipy_and_gives_slopes_per_millimetre(shape, spacing_mm):
    grid, rng = lattice(shape, spacing_mm, (5, -7, 11)), np.random.default_rng(0)
    voxels = rng.uniform(0, np.array(shape) - 1.01, (50, 3))
    sampler = Sampler(grid, grid.to_world(voxels).T.astype(np.float32))
    data = rng.random(shape)
    assert sampler.inside.all()
    assert np.allclose(sampler(data), ndimage.map_coordinates(data, voxels.T, order=1), atol=1e-3)
    assert np.allclose(sampler.with_gradient(ramp(grid))[1].T, [1, -2, 0.5], atol=1e-3)


def test_sampler_knows_what_is_outside():
    points = np.array([[-1, 1, 1], [1, 1, 1], [1, 1, 3.5]], np.float32).T
    assert Sampler(lattice((4, 4, 4), 1.0), points).inside.tolist() == [False, True, False]


def test_matcher_finds_a_piece_under_another_gain():
    grid = lattice((20, 22, 18), 8.0)
    data = np.random.default_rng(0).random(grid.shape, np.float32)
    offsets = points_mm(lattice((7, 7, 7), 8.0, -24), np.ones((7, 7, 7), bool))
    values = 3 * data[2:9, 10:17, 5:12].ravel() + 1
    score, place_mm = Matcher(Image(data, grid), 32).best(offsets, values)
    assert score > 0.99
    assert place_mm.tolist() == [40, 104, 64]


def test_scalping_removes_a_sheet_and_leaves_a_block_in_place():
    block = np.zeros((20, 20, 20), np.float32)
    block[8:15, 6:12, 4:16] = 1
    data = block.copy()
    data[3:6] = 2
    assert np.array_equal(scalped(Image(data, lattice(data.shape, 2.0))).data, block)
