import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bidsgate.imaging import Grid, Image
from tests.robustness.agreement import differences

# We sample the spline on a lattice, and the two noises are different draws.
TOLERANCE = {"elasticDeformation": 0.005, "ricianNoise": 0.003}


@pytest.mark.peers
def test_each_corruption_is_torchios_or_monais(tmp_path):
    shape = (61, 70, 66)
    texture = np.abs(gaussian_filter(np.random.default_rng(0).normal(size=shape), 3))
    window = gaussian_filter(np.pad(np.ones(np.subtract(shape, 24)), 12), 2)
    affine = np.eye(4)
    affine[:3, 3] = (-20, -41, 7)
    image = Image(np.float32(5000 * texture * window), Grid(shape, affine))
    found = differences(image, (1, 2), tmp_path)
    assert len(found) == 22
    assert {k: v for k, v in found.items() if v > TOLERANCE.get(k[:-1], 3e-4)} == {}
