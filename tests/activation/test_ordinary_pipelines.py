"""What labs do to their runs gets its right figure, and no blame for something else."""

import json

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate import api
from bidsgate.experiments.activation import causes, dropped, glm
from bidsgate.experiments.activation.outliers import find_outliers
from bidsgate.experiments.activation.plan import time_course
from bidsgate.experiments.activation.records import ActivationTruth
from tests.activation.bench import TR, VOLUMES, response, save

TIMES = TR * (np.arange(VOLUMES) + 0.5)


def named(score):
    return {cause.__name__ for cause in causes.ALL if cause([score])}


def detected(score):
    return sum(blob.detected for blob in score.blobs)


def worse(bench, first, second):
    """What `compare` says of each figure that has regressed."""
    cards = (bench.out / f"{name}_segcard.json" for name in (first, second))
    (other,) = api.compare(*cards, out=bench.out / "comparison").others
    faults = {each.name: each.fault for each in other.contrasts if each.finding == "worse"}
    assert other.regressed == bool(faults)
    return faults


def confounds(count):
    """Slow and fast courses, as motion parameters and their derivatives are."""
    steps = np.random.default_rng(count).standard_normal((count, VOLUMES))
    return [each.cumsum() if index % 2 else each for index, each in enumerate(steps)]


@pytest.fixture(scope="module")
def plain(bench, corrected, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    bench.score(bench.write_maps(folder / "maps", corrected, rho=0.6, Units="%"), score_from="maps")
    return bench.score(bench.write_series(folder / "series", corrected))


def test_dummy_scans_spikes_and_blanks_are_left_out(bench, corrected, plain, tmp_path):
    gains = np.ones(VOLUMES, "f4")
    gains[[0, 1, 2, 40, 55]] = 1.3, 1.1, 1.03, 0.9, 0
    score = bench.score(bench.write_series(tmp_path / "kept", corrected, lambda d: d * gains))
    assert score.usable_volumes == (VOLUMES - 5) / VOLUMES
    assert score.recovery == pytest.approx(1, abs=0.02)
    assert detected(score) >= detected(plain) - 2
    assert not named(score)


@given(st.integers(0, 2**32), st.sets(st.integers(0, 99), max_size=15))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_just_the_outlying_volumes_are_found(seed, outlying):
    rng = np.random.default_rng(seed)
    series = 1000 + rng.standard_normal((100, 300)) + np.linspace(0, 5, 100)[:, None]
    for volume in outlying:
        series[volume] += 10 ** rng.uniform(0.6, 2.5) * rng.choice([-1, 1], 300)
    assert set(np.flatnonzero(find_outliers(series, glm.drifts(100, TR)))) == outlying


@pytest.mark.parametrize(
    ("gone", "start", "lag"),
    [(range(4), 1, 0), (range(4), 9, 0), (range(4), 11, 2), ([0, 1, 20, 21, 22, 50, 79], 0, -1)],
)
def test_a_shorter_series_is_modelled_at_its_own_times(
    bench, corrected, tmp_path, gone, start, lag
):
    folder = bench.write_series(
        tmp_path / "short", corrected, lambda d: np.delete(d, gone, 3), StartTime=start
    )
    score = bench.score(folder)
    assert (score.lag_s, score.tr_error_pct) == pytest.approx((lag, 0), abs=0.05)
    assert lag or score.recovery == pytest.approx(1, abs=0.02)
    assert named(score) == ({"shift"} if lag else set())


@given(st.sets(st.integers(0, VOLUMES - 1), min_size=1, max_size=12), st.sampled_from([1, -1]))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_any_dropped_volumes_are_found(bench, gone, sign):
    truth, held = ActivationTruth(**bench.truth), np.delete(np.arange(VOLUMES), list(gone))
    added = [time_course(truth, blob.kind, TIMES[held], blob.control) for blob in truth.blobs]
    found = dropped.match_volumes(sign * np.transpose(added), truth, TIMES)
    # A lone volume between two gaps may be put beside its neighbours.
    assert np.sum(found != held) <= 3


def test_xcpds_tables_say_what_the_case_and_the_twin_each_lack(bench, corrected, tmp_path):
    for (stem, data, affine), censored in zip(corrected, ([9, 10, 30], [9, 10]), strict=True):
        data = np.delete(data[..., 4:], censored, 3)
        data -= data.mean(axis=3, keepdims=True)
        stem = tmp_path / "xcpd" / stem
        save(stem.with_name(f"{stem.name}_desc-denoised_bold.nii"), data, affine, StartTime=1)
        flags = "".join(f"{int(volume in censored)}\n" for volume in range(VOLUMES - 4))
        stem.with_name(f"{stem.name}_outliers.tsv").write_text(f"framewise_displacement\n{flags}")
    score = bench.score(tmp_path / "xcpd")
    assert score.usable_volumes == (VOLUMES - 7) / VOLUMES
    assert (score.lag_s, score.coverage) == pytest.approx((0, 1), abs=0.03)


def test_regression_is_named_with_its_loss_unless_the_confounds_are_written(
    bench, corrected, tmp_path
):
    regressor, motion = response(bench.events, TIMES), np.transpose(confounds(6))
    motion[:, 0] += 2 * regressor
    motion -= motion.mean(axis=0)
    projection = (motion @ np.linalg.pinv(motion)).astype("f4")
    model = np.column_stack([regressor, glm.drifts(VOLUMES, TR)])
    left = np.linalg.lstsq(model, regressor - projection @ regressor)[0][0]
    folder = bench.write_series(tmp_path / "cleaned", corrected, lambda d: d - d @ projection)
    score = bench.score(folder)
    assert left < 0.8
    assert (score.recovery, score.removed_response) == pytest.approx((left, 1 - left), abs=0.03)
    assert (score.lag_s, score.lag_sd_s, score.tr_error_pct) == pytest.approx((0, 0, 0), abs=0.05)
    assert named(score) == {"denoising"}

    heading = "trans_x trans_y trans_z rot_x rot_y rot_z non_steady_state_outlier00"
    for stem, _, _ in corrected:
        table = np.column_stack([motion, np.arange(VOLUMES) == 0])
        path = folder / f"{stem}_desc-confounds_timeseries.tsv"
        np.savetxt(path, table, delimiter="\t", header=heading.replace(" ", "\t"), comments="")
    score = bench.score(folder)
    assert (score.recovery, score.usable_volumes) == pytest.approx((1, 79 / 80), abs=0.012)


def test_many_confounds_in_a_model_are_no_timing_fault_and_hide_none(
    bench, corrected, plain, tmp_path
):
    options = {"confounds": confounds(16), "rho": 0.6, "Units": "%"}
    score = bench.score(bench.write_maps(tmp_path / "many", corrected, **options))
    assert score.recovery == pytest.approx(1, abs=0.03)
    assert not named(score)
    assert not worse(bench, "maps", "many")
    bench.score(bench.write_maps(tmp_path / "late", corrected, start=0, **options))
    assert worse(bench, "many", "late").keys() == {"lag_s"}


@pytest.mark.parametrize("kind", ["series", "maps"])
def test_a_tight_mask_fails_for_its_coverage(bench, corrected, plain, tmp_path, kind):
    brain = nib.load(*bench.out.glob("sub-01/func/*brain_mask.nii.gz")).get_fdata() > 0
    mask = ndimage.binary_erosion(brain, iterations=2)
    folder = tmp_path / "tight"
    if kind == "series":  # as fMRIPrep, which does not apply its mask
        bench.write_series(folder, corrected)
        for stem, _, affine in corrected:
            save(folder / f"{stem}_desc-brain_mask.nii", mask.astype("u1"), affine)
    else:
        cases = [(stem, data * mask[..., None], affine) for stem, data, affine in corrected]
        bench.write_maps(folder, cases, rho=0.6, Units="%")
    score = bench.score(folder)
    # The brain's dim rim does not count.
    assert 0 <= score.coverage - mask.sum() / brain.sum() < 0.12
    assert "The brain that the output leaves out" in (bench.out / "tight_segcard.html").read_text()
    assert named(score) == {"tight_mask"}
    assert worse(bench, kind, "tight")["coverage"].startswith("Leaves out")


def test_a_cropped_output_has_lost_what_was_cropped(bench, corrected, tmp_path):
    brain = nib.load(*bench.out.glob("sub-01/func/*brain_mask.nii.gz")).get_fdata() > 0
    cases = [(stem, data[:, :, :28], affine) for stem, data, affine in corrected]
    card = bench.card(
        bench.write_maps(tmp_path / "cropped", cases, Units="%"),
        require=["activation.coverage>=0.9"],
    )
    share = brain[:, :, :28].sum() / brain.sum()
    assert card.evidence["activation"]["coverage"] == pytest.approx(share, abs=0.02)
    assert not card.verdict.requirements[0].met


def test_an_output_cropped_without_a_new_origin_is_misplaced(bench, corrected, tmp_path):
    cases = [(stem, data[2:], affine) for stem, data, affine in corrected]
    score = bench.score(bench.write_maps(tmp_path / "cropped", cases, Units="%"))
    assert score.position_error_mm == pytest.approx(2 * 3.5, abs=0.5)
    assert "position" in named(score)


def test_a_reversed_contrast_is_named(bench, corrected, plain, tmp_path):
    folder = bench.write_maps(tmp_path / "reversed", corrected, rho=0.6, scale=-1, Units="%")
    score = bench.score(folder)
    assert (score.recovery, score.lag_s) == pytest.approx((-1, 0), abs=0.08)
    assert named(score) == {"reversed_sign"}
    assert "the contrast is the wrong way round" in worse(bench, "maps", "reversed")["recovery"]


def test_a_run_too_noisy_for_any_blob_keeps_its_false_positive_rate(bench, corrected, tmp_path):
    noise = 0.25 * np.random.default_rng(0).standard_normal(corrected[0][1].shape, "f4")
    twin = corrected[1][1]
    score = bench.score(
        bench.write_series(tmp_path / "noisy", corrected, lambda d: d + twin * noise)
    )
    assert not detected(score)
    assert 0.0005 < score.false_positive_rate < 0.002
    assert named(score) == {"undetected"}


def test_false_positives_fail_though_the_first_card_has_no_rate(bench, corrected, tmp_path):
    for name, factor in (("flat", 0), ("liberal", 2)):
        folder = bench.write_maps(tmp_path / name, corrected, Units="%")
        for path in list(folder.rglob("*stat-t*.nii")):
            image = nib.load(path, mmap=False)
            save(path, factor * image.get_fdata(), image.affine)
        assert (bench.score(folder).false_positive_rate is None) == (name == "flat")
    assert "false_positive_rate" in worse(bench, "flat", "liberal")


def test_an_inherited_start_time_counts(bench, corrected, tmp_path):
    for stem, data, affine in corrected:
        save(tmp_path / "tool" / f"{stem}_desc-preproc_bold.nii", data, affine)
    assert bench.score(tmp_path / "tool").lag_s == pytest.approx(-1, abs=0.05)
    (tmp_path / "tool/task-rest_bold.json").write_text(json.dumps({"StartTime": TR / 2}))
    assert bench.score(tmp_path / "tool").lag_s == pytest.approx(0, abs=0.05)
