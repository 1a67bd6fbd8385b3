"""Filters, morphology and rigid moves, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.imaging import Image
from bidsgate.imaging.axis_aligned import lattice, local_mean
from bidsgate.imaging.filters import along_axes, gaussian
from bidsgate.imaging.morphology import dilate, erode, fill_holes, label
from bidsgate.imaging.spline import move_rigidly
from tests.anatomy import perturb

shapes = st.tuples(*[st.integers(1, 24)] * 3)
seeds = st.integers(0, 99)


@pytest.mark.parametrize("skipped", [None, 0, 1, 2])
def test_banded_matrices_act_along_their_axes(skipped):
    rng = np.random.default_rng(0)
    data = rng.random((70, 80, 90), np.float32)
    full = [np.triu(np.tril(rng.random((n - 9, n)), 5), 2) for n in data.shape]
    given_ones = [None if axis == skipped else each for axis, each in enumerate(full)]
    if skipped is not None:
        full[skipped] = np.eye(data.shape[skipped])
    expected = np.einsum("ijk,xi,yj,zk->xyz", data, *full, optimize=True)
    assert np.allclose(along_axes(data, given_ones), expected, rtol=1e-5)


@given(shapes, st.tuples(*[st.sampled_from([0, 0.4, 1.3, 7])] * 3))
def test_gaussian_is_scipys(shape, sigmas):
    data = np.random.default_rng(0).random(shape)
    assert np.allclose(gaussian(data, sigmas), ndimage.gaussian_filter(data, sigmas), atol=1e-5)


def test_local_mean_sees_only_its_mask():
    inside = np.zeros((100, 20, 20), bool)
    inside[:20] = True
    image = Image(np.where(inside, 3, 900).astype("f"), lattice(inside.shape, 1.0))
    mean = local_mean(image, inside, 8.0, default=5.0).data
    assert np.allclose(mean[:20], 3, atol=0.01)
    assert np.allclose(mean[70:], 5)


@given(shapes, seeds, st.sampled_from([0, 1, 2, 3.3, 9]), st.sampled_from([1, (0.7, 1, 3)]))
def test_dilation_is_by_distance_and_does_not_wrap(shape, seed, radius_mm, spacing_mm):
    mask = np.random.default_rng(seed).random(shape) < 0.003
    mask[0, -1, 0] = True
    expected = ndimage.distance_transform_edt(~mask, spacing_mm) <= radius_mm * 1.001
    assert np.array_equal(dilate(mask, radius_mm, spacing_mm), expected)
    assert np.array_equal(erode(~mask, radius_mm, spacing_mm), ~expected)
    assert not dilate(mask & False, radius_mm, spacing_mm).any()


@given(shapes, seeds)
def test_pieces_and_holes_are_scipys(shape, seed):
    mask = np.random.default_rng(seed).random(shape) < 0.7
    assert label(~mask, 6)[1] == ndimage.label(~mask)[1]
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))
    assert np.array_equal(fill_holes(mask[0]), ndimage.binary_fill_holes(mask[0]))


@pytest.mark.parametrize("degrees", [(0, 0, 0), (4, -7, 9)])
def test_a_rigid_move_carries_a_blob_where_the_matrix_says(degrees):
    grid = lattice((40, 44, 30), (1, 1, 1.5), (-20, -22, -21))
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))

    def blob(centre_mm):
        return np.maximum(1 - ((points - centre_mm) ** 2).sum(axis=-1) / 100, 0) ** 3

    matrix = perturb.rigid((9, 9, 9), degrees, (1.3, -2.6, 0.4))
    image = perturb.restored(Image(blob((2, 3, -1)), grid), (2, 0, 1), (1, -1, 1))
    moved = move_rigidly(image, matrix)
    assert moved.grid is image.grid
    assert np.allclose(moved.on_voxels_of(grid).data, blob(matrix[:3] @ (2, 3, -1, 1)), atol=0.003)
    assert image.on_voxels_of(grid.moved(matrix)) is None
