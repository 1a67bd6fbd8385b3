"""Saved results: read back, and pooled."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from bidsgate.engine.groups import merged
from bidsgate.engine.registry import evidence_key, experiment, experiments
from bidsgate.engine.segcard import Findings
from bidsgate.errors import DataError, UsageError
from bidsgate.results.base import ScanResult, Scores
from bidsgate.results.card import COST, Details, Segcard
from bidsgate.results.groups import Groups
from bidsgate.settings.base import flag
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.stats.figures import with_every_figure
from bidsgate.storage.records import read_json, read_record
from bidsgate.storage.segcards import read_segcard


def read_findings(path: Path, pictures: bool = True) -> Findings:
    """A segcard, with or without the pictures beside it; or one experiment's scores file."""
    content = read_json(path)
    if "segmenter" in content:
        return _unpack(*read_segcard(path, content, pictures), path)
    name = content.get("experiment")
    if not isinstance(name, str) or name not in experiments():
        raise DataError(
            f"{path}: neither a segcard nor a scores file of this bidsgate; give a "
            "<pipeline>_segcard.json or a scores_<experiment>.json"
        )
    scores = read_record(path, experiment(name).scores, content)
    return _checked(Findings(scores.pipeline, {name: scores}, source=str(path)))


def read_saved(name: str, path: Path) -> Findings:
    """A file that one of an experiment's own options of `segcard` names."""
    read = experiment(name).scorer.read_saved
    assert read
    return _checked(Findings("", {name: read(path)}, source=str(path)))


def _unpack(card: Segcard, details: Details, path: Path) -> Findings:
    try:
        scores = {}
        if not details.scores and card.evidence.keys() - {COST}:
            raise DataError("they hold no scan")
        for name, content in details.scores.items():
            if name not in experiments():
                raise DataError(f"it has the experiment {json.dumps(name)}, which is not known")
            failures = [each for each in card.failures if each.experiment == name]
            summary = card.evidence.get(evidence_key(name))
            whole = content | {"summary": summary, "failures": failures}
            scores[name] = experiment(name).scores.model_validate(whole)
    except ValueError as error:
        cause = ": ".join(str(error).splitlines()[:2])
        raise DataError(f"{path}: its details cannot be read ({cause}); make it again") from error
    found = Findings(card.segmenter, scores, details.runs, card.tools, card.notes, str(path))
    return _checked(replace(found, groups=card.groups, weakest_points=card.verdict.weakest_points))


def _checked(found: Findings) -> Findings:
    for name, scores in found.scores.items():
        try:
            own = experiment(name)
            for group, given in ((own.settings, scores.settings), (own.scoring, scores.scoring)):
                for each in group.declared():
                    each.checked(given.get(each.name))
        except UsageError as error:
            raise DataError(f"{found.source}: its settings are damaged ({error})") from error
        scans = [result.scan for result in scores.results]
        summarised = scores.summary.scans if scores.summary else 0
        if len(set(scans)) < len(scans) or len(scans) != summarised:
            raise DataError(
                f"{found.source}: its {name} results do not add up to its summary; "
                "give the file as bidsgate wrote it"
            )
    complete = {
        name: with_every_figure(experiment(name).section.figures, scores)
        for name, scores in found.scores.items()
    }
    return replace(found, scores=complete)


def refuse_unlike(name: str, first: Findings, second: Findings, what: str) -> None:
    """Figures that were made or scored under different rules do not mean the same."""
    one, other = first.scores[name], second.scores[name]
    mismatch = experiment(name).section.mismatch
    earlier = {result.scan: result.score for result in one.results}
    for result in other.results:
        if not mismatch or result.scan not in earlier:
            continue
        why = mismatch(earlier[result.scan], result.score)
        if why:
            raise DataError(
                f"the {name} results of {first.source} and {second.source} for {result.scan} "
                f"cannot be {what}: {why}"
            )
    may_differ = {each.name for each in PredictionSettings.declared()}
    may_differ |= {"seed", *experiment(name).may_differ}
    a, b = one.settings | one.scoring, other.settings | other.scoring
    if a.get("tool_kind") and b.get("tool_kind"):  # each kind is scored in its own way
        may_differ.remove("tool_kind")
    differing = sorted(key for key in (a.keys() & b.keys()) - may_differ if a[key] != b[key])
    if differing:
        key = differing[0]
        raise DataError(
            f"the {name} results of {first.source} and {second.source} differ in {flag(key)} "
            f"({a[key]} and {b[key]}), so they cannot be {what}; make them alike"
        )


def pool(segmenter: str, parts: Sequence[Findings]) -> Findings:
    """One tool's findings from several files, with each experiment summarised again."""
    scores = {}
    for name in experiments():
        having = [part for part in parts if name in part.scores]
        if having:
            scores[name] = _pooled(name, having).model_copy(update={"pipeline": segmenter})
    notes = [note for part in parts for note in part.notes]
    names = sorted({part.segmenter for part in parts} - {""})
    if len(names) > 1:
        notes.append(f"These results were saved under several names: {', '.join(names)}.")
    runs = dict.fromkeys(run for part in parts for run in part.runs)
    tools = {tool.digest: tool for part in parts for tool in part.tools}
    return Findings(
        segmenter,
        scores,
        list(runs),
        list(tools.values()),
        list(dict.fromkeys(notes)),
        groups=_pooled_groups(parts, scores),
    )


def _pooled_groups(parts: Sequence[Findings], scores: Mapping[str, Scores[Any, Any]]) -> Groups:
    """A scan that got a longer name in pooling keeps its group."""
    groups = merged(part.groups for part in parts)
    pooled_names = {result.scan for each in scores.values() for result in each.results}
    results = (result for part in parts for each in part.scores.values() for result in each.results)
    for result in results:
        for group_of in groups.values():
            if result.scan in group_of and _longer_name(result) in pooled_names:
                group_of[_longer_name(result)] = group_of[result.scan]
    return groups


def _longer_name(result: ScanResult[Any]) -> str:
    """For a scan that has several results in one experiment."""
    return f"{result.scan} ({result.cases_digest[:6]})"


def _pooled(name: str, parts: Sequence[Findings]) -> Scores[Any, Any]:
    first = parts[0].scores[name]
    if len(parts) == 1:
        return first
    for one, other in combinations(parts, 2):
        refuse_unlike(name, one, other, "pooled")
    sources: dict[str, list[tuple[ScanResult[Any], str]]] = {}
    for part in parts:
        for result in part.scores[name].results:
            seen = sources.setdefault(result.scan, [])
            earlier = next((file for each, file in seen if each.same_cases(result)), None)
            if earlier:
                raise DataError(
                    f"{earlier} and {part.source} both have {name} results for the same cases of "
                    f"{result.scan}; a case counts once, so give one of them"
                )
            seen.append((result, part.source))
    # A scan that was changed in several ways, as with other seeds, is still one subject's.
    results = [
        r.model_copy(update={"scan": _longer_name(r)}) if len(sources[r.scan]) > 1 else r
        for part in parts
        for r in part.scores[name].results
    ]
    results.sort(key=lambda result: result.scan)
    skipped = {scan for part in parts for scan in part.scores[name].skipped}
    scoring = experiment(name).scoring.pick(first.scoring)
    return first.model_copy(
        update={
            "results": results,
            "skipped": sorted(skipped - sources.keys()),
            "failures": [failure for part in parts for failure in part.scores[name].failures],
            "not_covered": [each for part in parts for each in part.scores[name].not_covered],
            "summary": experiment(name).summarise(results, scoring) if results else None,
        }
    )
