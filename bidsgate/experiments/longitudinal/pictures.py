"""The first and the last visit, side by side and in turn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.experiments.longitudinal.records import SeriesLesion, SeriesTruth, Visit
from bidsgate.imaging import Array, Image
from bidsgate.imaging.pictures import Outline, Panel, close_up, flicker, strip
from bidsgate.results.base import Picture
from bidsgate.transforms.acquisition import movement_matrix

_PICTURED = 16
_SLICE_MM = 2.5  # a lesion whose centre is this near to a slice shows on it


@dataclass(frozen=True)
class Still:
    """A visit, shown with the head's movement undone."""

    visit: Visit
    image: Image
    labels: Image

    @property
    def back(self) -> Array:
        return np.linalg.inv(movement_matrix(self.visit.rescan))

    def panel(self, label: str, outlined: bool = True, at_mm: Array | None = None) -> Panel:
        outlines = [Outline(self.labels.moved(self.back))] if outlined else []
        return Panel(self.image.moved(self.back), label, outlines, at_mm=at_mm)

    def site_mm(self, lesion: SeriesLesion) -> Array:
        """For the first visit."""
        return (self.back @ [*lesion.centres_mm[0], 1])[:3]


def gallery(truth: SeriesTruth, first: Still, last: Still, brain: Image) -> list[Picture]:
    """The flicker, then each lesion that changes. `brain` lies in the source's world."""
    changing = [each for each in truth.lesions if each.design not in ("stable", "disturbed")]
    changing = sorted(changing[:_PICTURED], key=lambda each: each.design)
    sites_mm = np.array([first.site_mm(each) for each in changing or truth.lesions])
    together = np.abs(sites_mm[:, 2] - sites_mm[:, 2:]) < _SLICE_MM
    pictures = [
        flicker(
            [each.panel(f"year {each.visit.time_years:g}", False) for each in (first, last)],
            brain,
            at_mm=sites_mm[together.sum(axis=1).argmax()],
            caption="The first and the last visit in turn, with the head's movement undone",
        )
    ]
    panels = [
        panel
        for lesion in changing
        for panel in (
            first.panel(f"{lesion.index}: before", at_mm=first.site_mm(lesion)),
            last.panel(lesion.design, at_mm=first.site_mm(lesion)),
        )
    ]
    if panels:
        caption = (
            "Lesions that change, at the first and the last visit, with their labels outlined. "
            "A resolved lesion should leave no trace."
        )
        at_mm = sites_mm[0]
        pictures.append(strip(panels, brain, at_mm=at_mm, width_mm=40, columns=4, caption=caption))
    return pictures


def miscalled(
    lesion: SeriesLesion, first: Still, last: Still, brain: Image, caption: str
) -> Picture:
    panels = [each.panel(each.visit.name) for each in (first, last)]
    return close_up(panels, brain, first.site_mm(lesion), caption=caption)
