"""A card for other readers: CI systems and spreadsheets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any
from xml.etree import ElementTree

from bidsgate.engine.registry import experiment
from bidsgate.reports.card import requirements_table
from bidsgate.reports.numbers import span
from bidsgate.reports.summary import THESE_SCANS_ONLY, AllScores, next_steps, scored, topics
from bidsgate.reports.svg import xml_safe
from bidsgate.results.card import Segcard
from bidsgate.results.redact import without_paths

_NAMING = ("experiment", "subject", "session", "scan")
_SHOWN_FAILURES = 20

# A test of a JUnit file: its group, its name, what was found, and whether that is a pass.
Test = tuple[str, str, str, bool]


def junit(suite: str, tests: Sequence[Test]) -> str:
    counts = {"tests": str(len(tests)), "failures": str(sum(not test[3] for test in tests))}
    root = ElementTree.Element("testsuites", counts)
    element = ElementTree.SubElement(root, "testsuite", counts, name=suite, errors="0", skipped="0")
    for group, name, finding, passed in tests:
        case = ElementTree.SubElement(element, "testcase", classname=group, name=name)
        if passed:
            ElementTree.SubElement(case, "system-out").text = finding
        else:
            ElementTree.SubElement(case, "failure", message=finding).text = finding
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml_safe(text)}\n'


def card_junit(card: Segcard) -> str:
    """A test for each requirement and each failed case, or one that says that none failed."""
    tests: list[Test] = [
        ("bidsgate.requirements", each.requirement, each.finding, each.met)
        for each in card.verdict.requirements
    ]
    tests += [
        (f"bidsgate.cases.{each.experiment}", each.scan, each.reason, False)
        for each in card.failures
    ] or [("bidsgate.cases", "no case failed", "", True)]
    if card.verdict.exit_code and all(test[3] for test in tests):
        tests.append(("bidsgate.cases", "a scan was scored", card.verdict.summary, False))
    return junit(f"bidsgate: {card.segmenter}", tests)


def plain(text: str) -> str:
    r"""Text that Markdown shows as it is.

    >>> print(plain("<b>a|b_c</b>"))
    &lt;b&gt;a\|b\_c&lt;/b&gt;
    """
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"([\\`*_\[\]|#~$@])", r"\\\1", text)


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    """The lines of a table and a blank one; none if it has no row."""
    lines = [f"| {' | '.join(map(plain, row))} |" for row in (columns, *rows)]
    return [lines[0], "|---" * len(columns) + "|", *lines[1:], ""] if lines[1:] else []


def markdown_list(title: str, items: Sequence[str]) -> list[str]:
    return [f"**{title}**", "", *(f"- {plain(item)}" for item in items), ""] if items else []


def card_markdown(card: Segcard, scores: AllScores) -> str:
    """The first page, for a job's summary or a comment on a pull request."""
    verdict, every = card.verdict, topics(card, scores)
    figures = [
        [
            topic.title,
            h.label,
            h.text,
            span(h.interval, h.percent),
            h.of,
        ]
        for topic in every
        for h in topic.headlines
    ]
    judged = requirements_table(verdict.requirements)
    failures = [f"{f.scan} ({f.experiment}): {f.reason}" for f in card.failures[:_SHOWN_FAILURES]]
    more = len(card.failures) - len(failures)
    if more:
        failures.append(f"and {more:,} more")
    lines = [
        f"## {plain(card.segmenter)}: {verdict.status}",
        "",
        verdict.summary,
        "",
        *markdown_table(judged.columns, judged.rows),
        *markdown_list("Failed cases", failures),
        *markdown_list("Weakest points", verdict.weakest_points),
        *markdown_table(["Evidence", "Figure", "Value", "95 % interval", "Of"], figures),
        *([THESE_SCANS_ONLY, ""] if any("†" in row[3] for row in figures) else []),
        *markdown_list(
            "Notes", [*(f"{t.title}: {t.caveat}" for t in every if t.caveat), *card.notes]
        ),
        *markdown_list(
            "Not measured", [f"{step.title}: {step.command}" for step in next_steps(card, scores)]
        ),
        f"bidsgate {card.bidsgate_version} tests software, not disease.",
    ]
    return "\n".join(lines) + "\n"


def tables(scores: AllScores) -> dict[str, tuple[list[str], list[dict[str, Any]]]]:
    """The columns and rows of `scans`, `cases` and `lesions`. A failure is a row of `cases`."""
    cases: list[dict[str, Any]] = []
    lesions: list[dict[str, Any]] = []
    for name, each in scores.items():
        own = experiment(name).section
        for result in each.results:
            which = {"experiment": name} | {key: getattr(result, key) for key in _NAMING[1:]}
            cases += [{**row, **which} for row in own.case_rows(result.score)]
            lesions += [{**row, **which} for row in own.lesion_rows(result.score)]
        cases += [
            {
                "experiment": name,
                "subject": f.subject,
                "scan": f.scan,
                "failure": without_paths(f.reason),
            }
            for f in each.failures
        ]
    scans = _scan_rows(scores)
    return {
        "scans": (list(dict.fromkeys(chain(_NAMING[1:], *scans))), scans),
        "cases": (list(dict.fromkeys(chain(_NAMING, *cases, ["failure"]))), cases),
        "lesions": (list(dict.fromkeys(chain(_NAMING, *lesions))), lesions),
    }


def _scan_rows(scores: AllScores) -> list[dict[str, Any]]:
    """Each scan's value of each figure, under the name that `--require` takes.

    Of the figures of groups, which may be hundreds, only those that `compare` judges.
    """
    rows: dict[str, dict[str, Any]] = {}
    for name, each in scored(scores).items():
        for result in each.results:
            rows.setdefault(result.scan, {key: getattr(result, key) for key in _NAMING[1:]})
        for figure in experiment(name).section.figures_of(each.results):
            if figure.group and not figure.is_judged:
                continue
            for scan, value in figure.observe(each.results).by_scan().items():
                rows[scan][f"{experiment(name).key}.{figure.name}"] = value
    return [rows[scan] for scan in sorted(rows)]
