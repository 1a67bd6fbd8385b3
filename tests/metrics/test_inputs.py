"""Masks as nibabel images, and volumes that are one voxel thick."""

import nibabel as nib
import numpy as np
import pytest

from bidsgate import metrics
from bidsgate.errors import DataError, UsageError

CUBE = np.zeros((12, 11, 10), np.uint8)
CUBE[1:5, 1:5, 1:5] = 1
THICK = np.diag([1.0, 1, 3, 1])


def test_images_state_their_spacing_in_any_axis_order(tmp_path):
    reference = nib.Nifti1Image(CUBE[..., None], THICK)
    shifted = nib.Nifti1Image(np.roll(CUBE, 2, axis=2), THICK)
    shifted.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "p.nii.gz")
    pair = nib.load(tmp_path / "p.nii.gz"), reference
    assert (metrics.dice(*pair), metrics.hd95(*pair)) == (0.5, 6)
    assert metrics.nsd(*pair, tolerance_mm=6) == 1
    assert metrics.score_protocol(*pair)["lesion"].values["reference_volume_mm3"] == 192
    assert metrics.lesionwise(*pair, matching="overlap", connectivity=3).lesion_hd95 == 6
    assert metrics.hd95(np.roll(CUBE, 2, axis=2), nib.MGHImage(CUBE, THICK)) == 6


def test_images_on_two_grids_and_a_missing_or_contrary_spacing_are_refused():
    image, moved = (nib.Nifti1Image(CUBE, THICK + np.eye(4, k=3) * mm) for mm in (0, 17))
    with pytest.raises(DataError, match="different grids"):
        metrics.dice(image, moved)
    with pytest.raises(UsageError, match="the image states"):
        metrics.hd95(image, image, 1)
    with pytest.raises(UsageError, match="spacing_mm is None"):
        metrics.hd95(CUBE, CUBE)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("convention", ["directed", "pooled", "surfel"])
def test_a_volume_one_voxel_thick_is_measured_as_a_slice(axis, convention):
    """One square lies 5 voxels inside another, so no point of an outline is nearer than that."""
    inner, outer = (np.pad(np.ones((60 - 2 * n,) * 2, bool), n) for n in (10, 5))
    pair = [np.expand_dims(mask, axis) for mask in (inner, outer)]
    assert metrics.hausdorff(*pair, 1, 1, convention) == pytest.approx(5)
    assert 5 <= metrics.assd(*pair, 1, convention) < 5.2
    assert metrics.nsd(*pair, 1, 4.9, convention) == 0
