"""Two tools' outlines where they differ most: on virtual patients, and on the untouched scans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bidsgate.engine.at_hand import AtHand
from bidsgate.errors import BidsgateError
from bidsgate.imaging import Array, Image
from bidsgate.imaging.morphology import dilate, label
from bidsgate.imaging.pictures import (
    BLUE,
    ORANGE,
    PINK,
    Outline,
    Panel,
    close_up,
    find_brain,
    strip,
)
from bidsgate.imaging.resample import resample_like
from bidsgate.reports.blocks import Block, Pictures, Text
from bidsgate.reports.numbers import number
from bidsgate.results.base import Picture, ScanResult
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.comparison import Challenger
from bidsgate.results.sketch import MaskSketch
from bidsgate.results.untouched import WHOLE_MASK

if TYPE_CHECKING:
    from bidsgate.engine.context import ScoringContext
from bidsgate.stats import sketch

_SCANS = 2  # of each kind; each takes some tenths of a second
_LEAST_DIFFERENCE = 0.05  # of the lesion load, or in Dice; less is not seen in a picture
_LEAST_MM3 = 30  # a smaller part of a lesion is no picture's worth
_AROUND_ADDED_MM = 3
_NAME_LETTERS = 24
_NOT_AT_HAND = (
    "A card keeps no mask. To see both tools' outlines, compare the cards where the group level "
    "wrote them, under two names, while the tools' outputs are there."
)


@dataclass(frozen=True)
class _Candidate:
    """Two tools' results for one scan of one experiment, and the structure that differs most."""

    experiment: str
    results: tuple[ScanResult[Any], ScanResult[Any]]
    key: str
    difference: float

    @property
    def scan(self) -> str:
        return self.results[0].scan


@dataclass(frozen=True)
class _Scene:
    """A case's image, with each tool's mask on its grid."""

    image: Image
    brain: Image
    first: Array
    second: Array
    truth: Array | None = None

    def panels(self, names: Sequence[str]) -> list[Panel]:
        truth = [] if self.truth is None else [Outline(self.image.with_data(self.truth), BLUE)]
        panels = [Panel(self.image, "", truth)]
        for name, mask, colour in zip(
            names, (self.first, self.second), (PINK, ORANGE), strict=True
        ):
            outlines = [*truth, Outline(self.image.with_data(mask), colour)]
            panels.append(Panel(self.image, name[:_NAME_LETTERS], outlines))
        return panels

    def ml(self, mask: Array) -> str:
        return number(np.count_nonzero(mask) * self.image.grid.voxel_mm3 / 1000, "ml")

    def where_most_differs(self, names: Sequence[str], caption: str) -> Picture:
        """The axial slice on which the two masks differ most."""
        differing = self.image.with_data(self.first ^ self.second).canonical()
        level = differing.data.sum(axis=(0, 1)).argmax()
        columns, rows, _ = differing.grid.shape
        at_mm = differing.grid.to_world([columns / 2, rows / 2, level])
        return strip(self.panels(names), self.brain, at_mm=at_mm, pixels=360, caption=caption)

    def largest_piece(self, mask: Array) -> tuple[Array, float]:
        """A point in the largest piece of a mask that is not empty, and its volume in mm³."""
        pieces, _ = label(mask, 18)
        voxels = np.argwhere(pieces == np.bincount(pieces[mask]).argmax())
        middle = voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()]
        return self.image.grid.to_world(middle), len(voxels) * self.image.grid.voxel_mm3


def outlines(first: str, other: Challenger, tools: tuple[AtHand, AtHand]) -> list[Block]:
    names = (first, other.segmenter)
    legend = [(PINK, first), (ORANGE, other.segmenter)]
    virtual, real = _virtual_candidates(tools), _real_candidates(tools, other)
    blocks: list[Block] = []
    for title, candidates, draw, key in (
        ("On virtual patients", virtual, _on_virtual, [(BLUE, "the true lesions"), *legend]),
        ("On the untouched scans", real, _on_real, legend),
    ):
        pictures: list[Picture] = []
        for candidate in candidates[:_SCANS]:
            before = tools[0].context(candidate.experiment, candidate.results[0])
            after = before and tools[1].context(candidate.experiment, candidate.results[1])
            if before and after:
                with suppress(BidsgateError):  # a case that was discarded has no image
                    pictures += draw(candidate, before, after, names)
        if pictures:
            blocks.append(Pictures(title, pictures, legend=key))
    if not blocks and (virtual or real):
        blocks.append(Text(_NOT_AT_HAND))
    return blocks


def _pairs(tools: tuple[AtHand, AtHand]) -> Iterator[tuple[str, Any, Any]]:
    """Each experiment's results for each scan, where both have the output on the untouched scan."""
    for name, scores in tools[0].scores.items():
        if name in tools[1].scores:
            later = {each.scan: each for each in tools[1].scores[name].results if each.untouched}
            for result in scores.results:
                if result.untouched and result.scan in later:
                    yield name, result, later[result.scan]


def _differing_mm3(first: MaskSketch, second: MaskSketch) -> float:
    found = sketch.turnover(first, second)
    return found.lost_mm3 + found.gained_mm3


def _virtual_candidates(tools: tuple[AtHand, AtHand]) -> list[_Candidate]:
    """The scans whose marks differ, most of all for their lesion load first."""
    found = []
    for name, one, two in _pairs(tools):
        before, after = one.untouched.beside_truth, two.untouched.beside_truth
        if before and after and before.false and after.false:
            differing_mm3 = _differing_mm3(before.on_added, after.on_added)
            differing_mm3 += _differing_mm3(before.false, after.false)
            share = differing_mm3 / before.added_mm3
            if share > _LEAST_DIFFERENCE:
                found.append(_Candidate(name, (one, two), WHOLE_MASK, share))
    return sorted(found, key=lambda each: -each.difference)


def _real_candidates(tools: tuple[AtHand, AtHand], other: Challenger) -> list[_Candidate]:
    """Each scan whose outlines differ, with the unexplained and least alike first."""
    unexplained = {(scan.scan, each.key) for scan in other.untouched for each in scan.unexplained}
    by_scan: dict[str, _Candidate] = {}
    pairs = sorted(_pairs(tools), key=lambda pair: pair[1].untouched.read_on != CLEAN)
    for name, one, two in pairs:
        before, after = one.untouched.structures, two.untouched.structures
        differences = {}
        for key, structure in (before | after).items():
            if structure.sketch:
                dice: float | None = 0.0
                if key in before and key in after:
                    dice = sketch.dice(before[key].sketch, after[key].sketch)
                if dice is not None and (one.scan, key) in unexplained:
                    differences[key] = 2 - dice
                elif dice is not None and 1 - dice > _LEAST_DIFFERENCE:
                    differences[key] = 1 - dice
        if differences and one.scan not in by_scan:
            key = max(differences, key=differences.__getitem__)
            by_scan[one.scan] = _Candidate(name, (one, two), key, differences[key])
    return sorted(by_scan.values(), key=lambda each: -each.difference)


def _scene(before: ScoringContext, after: ScoringContext, case: Case, key: str) -> _Scene:
    """A virtual patient's map of tissues saves the search for its brain."""
    from bidsgate.engine.readers import reader_for  # most comparisons read no image

    outputs = [reader_for(context, case).read(case) for context in (before, after)]
    channel = outputs[0].modality
    image = before.image(case, channel)
    masks = []
    for output in outputs:
        assert output.labels
        masks.append(resample_like(output.labels, image.grid).data == int(key))
    if "desc-tissues_dseg.nii.gz" in before.record.truth:
        tissues = before.truth_image("tissues", "dseg")
        brain = tissues.with_data(tissues.data > 0)
    else:
        brain = find_brain(image, channel)
    return _Scene(image, brain, masks[0], masks[1])


def _truth(context: ScoringContext, desc: str, suffix: str, scene: _Scene) -> Array:
    return resample_like(context.truth_image(desc, suffix), scene.image.grid).data > 0


def _on_virtual(
    candidate: _Candidate, before: ScoringContext, after: ScoringContext, names: Sequence[str]
) -> Iterator[Picture]:
    """The slice that differs most, and the most that each tool misses of what the other finds."""
    case = before.record.cases[0]
    scene = _scene(before, after, case, WHOLE_MASK)
    truth = _truth(before, case.condition, "dseg", scene)
    judged = ~_truth(before, f"{case.condition}Unjudged", "mask", scene)
    first, second = scene.first & judged, scene.second & judged
    scene = _Scene(scene.image, scene.brain, first, second, truth)
    panels = scene.panels(names)
    caption = (
        f"{candidate.scan}: of {scene.ml(truth)} of lesions, {names[0]} marks "
        f"{scene.ml(first & truth)} and {names[1]} {scene.ml(second & truth)}. They mark "
        f"{scene.ml(first & ~truth)} and {scene.ml(second & ~truth)} falsely."
    )
    yield scene.where_most_differs(names, caption)
    for finder, misser, missed in (
        (names[0], names[1], truth & first & ~second),
        (names[1], names[0], truth & second & ~first),
    ):
        if missed.any():
            point_mm, volume_mm3 = scene.largest_piece(missed)
            if volume_mm3 >= _LEAST_MM3:
                size = number(volume_mm3, "mm³")
                caption = (
                    f"{candidate.scan}: {size} of lesion that {finder} marks and {misser} misses."
                )
                yield close_up(panels, scene.brain, point_mm, caption=caption)


def _on_real(
    candidate: _Candidate, before: ScoringContext, after: ScoringContext, names: Sequence[str]
) -> Iterator[Picture]:
    one, two = (result.untouched for result in candidate.results)
    assert one
    assert two
    case = before.case(one.read_on)
    assert case
    scene = _scene(before, after, case, candidate.key)
    name = (one.structures | two.structures)[candidate.key].name
    ml = [number(each.volume_of(candidate.key) / 1000, "ml") for each in (one, two)]
    caption = f"{candidate.scan}, {name}: {names[0]} marks {ml[0]}, and {names[1]} {ml[1]}."
    if one.beside_truth and one.read_on != CLEAN:
        added = _truth(before, case.condition, "dseg", scene)
        elsewhere = ~dilate(added, _AROUND_ADDED_MM, scene.image.grid.spacing_mm)
        scene = _Scene(scene.image, scene.brain, scene.first & elsewhere, scene.second & elsewhere)
        caption += " The marks on lesions that were added are left out."
    yield scene.where_most_differs(names, caption)
