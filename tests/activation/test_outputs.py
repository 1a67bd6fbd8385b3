"""Outputs under fMRIPrep's and FitLins's names, in other spaces."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from bidsgate.errors import DataError, MissingInputError
from bidsgate.experiments.activation.options import ActivationScoring
from bidsgate.experiments.activation.outputs import find_output
from bidsgate.imaging import Grid, Image
from bidsgate.imaging.resample import resample
from tests.activation.bench import TR, VOLUMES, fit, response, save
from tests.app.helpers import run

MNI = "MNI152NLin2009cAsym"
TEMPLATE = Grid((64, 76, 68), np.diag([3.0, 3, 3, 1]) + np.outer([-94, -130, -85, 0], [0, 0, 0, 1]))


def transforms(shift_mm):
    """From the T1w to the run, and from the template to the T1w, as ITK maps points."""
    rigid = sitk.Euler3DTransform((0, 0, 0), 0.15, 0.03, -0.05, (4 + shift_mm, -12, 9))
    field = sitk.GetImageFromArray(np.random.default_rng(0).normal(0, 1.5, (6, 6, 6, 3)), True)
    field.SetOrigin([-125] * 3)
    field.SetSpacing([50] * 3)
    affine = sitk.AffineTransform(np.diag([0.9, 0.93, 0.88]).ravel().tolist(), (-3, -5, -14))
    return rigid, sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])


@pytest.fixture(scope="module")
def normalised(bench, corrected, tmp_path_factory):
    """Maps in a template's space by ITK's own resampler, each subject with its own transforms."""
    root = tmp_path_factory.mktemp("normalised")
    regressor = response(bench.events, TR * (np.arange(VOLUMES) + 0.5))
    lps = np.diag([-1.0, -1, 1, 1])
    for (stem, data, affine), shift_mm in zip(corrected, (0, 0.6), strict=True):
        subject, (rigid, warp) = stem.split("/")[0], transforms(shift_mm)
        for name, transform in {
            f"{stem}_from-boldref_to-T1w_mode-image_desc-coreg_xfm.txt": rigid,
            f"{subject}/anat/{subject}_from-T1w_to-{MNI}_mode-image_xfm.h5": warp,
            f"{subject}/anat/{subject}_from-orig_to-T1w_mode-image_xfm.txt": sitk.Transform(),
        }.items():
            (root / "fmriprep" / name).parent.mkdir(parents=True, exist_ok=True)
            sitk.WriteTransform(transform, root / "fmriprep" / name)
        folder = root / "fitlins/node-run" / subject
        for stat, values in zip(("effect", "t"), fit(data, 3 * regressor, 0.45), strict=True):
            image = Image(values, Grid(values.shape, lps @ affine))
            pull = sitk.CompositeTransform([rigid, warp])
            moved = resample(image, TEMPLATE.moved(lps), "cubic", pull=pull).data
            name = f"{subject}_contrast-trialTypeStimulus_stat-{stat}_statmap.nii"
            save(folder / name, moved, TEMPLATE.affine)
        table = "trial_type.stimulus\tintercept\n" + "".join(f"{3 * x}\t1\n" for x in regressor)
        (folder / f"{subject}_design.tsv").write_text(table)
    about = {"Name": "Fitlins output", "PipelineDescription": {"Name": "FitLins"}}
    (root / "fitlins/dataset_description.json").write_text(json.dumps(about))
    return root


def test_fitlins_maps_are_placed_by_fmripreps_transforms_and_scaled_by_their_design(
    bench, normalised
):
    score = bench.score(normalised / "fitlins", transforms=normalised / "fmriprep")
    assert (score.space, score.placed_by) == (MNI, "transforms")
    assert (score.recovery, score.integrated_recovery) == pytest.approx((0.98, 1), abs=0.05)
    assert score.position_error_mm < 0.5
    assert abs(score.lag_s) < 0.15


def test_without_transforms_the_blobs_place_the_maps_and_position_is_not_claimed(bench, normalised):
    score = bench.score(normalised / "fitlins")
    assert (score.placed_by, score.position_error_mm, score.flipped) == ("fit", None, False)
    assert score.recovery == pytest.approx(0.97, abs=0.07)


def test_a_flip_shows_without_transforms_too(bench, corrected, tmp_path):
    cases = [(f"{stem}_space-T1w", data[::-1], affine) for stem, data, affine in corrected]
    score = bench.score(bench.write_maps(tmp_path / "flipped", cases, Units="%"))
    assert score.flipped
    assert abs(score.recovery) < 0.05


def test_distortion_correction_costs_nothing(bench, corrected, tmp_path):
    def unwarp(data):
        return ndimage.shift(data, (0, 1, 0, 0), order=0)

    folder = bench.write_maps(
        tmp_path / "sdc", [(s, unwarp(d), a) for s, d, a in corrected], Units="%"
    )
    assert bench.score(folder).recovery < 0.8
    save(
        folder / "sub-01xactivation/fmap/sub-01xactivation_desc-preproc_fieldmap.nii",
        np.ones((2, 2, 2)),
        np.eye(4),
    )
    for path in folder.rglob("*effect*.nii"):
        path.touch()
    assert bench.score(folder).recovery == pytest.approx(1, abs=0.03)


def test_the_last_step_of_fmriprep_is_chosen_and_a_tie_is_refused(tmp_path):
    base = "sub-1xnull_task-a"
    stem = tmp_path / "sub-1xnull/func" / base
    endings = [
        f"{e}_desc-preproc_bold" for e in ("", "_echo-1", "_space-T1w", f"_space-{MNI}_res-2")
    ]
    for ending in (*endings, f"_space-{MNI}_res-2_desc-smoothAROMAnonaggr_bold"):
        save(stem.with_name(f"{base}{ending}.nii.gz"), np.ones((2, 2, 2, 9)), np.eye(4))
    save(stem.with_name(f"{base}_space-{MNI}_boldref.nii.gz"), np.ones((2, 2, 2)), np.eye(4))
    stem.with_name(f"{base}_space-fsLR_den-91k_bold.dtseries.nii").touch()

    def found(**options):
        return find_output(tmp_path, base, ActivationScoring(**options)).path.name

    names = [found(space="orig"), found(space="T1w"), found()]
    assert names == [f"{base}{endings[index]}.nii.gz" for index in (0, 2, 3)]
    with pytest.raises(MissingInputError, match="holds no maps"):
        found(score_from="maps")
    with pytest.raises(MissingInputError, match="in the space MNI152Lin"):
        found(space="MNI152Lin")
    for contrast in "ab":
        stem.with_name(f"{base}_contrast-{contrast}_stat-effect_statmap.nii.gz").touch()
    with pytest.raises(DataError, match="could both be"):
        found()


def test_the_demo_gates_its_example_pipeline(tmp_path):
    assert run("demo", tmp_path, "--experiments", "activation", "--nprocs", 1) == 0
    found = json.loads((tmp_path / "out/example_segcard.json").read_text())["evidence"][
        "activation"
    ]
    assert (found["integrated_recovery"], found["lag_s"]) == pytest.approx((1, 0), abs=0.04)
    assert found["smoothing_fwhm_mm"] == pytest.approx(3, abs=1)
