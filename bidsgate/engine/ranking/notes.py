"""The notes under a ranking, which say how far its order can be relied on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bidsgate.engine.ranking.criteria import Criterion
from bidsgate.engine.ranking.entrants import Entrant
from bidsgate.stats.intervals import MIN_SUBJECTS


def ranking_notes(
    entrants: Sequence[Entrant], criteria: Sequence[Criterion], at_own_best: bool, can_test: bool
) -> Iterator[str]:
    if not can_test and len(entrants) > 1:
        yield (
            f"With under {MIN_SUBJECTS} subjects no difference can be tested, so this order holds "
            "for these scans only."
        )
    if any(each.counts_failures for each in criteria):
        yield (
            "A scan that a tool could not be scored on, and another could, counts at the worst in "
            "the order. The tool's own card leaves it out."
        )
    for name in dict.fromkeys(name for each in entrants for name in each.scored):
        without = [each.name for each in entrants if name not in each.scored]
        if without:
            yield f"The {name} experiment is left out, since {', '.join(without)} did not take it."
    ranked_on = {each.measured[0].experiment for each in criteria}
    yield from _doubt_notes(entrants, ranked_on)
    if at_own_best:
        yield from _tuning_notes(entrants, criteria[0], can_test)


def _doubt_notes(entrants: Sequence[Entrant], experiments: set[str]) -> Iterator[str]:
    """A note for each doubt about these experiments, which names the tools that it concerns."""
    doubts: list[str] = []
    for entrant in entrants:
        doubts += [doubt for name, doubt in entrant.doubts.items() if doubt and name in experiments]
    for doubt in dict.fromkeys(doubts):
        doubted = ", ".join(each.name for each in entrants if doubt in each.doubts.values())
        yield f"Do not rely on the rank of {doubted}: {doubt}."


def _tuning_notes(
    entrants: Sequence[Entrant], criterion: Criterion, can_test: bool
) -> Iterator[str]:
    if can_test:
        yield "Each subject counts at the setting that the other subjects chose."
    yield from _overfitting_notes(entrants, criterion)
    yield "The weakest points are those of the settings that the cards were scored with."
    untuned = [each.name for each in entrants if not each.tuned(criterion.name)]
    if untuned:
        yield f"Not tuned, and so ranked as scored: {', '.join(untuned)}."


def _overfitting_notes(entrants: Sequence[Entrant], criterion: Criterion) -> Iterator[str]:
    """A note on each tool whose best does not hold on subjects that did not choose the setting."""
    for entrant in entrants:
        tuned, held_out = entrant.tuned(criterion.name), entrant.held_out(criterion.name)
        if tuned is None or held_out is None:
            continue
        best, expected = tuned.on_card.value or 0.0, held_out.on_card.value or 0.0
        if best - expected > criterion.smallest_change:
            yield (
                f"Do not rely on the setting of {entrant.name}: it scores {best:.2f} on the "
                f"subjects that chose it, but {expected:.2f} on those held out. "
                "Tune it on more subjects."
            )
