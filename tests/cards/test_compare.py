import json
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from bidsgate import api
from bidsgate.api.cards import publish
from bidsgate.cli import main
from bidsgate.errors import DataError, UsageError
from bidsgate.experiments.reference.score import scores_from_table
from bidsgate.reports.comparison import reasons
from bidsgate.results.comparison import Challenger
from bidsgate.stats import sketch
from bidsgate.stats.contrasts import Compared, contrast, judge
from bidsgate.stats.figures import Figure
from tests.cards.made_up import failure, lesion_scores, misses_infratentorial

ALL = np.ones((6, 12), bool)


@pytest.fixture
def card(tmp_path):
    def write(name, found, **options):
        publish(tmp_path / name, name, {"lesions": lesion_scores(found, name, **options)})
        return str(tmp_path / f"{name}.json")

    return write


def run(tmp_path, *arguments):
    code = main(["compare", *arguments, "--out", str(tmp_path / "report")])
    return code, json.loads((tmp_path / "report.json").read_text())["others"]


def test_a_loss_fails_only_on_request_and_is_pictured(tmp_path, card, capsys):
    old, new = card("old", ALL), card("new", misses_infratentorial(6))
    assert run(tmp_path, old, new)[0] == 0
    code, (other,) = run(tmp_path, old, new, "--fail-on-regression")
    main_figure = other["contrasts"][0]
    assert (code, main_figure["finding"], main_figure["difference"]) == (1, "worse", -0.25)
    assert main_figure["interval"]["low"] < -0.25 < main_figure["interval"]["high"] < 0
    assert {(c["index"], c["change"]) for c in other["changed_lesions"]} == {
        (index, "lost") for index in (1, 5, 9)
    }
    assert "new is worse than old" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text()
    assert "18 lesions that old recovers and new does not" in page
    assert page.count("<img") == 18
    assert ElementTree.parse(tmp_path / "report.xml").findall(".//failure")


def test_a_gain_and_no_change_pass(tmp_path, card):
    old = card("old", misses_infratentorial(6))
    code, (better, same) = run(tmp_path, old, card("new", ALL), old, "--fail-on-regression")
    assert (code, better["contrasts"][0]["finding"]) == (0, "better")
    assert {each["finding"] for each in same["contrasts"]} == {"identical"}
    assert (same["segmenter"], same["changed_lesions"]) == ("old (3)", [])


def test_more_false_positives_are_a_regression(tmp_path, card):
    found = api.compare(card("old", ALL), card("new", ALL, false=10), out=tmp_path / "report")
    worse = [each.name for each in found.others[0].contrasts if each.finding == "worse"]
    assert worse == ["induced_fp_components_per_scan"]


def test_a_new_failure_is_a_regression_and_an_old_one_is_not(tmp_path, card):
    whole, broken = card("whole", ALL), card("broken", ALL[:5], failures=[failure("sub-06")])
    code, (other,) = run(tmp_path, whole, broken, "--fail-on-regression")
    assert (code, other["new_failures"][0]["scan"]) == (1, "sub-06")
    code, (other,) = run(tmp_path, broken, whole, "--fail-on-regression")
    assert (code, other["contrasts"][0]["pairs"]) == (0, 60)
    assert "sub-06" in other["notes"][0]


def test_one_failed_case_excuses_no_further_ones(tmp_path, card):
    one = [failure("sub-06")]
    partly = card("partly", ALL, failures=one)
    for name, found, failures, code in (
        ("same", ALL, one, 0),
        ("more", ALL, one * 2, 1),
        ("lost", ALL[:5], one, 1),
    ):
        later = card(name, found, failures=failures)
        assert run(tmp_path, partly, later, "--fail-on-regression")[0] == code


def test_scores_against_different_references_are_refused(tmp_path):
    (tmp_path / "dice.tsv").write_text("subject,dice\na,0.5\n")
    scores = scores_from_table(tmp_path / "dice.tsv", "tool")
    for name in "ab":
        content = scores.model_dump()
        content["results"][0]["score"]["reference_sha256"] = name
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match="different reference masks"):
        api.compare(tmp_path / "a.json", tmp_path / "b.json", out=tmp_path / "report")


def test_a_tool_that_failed_everywhere_regressed(tmp_path, card):
    dead = card("dead", [], failures=[failure("sub-01")])
    assert run(tmp_path, card("old", ALL[:1]), dead, "--fail-on-regression")[0] == 1


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (ALL, {"cases": "another seed"}, "different cases"),
        (ALL[:5], {}, "sub-06"),
        (ALL, {"twin": False}, "clean twin"),
        (ALL, {"margin": 4.0}, "--fp-margin"),
    ],
)
def test_cards_that_do_not_pair_are_refused(tmp_path, card, found, options, message):
    with pytest.raises(DataError, match=message):
        api.compare(card("a", ALL), card("b", found, **options), out=tmp_path / "report")
    assert not list(tmp_path.glob("report*"))


def test_one_card_is_no_comparison(card):
    with pytest.raises(UsageError, match="two cards"):
        api.compare(card("a", ALL))


def blanked(subjects, blank):
    found = np.ones((subjects, 12), bool)
    found[:blank] = False
    return found


@pytest.mark.parametrize(("subjects", "blank"), [(1, 1), (2, 1), (3, 1), (6, 3), (60, 3)])
def test_a_collapse_on_single_scans_fails_and_names_them(tmp_path, card, capsys, subjects, blank):
    old, new = card("old", blanked(subjects, 0)), card("new", blanked(subjects, blank))
    code, (other,) = run(tmp_path, old, new, "--fail-on-regression")
    assert (code, other["status"]) == (1, "regression")
    assert other["contrasts"][0]["collapsed"] == ["sub-01", "sub-02", "sub-03"][:blank]
    assert "collapses on sub-01" in capsys.readouterr().out


@pytest.fixture
def dice(tmp_path):
    """Compares two tables of Dice, and gives the exit code and the figure's contrast."""

    def compare(first, second, *flags):
        for name, values in (("a", first), ("b", second)):
            table = tmp_path / f"{name}.tsv"
            table.write_text(
                "subject\tdice\n" + "".join(f"s{i}\t{v}\n" for i, v in enumerate(values))
            )
            api.segcard(name, reference=table, out=tmp_path / name)
        cards = [str(tmp_path / f"{name}.json") for name in "ab"]
        code, (other,) = run(tmp_path, *cards, *flags or ["--fail-on-regression"])
        assert bool(ElementTree.parse(tmp_path / "report.xml").findall(".//failure")) == bool(code)
        return code, other["contrasts"][0]

    return compare


@pytest.mark.parametrize(
    ("second", "code", "finding", "grounds"),
    [
        ([0.9], 0, "identical", []),
        ([0.9, 0.9], 0, "identical", []),
        ([0.89, 0.91], 0, "tolerated", []),
        ([0.89, 0.88] * 30, 0, "tolerated", []),
        ([0, 0], 1, "worse", ["collapse", "fall"]),
        ([0.86, 0.87], 1, "worse", ["fall"]),
        ([0.65, 0.88, 0.7], 1, "worse", ["fall"]),
        ([0.65, 0.62, 0.64, 0.9, 0.91, 0.89], 1, "worse", ["fall"]),
        ([0.5] + [0.9] * 59, 1, "worse", ["collapse"]),
        ([0.72, 0.72, 0.94], 1, "worse", ["fall"]),
        ([0.8, 0.96, 0.86], 0, "unclear", []),
        ([0.8, 0.96, 0.86] * 20, 1, "worse", ["fall"]),
        ([0.95, 0.94], 0, "better", []),
    ],
)
def test_what_becomes_of_a_dice_of_nine_tenths(dice, second, code, finding, grounds):
    exit_code, found = dice([0.9] * len(second), second)
    assert (exit_code, found["finding"], found["grounds"]) == (code, finding, grounds)


@pytest.mark.parametrize(
    ("second", "margin", "code", "finding"),
    [
        ([0.85, 0.95, 0.88], 0.02, 1, "tolerated"),
        ([0.85, 0.95, 0.88], 0.2, 0, "tolerated"),
        ([0.89, 0.88] * 3, 0.05, 0, "tolerated"),
        ([0.89, 0.88] * 3, 0.016, 1, "tolerated"),
        ([0.89, 0.88] * 3, 0.01, 1, "worse"),
        ([0.9], 0, 0, "identical"),
        ([0.1] + [0.9] * 59, 0.2, 1, "worse"),
    ],
)
def test_a_margin_must_be_shown_to_hold(dice, second, margin, code, finding):
    exit_code, found = dice([0.9] * len(second), second, "--margin", str(margin))
    assert (exit_code, found["finding"]) == (code, finding)


def test_as_many_subjects_as_it_asks_for_decide_it(dice, capsys):
    changes = np.array([0.85, 0.95, 0.88])
    _, found = dice([0.9] * 3, changes, "--margin", "0.03")
    needed = found["subjects_needed"]
    assert f"About {needed} subjects would decide it" in capsys.readouterr().out
    for count, code in ((needed, 0), (needed // 4, 1)):
        assert dice([0.9] * count, np.resize(changes, count), "--margin", "0.03")[0] == code


def test_a_card_that_lacks_an_experiment_fails_and_one_with_more_passes(tmp_path, card):
    (tmp_path / "dice.tsv").write_text("subject\tdice\na\t0.5\n")
    fewer = card("fewer", ALL)
    api.segcard("more", bidsgate=fewer, reference=tmp_path / "dice.tsv", out=tmp_path / "more")
    more = str(tmp_path / "more.json")
    code, (other,) = run(tmp_path, more, fewer, "--fail-on-regression")
    assert (code, other["lacking"]) == (1, ["reference"])
    assert "reference" in ElementTree.parse(tmp_path / "report.xml").find(".//failure").text
    assert run(tmp_path, fewer, more, "--fail-on-regression")[0] == 0


@pytest.mark.parametrize(
    ("lags", "finding"),
    [((-0.2, 0.1), "tolerated"), ((-1.0, -1.1), "worse"), ((0.1, None), "worse")],
)
def test_an_exact_figure_with_a_target_needs_no_test(lags, finding):
    lag = Figure("lag", "", lambda s: s, better=0, matters=0.3, exact=True)
    found = contrast(compared(lag, [0.05, 0.05], lags))
    assert (found.finding, found.undecided) == (finding, False)


def compared(figure, *values):
    """From two tools' values, one for each subject."""
    tools = [
        [SimpleNamespace(subject=str(i), scan=str(i), score=each) for i, each in enumerate(own)]
        for own in values
    ]
    return Compared("lesions", figure, *tools)


def share(name, **more):
    return Figure(
        name, name, lambda s: s, **{"better": "higher", "high": 1, "matters": 0.02, **more}
    )


def test_a_figure_with_a_target_is_printed_as_itself():
    recovery = Figure("recovery", "Recovery", lambda s: s, better=1, matters=0.08, main=True)
    found = [contrast(compared(recovery, [1.0], [-0.91]))]
    other = Challenger(segmenter="", contrasts=found, changed_lesions=[], new_failures=[], notes=[])
    assert reasons(other)[0].startswith("Recovery goes from 1 to −0.91")


@pytest.mark.parametrize(("rate", "finding"), [(0.06, "worse"), (0.002, "tolerated")])
def test_a_figure_that_the_first_tool_lacks_is_held_to_its_ideal(rate, finding):
    false = share("false", better="lower", ideal=0.001, exact=True)
    found = contrast(compared(false, [None], [rate]))
    assert (found.finding, found.first, found.second) == (finding, None, rate)


@pytest.mark.parametrize(
    ("gain", "loss", "kind", "finding"),
    [
        (0, 0.05, {}, "minor loss"),
        (0.1, 0.05, {}, "trade-off"),
        (0.2, 0.1, {}, "worse"),
        (0.1, 0.05, {"main": True}, "worse"),
        (0.1, 0.05, {"main": True, "one_sided": True}, "trade-off"),
        (0.03, 0.05, {"main": True, "one_sided": True}, "worse"),
    ],
)
def test_what_a_gain_in_the_leading_figure_outweighs(gain, loss, kind, finding):
    leading = compared(share("dice", main=True), [0.7] * 3, [0.7 + gain] * 3)
    other = compared(share("other", **kind), [0.7] * 3, [0.7 - loss] * 3)
    assert judge([leading, other])[1].finding == finding


@pytest.mark.parametrize(("dice", "finding"), [(0.75, "trade-off"), (0.69, "worse")])
def test_a_minor_figure_collapses_only_on_a_scan_that_gains_nothing(dice, finding):
    leading = compared(share("dice", main=True), [0.7] * 4, [dice, 0.9, 0.9, 0.9])
    other = compared(share("other"), [0.25] * 4, [0, 0.25, 0.25, 0.25])
    assert judge([leading, other])[1].finding == finding


@pytest.mark.parametrize(("others", "finding"), [(0, "worse"), (0.3, "unclear")])
def test_a_fall_on_two_scans_is_chance_only_if_lesions_move_both_ways(others, finding):
    """Dice falls by 0.05 in both. With `others`, some lesions gain nearly as much as some lose."""
    dice = Figure(
        "dice",
        "Dice",
        np.mean,
        better="higher",
        matters=0.02,
        main=True,
        parts=lambda shares: dict(enumerate(shares)),
    )
    before = np.full(10, 0.6)
    after = before - 0.05 + others * np.resize([1, -1], 10)
    assert contrast(compared(dice, [before] * 2, [after] * 2)).finding == finding


@pytest.mark.parametrize("seed", range(20))
def test_the_reverse_order_gives_the_reverse_finding(seed):
    rng = np.random.default_rng(seed)
    first = rng.uniform(0.6, 0.8, rng.integers(1, 9))
    second = first + rng.normal(rng.normal(0, 0.04), 0.02, len(first))
    dice = share("dice", main=True)
    there = contrast(compared(dice, first, second)).finding
    back = contrast(compared(dice, second, first)).finding
    assert back == {"worse": "better", "better": "worse"}.get(there, there)


@pytest.mark.parametrize("shift", [0, 1, 5, 15, 30])
def test_sketches_give_the_dice_between_two_masks(shift):
    first = np.zeros((70, 50, 40), bool)
    first[5:35, 5:45, 5:25] = True
    a, b = (sketch.sketch(np.roll(first, by, 0), np.diag([2, 1, 1, 1]), 1) for by in (0, shift))
    assert a.volume_mm3 == 48_000
    assert 1 - sketch.dice(a, b) == pytest.approx(shift / 30, rel=0.2)
    assert sketch.dice(a, sketch.sketch(first, np.eye(4), 1)) is None


def test_the_tools_are_held_against_each_other_on_the_untouched_scans(tmp_path, capsys):
    mask = np.zeros((30, 30, 30), bool)
    for name, depth in (("old", 10), ("new", 30)):
        mask[:10, :10, :depth] = True
        scores = lesion_scores(ALL[:1], name)
        score = scores.results[0].score.model_copy(
            update={"untouched": sketch.sketch(mask, np.eye(4), depth)}
        )
        results = [scores.results[0].model_copy(update={"score": score})]
        publish(tmp_path / name, name, {"lesions": scores.model_copy(update={"results": results})})
    _, (other,) = run(tmp_path, str(tmp_path / "old.json"), str(tmp_path / "new.json"))
    assert other["untouched"][0]["dice"] == pytest.approx(0.5, abs=0.08)
    said = capsys.readouterr().out
    assert "old marks 1 ml in 10 pieces on average, and new marks 3 ml in 30" in said


@pytest.mark.parametrize(
    ("better", "first", "collapsed"),
    [("higher", 0.8, ["0"]), ("higher", 0.0, []), ("lower", 2, [])],
)
def test_a_lost_value_is_a_collapse_if_it_was_worth_having(better, first, collapsed):
    figure = share("f", better=better, main=True)
    assert contrast(compared(figure, [first] * 6, [None] + [first] * 5)).collapsed == collapsed


def test_a_margin_in_per_cent_is_refused(tmp_path, card):
    with pytest.raises(UsageError, match=r"0\.02"):
        api.compare(card("a", ALL), card("b", ALL), margin=2, out=tmp_path / "report")


@pytest.mark.parametrize(
    ("digest", "checksum", "same"), [("a", 7.001, True), ("a", 8, False), ("b", 7, False)]
)
def test_cases_that_differ_in_their_last_bits_are_the_same(tmp_path, digest, checksum, same):
    files = [tmp_path / "one.json", tmp_path / "two.json"]
    for file, recipe in zip(files, (("a", 7), (digest, checksum)), strict=True):
        content = lesion_scores(ALL[:1], cases=file.name).model_dump()
        content["results"][0]["recipe"] = {"digest": recipe[0], "plan_checksum": recipe[1]}
        file.write_text(json.dumps(content))
    works = [partial(api.compare, *files), partial(api.segcard, "t", bidsgate=files)]
    works[not same](out=tmp_path / "report")
    with pytest.raises(DataError, match="counts once" if same else "different cases"):
        works[same](out=tmp_path / "report")
