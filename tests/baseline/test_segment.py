import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.baseline import DEFAULT_THRESHOLD
from bidsgate.baseline.segment import segment
from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image
from bidsgate.metrics import dice
from bidsgate.storage.images import read_image, read_values
from tests.outside import DATA
from tests.phantoms import phantom


def marked(flair, t1=None, **options):
    return segment(flair, t1, **{"threshold": DEFAULT_THRESHOLD, **options}).data


@pytest.mark.parametrize("with_t1", [True, False])
@pytest.mark.parametrize("options", [{}, {"stripped": True}, {"flair_slice_mm": 4}])
def test_it_finds_a_patients_lesions(options, with_t1):
    made = phantom(1, lesions=5, **options)
    found = marked(made.scan.primary, made.scan.structural if with_t1 else None)
    assert dice(found, made.lesions.data) > 0.7


def test_it_marks_under_a_millilitre_of_a_healthy_head():
    assert marked(phantom(1).scan.primary).sum() * 8 < 1000


def test_a_higher_threshold_marks_less():
    flair = phantom(1, lesions=5).scan.primary
    low, high = marked(flair, threshold=2), marked(flair, threshold=4)
    assert 0 < high.sum() < low.sum()
    assert low[high].all()


def test_probabilities_pass_a_half_where_the_mask_is():
    flair = phantom(1, lesions=5).scan.primary
    soft = marked(flair, probability=True)
    assert np.array_equal(soft >= 0.5, marked(flair))
    assert (soft.min(), soft.max()) == pytest.approx((0, 1), abs=0.01)
    assert len(np.unique(soft)) > 100


def test_the_t1w_rules_out_fat():
    made = phantom(1, lesions=5)
    t1 = made.scan.structural
    fatty = t1.with_data(np.where(made.lesions.data, 900, t1.data))
    assert not marked(made.scan.primary, fatty)[made.lesions.data].any()


@settings(max_examples=8)
@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.integers(-8, 8))
def test_neither_storage_order_nor_scale_matters(order, flips, power):
    scan = phantom(1, lesions=5, flair_slice_mm=4).scan
    flair = scan.primary
    stored = Image(flair.data.transpose(order) * 2.0**power, flair.grid.transpose(tuple(order)))
    stored = stored.crop(tuple(slice(None, None, flip) for flip in flips))
    found = segment(stored, scan.structural, threshold=DEFAULT_THRESHOLD)
    assert np.array_equal(found.reordered_like(flair.grid).data, marked(flair, scan.structural))


@pytest.mark.parametrize(
    ("data", "spacing_mm", "cause"),
    [
        (np.zeros((40, 40, 40)), 4, "no brain"),
        (np.full((40, 40, 40), 7.0), 4, "no brain"),
        (np.random.default_rng(0).normal(size=(60, 60, 60)), 2, "no brain"),
        (np.random.default_rng(0).random((80, 80, 1)), 2, "no brain"),
        (np.ones((1, 1, 1)), 1, "no brain"),
        (np.ones((40, 40, 40)), 1000, "units"),
    ],
)
def test_what_is_not_a_brain_is_refused(data, spacing_mm, cause):
    with pytest.raises(DataError, match=cause):
        marked(Image(data, Grid(data.shape, np.diag([spacing_mm] * 3 + [1]))))


@pytest.mark.data
@pytest.mark.parametrize("subject", ["sub-07", "sub-19"])
def test_it_overlaps_the_experts_masks(subject):
    flair = read_image(DATA / f"ms-1mm/{subject}/anat/{subject}_FLAIR.nii.gz")
    expert = DATA / f"ms-1mm/derivatives/expert/{subject}/anat/{subject}_label-L_mask.nii.gz"
    assert dice(marked(flair), read_values(expert).data) > 0.2


@pytest.mark.data
def test_it_marks_a_plausible_volume_on_clinical_scans():
    flairs = [read_image(path) for path in DATA.glob("ms-clinical/sub-*/*/anat/*_FLAIR.nii.gz")]
    volumes_ml = [marked(flair).sum() * flair.grid.voxel_mm3 / 1000 for flair in flairs]
    assert len(volumes_ml) == 6
    assert 0.2 < min(volumes_ml) < max(volumes_ml) < 20
