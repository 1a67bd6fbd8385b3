"""`--by`: an experiment's figures in each group of scans."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bidsgate.engine.registry import experiment
from bidsgate.errors import DataError, UsageError
from bidsgate.results.base import Scores
from bidsgate.results.groups import GroupEvidence, Groups
from bidsgate.stats import pooled
from bidsgate.stats.figures import Figure
from bidsgate.stats.groups import Shortfall, scans_by_group, shortfall
from bidsgate.storage.tables import column_name


@dataclass(frozen=True)
class WorseGroup:
    column: str
    group: str
    scans: int
    figure: Figure
    shortfall: Shortfall


def splittable(figures: Iterable[Figure]) -> list[Figure]:
    """The figures that each scan has a value of, but not those of one size or structure."""
    return [figure for figure in figures if figure.has_scan_values and not figure.group]


def evidence_by_group(scores: Scores[Any, Any], groups: Groups) -> dict[str, dict[str, Any]]:
    """`evidence.<experiment>.by`: a `GroupEvidence` as JSON, by column and by its value."""
    figures = splittable(experiment(scores.experiment).section.figures_of(scores.results))
    # Once for the whole cohort, since under --budget a scan's values depend on the other scans.
    observed = [(figure, figure.observe(scores.results)) for figure in figures]
    failed = {failure.scan for failure in scores.failures}
    every_scan = failed | {result.scan for result in scores.results}
    found: dict[str, dict[str, Any]] = {}
    for column, group_of in groups.items():
        found[column] = {}
        for group, scans in scans_by_group(group_of, every_scan).items():
            results = [result for result in scores.results if result.scan in scans]
            estimates = {}
            for figure, seen in observed:
                if results:
                    estimates[figure.key] = figure.estimate_from(seen.of_scans(scans), results)
                else:
                    estimates[figure.key] = pooled.Estimate(
                        None, why="none of its scans was scored"
                    )
            found[column][group] = GroupEvidence(
                **pooled.fields(**estimates),
                scans=len(results),
                subjects=len({result.subject for result in results}),
                failed_scans=len(failed & scans),
            ).model_dump(mode="json")
    return found


def worse_groups(scores: Mapping[str, Scores[Any, Any]], groups: Groups) -> Iterator[WorseGroup]:
    """The groups that are plainly worse than the other scans, in any main figure."""
    main = [
        (figure, own.results)
        for name, own in scores.items()
        for figure in splittable(experiment(name).section.figures_of(own.results))
        if figure.main and own.results
    ]
    tests = len(main) * sum(len(set(group_of.values())) for group_of in groups.values())
    if not tests:
        return
    for figure, results in main:
        seen, matters = figure.observe(results), figure.smallest_change(results)
        for column, group_of in groups.items():
            for group, scans in scans_by_group(group_of, seen.scans).items():
                found = shortfall(figure, seen, scans, matters, tests)
                if found:
                    yield WorseGroup(column, group, len(scans), figure, found)


def merged(of_cards: Iterable[Groups]) -> Groups:
    """The groups that any of several cards has."""
    found: Groups = {}
    for groups in of_cards:
        for column, group_of in groups.items():
            known = found.setdefault(column, {})
            for scan, group in group_of.items():
                if known.setdefault(scan, group).casefold() != group.casefold():
                    raise DataError(
                        f"the cards differ in the {column} of {scan} ({known[scan]} and {group}); "
                        f"make the outdated one again with group --by {column}"
                    )
    return found


def chosen(groups: Groups, columns: Sequence[str]) -> Groups:
    """Those that `--by` names among the stored ones; all of them without it."""
    if not columns:
        return groups
    stored = {column_name(column): group_of for column, group_of in groups.items()}
    for column in columns:
        if column_name(column) not in stored:
            raise UsageError(
                f"--by {column}: no card says which {column} each scan has; make one again with "
                f"group --by {column}, which runs no tool"
            )
    return {column: stored[column_name(column)] for column in columns}
