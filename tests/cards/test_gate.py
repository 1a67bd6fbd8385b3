import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.api.cards import publish
from bidsgate.cli import main
from bidsgate.engine.gate import figure_names, judge, parse, read_requirements
from bidsgate.errors import UsageError
from bidsgate.settings.gate import GateSettings
from bidsgate.storage.records import write_record
from tests.cards.made_up import failure, launch, lesion_scores, misses_infratentorial


@pytest.fixture(scope="module")
def evidence():
    """36 of 48 recovered, and 0 of 12 infratentorial; no twin."""
    scores = lesion_scores(misses_infratentorial(), twin=False, false=3, region="a.b >= c")
    return {"injection": scores.summary.model_dump()}


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ("recovered_fraction>=0.75", True),
        ("recovered_fraction>0.75", False),
        (" recovered_fraction ≥ 75 % ", True),
        ("recovered_fraction>=76%", False),
        ("evidence.injection.recovered==36", True),
        ("lesions.recovered<36", False),
        ("recovered_fraction.low>=0.75", False),
        ("recovered_fraction.low>=0.5", True),
        ("recovered_fraction.high<=0.8", False),
        ("fp_components_per_scan<=3e0", True),
        ("by_location.infratentorial.recovered_fraction>=.1", False),
        ("by_size.0-100mm3.n==24", True),
        ("by_size.500-infmm3.recovered_fraction.low>0", True),
        ("by_region.a.b >= c.recovered>=36", True),
        ("outcomes.untouched<=12", True),
        ("twin==1", False),
    ],
)
def test_bounds(evidence, text, met):
    (judged,) = judge([parse(text)], evidence)
    assert judged.value is not None
    assert judged.met is met


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("invented_new_per_pair<=1000", "rescan evidence is missing"),
        ("induced_fp_components_per_scan<=1000", "twin"),
        ("by_location.infratentoral.recovered>=0", "by_location.infratentorial.recovered"),
        ("scans.low>=0", "no confidence interval"),
        ("cost.seconds_max<1e9", "cost evidence is missing"),
    ],
)
def test_what_cannot_be_shown_is_missed(evidence, text, why):
    (judged,) = judge([parse(text)], evidence)
    assert (judged.met, judged.value) == (False, None)
    assert why in judged.finding


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("recoverd_fraction>=0.9", "nearest is recovered_fraction"),
        ("rescan.mean_dic>=0.9", "nearest is rescan.mean_dice"),
        ("recovered_fraction.lower>=0.9", "recovered_fraction.low"),
        ("recovered_fraction", "in quotes"),
        ("recovered_fraction=>0.9", "in quotes"),
        ("recovered_fraction>=nan", "a number"),
        ("recovered_fraction>=1e999", "a number"),
        ("recovered_fraction>=0,9", "a number"),
        ("recovered_fraction<=90", "share from 0 to 1"),
        ("virtual.lesion_f1<=90", "share from 0 to 1"),
        ("recovered>=90%", "not a share"),
        ("reference.regions.lesion.measures.dice.mean<=90", "share from 0 to 1"),
        ("robustness.hd95_weighted_mean_mm<=5%", "not a share"),
        ("by_size>=1", "no figure"),
        ("by_size.0-100mm3.intervals.recovered_fraction>=1", "no figure"),
    ],
)
def test_mistakes_are_named(text, advice):
    with pytest.raises(UsageError, match=advice):
        read_requirements([text])


def test_a_percentage_figure_keeps_its_unit():
    assert parse("abs_volume_change_pct_mean<=5%").bound == 5


def test_every_number_on_a_card_can_be_named(evidence):
    def names(content, prefix):
        for key, value in content.items():
            if isinstance(value, dict) and key not in ("intervals", "undefined"):
                yield from names(value, f"{prefix}{key}.")
            elif isinstance(value, int | float):
                yield f"{prefix}{key}=={float(value)!r}"

    judged = judge([parse(text) for text in names(evidence, "")], evidence)
    assert len(judged) > 100
    assert all(each.met for each in judged)


def test_a_file_of_requirements(tmp_path):
    file = tmp_path / "a=b.txt"
    file.write_bytes(b"\xef\xbb\xbf# ours\r\nrecovered>=3  # at least\r\n\r\nscans > 1\r\n")
    found = read_requirements([str(file), "detected>0"])
    assert [each.text for each in found] == ["recovered>=3", "scans > 1", "detected>0"]
    for content, message in (("# none\n", "no requirement"), ("scans>1\nscanz>1", "line 2")):
        file.write_text(content)
        with pytest.raises(UsageError, match=message):
            read_requirements([str(file)])


PIECES = [*figure_names("injection")[:25], *"<>=%.*{}-+ \n\0\ud800", ">=", ".low", "1", "0.5", "e9"]


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_any_text_is_judged_or_refused(evidence, text):
    try:
        requirement = parse(text)
    except UsageError:
        return
    (judged,) = judge([requirement], evidence)
    assert judged.value is not None or not judged.met


@given(st.floats(0, 1), st.sampled_from([(">=", "<"), ("<=", ">")]))
def test_exactly_one_of_two_opposite_bounds_is_met(evidence, bound, signs):
    judged = judge([parse(f"sensitivity{sign}{bound!r}") for sign in signs], evidence)
    assert sum(each.met for each in judged) == 1


@pytest.mark.parametrize(
    ("bounds", "failures", "status", "code"),
    [
        (["recovered>=36"], [], "passed", 0),
        (["recovered>=36", "recovered>=37"], [], "failed", 1),
        (["recovered>=36"], [failure()], "failed", 1),
        (["mean_dice>=0"], [], "failed", 1),
        ([], [], "measured", 0),
        ([], [failure()], "incomplete", 65),
    ],
)
def test_verdict_exit_code_and_junit_agree(tmp_path, capsys, bounds, failures, status, code):
    write_record(tmp_path / "s.json", lesion_scores(misses_infratentorial(), failures=failures))
    flags = [word for bound in bounds for word in ("--require", bound)]
    given = ["segcard", "tool", "--bidsgate", f"{tmp_path}/s.json", "--out", f"{tmp_path}/c"]
    assert main([*given, *flags]) == code
    assert json.loads((tmp_path / "c.json").read_text())["verdict"]["status"] == status
    assert f"## tool: {status}" in (tmp_path / "c.md").read_text()
    assert bool(ElementTree.parse(tmp_path / "c.xml").findall(".//failure")) == bool(code)
    assert ("MISSED recovered>=37: it is 36" in capsys.readouterr().out) == (len(bounds) == 2)


def test_time_and_memory_can_be_bounded(tmp_path):
    launches = [launch("a", 1.0, 50.0), launch("b", 9.0, None), launch("c", 2.0, 70.0)]
    launches.append(launch("never started", None, None, reason="no such program"))
    gate = GateSettings(require=("seconds_median==2", "peak_memory_mb_max==70", "seconds_max<9"))
    card = publish(tmp_path / "c", "tool", {}, launches=launches, gate=gate)
    assert [each.met for each in card.verdict.requirements] == [True, True, False]


@pytest.mark.parametrize("scores", [{}, {"lesions": lesion_scores([])}])
def test_a_card_with_nothing_scored_never_passes(tmp_path, scores):
    gate, launches = GateSettings(require=("seconds_max<9",)), [launch("a", 1.0)]
    assert publish(tmp_path / "c", "t", scores, launches=launches).verdict.status == "incomplete"
    card = publish(tmp_path / "c", "t", scores, launches=launches, gate=gate)
    assert (card.verdict.requirements[0].met, card.verdict.exit_code) == (True, 1)
    assert ElementTree.parse(tmp_path / "c.xml").findall(".//failure")


def test_a_saved_bound_above_its_figure_is_not_believed():
    interval = {"low": 0.4, "high": 0.9, "over": "subjects"}
    saved = {"mean_dice": 0.1, "undefined": {}, "intervals": {"mean_dice": interval}}
    (judged,) = judge([parse("rescan.mean_dice.low>=0.2")], {"rescan": saved})
    assert not judged.met
