import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.engine.budget import runs_per_scan, within_budget
from bidsgate.engine.registry import experiment
from bidsgate.experiments.robustness.degradation import summarise
from bidsgate.experiments.robustness.design import dealt, in_dealt_order
from bidsgate.experiments.robustness.figures import DICE
from bidsgate.experiments.robustness.options import CORRUPTIONS, SEVERITIES, RobustnessSettings
from bidsgate.experiments.robustness.plots import by_corruption, overlap, where_broken
from bidsgate.experiments.robustness.search import next_trial
from tests.rescan.tools import make_cases
from tests.robustness.test_degradation import case, result
from tests.robustness.test_structures import SCAN

SUITE = {name: list(SEVERITIES) for name in CORRUPTIONS}


def deal(count, rank, **options):
    return set(dealt(RobustnessSettings(corrupted_cases=count, **options), rank))


def test_thirteen_runs_are_the_twin_the_uncorrupted_case_and_each_corruption_once():
    (chosen,) = within_budget({"robustness": RobustnessSettings()}, 13, {}).values()
    cases = [dealt(chosen, rank) for rank in range(5)]
    assert all([name for name, _ in own] == list(CORRUPTIONS) for own in cases)
    assert len({each for own in cases for each in own}) == 55


def test_all_lesion_experiments_fit_in_twenty_runs():
    names = ("lesions", "virtual", "limits", "rescan", "robustness", "longitudinal")
    chosen = within_budget({name: experiment(name).settings() for name in names}, 20, {})
    assert runs_per_scan(chosen) <= 20
    assert len({name for rank in range(3) for name, _ in dealt(chosen["robustness"], rank)}) == 11


@given(st.integers(1, 54), st.integers(0, 1000), st.integers(0, 1000))
def test_more_runs_or_a_further_corruption_only_add_cases(count, rank, seed):
    assert deal(count, rank, seed=seed) < deal(count + 1, rank, seed=seed)
    some = deal(2, rank, seed=seed, corruptions=("motion", "affine"))
    assert some < deal(3, rank, seed=seed, corruptions=("motion", "affine", "smoothing"))


def budgeted(dice, scans, count):
    """`dice(scan, severity)` is the same under every corruption."""
    results = []
    for rank in range(scans):
        chosen = deal(count, rank)
        rows = {
            name: [case(dice(rank, s)) if (name, s) in chosen else None for s in SEVERITIES]
            for name in CORRUPTIONS
        }
        results.append(result(f"sub-{rank}", case(dice(rank, 0)), SUITE, **rows))
    return results


def summary(dice, scans, count):
    return summarise(budgeted(dice, scans, count))


@pytest.mark.parametrize(("count", "has_interval"), [(11, False), (55, True)])
def test_a_group_of_scans_gets_no_interval_from_estimates(count, has_interval):
    results = budgeted(lambda scan, severity: 0.9 - 0.02 * scan - 0.05 * severity, 5, count)
    group = DICE.observe(results).of_scans({result.scan for result in results[:3]})
    assert bool(DICE.estimate_from(group, results).interval) == has_interval


def test_scans_of_unlike_difficulty_give_the_whole_suites_figures():
    def dice(scan, severity):
        return (0.3 + 0.1 * scan) * (1, 0.95, 0.9, 0.5, 0.2, 0.2)[severity]

    whole, part = summary(dice, 5, 55), summary(dice, 5, 11)
    assert part.dice_degradation == pytest.approx(whole.dice_degradation)
    assert (part.holds_to, part.cases, part.estimated_cases) == (2, 60, 220)


@settings(max_examples=15)
@given(st.lists(st.floats(0.11, 1), min_size=6, max_size=6), st.integers(11, 54))
def test_one_scans_interval_holds_the_whole_suites_figure(values, count):
    def dice(_, severity):
        return sorted(values, reverse=True)[severity]

    whole, part = summary(dice, 1, 55), summary(dice, 1, count)
    assert whole.intervals == {}
    for name in ("dice_degradation", "dice_weighted_mean"):
        found = part.intervals[name]
        assert found.low - 1e-9 <= getattr(whole, name) <= found.high + 1e-9
        assert found.low <= getattr(part, name) <= found.high


def test_a_tool_is_not_said_to_hold_where_it_was_not_tried():
    assert summary(lambda *_: 1, 1, 11).holds_to == 3
    assert summary(lambda *_: 1, 5, 11).holds_to == 5
    few = summary(lambda *_: 1, 1, 4)
    assert (few.holds_to, few.breaks_at, len(few.untried)) == (0, None, 7)


def test_a_break_is_stated_only_between_severities_that_were_run():
    seen = summary(lambda _, severity: float(severity < 3), 1, 11)
    assert (seen.holds_to, seen.breaks_at, where_broken(seen, seen)) == (0, 3, "1 to 3")
    heatmap, curves, *_ = overlap(seen)
    assert [text.startswith("≈") for _, text in heatmap.cells[0]] == [1, 1, 0, 1, 1]
    assert list(curves.series[0].estimated) == [1, 2, 4, 5]


def test_a_tiny_estimate_has_one_sign():
    table = by_corruption(summary(lambda _, severity: 1 - 1e-6 * severity, 1, 11))
    assert "≈\u00a00" in table.rows[0]
    assert not [cell for row in table.rows for cell in row if str(cell).count("≈") > 1]


@given(st.integers(1, 6), st.integers(0, 9), st.integers(0, 99))
def test_a_search_finds_a_break_in_three_more_runs_wherever_it_starts(breaks_at, rank, seed):
    suite = in_dealt_order(RobustnessSettings(corruptions="motion", seed=seed), rank)
    broke = {suite[0]: suite[0][1] >= breaks_at}
    for _ in range(2 if suite[0][1] == 3 else 3):
        trial = next_trial(suite, broke)
        broke[trial] = trial[1] >= breaks_at
    assert {breaks_at - 1, breaks_at} & set(SEVERITIES) <= {severity for _, severity in broke}


def test_harsh_cases_of_a_scan_that_held_do_not_flatter_one_that_broke():
    held = [None, None, case(1), case(1), case(1)]
    broke = [case(1), case(0), case(0), None, None]
    suite = {"motion": list(SEVERITIES)}
    scans = [result(f"sub-{n}", case(1), suite, motion=row) for n, row in enumerate((held, broke))]
    levels = summarise(scans).by_corruption["motion"].levels
    assert [level.dice for level in levels] == [1, 0.5, 0.5, 0.5, 0.5]


def test_cases_are_added_to_a_folder_without_replacing_any(tmp_path):
    def conditions(count, *names):
        options = {"robustness_truth": "consistency", "severities": (1, 2), "corruptions": names}
        _, (record,) = make_cases(tmp_path, "robustness", [SCAN], corrupted_cases=count, **options)
        return {case.condition for case in record.cases} - {"clean"}

    assert len(conditions(1, "smoothing")) == 1
    assert conditions(2, "smoothing") == {"smoothing1", "smoothing2"}
    assert len(conditions(2, "smoothing", "ghosting") - {"smoothing1", "smoothing2"}) == 1
