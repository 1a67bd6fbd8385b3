import json
from xml.etree import ElementTree

import numpy as np
import pytest

from bidsgate import api
from bidsgate.api.cards import publish
from bidsgate.cli import main
from bidsgate.errors import DataError, UsageError
from bidsgate.experiments.reference.score import scores_from_table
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
    assert {each["finding"] for each in same["contrasts"]} == {"unclear"}
    assert (same["segmenter"], same["changed_lesions"]) == ("old (3)", [])
    assert sum(each["alpha"] for other in (better, same) for each in other["contrasts"]) <= 0.05


def test_more_false_positives_are_a_regression(tmp_path, card):
    found = api.compare(card("old", ALL), card("new", ALL, false=5), out=tmp_path / "report")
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
