"""The rules for injected lesions, on cubes whose answer is counted by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.metrics.recovery import score_recovery

SHAPE = (40, 30, 30)
MM = np.ones(3)


def box(*edges):
    mask = np.zeros(SHAPE, bool)
    mask[tuple(slice(*pair) for pair in edges)] = True
    return mask


CUBE = box((10, 20), (10, 20), (10, 20))
LABELS = CUBE.astype(np.uint8)
SLAB = box((10, 11), (10, 20), (10, 20))  # exactly a tenth of the cube
MORE = SLAB | box((11, 12), (10, 11), (10, 11))


def test_more_than_a_tenth_must_be_covered():
    assert not score_recovery(SLAB, LABELS, 1, MM).recovered[0]
    assert score_recovery(MORE, LABELS, 1, MM).recovered[0]


def test_the_twin_may_cover_a_tenth_at_most():
    assert score_recovery(CUBE, LABELS, 1, MM, twin=SLAB).recovered[0]
    assert not score_recovery(CUBE, LABELS, 1, MM, twin=MORE).recovered[0]


@pytest.mark.parametrize(("length", "recovered"), [(10, True), (11, False)])
def test_a_piece_may_lie_70_percent_outside(length, recovered):
    # Two layers in the cube and one in its margin, of `length` in all.
    piece = box((18, 18 + length), (10, 20), (10, 20))
    assert score_recovery(piece, LABELS, 1, MM, margin_mm=1).recovered[0] == recovered


def test_what_the_twin_has_does_not_swamp_a_lesion():
    neighbour = box((20, 40), (0, 30), (0, 30))
    assert not score_recovery(CUBE | neighbour, LABELS, 1, MM).recovered[0]
    found = score_recovery(CUBE | neighbour, LABELS, 1, MM, twin=neighbour)
    assert (found.recovered[0], found.dice, found.volume_ratio) == (True, 1, 1)


def test_a_thick_slice_is_allowed_whole_but_counts_as_false():
    labels = box((10, 20), (10, 20), (10, 11)).astype(np.uint8)
    found = score_recovery(box((10, 20), (10, 20), (8, 13)), labels, 1, np.array([1, 1, 4.0]))
    assert found.recovered[0]
    assert (found.false.components, found.false.volume_mm3) == (2, 1600)


def test_false_positives_are_18_connected():
    corner, edge = box((1, 2), (1, 2), (1, 2)), box((1, 2), (1, 2), (0, 1))
    first = box((0, 1), (0, 1), (0, 1))
    assert score_recovery(first | corner, LABELS, 1, MM).false.components == 2
    assert score_recovery(first | edge, LABELS, 1, MM).false.components == 1


@pytest.mark.parametrize(("length", "induced"), [(6, 0), (7, 1)])
def test_induced_means_under_half_near_the_twin(length, induced):
    twin, line = box((0, 1), (0, 1), (0, 1)), box((0, length), (0, 1), (0, 1))
    assert score_recovery(line, LABELS, 1, MM, twin=twin).induced.components == induced


def test_hundreds_of_false_positives_do_not_overflow():
    specks = np.zeros(SHAPE, bool)
    specks[26::2, ::2, ::2] = True
    assert score_recovery(specks, LABELS, 1, MM).false.components == 7 * 15 * 15


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 2, 3.5]))
def test_false_positives_agree_with_a_plain_distance_transform(seed, margin):
    rng = np.random.default_rng(seed)
    spacing = rng.choice([0.7, 1, 3], 3)
    prediction, twin = (ndimage.binary_dilation(rng.random(SHAPE) < 0.004) for _ in range(2))
    found = score_recovery(prediction, LABELS, 1, spacing, margin, twin)
    false = prediction & (ndimage.distance_transform_edt(~CUBE, spacing) > margin + 1e-6)
    pieces, count = ndimage.label(false, ndimage.generate_binary_structure(3, 2))
    near = ndimage.distance_transform_edt(~twin, spacing) <= margin + 1e-6
    assert found.false.components == count
    assert found.false.volume_mm3 == pytest.approx(false.sum() * spacing.prod())
    assert found.induced.components == (ndimage.mean(near, pieces, range(1, count + 1)) < 0.5).sum()
