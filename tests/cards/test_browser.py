import base64
import io
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from bidsgate import api
from bidsgate.api.cards import publish
from bidsgate.reports import pages
from bidsgate.reports.blocks import Pictures
from bidsgate.reports.section import Headline
from bidsgate.reports.summary import Topic
from bidsgate.results.base import Interval, Picture
from bidsgate.results.cases import CaseManifest, Gallery
from bidsgate.settings.gate import GateSettings
from bidsgate.storage.layout import Layout
from tests.cards.made_up import failure, launch, lesion_scores, misses_infratentorial

pytestmark = pytest.mark.browser

NAME = "<script>document.title='ran'</script>"
LONG = "a_very_long_name_" * 12


def crowded(stem):
    """A card with too many of everything, and all of it long."""
    failures = [failure(LONG, f"{NAME} {LONG} " * 3)] * 3
    scores = lesion_scores(misses_infratentorial(), NAME, failures, region=NAME + LONG, false=9)
    gate = GateSettings(require=(f"by_region.{LONG}.recovered>=1",) * 7)
    launches = [launch("sub-01xlesions", 3.0, command=LONG)]
    publish(stem, NAME, {"lesions": scores}, launches=launches, gate=gate, notes=[LONG])
    return scores


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    scores = crowded(folder / "card")
    publish(folder / "old", LONG, {"lesions": lesion_scores([[1] * 12] * 4)})
    api.compare(folder / "old.json", folder / "card.json", out=folder / "comparison")
    api.rank(folder / "old.json", folder / "card.json", out=folder / "ranking")
    made = {"bidsgate_version": "1", "generator_version": 1, "settings": {"n": NAME}, "seed": 0}
    record = CaseManifest(
        subject="sub-01", base="sub-01", experiment="lesions", status="ready", **made
    )
    refused = record.model_copy(update={"status": "refused", "reason": NAME})
    gallery = Gallery(pictures=[scores.results[0].score.per_lesion[0].picture])
    page = pages.subject_page("sub-01", [(record, gallery), (refused, None)])
    (folder / "sub-01.html").write_text(page)
    few, many = misses_infratentorial(1), np.random.default_rng(0).random((1000, 12)) < 0.8
    for name, found, bounds, failures in (
        ("passed", few, ["recovered>=9"], []),
        ("failed", few, ["dice_injected_mean>=0.99", "by_size.0-100mm3.recovered>=9"], []),
        ("incomplete", few, [], [failure("sub-01")]),
    ):
        scores = {"lesions": lesion_scores(found, name, failures)}
        publish(Layout.app(folder), name, scores, gate=GateSettings(require=tuple(bounds)))
    publish(folder / "thousand", "measured", {"lesions": lesion_scores(many)})
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def tab(browser):
    with browser.new_page() as tab:
        yield tab


@pytest.mark.parametrize("name", ["card", "comparison", "ranking", "sub-01"])
def test_a_page_is_offline_quiet_and_fits_a_phone(folder, tab, name):
    requests, messages = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: messages.append(message.text))
    tab.on("pageerror", messages.append)
    address = (folder / f"{name}.html").as_uri()
    tab.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert messages == []
    assert tab.locator("script").count() == 1  # the page's own
    assert tab.title() != "ran"
    assert NAME in tab.inner_text("main")
    assert tab.evaluate("[...document.images].every(i => i.naturalWidth)")
    assert tab.evaluate("document.images.length") or name == "ranking"
    dead = "[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.getAttribute('href'))"
    assert tab.evaluate(f"{dead}.filter(id => !document.querySelector(id))") == []
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_point_leads_to_its_scan(folder, tab):
    tab.goto((folder / "card.html").as_uri())
    point = tab.locator("#injection svg a").first
    scan = point.locator("title").text_content().partition(":")[0]
    point.dispatch_event("click")
    assert tab.locator("tr:target td").first.inner_text() == scan


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_fullest_summary_prints_on_one_page(tmp_path, tab, monkeypatch, paper):
    interval = Interval(low=1234.5, high=12345.6, over="lesions")
    tile = Headline("Induced false positives", 2345.6, "at least 86.8 mm³, " * 5, interval, "mm³")
    full = Topic("injection", "Time and memory", "1,000 scans, 1,000 subjects", [tile] * 4)
    monkeypatch.setattr("bidsgate.reports.summary.topics", lambda *_: [full] * 8)
    crowded(tmp_path / "card")
    tab.goto((tmp_path / "card.html").as_uri())
    tab.evaluate("document.querySelectorAll('main > :not(#summary)').forEach(e => e.remove())")
    assert len(re.findall(rb"/Type /Page\b", tab.pdf(format=paper))) == 1


@pytest.mark.parametrize(
    "name", ["passed_segcard", "failed_segcard", "incomplete_segcard", "thousand"]
)
def test_the_verdict_and_weakest_points_are_on_the_first_screen(folder, tab, name):
    tab.goto((folder / f"{name}.html").as_uri())
    assert tab.inner_text("h1").capitalize() in tab.inner_text(".verdict b")
    for width, height in ((1280, 600), (375, 667)):
        tab.set_viewport_size({"width": width, "height": height})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.locator("#weakest").bounding_box()["y"] < height - 60
    tab.evaluate("scrollTo(0, 1e6)")
    back = tab.get_by_text("↑ Top")
    assert 0 <= back.bounding_box()["y"] < 40
    back.click()
    assert tab.evaluate("scrollY") < 20


@pytest.mark.parametrize("name", ["failed_segcard", "comparison", "sub-01", "bidsgate_index"])
def test_links_to_other_files_lead_somewhere(folder, tab, name):
    tab.goto((folder / f"{name}.html").as_uri())
    links = tab.evaluate("[...document.querySelectorAll('a')].map(a => a.getAttribute('href'))")
    files = [unquote(link) for link in links if not link.startswith(("#", "data:"))]
    assert files
    for file, _, anchor in (link.partition("#") for link in files):
        assert not anchor or f'id="{anchor}"' in (folder / file).read_text()
        assert (folder / file).is_file()


def test_a_missed_bound_is_named_and_leads_to_its_marked_figure(folder, tab):
    tab.goto((folder / "failed_segcard.html").as_uri())
    missed = tab.locator(".reasons .missed").first
    assert re.search(r"Dice.*Injected lesions.*must be at least 0.99", missed.inner_text())
    missed.locator("a").click()
    assert re.search("Dice.*Missed", tab.inner_text(".tile:target"), re.DOTALL)


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize("way", ["button", "Esc", "Back"])
def test_an_enlarged_picture_has_its_legend_and_closes_where_the_page_was(folder, tab, way, width):
    tab.set_viewport_size({"width": width, "height": 700})
    tab.goto((folder / "bidsgate_index.html").as_uri())
    tab.get_by_role("link", name="failed_segcard").click()
    picture, dialog = tab.locator(".pictures img").first, tab.locator("#enlarged")
    picture.scroll_into_view_if_needed()
    before = picture.bounding_box()
    picture.click()
    assert dialog.locator("img").bounding_box()["width"] > 1.5 * before["width"]
    assert "the tool's prediction" in dialog.inner_text()
    if way == "button":
        tab.get_by_role("button", name="Close").click()
    elif way == "Esc":
        tab.keyboard.press("Escape")
    else:
        tab.evaluate("history.back()")
    dialog.wait_for(state="hidden")
    while tab.evaluate("history.state"):
        tab.wait_for_timeout(10)
    assert picture.bounding_box() == before
    tab.go_back()
    assert tab.url.endswith("bidsgate_index.html")


def test_a_weakest_point_leads_to_its_evidence_and_a_picture_to_its_subject(folder, tab):
    tab.goto((folder / "failed_segcard.html").as_uri())
    tab.locator("#weakest a", has_text="infratentorial").click()
    assert tab.inner_text(":target h4") == "Recovered, by location"
    tab.locator(".pictures img").first.click()
    tab.locator("#enlarged a").click()
    tab.wait_for_url("**/sub-01.html#sub-01-lesions")


def test_the_index_gives_each_cards_verdict(folder, tab):
    tab.goto((folder / "bidsgate_index.html").as_uri())
    lines = tab.locator(".judged").all_inner_texts()
    assert "passed_segcard Passed The requirement was met." in lines
    assert "failed_segcard Failed 2 of 2 requirements were missed." in lines
    assert any(line.startswith("comparison Regression") for line in lines)


def test_a_plots_file_is_drawn_on_white_with_its_legend(folder, tab):
    tab.goto(Path(folder, "failed_plots/injection-recovered-by-size.svg").as_uri())
    assert {"one scan", "Injected lesions: Recovered, by size"} <= set(
        tab.locator("text").all_text_contents()
    )
    pixels = np.asarray(Image.open(io.BytesIO(tab.locator("svg").screenshot())).convert("RGB"), int)
    assert pixels.mean() > 200
    assert (pixels[..., 2] - pixels[..., 0] > 60).any()


def test_an_animation_prints_as_its_frames(tab):
    frames, stream = [Image.new("L", (30, 20), grey) for grey in (0, 255)], io.BytesIO()
    frames[0].save(stream, "WEBP", save_all=True, append_images=frames[1:])
    moving = Picture(
        source=f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"
    )
    tab.set_content(pages.page("", [Pictures("", [moving])]))
    for media, width in (("screen", 30), ("print", 60)):
        tab.emulate_media(media=media)
        assert tab.locator("img:visible").evaluate("image => image.naturalWidth") == width


def test_a_phone_is_told_of_a_table_that_is_cut(folder, tab):
    seen, hints = (
        "e => [e.scrollWidth > e.clientWidth, e.previousElementSibling.offsetHeight > 0]",
        [],
    )
    for page in ("comparison", "failed_segcard"):
        tab.set_viewport_size({"width": 360, "height": 700})
        tab.goto((folder / f"{page}.html").as_uri())
        tab.screenshot()  # waits for a frame, in which the hints get their size
        hints += tab.locator(".scroll:visible").evaluate_all(f"all => all.map({seen})")
    assert {tuple(each) for each in hints} == {(True, True), (False, False)}
