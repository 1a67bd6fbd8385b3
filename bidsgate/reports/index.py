"""The index of an output folder, which leads to every page and gives each card's verdict."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from bidsgate.reports.pages import INDEX, PageLink, render_page
from bidsgate.storage.files import write_text

# base.html puts it among a page's first lines, so that a large card need not be read.
_VERDICT = re.compile(r'<meta name="verdict" class="([^"]*)" title="([^"]*)" content="([^"]*)">')
_HEAD_LETTERS = 4000


def links_to(pages: Iterable[Path]) -> list[PageLink]:
    """A link to each of a folder's pages, with its verdict if it has one."""
    links = []
    for path in sorted(pages):
        try:
            with path.open(encoding="utf-8", errors="replace") as file:
                stated = _VERDICT.search(file.read(_HEAD_LETTERS))
        except OSError:  # another job has just removed it
            continue
        verdict = map(html.unescape, stated.groups()) if stated else ()
        links.append(PageLink(quote(path.name), path.stem, *verdict))
    return links


def write_index(folder: Path) -> None:
    """Each of the pages leads back to it."""
    pages = sorted(path for path in folder.glob("[!.]*.html") if path.name != INDEX)
    cards = links_to(path for path in pages if not path.name.startswith("sub-"))
    subjects = [(quote(p.name), p.stem) for p in pages if p.name.startswith("sub-")]
    links = [("What was done to each subject's scans", subjects)]
    lead = "" if cards else "The group level adds a card for each tool."
    write_text(
        folder / INDEX, render_page("All pages", lead, "index", (), (), cards=cards, links=links)
    )
