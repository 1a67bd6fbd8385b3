import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bidsgate.stats import intervals
from tests.cards.simulation import alarms, coverage


@pytest.mark.parametrize("recovery", [0.6, 0.9])
@pytest.mark.parametrize("subjects", [3, 6, 30])
def test_intervals_cover_the_truth(subjects, recovery):
    of_mean, of_median, width = coverage(subjects, recovery)
    assert min(of_mean, of_median) >= 0.93
    assert subjects < 30 or width < 0.15


@pytest.mark.parametrize(
    ("subjects", "recovery", "others"), [(2, 0.6, 0), (6, 0.6, 12), (12, 0.6, 0), (12, 0.9, 0)]
)
def test_equal_tools_seldom_raise_an_alarm(subjects, recovery, others):
    assert alarms(subjects, recovery, others=others) <= 0.05


@pytest.mark.parametrize("nested", [True, False])
def test_losing_a_fifth_is_caught(nested):
    assert alarms(12, 0.9, loses=0.2, nested=nested) >= 0.9


def test_two_subjects_get_the_exact_interval_over_lesions():
    found = intervals.proportion([10, 7], ["a", "b"], [12, 12])
    exact = stats.binomtest(17, 24).proportion_ci()
    assert (found.low, found.high, found.over) == (
        pytest.approx(exact.low),
        pytest.approx(exact.high),
        "lesions",
    )


def test_a_subjects_scans_are_one_unit():
    assert intervals.proportion([9] * 6, ["a"] * 3 + ["b"] * 3, [12] * 6).over == "lesions"
    once = intervals.mean([0.6, 0.7, 0.9], "abc")
    thrice = intervals.mean([0.6, 0.7, 0.9] * 3, "abc" * 3)
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_subjects_that_differ_widen_the_interval():
    alike = intervals.proportion([6] * 10, range(10), [12] * 10)
    apart = intervals.proportion([0, 12] * 5, range(10), [12] * 10)
    assert apart.low < 0.15 < 0.35 < alike.low


def test_a_perfect_score_leaves_doubt_that_shrinks_with_subjects():
    lows = [intervals.proportion([12] * n, range(n), [12] * n).low for n in (3, 6, 30)]
    assert lows == sorted(lows)
    assert lows[0] < 0.8 < 0.98 < lows[2] < 1
    assert intervals.mean([1, 1, 1], "abc", 0, 1).low == pytest.approx(0.025 ** (1 / 3))
    assert intervals.rate([0, 0, 0], "abc").high == pytest.approx(-np.log(0.025) / 3)


def test_the_mean_has_students_interval_and_skips_nulls():
    values = [0.61, 0.75, 0.8, 0.92]
    expected = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    found = intervals.mean([*values, None], "abcde")
    assert (found.low, found.high) == pytest.approx(expected)
    assert intervals.mean(values, "aabb") is None
    assert intervals.mean(values, "aabb", per_lesion=True).over == "lesions"


def test_nothing_has_no_interval():
    assert intervals.proportion([], []) is None
    assert intervals.proportion([0], ["a"], [0]) is None
    assert intervals.rate([None], ["a"]) is None


def test_paired_tests_agree_with_scipy():
    first, second = [0.8, 0.7, 0.9, 0.6], [0.7, 0.65, 0.7, 0.62]
    expected = stats.ttest_rel(second, first, alternative="less").pvalue
    assert intervals.paired_mean(first, second, "abcd").p_lower == pytest.approx(expected)
    found = intervals.paired_proportion([1] * 8 + [0] * 2, [0] * 8 + [1] * 2, "a" * 10)
    assert found.p_lower == pytest.approx(stats.binomtest(2, 10, alternative="less").pvalue)
    assert found.value == pytest.approx(-0.6)


def test_a_loss_in_one_subject_of_many_is_not_a_loss_in_all():
    subjects = np.repeat(range(6), 12).tolist()
    found = intervals.paired_proportion([1] * 72, [0] * 12 + [1] * 60, subjects)
    assert found.p_lower > 0.1
    assert found.interval.low < 0 < found.interval.high


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.booleans()), min_size=1))
def test_an_interval_holds_its_estimate_and_swapping_tools_mirrors_it(lesions):
    subjects, first, second = zip(*lesions, strict=True)
    for kind in (intervals.proportion, intervals.rate):
        found = kind(first, subjects)
        assert 0 <= found.low <= np.mean(first) <= found.high
        assert found.low < found.high
    for kind in (intervals.paired_proportion, intervals.paired_rate):
        forth, back = kind(first, second, subjects), kind(second, first, subjects)
        assert forth.interval.low <= forth.value <= forth.interval.high
        assert forth.interval.low == pytest.approx(-back.interval.high)
        assert forth.p_lower == pytest.approx(back.p_higher)


def test_scipy_stats_is_never_imported():
    code = (
        "import sys; from bidsgate.stats import intervals as i; i.proportion([1, 0, 1], 'abc');"
        "sys.exit('scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
