"""The segcard's record: judged, and without pictures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

import bidsgate
from bidsgate.engine import untouched_evidence
from bidsgate.engine.gate import Requirement, judge
from bidsgate.engine.groups import evidence_by_group
from bidsgate.engine.registry import evidence_key, experiment, experiments
from bidsgate.results.base import Scores, picture_fields
from bidsgate.results.card import COST, Cost, Details, Run, Segcard, Verdict
from bidsgate.results.groups import BY, Groups
from bidsgate.results.launches import Launch, Tool
from bidsgate.results.untouched import UNTOUCHED

_ASSUMED_KIND = (
    "a broken lesion tool could give this mask too (give --tool-kind structure if it is of a "
    "structure, or else --tool-kind lesions)"
)


@dataclass(frozen=True)
class Findings:
    """All that is known of one tool."""

    segmenter: str
    scores: Mapping[str, Scores[Any, Any]]
    runs: Sequence[Run] = ()
    tools: Sequence[Tool] = ()
    notes: Sequence[str] = ()
    source: str = field(default="", compare=False)
    """The file that it was read from, for messages."""
    groups: Groups = field(default_factory=dict)
    weakest_points: Sequence[str] = ()
    """As the card that it was read from words them."""


def runs_of(launches: Sequence[Launch]) -> list[Run]:
    """The launches that started."""
    return [
        Run(
            name=each.base,
            seconds=each.seconds,
            peak_memory_mb=each.peak_memory_mb,
            threads=each.threads,
            failed=each.reason is not None,
        )
        for each in sorted(launches, key=lambda each: (each.base, each.kind))
        if each.seconds is not None
    ]


def informed_by_other_experiments(
    scores: Mapping[str, Scores[Any, Any]],
) -> dict[str, Scores[Any, Any]]:
    """The scores, pooled again where an experiment learns from the others on the card."""
    found = dict(scores)
    for name, own in scores.items():
        chosen = experiment(name)
        if not chosen.section.informed:
            continue
        results = list(chosen.section.informed(own.results, scores))
        if results != own.results:
            summary = chosen.summarise(results, chosen.scoring.pick(own.scoring))
            found[name] = own.model_copy(update={"results": results, "summary": summary})
    return found


def build_segcard(found: Findings, requirements: Sequence[Requirement], command: str) -> Segcard:
    scores = {name: found.scores[name] for name in experiments() if name in found.scores}
    evidence = _evidence(scores, found.groups, found.runs)
    failures = [failure for each in scores.values() for failure in each.failures]
    expected = [each for each in scores.values() if not each.covers_no_scan]
    scored = bool(expected) and all(each.summary for each in expected)
    notes = [*_not_covered_notes(scores), *found.notes]
    judged = judge(requirements, evidence, _doubts(scores, requirements))
    possible_keys = [evidence_key(name) for name in experiments()] + [COST]
    return Segcard(
        segmenter=found.segmenter,
        bidsgate_version=bidsgate.__version__,
        verdict=Verdict.of(judged, failures, scored),
        evidence=evidence,
        missing=[key for key in possible_keys if key not in evidence],
        failures=failures,
        notes=list(dict.fromkeys(notes)),
        not_covered=[scan for each in scores.values() for scan in each.not_covered],
        command=command,
        tools=list(found.tools),
        groups=found.groups,
        details=Details.of(scores, found.runs),
    )


def _evidence(
    scores: Mapping[str, Scores[Any, Any]], groups: Groups, runs: Sequence[Run]
) -> dict[str, dict[str, Any]]:
    """The card's figures as JSON: each experiment's, then the untouched scans', then the cost."""
    evidence = {}
    for name, each in scores.items():
        if not each.summary:
            continue
        figures = each.summary.model_dump(mode="json", exclude=picture_fields(type(each.summary)))
        if groups:
            figures[BY] = evidence_by_group(each, groups)
        evidence[evidence_key(name)] = figures
    on_untouched = untouched_evidence.summarise(scores)
    if on_untouched:
        evidence[UNTOUCHED] = on_untouched.model_dump(mode="json")
    if runs:
        evidence[COST] = cost_of(runs).model_dump(mode="json")
    return evidence


def _doubts(
    scores: Mapping[str, Scores[Any, Any]], requirements: Sequence[Requirement]
) -> dict[str, str]:
    """For each experiment's evidence, why it cannot meet a requirement; empty if it can."""
    # A lesion tool has no figures by structure, so a requirement on one settles the kind of tool.
    names_structure = any(".by_structure." in each.figure for each in requirements)
    doubts = {}
    for name, each in scores.items():
        if each.kind_is_assumed and not names_structure:
            doubts[evidence_key(name)] = _ASSUMED_KIND
        elif each.summary:
            doubts[evidence_key(name)] = experiment(name).section.doubt(each)
    return doubts


def _not_covered_notes(scores: Mapping[str, Scores[Any, Any]]) -> Iterator[str]:
    """For each experiment and cause, the scans that are in none of its figures."""
    for name, each in scores.items():
        for cause in dict.fromkeys(scan.cause for scan in each.not_covered):
            first, *others = (scan for scan in each.not_covered if scan.cause == cause)
            note = f"{first.scan} is in no figure of “{name}”. {first.reason}."
            if others:
                note += f" So it is with {', '.join(scan.scan for scan in others)}."
            yield note


def cost_of(runs: Sequence[Run]) -> Cost:
    seconds = [run.seconds for run in runs]
    peaks = [run.peak_memory_mb for run in runs if run.peak_memory_mb is not None]
    unmeasured = dict.fromkeys(("peak_memory_mb_median", "peak_memory_mb_max"), "not measured")
    return Cost(
        launches=len(runs),
        failed_launches=sum(run.failed for run in runs),
        seconds_median=median(seconds),
        seconds_mean=fmean(seconds),
        seconds_max=max(seconds),
        peak_memory_mb_median=median(peaks) if peaks else None,
        peak_memory_mb_max=max(peaks, default=None),
        threads_max=max(run.threads for run in runs),
        undefined={} if peaks else unmeasured,
    )
