"""The segcard as a page: a one-page summary, each experiment's section, and the provenance."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import bidsgate
from bidsgate.engine.registry import evidence_key, experiment, experiments
from bidsgate.reports import cost
from bidsgate.reports.blocks import Block, Table, Text
from bidsgate.reports.numbers import NBSP, counted, figure, span
from bidsgate.reports.pages import HASH_DIGITS, hashes_text, settings_text
from bidsgate.reports.render import Sheet, Shown, render
from bidsgate.reports.section import Headline
from bidsgate.results.base import Failure, Scores
from bidsgate.results.card import COST, Cost, Run, Segcard, Verdict
from bidsgate.results.redact import shareable

AllScores = Mapping[str, Scores[Any, Any]]

THESE_SCANS_ONLY = "† This 95 % interval is over lesions, and holds for these scans only."

_HEADLINES = 4
_REQUIREMENTS = 4
_WEAKNESSES = 4
_LEAST_SEVERITY = 0.02
_REASON_LETTERS = 600
_STAGES = {"prepare": "refused", "run": "the tool failed", "score": "not scored"}


@dataclass(frozen=True)
class Topic:
    """A line of the summary. Without headlines it is missing, and `remedy` says what to do."""

    key: str
    title: str
    scope: str = ""
    headlines: list[Headline] = field(default_factory=list)
    remedy: str = ""


@dataclass(frozen=True)
class Part:
    key: str
    title: str
    lead: str
    shown: Sequence[Shown]


def topics(card: Segcard, scores: AllScores) -> list[Topic]:
    """Everything that the card has or lacks, always in the same order."""
    found = []
    for name in experiments():
        if (key := evidence_key(name)) not in (*card.evidence, *card.missing):
            continue
        own = experiment(name).section
        if key in card.evidence and (total := scores[name].summary):
            scope = f"{counted(total.scans, 'scan')}, {counted(total.subjects, 'subject')}"
            headlines = list(own.headlines(scores[name]))[:_HEADLINES]
            found.append(Topic(key, own.title, scope, headlines))
        elif key in card.missing:
            scope = "no scan could be scored" if name in scores else ""
            found.append(Topic(key, own.title, scope, remedy=own.command))
    if COST in card.evidence:
        spent = Cost.model_validate(card.evidence[COST])
        scope = counted(spent.launches, "launch", "launches")
        found.append(Topic(COST, cost.TITLE, scope, list(cost.headlines(spent))))
    elif COST in card.missing:
        found.append(Topic(COST, cost.TITLE, remedy=cost.COMMAND))
    return found


def described(card: Segcard, scores: AllScores) -> Segcard:
    """The card with its first page's figures and weakest points in its verdict."""
    lines = []
    for topic in topics(card, scores):
        lines += [f"{topic.title} ({topic.scope})"] * bool(topic.headlines)
        for each in topic.headlines:
            value = figure(each.value, each.unit, each.percent)
            interval = f" ({span(each.interval, each.percent)})" * bool(each.interval)
            lines.append(f"  {each.label}: {value}{interval}; {each.of}".replace(NBSP, " "))
    if any("†" in line for line in lines):
        lines.append(THESE_SCANS_ONLY)
    words = {"headlines": lines, "weakest_points": _weakest_points(scores)}
    return card.model_copy(update={"verdict": card.verdict.model_copy(update=words)})


def _weakest_points(scores: AllScores) -> list[str]:
    """The most severe, with each experiment's worst ahead of another's like it."""
    ranked = []
    for name, each in _scored(scores).items():
        own = sorted(
            experiment(name).section.weaknesses(each), key=lambda weakness: -weakness.severity
        )
        ranked += [
            (weakness.severity * 0.7**rank, weakness.text)
            for rank, weakness in enumerate(own)
            if weakness.severity >= _LEAST_SEVERITY
        ]
    return [text for _, text in sorted(ranked, key=lambda item: -item[0])[:_WEAKNESSES]]


def segcard_page(
    card: Segcard,
    scores: AllScores,
    runs: Sequence[Run] = (),
    *,
    subject_pages: bool = False,
    kind: str = "segcard",
) -> str:
    """The card's HTML. With `subject_pages`, a scan's row leads to `<subject>.html` beside it."""
    results = [result for each in scores.values() for result in each.results]
    linked = [r for r in results if subject_pages and r.subject.removeprefix("sub-").isalnum()]
    sheet = Sheet({result.scan: f"{result.subject}.html" for result in linked})
    parts = []

    def add(key: str, title: str, lead: str, blocks: Any, parts_left: int = 1) -> None:
        parts.append(Part(key, title, lead, sheet.lay_out(key, blocks, parts_left)))

    judged = card.verdict.requirements
    if len(judged) > _REQUIREMENTS:
        rows = [[j.requirement, "met" if j.met else "MISSED", j.finding] for j in judged]
        add("requirements", "Requirements", "", [Table("", ["Bound", "Result", "Finding"], rows)])
    if card.failures:
        add("failures", "Failures", "", _failures(card.failures))
    scored = _scored(scores)
    for index, (name, each) in enumerate(scored.items()):
        own = experiment(name).section
        add(evidence_key(name), own.title, own.question, own.body(each), len(scored) - index)
    if runs:
        spent = Cost.model_validate(card.evidence[COST])
        add(COST, cost.TITLE, cost.QUESTION, cost.body(spent, runs))
    add("provenance", "Provenance", "", _provenance(card, scores))
    return render(
        "card.html",
        title=card.segmenter,
        kind=kind,
        version=card.bidsgate_version,
        card=card,
        topics=topics(card, scores),
        weaknesses=card.verdict.weakest_points,
        requirements=sorted(judged, key=lambda each: each.met)[:_REQUIREMENTS],
        parts=parts,
        methods=_methods(card, scored),
    )


def scorecard(scores: Scores[Any, Any]) -> str:
    """A card of one experiment alone, with no gate."""
    scores = shareable(scores)
    key = evidence_key(scores.experiment)
    card = Segcard(
        segmenter=scores.pipeline,
        bidsgate_version=bidsgate.__version__,
        verdict=Verdict.of([], scores.failures),
        evidence={key: {}} if scores.summary else {},
        missing=[] if scores.summary else [key],
        failures=scores.failures,
    )
    alone = {scores.experiment: scores}
    return segcard_page(described(card, alone), alone, kind="scorecard")


def _scored(scores: AllScores) -> AllScores:
    return {name: scores[name] for name in experiments() if name in scores and scores[name].summary}


def _failures(failures: Sequence[Failure]) -> Iterator[Block]:
    yield Text(
        f"{counted(len(failures), 'failure')}. A scan that could not be scored is in no figure, "
        "unless its section says that it counts at the worst, so the figures may flatter the tool.",
        warning=True,
    )
    letters = max(min(_REASON_LETTERS, 400_000 // len(failures)), 100)
    rows = [
        [
            f.scan,
            f.experiment,
            _STAGES[f.stage],
            f.reason[:letters] + "…" * (len(f.reason) > letters),
        ]
        for f in failures
    ]
    yield Table("", ["Scan", "Experiment", "What happened", "Why"], rows)


def _provenance(card: Segcard, scores: AllScores) -> Iterator[Block]:
    versions = sorted({card.bidsgate_version, *(each.bidsgate_version for each in scores.values())})
    rows = [["bidsgate", ", ".join(versions)], ["Command", card.command]]
    for tool in card.tools:
        rows += [
            ["Tool", f"{tool.command} ({tool.preset or tool.runner})"],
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


def _methods(card: Segcard, scores: AllScores) -> str:
    sentences = [f"{card.segmenter} was tested with bidsgate {card.bidsgate_version}."]
    sentences += [experiment(name).section.methods(each) for name, each in scores.items()]
    sizes = {each.summary.subjects >= 3 for each in scores.values() if each.summary}
    if True in sizes:
        sentences.append(
            "95 % confidence intervals treat the subject as the unit: they are Student's, with a "
            "leave-one-subject-out variance, widened for proportions and counts to an exact "
            "binomial or Poisson interval where that is wider."
        )
    if False in sizes:
        sentences.append(
            "Intervals from fewer than three subjects are over lesions, and hold for these scans "
            "only."
        )
    if card.failures:
        sentences.append(f"There were failures ({len(card.failures):,}), listed on the card.")
    return " ".join([*sentences, "These tests measure software, and say nothing about disease."])
