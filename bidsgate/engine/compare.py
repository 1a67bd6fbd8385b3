"""Tools against the first one, scan by scan and lesion by lesion."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import bidsgate
from bidsgate.engine.groups import chosen, merged
from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.saved import refuse_unlike
from bidsgate.engine.segcard import Findings
from bidsgate.errors import DataError
from bidsgate.results.base import Failure, ScanResult, Scores, without_pictures
from bidsgate.results.comparison import Challenger, ChangedLesion, Comparison
from bidsgate.results.groups import Groups
from bidsgate.results.untouched import UNTOUCHED
from bidsgate.stats.contrasts import Compared, judge
from bidsgate.stats.group_contrasts import contrasts_by_group
from bidsgate.stats.untouched import compare_scans

Pairs = Sequence[tuple[ScanResult[Any], ScanResult[Any]]]

_REMEDY = "run both tools on one set of cases, in one output folder"
_NAMED_SCANS = 5


def compare_findings(
    tools: Sequence[Findings], margin: float | None = None, by: Sequence[str] = ()
) -> Comparison:
    """`by` names columns among the cards' groups; all of them, if it is empty."""
    first, *others = tools
    if not any(each.results for each in first.scores.values()):
        raise DataError(f"{first.source} has no scored scan, so nothing can be held against it")
    groups = chosen(merged(tool.groups for tool in tools), by)
    return Comparison(
        bidsgate_version=bidsgate.__version__,
        first=first.segmenter,
        others=[_compare_with_first(first, other, margin, groups) for other in others],
    )


def compared_figures(first: Scores[Any, Any], second: Scores[Any, Any]) -> list[Compared]:
    """The judged figures of one experiment."""
    figures = experiment(first.experiment).section.figures_of(first.results)
    return [
        Compared(first.experiment, figure, first.results, second.results)
        for figure in figures
        if figure.is_judged
    ]


def _compare_with_first(
    first: Findings, other: Findings, margin: float | None, groups: Groups
) -> Challenger:
    shared = [name for name in experiments() if name in first.scores and name in other.scores]
    pairs = {name: paired_results(name, first, other) for name in shared}
    figures: list[Compared] = []
    new_failures: list[Failure] = []
    changed_lesions: list[ChangedLesion] = []
    for name in shared:
        figures += compared_figures(first.scores[name], other.scores[name])
        new_failures += _new_failures(first.scores[name], other.scores[name])
        changed_lesions += _changed_lesions(name, pairs[name])
    contrasts = judge(figures, margin)
    judged = {each.experiment for each in contrasts}
    every_pair = [pair for own in pairs.values() for pair in own]
    gain_steps = sum(each.gain_steps for each in contrasts if each.leads)
    on_untouched = compare_scans(every_pair, gain_steps)

    lacking = [name for name in first.scores if name not in shared]
    first_has_untouched = {one.scan for one, _ in every_pair if one.untouched}
    if first_has_untouched - {each.scan for each in on_untouched}:
        lacking.append(UNTOUCHED)
    for each in figures:
        if _is_lacking(each, first, other):
            lacking.append(f"{each.experiment}.{each.figure.name}")
    return Challenger(
        segmenter=other.segmenter,
        contrasts=contrasts,
        changed_lesions=changed_lesions,
        new_failures=new_failures,
        lacking=lacking,
        objections=dict(_objections(first, other, pairs)),
        untested=[name for name in shared if name not in judged and _scores_differ(pairs[name])],
        untouched=on_untouched,
        by=contrasts_by_group(figures, groups, margin),
        notes=list(_notes(first, other, pairs, figures)),
    )


def _objections(
    first: Findings, other: Findings, pairs: Mapping[str, Pairs]
) -> Iterator[tuple[str, str]]:
    """What speaks against the other tool whatever its figures are, each with where it applies."""
    for name, own in pairs.items():
        section = experiment(name).section
        doubt = section.doubt(other.scores[name]) if own else ""
        if doubt and not section.doubt(first.scores[name]):
            yield name, f"Its figures show nothing, since {doubt}."
        for one, two in own:
            objection = section.objection(one.score, two.score)
            if objection:
                yield f"{name} of {one.scan}", objection


def _notes(
    first: Findings, other: Findings, pairs: Mapping[str, Pairs], figures: Sequence[Compared]
) -> Iterator[str]:
    """What could not be compared, or was not measured."""
    for name in other.scores:
        if name not in pairs:
            yield f"Only {other.segmenter} has the {name} experiment, so it is not compared."
    for name in pairs:
        summaries = first.scores[name].summary, other.scores[name].summary
        if any(getattr(each, "estimated_cases", 0) for each in summaries):
            yield f"The {name} figures are estimates, since --budget left some cases out."
    failed = sorted({failure.scan for name in pairs for failure in first.scores[name].failures})
    if failed:
        scans = ", ".join(failed[:_NAMED_SCANS])
        if len(failed) > _NAMED_SCANS:
            scans += ", …"
        yield f"{first.segmenter} has failures on {scans}; what it lacks is not compared."
    for each in figures:
        if not len(each.paired) and _has_value(other, each) and not _has_value(first, each):
            yield f"{each.figure.label}: only {other.segmenter} has a value, so it is not compared."
    results = [pair for own in pairs.values() for pair in own]
    reads_scans = any(experiment(name).tool_kinds for name in pairs)
    if reads_scans and results and not any(one.untouched for one, _ in results):
        yield (
            f"The card of {first.segmenter} has no output on the untouched scans, so a change "
            "there goes unseen."
        )


def _has_value(tool: Findings, compared: Compared) -> bool:
    """Whether a tool's card has a value of the figure."""
    return compared.figure.read(tool.scores[compared.experiment].summary).value is not None


def _is_lacking(compared: Compared, first: Findings, other: Findings) -> bool:
    """Whether the figure has no value on the later card, although its scans were scored."""
    if compared.figure.loss and len(compared.paired):
        return False  # `loss` compares the scans without a value on the card
    has_shared_values = bool(len(compared.paired) or compared.paired.vanished)
    return has_shared_values and _has_value(first, compared) and not _has_value(other, compared)


def _scores_differ(pairs: Pairs) -> bool:
    for one, two in pairs:
        before, _ = without_pictures(one.score)
        after, _ = without_pictures(two.score)
        if before != after:
            return True
    return False


def _new_failures(first: Scores[Any, Any], other: Scores[Any, Any]) -> list[Failure]:
    """The other tool's failures on scans where it fails more often than the first.

    A scan that only the first tool could be scored on counts too, so that one failed case of the
    first tool's does not excuse a scan that the other loses altogether.
    """
    before = Counter(each.scan for each in first.failures)
    after = Counter(each.scan for each in other.failures)
    first_scored = {each.scan for each in first.results}
    other_scored = {each.scan for each in other.results}
    worse = first_scored - other_scored
    worse |= {scan for scan in first_scored if after[scan] > before[scan]}
    return [each for each in other.failures if each.scan in worse or not before[each.scan]]


def paired_results(name: str, first: Findings, other: Findings) -> Pairs:
    """The scans that both scored. Any other must be one that the tool without it failed on."""
    refuse_unlike(name, first, other, "compared")
    _refuse_other_scans(name, first, other)
    _refuse_other_scans(name, other, first)
    later = {result.scan: result for result in other.scores[name].results}
    pairs = [(each, later[each.scan]) for each in first.scores[name].results if each.scan in later]
    for one, two in pairs:
        if not one.same_cases(two):
            raise DataError(
                f"the cards are of different cases: the {name} cases of {one.scan} differ between "
                f"{first.source} and {other.source}; {_REMEDY}"
            )
    return pairs


def _refuse_other_scans(name: str, having: Findings, lacking: Findings) -> None:
    tried = {each.scan for each in lacking.scores[name].results}
    tried |= {each.scan for each in lacking.scores[name].failures}
    for result in having.scores[name].results:
        if result.scan not in tried:
            raise DataError(
                f"the cards are of different cases: {having.source} has {name} results for "
                f"{result.scan}, and {lacking.source} has none; {_REMEDY}"
            )


def _changed_lesions(name: str, pairs: Pairs) -> Iterator[ChangedLesion]:
    outcomes = experiment(name).section.outcomes
    if outcomes is None:
        return
    for one, other in pairs:
        recovered = {lesion.id: lesion.recovered for lesion in outcomes(other.score)}
        for lesion in outcomes(one.score):
            if lesion.id in recovered and recovered[lesion.id] != lesion.recovered:
                yield ChangedLesion(
                    experiment=name,
                    scan=one.scan,
                    index=lesion.id,
                    nominal_volume_mm3=lesion.nominal_volume_mm3,
                    change="lost" if lesion.recovered else "gained",
                )
