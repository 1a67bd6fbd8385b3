"""`rank`, on made-up scores whose order is known."""

import csv

import numpy as np
import pytest
from scipy import stats

from bidsgate import api
from bidsgate.cli import main
from bidsgate.engine.ranking.entrants import Entrant
from bidsgate.engine.ranking.order import rank_entrants
from bidsgate.engine.segcard import Findings
from bidsgate.errors import CannotCreateError, DataError, UsageError
from bidsgate.stats.observations import Observations
from bidsgate.stats.ranking import Jackknife, chances_of_best, holm, paired_test
from tests.cards.made_up import lesion_scores
from tests.choosing.made_up import card, virtual_scores
from tests.stored.archives import read, unpack

HARDNESS = np.array([0.3, 0.7, 0.5, 0.6, 0.2, 0.4])
NOISE = np.array([0.02, -0.02, 0.01, -0.01, 0.03, -0.025])


def ranked(asked=None, masks=None, **dice):
    entrants = []
    for name, values in dice.items():
        scores = virtual_scores(name, values, (masks or {}).get(name))
        entrants.append(Entrant.of(Findings(name, {"virtual": scores}), asked, []))
    return rank_entrants(entrants, {}, asked, at_own_best=False)


def order(ranking):
    return [tool.pipeline for tool in ranking.tools]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    return [
        card(folder, "=slow<b>", HARDNESS + 0.2 + NOISE, seconds=300),
        card(folder, "quick", HARDNESS + 0.2, seconds=4),
        card(folder, "poor", HARDNESS - 0.1, seconds=1),
    ]


def test_the_files_say_who_leads_whatever_the_order_of_the_arguments(three, tmp_path, capsys):
    for name, cards in (("a", three), ("b", [three[2], three[0], three[1], three[0]])):
        assert main(["rank", *map(str, cards), "--out", str(tmp_path / name)]) == 0
    for kind in ("json", "md", "tsv", "html"):
        assert (tmp_path / f"a.{kind}").read_bytes() == (tmp_path / f"b.{kind}").read_bytes()
    tools = read(tmp_path / "a.json")["tools"]
    assert [(t["pipeline"], t["best_rank"], t["worst_rank"]) for t in tools] == [
        ("=slow<b>", 1, 2),
        ("quick", 1, 2),
        ("poor", 3, 3),
    ]
    assert tools[1]["score"] == pytest.approx(0.65)
    assert tools[1]["score"] == pytest.approx(tools[1]["figures"]["virtual.dice"]["value"])
    assert [tool["weakest_point"] for tool in tools] == [
        read(path)["verdict"]["weakest_points"][0] for path in three
    ]
    assert "Faster, and perhaps as good, is quick" in capsys.readouterr().out
    assert "slow<b>" not in (tmp_path / "a.html").read_text() + (tmp_path / "a.md").read_text()
    rows = list(csv.DictReader((tmp_path / "a.tsv").read_text().splitlines(), delimiter="\t"))
    assert [(row["pipeline"], row["seconds_median"]) for row in rows] == [
        ("'=slow<b>", "300"),
        ("quick", "4"),
        ("poor", "1"),
    ]


def test_a_fast_tool_that_is_far_behind_is_not_recommended(tmp_path):
    sound = card(tmp_path, "sound", [0.66, 0.76, 0.9], seconds=300)
    broken = card(tmp_path, "broken", [0.0, 0.16, 0.77], seconds=1)
    ranking = api.rank(sound, broken, out=tmp_path)
    assert ranking.tools[1].chance_best > 0.05
    assert "perhaps as good" not in (tmp_path / "ranking.md").read_text()


def test_a_best_setting_that_fails_on_held_out_subjects_does_not_lead(tmp_path):
    # The first two subjects choose the low threshold, which costs the third 0.3. Either of them
    # and the third keep the usual one. So the held-out Dice is the mean of 0.5, 0.5 and 0.2.
    fickle = card(tmp_path, "fickle", [0.5] * 3, tuned=[0.25, 0.25, -0.3])
    steady = card(tmp_path, "steady", [0.3] * 3, tuned=0.25)
    ranking = api.rank(fickle, steady, tuned=True, out=tmp_path)
    assert order(ranking) == ["steady", "fickle"]
    assert [tool.score for tool in ranking.tools] == pytest.approx([0.55, 0.4])
    (warning,) = [note for note in ranking.notes if "held out" in note]
    assert all(part in warning for part in ("fickle", "0.57", "0.40"))


def test_another_figure_gives_its_own_order(three, tmp_path):
    assert order(api.rank(*three, figure="virtual.lesion_f1", out=tmp_path))[0] == "poor"
    with pytest.raises(UsageError, match=r"--figure.*nearest is virtual\.dice"):
        api.rank(*three, figure="virtual.dise", out=tmp_path)
    with pytest.raises(UsageError, match="cannot be ranked by"):
        api.rank(*three, figure="virtual.load_ml", out=tmp_path)


def test_a_tool_that_is_badly_set_leads_at_its_own_best(three, tmp_path):
    cards = [*three, card(tmp_path, "strict", HARDNESS, tuned=0.25)]
    as_scored = api.rank(*cards, out=tmp_path)
    assert order(as_scored).index("strict") == 2
    assert "0.70 with --threshold 0.2 --min-mm3 0" in (tmp_path / "ranking.md").read_text()
    best = api.rank(*cards, tuned=True, out=tmp_path).tools[0]
    assert (best.pipeline, best.tuned.threshold, best.score) == ("strict", 0.2, pytest.approx(0.7))
    with pytest.raises(UsageError, match="group --tune"):
        api.rank(*three, tuned=True, out=tmp_path)


def test_cards_of_other_cases_and_an_output_on_an_input_are_refused(three, tmp_path):
    with pytest.raises(DataError, match="different cases"):
        api.rank(*three, card(tmp_path, "other", HARDNESS, cases="seed 2"), out=tmp_path)
    with pytest.raises(DataError, match="different cases"):
        api.rank(*three, card(tmp_path, "fewer", HARDNESS[:4]), out=tmp_path)
    with pytest.raises(CannotCreateError):
        api.rank(*three, out=three[0])


def test_releases_of_one_name_are_told_apart_by_their_folders(tmp_path):
    old, new = card(tmp_path / "v1", "seg", HARDNESS), card(tmp_path / "v2", "seg", HARDNESS + 0.1)
    assert order(api.rank(old, new, out=tmp_path)) == ["seg (v2)", "seg (v1)"]


def test_a_pair_has_the_p_and_interval_of_students_paired_test():
    first, second = HARDNESS + 0.02 + NOISE, HARDNESS
    (gap,) = ranked(a=first, b=second).gaps
    expected = stats.ttest_rel(first, second)
    assert gap.p == pytest.approx(expected.pvalue)
    assert (gap.interval.low, gap.interval.high) == pytest.approx(expected.confidence_interval())


def test_equal_tools_share_a_rank_and_a_tiny_steady_lead_is_not_clear():
    ranking = ranked(b=HARDNESS, a=HARDNESS, c=HARDNESS - 1e-4)
    assert [(tool.pipeline, tool.rank) for tool in ranking.tools] == [("a", 1), ("b", 1), ("c", 3)]
    assert [gap.finding for gap in ranking.gaps] == ["identical", "unclear", "unclear"]
    assert ranking.tools[0].chance_best == pytest.approx(ranking.tools[1].chance_best)


def test_a_perfect_tool_is_clearly_ahead_of_an_empty_one_but_not_on_two_subjects():
    assert ranked(perfect=[1] * 3, empty=[0] * 3).gaps[0].finding == "clear"
    few = ranked(perfect=[1] * 2, empty=[0] * 2)
    assert (few.gaps[0].finding, few.tools[0].chance_best) == ("untested", None)


def test_a_tool_gains_nothing_by_failing_on_the_hard_scans():
    picky = [value if value > 0.45 else None for value in HARDNESS]
    ranking = ranked(picky=picky, steady=HARDNESS - 0.05, dead=[None] * 6)
    assert order(ranking) == ["steady", "picky", "dead"]
    assert ranking.score.label == "Virtual Dice with failures"
    assert ranking.tools[1].score == pytest.approx((0.7 + 0.5 + 0.6) / 6)
    assert ranking.tools[1].figures["virtual.dice"].value == pytest.approx(0.6)
    assert ranking.tools[1].failed_scans == ["sub-01", "sub-05", "sub-06"]


def test_without_virtual_patients_a_tool_cannot_lead_by_marking_too_much():
    everything, most = np.ones((6, 12), bool), np.tile(np.arange(12) > 0, (6, 1))
    tools = {"eager": lesion_scores(everything, false=60), "careful": lesion_scores(most)}
    entrants = [Entrant.of(Findings(n, {"lesions": each}), None, []) for n, each in tools.items()]
    assert order(rank_entrants(entrants, {}, None, at_own_best=False)) == ["careful", "eager"]


def jackknife(values):
    subjects = np.array([str(place) for place in range(len(values))], object)
    seen = Observations("mean", subjects, subjects, subjects, values, np.ones(len(values)))
    return Jackknife.of(seen, subjects.tolist())


def test_among_equally_good_tools_a_lead_is_seldom_called_clear():
    rng, alarms, leaders = np.random.default_rng(0), 0, []
    for _ in range(200):
        tools = [jackknife(row) for row in rng.random(5) + rng.normal(0, 0.05, (4, 5))]
        tests = [paired_test(a, b, 0.02) for i, a in enumerate(tools) for b in tools[:i]]
        alarms += min(holm([test.p for test in tests])) < 0.05
        leaders.append(max(chances_of_best(tools)))
    assert alarms <= 16  # 10 are allowed on average
    assert np.mean(np.array(leaders) > 0.95) < 0.05


def cube(start, side=12):
    mask = np.zeros((40, 40, 40), bool)
    mask[start : start + side, :side, :side] = True
    return mask


@pytest.mark.parametrize(
    "fault", [cube(20), cube(0, 0), cube(0, 30)], ids=["moved", "empty", "flooded"]
)
def test_the_scan_on_which_one_tool_differs_is_listed_with_that_tool(fault):
    masks = {name: [cube(shift)] * 6 for shift, name in enumerate("abc")}
    dice = dict.fromkeys("abc", HARDNESS)
    sound = ranked(masks=masks, **dice)
    assert sound.disagreements == []
    assert sound.agreement == pytest.approx((11 + 11 + 10) / 36, abs=0.03)
    masks["b"][3] = fault
    (scan,) = ranked(masks=masks, **dice).disagreements
    assert (scan.scan, scan.odd_one_out) == ("sub-04", "b")
    assert scan.volumes_mm3["b"] == pytest.approx(fault.sum())


def test_among_brain_masks_that_agree_closely_a_small_shift_stands_out():
    masks = {name: [cube(0, side)] * 6 for name, side in (("a", 30), ("b", 30), ("c", 29))}
    masks["a"][1] = cube(4, 30)
    (scan,) = ranked(masks=masks, **dict.fromkeys("abc", HARDNESS)).disagreements
    assert scan.scan == "sub-02"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return unpack("2.0.0", tmp_path_factory.mktemp("stored")) / "cards"


@pytest.mark.parametrize("kind", ["lesions", "structure", "labels", "volumes", "activation"])
def test_every_kind_of_tool_is_ranked_and_shown_with_its_cards_figures(stored, kind, tmp_path):
    cards = {path.name.split("_")[0]: path for path in stored.glob(f"{kind}-*.json")}
    ranking = api.rank(*cards.values(), out=tmp_path)
    assert sorted(tool.rank for tool in ranking.tools) == [1, 2]
    for tool in ranking.tools:
        evidence = read(cards[tool.pipeline])["evidence"]
        stored_values = {f"{key}.{n}": v for key in evidence for n, v in evidence[key].items()}
        shown = {n: each.value for n, each in tool.figures.items() if n in stored_values}
        assert shown
        assert shown == {name: stored_values[name] for name in shown}
