"""Which world a prediction is in, and what is never taken for one."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.processing import conform, resample_from_to, resample_to_output
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bidsgate import api
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.worlds import World, traced
from bidsgate.errors import DataError
from bidsgate.imaging import Grid
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_record
from tests.app.helpers import save, voxels
from tests.phantoms import write_dataset


def shift(*mm):
    return nib.affines.from_matvec(np.eye(3), mm)


def grid_of(image):
    return Grid(image.shape, image.affine)


def head(degrees, spacing_mm=(4.1, 4.1, 6.3), shape=(41, 50, 23), origin=(-83.2, -97.7, -61.4)):
    turn = Rotation.from_euler("xz", [degrees, degrees / 2], degrees=True).as_matrix()
    return nib.Nifti1Image(
        np.zeros(shape, "u1"), nib.affines.from_matvec(turn * spacing_mm, origin)
    )


OWN_GRIDS = {
    "cropped": lambda image: image.slicer[3:-5, 2:, :-4],
    "padded": lambda image: resample_from_to(
        image, (np.add(image.shape, 9), image.affine @ shift(-2, -7, 0)), 0
    ),
    "every other voxel": lambda image: image.slicer[::2, ::2, ::2],
    "resampled": lambda image: resample_to_output(image, 5, order=0),
    "conformed": lambda image: conform(image, (64, 64, 64), (4, 4, 4), 0, orientation="LIA"),
}


@pytest.mark.parametrize("degrees", [0, 12])
@pytest.mark.parametrize("made", OWN_GRIDS)
def test_a_tools_own_grid_is_traced_to_its_image_and_no_other_scans_is(made, degrees):
    t1, flair = head(degrees), head(degrees, (3.7, 3.7, 8), (47, 55, 20), (-80.1, -95.3, -66))
    worlds = [World(name, grid_of(i), grid_of(i)) for name, i in (("FLAIR", flair), ("T1w", t1))]
    for image, name in ((t1, "T1w"), (flair, "FLAIR")):
        assert traced(grid_of(OWN_GRIDS[made](image)), worlds)[0].modality == name
    stranger = head(degrees + 3, origin=(-70.9, -111.1, -40.3))
    assert not traced(grid_of(OWN_GRIDS[made](stranger)), worlds)


@pytest.mark.parametrize("mm", [(17, 0, 0), (0, 4.1, 0), (0.4, 0, 0)])
def test_a_shifted_copy_of_a_grid_is_not_traced(mm):
    grid = grid_of(head(0))
    assert not traced(grid.moved(shift(*mm)), [World("T1w", grid, grid)])


@pytest.mark.parametrize("mm", [(17, 0, 0), (0, -9, 0), (0, 0, 3)])
def test_nor_is_a_conformed_grid_that_was_shifted_by_whole_voxels(mm):
    scan = Grid((181, 217, 181), shift(-90, -108, -90))
    worlds = [World("T1w", scan, scan)]
    conformed = Grid((256,) * 3, nib.affines.from_matvec(np.diag([-1, 1, 1]), (128, -128, -128)))
    assert traced(conformed, worlds)
    assert traced(Grid((256,) * 3, scan.affine), worlds)  # padded at one end
    assert not traced(conformed.moved(shift(*mm)), worlds)


@pytest.fixture(scope="module", params=["header", "voxels"])
def moved(request, tmp_path_factory):
    """The head lies 6 mm apart in the two images, and the T1w's qform is 10 mm off its sform."""
    root = tmp_path_factory.mktemp("worlds")
    bids = write_dataset(root / "bids", subjects=1)
    for path in bids.glob("sub-01/anat/*.nii.gz"):
        image = nib.load(path)
        data, affine = image.get_fdata(dtype="f4"), image.affine
        if "FLAIR" in path.name and request.param == "header":
            affine = shift(0, 6, 0) @ affine
        elif "FLAIR" in path.name:
            data = np.roll(data, 3, axis=1)
        image = nib.Nifti1Image(data, affine)
        if "T1w" in path.name:
            image.set_qform(shift(10.3, 0, 0) @ affine, "scanner", update_affine=False)
        image.to_filename(path)
    assert not api.participant(
        bids, root / "out", experiments="lesions", skip_bids_validator=True
    ).failures
    layout = Layout.app(root / "out")
    return layout, read_record(layout.records()[0], CaseManifest)


def predict(moved, tmp_path, image, **options):
    layout, record = moved
    case = next(case for case in record.cases if case.condition == "lesions")
    image.to_filename(path := tmp_path / "mask.nii.gz")
    context = ScoringContext(layout, record, PredictionSettings(**options), {case.base: path}, {})
    return context, context.prediction(case)


def truth(moved, modality):
    """The lesions as they lie in one image's voxels, with that image's header."""
    layout, record = moved
    scan = nib.load(layout.root / record.cases[-1].images[modality].path)
    name = "desc-lesions{}_dseg.nii.gz"
    stored = record.truth[name.format("OnT1w" if modality == "T1w" else "")]
    data = nib.load(layout.root / stored.path).get_fdata() > 0
    return nib.Nifti1Image(data.astype("u1"), scan.affine), scan


def covered(context, prediction):
    labels = context.truth_image("lesions", "dseg")
    points_mm = labels.grid.to_world(np.argwhere(labels.data))
    return prediction.mask.at(points_mm).mean()


@pytest.mark.parametrize("form", ["FLAIR", "T1w", "qform"])
@pytest.mark.parametrize("made", ["same", "cropped", "finer"])
def test_a_perfect_mask_is_perfect_in_each_world(moved, tmp_path, form, made):
    mask, scan = truth(moved, "FLAIR" if form == "FLAIR" else "T1w")
    if form == "qform":
        mask = nib.Nifti1Image(np.asarray(mask.dataobj), scan.get_qform())
    if made == "cropped":
        mask = mask.slicer[9:-8, 9:-8, 9:-8]
    elif made == "finer":
        data = np.kron(mask.dataobj, np.ones((1, 1, 2), "u1"))
        mask = nib.Nifti1Image(data, mask.affine @ shift(0, 0, -0.25) @ np.diag([1, 1, 0.5, 1]))
    assert covered(*predict(moved, tmp_path, mask)) > 0.9


def test_no_world_rescues_a_mask_that_is_wrong_in_all(moved, tmp_path):
    mask, _ = truth(moved, "FLAIR")
    wrong = nib.Nifti1Image(np.roll(mask.dataobj, 8, axis=2), mask.affine)
    context, prediction = predict(moved, tmp_path, wrong)
    assert prediction.modality == "FLAIR"
    assert covered(context, prediction) < 0.2
    with pytest.raises(DataError, match="--resample-pred"):
        predict(moved, tmp_path, nib.Nifti1Image(mask.dataobj, shift(17, 0, 0) @ mask.affine))


@pytest.mark.parametrize(("top", "options"), [(1, {}), (900, {"threshold": 600})])
def test_a_copy_of_the_scan_is_no_prediction(moved, tmp_path, top, options):
    _, scan = truth(moved, "FLAIR")
    data = scan.get_fdata(dtype="f4").clip(0)
    with pytest.raises(DataError, match="copy of the scan"):
        predict(moved, tmp_path, nib.Nifti1Image(data / data.max() * top, scan.affine), **options)


def with_t1w_moved(folder, steps):
    """Both images keep one grid."""
    image = nib.load(path := write_dataset(folder) / "sub-01/anat/sub-01_T1w.nii.gz")
    data = ndimage.shift(image.get_fdata(dtype="f4"), (0, steps, 0), order=1)
    nib.Nifti1Image(data, image.affine).to_filename(path)
    return folder, image.affine


def test_a_movement_of_under_a_voxel_is_told_by_the_name_or_the_option_and_not_the_truth(tmp_path):
    bids, affine = with_t1w_moved(tmp_path / "bids", 0.4)
    api.participant(bids, out := tmp_path / "out", experiments="virtual", skip_bids_validator=True)
    marks = voxels(out / "sub-01/anat/sub-01_desc-virtual1OnT1w_dseg.nii.gz") > 0

    def dice(name, **options):
        save(tmp_path / name / f"sub-01xvirtual1_{name}_mask.nii.gz", marks, affine)
        (card,) = api.group(bids, out, pred=tmp_path / name, **options)
        return card.evidence["virtual"]["dice"]

    assert dice("T1w") == dice("FLAIR", pred_space="t1w") == 1
    assert dice("FLAIR") < 0.95


def test_the_t1ws_world_is_found_though_cases_were_discarded(tmp_path):
    bids, affine = with_t1w_moved(tmp_path / "bids", 3)
    options = {"experiments": "robustness", "corruptions": "ghosting", "severities": 1}
    options |= {"robustness_truth": "lesions", "skip_bids_validator": True}
    api.participant(bids, tmp_path / "kept", **options)
    marks = voxels(tmp_path / "kept/sub-01/anat/sub-01_desc-uncorrupted_mask.nii.gz") > 0
    on_t1w = save(tmp_path / "marks.nii.gz", np.roll(marks, 3, axis=1), affine)
    empty = save(tmp_path / "empty.nii.gz", marks & False, affine)
    cmd = f"case {{subject}} in *clean) cp {empty} {{out}};; *) cp {on_t1w} {{out}};; esac"
    api.participant(bids, out := tmp_path / "out", cmd=cmd, discard_cases=True, **options)
    assert not list(out.glob("sourcedata/cases/*ghosting*/anat/*.nii.gz"))
    (card,) = api.group(bids, out)
    assert card.evidence["robustness"]["by_corruption"]["ghosting"]["levels"][0]["dice"] == 1
