"""The images that the tool read, with its labels on them, on a card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from bidsgate.imaging.pictures import label_colour
from bidsgate.reports.blocks import Pictures
from bidsgate.results.base import Picture, Scores

_MOST_IN_LEGEND = 12


def output_pictures(scores: Mapping[str, Scores[Any, Any]]) -> Iterator[Pictures]:
    """One picture of each scan, if any experiment drew them."""
    pictures: dict[str, Picture] = {}
    names: dict[int, str] = {}
    for result in (result for each in scores.values() for result in each.results):
        if result.output and result.output.picture:
            pictures.setdefault(result.scan, result.output.picture.of_scan(result.scan))
            names.update(result.output.labels)
    if not pictures:
        return
    caption = (
        "Above, the images. Below, the same with the output, on the slice that has most of it."
    )
    legend = [(label_colour(label), name) for label, name in sorted(names.items())]
    if len(legend) > _MOST_IN_LEGEND:
        caption += f" Each of its {len(legend):,} labels has a colour of its own."
        legend = []
    yield Pictures(
        "What the tool read, and what it marked", list(pictures.values()), caption, legend, limit=12
    )
