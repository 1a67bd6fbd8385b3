"""Recognising from one output what kind of tool wrote it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from bidsgate.engine.context import to_mask
from bidsgate.imaging import Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.metrics import label
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.images import read_values, strip_extension
from bidsgate.storage.patterns import image_in, images_below

DESCRIPTIONS = {
    "lesions": "a lesion mask",
    "structure": "a mask of one structure",
    "labels": "a label map",
    "volumes": "a table of volumes",
}

_ORGAN_MM3 = 200_000  # no lesion is this large in one piece
_PART_MM3 = 1_000  # an amygdala is larger
_MOST_PARTS, _MOST_PIECES = 4, 10  # the ventricles are four parts; a few specks may come with them


def recognise(output: Path, scoring: PredictionSettings, *, lesions_expected: bool = False) -> str:
    """The kind of a tool's output for one case, which is a file or a folder.

    With `lesions_expected`, a mask is of lesions whatever its size, so that a lesion segmenter that
    marks the whole brain cannot pass for a brain extractor.
    """
    if is_table(output):
        return "volumes"
    path = image_in(output, "pred", output.name)
    image = read_values(path)
    chosen = scoring.pred_label or scoring.threshold is not None
    if not chosen and image.data.dtype.kind != "f":
        values = image.data[image.data != 0]
        if values.size and values.min() != values.max():
            return "labels"
    if lesions_expected or not is_structure(image.with_data(to_mask(image.data, scoring, path))):
        return "lesions"
    return "labels" if len(scoring.pred_label) > 1 else "structure"


def is_table(output: Path) -> bool:
    """Whether an output is text, or a folder without any image."""
    return not any(images_below(output)) if output.is_dir() else not strip_extension(output.name)


def is_structure(mask: Image) -> bool:
    """Whether a mask is one very large piece, or a few large ones with next to nothing else."""
    if not mask.data.any():
        return False
    pieces, count = label(mask.data[bounding_box(mask.data)], 3)
    volumes_mm3 = np.bincount(pieces.ravel(order="K"))[1:] * mask.grid.voxel_mm3
    parts = volumes_mm3[volumes_mm3 >= _PART_MM3]
    few = len(parts) <= _MOST_PARTS and count <= _MOST_PIECES
    return bool(volumes_mm3.max() >= _ORGAN_MM3 or (few and parts.sum() > 0.98 * volumes_mm3.sum()))
