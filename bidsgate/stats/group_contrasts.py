"""`compare --by`: the main figures of two tools, in each group of scans."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from bidsgate.results.comparison import Contrast
from bidsgate.results.groups import Groups
from bidsgate.stats.contrasts import Compared, judge
from bidsgate.stats.groups import scans_by_group

_ALPHA = 0.025  # that chance alone fails some group


def contrasts_by_group(
    figures: Sequence[Compared], groups: Groups, margin: float | None
) -> dict[str, dict[str, list[Contrast]]]:
    """By column and value. The rule is that for the whole cohort, with one more demand.

    Among many small groups, some fall by chance. So a group is worse only if its fall also stands
    out from how the changes scatter within the other groups.
    """
    main = [each for each in figures if each.figure.main and not each.figure.group]
    scans = {scan for each in main for scan in each.paired.change_by_scan}
    members = {column: scans_by_group(group_of, scans) for column, group_of in groups.items()}
    tests = len(main) * sum(map(len, members.values()))
    found: dict[str, dict[str, list[Contrast]]] = {}
    for column, by_group in members.items():
        losses = {
            (each.experiment, each.figure.name): _losses_by_group(each, by_group) for each in main
        }
        found[column] = {}
        for group, own_scans in by_group.items():
            contrasts = judge([replace(each, only=frozenset(own_scans)) for each in main], margin)
            found[column][group] = [
                _for_a_group(each, _chance(losses[each.experiment, each.name], group) * tests)
                for each in contrasts
            ]
    return found


def _for_a_group(contrast: Contrast, chance: float) -> Contrast:
    """Only the whole cohort must be shown to lie within a margin."""
    changes = {"leads": False, "margin": None, "undecided": False, "subjects_needed": None}
    contrast = contrast.model_copy(update=changes)
    if contrast.finding == "worse" and chance >= _ALPHA:
        unclear = {"finding": "unclear", "grounds": [], "collapsed": [], "fault": ""}
        return contrast.model_copy(update=unclear)
    return contrast


def _losses_by_group(
    compared: Compared, by_group: Mapping[str, set[str]]
) -> dict[str, list[float]]:
    """Each subject's loss."""
    losses = {}
    for group, scans in by_group.items():
        paired = compared.paired.of_scans(scans)
        before, after = paired.before.by_subject(), paired.after.by_subject()
        if before:
            losses[group] = [paired.sign * (after[name] - before[name]) for name in before]
    return losses


def _chance(losses: Mapping[str, Sequence[float]], group: str) -> float:
    """Of so large a mean loss, by Student's test. The group's own scatter is the last resort."""
    from scipy.special import stdtr

    own = losses[group]
    scattered = [each for name, each in losses.items() if name != group and len(each) > 1] or [own]
    freedom = sum(len(each) - 1 for each in scattered)
    if not freedom:
        return 1.0
    means = map(fmean, scattered)
    squares = sum(
        (x - mean) ** 2 for each, mean in zip(scattered, means, strict=True) for x in each
    )
    if not squares:
        return 0.0
    return float(stdtr(freedom, -fmean(own) / math.sqrt(squares / freedom / len(own))))
