"""The masks and label maps that a user gives in place of an estimate."""

from __future__ import annotations

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging.anatomy.fit import correct_bias
from bidsgate.imaging.anatomy.warp import TemplateFit
from bidsgate.imaging.axis_aligned import Matcher, Regridder, coarsened, points_mm, regrid, scalped
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image
from bidsgate.imaging.morphology import dilate, distance_mm
from bidsgate.imaging.resample import resample_like

# FreeSurfer's numbers, with those of its parcellations (aparc+aseg, a2009s, wmparc).
_LABELS = {
    "white_matter": (2, 41, 7, 46, 16, 28, 60, 77, 78, 79, *range(251, 256), *range(3000, 5003)),
    "ventricles": (4, 43, 5, 44, 31, 63),
    "cortex": (3, 42, *range(1000, 3000), *range(11100, 12200)),
    "infratentorial": (7, 8, 46, 47, 15, 16),
    "brainstem": (16, 28, 60, 173, 174, 175),
}
_NOT_BRAIN = (118, 120, 122, 123, 130, 165, 258, 259, 262)  # skull and head, as SAMSEG labels them


def as_mask(mask: Image) -> Image:
    """The non-zero voxels. Files of probabilities were cut when they were read."""
    return mask.with_data(mask.data.astype(bool, copy=False))


def given_mask(mask: Image, grid: Grid, option: str) -> Image:
    """A mask on the scan's grid, where it must hold something."""
    mask = as_mask(mask)
    moved = resample_like(mask, grid)
    if not moved.data.any():
        cause = "lies outside the image" if mask.data.any() else "is empty"
        raise _misplaced(option, cause)
    return moved


def given_labels(dseg: Image) -> Image:
    """The label map, once it is known to use FreeSurfer's numbers."""
    if dseg.data.dtype.kind == "f" and not np.array_equal(dseg.data, np.rint(dseg.data)):
        raise DataError("the labels of --dseg are not whole numbers; resample by nearest neighbour")
    # A three-class map also has a label 2, but it is not the left white matter.
    if not np.isin(dseg.data, (41, 5002), kind=None).any():
        raise DataError(
            "--dseg does not use FreeSurfer's labels (white matter 2 and 41); give an aseg, or "
            "give a white-matter mask with --wm-mask"
        )
    return dseg


def labelled(labels: Array, tissue: str) -> Array:
    """The voxels of one tissue in a FreeSurfer label map."""
    table = np.zeros(12202, bool)
    table[list(_LABELS[tissue])] = True
    return table.take(labels.T.astype(np.intp), mode="clip").T


def labelled_brain(dseg: Image, grid: Grid) -> Image:
    """Whatever is labelled as brain, on the scan's grid."""
    return given_mask(
        dseg.with_data((dseg.data > 0) & ~np.isin(dseg.data, _NOT_BRAIN)), grid, "--dseg"
    )


def closed(mask: Image, coarse: Grid) -> Array:
    """An axis-aligned mask with its sulci and cisterns filled, which a label map leaves out."""
    radius_mm, pad = 8.0, 6
    core = np.pad(regrid(mask, coarse).data > 0.5, pad)
    grown = dilate(core, radius_mm, coarse.spacing_mm)
    depth_mm = distance_mm(~grown, coarse.spacing_mm)[(slice(pad, -pad),) * 3]
    return mask.data | Regridder(coarse, mask.grid)(depth_mm, above=radius_mm + 1)


def check_on_brain(mask: Image, brain_depth: Image, option: str) -> None:
    """Refuse a brain mask that the estimate contradicts; both are on the 2 mm grid."""
    given, found = mask.data, brain_depth.data > 1.6
    apart_mm = 2.0 * float(np.linalg.norm(np.argwhere(given).mean(0) - np.argwhere(found).mean(0)))
    outside = float((brain_depth.data[given] < -2.4).mean())
    covered = float(given[found].mean())
    # A generous mask sticks out on all sides, and one without the cerebellum on none.
    if apart_mm > 7 and outside > 0.02:
        cause = f"lies {apart_mm:.0f} mm from the brain"
    elif outside > 0.25:
        cause = f"lies {outside:.0%} outside the brain"
    elif covered < 0.5:
        cause = f"covers only {covered:.0%} of the brain"
    else:
        return
    raise _misplaced(option, cause)


def check_on_tissue(mask: Image, image: Image, option: str) -> None:
    """Refuse a brain mask that holds much air and bone, which needs no template to tell."""
    values = image.data[mask.data]
    dark = (values <= 0.15 * np.percentile(values, 75)).mean() if values.size else 1.0
    if dark > 0.25:
        raise _misplaced(option, f"is not on the brain ({dark:.0%} of it is background)")


def check_outline(mask: Image, image: Image, option: str) -> None:
    """Refuse a brain mask whose outline clearly matches the image somewhere else."""
    soft = coarsened(mask, 4.0)
    near = regrid(soft, soft.grid, 4.0).data > 0.05
    points = points_mm(soft.grid, near)
    middle_mm = points[:, np.linalg.norm(points.T - points.mean(axis=1), axis=1).argmin()]
    matcher = Matcher(coarsened(scalped(correct_bias(image)), 4.0), margin_mm=96)
    score, place_mm = matcher.best(points - middle_mm[:, None], soft.data[near])
    apart_mm = np.linalg.norm(place_mm - middle_mm)
    if score > 0.6 and apart_mm > 10:
        raise _misplaced(option, f"lies {apart_mm:.0f} mm from the brain")


def check_white(white: Image, brain: Image, fit: TemplateFit | None) -> None:
    """Refuse a white-matter mask that leaves the brain or the template's white matter."""
    outside = np.count_nonzero(white.data & ~brain.data) / np.count_nonzero(white.data)
    cause = f"lies {outside:.0%} outside the brain" if outside > 0.03 else None
    if not cause and fit is not None:
        where = Regridder(white.grid, fit.grid)(white.data, above=0.5)
        if where.any() and fit.pull(where, "placeable")[0].data[where].mean() < 0.5:
            cause = "lies mostly outside white matter"
    if cause:
        raise _misplaced("--wm-mask", cause)


def _misplaced(option: str, cause: str) -> DataError:
    return DataError(f"the mask of {option} {cause}; give this scan's own, in its own space")
