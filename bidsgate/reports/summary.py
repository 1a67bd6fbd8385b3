"""A card's first page: its few figures, its bounds and weakest points in words, and next steps."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.suspects import find_suspects
from bidsgate.engine.untouched_evidence import by_scan
from bidsgate.reports import cost, suspects, untouched
from bidsgate.reports.groups import anchor, weak_groups
from bidsgate.reports.numbers import NBSP, counted, span
from bidsgate.reports.section import Headline, Weakness
from bidsgate.results.base import Scores
from bidsgate.results.card import COST, Cost, Judgement, Segcard
from bidsgate.results.groups import Groups, without_group
from bidsgate.results.untouched import UNTOUCHED

AllScores = Mapping[str, Scores[Any, Any]]

THESE_SCANS_ONLY = "† This 95 % interval is not over subjects, and holds for these scans only."

_HEADLINES = 4
_FEW_TOPICS = 3  # with more, only the first two have two figures on the first page
_WEAKNESSES = 4
_LEAST_SEVERITY = 0.02
_WORDS = {"mm3": "mm³", "pct": "%", "dice": "Dice", "f1": "F1", "hd95": "HD95", "mb": "MB"}
_WORDS |= {"fp": "false-positive", "abs": "absolute", "sd": "SD", "n": "number"}


@dataclass(frozen=True)
class Topic:
    """One kind of evidence that the card has."""

    key: str
    title: str
    scope: str
    headlines: Sequence[Headline]
    caveat: str = ""


@dataclass(frozen=True)
class Step:
    """A test that is still to be made."""

    title: str
    question: str
    command: str


def scored(scores: AllScores) -> AllScores:
    return {name: scores[name] for name in experiments() if name in scores and scores[name].summary}


def unscored(scores: AllScores) -> list[str]:
    """The titles of the experiments in which no scan could be scored."""
    lacking = [name for name, each in scores.items() if not (each.summary or each.covers_no_scan)]
    return [experiment(name).section.title for name in lacking]


def topics(card: Segcard, scores: AllScores) -> list[Topic]:
    """Always in the same order."""
    found = []
    for name, each in scored(scores).items():
        own, total = experiment(name).section, each.summary
        assert total
        scope = f"{counted(total.scans, 'scan')}, {counted(total.subjects, 'subject')}"
        headlines = list(own.headlines_of(each))[:_HEADLINES]
        caveat, doubt = own.caveat, own.doubt(each)
        if doubt:
            caveat = f"{caveat} These figures can meet no bound: {doubt}.".lstrip()
        found.append(Topic(experiment(name).key, own.title, scope, headlines, caveat))
    if COST in card.evidence:
        spent = Cost.model_validate(card.evidence[COST])
        scope = counted(spent.launches, "launch", "launches")
        found.append(Topic(COST, cost.TITLE, scope, list(cost.headlines(spent))))
    return found


def leading(every: Sequence[Topic]) -> list[tuple[Topic, Sequence[Headline]]]:
    """The figures of the first page. The others stand at the head of their sections."""
    own = [topic for topic in every if topic.key != COST]
    return [
        (topic, topic.headlines[: 2 if place < 2 or len(own) <= _FEW_TOPICS else 1])
        for place, topic in enumerate(own)
    ]


def next_steps(card: Segcard, scores: AllScores) -> list[Step]:
    """The evidence that is missing, and that suits this kind of tool and of data."""
    kinds = {each.scoring.get("tool_kind") for each in scores.values()} - {None}
    datatypes = {experiment(name).inputs.datatype for name in scores}
    for name in scores:
        only = experiment(name).tool_kinds
        if len(only) == 1:
            kinds = kinds or set(only)
    steps = [
        Step(each.section.title, each.section.question, each.section.command)
        for name, each in experiments().items()
        if each.key in card.missing
        and name not in scores
        and (not datatypes or each.inputs.datatype in datatypes)
        and (not kinds or not each.tool_kinds or kinds & set(each.tool_kinds))
    ]
    if COST in card.missing:
        steps.append(Step(cost.TITLE, cost.QUESTION, cost.COMMAND))
    return steps


def described(card: Segcard, scores: AllScores) -> Segcard:
    """The card with its figures, weakest points and bounds in words, in its verdict."""
    lines, every = [], topics(card, scores)
    for topic in every:
        lines.append(f"{topic.title} ({topic.scope})")
        for each in topic.headlines:
            line = f"  {each.label}: {each.text}"
            if each.interval:
                line += f" ({span(each.interval, each.percent)})"
            lines.append(f"{line}; {each.of}" if each.of else line)
        if topic.caveat:
            lines.append(f"  {topic.caveat}")
    if any("†" in line for line in lines):
        lines.append(THESE_SCANS_ONLY)
    words = {
        "headlines": [line.replace(NBSP, " ") for line in lines],
        "weakest_points": weakest_points(scores, card.groups),
        "requirements": [
            each.model_copy(update={"label": _label(each.figure, scores)})
            for each in card.verdict.requirements
        ],
    }
    return card.model_copy(update={"verdict": card.verdict.model_copy(update=words)})


def explained(judged: Judgement) -> str:
    """What follows the figure's name: "it is 0.313, and must be at least 0.5."."""
    if judged.value is None:
        return f"{judged.finding}, so it cannot be shown to be {judged.demand}."
    return f"{judged.finding}, and {'had to' if judged.met else 'must'} be {judged.demand}."


def _label(full_name: str, scores: AllScores) -> str:
    """As "Virtual Dice (Virtual patients)"."""
    of_cohort, group = without_group(full_name)
    if group:
        column, _, value = group.partition(".")
        return f"{_label(of_cohort, scores)} where {column} is {value}"
    key, _, name = full_name.partition(".")
    title = untouched.TITLE if key == UNTOUCHED else cost.TITLE
    known: dict[str, str] = {}
    for each in experiments().values():
        if each.key == key:
            title, known = each.section.title, dict(each.section.labels)
            results = scores[each.name].results if each.name in scored(scores) else None
            for figure in each.section.figures_of(results):
                known |= figure.labels
    if name in known:
        return f"{known[name]} ({title})"
    *groups, last = [known.get(part) or _in_words(part) for part in name.split(".")]
    text = f"{last}, {' '.join(groups)}" if groups else last
    return f"{text[:1].upper()}{text[1:]} ({title})"


def _in_words(name: str) -> str:
    """
    >>> _in_words("fp_volume_mm3_per_scan"), _in_words("0-100mm3")
    ('false-positive volume mm³ per scan', '0-100 mm³')
    """
    words = re.sub(r"(?<=[\df])mm3$", "_mm3", name.removeprefix("by_")).split("_")
    return " ".join(_WORDS.get(word, word) for word in words)


def weakest_points(scores: AllScores, groups: Groups) -> list[str]:
    return [weakness.text for _, weakness in weakest(scores, groups)]


def weakest(scores: AllScores, groups: Groups) -> list[tuple[str, Weakness]]:
    """Suspect scans, groups that are plainly worse, then other weaknesses; with their sections."""
    ranked = []
    for name, each in scored(scores).items():
        own = sorted(experiment(name).section.weaknesses(each), key=lambda found: -found.severity)
        for rank, weakness in enumerate(own):
            if weakness.severity >= _LEAST_SEVERITY:
                # Each experiment's worst goes ahead of another's second worst that is like it.
                ranked.append((weakness.severity * 0.7**rank, experiment(name).key, weakness))
    ranked.sort(key=lambda item: -item[0])
    found = [
        (anchor(column, groups), Weakness(text, 1))
        for column, text in weak_groups(scored(scores), groups)
    ]
    failing = suspects.weakness(find_suspects(scores, by_scan(scores)))
    if failing:
        found.insert(0, (UNTOUCHED, failing))
    found += [(key, weakness) for _, key, weakness in ranked]
    return found[:_WEAKNESSES]
