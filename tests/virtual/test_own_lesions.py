"""Finding a scan's own lesions, whatever its contrast, and leaving normal brightness out."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import flat, highest_nearby
from bidsgate.transforms.host.normal_brightness import odds_factors
from bidsgate.transforms.host.own_lesions import OwnLesions
from tests.phantoms import phantom


@cache
def clean():
    scan = Scan({"FLAIR": phantom().scan.primary})
    return Host(scan, estimate_anatomy(scan))


def showing(relative):
    """The phantom as a host, with another FLAIR (over white matter's level) on the host's grid."""
    host = Host(clean().scan, clean().anatomy)
    vars(host)["relative"] = np.asfortranarray(relative, np.float32)
    return host


def ball_at(mni_mm, radius_mm):
    (centre,) = clean().carrier.voxels(np.array([mni_mm], float))
    return radius_mm >= np.linalg.norm(np.indices(clean().grid.shape).T - centre, axis=-1).T


@pytest.mark.parametrize("reach", [1, 2, 3])
def test_the_highest_value_nearby_is_scipys(reach):
    data = np.random.default_rng(reach).normal(size=(9, 3, 12))
    expected = ndimage.maximum_filter(data, 2 * reach + 1, mode="nearest")
    assert np.array_equal(highest_nearby(data, reach), expected)


def test_scanners_that_differ_in_contrast_show_the_network_the_same_image():
    cortex = clean().brain & (clean().likely_white < 0.3)
    lesion = ball_at((-24, -10, 32), 5)
    for excess in (0.26, 0.45):
        host = showing(1 + excess * cortex + 1.5 * excess * lesion * ~cortex)
        assert np.median(host.standardised[lesion]) == pytest.approx(1 + 1.5 * 0.35, abs=0.02)


def test_caps_on_both_horns_count_little_unless_the_load_is_heavy():
    left, right = ball_at((-20, 26, 10), 4), ball_at((20, 26, 10), 4)
    indices = np.flatnonzero(flat(ball_at((-20, 26, 10), 2)))
    caps, lesion = showing(1 + 0.4 * (left | right)), showing(1 + 0.4 * left)
    assert odds_factors(caps, indices, 2_000).max() < 0.25
    assert odds_factors(caps, indices, 40_000).min() >= 1
    assert odds_factors(lesion, indices, 2_000).min() > 0.9


@pytest.mark.parametrize(("contrast", "blur_mm"), [(0.3, 0.5), (0.5, 1.0), (1.0, 1.2)])
def test_the_load_is_the_lesions_volume_even_if_the_network_marks_too_widely(contrast, blur_mm):
    lesion = ball_at((-24, -10, 32), 8)
    host = showing(1 + contrast * ndimage.gaussian_filter(np.float32(lesion), blur_mm))
    network = np.asfortranarray(ndimage.binary_dilation(lesion, iterations=2), np.float32)
    found = OwnLesions.found(host, network, np.zeros_like(network))
    assert found.load_mm3 == pytest.approx(lesion.sum(), rel=0.12)
    assert found.zone.data[lesion].all()
