"""Settling, once for all of a card's experiments, what kind of tool is scored."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from bidsgate.engine.outputs import locate_outputs
from bidsgate.engine.ownership import refuse_other_kind
from bidsgate.engine.registry import experiment, experiments
from bidsgate.errors import BidsgateError
from bidsgate.results.cases import CaseManifest
from bidsgate.storage.layout import Layout

log = logging.getLogger("bidsgate")


def with_tool_kind(
    layout: Layout, pipeline: str, scoring: Mapping[str, Any], records: Sequence[CaseManifest]
) -> dict[str, Any]:
    """The settings, each with the kind of tool: that given, or that of the first outputs."""
    refuse_other_kind(scoring)
    kinds = {name: experiment(name).tool_kinds for name in scoring}
    unsettled = [n for n in scoring if kinds[n] and getattr(scoring[n], "tool_kind", "") is None]
    settled = {name: kinds[name][0] for name in unsettled if len(kinds[name]) == 1}
    if rest := [name for name in unsettled if name not in settled]:
        readable = [name for name, each in experiments().items() if each.tool_kinds]
        ready = [record for record in records if record.cases and record.experiment in readable]
        ready.sort(key=lambda record: record.experiment not in rest)
        of_lesions = "lesions" in settled.values() or any(
            experiment(record.experiment).expects_lesions(record.settings) for record in ready
        )
        if kind := _recognised(layout, pipeline, scoring[rest[0]], ready, of_lesions):
            settled |= dict.fromkeys(rest, kind)
    return {n: replace(s, tool_kind=settled[n]) if n in settled else s for n, s in scoring.items()}


def _recognised(
    layout: Layout,
    pipeline: str,
    scoring: Any,
    records: Sequence[CaseManifest],
    lesions_expected: bool,
) -> str | None:
    """Three outputs vote, since one may be empty."""
    from bidsgate.engine.tool_kind import DESCRIPTIONS, recognise

    def votes() -> Iterator[str]:
        for record in records:
            first = record.model_copy(update={"cases": record.cases[:1], "visit_sets": []})
            (outputs,) = locate_outputs(layout, pipeline, scoring, [first])
            for path in (each for each in outputs.values() if isinstance(each, Path)):
                with suppress(BidsgateError):  # scoring the case reports it
                    yield recognise(path, scoring, lesions_expected=lesions_expected)

    if not (found := list(islice(votes(), 3))):
        return None
    kind = max(found, key=found.count)
    log.info("The output of %s is read as %s (--tool-kind).", pipeline, DESCRIPTIONS[kind])
    return kind
