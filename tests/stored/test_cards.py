"""The cards of every experiment and kind of tool that a release stored must open whole."""

import jsonschema
import pytest

from bidsgate.cli import main
from bidsgate.engine.registry import experiments
from bidsgate.engine.saved import read_findings
from bidsgate.reports.card import scorecard
from tests.outside import ROOT
from tests.stored.archives import differences, read, unpack

CARDS = {
    "1.0.0": ["lesions", "consistency"],
    "2.0.0": ["lesions", "consistency", "structure", "labels", "volumes", "budget", "activation"],
}
each_card = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release, names in CARDS.items() for name in names]
)


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    return {each: unpack(each, tmp_path_factory.mktemp("stored")) / "cards" for each in CARDS}


def run(*words):
    return main([str(word) for word in words])


def test_every_experiment_is_on_a_stored_card(cards):
    stored = set()
    for path in cards["2.0.0"].glob("*_segcard.json"):
        stored |= read(path)["details"]["scores"].keys()
    assert stored == set(experiments())


@each_card
@pytest.mark.parametrize("tool", ["sound", "worse"])
def test_a_card_is_written_again_with_all_its_figures(cards, release, name, tool, tmp_path):
    path = cards[release] / f"{name}-{tool}_segcard.json"
    then = read(path)
    code = run("segcard", "again", "--bidsgate", path, "--out", tmp_path / "again")
    assert code == next((failure["exit_code"] for failure in then["failures"]), 0)
    now = read(tmp_path / "again.json")
    assert list(differences(now["evidence"], then["evidence"])) == []
    assert list(differences(now["failures"], then["failures"])) == []
    page = (tmp_path / "again.html").read_text()
    for key in then["evidence"]:
        assert f'id="{key}"' in page
    assert "data:image/" not in (tmp_path / "again.json").read_text()


@each_card
def test_a_card_equals_itself_and_differs_from_the_worse_tool(cards, release, name, tmp_path):
    sound, worse = (cards[release] / f"{name}-{tool}_segcard.json" for tool in ("sound", "worse"))
    assert run("compare", sound, sound, worse, "--out", tmp_path / "both") == 0
    same, other = read(tmp_path / "both.json")["others"]
    assert same["status"] == "identical"
    assert other["status"] != "identical"
    assert f"{name}-worse" in (tmp_path / "both.html").read_text()


@each_card
def test_each_experiment_has_its_own_page_and_can_be_pooled_again(cards, release, name):
    found = read_findings(cards[release] / f"{name}-sound_segcard.json")
    for experiment_name, scores in found.scores.items():
        experiment = experiments()[experiment_name]
        assert experiment.section.title in scorecard(scores)
        scoring = experiment.scoring.pick(scores.scoring)
        assert experiment.summarise(scores.results[:2], scoring).subjects == 2


@pytest.mark.parametrize("release", CARDS)
def test_a_scores_file_goes_on_a_card(cards, release, tmp_path):
    path = cards[release] / "scores_lesions.json"
    assert run("segcard", "again", "--bidsgate", path, "--out", tmp_path / "again") == 0
    now = read(tmp_path / "again.json")["evidence"]["injection"]
    assert now["recovered_fraction"] == read(path)["summary"]["recovered_fraction"]


@pytest.mark.parametrize("release", CARDS)
def test_a_card_fits_the_published_schema(cards, release):
    schema = read(ROOT / "docs/schemas/Segcard.json")
    jsonschema.validate(read(cards[release] / "lesions-sound_segcard.json"), schema)
