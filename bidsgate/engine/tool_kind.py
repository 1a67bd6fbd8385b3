"""Recognising from one output what kind of tool wrote it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bidsgate.imaging import Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import label
from bidsgate.results.structures import DESCRIPTIONS, LARGE_MM3, ToolKind
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.images import strip_extension
from bidsgate.storage.patterns import images_below, pick_output
from bidsgate.storage.segmentations import read_segmentation

__all__ = ["DESCRIPTIONS", "is_table", "recognise"]

_ORGAN_MM3 = 200_000  # no lesion is this large in one piece
_SKULL_MM3 = 2_600_000  # more than any skull holds
_LESION_MM3 = 300  # most lesions are smaller, and most labelled structures larger
_MOST_PARTS, _MOST_PIECES = 4, 10  # the ventricles are four parts; a few specks may come with them


def recognise(
    output: Path, scoring: PredictionSettings, *, lesions_expected: bool = False
) -> ToolKind:
    """The kind of a tool's output for one case, which is a file or a folder.

    With `lesions_expected`, a mask is of lesions whatever its size, so that a lesion segmenter that
    marks the whole brain cannot pass for a brain extractor.
    """
    if is_table(output):
        return "volumes"
    path = pick_output(output, scoring, output.name)
    found = read_segmentation(path, scoring.pred_label, scoring.threshold)
    if found.content == "labels" and not scoring.pred_label and scoring.threshold is None:
        # Numbered lesions get other numbers in each case, so they are no labels to compare.
        sizes = np.unique(found.values.data.T[found.marked.data.T], return_counts=True)[1]
        small = np.median(sizes) * found.values.grid.voxel_mm3 < _LESION_MM3
        return "lesions" if small and found.numbers_lesions else "labels"
    if lesions_expected or not _is_structure(found.mask):
        return "lesions"
    return "labels" if len(scoring.pred_label) > 1 else "structure"


def is_table(output: Path) -> bool:
    """Whether an output is text, or a folder without any image."""
    return not any(images_below(output)) if output.is_dir() else not strip_extension(output.name)


def _is_structure(mask: Image) -> bool:
    """Whether a mask is one very large piece, or a few large ones with next to nothing else."""
    if not mask.data.any():
        return False
    pieces, count = label(mask.data[bounding_box(mask.data)], 26)
    volumes_mm3 = np.bincount(pieces.ravel(order="K"))[1:] * mask.grid.voxel_mm3
    parts = volumes_mm3[volumes_mm3 >= LARGE_MM3]
    if volumes_mm3.sum() > _SKULL_MM3:
        return False  # a broken tool that marks everything must not pass for a steady one
    few = len(parts) <= _MOST_PARTS and count <= _MOST_PIECES
    return bool(volumes_mm3.max() >= _ORGAN_MM3 or (few and parts.sum() > 0.98 * volumes_mm3.sum()))
