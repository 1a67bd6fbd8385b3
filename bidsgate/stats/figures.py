"""A figure, declared once.

The evidence, the headline, the plot's row, the table's column, the column of scans.tsv, the label
of a requirement, the comparison and the reference page all come from the declaration.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from statistics import fmean
from typing import Any, Literal

from bidsgate.results.base import Evidence, ScanResult, Scores
from bidsgate.stats import pooled
from bidsgate.stats.observations import Kind, Observations, ScanValues
from bidsgate.stats.pooled import NO_VALUE, Estimate

Results = Sequence[ScanResult[Any]]

ANY_GROUP = "*"

_NOT_STORED = "the release that made this card did not measure it"


@dataclass(frozen=True)
class Relative:
    """A smallest change that grows with the figure: max(share × value, share × load, least)."""

    share: float
    least: float
    load: Callable[[Any], float] | None = None
    """From one scan's score, its true lesion load in the figure's unit."""


@dataclass(frozen=True)
class Plot:
    """Figures that name the same plot are its rows. The first of them sets the axis."""

    title: str = ""
    """Without one, the figure has a plot of its own, named by its label."""
    caption: str = ""
    axis: str = ""
    """What the axis is labelled, if not the unit."""


@dataclass(frozen=True)
class Figure:
    """One number of an experiment's evidence.

    Attributes
    ----------
    key
        Its name in the evidence, and for `--require`.
    label
        Its name on pages, in three words or so. No two figures of a card have the same.
    values
        From one scan's score, its value; or several, by a key that is the same for every tool.
        Without it or `cohort_values`, the experiment's `summarise` gives the figure.
    better
        Which way is better; or the best value, such as a ratio of 1. None if it only describes.
    pooling
        How the values of many scans become one.
    low, high
        The least and the most that it can be. A figure from 0 to 1 is a share.
    percent
        It is a share that pages show in per cent.
    matters
        The smallest change that matters. `compare` judges only figures that have one.
    main
        Any fall in it that matters is a regression. The first main figure leads.
    exact
        It is measured almost without noise, so any fall that matters fails, as does twice that on
        a single scan.
    one_sided
        A figure that a bad tool can earn, as by marking too much. A larger gain in the card's
        leading figure outweighs a fall in it.
    worse
        What a worse value means, in a sentence whose subject is the tool: "Finds fewer lesions."
        Or a function that writes it, from each scan's scores by the first tool and by the other.
    judged_values
        What `compare` judges in place of `values`, as where a scan's value is no fair test.
    loss
        In place of that: from two tools' scores of one scan, how much worse the second is.
    parts
        From one scan's score, the share of each lesion that is marked, weighted by its volume. From
        how they move both ways between two tools, `compare` tells chance even with few scans.
    noise
        In place of that: from one scan's score, the SD that chance gives its value.
    ideal
        What `compare` holds a tool against if the first tool has no value.
    undefined
        Why it is null, if no scan has a value; or a function that says so, from the results.
    counts
        For a proportion of lesions, the keys under which the evidence holds its two counts.
    per_lesion
        The values are of lesions, so a mean has an interval even with under three subjects.
    cohort_values
        In place of `values`, where a scan's values or weights depend on the other scans: from the
        results, an entry for each.
    include_estimates
        From the results, whether `cohort_values` stand in part for cases that were not run. Their
        scatter then understates the error, so it gives no interval.
    estimate
        From the results, the pooled value and its interval, where `pooling` cannot give them.
    group
        Where it lies in the evidence, as ("by_size", "0-100mm3").
    short_label
        Its name as a row of a plot whose title says the rest.
    plot
        Where each scan's value is plotted; None for nowhere.
    column
        Whether the card's table of scans has it.
    shown
        False for a figure that the evidence holds, but no plot and no table of scans.
    """

    key: str
    label: str
    values: Callable[[Any], ScanValues] | None = None
    _: KW_ONLY
    unit: str = ""
    better: Literal["higher", "lower"] | float | None = None
    pooling: Kind = "mean"
    low: float = 0.0
    high: float = math.inf
    percent: bool = False
    matters: float | Relative | None = None
    main: bool = False
    exact: bool = False
    one_sided: bool = False
    worse: str | Callable[[Sequence[tuple[Any, Any]]], str] = ""
    judged_values: Callable[[Any], ScanValues] | None = None
    loss: Callable[[Any, Any], float | None] | None = None
    parts: Callable[[Any], ScanValues] | None = None
    noise: Callable[[Any], float] | None = None
    ideal: float | None = None
    undefined: str | Callable[[Results], str] = NO_VALUE
    counts: tuple[str, str] | None = None
    per_lesion: bool = False
    cohort_values: Callable[[Results], Sequence[ScanValues]] | None = None
    include_estimates: Callable[[Results], bool] = lambda results: False
    estimate: Callable[[Results], Estimate] | None = None
    group: tuple[str, ...] = ()
    short_label: str = ""
    plot: Plot | None = Plot()
    column: bool = True
    shown: bool = True

    def __post_init__(self) -> None:
        if self.key in Evidence.model_fields:
            raise ValueError(f"no figure can be called {self.key}; the evidence has that name")
        if self.is_judged and (self.better is None or not self.has_scan_values):
            raise ValueError(f"the figure {self.name} has `matters`, but no `better` or values")
        if self.main and not self.is_judged:
            raise ValueError(f"the figure {self.name} is `main`, so it needs `matters`")

    @property
    def name(self) -> str:
        """Its full name under the experiment's evidence, as by_size.0-100mm3.recall."""
        return ".".join((*self.group, self.key))

    @property
    def labels(self) -> dict[str, str]:
        """The label of each number that it adds to the evidence, by its full name."""
        labels = {self.name: self.label}
        if self.counts:
            hits, total = (".".join((*self.group, key)) for key in self.counts)
            labels[hits] = f"{self.label}, as a count"
            labels[total] = f"The total behind “{self.label}”"
        return labels

    @property
    def is_share(self) -> bool:
        return self.pooling == "proportion" or (self.low, self.high) == (0, 1)

    @property
    def is_judged(self) -> bool:
        return self.matters is not None

    @property
    def has_scan_values(self) -> bool:
        return bool(self.values or self.cohort_values)

    @property
    def target(self) -> float | None:
        """The best value, if neither higher nor lower is always better."""
        return None if isinstance(self.better, str) else self.better

    def for_group(self, group: tuple[str, ...], words: str) -> Figure:
        """The figure as one group's, for a table of groups. `words` follow its label."""
        label = f"{self.label} {words}"
        return replace(self, label=label, short_label=self.label, group=group, shown=False)

    def smallest_change(self, results: Results) -> float:
        """The smallest change that matters, from a tool's results on one scan or more."""
        if self.matters is None:
            return math.inf
        if not isinstance(self.matters, Relative):
            return self.matters
        whole = abs(self.observe(results).value or 0)
        if self.matters.load and results:
            whole = max(whole, fmean(self.matters.load(result.score) for result in results))
        return max(self.matters.share * whole, self.matters.least)

    def observe(self, results: Results) -> Observations:
        """The values that are pooled, with their weights."""
        values: Sequence[ScanValues] = [None] * len(results)
        if self.cohort_values and results:
            values = self.cohort_values(results)
        elif self.values:
            values = [self.values(result.score) for result in results]
        seen = Observations.of(self.pooling, results, values)
        return replace(seen, include_estimates=self.include_estimates(results))

    def observe_judged(self, results: Results) -> Observations:
        """The values that `compare` judges; none, if the figure is null."""
        seen = self.observe(results)
        if not (self.judged_values and len(seen)):
            return seen
        values = [self.judged_values(result.score) for result in results]
        return Observations.of(self.pooling, results, values)

    def pool(self, results: Results) -> Estimate:
        """The figure over any scans, with its interval."""
        if self.estimate:
            return self.estimate(results)
        return self.estimate_from(self.observe(results), results)

    def read(self, evidence: Any) -> Estimate:
        """The figure as an experiment's evidence holds it."""
        holder = self.holder_in(evidence)
        if self.key not in holder:
            return Estimate(None, why=_NOT_STORED)
        interval = holder.get("intervals", {}).get(self.key)
        why = holder.get("undefined", {}).get(self.key, NO_VALUE)
        return Estimate(holder[self.key], interval, why)

    def read_counts(self, evidence: Any) -> tuple[int, int] | None:
        """The two counts of a proportion, as (30, 36)."""
        holder = self.holder_in(evidence)
        if not self.counts or not holder.keys() >= set(self.counts):
            return None
        return holder[self.counts[0]], holder[self.counts[1]]

    def fields(self, results: Results) -> dict[str, Any]:
        """What the figure adds to the record that holds it."""
        if self.estimate:
            return pooled.fields(**{self.key: self.estimate(results)})
        seen = self.observe(results)
        found = pooled.fields(**{self.key: self.estimate_from(seen, results)})
        if self.counts:
            hits, total = self.counts
            found[hits] = round(seen.values @ seen.weights)
            found[total] = round(seen.weights.sum())
        return found

    def holder_in(self, evidence: Any) -> dict[str, Any]:
        """The content of the record of its group; empty if the evidence has no such group."""
        holder = dict(evidence or {})
        for name in self.group:
            holder = dict(holder.get(name) or {})
        return holder

    def estimate_from(self, seen: Observations, results: Results) -> Estimate:
        """The figure over some of the observations, which come from these results."""
        if self.pooling == "total":
            return Estimate(round(seen.value or 0))
        if not len(seen):
            why = self.undefined if isinstance(self.undefined, str) else self.undefined(results)
            return Estimate(None, why=why)
        if seen.include_estimates:
            return Estimate(seen.value)
        subjects = seen.subjects.tolist()
        if self.pooling == "proportion":
            return pooled.proportion(seen.values * seen.weights, subjects, seen.weights)
        if self.pooling == "rate":
            return pooled.rate(seen.values, subjects, weights=seen.weights)
        if self.pooling == "mean":
            return pooled.mean(
                seen.values,
                subjects,
                self.low,
                self.high,
                weights=seen.weights,
                per_lesion=self.per_lesion,
            )
        return Estimate(seen.value)


@dataclass(frozen=True)
class PerGroup:
    """Figures for each of the groups that the data decide, such as a tool's structures."""

    groups: Callable[[Results], Mapping[str, str]]
    """From the results, each group's name in words, by its key."""
    figures: Callable[[str, str], Iterable[Figure]]
    """From a group's key and its name, its figures."""


Declared = Sequence[Figure | PerGroup]


def expand(declared: Declared, results: Results | None = None) -> list[Figure]:
    """The figures that these results have. Without results, * stands for any group."""
    figures = []
    for each in declared:
        if isinstance(each, Figure):
            figures.append(each)
            continue
        groups: Mapping[str, str] = {}
        if results is None:
            groups = {ANY_GROUP: ANY_GROUP}
        elif results:
            groups = each.groups(results)
        for key, name in groups.items():
            figures.extend(each.figures(key, name))
    return figures


def evidence_fields(
    declared: Declared, results: Results, known: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The keyword arguments of an `Evidence`: every figure, in its group.

    `known` are those that the experiment has worked out itself, which are not pooled again.
    """
    fields: dict[str, Any] = {
        "scans": len(results),
        "subjects": len({result.subject for result in results}),
        "intervals": {},
        "undefined": {},
        **(known or {}),
    }
    for figure in expand(declared, results):
        if figure.key not in figure.holder_in(known):
            _add(figure, results, fields)
    return fields


def with_every_figure(declared: Declared, scores: Scores[Any, Any]) -> Scores[Any, Any]:
    """Stored scores, with the figures that their summary lacks pooled from their results."""
    if scores.summary is None:
        return scores
    lacking = []
    for figure in expand(declared, scores.results):
        holder = figure.holder_in(scores.summary)
        if holder and not holder.keys() >= {figure.key, *(figure.counts or ())}:
            lacking.append(figure)
    if not lacking:
        return scores
    fields = dict(scores.summary)
    for figure in lacking:
        _add(figure, scores.results, fields)
    return scores.model_copy(update={"summary": type(scores.summary)(**fields)})


def _add(figure: Figure, results: Results, fields: dict[str, Any]) -> None:
    """Pool a figure, and put it into its group within `fields`."""
    holder = fields
    for name in figure.group:
        holder[name] = dict(holder.get(name, {}))
        holder = holder[name]
    own = figure.fields(results)
    for notes in ("intervals", "undefined"):
        holder[notes] = holder.get(notes, {}) | own.pop(notes)
    holder.update(own)
