"""The segcard's record: judged, and kept small."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

import bidsgate
from bidsgate.engine.gate import Requirement, judge
from bidsgate.engine.registry import evidence_key, experiments
from bidsgate.results.base import Scores
from bidsgate.results.card import COST, Cost, Details, Run, Segcard, Verdict
from bidsgate.results.launches import Launch, Tool

_PICTURE_BYTES = 3_000_000
_BLANK = "data:image/webp;base64,"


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


def build_segcard(found: Findings, requirements: Sequence[Requirement], command: str) -> Segcard:
    scores = {name: found.scores[name] for name in experiments() if name in found.scores}
    evidence = {
        evidence_key(name): each.summary.model_dump(mode="json")
        for name, each in scores.items()
        if each.summary
    }
    if found.runs:
        evidence[COST] = _cost(found.runs).model_dump(mode="json")
    failures = [failure for each in scores.values() for failure in each.failures]
    return Segcard(
        segmenter=found.segmenter,
        bidsgate_version=bidsgate.__version__,
        verdict=Verdict.of(judge(requirements, evidence), failures),
        evidence=evidence,
        missing=[key for key in (*map(evidence_key, experiments()), COST) if key not in evidence],
        failures=failures,
        notes=list(found.notes),
        command=command,
        tools=list(found.tools),
        details=_details(scores, found.runs),
    )


def _cost(runs: Sequence[Run]) -> Cost:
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


def _details(scores: Mapping[str, Scores[Any, Any]], runs: Sequence[Run]) -> Details:
    """Every number is kept, and pictures are thinned evenly."""
    # The summaries and failures are on the card already.
    content = {
        name: each.model_dump(mode="json", exclude={"summary", "failures"})
        for name, each in scores.items()
    }
    _thin([list(_pictures_in(each)) for each in content.values()], _PICTURE_BYTES)
    return Details.model_construct(scores=content, runs=list(runs))


def _pictures_in(content: Any) -> Iterator[dict[str, Any]]:
    if isinstance(content, dict) and str(content.get("source")).startswith("data:image/"):
        yield content
    elif isinstance(content, dict | list):
        for value in content.values() if isinstance(content, dict) else content:
            if isinstance(value, dict | list):
                yield from _pictures_in(value)


def _thin(groups: Sequence[Sequence[dict[str, Any]]], budget: int) -> None:
    """Blank pictures until the rest fit. What one group does not need goes to the larger ones."""
    sized = sorted(
        ((sum(len(p["source"]) for p in g if p["source"] != _BLANK), g) for g in groups),
        key=lambda item: item[0],
    )
    for place, (size, group) in enumerate(sized):
        share = min(size, budget // (len(sized) - place))
        budget -= share
        credit = 0
        for picture in (each for each in group if each["source"] != _BLANK):
            credit += len(picture["source"]) * share
            if credit >= len(picture["source"]) * size:
                credit -= len(picture["source"]) * size
            else:
                picture.update(source=_BLANK, caption="")
