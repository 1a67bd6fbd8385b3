"""Cases keep their source's type and scaling, and a change keeps its size."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate import api
from bidsgate.imaging import Grid, Scan
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.images import copy_image, read_image, write_image
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.quantising import Encoding
from tests.phantoms import phantom, write_dataset

SHAPE = (30, 32, 28)
ENCODINGS = [
    ("u1", 1, 0),
    (">i2", 1, 0),
    ("u2", 0.37, -12.5),
    ("i2", 1.5259022e-05, 0.5000076),
    ("i2", 0.001, 20_000),
    ("i4", 1, 0),
    ("f4", 1, 0),
    ("f8", 1, 0),
]


def save(path, stored, slope=1, intercept=0, affine=None):
    image = nib.Nifti1Image(stored, np.eye(4) if affine is None else affine)
    image.header.set_slope_inter(slope, intercept)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path


def stored_in(path):
    voxels = nib.load(path).dataobj
    return voxels.get_unscaled(), (voxels.dtype.str[1:], voxels.slope, voxels.inter)


@pytest.mark.parametrize(("dtype", "slope", "intercept"), ENCODINGS)
def test_only_the_changed_voxels_change_and_they_stay_whole(tmp_path, dtype, slope, intercept):
    top = 200 if dtype == "u1" else 30_000
    raw = np.random.default_rng(0).integers(0, top, SHAPE).astype(dtype)
    image = read_image(save(tmp_path / "source.nii", raw, slope, intercept))
    changed = image.data.copy()
    changed[10:20, 10:20, 10:20] += 2.3 * slope
    write_image(tmp_path / "case.nii.gz", image.with_data(changed))
    numbers, encoding = stored_in(tmp_path / "case.nii.gz")
    assert encoding == stored_in(tmp_path / "source.nii")[1]
    steps = numbers.astype(float) - raw
    assert set(np.unique(steps[10:20, 10:20, 10:20])) == {2, 3}
    assert steps.sum() == steps[10:20, 10:20, 10:20].sum() == pytest.approx(2300, abs=25)


@settings(max_examples=25)
@given(st.floats(0, 1), st.tuples(*[st.integers(0, 20)] * 3))
def test_a_small_region_keeps_its_mean_whatever_the_fraction(fraction, corner):
    data = np.full(SHAPE, 7 + fraction, np.float32)
    slabs = Encoding(np.dtype("u1"), whole=True).slabs(data, Grid(SHAPE, np.eye(4)))
    region = np.concatenate(list(slabs), axis=2)[tuple(slice(n, n + 6) for n in corner)]
    assert region.mean() == pytest.approx(7 + fraction, abs=0.05)


def test_the_order_of_storage_changes_no_rounding(tmp_path):
    source = nib.Nifti1Image(np.zeros(SHAPE, "i2"), np.eye(4))
    found = []
    for each in (source, source.as_reoriented([[2, -1], [0, 1], [1, -1]])):
        each.to_filename(tmp_path / "source.nii")
        image = read_image(tmp_path / "source.nii")
        write_image(tmp_path / "case.nii.gz", image.with_data(image.data + 0.5))
        found.append(read_image(tmp_path / "case.nii.gz").canonical().data)
    np.testing.assert_array_equal(*found)


def test_a_twin_has_its_sources_very_numbers(tmp_path):
    raw = np.random.default_rng(0).normal(100, 30, SHAPE).astype("f4")
    raw[0] = np.nan
    copy_image(save(tmp_path / "source.nii", raw, 0.37, 5), tmp_path / "twin.nii.gz")
    np.testing.assert_equal(stored_in(tmp_path / "twin.nii.gz"), stored_in(tmp_path / "source.nii"))


def test_values_stop_at_the_limits_and_that_is_said(tmp_path):
    path = save(tmp_path / "sub-01_FLAIR.nii", np.full(SHAPE, 200, "u1"))
    image = read_image(path)
    changed = image.data.copy()
    changed[:2, :3, :4], changed[5, 5, 5] = 320, -1
    files = ScanFiles.loose({"FLAIR": path})
    writer = CaseWriter(Layout.app(tmp_path / "out"), files, "lesions", tmp_path / "staging")
    case = writer.case("lesions", Scan({"FLAIR": image.with_data(changed)}))
    writer.finish()
    assert set(np.unique(stored_in(writer.staged(case.images["FLAIR"]))[0])) == {0, 200, 255}
    assert writer.notes[0].endswith("lesions (24 voxels of the FLAIR).")


def test_every_case_of_an_integer_scan_is_of_its_type(tmp_path):
    image = phantom().scan.images["T1w"].crop((slice(None, None, 2),) * 3)
    raw = np.uint8(image.data.clip(0) * (255 / image.data.max()))
    save(tmp_path / "bids/sub-01/anat/sub-01_T1w.nii.gz", raw, 2, 0, np.array(image.grid.affine))
    (tmp_path / "bids/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.9"}')
    made = api.participant(
        tmp_path / "bids",
        tmp_path / "out",
        experiments=["rescan", "robustness"],
        robustness_truth="consistency",
        severities=5,
        skip_bids_validator=True,
    )
    assert not made.failures
    cases = {path.name: stored_in(path) for path in tmp_path.glob("out/sourcedata/**/*.nii.gz")}
    assert len(cases) == 3 + 1 + 11
    assert {encoding for _, encoding in cases.values()} == {("u1", 2, 0)}
    np.testing.assert_array_equal(cases["sub-01xclean_T1w.nii.gz"][0], raw)
    head = raw > raw.mean()
    assert np.mean(cases["sub-01xbiasField5_T1w.nii.gz"][0][head] == 255) < 0.02


def test_limits_are_not_fitted_to_contrasts_that_the_type_cannot_hold(tmp_path):
    bids = write_dataset(tmp_path / "bids")
    image = nib.load(path := bids / "sub-01/anat/sub-01_FLAIR.nii.gz")
    data = image.get_fdata()
    raw = np.uint8(np.clip(data * (215 / np.median(data[data > data.mean()])), 0, 255))
    save(path, raw, affine=image.affine)
    options = {"limits_cases": 1, "limits_lesions": 16, "skip_bids_validator": True}
    (refusal,) = api.participant(bids, tmp_path / "out", experiments="limits", **options).failures
    assert "--limits-contrasts" in refusal.reason
