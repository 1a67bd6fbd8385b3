"""What the tools are ranked by, and each tool's score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.engine.ranking.entrants import Entrant, Measured
from bidsgate.errors import DataError, UsageError
from bidsgate.stats.contrasts import LARGE_STEPS
from bidsgate.stats.figures import Figure
from bidsgate.stats.observations import Observations
from bidsgate.stats.ranking import Jackknife, distances_from_target, with_failures_at_worst

# Experiments whose main figure is a tool's accuracy as a whole, the more trusted first. The others
# each measure one virtue, which a bad tool can have.
_OF_ACCURACY = ("reference", "virtual")
_STEP_OF_NO_TOLERANCE = 0.01  # for a share in which any change matters, such as of flipped runs


@dataclass(frozen=True)
class Criterion:
    """One figure of all the tools, in their order."""

    name: str
    figure: Figure
    measured: Sequence[Measured]
    seen: Sequence[Observations]
    """With failed scans at the worst, and as distances if the figure has a best value."""
    smallest_change: float
    """The smallest that matters: the least over the tools, or 0 if the figure declares none."""

    @classmethod
    def of(cls, name: str, entrants: Sequence[Entrant], at_own_best: bool) -> Criterion:
        first = entrants[0].figures[name]
        if at_own_best:
            measured = [each.at_own_best(name) for each in entrants]
        else:
            measured = [each.figures[name] for each in entrants]
        seen = [distances_from_target(first.figure, each.seen) for each in measured]
        unscored = [
            each.failed[first.experiment] - each.scored[first.experiment] for each in entrants
        ]
        changes = [each.smallest_change for each in measured if each.smallest_change]
        smallest_change = min(changes, default=0.0)
        seen = with_failures_at_worst(first.figure, seen, unscored, smallest_change)
        return cls(name, first.figure, measured, seen, smallest_change)

    @property
    def counts_failures(self) -> bool:
        """Whether a failed scan makes some tool's value differ from that on its card."""
        pairs = zip(self.seen, self.measured, strict=True)
        return any(len(with_failures) > len(own.seen) for with_failures, own in pairs)

    @property
    def weight(self) -> float:
        """Its weight in the mean shortfall. As in `compare`, a minor figure counts for less."""
        return 1.0 if self.figure.main or self.figure.exact else 1 / LARGE_STEPS

    @property
    def sign(self) -> int:
        """The sign of a change for the better."""
        return 1 if self.figure.better == "higher" else -1


def shared_figures(entrants: Sequence[Entrant]) -> dict[str, Measured]:
    """The figures that all cards declare and some tool has a value of, as the first has them."""
    found = {}
    for name, measured in entrants[0].figures.items():
        is_shared = all(name in each.figures for each in entrants)
        if is_shared and any(len(each.figures[name].seen) for each in entrants):
            found[name] = measured
    return found


def choose_figures(entrants: Sequence[Entrant], asked: str | None) -> list[str]:
    """The names of the figures to rank by."""
    shared = shared_figures(entrants)
    if asked:
        if asked not in shared or shared[asked].figure.better is None:
            raise UsageError(
                f"--figure: the cards cannot be ranked by {asked}, which needs a better direction "
                "and a value on each scan of every card; give another, such as "
                f"{_main_figures(shared)[0]}"
            )
        return [asked]
    main = _main_figures(shared)

    def scans_scored(name: str) -> int:
        experiment = shared[name].experiment
        return len({scan for each in entrants for scan in each.scored[experiment]})

    def every_tool_has(name: str) -> bool:
        return name in shared and all(len(each.figures[name].seen) for each in entrants)

    of_accuracy = []
    for experiment in _OF_ACCURACY:
        of_accuracy += [name for name in main if shared[name].experiment == experiment]
    if of_accuracy:
        return [max(of_accuracy, key=scans_scored)]
    # A minor figure may be undefined for a good tool, so it counts only if every tool has it.
    return [name for name in entrants[0].counted if name in main or every_tool_has(name)]


def _main_figures(shared: dict[str, Measured]) -> list[str]:
    names = [name for name, each in shared.items() if each.figure.main and not each.figure.group]
    if not names:
        raise DataError(
            "the cards have no main figure in common; score every tool on the same experiments"
        )
    return names


def merit(criteria: Sequence[Criterion], tool: int, subjects: Sequence[str]) -> Jackknife | None:
    """A tool's score, of which more is better; None if it has none of the figures.

    With one figure, the score is in that figure's unit. With several, it is the mean of how far the
    tool lies behind the best in each. The distances are counted in smallest changes that matter,
    so that no unit outweighs another.
    """
    values, without, weights = [], [], []
    for criterion in criteria:
        if not len(criterion.seen[tool]):
            continue
        own = Jackknife.of(criterion.seen[tool], subjects)
        origin, scale = 0.0, float(criterion.sign)
        if len(criteria) > 1:
            known = [each.value for each in criterion.seen if each.value is not None]
            origin = max(known, key=lambda value: criterion.sign * value)
            scale /= criterion.smallest_change or _STEP_OF_NO_TOLERANCE
        weights.append(criterion.weight)
        values.append((own.value - origin) * scale)
        without.append((own.without - origin) * scale)
    if not values:
        return None
    mean = float(np.average(values, weights=weights))
    return Jackknife(mean, np.average(without, axis=0, weights=weights))
