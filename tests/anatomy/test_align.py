import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.errors import DataError
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from tests.anatomy import perturb, real
from tests.phantoms import phantom


def vectors(most):
    return st.tuples(*[st.floats(-most, most)] * 3)


def offset_of(flair, t1w):
    return align(Scan({"FLAIR": flair, "T1w": t1w}))[1]["T1w"]


def test_one_image_needs_no_alignment():
    scan = phantom(modalities=("FLAIR",)).scan
    assert align(scan) == (scan, {})


@pytest.mark.parametrize("slice_mm", [None, 5])
def test_registered_images_are_left_exactly_where_they_are(slice_mm):
    scan = phantom(modalities=("T1w", "FLAIR", "T2w", "PDw"), flair_slice_mm=slice_mm).scan
    aligned, offsets = align(scan)
    assert set(offsets) == {"T1w", "T2w", "PDw"}
    for name, offset in offsets.items():
        assert aligned.images[name] is scan.images[name]
        assert np.array_equal(offset.matrix, np.eye(4))
        assert 0 < offset.shift_mm < 0.5


@settings(max_examples=10)
@given(vectors(9), vectors(12).filter(lambda shift: np.linalg.norm(shift) > 1.5))
def test_recovers_a_known_offset(degrees, shift_mm):
    made = phantom(flair_slice_mm=4)
    move = perturb.rigid(perturb.centre_mm(made.brain), degrees, shift_mm)
    t1w = made.scan.structural
    aligned, offsets = align(Scan({"FLAIR": made.scan.primary, "T1w": t1w.moved(move)}))
    assert perturb.error_mm(offsets["T1w"].matrix @ move, made.brain) < 0.3
    assert offsets["T1w"].rotation_deg == pytest.approx(np.linalg.norm(degrees), abs=0.3)
    assert np.allclose(aligned.structural.grid.corners_mm, t1w.grid.corners_mm, atol=1)


@pytest.mark.parametrize(
    "change", [perturb.stripped, perturb.slab, perturb.biased, perturb.noisy, perturb.mp2rage]
)
def test_the_images_need_not_show_the_same_parts(change):
    made = phantom()
    move = perturb.rigid((0, 0, 0), (6, -4, 5), (8, -6, 9))
    t1w = change(made.scan.structural, made.brain)[0].moved(move)
    assert perturb.error_mm(offset_of(made.scan.primary, t1w).matrix @ move, made.brain) < 0.4


def test_a_lost_origin_is_found_and_its_distance_recorded():
    scan = phantom().scan
    t1w = scan.structural.moved(perturb.rigid((0, 0, 0), shift_mm=(300, 0, -400)))
    assert offset_of(scan.primary, t1w).shift_mm == pytest.approx(500, abs=0.3)


def test_axis_order_does_not_matter():
    scan = phantom().scan
    t1w = scan.structural.moved(perturb.rigid((0, 0, 0), (3, 0, 2), (4, 1, 0)))
    other = offset_of(
        perturb.restored(scan.primary, (1, 2, 0), (-1, 1, -1)),
        perturb.restored(t1w, (2, 1, 0), (1, -1, -1)),
    )
    assert np.allclose(other.matrix, offset_of(scan.primary, t1w).matrix, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", ["T1w", "FLAIR"])
@pytest.mark.parametrize("share", [1.0, 1e-5, 0.0])
def test_noise_specks_and_blanks_are_refused(bad, share):
    images = dict(phantom().scan.images)
    noise = np.random.default_rng(0).random(images[bad].grid.shape, np.float32)
    images[bad] = images[bad].with_data(noise * (noise > 1 - share))
    with pytest.raises(DataError, match=bad):
        align(Scan(images))


@pytest.mark.data
@pytest.mark.parametrize("visit", real.CLINICAL)
def test_clinical_pairs_end_in_one_place_from_two_starts(visit):
    flair, (t1w, brain) = real.image_of(visit, "FLAIR"), real.head(visit)
    move = perturb.rigid(perturb.centre_mm(brain), (10, -8, 8), (12, 11, -11))
    first, second = offset_of(flair, t1w), offset_of(flair, t1w.moved(move))
    apart_mm = perturb.error_mm(np.linalg.inv(first.matrix) @ second.matrix @ move, brain)
    assert apart_mm < (0.1 if first.applied else 0.7)


@pytest.mark.data
@pytest.mark.parametrize(("one", "other"), [real.STRIPPED[::-1], real.CLINICAL[2:4]])
def test_two_people_are_refused(one, other):
    with pytest.raises(DataError, match="same head"):
        offset_of(real.image_of(one, "FLAIR"), real.image_of(other, "T1w"))


@pytest.mark.data
@pytest.mark.parametrize("visit", [real.STRIPPED[0], real.CLINICAL[0]])
def test_a_mirrored_t1w_is_refused(visit):
    t1w = real.image_of(visit, "T1w").canonical()
    with pytest.raises(DataError, match="left and right"):
        offset_of(real.image_of(visit, "FLAIR"), t1w.with_data(t1w.data[::-1]))


@pytest.mark.parametrize(("axis", "slices"), [(1, 20), (1, 10), (2, 6)])
def test_a_narrow_slab_is_aligned(axis, slices):
    scan = phantom(modalities=("T1w", "FLAIR", "T2w")).scan
    slab = scan.images["T2w"].crop(
        (slice(None),) * axis + (slice(52, 52 + slices),) + (slice(None),) * (2 - axis)
    )
    move = perturb.rigid(slab.grid.centre_mm, (3, -2, 2), (3, -4, 3))
    offset = align(Scan({"FLAIR": scan.primary, "T2w": slab.moved(move)}))[1]["T2w"]
    assert perturb.error_mm(offset.matrix @ move, slab) < 0.5


@pytest.mark.parametrize("change", [perturb.z_scored, perturb.z_scored_within, perturb.raised])
def test_normalised_images_are_aligned(change):
    made = phantom()
    flair, t1w = (change(each, made.brain)[0] for each in (made.scan.primary, made.scan.structural))
    move = perturb.rigid((0, 0, 0), (6, -4, 5), (8, -6, 9))
    assert perturb.error_mm(offset_of(flair, t1w.moved(move)).matrix @ move, made.brain) < 0.4


def test_a_slab_that_was_padded_with_zeros_is_aligned():
    scan = phantom(modalities=("T1w", "FLAIR", "T2w")).scan
    t2w = scan.images["T2w"]
    kept = np.isin(np.arange(t2w.grid.shape[1]), range(44, 64))[:, None]
    offset = align(Scan({"FLAIR": scan.primary, "T2w": t2w.with_data(t2w.data * kept)}))[1]["T2w"]
    assert not offset.applied
