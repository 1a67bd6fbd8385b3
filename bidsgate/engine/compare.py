"""Tools against the first one, scan by scan and lesion by lesion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import bidsgate
from bidsgate.engine.registry import experiments
from bidsgate.engine.saved import refuse_unlike
from bidsgate.engine.segcard import Findings
from bidsgate.errors import DataError
from bidsgate.results.base import Failure, Scores
from bidsgate.results.card import Challenger, ChangedLesion, Comparison
from bidsgate.stats.checks import Check
from bidsgate.stats.paired import Pairs, contrasts

Outcomes = Callable[[Any], Iterable[Any]]

_REMEDY = "run both tools on one set of cases, in one output folder"


def compare_findings(
    tools: Sequence[Findings],
    checks: Mapping[str, Sequence[Check]],
    outcomes: Mapping[str, Outcomes],
) -> Comparison:
    """`checks` and `outcomes` are by experiment: the figures to pair, and a score's lesions."""
    first, *others = tools
    return Comparison(
        bidsgate_version=bidsgate.__version__,
        first=first.segmenter,
        others=[_challenge(first, other, checks, outcomes, len(others)) for other in others],
    )


def _challenge(
    first: Findings,
    other: Findings,
    checks: Mapping[str, Sequence[Check]],
    outcomes: Mapping[str, Outcomes],
    challengers: int,
) -> Challenger:
    shared = [name for name in experiments() if name in first.scores and name in other.scores]
    if not any(first.scores[name].results for name in shared):
        raise DataError(
            f"{first.source} has no scored scan of an experiment that {other.source} has; {_REMEDY}"
        )
    pairs = {name: _pairs(name, first, other) for name in shared}
    notes = [
        f"Only {tool.segmenter} has the {name} experiment, so it is not compared."
        for tool in (first, other)
        for name in tool.scores
        if name not in shared
    ]
    if scans := sorted({f.scan for name in shared for f in first.scores[name].failures}):
        listed = ", ".join(scans[:5]) + ", …" * (len(scans) > 5)
        notes.append(f"{first.segmenter} has failures on {listed}; what it lacks is not compared.")
    return Challenger(
        segmenter=other.segmenter,
        contrasts=contrasts({name: (checks[name], pairs[name]) for name in shared}, challengers),
        changed_lesions=[
            lesion
            for name in shared
            if name in outcomes
            for lesion in _changed(name, pairs[name], outcomes[name])
        ],
        new_failures=[
            each
            for name in shared
            for each in _new_failures(first.scores[name], other.scores[name])
        ],
        notes=notes,
    )


def _new_failures(first: Scores[Any, Any], other: Scores[Any, Any]) -> list[Failure]:
    """Those on a scan that the first tool was scored on, and with fewer failures.

    One failed case of the first tool's must not excuse a scan that the other loses altogether.
    """
    before, after = (Counter(each.scan for each in tool.failures) for tool in (first, other))
    had, has = ({each.scan for each in tool.results} for tool in (first, other))
    worse = {scan for scan in had if scan not in has or after[scan] > before[scan]}
    return [each for each in other.failures if each.scan in worse or not before[each.scan]]


def _pairs(name: str, first: Findings, other: Findings) -> Pairs:
    """The scans that both scored. Any other must be one that the tool without it failed on."""
    refuse_unlike(name, first, other, "compared")
    a, b = (
        {result.scan: result for result in tool.scores[name].results} for tool in (first, other)
    )
    for having, lacking, only in ((first, other, a.keys() - b), (other, first, b.keys() - a)):
        if absent := sorted(only - {failure.scan for failure in lacking.scores[name].failures}):
            raise DataError(
                f"the cards are of different cases: {having.source} has {name} results for "
                f"{absent[0]}, and {lacking.source} has none; {_REMEDY}"
            )
    pairs = [(a[scan], b[scan]) for scan in sorted(a.keys() & b.keys())]
    for one, two in pairs:
        if one.cases_digest != two.cases_digest:
            raise DataError(
                f"the cards are of different cases: the {name} cases of {one.scan} differ between "
                f"{first.source} and {other.source}; {_REMEDY}"
            )
        if len({getattr(each.score, "reference_sha256", None) for each in (one, two)}) > 1:
            raise DataError(
                f"{first.source} and {other.source} have different reference masks for {one.scan}; "
                "score both tools with one --reference"
            )
    return pairs


def _changed(name: str, pairs: Pairs, outcomes: Outcomes) -> Iterator[ChangedLesion]:
    for one, other in pairs:
        both = zip(outcomes(one.score), outcomes(other.score), strict=False)
        for position, (before, after) in enumerate(both):
            if before.recovered != after.recovered:
                yield ChangedLesion(
                    experiment=name,
                    scan=one.scan,
                    position=position,
                    index=before.id,
                    nominal_volume_mm3=before.nominal_volume_mm3,
                    change="gained" if after.recovered else "lost",
                )
