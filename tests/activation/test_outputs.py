"""Outputs under fMRIPrep's and FitLins's names, in other spaces."""

import json
import re

import numpy as np
import pytest
import SimpleITK as sitk

from bidsgate.experiments.activation.records import ActivationScores
from bidsgate.imaging import Grid, Image
from bidsgate.imaging.resample import resample
from bidsgate.reports.comparison import reasons
from tests.activation.bench import TR, VOLUMES, fit, response, save
from tests.app.helpers import run
from tests.compared import challenger, worse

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
    return normalise(bench, corrected, tmp_path_factory.mktemp("normalised"))


def normalise(bench, corrected, root, off_mm=0):
    """Maps in a template's space by ITK's own resampler, each subject with its own transforms."""
    regressor = response(bench.events, TR * (np.arange(VOLUMES) + 0.5))
    lps = np.diag([-1.0, -1, 1, 1])
    for (stem, data, affine), shift_mm in zip(corrected, (0, 0.6), strict=True):
        subject, (rigid, warp) = stem.split("/")[0], transforms(shift_mm + off_mm)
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


@pytest.mark.parametrize("recorded", [True, False])
def test_a_registration_that_moves_by_more_than_a_voxel_fails_although_no_figure_does(
    bench, corrected, normalised, tmp_path, recorded
):
    def scores(root):
        options = {"transforms": root / "fmriprep"} if recorded else {}
        card = bench.card(root / "fitlins", **options)
        return ActivationScores(
            **card.details.scores["activation"], summary=card.evidence["activation"]
        )

    first = scores(normalised)
    near, far = (scores(normalise(bench, corrected, tmp_path / str(mm), mm)) for mm in (1, 8))
    assert not challenger(first, near).regressed
    compared = challenger(first, far)
    assert (compared.regressed, worse(first, far)) == (True, set())
    apart_mm = re.search(r"lie ([\d.]+) mm from where", " ".join(reasons(compared)))[1]
    assert float(apart_mm) == pytest.approx(8 / 0.9, abs=0.7)  # the template is larger


def test_a_flip_shows_without_transforms_too(bench, corrected, tmp_path):
    cases = [(f"{stem}_space-T1w", data[::-1], affine) for stem, data, affine in corrected]
    score = bench.score(bench.write_maps(tmp_path / "flipped", cases, Units="%"))
    assert score.flipped
    assert abs(score.recovery) < 0.05


@pytest.mark.parametrize(("voxels", "forgiven_mm", "error_mm"), [(1, 3.5, 0), (3, 3.8, 6.7)])
def test_distortion_correction_costs_nothing_as_far_as_a_field_can_explain_it(
    bench, corrected, tmp_path, voxels, forgiven_mm, error_mm
):
    """With no readout time, 50 ms and 3 mm are assumed, at which 0.2 ppm shift by 3.8 mm."""
    cases = [(stem, np.roll(data, voxels, axis=1), affine) for stem, data, affine in corrected]
    folder = bench.write_maps(tmp_path / "sdc", cases, Units="%")
    field_map = "sub-01xactivation/fmap/sub-01xactivation_desc-preproc_fieldmap.nii"
    save(folder / field_map, np.ones((2, 2, 2)), np.eye(4))
    score = bench.score(folder)
    assert score.unwarping_mm == pytest.approx(forgiven_mm, abs=0.4)
    assert score.position_error_mm == pytest.approx(error_mm, abs=0.6)
    assert (score.recovery > 0.97) == (voxels == 1)
    assert score.coverage > 0.97


def test_a_distortion_correction_that_turns_round_fails_although_each_is_plausible(
    bench, corrected, tmp_path
):
    def scores(name, voxels):
        cases = [(stem, np.roll(data, voxels, axis=1), affine) for stem, data, affine in corrected]
        folder = bench.write_maps(tmp_path / name, cases, Units="%")
        field_map = "sub-01xactivation/fmap/sub-01xactivation_desc-preproc_fieldmap.nii"
        save(folder / field_map, np.ones((2, 2, 2)), np.eye(4))
        card = bench.card(folder)
        return ActivationScores(
            **card.details.scores["activation"], summary=card.evidence["activation"]
        )

    first = scores("first", 1)
    assert not challenger(first, scores("same", 1)).regressed
    compared = challenger(first, scores("reversed", -1))
    assert compared.regressed
    apart_mm = re.search(r"lie ([\d.]+) mm from where", " ".join(reasons(compared)))[1]
    assert float(apart_mm) == pytest.approx(2 * 3.5, abs=0.7)


def test_a_feat_folder_is_scored_in_per_cent(bench, corrected, tmp_path):
    regressor = response(bench.events, TR * (np.arange(VOLUMES) + 0.5))
    for stem, data, affine in corrected:
        feat = tmp_path / "feat" / f"{stem.split('/')[0]}.feat"
        percent, t = fit(data, 0.7 * regressor, 0.45)
        mean = 12.5 * data.mean(axis=3)
        save(feat / "mean_func.nii", mean, affine)
        save(feat / "stats/cope1.nii", 2 * percent * mean / 100, affine)
        for name in ("stats/zstat1", "thresh_zstat1", "cluster_mask_zstat1"):
            save(feat / f"{name}.nii", t if "/" in name else t * (t > 3), affine)
        rows = "".join(f"{0.7 * (x - regressor.mean()):e}\t0\t\n" for x in regressor)
        (feat / "design.mat").write_text(f"/NumWaves\t2\n\n/Matrix\n{rows}")
        (feat / "design.con").write_text("/ContrastName1\ttask\n\n/Matrix\n2.0 0.0 \n")
    score = bench.score(tmp_path / "feat")
    assert score.recovery == pytest.approx(1, abs=0.03)
    assert not score.undefined


def test_the_demo_gates_its_example_pipeline(tmp_path):
    assert run("demo", tmp_path, "--experiments", "activation", "--nprocs", 1) == 0
    found = json.loads((tmp_path / "out/example_segcard.json").read_text())["evidence"][
        "activation"
    ]
    assert (found["integrated_recovery"], found["lag_s"]) == pytest.approx((1, 0), abs=0.04)
    assert found["smoothing_fwhm_mm"] == pytest.approx(3, abs=1)
