"""The segcard as a page: a one-page summary, each experiment's section, and the provenance."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import bidsgate
from bidsgate.engine.registry import evidence_key, experiment
from bidsgate.engine.untouched_evidence import by_scan
from bidsgate.reports import cost, failures, groups, summary, untouched
from bidsgate.reports.blocks import Block, Table, Text
from bidsgate.reports.glossary import glossary
from bidsgate.reports.numbers import listed
from bidsgate.reports.output_pictures import output_pictures
from bidsgate.reports.pages import (
    HASH_DIGITS,
    INDEX,
    Part,
    hashes_text,
    scan_address,
    settings_text,
    subject_address,
)
from bidsgate.reports.render import Sheet, render
from bidsgate.reports.section import Weakness
from bidsgate.reports.summary import AllScores
from bidsgate.results.base import Scores
from bidsgate.results.card import COST, Cost, Judgement, Run, Segcard, UntouchedEvidence, Verdict
from bidsgate.results.redact import shareable
from bidsgate.results.untouched import UNTOUCHED

_REQUIREMENTS_IN_SUMMARY = 4  # with more, all of them get a section of their own


@dataclass(frozen=True)
class Beside:
    """The names of what lies beside a card, for its links."""

    plots: str
    files: Mapping[str, str]
    """Each with what it holds."""
    subject_pages: bool


def segcard_page(
    card: Segcard,
    scores: AllScores,
    runs: Sequence[Run] = (),
    beside: Beside | None = None,
    kind: str = "segcard",
) -> tuple[str, dict[str, str]]:
    """The card's HTML, and by name the files that it expects in the folder `beside.plots`."""
    if beside is None:
        beside = Beside(plots="", files={}, subject_pages=False)
    sheet = Sheet(folder=beside.plots)
    judged = sorted(card.verdict.requirements, key=lambda each: each.met)
    parts = _lay_out_parts(sheet, card, scores, runs, judged, linked=beside.subject_pages)
    scored = summary.scored(scores)
    topics = summary.topics(card, scores)
    tiles = {f"{topic.key}.{each.name}" for topic in topics for each in topic.headlines}
    html = render(
        "card.html",
        title=card.segmenter,
        kind=kind,
        version=card.bidsgate_version,
        card=card,
        topics={topic.key: topic for topic in topics},
        leading=summary.leading(topics),
        weakest=[
            (each.text, _evidence_of(each, key, parts))
            for key, each in summary.weakest(scores, card.groups)
        ],
        unscored=summary.unscored(scores),
        steps=summary.next_steps(card, scores),
        requirements=[
            (each, summary.explained(each), _anchor(each, tiles, parts))
            for each in judged[:_REQUIREMENTS_IN_SUMMARY]
        ],
        missed={each.figure: each for each in judged if not each.met},
        names={evidence_key(name): name for name in scored},
        parts=parts,
        methods=_methods(card, scored),
        glossary=glossary(scored),
        files=[(quote(name), name, what) for name, what in beside.files.items()],
        index=INDEX if beside.subject_pages else "",
    )
    return html, sheet.files


def _lay_out_parts(
    sheet: Sheet,
    card: Segcard,
    scores: AllScores,
    runs: Sequence[Run],
    judged: Sequence[Judgement],
    linked: bool,
) -> list[Part]:
    """The sections below the summary. If `linked`, a scan's name leads to its subject's page."""
    parts = []

    def add(key: str, title: str, lead: str, blocks: Iterable[Block], parts_left: int = 1) -> None:
        parts.append(Part(key, title, lead, sheet.lay_out(key, blocks, parts_left, title)))

    if len(judged) > _REQUIREMENTS_IN_SUMMARY:
        add("requirements", "Requirements", "", [requirements_table(judged)])
    if card.failures:
        if linked:
            sheet.pages = {each.scan: subject_address(each) for each in card.failures}
        add("failures", "Failed cases", "", failures.on_a_card(card.failures, linked))
    scored = summary.scored(scores)
    for index, (name, each) in enumerate(scored.items()):
        own = experiment(name).section
        if linked:
            sheet.pages = {result.scan: scan_address(result, name) for result in each.results}
        add(evidence_key(name), own.title, own.question, own.blocks_of(each), len(scored) - index)
    sheet.pages = {}
    if scored:
        for column in card.groups:
            anchor = groups.anchor(column, card.groups)
            add(anchor, groups.title(column), groups.QUESTION, groups.body(card, scored, column))
    if UNTOUCHED in card.evidence:
        marked = UntouchedEvidence.model_validate(card.evidence[UNTOUCHED])
        blocks = [*output_pictures(scored), *untouched.body(marked, by_scan(scored))]
        add(UNTOUCHED, untouched.TITLE, untouched.QUESTION, blocks)
    if runs:
        spent = Cost.model_validate(card.evidence[COST])
        add(COST, cost.TITLE, cost.QUESTION, cost.body(spent, runs))
    add("provenance", "Provenance", "", _provenance(card, scores))
    return parts


def requirements_table(judged: Sequence[Judgement]) -> Table:
    rows = []
    for each in judged:
        result = "met" if each.met else "MISSED"
        rows.append([result, f"{each.label}: {summary.explained(each)}", each.requirement])
    return Table("", ["Result", "Finding", "Requirement"], rows)


def _anchor(judged: Judgement, tiles: set[str], parts: Sequence[Part]) -> str:
    """The figure's tile, or else its section, if the card has one."""
    key = judged.figure.partition(".")[0]
    if judged.figure in tiles:
        return judged.figure.replace(".", "-")
    if any(part.key == key for part in parts):
        return key
    return ""


def _evidence_of(weakness: Weakness, key: str, parts: Sequence[Part]) -> str:
    """The block that shows a weakness, or else its section."""
    for part in parts:
        if part.key != key or not weakness.shown_in:
            continue
        for shown in part.shown:
            if shown.anchor and shown.block.title.startswith(weakness.shown_in):
                return shown.anchor
    return key


def scorecard(scores: Scores[Any, Any]) -> str:
    """A card of one experiment alone, with no gate."""
    scores = shareable(scores)
    key = evidence_key(scores.experiment)
    card = Segcard(
        segmenter=scores.pipeline,
        bidsgate_version=bidsgate.__version__,
        verdict=Verdict.of([], scores.failures, bool(scores.summary)),
        evidence={key: {}} if scores.summary else {},
        missing=[] if scores.summary else [key],
        failures=scores.failures,
    )
    alone = {scores.experiment: scores}
    return segcard_page(summary.described(card, alone), alone, kind="scorecard")[0]


def _provenance(card: Segcard, scores: AllScores) -> Iterator[Block]:
    versions = sorted({card.bidsgate_version, *(each.bidsgate_version for each in scores.values())})
    rows = [["bidsgate", ", ".join(versions)], ["Command", card.command]]
    for tool in card.tools:
        rows += [
            ["Tool", f"{tool.command} ({tool.preset or tool.runner})"],
            ["Its version", tool.version or ""],
            ["Image", " ".join(filter(None, [tool.image, tool.image_digest]))],
            ["Its files (SHA-256)", hashes_text(tool.files)],
        ]
    for name, each in scores.items():
        rows.append([f"Cases of {name}", settings_text(each.settings)])
        rows.append([f"Scoring of {name}", settings_text(each.scoring)])
    yield from (Text(note, warning=True) for note in card.notes)
    yield Table("", ["", ""], [row for row in rows if row[1]])
    inputs: dict[tuple[str, int], dict[str, str]] = {}
    for each in scores.values():
        for result in each.results:
            if result.inputs:
                inputs.setdefault((result.scan, result.seed), {}).update(result.inputs)
    yield Table(
        "Seeds and inputs",
        ["Scan", "Seed", f"SHA-256, first {HASH_DIGITS} digits"],
        [[scan, str(seed), hashes_text(hashes)] for (scan, seed), hashes in sorted(inputs.items())],
    )


def _reading_of_outputs(scores: AllScores) -> list[str]:
    """A sentence for each threshold and smallest lesion that was applied."""
    sentences = []
    for each in scores.values():
        threshold, min_mm3 = each.scoring.get("threshold"), each.scoring.get("min_mm3")
        if threshold is not None:
            sentences.append(f"Its output was binarised at a threshold of {threshold:g}.")
        if each.scoring.get("small_marks_removed"):
            sentences.append(f"Marks of less than {min_mm3:g} mm³ (6-connected) were removed.")
    return list(dict.fromkeys(sentences))


def _methods(card: Segcard, scores: AllScores) -> list[str]:
    """In paragraphs: what was tested, each experiment's methods, and what limits the figures."""
    own = [experiment(name).section.methods(each) for name, each in scores.items()]
    opening = [f"{card.segmenter} was tested with bidsgate {card.bidsgate_version}."]
    seeds = {str(each.settings["seed"]) for each in scores.values() if "seed" in each.settings}
    if seeds and not all("seed" in paragraph for paragraph in own):
        opening.append(f"The random seed was {listed(sorted(seeds))}.")
    opening += _reading_of_outputs(scores)
    return [" ".join(opening), *own, " ".join(_caveats(card, scores))]


def _caveats(card: Segcard, scores: AllScores) -> list[str]:
    """Sentences on the intervals, the failures and the scope of the tests."""
    over: set[str] = set()
    for each in scores.values():
        if each.summary:
            over.update(interval.over for interval in each.summary.intervals.values())
    sentences = []
    if "subjects" in over:
        sentences.append(
            "Confidence intervals (95 %) take the subject as the unit. They are Student's, with a "
            "leave-one-subject-out variance (Efron and Stein, 1981), widened for proportions and "
            "counts to an exact binomial (Clopper and Pearson, 1934) or Poisson (Garwood, 1936) "
            "interval where that is wider."
        )
    others = sorted(over - {"subjects"})
    if others:
        sentences.append(
            f"Intervals marked † are over {listed(others)}, and hold for these scans only."
        )
    if card.failures:
        sentences.append(f"There were failures ({len(card.failures):,}), listed on the card.")
    sentences.append("These tests measure software, and say nothing about disease.")
    return sentences
