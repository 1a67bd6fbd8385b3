"""Tools against the first one, scan by scan and lesion by lesion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import bidsgate
from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.saved import refuse_unlike
from bidsgate.engine.segcard import Findings
from bidsgate.errors import DataError
from bidsgate.results.base import Failure, Scores, without_pictures
from bidsgate.results.card import Challenger, ChangedLesion, Comparison, UntouchedScan
from bidsgate.stats import sketch
from bidsgate.stats.contrasts import Paired, Pairs, contrasts

_REMEDY = "run both tools on one set of cases, in one output folder"


def compare_findings(tools: Sequence[Findings], margin: float | None = None) -> Comparison:
    first, *others = tools
    if not any(each.results for each in first.scores.values()):
        raise DataError(f"{first.source} has no scored scan, so nothing can be held against it")
    return Comparison(
        bidsgate_version=bidsgate.__version__,
        first=first.segmenter,
        others=[_challenge(first, other, len(others), margin) for other in others],
    )


def _challenge(
    first: Findings, other: Findings, challengers: int, margin: float | None
) -> Challenger:
    shared = [name for name in experiments() if name in first.scores and name in other.scores]
    pairs = {name: _pairs(name, first, other) for name in shared}
    paired = [
        Paired.of(name, check, pairs[name])
        for name in shared
        for check in experiment(name).section.checks
    ]
    found = contrasts(paired, challengers, margin)
    notes = [
        f"Only {other.segmenter} has the {name} experiment, so it is not compared."
        for name in other.scores
        if name not in shared
    ]
    if scans := sorted({f.scan for name in shared for f in first.scores[name].failures}):
        listed = ", ".join(scans[:5]) + ", …" * (len(scans) > 5)
        notes.append(f"{first.segmenter} has failures on {listed}; what it lacks is not compared.")
    return Challenger(
        segmenter=other.segmenter,
        contrasts=found,
        changed_lesions=[lesion for name in shared for lesion in _changed(name, pairs[name])],
        new_failures=[
            each
            for name in shared
            for each in _new_failures(first.scores[name], other.scores[name])
        ],
        lacking=[name for name in first.scores if name not in shared]
        + [f"{each.experiment}.{each.check.name}" for each in paired if _lacks(each, first, other)],
        untested=[
            name
            for name in shared
            if not any(each.experiment == name for each in found)
            and any(
                without_pictures(a.score)[0] != without_pictures(b.score)[0] for a, b in pairs[name]
            )
        ],
        untouched=_untouched(pairs),
        notes=notes,
    )


def _lacks(figure: Paired, first: Findings, other: Findings) -> bool:
    """Also if only all scans together leave it undefined, as when each gets the same output."""
    had, has = (
        getattr(tool.scores[figure.experiment].summary, figure.check.name, None) is not None
        for tool in (first, other)
    )
    return figure.is_lacking or (had and not has and bool(figure.scans))


def _untouched(pairs: dict[str, Pairs]) -> list[UntouchedScan]:
    """Each scan once, from the first experiment that kept both tools' marks on it."""
    found: dict[str, UntouchedScan] = {}
    for name, own in pairs.items():
        kept = experiment(name).section.untouched
        for one, other in own:
            if (
                kept
                and one.scan not in found
                and (a := kept(one.score))
                and (b := kept(other.score))
            ):
                found[one.scan] = UntouchedScan(
                    scan=one.scan,
                    volumes_mm3=(a.volume_mm3, b.volume_mm3),
                    lesions=(a.lesions, b.lesions),
                    dice=sketch.dice(a, b),
                )
    return list(found.values())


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
        if not one.same_cases(two):
            raise DataError(
                f"the cards are of different cases: the {name} cases of {one.scan} differ between "
                f"{first.source} and {other.source}; {_REMEDY}"
            )
    return pairs


def _changed(name: str, pairs: Pairs) -> Iterator[ChangedLesion]:
    if not (outcomes := experiment(name).section.outcomes):
        return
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
