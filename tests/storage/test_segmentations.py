"""One reader decides what a file's values mean."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bidsgate.engine.references import reference_mask
from bidsgate.errors import DataError, MissingInputError
from bidsgate.results.cases import Name
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.patterns import Pattern, pick_output
from bidsgate.storage.segmentations import read_segmentation

RADIUS = np.linalg.norm(
    np.indices((40, 40, 40)) - np.reshape([19.3, 19.6, 20.2], (3, 1, 1, 1)), axis=0
)
BALL = RADIUS < 14
SOFT = (1 / (1 + np.exp(RADIUS - 14))).astype("f4")
BLOCKS = (np.arange(1, 126).reshape(5, 5, 5).repeat(8, 0).repeat(8, 1).repeat(8, 2) * BALL).astype(
    "i2"
)
SPECKS = ndimage.label(np.random.default_rng(0).random(BALL.shape) < 0.003)[0]


@pytest.fixture
def read(tmp_path):
    def run(data, name="x.nii", **options):
        nib.Nifti1Image(data, np.eye(4)).to_filename(tmp_path / name)
        return read_segmentation(tmp_path / name, **options)

    return run


@pytest.mark.parametrize(
    ("data", "content"),
    [
        (BALL * np.uint8(255), "mask"),
        (BALL * np.float32(99), "mask"),
        (SOFT, "probabilities"),
        (BLOCKS, "labels"),
        (SPECKS, "labels"),
        (np.uint8(SOFT * 255), "intensities"),
        (np.uint8(SOFT * 100), "intensities"),
        (SOFT * 255, "intensities"),
        (14 - RADIUS, "intensities"),
    ],
)
def test_what_a_file_holds(read, data, content):
    found = read(data)
    assert (found.content, found.numbers_lesions) == (content, data is SPECKS)
    if content in ("mask", "probabilities"):
        assert np.array_equal(found.mask.data, BALL)
    else:
        with pytest.raises(DataError, match="--pred-label, or give a --threshold"):
            _ = found.mask


@pytest.mark.parametrize("data", [SOFT * 255, np.uint8(SOFT * 100), np.uint8(20 + 210 * BALL)])
def test_a_threshold_must_be_on_the_maps_own_scale(read, data):
    with pytest.raises(DataError, match="would mark every trace"):
        _ = read(data, threshold=0.5).mask
    assert (read(data, threshold=data.max() / 2).mask.data == BALL).mean() > 0.995


@pytest.mark.parametrize(
    "data", [BALL * np.uint8(255), 14.5 - RADIUS, np.uint8(BALL) + (RADIUS < 5)]
)
def test_one_half_still_cuts_masks_logits_and_tissue_classes(read, data):
    assert np.array_equal(read(data, threshold=0.5).mask.data, BALL)


def test_nan_is_a_failure_unless_it_is_only_background(read):
    for failed in (SOFT * np.nan, np.where(BALL, np.nan, 0), SOFT + np.inf):
        with pytest.raises(DataError, match="NaN in place of values"):
            read(failed)
    assert not read(np.where(BALL, 0, np.nan)).mask.data.any()
    assert np.array_equal(read(np.where(BALL, 1, np.nan)).mask.data, BALL)


def test_a_reference_is_read_by_its_protocol(read):
    reference = read(np.uint8(BALL) + (RADIUS < 5), option="reference")
    truth, ignored = reference_mask(reference, "wmh2017")
    assert np.array_equal(ignored.data, RADIUS < 5)
    assert np.array_equal(truth.data, BALL & (RADIUS >= 5))
    with pytest.raises(DataError, match=r"wmh2017.*--reference-label"):
        reference_mask(reference, "msseg")


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, "lesion_mask"),
        ({"threshold": 0.3}, "lesion_prob"),
        ({"tool_kind": "structure"}, "brain_mask"),
        ({"tool_kind": "labels"}, "aseg"),
    ],
)
def test_the_obvious_file_of_a_tool(tmp_path, options, taken):
    for name in ("lesion_mask", "lesion_prob", "brain_mask", "aseg", "lesion_gt", "flair", "bias"):
        (tmp_path / f"{name}.nii.gz").touch()
    assert pick_output(tmp_path, PredictionSettings(**options), "a").name == f"{taken}.nii.gz"


@pytest.mark.parametrize("option", ["pred", "mask", "lesion_mask", "reference", "dseg"])
def test_a_file_named_as_a_scan_is_taken_only_if_it_is_none(read, tmp_path, option):
    pattern, name = Pattern(str(tmp_path), option), Name(subject="sub-1", base="sub-1")
    read(SOFT * 700, "sub-1_FLAIR.nii")
    with pytest.raises(MissingInputError, match="is a scan"):
        pattern.find(name)
    assert read(np.uint8(BALL), "sub-1_FLAIR.nii").path == pattern.find(name)
