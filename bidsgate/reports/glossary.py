"""The terms of a page. Each experiment adds its own, as `Section.terms`."""

from __future__ import annotations

from collections.abc import Iterable

from bidsgate.engine.registry import experiment

_TERMS = {
    "Scan": "The images of one visit of one subject, as they are in your dataset.",
    "Case": "A copy of a scan with a known change, on which the tool is run.",
    "Clean twin": "A copy of a scan with no change. It shows what the tool marks there anyway.",
    "Truth": "What was put into a case, and so what a perfect tool would report.",
    "Dice": "The overlap of two masks, from 0 (none) to 1 (the same): twice their common volume, "
    "over the sum of their volumes.",
    "95 % interval": "Where the figure would probably lie with many more subjects like these. One "
    "marked † is not over subjects, often as they are too few, and holds for these scans only.",
    "Requirement": "A bound on a figure, set with --require. The card fails if one is missed.",
}


def glossary(names: Iterable[str]) -> list[tuple[str, str]]:
    """The terms of these experiments with their meanings, in alphabetical order."""
    terms = dict(_TERMS)
    for name in names:
        for term, meaning in experiment(name).section.terms.items():
            terms.setdefault(term[:1].upper() + term[1:], meaning)
    return sorted(terms.items(), key=lambda item: item[0].lower())
