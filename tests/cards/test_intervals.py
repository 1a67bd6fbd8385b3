import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bidsgate.stats import intervals, paired, pooled
from bidsgate.stats.figures import Figure
from tests.cards.simulation import FAULTS, THINNER, alarms, coverage, default_alarms


@pytest.mark.parametrize("recovery", [0.6, 0.9])
@pytest.mark.parametrize("subjects", [3, 6, 30])
def test_intervals_cover_the_truth(subjects, recovery):
    of_mean, of_median, width = coverage(subjects, recovery)
    assert min(of_mean, of_median) >= 0.93
    assert subjects < 30 or width < 0.15


@pytest.mark.parametrize(("subjects", "recovery"), [(6, 0.6), (12, 0.9)])
def test_equal_tools_seldom_raise_an_alarm(subjects, recovery):
    assert alarms(subjects, recovery) <= 0.05


@pytest.mark.parametrize("nested", [True, False])
def test_losing_a_fifth_is_caught(nested):
    assert alarms(12, 0.9, loses=0.2, nested=nested, runs=100) >= 0.85


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("subjects", [2, 3, 6, 60])
def test_a_broken_release_fails_among_noise(subjects, fault):
    assert default_alarms(subjects, fault, runs=max(60 // subjects, 2)) == 1


@pytest.mark.parametrize("subjects", [2, 3, 6])
def test_equally_good_noisy_tools_pass_the_default_experiments(subjects):
    """Their Dice differs by 0.1 on a scan, at random, which is five times what matters."""
    assert default_alarms(subjects, runs=1000) <= 0.05


def test_noise_does_not_hide_a_mild_fall_in_six_subjects():
    assert default_alarms(6, THINNER, runs=30) >= 0.9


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


def pairing(pooling, first, second, subjects):
    """Each value is a scan's."""
    figure = Figure("f", "", lambda score: score, better="higher", pooling=pooling)
    tools = [
        [
            SimpleNamespace(subject=subject, scan=scan, score=value)
            for scan, (subject, value) in enumerate(zip(subjects, own, strict=True))
        ]
        for own in (first, second)
    ]
    return paired.Paired.of(figure, *tools)


def test_the_interval_of_a_change_agrees_with_scipy():
    first, second = [0.8, 0.7, 0.9, 0.6], [0.7, 0.65, 0.7, 0.62]
    found = pairing("mean", first, second, "abcd").interval
    expected = stats.ttest_rel(second, first).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_a_loss_in_one_subject_of_many_is_not_a_loss_in_all():
    subjects = np.repeat(range(6), 12).tolist()
    found = pairing("proportion", [1] * 72, [0] * 12 + [1] * 60, subjects)
    assert found.interval.low < 0 < found.interval.high


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.booleans()), min_size=1))
def test_an_interval_holds_its_estimate_and_swapping_tools_mirrors_it(lesions):
    subjects, first, second = zip(*lesions, strict=True)
    for kind in (intervals.proportion, intervals.rate):
        found = kind(first, subjects)
        assert 0 <= found.low <= np.mean(first) <= found.high
        assert found.low < found.high
    forth = pairing("proportion", first, second, subjects)
    back = pairing("proportion", second, first, subjects)
    assert forth.interval.low <= np.mean(second) - np.mean(first) <= forth.interval.high
    assert forth.interval.low == pytest.approx(-back.interval.high)


def test_scipy_stats_is_never_imported():
    code = (
        "import sys; from bidsgate.stats import intervals as i; i.proportion([1, 0, 1], 'abc');"
        "sys.exit('scipy.stats' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("effect", "subjects"), [(0.2, 199), (0.5, 34), (1.0, 10), (0, None)])
def test_subjects_needed_are_those_of_a_power_table(effect, subjects):
    assert paired.subjects_needed(effect, 1) == subjects


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9), st.integers(0, 9)), min_size=1))
def test_every_pooled_figure_is_the_plain_one_and_lies_in_its_interval(rows):
    subjects, a, b = (list(each) for each in zip(*rows, strict=True))
    totals = np.add(a, b)
    for found, expected in (
        (pooled.mean(a, subjects, 0, 9), np.mean(a)),
        (pooled.rate(a, subjects), np.mean(a)),
        (pooled.proportion(a, subjects, totals), sum(a) / totals.sum() if totals.any() else None),
        (pooled.ratio(a, b, subjects), sum(a) / sum(b) if any(b) else None),
        (pooled.statistic(np.std, a, subjects, 0), np.std(a)),
    ):
        assert found.value == pytest.approx(expected)
        assert not found.interval or found.interval.low <= found.value <= found.interval.high


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=9).tolist()
    found = pooled.statistic(np.mean, values, range(9)).interval
    expected = stats.t.interval(0.95, 8, np.mean(values), stats.sem(values))
    assert (found.low, found.high) == pytest.approx(expected)
