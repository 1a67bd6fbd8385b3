"""The scans that virtual patients do not cover, and what becomes of them."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.storage.images import read_image
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.large_lesions import find_large_lesion
from tests.app.helpers import QUICK, read, run, save, voxels
from tests.outside import DATA
from tests.phantoms import phantom, write_dataset

HEAD = phantom(modalities=("FLAIR",))
FLAIR = HEAD.scan.primary
WHITE = np.median(FLAIR.data[HEAD.white_matter.data])


def ball(right_mm, radius_mm):
    """The brain within a ball that lies above its middle, and so far to the right."""
    points_mm = FLAIR.grid.to_world(np.moveaxis(np.indices(FLAIR.grid.shape), 0, -1))
    centre_mm = np.add(points_mm[HEAD.brain.data].mean(axis=0), (right_mm, 8, 20))
    return HEAD.brain.data & (np.linalg.norm(points_mm - centre_mm, axis=-1) < radius_mm)


def with_region(region, share):
    return np.where(region, np.float32(share * WHITE), FLAIR.data)


def found_in(image):
    scan = Scan({"FLAIR": image})
    return find_large_lesion(Host(scan, estimate_anatomy(scan)))


@pytest.mark.parametrize(
    ("right_mm", "share", "kind", "side"),
    [(30, 1.5, "mass", "right"), (-28, 0.15, "cavity", "left"), (55, 0.15, "cavity", "right")],
)
def test_a_mass_and_a_cavity_are_named_with_their_side(right_mm, share, kind, side):
    region = ball(right_mm, 24)
    found = found_in(FLAIR.with_data(with_region(region, share)))
    assert (found.kind, found.side) == (kind, side)
    assert found.volume_ml == pytest.approx(region.sum() * 0.008, rel=0.6)


def test_a_far_heavier_load_around_both_ventricles_is_accepted():
    lesions = ndimage.binary_dilation(HEAD.ventricles.data, iterations=7) & HEAD.white_matter.data
    assert lesions.sum() * 0.008 > 80
    assert found_in(FLAIR.with_data(with_region(lesions, 1.5))) is None


def test_an_image_that_ends_within_one_hemisphere_shows_no_cavity():
    images = phantom().scan.images
    flair = images["FLAIR"].canonical()
    cut = flair.crop((slice(None, round(0.7 * flair.grid.shape[0])), slice(None), slice(None)))
    scan = Scan({"T1w": images["T1w"], "FLAIR": cut})
    assert find_large_lesion(Host(scan, estimate_anatomy(scan))) is None


def test_in_the_default_gate_a_tumour_loses_only_virtual_and_stays_on_the_card(tmp_path, capsys):
    bids, out = write_dataset(tmp_path / "bids", modalities=("FLAIR",)), tmp_path / "out"
    path = bids / "sub-01/anat/sub-01_FLAIR.nii.gz"
    nib.Nifti1Image(with_region(ball(30, 24), 1.5), FLAIR.grid.affine).to_filename(path)
    assert run(bids, out, "participant", QUICK) == 0
    assert "sub-01_FLAIR.nii.gz: seems to have a tumour" in capsys.readouterr().err
    assert not list(out.glob("sourcedata/cases/*virtual*"))

    truth = voxels(out / "sub-01/anat/sub-01_desc-lesions_dseg.nii.gz") > 0
    save(tmp_path / "pred/sub-01xlesions_mask.nii.gz", truth, FLAIR.grid.affine)
    save(tmp_path / "pred/sub-01xclean_mask.nii.gz", np.zeros_like(truth), FLAIR.grid.affine)
    group = (bids, out, "group", QUICK, "--pred", tmp_path / "pred", "--pipeline", "t")
    assert run(*group, "--require", "injection.recovered>=1") == 0
    card = read(out / "t_segcard.json")
    assert (card["verdict"]["status"], card["failures"]) == ("passed", [])
    assert [(each["scan"], each["cause"]) for each in card["not_covered"]] == [("sub-01", "mass")]
    assert "seems to have a tumour" in (out / "t_segcard.html").read_text()
    assert run("compare", *[out / "t_segcard.json"] * 2, "--out", tmp_path / "both") == 0
    assert run(*group, "--require", "virtual.dice>=0") == 1


def test_a_t1w_alone_needs_the_word_that_it_is_healthy(tmp_path, capsys):
    bids = write_dataset(tmp_path / "bids", modalities=("T1w",))
    only = (bids, tmp_path / "out", "participant", QUICK, "--experiments", "virtual")
    assert run(*only) == 65
    assert "give --lesion-mask, or --healthy" in capsys.readouterr().err
    assert run(*only, "--healthy") == 0
    assert voxels(tmp_path / "out/sub-01/anat/sub-01_desc-virtual1_dseg.nii.gz").any()


@pytest.mark.data
@pytest.mark.parametrize(
    ("folder", "kind"), [("glioma/sub-04", "mass"), ("ms-catania/sub-39", None)]
)
def test_the_smallest_glioma_is_found_and_the_heaviest_load_of_ms_is_not(folder, kind):
    found = found_in(read_image(next((DATA / folder).glob("anat/*_FLAIR.nii.gz"))))
    assert (found and found.kind) == kind
