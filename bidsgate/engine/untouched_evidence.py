"""The tool's outputs on the untouched scans, pooled. Nothing here reads an image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from bidsgate.engine.suspects import find_suspects
from bidsgate.results.base import ScanResult, Scores
from bidsgate.results.card import StructureVolume, UntouchedEvidence
from bidsgate.results.cases import CLEAN
from bidsgate.results.untouched import (
    UntouchedOutput,
)
from bidsgate.stats import pooled


def by_scan(scores: Mapping[str, Scores[Any, Any]]) -> list[ScanResult[Any]]:
    """One result with an `untouched` output for each scan: the twin's, if any experiment has it."""
    having = [result for each in scores.values() for result in each.results if result.untouched]
    having.sort(key=lambda result: result.untouched.read_on != CLEAN)  # type: ignore[union-attr]
    chosen: dict[str, ScanResult[Any]] = {}
    for result in having:
        chosen.setdefault(result.scan, result)
    return [chosen[scan] for scan in sorted(chosen)]


def summarise(scores: Mapping[str, Scores[Any, Any]]) -> UntouchedEvidence | None:
    """None if no experiment has the tool's output on a single scan, as with fMRI."""
    results = by_scan(scores)
    outputs = [result.untouched for result in results if result.untouched]
    suspects = find_suspects(scores, results)
    if not outputs and not suspects:
        return None
    subjects = [result.subject for result in results]
    # Without any output, the suspects are scans that a test of lesion tools refused.
    kind = outputs[0].tool_kind if outputs else "lesions"
    volume = pooled.Estimate(None, why="a table's columns may overlap, so they have no total")
    if kind != "volumes":
        volume = pooled.mean([each.volume_mm3 for each in outputs], subjects, 0)
    lesions = pooled.rate([each.lesions for each in outputs], subjects, why="it marks no lesions")
    return UntouchedEvidence(
        **pooled.fields(volume_mm3_per_scan=volume, lesions_per_scan=lesions),
        scans=len(results),
        subjects=len(set(subjects)),
        tool_kind=kind,
        empty_scans=sum(not each.volume_mm3 for each in outputs),
        suspect_scans=len(suspects),
        suspects=suspects,
        by_structure=_by_structure(outputs, subjects) if kind in ("labels", "volumes") else {},
    )


def _by_structure(
    outputs: Sequence[UntouchedOutput], subjects: Sequence[str]
) -> dict[str, StructureVolume]:
    names = {key: each.name for output in outputs for key, each in output.structures.items()}
    found = {}
    for key, name in names.items():
        volumes_mm3 = [output.volume_of(key) for output in outputs]
        found[key] = StructureVolume(
            **pooled.fields(volume_mm3_per_scan=pooled.mean(volumes_mm3, subjects, 0)),
            name=name,
            missing_scans=volumes_mm3.count(0.0),
        )
    return found
