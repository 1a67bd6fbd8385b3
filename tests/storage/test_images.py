"""Images as they are really stored. nibabel is the independent reader."""

import gzip
import resource
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image
from bidsgate.imaging.resample import resample, resample_like
from bidsgate.storage.images import read_image, read_values, write_image

DATA = np.random.default_rng(0).integers(0, 3000, (5, 6, 7)).astype("i2")
OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xyz", [12, -20, 95], degrees=True).as_matrix() * [-0.9, 1.1, 3], [4, -5, 6]
)


def big_endian():
    return nib.Nifti1Image(DATA, OBLIQUE, nib.Nifti1Header(endianness=">"))


def forms(qform, sform):
    image = nib.Nifti1Image(DATA, None)
    image.set_qform(OBLIQUE if qform else None, qform)
    image.set_sform(
        nib.affines.from_matvec(np.eye(3), [1, 2, 3]) @ OBLIQUE if sform else None, sform
    )
    image.header.set_xyzt_units("mm", "sec")
    return image


def scaled():
    return nib.Nifti1Image(DATA * 1.2345 - 77.7, OBLIQUE, dtype="i2")


KINDS = {
    "big-endian": big_endian,
    "NIfTI-2": lambda: nib.Nifti2Image(DATA, OBLIQUE),
    "qform only": lambda: forms(1, 0),
    "sform only": lambda: forms(0, 2),
    "two different forms": lambda: forms(1, 4),
    "scaled integers": scaled,
    "float64": lambda: nib.Nifti1Image(DATA / 7, OBLIQUE),
    "large integers": lambda: nib.Nifti1Image(DATA.astype("i4") + 2**30, OBLIQUE),
    "X×Y×Z×1": lambda: nib.Nifti1Image(DATA[..., None], OBLIQUE),
    "nibabel's big-endian sample": lambda: nib.load(
        Path(nib.__file__).parent / "tests/data/anatomical.nii"
    ),
}


@pytest.mark.parametrize("extension", [".nii", ".nii.gz"])
@pytest.mark.parametrize("kind", KINDS)
def test_values_grid_forms_and_units_survive(tmp_path, kind, extension):
    KINDS[kind]().to_filename(path := tmp_path / f"source{extension}")
    source, image = nib.load(path), read_image(path)
    values = source.get_fdata().reshape(source.shape[:3])
    np.testing.assert_allclose(image.data, values, rtol=1e-6, atol=1e-3)
    np.testing.assert_allclose(image.grid.affine, source.affine)
    write_image(tmp_path / "copy.nii.gz", image.moved(np.diag([-1.0, 1, 1, 1])))
    copy = nib.load(tmp_path / "copy.nii.gz")
    np.testing.assert_array_equal(copy.get_fdata(), values)
    for name in ("get_qform", "get_sform"):
        np.testing.assert_equal(*(getattr(each, name)(coded=True) for each in (copy, source)))
    assert copy.header.get_xyzt_units() == source.header.get_xyzt_units()


def test_metres_are_read_as_millimetres(tmp_path):
    image = nib.Nifti1Image(DATA, np.diag([0.002, 0.002, 0.002, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "x.nii")
    assert read_image(tmp_path / "x.nii").grid.voxel_mm3 == pytest.approx(8)


def test_a_nan_voxel_is_zero(tmp_path):
    data = DATA.astype("f4")
    data[1, 2, 3] = np.nan
    nib.Nifti1Image(data, OBLIQUE).to_filename(tmp_path / "x.nii")
    np.testing.assert_array_equal(read_image(tmp_path / "x.nii").data, np.nan_to_num(data))


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("top", [1, 4, 18, 99])
def test_labels_saved_as_scaled_integers_are_rounded(tmp_path, dtype, top):
    labels = DATA % (top + 1)
    nib.Nifti1Image(labels.astype("f8"), OBLIQUE, dtype=dtype).to_filename(tmp_path / "x.nii")
    found = read_values(tmp_path / "x.nii").data
    assert found.dtype.kind == "u"
    np.testing.assert_array_equal(found, labels)


def test_probabilities_saved_as_scaled_integers_are_not(tmp_path):
    nib.Nifti1Image(DATA / 3000, OBLIQUE, dtype="u1").to_filename(tmp_path / "x.nii")
    np.testing.assert_allclose(read_values(tmp_path / "x.nii").data, DATA / 3000, atol=0.003)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(nib.Nifti1Image(DATA, None).to_bytes()), "no orientation"),
        (gzip.compress(nib.Nifti1Image(np.stack([DATA] * 2, -1), OBLIQUE).to_bytes()), "5×6×7×2"),
        (gzip.compress(nib.Nifti1Image(DATA, OBLIQUE).to_bytes())[:-30], "cut off"),
        (gzip.compress(nib.Nifti1Image(DATA, OBLIQUE).to_bytes())[:-8] + bytes(8), "damaged"),
        (gzip.compress(nib.Nifti1Image(DATA.astype("c8"), OBLIQUE).to_bytes()), "complex"),
        (b"/annex/objects/MD5E-s1--0.nii.gz", "not what its name says"),
        (b"", "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, words):
    (path := tmp_path / "x.nii.gz").write_bytes(content)
    with pytest.raises(DataError, match=rf"x\.nii\.gz.*{words}"):
        read_image(path)


def test_a_huge_header_is_refused_under_a_cap(tmp_path):
    header = nib.Nifti1Image(DATA, OBLIQUE).header
    header.set_data_shape((30000, 30000, 30000))
    (path := tmp_path / "in/sub-1/anat/sub-1_T1w.nii").parent.mkdir(parents=True)
    path.write_bytes(header.binaryblock + bytes(100))
    (tmp_path / "in/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    command = [
        "bidsgate",
        tmp_path / "in",
        tmp_path / "out",
        "participant",
        "--skip-bids-validator",
    ]
    ended = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True)
    assert ended.returncode == 65
    assert "30000×30000×30000 voxels, above the limit" in ended.stderr


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3), st.integers(0, 999))
def test_axis_order_moves_no_voxel(order, signs, seed):
    affine = nib.affines.from_matvec(
        Rotation.random(rng=seed).as_matrix() * [0.9, 1.1, 3], [4, -5, 6]
    )
    stored = nib.Nifti1Image(DATA, affine).as_reoriented(np.column_stack([order, signs]))
    image, grid = (
        Image(np.asarray(stored.dataobj), Grid(stored.shape, stored.affine)),
        Grid(DATA.shape, affine),
    )
    assert grid.matches(image.reordered_like(grid).grid)
    np.testing.assert_array_equal(resample_like(image.canonical(), grid).data, DATA)
    np.testing.assert_allclose(resample(image, grid).data, DATA, atol=1e-2)
    assert image.at(grid.to_world([1, 2, 3])) == DATA[1, 2, 3]


def test_an_offset_of_zero_means_straight_after_the_header(tmp_path):
    content = bytearray(nib.Nifti1Image(DATA, OBLIQUE).to_bytes())
    content[108:112] = bytes(4)
    (path := tmp_path / "image.nii").write_bytes(content)
    assert np.array_equal(read_values(path).data, DATA)


@pytest.mark.parametrize(
    ("shear", "shift_mm", "same"),
    [(0.0005, 0, True), (0.002, 0, True), (0.02, 0, False), (0.0005, 0.8, False), (0, 0.1, False)],
)
def test_a_grid_that_only_lost_a_slight_shear_has_the_same_voxels(shear, shift_mm, same):
    affine = np.diag([2.0, 2, 2, 1])
    affine[1, 2] = 2 * shear
    header = nib.Nifti1Header()
    header.set_qform(affine)  # which makes the axes orthogonal
    squared = header.get_qform()
    squared[0, 3] += shift_mm
    one, other = Grid((90, 110, 90), affine), Grid((90, 110, 90), squared)
    assert one.matches(other) == other.matches(one) == same
