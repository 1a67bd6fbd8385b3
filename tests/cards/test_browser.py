import re
import shutil

import pytest

from bidsgate import api, reports
from bidsgate.api.cards import publish
from bidsgate.reports.card import Topic
from bidsgate.reports.section import Headline
from bidsgate.results.base import Interval
from bidsgate.results.cases import CaseManifest, Gallery
from bidsgate.settings.gate import GateSettings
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
    made = {"bidsgate_version": "1", "generator_version": 1, "settings": {"n": NAME}, "seed": 0}
    record = CaseManifest(
        subject="sub-01", base="sub-01", experiment="lesions", status="ready", **made
    )
    refused = record.model_copy(update={"status": "refused", "reason": NAME})
    gallery = Gallery(pictures=[scores.results[0].score.per_lesion[0].picture])
    page = reports.subject_page("sub-01", [(record, gallery), (refused, None)])
    (folder / "subject.html").write_text(page)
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


@pytest.mark.parametrize("name", ["card", "comparison", "subject"])
def test_a_page_is_offline_quiet_and_fits_a_phone(folder, tab, name):
    requests, messages = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: messages.append(message.text))
    tab.on("pageerror", messages.append)
    address = (folder / f"{name}.html").as_uri()
    tab.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert messages == []
    assert tab.locator("script").count() == 0
    assert NAME in tab.inner_text("main")
    assert tab.evaluate("document.images.length && [...document.images].every(i => i.naturalWidth)")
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
    monkeypatch.setattr("bidsgate.reports.card.topics", lambda *_: [full] * 8)
    crowded(tmp_path / "card")
    tab.goto((tmp_path / "card.html").as_uri())
    tab.evaluate("document.querySelectorAll('main > :not(#summary)').forEach(e => e.remove())")
    assert len(re.findall(rb"/Type /Page\b", tab.pdf(format=paper))) == 1
