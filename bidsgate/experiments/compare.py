"""Tools against the first one, scan by scan and lesion by lesion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import bidsgate
from bidsgate.errors import DataError
from bidsgate.experiments.saved import refuse_unlike
from bidsgate.experiments.segcard import Findings
from bidsgate.metrics.paired import Check, Pairs, contrasts
from bidsgate.results.card import Challenger, ChangedLesion, Comparison
from bidsgate.settings import EXPERIMENTS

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
    shared = [name for name in EXPERIMENTS if name in first.scores and name in other.scores]
    if not any(first.scores[name].results for name in shared):
        raise DataError(
            f"{first.source} has no scored scan of an experiment that {other.source} has; {_REMEDY}"
        )
    pairs = {name: _pairs(name, first, other) for name in shared}
    known = {(f.experiment, f.scan) for name in shared for f in first.scores[name].failures}
    failures = [failure for name in shared for failure in other.scores[name].failures]
    notes = [
        f"Only {tool.segmenter} has the {name} experiment, so it is not compared."
        for tool in (first, other)
        for name in tool.scores
        if name not in shared
    ]
    if known:
        scans = sorted({scan for _, scan in known})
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
        new_failures=[each for each in failures if (each.experiment, each.scan) not in known],
        notes=notes,
    )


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
