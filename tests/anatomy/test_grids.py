"""The quick ways around interpolation, and through arrays that run backwards."""

from itertools import product

import numpy as np
import pytest

from bidsgate.imaging import Grid, Image
from bidsgate.imaging.axis_aligned import lattice, rotation
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample, resample_like


@pytest.mark.parametrize("steps", list(product((1, -1), repeat=3)))
def test_a_flipped_view_has_its_own_bounding_box(steps):
    view = np.zeros((9, 10, 11), np.float32)[tuple(slice(None, None, step) for step in steps)]
    view[1:3, 2:7, 8:11] = -0.5
    assert bounding_box(view) == (slice(1, 3), slice(2, 7), slice(8, 11))


@pytest.mark.parametrize("order", ["nearest", "linear"])
@pytest.mark.parametrize(
    "origin_mm", [(2, 4, 6), (-4, 10, -3), (2.5, 4, 6), (11, 0, 0), (40, 0, 0)], ids=str
)
def test_a_box_of_the_same_voxels_is_copied_as_itk_would_resample_it(origin_mm, order):
    tilt = np.eye(4)
    tilt[:3, :3] = rotation([0.1, 0.2, -0.1])
    grid = lattice((12, 10, 8), (1, 2, 3)).moved(tilt)
    values = np.random.default_rng(0).integers(1, 200, (6, 7, 5), np.uint8)
    image = Image(values, lattice(values.shape, (1, 2, 3), origin_mm).moved(tilt))
    stored = image.reordered_like(Grid(values.shape, np.diag([-1, 1, -1, 1])[:, [2, 0, 1, 3]]))
    found, expected = resample_like(stored, grid, order).data, resample(stored, grid, order).data
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-3)
