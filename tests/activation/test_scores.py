"""Pipelines with a known fault get that fault's figure, and `compare` names it."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage, signal

from bidsgate.experiments.activation import EXPERIMENT, detection, example, glm
from bidsgate.experiments.activation.records import BlobScore
from bidsgate.results.base import Evidence, ScanResult
from tests.activation.bench import TR, Bench, ascending, head, save, still_bench, write_run
from tests.app.helpers import run

KINDS = ("series", "maps")


def write(bench, folder, kind, cases, start=TR / 2, tr=TR):
    if kind == "series":
        return bench.write_series(folder, cases, StartTime=start, RepetitionTime=tr)
    return bench.write_maps(folder, cases, start, tr, Units="percent")


def changed(cases, change):
    return [(stem, change(data), affine) for stem, data, affine in cases]


@pytest.fixture(scope="module")
def matched(bench, corrected, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matched")
    return {k: bench.score(write(bench, folder / f"matched-{k}", k, corrected)) for k in KINDS}


def compare(bench, kind, name, capsys):
    cards = (bench.out / f"{each}_segcard.json" for each in (f"matched-{kind}", name))
    capsys.readouterr()
    code = run("compare", *cards, "--fail-on-regression", "--out", bench.out / "comparison.html")
    return code, " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("kind", KINDS)
def test_a_matched_pipeline_recovers_all_on_time_and_in_place(matched, kind):
    score = matched[kind]
    assert (score.recovery, score.integrated_recovery) == pytest.approx((1, 1), abs=0.02)
    assert (score.lag_s, score.lag_sd_s, score.tr_error_pct) == pytest.approx((0, 0, 0), abs=0.08)
    assert score.position_error_mm < 0.3
    assert score.smoothing_fwhm_mm < 1.5
    assert 0.25 < score.amplitude_50_pct < 1.5
    assert score.false_positive_rate < 0.003
    assert not score.undefined


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("fault", "figure", "value", "words"),
    [
        ("shift", "lag_s", -1, "The series is 1.0 s later than"),
        ("uncorrected", "slice_fault", "uncorrected", "Slice timing is not corrected"),
        ("reversed", "slice_fault", "reversed", "The slice order is reversed"),
        ("tr", "tr_error_pct", 1.5, "The TR is wrong"),
        ("flip", "recovery", 0, "Left and right are flipped"),
        ("moved", "position_error_mm", 7, "from where the output's header"),
        ("smooth", "smoothing_fwhm_mm", 6, "mm of smoothing"),
        ("twin", "recovery", 0, "nowhere to be seen"),
    ],
)
def test_a_fault_is_measured_and_named(
    bench, corrected, matched, tmp_path, capsys, kind, fault, figure, value, words
):
    sigma = np.array([1, 1, 1, 0]) * 6 / 2.355 / 3.5
    cases = {
        "uncorrected": bench.cases,
        "reversed": lambda: bench.corrected(-1),
        "flip": lambda: changed(corrected, lambda data: data[::-1]),
        "moved": lambda: changed(corrected, lambda data: np.roll(data, 2, axis=1)),
        "smooth": lambda: changed(corrected, lambda data: ndimage.gaussian_filter(data, sigma)),
        "twin": lambda: changed(corrected, lambda _: corrected[1][1]),
    }.get(fault, lambda: corrected)()
    timing = {"shift": {"start": 0}, "tr": {"tr": 1.015 * TR}}.get(fault, {})
    score = bench.score(write(bench, tmp_path / "faulty", kind, cases, **timing))
    expected = value if isinstance(value, str) else pytest.approx(value, rel=0.15, abs=0.03)
    assert getattr(score, figure) == expected
    if fault == "smooth":
        assert (score.recovery, score.integrated_recovery) == pytest.approx((0.65, 1), abs=0.06)
    code, said = compare(bench, kind, "faulty", capsys)
    assert code == 1
    assert words in said


def test_ols_fails_for_its_false_positives_and_another_sound_model_passes(
    bench, corrected, matched, tmp_path, capsys
):
    for name, rho in (("ols", 0), ("sound", 0.55)):
        bench.score(bench.write_maps(tmp_path / name, corrected, rho=rho, Units="%"))
    assert compare(bench, "maps", "sound", capsys)[0] == 0
    code, said = compare(bench, "maps", "ols", capsys)
    assert code == 1
    assert "too little autocorrelation" in said


def test_a_series_whose_tr_was_reset_is_refused_with_both(bench, corrected, tmp_path):
    (failure,) = bench.card(
        bench.write_series(tmp_path / "a", corrected, RepetitionTime=1)
    ).failures
    assert "80 volumes of 1 s, for a run of 80 of 2 s" in failure.reason


def test_unknown_units_are_never_a_recovery(bench, corrected, tmp_path):
    def z_scored(data):
        return (data - data.mean(axis=3, keepdims=True)) / data.std(axis=3, keepdims=True)

    maps = bench.write_maps(tmp_path / "maps", corrected, start=0, scale=7)
    for folder in (maps, bench.write_series(tmp_path / "series", corrected, z_scored, StartTime=0)):
        card = bench.card(folder, require=["activation.recovery>=0"])
        assert not card.failures
        evidence = Evidence(**card.evidence["activation"])
        assert evidence.recovery is evidence.integrated_recovery is None
        assert "units are unknown" in evidence.undefined["recovery"]
        assert evidence.lag_s == pytest.approx(-1, abs=0.15)
        assert not card.verdict.requirements[0].met


def test_brief_events_need_the_regressors_height(tmp_path):
    bench = still_bench(tmp_path, design="event")
    folder = bench.write_maps(tmp_path / "maps", bench.corrected(), Units="percent")
    assert bench.score(folder).recovery is None
    score = bench.score(folder, effect_units="percent")
    assert score.recovery == pytest.approx(1, abs=0.03)
    assert abs(score.lag_s) < 0.15
    assert bench.score(folder, effect_units="percent-peak").recovery == pytest.approx(4.75, abs=0.2)


@pytest.mark.parametrize("level", [0, 100, np.nan])
def test_a_blank_series_earns_nothing(bench, corrected, tmp_path, level):
    blank = bench.write_series(
        tmp_path / "blank", corrected, lambda d: np.full_like(d[..., :40], level)
    )
    score = bench.score(blank)
    assert (score.found, score.recovery or 0, score.lag_s) == (False, 0, None)
    assert score.false_positive_rate is score.null_z_sd is None


def test_a_series_with_one_mean_everywhere_must_declare_its_units(bench, corrected, tmp_path):
    folder = bench.write_series(
        tmp_path / "scaled", corrected, lambda d: 100 * d / d.mean(3, keepdims=True)
    )
    assert bench.score(folder).recovery is None
    assert bench.score(folder, effect_units="percent").recovery == pytest.approx(1, abs=0.02)


def test_a_map_that_is_high_everywhere_detects_nothing(bench, corrected, tmp_path):

    for stem, data, affine in corrected:
        save(tmp_path / "all" / f"{stem}_stat-z_statmap.nii", np.full(data.shape[:3], 9.0), affine)
    score = bench.score(tmp_path / "all")
    assert not any(blob.detected for blob in score.blobs)
    assert (score.false_positive_rate, score.amplitude_50_pct, score.recovery) == (1, None, None)


def test_blobs_follow_the_head_so_that_motion_correction_is_rewarded(tmp_path):
    data, affine = head(5.0)
    write_run(tmp_path / "bids", data, affine, SliceTiming=ascending(data.shape[2]))
    bench = Bench.make(tmp_path)
    for condition in ("activation", "null"):
        example.preprocess(bench.path(condition), tmp_path / "aligned", 0, None)
    aligned = bench.score(tmp_path / "aligned")
    assert (aligned.recovery > 0.93, aligned.motion_uncorrected) == (True, False)
    moving = bench.score(bench.write_maps(tmp_path / "not", bench.corrected(), Units="%"))
    assert (moving.recovery < 0.8, moving.motion_uncorrected) == (True, True)


@pytest.mark.parametrize("rho", [0, 0.6])
def test_our_model_keeps_the_nominal_rate_on_ar1_noise(rho):
    rng = np.random.default_rng(0)
    noise = signal.lfilter([1], [1, -rho], rng.standard_normal((300, 3000)), axis=0)
    regressors = ndimage.gaussian_filter1d(rng.standard_normal((300, 60)), 2, axis=0)
    drifts = glm.drifts(300, TR)
    z = glm.t_to_z(glm.t_values(noise, regressors, drifts, null=True), 290)
    assert 0.0005 < (z > 3.09).mean() < 0.0016


def test_half_detected_lies_between_the_amplitudes_missed_and_found():
    scores = [
        BlobScore(index=1, amplitude_pct=size, recovery=1, z=0, detected=size >= 1)
        for size in (0.125, 0.25, 0.5, 1, 2, 4)
    ]
    assert detection.amplitude_50_pct(scores) == pytest.approx(0.5**0.5)


def test_a_blank_run_is_not_left_out_of_the_means(bench, corrected, matched, tmp_path):
    blank = bench.write_series(tmp_path / "blank", corrected, lambda d: np.full_like(d, 100))
    runs = {"a": matched["series"], "b": bench.score(blank)}
    results = [
        ScanResult(subject=n, scan=n, cases_digest="", seed=0, score=s) for n, s in runs.items()
    ]
    total = EXPERIMENT.summarise(results, None)
    assert total.recovery is total.abs_lag_s is total.flipped_runs is None
    assert total.undefined["abs_lag_s"].endswith("in b")


@pytest.mark.parametrize("kept", ["nothing", "significant", "a third"])
def test_zeros_in_a_z_map_lower_no_false_positives(bench, corrected, tmp_path, kept):
    folder = bench.write_maps(tmp_path / "ols", corrected, rho=0, Units="%")
    whole = bench.score(folder)
    for path in list(folder.rglob("*stat-t*.nii")):
        image = nib.load(path, mmap=False)
        t = image.get_fdata()
        third = (np.random.default_rng(0).random(t.shape) < 1 / 3) | (t > 6)
        save(path, t * {"nothing": 0, "significant": t > 3, "a third": third}[kept], image.affine)
    if kept == "a third":
        assert bench.score(folder).null_z_sd == pytest.approx(whole.null_z_sd, rel=0.15)
    else:
        score = bench.score(folder)
        rate = None if kept == "nothing" else pytest.approx(whole.false_positive_rate, rel=0.2)
        assert (score.null_z_sd, score.false_positive_rate) == (None, rate)
