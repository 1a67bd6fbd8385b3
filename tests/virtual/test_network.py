"""The NumPy network that finds a scan's own lesions."""

import numpy as np
from scipy import ndimage

from bidsgate.transforms.host import network


def test_a_layer_is_a_correlation_over_the_cells_of_the_brain():
    rng = np.random.default_rng(0)
    inside = rng.random((7, 6, 5)) < 0.6
    values = rng.integers(-9, 9, (*inside.shape, 2)) * inside[..., None]
    kernel = rng.integers(-99, 99, (3, 3, 3, 2))
    weights = {"a": kernel.reshape(-1, 1), "a_bias": np.array([256])}
    found = network._Level(inside).convolved(np.float32(values[inside]), weights, "a")
    sums = sum(ndimage.correlate(values[..., c], kernel[..., c], mode="constant") for c in (0, 1))
    assert np.array_equal(found[:, 0], (sums[inside] + 256) / network.WEIGHT_STEPS)


def test_a_bright_ball_is_a_lesion_and_noisy_white_matter_is_none():
    shape = (45, 50, 41)  # of no whole number of cells
    ball = np.linalg.norm(np.indices(shape).T - (20, 25, 20), axis=-1).T < 5
    noise = np.random.default_rng(0).normal(0, 0.04, shape)
    relative = np.float32(1 + 0.5 * ndimage.gaussian_filter(1.0 * ball, 0.6) + noise)
    ones, zeros = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    depth_mm = ndimage.distance_transform_edt(np.pad(ones, 1))[1:-1, 1:-1, 1:-1]
    guides = [np.clip(depth_mm / 4 - 1, 0, 1), zeros, depth_mm / 20, zeros]
    chances = network.lesion_chances(relative, guides, 1.0, ones > 0, network.shipped_weights())
    assert chances[ndimage.binary_erosion(ball)].mean() > 0.8
    assert np.percentile(chances[~ndimage.binary_dilation(ball, iterations=3)], 99.9) < 0.1
