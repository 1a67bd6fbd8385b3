"""What an experiment puts on a card: its `report.SECTION`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bidsgate.reports.blocks import Block
from bidsgate.reports.figure_blocks import Headline, headline_of, leading_first, plots, scan_table
from bidsgate.results.base import Figures, Record, Scores
from bidsgate.stats.figures import Declared, Figure, Results, expand

__all__ = ["Headline", "Section", "Weakness", "headline", "scalars"]

_PLAIN = (str, float, int, type(None))


def headline(
    figures: Figures, name: str, label: str, of: str = "", *, unit: str = "", percent: bool = False
) -> Headline:
    """A record's field, with its interval, or with the reason why it is null."""
    value = getattr(figures, name)
    interval = getattr(figures, "intervals", {}).get(name)
    of = figures.undefined.get(name, of) if value is None else of
    return Headline(label, value, of, interval, unit, percent, name)


@dataclass(frozen=True)
class Weakness:
    """A short sentence whose subject is the tool: "Recovers 2 of 14 infratentorial lesions."

    The first page shows the most severe of all sections. `severity` is the share that went wrong,
    or its like: 0 is nothing to mention, and 1 is total failure. It leads to the first
    block of the section whose title begins with `shown_in`, or else to the section.
    """

    text: str
    severity: float
    shown_in: str = ""


def _nothing(_: Any) -> Iterable[Any]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Section:
    """The first four functions get the experiment's `Scores`, with a summary that is not null.

    Only `figures` and the words are needed; the rest then comes from the figures.
    """

    title: str
    question: str
    """What the experiment asks, in one sentence."""
    command: str
    """What would produce this evidence, for a card that lacks it."""
    figures: Declared = ()
    headlines: Callable[[Any], Iterable[Headline]] | None = None
    """Four at most, with labels of three words or so. The first one or two reach the first page."""
    weaknesses: Callable[[Any], Iterable[Weakness]] = _nothing
    methods: Callable[[Any], str]
    """Sentences in the past tense, with this run's settings, for a paper."""
    body: Callable[[Any], Iterable[Block]] | None = None
    """Every scan is a point in some plot, and a row of a table that is `by_scan`."""
    case_rows: Callable[[Any], Iterable[Mapping[str, Any]]] = _nothing
    """From one scan's score, its rows of cases.tsv. Experiment, subject and scan are added."""
    lesion_rows: Callable[[Any], Iterable[Mapping[str, Any]]] = _nothing
    """The same for lesions.tsv."""
    outcomes: Callable[[Any], Iterable[Any]] | None = None
    """From one scan's score, its `LesionOutcome`s, if `compare` can picture those that changed."""
    mismatch: Callable[[Any, Any], str | None] | None = None
    """From two tools' scores of one scan: why they cannot be compared, and the remedy; or None."""
    objection: Callable[[Any, Any], str] = lambda first, second: ""
    """From the same: a change that no figure shows and that fails `compare`, in a sentence."""
    informed: Callable[[Results, Mapping[str, Scores[Any, Any]]], Results] | None = None
    """From its results and all of a card's scores: the results, with what the others add."""
    caveat: str = ""
    """A sentence that stands with the headlines: what they do not measure, or their known error."""
    doubt: Callable[[Any], str] = lambda scores: ""
    """From its `Scores`: why a bad tool could have these very figures, and the remedy, in a clause;
    or nothing. It stands with the headlines, and no figure of the experiment then meets a bound."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Words for the other numbers and groups that `--require` can name, by their own part of the
    name: {"cases": "Virtual patients", "by_size": "size"}."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """For the card's glossary: a sentence or two on each term that the section uses."""

    def figures_of(self, results: Results | None = None) -> list[Figure]:
        """The figures that these results have. Without results, * stands for any group."""
        return expand(self.figures, results)

    def headlines_of(self, scores: Scores[Any, Any]) -> Iterable[Headline]:
        if self.headlines:
            return self.headlines(scores)
        figures = leading_first(self.figures_of(scores.results))
        return [headline_of(figure, scores) for figure in figures]

    def blocks_of(self, scores: Scores[Any, Any]) -> Iterable[Block]:
        if self.body:
            return self.body(scores)
        return [*plots(self.figures, scores), scan_table(self.figures, scores)]


def scalars(record: Record) -> dict[str, Any]:
    """A record's plain fields, as a row of a table."""
    fields = vars(record) | (record.model_extra or {})
    fields.pop("picture", None)
    return {name: value for name, value in fields.items() if isinstance(value, _PLAIN)}
