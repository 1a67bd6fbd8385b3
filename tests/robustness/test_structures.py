"""Tools that are no lesion segmenters, made from boxes whose volumes are known."""

import numpy as np
import pytest

from bidsgate.engine.group import score_all
from bidsgate.experiments.robustness.corruptions import move_labels
from bidsgate.experiments.robustness.options import RobustnessScoring
from bidsgate.experiments.robustness.records import RobustnessTruth
from bidsgate.experiments.robustness.report import SECTION
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.storage.images import read_values, write_values
from bidsgate.storage.records import read_record
from tests.compared import worse
from tests.phantoms import phantom
from tests.rescan.tools import make_cases, scores_of

GRID = Grid((50, 56, 44), np.diag([2.0, 2.0, 2.0, 1.0]))
DATA = np.zeros(GRID.shape, np.uint8, order="F")
DATA[14:24, 18:38, 12:32] = 2
DATA[24:34, 18:38, 12:32] = 3
DATA[22:27, 38:43, 20:25] = 17
DATA[30, 38, 20] = 72  # a speck
LABELS = Image(DATA, GRID)
SCAN = Scan({"T1w": LABELS.with_data(np.float32(5 + 20 * np.minimum(DATA, 5)))})
SOME = {"corruptions": ("motion", "affine", "elasticDeformation", "anisoDownsample")}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    options = {"robustness_truth": "consistency", "severities": (1, 2), **SOME}
    return make_cases(tmp_path_factory.mktemp("own"), "robustness", [SCAN], **options)


def referenced(folder, **options):
    write_values(folder / "reference.nii.gz", LABELS)
    options |= {"reference": str(folder / "reference.nii.gz"), "severities": (1, 2), **SOME}
    return make_cases(folder, "robustness", [SCAN], **options)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return referenced(tmp_path_factory.mktemp("reference"))


def tool(layout, labels=LABELS, **others):
    """It follows the head perfectly, except in the named cases."""

    def run(record, case):
        if case.condition in others:
            return others[case.condition]
        path = layout.root / record.truth["desc-robustness_truth.json"].path
        plan = read_record(path, RobustnessTruth).plans.get(case.condition)
        return move_labels(labels, plan) if plan else labels

    return run


def relabelled(box, label):
    data = DATA.copy()
    data[box] = label
    return LABELS.with_data(data)


def on_card(scores):
    blocks = list(SECTION.body(scores))
    words = [each.text for each in SECTION.weaknesses(scores)]
    assert blocks
    assert SECTION.methods(scores)
    return {each.label: each.value for each in SECTION.headlines(scores)}, " ".join(words)


@pytest.mark.parametrize("cases", ["own", "reference"])
def test_a_perfect_label_map_never_breaks(cases, request, tmp_path):
    made = request.getfixturevalue(cases)
    scores = scores_of(tool(made[0]), *made, tmp_path)
    total = scores.summary
    assert (total.tool_kind, total.breaks_at, total.holds_to) == ("labels", None, 2)
    assert total.dice_weighted_mean == pytest.approx(1)
    assert {each.dice for each in total.by_structure.values()} == {1}
    assert total.by_corruption["elasticDeformation"].abs_volume_change_pct_weighted_mean == 0
    assert on_card(scores)[1] == ""


@pytest.mark.parametrize("options", [{}, {"pred_label": (2, 3)}])
def test_a_tenth_of_one_tissue_taken_for_another_is_a_break(own, tmp_path, options):
    """Its Dice stays at 0.95, and the two together are as they were."""
    biased = relabelled(np.s_[23, 18:38, 12:32], 3)
    scores = scores_of(tool(own[0], motion2=biased), *own, tmp_path, **options)
    total = scores.summary
    assert (total.breaks_at, total.holds_to) == (2, 1)
    assert set(list(total.by_structure)[:2]) == {"2", "3"}
    lost, gained = total.by_structure["2"], total.by_structure["3"]
    assert (lost.volume_change_pct, gained.volume_change_pct) == pytest.approx((-10, 10))
    assert (lost.dice, lost.volume_change_case) == (pytest.approx(18 / 19), "sub-01 motion2")
    assert "changes by" in on_card(scores)[1]
    (gallery,) = (b for b in SECTION.body(scores) if getattr(b, "title", "").startswith("Where"))
    (picture,) = gallery.pictures
    assert picture.caption.startswith("Motion at severity 2, where the volume of")
    assert [case.condition for case in scores.results[0].score.cases if case.picture] == ["motion2"]
    lenient = scores_of(tool(own[0], motion2=biased), *own, tmp_path, volume_tolerance=11)
    assert lenient.summary.breaks_at is None


def test_a_lost_label_breaks_but_a_lost_speck_does_not(own, tmp_path):
    without = {f"motion{n}": relabelled(label == DATA, 0) for n, label in ((1, 72), (2, 17))}
    scores = scores_of(tool(own[0], **without), *own, tmp_path)
    found = scores.summary.by_structure
    assert scores.summary.breaks_at == 2
    assert (next(iter(found)), list(found)[-1]) == ("17", "72")
    assert (found["17"].dice, found["17"].volume_change_pct) == (0, -100)
    assert "Loses label 17 in sub-01 motion2" in on_card(scores)[1]


def test_a_label_that_only_a_corruption_brings_out_is_a_break(own, tmp_path):
    total = scores_of(tool(own[0], motion1=relabelled(np.s_[:8], 9)), *own, tmp_path).summary
    assert (total.breaks_at, total.by_structure["9"].dice) == (1, 0)


def test_the_clean_output_is_in_no_figure_of_consistency(own, tmp_path):
    elsewhere = LABELS.with_data(np.roll(DATA, 25, axis=0) * (DATA == 0))
    scores = scores_of(lambda _, c: LABELS if c.condition == "clean" else elsewhere, *own, tmp_path)
    assert scores.summary.by_corruption["motion"].dice_weighted_mean == 0
    assert on_card(scores)[0]["Weighted Dice"] < 0.05
    assert scores.summary.clean.dice is scores.summary.by_structure["2"].clean_dice is None


def test_each_label_of_a_reference_is_scored_by_itself(reference, tmp_path):
    swapped = LABELS.with_data(np.where(np.isin(DATA, (2, 3)), 5 - DATA, DATA))
    total = scores_of(tool(reference[0], swapped), *reference, tmp_path).summary
    clean = {key: each.clean_dice for key, each in total.by_structure.items()}
    assert clean == {"2": 0, "3": 0, "17": 1, "72": 1}
    assert (total.clean.dice, total.holds_to) == (pytest.approx(1 / 3), 0)
    assert total.clean.hd95_mm == pytest.approx((20 + 20 + 0) / 3)


def test_labels_numbered_unlike_the_reference_are_asked_for(reference, tmp_path):
    other = tool(reference[0], LABELS.with_data((DATA + 100) * (DATA > 0)))
    assert "--pred-label" in scores_of(other, *reference, tmp_path).failures[0].reason


def test_what_wmh2017_leaves_out_is_not_judged(tmp_path):
    labels = LABELS.with_data((DATA == 17) + np.uint8(2) * (DATA == 2))
    write_values(tmp_path / "wmh.nii.gz", labels)
    options = {"reference": str(tmp_path / "wmh.nii.gz"), "corruptions": "motion", "severities": 1}
    made = make_cases(tmp_path, "robustness", [SCAN], **options)
    for marked in (labels.data == 1, labels.data > 0):
        perfect = tool(made[0], labels.with_data(marked))
        total = scores_of(perfect, *made, tmp_path, protocol="wmh2017", tool_kind="lesions").summary
        assert total.dice_weighted_mean == 1


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    made = phantom(modalities=["T1w"])
    options = {"corruptions": ("ghosting", "affine", "elasticDeformation"), "severities": 1}
    return make_cases(
        tmp_path_factory.mktemp("default"), "robustness", [made.scan], **options
    ), made


def test_a_brain_extractor_needs_no_flag_and_must_follow_the_head(default, tmp_path):
    cases, made = default
    total = scores_of(tool(cases[0], made.brain), *cases, tmp_path).summary
    assert (total.tool_kind, total.truth, total.breaks_at) == ("structure", "consistency", None)
    assert (total.dice_weighted_mean > 0.98, total.null_predictions) == (True, 0)
    assert abs(total.by_structure["1"].volume_change_pct) < 0.5
    fixed = scores_of(lambda *_: made.brain, *cases, tmp_path)
    assert fixed.summary.by_corruption["affine"].levels[0].dice > 0.8
    assert (fixed.summary.holds_to, "ignores its input" in on_card(fixed)[1]) == (0, True)
    assert "although the head moved" in fixed.failures[0].reason


@pytest.mark.parametrize("follows", [True, False])
def test_each_column_of_a_table_is_judged(default, tmp_path, follows):
    (layout, records), _ = default
    changed = {"ghosting1": "1000,3600", "elasticDeformation1": "1300,3000"} if follows else {}
    rows = [
        f"/data/{case.base}_T1w.nii.gz,{changed.get(case.condition, '1000,4000')}"
        for case in records[0].cases
    ]
    (tmp_path / "v.csv").write_text("\n".join(["subject,3rd ventricle,left hippocampus", *rows]))
    scoring = {"robustness": RobustnessScoring(volumes=tmp_path / "v.csv")}
    scores = score_all(layout, "tool", scoring, records=records)["robustness"]
    broken = {name: each.breaks_at for name, each in scores.summary.by_corruption.items()}
    assert len(scores.failures) == (not follows)
    if follows:
        assert broken == {"affine": None, "elasticDeformation": None, "ghosting": 1}
        assert next(iter(scores.summary.by_structure)) == "left_hippocampus"
        assert on_card(scores)[0]["Largest volume change"] == pytest.approx(-10)
    else:
        assert broken == {"affine": None, "elasticDeformation": 1, "ghosting": None}


def test_a_virtual_patient_counts_false_marks_that_the_twin_would_cancel(tmp_path):
    options = {"robustness_truth": "virtual", "corruptions": "ghosting", "severities": 1}
    layout, records = make_cases(tmp_path, "robustness", [phantom().scan], **options)
    truth = read_values(layout.root / records[0].truth["desc-uncorrupted_mask.nii.gz"].path)
    corner = truth.data.copy()
    corner.ravel(order="K")[: 2 * np.count_nonzero(truth.data)] = 1
    for marked, dice in ((truth, 1), (truth.with_data(corner), 0.5)):
        scores = scores_of(lambda *_, m=marked: m, layout, records, tmp_path, tool_kind="lesions")
        assert scores.summary.dice_weighted_mean == pytest.approx(dice)


def test_a_table_of_zeros_is_a_break_also_after_a_deformation(default, tmp_path):
    (layout, records), _ = default
    rows = [f"{c.base},{4000 * ('elastic' not in c.condition)}" for c in records[0].cases]
    (tmp_path / "v.csv").write_text("\n".join(["subject,left hippocampus", *rows]))
    scoring = {"robustness": RobustnessScoring(volumes=tmp_path / "v.csv")}
    total = score_all(layout, "tool", scoring, records=records)["robustness"].summary
    assert (total.holds_to, total.volume_change_pct) == (0, -100)


def test_compare_names_a_bias_in_volume_under_one_corruption(own, tmp_path):
    biased = relabelled(np.s_[23, 18:38, 12:32], 3)
    tools = tool(own[0]), tool(own[0], motion1=biased, motion2=biased)
    found = worse(*(scores_of(each, *own, tmp_path) for each in tools))
    assert "by_corruption.motion.abs_volume_change_pct_weighted_mean" in found
