"""Releases written after the rule was fixed, without sight of it."""

import numpy as np
from scipy import ndimage

from benchmarks.accuracy.releases import Release
from benchmarks.accuracy.releases.sets.first import DICE, UNTOUCHED, pieces_mm3
from bidsgate.baseline.segment import segment

LESIONS = f"{DICE}|{UNTOUCHED}"


def in_8_bits(case):
    step = case.data.max() / 255
    return np.rint(case.data / step) * step


def lesions_in_half_precision(case):
    top = case.data.max()
    data = (case.data / top).astype(np.float16).astype(np.float32) * top
    return segment(case.image.with_data(data), threshold=2.5).data > 0


def without_the_top(case, output, above_mm):
    return output * (case.from_centre_mm[2] < above_mm)


def without_large_lesions(case):
    return case.lesions() & (pieces_mm3(case, case.lesions()) < 300)


def without_small_lesions(case):
    """A least size of 100 mm³ is taken as 100 voxels."""
    return case.lesions() & (pieces_mm3(case, case.lesions()) >= 100 * case.voxel_mm3)


def without_lone_grey_voxels(case):
    labels = case.labels()
    for grey, white in ((3, 2), (42, 41)):
        is_lone = (labels == grey) & (pieces_mm3(case, labels == grey) < 1.5 * case.voxel_mm3)
        labels[is_lone] = white
    return labels


def renumbered(case, new_by_old):
    lookup = np.arange(256)
    lookup[list(new_by_old)] = list(new_by_old.values())
    return lookup[case.labels()]


def with_total(case):
    volumes = case.volumes()
    return volumes | {"total": sum(volumes.values())}


def to_three_digits(case):
    return {name: float(f"{mm3:.3g}") for name, mm3 in case.volumes().items()}


def under_the_next_heading(case):
    volumes = case.volumes()
    return dict(zip(volumes, np.roll(list(volumes.values()), 1), strict=True))


def without_ventricles(case):
    return {name: mm3 for name, mm3 in case.volumes().items() if "ventricle" not in name}


def of_the_template(case):
    usual_ml = [280, 300, 12, 5, 90, 280, 300, 12, 5]
    return {name: 1000.0 * ml for name, ml in zip(case.volumes(), usual_ml, strict=True)}


HARMLESS = [
    Release("lesions", "half precision", lesions_in_half_precision),
    Release("lesions", "closes cavities", lambda case: ndimage.binary_fill_holes(case.lesions())),
    Release(
        "lesions",
        "mends an offset of a voxel",
        lambda case: case.lesions(),
        before=lambda case: np.roll(case.lesions(), 1, axis=0),
    ),
    Release("labels", "reads 8 bits", lambda case: case.labels(data=in_8_bits(case))),
    Release("labels", "rescales its input", lambda case: case.labels(data=case.data / 1000)),
    Release("labels", "drops lone grey voxels", without_lone_grey_voxels),
    Release("labels", "hippocampi 0.05 mm narrower", lambda c: c.labels(hippocampus_mm=10.95)),
    Release("labels", "thresholds down 0.5 %", lambda case: case.labels(0.995)),
    Release("volumes", "sorts its columns", lambda case: dict(sorted(case.volumes().items()))),
    Release("volumes", "adds a total", with_total),
    Release("volumes", "three digits", to_three_digits),
    Release("volumes", "reads 8 bits", lambda c: c.volumes(c.labels(data=in_8_bits(c)))),
    Release("volumes", "drops lone grey voxels", lambda c: c.volumes(without_lone_grey_voxels(c))),
]

BROKEN = [
    Release(
        "lesions", "one hemisphere", lambda c: c.lesions() & (c.from_centre_mm[0] < 0), LESIONS
    ),
    Release("lesions", "drops large lesions", without_large_lesions, f"{LESIONS}|Outlines inj"),
    Release("lesions", "least size in voxels", without_small_lesions, f"{LESIONS}|Finds fewer"),
    Release("lesions", "whole head on one scan", lambda c: c.head, "sub-000", on_one_scan=True),
    Release("labels", "hippocampi as grey", lambda c: renumbered(c, {17: 3, 53: 42}), "(17|53): "),
    Release("labels", "swaps the hippocampi", lambda c: renumbered(c, {17: 53, 53: 17}), "swapped"),
    Release("labels", "renumbers a ventricle", lambda c: renumbered(c, {4: 5}), r"\b[45]: "),
    Release("labels", "crops the top", lambda c: without_the_top(c, c.labels(), 35), UNTOUCHED),
    Release(
        "labels", "back to front on one scan", lambda c: c.labels()[:, ::-1], "sub-000", None, True
    ),
    Release("volumes", "ml", lambda c: {k: v / 1000 for k, v in c.volumes().items()}, "in ml"),
    Release("volumes", "columns off by one", under_the_next_heading, UNTOUCHED),
    Release("volumes", "loses two columns", without_ventricles, "ventricle"),
    Release("volumes", "the template's volumes", of_the_template, f"ignores its input|{UNTOUCHED}"),
    Release(
        "volumes",
        "no hippocampus on one scan",
        lambda case: case.volumes() | {"left hippocampus": 0.0},
        "hippocampus.*sub-000",
        on_one_scan=True,
    ),
]

RELEASES = HARMLESS + BROKEN
