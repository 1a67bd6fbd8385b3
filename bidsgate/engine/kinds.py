"""Deciding what kind of tool a pipeline is. It is decided once, and stored with the pipeline.

A broken release can look like a sound tool of another kind: a lesion segmenter that marks the whole
brain is a steady brain extractor. So its outputs are read as those of the release before it.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from bidsgate.engine import remembered_options
from bidsgate.engine.outputs import locate_outputs
from bidsgate.engine.ownership import refuse_other_kind
from bidsgate.engine.registry import experiment, experiments
from bidsgate.errors import BidsgateError
from bidsgate.imaging import Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.results.cases import CaseManifest
from bidsgate.results.structures import (
    DESCRIPTIONS,
    LARGE_MM3,
    MOST_LESION_MM3,
    ORGAN_MM3,
    ToolKind,
)
from bidsgate.settings.common import Pipeline
from bidsgate.settings.prediction import PredictionSettings, brats_protocol
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import is_table, pick_output
from bidsgate.storage.segmentations import Segmentation, read_segmentation

log = logging.getLogger("bidsgate")

_VOTES = 3  # outputs that are looked at, since a tool may go wrong on one scan
_SKULL_MM3 = 2_600_000  # more than any skull holds
_LESION_MM3 = 300  # most lesions are smaller, and most labelled structures larger
_MOST_PARTS, _MOST_PIECES = 4, 10  # the ventricles are four parts; a few specks may come with them
_SHARE_IN_PARTS = 0.98  # of a structure's volume; the specks have the rest
_TUMOUR_TISSUES = 4  # BraTS numbers them from 1 to 4
_FREESURFER_LESIONS = {77, 99}  # the labels WM-hypointensities and Lesion


class PipelineKind:
    """The kind of one pipeline, whose outputs are read with the options in `scoring`."""

    def __init__(
        self, layout: Layout, pipeline: str, scoring: PredictionSettings, lesions_expected: bool
    ) -> None:
        """With `lesions_expected`, the cases are a test of lesion masks, so any mask is one."""
        self._layout, self._pipeline, self._scoring = layout, pipeline, scoring
        self._lesions_expected = lesions_expected
        # One label of a label map is another kind of output than the whole map.
        self._reading = " ".join(map(str, sorted(scoring.pred_label)))
        if scoring.threshold is not None:
            self._reading = "threshold"
        # Predictions that the user gives without a pipeline's name may be of any tool.
        unnamed = bool(scoring.pred) and pipeline == Pipeline().name
        self._is_stored = layout == Layout.app(layout.top) and not unnamed

    def of(self, output: Path) -> ToolKind | None:
        """The kind that was stated or stored, or else that which an output shows, if any."""
        if self._scoring.tool_kind:
            return cast(ToolKind, self._scoring.tool_kind)
        if is_table(output):
            return "volumes"
        if brats_protocol(self._scoring) and not self._lesions_expected:
            return "labels"  # also where a scan has only one of them
        stored = self.stored()
        if stored and not (self._scoring.pred or self._lesions_expected):
            return stored
        found = self._segmentation(output)
        if _is_label_map(found):
            return "labels"
        if self._lesions_expected:
            return "lesions"
        return stored or recognise(found)

    def stored(self) -> ToolKind | None:
        if not self._is_stored:
            return None
        return remembered_options.recall_kind(self._layout, self._pipeline, self._reading)

    def store(self, kind: ToolKind) -> None:
        """Keep the kind for later runs, unless it only shows which file the user chose.

        A tool may write tables beside its images, and `--pred` may name any of its files.
        """
        chosen_by_user = kind == "volumes" or (kind == "labels" and self._scoring.pred)
        if self._is_stored and not chosen_by_user:
            with suppress(BidsgateError):  # cases on a read-only disk can still be scored
                remembered_options.remember_kind(self._layout, self._pipeline, self._reading, kind)

    def describe(self, kind: ToolKind) -> str:
        """For the log. Call it before `store`."""
        text = f"is read as {DESCRIPTIONS[kind]}"
        if not self._scoring.tool_kind and self.stored() == kind:
            text += ", as before"
        return f"{text} (--tool-kind)"

    def _segmentation(self, output: Path) -> Segmentation:
        scoring = self._scoring
        path = pick_output(output, scoring, output.name)
        return read_segmentation(path, scoring.pred_label, scoring.threshold)


def with_tool_kind(
    layout: Layout, pipeline: str, scoring: Mapping[str, Any], records: Sequence[CaseManifest]
) -> dict[str, Any]:
    """Each experiment's scoring options, with the pipeline's kind in them."""
    refuse_other_kind(scoring)
    # An experiment that scores one kind of tool needs no decision.
    kinds = {name: experiment(name).tool_kinds for name in scoring}
    reading = [name for name in scoring if kinds[name] and hasattr(scoring[name], "tool_kind")]
    undecided = [name for name in reading if len(kinds[name]) > 1]
    kind = None
    if undecided:
        readable = [name for name, each in experiments().items() if each.tool_kinds]
        ready = [record for record in records if record.cases and record.experiment in readable]
        ready.sort(key=lambda record: record.experiment not in undecided)
        lesions_expected = any(scores_only_lesions(name) for name in reading) or any(
            experiment(record.experiment).scorer.tests_lesions(record) for record in ready
        )
        kind = _decide(layout, pipeline, scoring[undecided[0]], ready, lesions_expected)
    settled = dict(scoring)
    for name in reading:
        own = kind if name in undecided else kinds[name][0]
        settled[name] = replace(scoring[name], tool_kind=own)
    return settled


def is_assumed(given: Any, settled: Any) -> bool:
    """Whether only its looks made a mask a structure, from the options before and after."""
    if getattr(settled, "tool_kind", None) != "structure":
        return False
    return not (given.tool_kind or given.pred_label)


def scores_only_lesions(name: str) -> bool:
    return tuple(experiment(name).tool_kinds) == ("lesions",)


def _decide(
    layout: Layout,
    pipeline: str,
    scoring: PredictionSettings,
    records: Sequence[CaseManifest],
    lesions_expected: bool,
) -> ToolKind | None:
    """`None` if no output can be read, or none marks anything."""
    decision = PipelineKind(layout, pipeline, scoring, lesions_expected)

    def votes() -> Iterator[ToolKind | None]:
        for record in records:
            first = record.model_copy(update={"cases": record.cases[:1], "visit_sets": []})
            (outputs,) = locate_outputs(layout, pipeline, scoring, [first])
            for output in outputs.values():
                if isinstance(output, Path):
                    with suppress(BidsgateError):  # scoring the case reports it
                        yield decision.of(output)

    if scoring.tool_kind:
        kind = cast(ToolKind, scoring.tool_kind)
    else:
        looked_at = list(islice(votes(), _VOTES))
        shown = [vote for vote in looked_at if vote]
        if not shown:
            return "lesions" if looked_at else None
        kind = max(shown, key=lambda vote: (shown.count(vote), vote == "lesions"))
        log.info("The output of %s %s.", pipeline, decision.describe(kind))
    decision.store(kind)
    return kind


def recognise(found: Segmentation) -> ToolKind | None:
    """The kind that an image shows; `None` if it marks nothing.

    A mask that may be either is of lesions: a structure then fails a gate, where lesions that were
    taken for a structure would pass it untested.
    """
    if _has_unchosen_labels(found):
        return "labels" if _is_label_map(found) else "lesions"
    if not found.mask.data.any():
        return None
    if not _is_anatomy(found):
        return "lesions"
    return "labels" if len(found.chosen) > 1 else "structure"


def _has_unchosen_labels(found: Segmentation) -> bool:
    return found.content == "labels" and not found.chosen and found.threshold is None


def _is_label_map(found: Segmentation) -> bool:
    """Whether an image's numbers name structures. Those of numbered lesions differ in each case."""
    if not _has_unchosen_labels(found):
        return False
    sizes = np.unique(found.values.data.T[found.marked.data.T], return_counts=True)[1]
    small = np.median(sizes) * found.values.grid.voxel_mm3 < _LESION_MM3
    return not (small and found.numbers_lesions)


def _is_anatomy(found: Segmentation) -> bool:
    """Whether a mask is as large as an organ, a part of a map of the brain, or a pair."""
    mask = found.mask.crop(bounding_box(found.mask.data))
    pieces, count = label(mask.data, 26)
    voxel_mm3 = mask.grid.voxel_mm3
    volumes_mm3 = np.bincount(pieces.ravel(order="K"))[1:] * voxel_mm3
    if volumes_mm3.sum() > _SKULL_MM3:
        return False  # a broken tool that marks everything must not pass for a steady one
    if volumes_mm3.max() >= ORGAN_MM3:
        return True
    parts_mm3 = volumes_mm3[volumes_mm3 >= LARGE_MM3]
    few = len(parts_mm3) <= _MOST_PARTS and count <= _MOST_PIECES
    if not (few and parts_mm3.sum() > _SHARE_IN_PARTS * volumes_mm3.sum()):
        return False
    if found.chosen and _maps_the_brain(found):
        return _FREESURFER_LESIONS.isdisjoint(found.chosen)
    if len(parts_mm3) > 1:
        second, largest = np.argsort(volumes_mm3)[-2:] + 1
        if _are_a_pair(mask.with_data(pieces == largest), mask.with_data(pieces == second)):
            return True
    log.warning(
        "%s may mark a large lesion or a structure, and is taken for lesions; state which with "
        "--tool-kind lesions or --tool-kind structure.",
        found.path,
    )
    return False


def _maps_the_brain(found: Segmentation) -> bool:
    """Whether a label map has higher labels, or more volume, than one of a tumour's tissues."""
    marked_mm3 = np.count_nonzero(found.values.data) * found.values.grid.voxel_mm3
    beyond_a_tumours = len(found.present) > 1 and max(found.present) > _TUMOUR_TISSUES
    return bool(beyond_a_tumours or marked_mm3 > MOST_LESION_MM3)


def _are_a_pair(larger: Image, smaller: Image) -> bool:
    """Whether two pieces are alike in size, with one beside the other from left to right."""
    first_mm, second_mm = (each.grid.to_world(np.argwhere(each.data)) for each in (larger, smaller))
    across_mm, *along_mm = np.abs(first_mm.mean(axis=0) - second_mm.mean(axis=0))
    return bool(len(second_mm) > len(first_mm) / 2 and np.hypot(*along_mm) < across_mm / 3)
