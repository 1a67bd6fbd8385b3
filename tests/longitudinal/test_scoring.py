"""Trackers whose score is known beforehand."""

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsgate import api
from bidsgate.experiments.longitudinal.tally import fate_of
from bidsgate.transforms.signal import rigid_matrix
from tests.compared import worse
from tests.longitudinal.series import write_tsv


def scored(series, path, **options):
    scores = api.score_longphantom(series.out, path, **options)
    assert not scores.failures, scores.failures
    return scores.results[0].score


def refusal(series, path):
    scores = api.score_longphantom(series.out, path)
    assert scores.summary is None
    return scores.failures[0].reason


def assert_perfect(score, series):
    assert score.correct == score.lesions == len(series.lesions) - len(series.designed("disturbed"))
    assert (score.balanced_accuracy, score.false_lesions, score.missed) == (1, 0, 0)
    diagonal = {fate: calls[fate] for fate, calls in score.confusion.items()}
    stable = len(series.designed("stable"))
    assert diagonal == {"new": 3, "enlarging": 2, "stable": stable, "shrinking": 2, "resolved": 2}


@given(st.floats(1, 1e4), st.floats(0.1, 20), st.floats(0.5, 1.5))
def test_the_band_is_a_rate_whatever_the_interval(volume, years, rate):
    if min(abs(rate - 1.09), abs(rate - 0.91)) > 1e-6:
        expected = "enlarging" if rate > 1.09 else "shrinking" if rate < 0.91 else "stable"
        assert fate_of(volume, volume * rate**years, years, 9) == expected


def test_the_truth_table_is_all_correct(series):
    score = scored(series, series.out / "truth.tsv")
    assert_perfect(score, series)
    assert score.abs_change_error_pct_mean < 0.001
    assert {v: each.correct_fraction for v, each in score.by_visit.items()} == {"v1": 1, "v2": 1}


@pytest.mark.parametrize("binary", [True, False])
def test_the_true_masks_and_label_maps_are_all_correct(series, tmp_path, binary):
    # The tracker's own numbers, which change from visit to visit.
    series.write_masks(tmp_path, lambda labels, v: (labels > 0) * (1 if binary else labels + v))
    score = scored(series, tmp_path)
    assert_perfect(score, series)
    assert score.form == "masks"
    assert score.fragments == 0
    assert score.abs_change_error_pct_mean < 3  # half a voxel, in lesions of about 30


def test_calls_by_position_are_all_correct_and_shuffled_ones_are_not(series, tmp_path):
    rows = series.calls()
    assert_perfect(scored(series, write_tsv(tmp_path / "right.tsv", rows)), series)
    places = np.random.default_rng(0).permutation(len(rows))
    shuffled = [
        row | {"call": rows[n]["call"], "space": "v2" if row["call"] == "new" else "v0"}
        for row, n in zip(rows, places, strict=True)
    ]
    score = scored(series, write_tsv(tmp_path / "shuffled.tsv", shuffled))
    kept = sum(
        row["call"] == other["call"] and lesion["design"] != "disturbed"
        for row, other, lesion in zip(rows, shuffled, series.lesions, strict=True)
    )
    assert score.correct == kept < score.lesions / 2
    assert sum(call.picture is not None for call in score.per_lesion) == 8


def test_calling_everything_stable_earns_a_fifth(series, tmp_path):
    rows = [{"lesion": lesion["index"], "call": "Stable"} for lesion in series.lesions]
    score = scored(series, write_tsv(tmp_path / "calls.tsv", rows))
    assert score.balanced_accuracy == pytest.approx(0.2)
    assert score.abs_change_error_pct_mean is None
    assert score.undefined["abs_change_error_pct_mean"]


def test_fragments_are_in_neither_numerator_nor_denominator(series, tmp_path):
    rows = series.calls()
    growing = next(row for row in rows if row["call"] == "enlarging")
    small = {"volume_before_mm3": 0, "volume_after_mm3": 19}
    extra = [
        growing | small | {"x_mm": growing["x_mm"] + 1},  # the right word, on a piece
        growing | small | {"x_mm": growing["x_mm"] - 1, "call": "fragment"},
        {"call": "new", "x_mm": 200, "y_mm": 0, "z_mm": 0, "volume_after_mm3": 4},
    ]
    score = scored(series, write_tsv(tmp_path / "calls.tsv", extra + rows))
    assert_perfect(score, series)
    assert score.fragments == len(score.fragment_calls) == 3
    only = [row | {"call": "fragment"} if row is growing else row for row in rows]
    score = scored(series, write_tsv(tmp_path / "only.tsv", only))
    assert (score.missed, score.fragments, score.lesions - score.correct) == (1, 1, 1)


def test_false_and_missed_lesions_and_volume_errors_are_counted(series, tmp_path):
    *rows, _ = series.calls()
    rows = [row | {"change_pct": 49} if row["call"] == "enlarging" else row for row in rows]
    rows += [
        {"call": call, "x_mm": x, "y_mm": 0, "z_mm": 200} for x, call in [(0, "new"), (9, "stable")]
    ]
    score = scored(series, write_tsv(tmp_path / "calls.tsv", rows))
    assert (score.false_lesions, score.false_new, score.confusion["new"]["missed"]) == (2, 1, 1)
    assert score.by_fate["enlarging"].change_error_pct_mean == pytest.approx(49 - 69, abs=0.1)


def test_a_segmenters_faults_are_told_apart(series, tmp_path):
    gone, lost = series.designed("resolving")[0], series.designed("stable")[0]

    def faulty(labels, visit):
        mask = (labels > 0) & ((labels != lost["index"]) | (visit == 0))
        mask[tuple(slice(at - 1, at + 2) for at in series.voxel(gone, visit))] |= visit > 0
        mask[2:5, 2:5, 2:5] = visit == 2
        fixed = (
            np.linalg.inv(series.affine) @ series.movement(visit) @ series.affine @ [9, 9, 20, 1]
        )
        mask[tuple(slice(at - 1, at + 2) for at in np.rint(fixed[:3]).astype(int))] = True
        return mask

    score = scored(series, series.write_masks(tmp_path, faulty))
    wrong = {c.lesion: c.call for c in score.per_lesion if c.visit == "v2" and not c.correct}
    assert wrong.keys() == {gone["index"], lost["index"]}
    assert wrong[lost["index"]] == "resolved"
    assert sorted(s.call for s in score.false_calls if s.visit == "v2") == ["new", "stable"]


@pytest.mark.parametrize(("brain", "false"), [(False, 0), (True, 1)])
def test_marking_nothing_or_the_whole_brain_earns_nothing(series, tmp_path, brain, false):
    series.write_masks(tmp_path, lambda _, visit: series.image(visit, "brainmask") * brain)
    score = scored(series, tmp_path)
    assert (score.correct, score.missed, score.false_lesions) == (0, score.lesions, false)


def test_tissue_maps_and_graded_values_are_not_taken_for_lesions(series, tmp_path):
    def tissues(labels, visit):
        return np.where(labels, 99, 2 * series.image(visit, "brainmask"))

    def graded(labels, _):
        return (labels > 0) * np.random.default_rng(0).integers(130, 255, labels.shape)

    assert "--pred-label" in refusal(series, series.write_masks(tmp_path / "a", tissues))
    assert_perfect(scored(series, tmp_path / "a", pred_label=99), series)
    assert "--threshold" in refusal(series, series.write_masks(tmp_path / "b", graded))


def test_a_missing_visit_is_a_failure(series, tmp_path):
    series.write_masks(tmp_path, lambda labels, _: labels)
    (tmp_path / "seg_v1.nii").unlink()
    assert "no image for v1" in refusal(series, tmp_path)
    assert "one image" in refusal(series, tmp_path / "seg_v0.nii")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lesion,call\n1,bigger\n", "line 2: call is 'bigger'"),
        ("lesion,call\n1,new\n1,stable\n", "line 3: repeats line 2"),
        ("lesion,call\n999,new\n", "no lesion 999"),
        ("lesion,call,visit\n1,new,v7\n", "the visits are v0, v1, v2"),
        ("lesion,call,visit\n1,new,ses-v0\n", "the first visit"),
        ("lesion,call,session\n1,new,v1\n", "name it visit"),
        ("call,x_mm,y_mm\nnew,1,2\n", "z_mm is blank"),
        ("call\nnew\n", "which lesion"),
        ("subject,lesion,call\nsub-02,1,new\n", "no row whose subject"),
        ("lesion,verdict\n1,new\n", "no header line"),
    ],
)
def test_a_bad_table_is_refused_by_line(series, tmp_path, text, message):
    (tmp_path / "calls.csv").write_text(text)
    assert message in refusal(series, tmp_path / "calls.csv")


def test_a_table_from_a_european_spreadsheet_reads_alike(series, tmp_path):
    path = write_tsv(tmp_path / "calls.tsv", series.calls())
    path.write_text("\ufeff" + path.read_text().replace("\t", ";").replace(".", ","))
    assert_perfect(scored(series, path), series)


def write_lesiontrack(series, top):
    """A perfect tracker's folder, in a halfway space far enough off to matter."""
    folder = top / "sub-01xseries"
    halfway = rigid_matrix([3, -4, 5], [9, -8, 7], np.zeros(3))
    (folder / "reg").mkdir(parents=True)
    np.savetxt(folder / "reg/ses-v2_halfway.mat", halfway)
    for visit, name in ((0, "baseline_lesion_labels"), (2, "lesion_labels_ses-v2")):
        to_first = series.movement(0) @ np.linalg.inv(series.movement(visit))
        labels = series.labels(visit)
        image = nib.Nifti1Image((labels + visit) * (labels > 0), halfway @ to_first @ series.affine)
        image.to_filename(folder / f"{name}.nii.gz")
    rows = [
        {
            "subject": "sub-01xseries",
            "follow_up": "ses-v2",
            "baseline_ids": lesion["index"] if row["volume_before_mm3"] else "",
            "followup_ids": lesion["index"] + 2 if row["volume_after_mm3"] else "",
            "volume_baseline_mm3": row["volume_before_mm3"],
            "volume_followup_mm3": row["volume_after_mm3"],
            "class": row["call"].replace("stable", "trend_down"),
        }
        for lesion, row in zip(series.lesions, series.calls(), strict=True)
    ]
    piece = {"baseline_ids": "", "volume_baseline_mm3": 0, "class": "adjacent_fragment"}
    write_tsv(folder / "lesion_tracking.tsv", [*rows, rows[-1] | piece])
    return folder


def test_lesiontracks_folder_is_read_through_its_halfway_space(series, tmp_path):
    folder = write_lesiontrack(series, tmp_path)
    for path in (tmp_path, folder, folder / "lesion_tracking.tsv"):
        score = scored(series, path)
        assert_perfect(score, series)
        assert (score.form, score.fragments) == ("lesiontrack", 1)
    (folder / "reg/ses-v2_halfway.mat").write_text("1 0 0")
    assert "not a rigid" in refusal(series, folder)
    (folder / "FAILED.txt").write_text("registration")
    assert "lesiontrack failed" in refusal(series, tmp_path)
    folder.rename(tmp_path / "sub-09xseries")
    assert "none for sub-01xseries" in refusal(series, tmp_path)


def test_a_lesion_that_is_engulfed_at_one_visit_is_not_called_new(series, tmp_path):
    series.write_masks(
        tmp_path, lambda labels, visit: labels > 0 if visit else series.image(0, "brainmask")
    )
    score = scored(series, tmp_path)
    assert (score.missed, score.correct) == (score.lesions, 0)


def test_to_miss_every_lesion_of_one_fate_is_a_regression(series, tmp_path):
    rows = series.calls()
    blind = [row | {"call": "stable"} if row["call"] == "shrinking" else row for row in rows]
    tables = write_tsv(tmp_path / "a.tsv", rows), write_tsv(tmp_path / "b.tsv", blind)
    found = worse(*(api.score_longphantom(series.out, table) for table in tables))
    assert found == {"by_fate.shrinking.correct_fraction"}


def test_true_masks_are_right_even_where_half_a_voxel_crosses_the_band(series, tmp_path):
    series.write_masks(tmp_path, lambda labels, _: labels)
    scores = [scored(series, tmp_path, band=band) for band in (1, 1.5, 2)]
    assert [each.balanced_accuracy for each in scores] == [1, 1, 1]
    assert any(each.too_small for each in scores)
