import csv
import gzip
import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest

from bidsgate import api
from bidsgate.api.cards import publish
from bidsgate.engine.saved import read_findings
from bidsgate.engine.segcard import Findings, build_segcard
from bidsgate.errors import CannotCreateError, DataError
from bidsgate.experiments.rescan.records import Copy, CopyPair, RescanSummary
from bidsgate.reports.card import scorecard
from bidsgate.reports.summary import next_steps
from bidsgate.results.base import without_pictures
from bidsgate.results.redact import command_without_paths, without_paths
from bidsgate.settings.gate import GateSettings
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import write_record
from tests.cards.made_up import failure, launch, lesion_scores, misses_infratentorial


def saved(path, *arguments, **options):
    write_record(path, lesion_scores(*arguments, **options))
    return path


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_card_says_what_was_found_and_what_is_missing(tmp_path):
    scores = {"lesions": lesion_scores(misses_infratentorial(), failures=[failure()])}
    publish(Layout.app(tmp_path), "tool", scores)
    card = json.loads((tmp_path / "tool_segcard.json").read_text())
    injection = card["evidence"]["injection"]
    assert (card["segmenter"], injection["injected"], injection["recovered"]) == ("tool", 48, 36)
    assert {"rescan", "reference", "cost"} <= set(card["missing"])
    assert "injection" not in card["missing"]
    summary = (tmp_path / "tool_segcard.html").read_text().partition("</section>")[0]
    for text in (
        "36 of 48 lesions",
        ">Recovers 0 of 12 infratentorial lesions.</a></li>",
        "Not measured",
        "sub-99: no prediction was found",
    ):
        assert text in summary
    cases, lesions = rows(tmp_path / "tool_cases.tsv"), rows(tmp_path / "tool_lesions.tsv")
    assert [row["recovered"] for row in cases] == ["9"] * 4 + ["n/a"]
    assert cases[-1]["failure"] == "no prediction was found"
    assert [row["recovered"] for row in lesions].count("false") == 12


@pytest.mark.parametrize(
    ("found", "weakest"),
    [
        ([[1] * 12] * 3, []),
        ([[0] * 12] * 3, ["Recovers 0 of 36 injected lesions."]),
        ([[1] * 12, [1] * 12, [0] * 12], ["Recovers 0 of 12 lesions in its worst scan, sub-03."]),
    ],
)
def test_weakest_points_are_only_what_stands_out(tmp_path, found, weakest):
    card = publish(tmp_path / "c", "tool", {"lesions": lesion_scores(found)})
    assert card.verdict.weakest_points == weakest


def test_damaged_settings_are_refused(tmp_path):
    with pytest.raises(DataError, match="--fp-margin"):
        read_findings(saved(tmp_path / "s.json", [[1]], margin="n/a"))


@pytest.mark.parametrize(("subjects", "only_these"), [(2, True), (3, False)])
def test_an_interval_over_lesions_is_labelled(subjects, only_these):
    summary = scorecard(lesion_scores(misses_infratentorial(subjects))).split("</section>")[0]
    assert ("these scans only" in summary) is only_these


def test_a_card_of_failures_alone_shows_no_figure():
    page = scorecard(lesion_scores([], failures=[failure()]))
    assert "No scan could be scored" in page
    assert "1 case failed" in page
    assert 'class="tile"' not in page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/jo/x.nii: cut off", "…/x.nii: cut off"),
        ("'/data/Jo O'Neil/my scans/é.nii' and /a/b", "'…/é.nii' and …/b"),
        (
            "run /opt/t --in {bids_dir}/x -v /a/b:/c/d ~/w/z",
            "run …/t --in {bids_dir}/x -v …/b:…/d …/z",
        ),
        ("file:///home/jo/x docker://org/tool:1", "…/x docker://org/tool:1"),
        ("in /home/jo/out/ (see [/var/log/x])", "in …/out/ (see […/x])"),
        (
            "bidsgate /a/b /c/d group --pred out/{base}.nii",
            "bidsgate …/b …/d group --pred out/{base}.nii",
        ),
        ("n/a, 1 / 2, %/year, </b>, ./x/y, ../z/w, sub-01/anat/x", None),
    ],
)
def test_absolute_paths_are_cut(text, expected):
    assert without_paths(text) == (expected or text)


@pytest.mark.parametrize("value", ["s3cret", "two words", "it's /a=b", ""])
def test_values_of_variables_are_cut(value):
    for given in (["--env", f"TOKEN={value}"], [f"--env=TOKEN={value}"]):
        command = shlex.join(["bidsgate", *given, "--env", "HOME", "group"])
        assert command_without_paths(command) == "bidsgate --env TOKEN=… --env HOME group"


def test_no_file_holds_a_path_and_the_same_inputs_give_the_same_bytes(tmp_path):
    secret = "/home/secret/data"
    scores = lesion_scores(misses_infratentorial(), failures=[failure(reason=f"{secret}/a: cut")])
    for out in ("one", "two"):
        publish(
            Layout.app(tmp_path / out),
            "tool",
            {"lesions": scores},
            launches=[launch("sub-01", 1.0, command=f"{secret}/tool {{out}}")],
            notes=[f"see {secret}/notes"],
            command=f"bidsgate {secret}/bids --pred={secret}/p group",
        )
    files = list((tmp_path / "one").rglob("*.*"))
    assert {file.suffix for file in files} == {
        ".html",
        ".json",
        ".xml",
        ".md",
        ".tsv",
        ".svg",
        ".gz",
    }
    for file in files:
        assert b"secret" not in file.read_bytes()
        again = tmp_path / "two" / file.relative_to(tmp_path / "one")
        assert file.read_bytes() == again.read_bytes()
    assert "secret" not in scorecard(scores)


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", '"><img src=x>\x01{{7*7}}'])
def test_names_stay_text(tmp_path, name):
    scores = lesion_scores([[0, 1]], name, [failure(reason=name)], region=name)
    gate = GateSettings(require=(f"by_region.{name}.recovered>=1",))
    card = publish(tmp_path / "c", name, {"lesions": scores}, gate=gate, notes=[name], command=name)
    assert card.segmenter == name
    assert card.verdict.requirements[0].met
    for kind in ("html", "md"):
        assert not re.search("<script>alert|<img src=x", (tmp_path / f"c.{kind}").read_text())
    assert ElementTree.parse(tmp_path / "c.xml").find(".//failure").text == name.replace(
        "\x01", "?"
    )
    cell = rows(tmp_path / "c_lesions.tsv")[0]["region"]
    assert cell == ("'=1+1" if name == "=1+1" else name)


def test_a_thousand_subjects_fit_in_ten_megabytes_and_each_is_a_point(tmp_path):
    found = np.random.default_rng(0).random((1000, 12)) < 0.8
    scores = lesion_scores(found, picture_side=80)  # 2,400 pictures of 9 kB
    launches = [launch(f"sub-{i}", 1 + i / 7) for i in range(2000)]
    publish(tmp_path / "c", "tool", {"lesions": scores}, launches=launches)
    for kind in ("html", "json"):
        assert (tmp_path / f"c.{kind}").stat().st_size < 10_000_000
    page = (tmp_path / "c.html").read_text()
    first_plot = page.partition("Injected lesions found")[2].partition("</svg>")[0]
    assert first_plot.count("</title></circle>") + first_plot.count("h0") == 2 * 1000
    worst = min(scores.results, key=lambda result: result.score.recovered).scan
    assert f"<title>{worst}: " in page
    back = read_findings(tmp_path / "c.json").scores["lesions"]
    assert [r.score.dice for r in back.results] == [r.score.dice for r in scores.results]
    (tmp_path / "c.details.json.gz").write_bytes(b"another card's")
    with pytest.raises(DataError, match="copy both"):
        read_findings(tmp_path / "c.json")


def test_saved_parts_pool_to_the_whole(tmp_path):
    found = np.random.default_rng(1).random((5, 12)) < 0.7
    one = saved(tmp_path / "1.json", found[:2], failures=[failure()])
    two = saved(tmp_path / "2.json", found[2:], first=3)
    api.segcard("tool", bidsgate=one, out=tmp_path / "early")
    card = api.segcard("tool", bidsgate=[two, tmp_path / "early.json"], out=tmp_path / "c.html")
    assert card.evidence["injection"]["recovered"] == found.sum()
    assert card.evidence["injection"] == lesion_scores(found).summary.model_dump(mode="json")
    assert card.failures == [failure()]


def test_other_cases_of_a_scan_add_lesions_but_no_subject(tmp_path):
    files = [saved(tmp_path / f"{seed}.json", [[1, 0]], cases=seed) for seed in "abc"]
    injection = api.segcard("t", bidsgate=files, out=tmp_path / "card").evidence["injection"]
    assert (injection["injected"], injection["subjects"]) == (6, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"first": 2, "twin": False}, "clean twin"),
        ({"first": 2, "margin": 5.0}, "--fp-margin"),
        ({}, "counts once"),
    ],
)
def test_unlike_or_repeated_results_are_not_pooled(tmp_path, options, message):
    files = [saved(tmp_path / "1.json", [[1]]), saved(tmp_path / "2.json", [[1]], **options)]
    with pytest.raises(DataError, match=message):
        api.segcard("tool", bidsgate=files, out=tmp_path / "c")
    assert not list(tmp_path.glob("c*"))


def test_an_input_is_not_replaced(tmp_path):
    with pytest.raises(CannotCreateError, match="an input"):
        api.segcard("tool", bidsgate=saved(tmp_path / "c.json", [[1]]), out=tmp_path / "c")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"details": {"scores": {"other": {}}}}, "not known"),
        ({"details": {}}, "cannot be read"),
        ({"evidence": {}}, "do not add up"),
    ],
)
def test_a_damaged_card_is_refused(tmp_path, change, message):
    card = publish(tmp_path / "c", "tool", {"lesions": lesion_scores([[1]])})
    (tmp_path / "c.json").write_text(json.dumps(card.model_dump(mode="json") | change))
    with pytest.raises(DataError, match=message):
        read_findings(tmp_path / "c.json")


@pytest.mark.parametrize("key", ["recovered_fraction", "injected", "dice_injected_mean"])
def test_a_figure_that_a_stored_card_lacks_is_pooled_from_its_scans(tmp_path, key):
    card = publish(tmp_path / "c", "tool", {"lesions": lesion_scores([[1, 0], [1, 1]])})
    content = card.model_dump(mode="json")
    value = content["evidence"]["injection"].pop(key)
    (tmp_path / "c.json").write_text(json.dumps(content))
    assert getattr(read_findings(tmp_path / "c.json").scores["lesions"].summary, key) == value


def rescan_summary(path, image, new):
    copies = [Copy(condition=f"rescan{i}", lesions=5, volume_mm3=100) for i in (1, 2)]
    change = {"count_change": 0, "volume_change_mm3": 0, "volume_change_pct": 0}
    counts = {"new": new, "new_mm3": 10 * new, "resolved": 0, "resolved_mm3": 0}
    pairs = [CopyPair(first="rescan1", second="rescan2", dice=0.9, **counts, **change)]
    made = {"pipeline": "tool", "bidsgate_version": "1.0.0", "grid": "FLAIR", "seed": 0}
    made |= {"min_mm3": 10, "repositioned": False, "inputs": {"FLAIR": image}, "copies": 2}
    write_record(path, RescanSummary(**made, cases_digest=image, per_copy=copies, per_pair=pairs))
    return path


def test_rescans_and_a_table_of_dice(tmp_path):
    files = [rescan_summary(tmp_path / f"{new}.json", f"image {new}", new) for new in (1, 4)]
    (tmp_path / "dice.csv").write_text("Subject;Dice\nsub-01;0,5\nsub-02;0,7\nsub-03;0,9\n")
    card = api.segcard("tool", rescan=files, reference=tmp_path / "dice.csv", out=tmp_path)
    rescan = card.evidence["rescan"]
    assert (rescan["subjects"], rescan["invented_new_per_pair"]) == (2, 2.5)
    assert card.evidence["reference"]["dice_mean"] == pytest.approx(0.7)
    assert "injection" in card.missing
    assert (tmp_path / "tool_segcard.html").exists()


@pytest.mark.parametrize("inline_bytes", [10**7, 0])
def test_the_json_holds_no_picture_and_needs_none(tmp_path, monkeypatch, inline_bytes):
    monkeypatch.setattr("bidsgate.storage.segcards._INLINE_BYTES", inline_bytes)
    scores = lesion_scores(misses_infratentorial())
    publish(tmp_path / "c", "tool", {"lesions": scores})
    kept = [tmp_path.joinpath("c.json").read_bytes()]
    kept += [gzip.decompress(file.read_bytes()) for file in tmp_path.glob("*.json.gz")]
    assert len(kept) == 1 + (not inline_bytes)
    assert not any(b"data:image" in each for each in kept)
    assert (tmp_path / "c.html").read_text().count("<img") == 12
    assert read_findings(tmp_path / "c.json").scores["lesions"] == scores
    (tmp_path / "c.pictures.gz").unlink()
    assert read_findings(tmp_path / "c.json").scores["lesions"] == without_pictures(scores)[0]


def test_plots_are_replaced_and_a_users_file_is_kept(tmp_path):
    scores = {"lesions": lesion_scores([[1, 0]], region="<&\x01")}
    publish(tmp_path / "c", "tool", scores)
    plots = sorted((tmp_path / "c_plots").iterdir())
    assert all("one scan" in "".join(ElementTree.parse(p).getroot().itertext()) for p in plots[:1])
    assert all(ElementTree.parse(plot) for plot in plots)
    (tmp_path / "c_plots/mine.svg").write_text("<svg/>")
    publish(tmp_path / "c", "tool", {})
    assert [file.name for file in (tmp_path / "c_plots").iterdir()] == ["mine.svg"]


@pytest.mark.parametrize(("kind", "suggested"), [("lesions", True), ("structure", False)])
def test_next_steps_follow_the_kind_of_tool(kind, suggested):
    scores = lesion_scores([[1]]).model_copy(update={"scoring": {"tool_kind": kind}})
    card = build_segcard(Findings("tool", {"lesions": scores}), [], "")
    commands = " ".join(step.command for step in next_steps(card, {"lesions": scores}))
    assert ("limits" in commands, "rescan" in commands) == (suggested, True)
    assert "activation" not in commands
