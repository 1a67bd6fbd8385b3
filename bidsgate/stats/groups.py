"""A figure in each group of scans, and whether a group is plainly worse than the rest."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bidsgate.results.groups import NO_GROUP
from bidsgate.stats.figures import Figure
from bidsgate.stats.observations import Observations
from bidsgate.stats.ranking import distances_from_target

_ALPHA = 0.025  # that any group is wrongly called worse by the test
# Gaps, in smallest changes that matter. For a Dice they are 0.05 and 0.2.
_LEAST_GAP = 2.5
_WIDE_GAP = 10
_WIDE_SHARE = 0.5  # of the larger value


@dataclass(frozen=True)
class Shortfall:
    """A group's figure, and that of all other scans."""

    value: float
    elsewhere: float
    share: float
    """The gap, as a share of the larger of the two."""


def scans_by_group(group_of: Mapping[str, str], scans: Iterable[str]) -> dict[str, set[str]]:
    """In the order of the groups' names."""
    found: dict[str, set[str]] = {}
    for scan in scans:
        found.setdefault(group_of.get(scan, NO_GROUP), set()).add(scan)
    return dict(sorted(found.items()))


def shortfall(
    figure: Figure, seen: Observations, scans: set[str], matters: float, tests: int
) -> Shortfall | None:
    """None unless these scans are plainly worse than the others, among so many `tests`.

    They are if the gap matters and is beyond chance; or, since a group may be too small for a
    test, if it is very wide and each of their subjects is worse than each of the others.
    """
    inside, outside = seen.of_scans(scans), seen.of_scans(set(seen.scans) - scans)
    if inside.value is None or outside.value is None:
        return None
    sign = 1 if figure.better == "higher" else -1
    own, others = (distances_from_target(figure, each) for each in (inside, outside))
    assert own.value is not None
    assert others.value is not None
    gap = sign * (others.value - own.value)
    if gap < _LEAST_GAP * matters:
        return None
    own_subjects = [sign * value for value in own.by_subject().values()]
    other_subjects = [sign * value for value in others.by_subject().values()]
    share = min(gap / max(abs(own.value), abs(others.value)), 1)
    is_wide = gap >= _WIDE_GAP * matters and share >= _WIDE_SHARE
    is_apart = is_wide and max(own_subjects) < min(other_subjects)
    if not is_apart and _chance_of_so_low(own_subjects, other_subjects) >= _ALPHA / tests:
        return None
    return Shortfall(inside.value, outside.value, share)


def _chance_of_so_low(own: list[float], others: list[float]) -> float:
    """Student's one-sided test. The spread is pooled, so a group may be a single subject."""
    from scipy.special import stdtr

    freedom = len(own) + len(others) - 2
    squares = float(np.var(own) * len(own) + np.var(others) * len(others))
    if freedom < 1 or not squares:
        return 1.0
    error = math.sqrt(squares / freedom * (1 / len(own) + 1 / len(others)))
    return float(stdtr(freedom, (np.mean(own) - np.mean(others)) / error))
