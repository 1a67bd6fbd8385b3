import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsgate.experiments.robustness.degradation import summarise
from bidsgate.experiments.robustness.records import CaseScore, RobustnessScore
from bidsgate.results.base import ScanResult

DIAGONAL_MM = 374.0


def case(dice, hd95_mm=1.0, outcome="scored"):
    fixed = {"condition": "", "corruption": None, "severity": 0, "truth_mm3": 1, "predicted_mm3": 1}
    return CaseScore(**fixed, outcome=outcome, dice=dice, hd95_mm=hd95_mm)


NULL = case(0, DIAGONAL_MM, "null")


def result(subject, clean, suite=None, **corrupted):
    """Each corruption is a scan's cases from severity 1 up; None is one that was not run."""
    cases = [
        each.model_copy(update={"corruption": name, "severity": severity})
        for name, row in corrupted.items()
        for severity, each in enumerate(row, 1)
        if each
    ]
    score = RobustnessScore(
        truth="lesions", grid="T1w", cases=[clean, *cases], failures=[], suite=suite or {}
    )
    return ScanResult(subject=subject, scan=subject, cases_digest="", seed=0, score=score)


def curve_of(*scans, subjects="abc"):
    """Each scan is its cases from severity 0 up."""
    results = [result(s, row[0], motion=row[1:]) for s, row in zip(subjects, scans, strict=False)]
    return summarise(results).by_corruption["motion"]


def test_rood_mris_worked_values():
    found = curve_of([case(0.9 - 0.1 * s, 2 + s) for s in range(6)])
    assert found.dice_weighted_mean == pytest.approx(0.757744, abs=1e-6)
    assert found.dice_degradation == pytest.approx(0.224171, abs=1e-6)
    assert found.hd95_weighted_mean_mm == pytest.approx(3.42, abs=0.005)
    assert found.hd95_degradation_mm == pytest.approx(2.24171, abs=1e-5)
    assert (found.breaks_at, found.holds_to) == (2, 1)  # 0.7 is under 0.72


def test_nulls_worsen_hd95_and_the_papers_figure_stands_beside_it():
    found = curve_of([case(0.9, 2 + s) for s in range(3)] + [NULL] * 3)
    assert found.hd95_weighted_mean_mm == pytest.approx((1404 + 152 * DIAGONAL_MM) / 665)
    assert found.hd95_without_nulls_weighted_mean_mm == pytest.approx(1404 / 513)
    assert found.null_predictions == 3


def test_spread_is_between_subjects_and_rises_as_a_loss():
    found = curve_of([case(0.9), case(0.9)], [case(0.8), case(0.5)])
    spreads = np.array([0.1, 0.4]) / np.sqrt(2)
    assert found.dice_sd_weighted_mean == pytest.approx(spreads @ [0.6, 0.4])
    assert found.dice_sd_degradation == pytest.approx(spreads[1] - spreads[0])
    assert curve_of([case(0.9), NULL], [case(0.8), NULL]).dice_sd_degradation is None


def test_a_subject_with_two_visits_counts_once():
    scans = ([case(1), case(dice)] for dice in (1, 0.8, 0.1))
    assert curve_of(*scans, subjects="aab").levels[0].dice == pytest.approx(0.5)


def test_corruptions_weigh_the_same_and_the_first_break_counts():
    total = summarise([result("a", case(1), motion=[case(0.9), case(0.7)], affine=[case(1)] * 2)])
    assert total.dice_degradation == pytest.approx((0.1 * 0.6 + 0.3 * 0.4) / 2)
    assert (total.breaks_at, total.holds_to) == (2, 1)


def test_the_weighted_dice_has_an_interval_over_subjects():
    dice = {"a": 0.25, "b": 0.5, "c": 0.75}
    total = summarise([result(s, case(0.5), motion=[case(value)]) for s, value in dice.items()])
    found, reach = total.intervals["dice_weighted_mean"], 4.3027 * 0.1 / 3**0.5
    assert (found.low, found.high) == pytest.approx((0.5 - reach, 0.5 + reach), abs=1e-4)


CASES = st.builds(case, st.floats(0, 1), st.floats(0, DIAGONAL_MM))


@given(
    st.lists(st.lists(CASES, min_size=4, max_size=4), min_size=1, max_size=3),
    st.integers(0, 2),
    st.integers(0, 3),
    st.sampled_from(["null", "failed"]),
)
def test_a_null_or_failed_prediction_improves_no_summary(subjects, who, severity, outcome):
    before = curve_of(*subjects)
    subjects[who % len(subjects)][severity] = case(0, DIAGONAL_MM, outcome)
    after = curve_of(*subjects)
    assert after.dice_weighted_mean <= before.dice_weighted_mean + 1e-9
    assert after.holds_to <= before.holds_to
    for name in ("dice_degradation", "hd95_weighted_mean_mm", "hd95_degradation_mm"):
        if None not in (values := (getattr(after, name), getattr(before, name))):
            assert values[0] >= values[1] - 1e-9


def test_marks_at_random_have_nothing_to_lose_and_hold_to_nothing():
    total = summarise([result("a", case(0.01), motion=[case(0.01)] * 5)])
    assert (total.holds_to, total.dice_degradation, total.hd95_degradation_mm) == (0, None, None)
    assert total.by_corruption["motion"].dice_degradation is None
