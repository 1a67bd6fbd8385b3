"""The clean twin, and the mirrored copy."""

from functools import partial

import numpy as np

from bidsgate.plugin import Array, CaseWriter, Grid, Image, Maker, Order, Source, resample
from bidsgate_mirror import AXES, MirrorSettings
from bidsgate_mirror.records import MirrorTruth


def prepare(source: Source, settings: MirrorSettings, writer: CaseWriter) -> None:
    scan = source.scan
    reflection = _reflection(scan.primary.canonical().grid, AXES.index(settings.mirror_axis))
    writer.twin(scan)
    writer.case(
        "mirror",
        scan.map(lambda _, image: mirrored(image, reflection, "linear")),
        move=partial(mirrored, reflection=reflection),
    )
    writer.truth_record("mirror", "truth", MirrorTruth(reflection=reflection.round(6).tolist()))


def mirrored(image: Image, reflection: Array, order: Order = "nearest") -> Image:
    return image.with_data(resample(image.moved(reflection), image.grid, order).data)


def _reflection(grid: Grid, axis: int) -> Array:
    """The one that reverses a grid's own axis, so that this grid's voxels are not blurred."""
    reverse = np.eye(4)
    reverse[axis, axis], reverse[axis, 3] = -1, grid.shape[axis] - 1
    return grid.affine @ reverse @ grid.inverse


MAKER = Maker(prepare=prepare)
