"""What an experiment puts on a card: its `report.SECTION`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bidsgate.reports.blocks import Block
from bidsgate.reports.numbers import figure
from bidsgate.results.base import Figures, Interval, Record
from bidsgate.results.sketch import MaskSketch
from bidsgate.stats.checks import NEVER, Check, Fall

__all__ = ["NEVER", "Check", "Fall", "Headline", "Section", "Weakness", "headline", "scalars"]

_PLAIN = (str, float, int, type(None))


@dataclass(frozen=True)
class Headline:
    """A figure of the first page.

    Attributes
    ----------
    of
        Its denominator, as "30 of 36 lesions"; or why it is null.
    percent
        It is a share of 1.
    name
        Its name under the experiment's evidence, by which a bound on it is marked.
    shown
        Words in place of a value that is known only in part, as "under 5 mm³".
    """

    label: str
    value: float | None
    of: str = ""
    interval: Interval | None = None
    unit: str = ""
    percent: bool = False
    name: str = ""
    shown: str = ""

    @property
    def text(self) -> str:
        return self.shown or figure(self.value, self.unit, self.percent)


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
    or its like: 0 is nothing to mention, and 1 is total failure.
    """

    text: str
    severity: float


def _no_rows(_: Any) -> Iterable[Mapping[str, Any]]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Section:
    """The first four functions get the experiment's `Scores`, with a summary that is not null."""

    title: str
    question: str
    """What the experiment asks, in one sentence."""
    command: str
    """What would produce this evidence, for a card that lacks it."""
    headlines: Callable[[Any], Iterable[Headline]]
    """Four at most, with labels of three words or so. The first one or two reach the first page."""
    weaknesses: Callable[[Any], Iterable[Weakness]]
    methods: Callable[[Any], str]
    """Sentences in the past tense, with this run's settings, for a paper."""
    body: Callable[[Any], Iterable[Block]]
    """Every scan is a point in some plot, and a row of a table that is `by_scan`."""
    case_rows: Callable[[Any], Iterable[Mapping[str, Any]]]
    """From one scan's score, its rows of cases.tsv. Experiment, subject and scan are added."""
    lesion_rows: Callable[[Any], Iterable[Mapping[str, Any]]] = _no_rows
    """The same for lesions.tsv."""
    checks: Sequence[Check] = ()
    outcomes: Callable[[Any], Iterable[Any]] | None = None
    """From one scan's score, its `LesionOutcome`s, if `compare` can picture those that changed."""
    untouched: Callable[[Any], MaskSketch | None] | None = None
    """From one scan's score, the sketch of what the tool marked on the untouched scan."""
    mismatch: Callable[[Any, Any], str | None] | None = None
    """From two tools' scores of one scan: why they cannot be compared, and the remedy; or None."""
    caveat: str = ""
    """A sentence that stands with the headlines: what they do not measure, or their known error."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Words for the figures and groups that `--require` can name, by their own part of the name:
    {"dice_mean": "Mean Dice", "by_size": "size"}. Headlines and checks need no entry."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """For the card's glossary: a sentence or two on each term that the section uses."""


def scalars(record: Record) -> dict[str, Any]:
    """A record's plain fields, as a row of a table."""
    return {name: value for name, value in vars(record).items() if isinstance(value, _PLAIN)}
