"""The releases with which the rule was worked out."""

import numpy as np
from scipy import ndimage

from benchmarks.accuracy.releases import Release

DICE = "Agrees less with the lesions|Marks more that is no lesion"
UNTOUCHED = r"untouched scan.* ml.* on sub-"


def grown(mask, voxels=1):
    return ndimage.binary_dilation(mask, iterations=voxels)


def pieces_mm3(case, mask):
    """For each voxel, the volume of its piece."""
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return np.bincount(pieces.ravel())[pieces] * case.voxel_mm3


def thinned(case, share, seed):
    return case.lesions() & (case.rng(seed).random(case.data.shape) > share)


def without_specks(case):
    return case.lesions() & (pieces_mm3(case, case.lesions()) > 20)


def with_rim(case):
    return case.lesions() | ((case.depth_mm > 6) & (case.depth_mm <= 8))


def without_deep(case):
    return case.lesions() & (case.depth_mm < 20)


def labels_of_noisy(case, seed):
    return case.labels(data=case.data * case.rng(seed).normal(1, 0.01, case.data.shape))


def swapped(labels):
    other = np.arange(labels.max() + 54)
    other[[2, 3, 4, 17, 41, 42, 43, 53]] = [41, 42, 43, 53, 2, 3, 4, 17]
    return other[labels]


def scaled(case, factor, only=""):
    return {name: mm3 * factor if only in name else mm3 for name, mm3 in case.volumes().items()}


HARMLESS = [
    Release("lesions", "threshold up 1 %", lambda case: case.lesions(2.525)),
    Release("lesions", "threshold down 1 %", lambda case: case.lesions(2.475)),
    Release("lesions", "threshold up 4 %", lambda case: case.lesions(2.6)),
    Release("lesions", "drops specks", without_specks),
    Release(
        "lesions",
        "another random seed",
        lambda case: thinned(case, 0.05, seed=2),
        before=lambda case: thinned(case, 0.05, seed=1),
    ),
    Release("lesions", "no more false rim", lambda case: case.lesions(), before=with_rim),
    Release("lesions", "finds deep lesions", lambda case: case.lesions(), before=without_deep),
    Release(
        "lesions",
        "fills its holes",
        lambda case: case.lesions(),
        before=lambda case: thinned(case, 0.3, seed=1),
    ),
    Release("labels", "thresholds up 1 %", lambda case: case.labels(1.01)),
    Release("labels", "hippocampi 0.1 mm wider", lambda case: case.labels(hippocampus_mm=11.1)),
    Release(
        "labels",
        "another random seed",
        lambda case: labels_of_noisy(case, 2),
        before=lambda case: labels_of_noisy(case, 1),
    ),
    Release("volumes", "2 % larger", lambda case: scaled(case, 1.02)),
    Release(
        "volumes", "rounded", lambda case: {k: round(v, -1) for k, v in case.volumes().items()}
    ),
    Release("volumes", "thresholds down 1 %", lambda case: case.volumes(case.labels(0.99))),
]

BROKEN = [
    Release("lesions", "empty on one scan", lambda c: c.data < -1, "sub-000", on_one_scan=True),
    Release("lesions", "flipped on one scan", lambda c: c.lesions()[::-1], "sub-000", None, True),
    Release("lesions", "shifted", lambda case: np.roll(case.lesions(), 3, axis=1), DICE),
    Release("lesions", "marks a rim", with_rim, DICE),
    Release("lesions", "drops deep lesions", without_deep, f"{DICE}|{UNTOUCHED}"),
    Release(
        "lesions", "loses real lesions", lambda c: c.lesions() & ~grown(c.own_lesions), UNTOUCHED
    ),
    Release(
        "lesions", "floods real lesions", lambda c: c.lesions() | grown(c.own_lesions), UNTOUCHED
    ),
    Release("labels", "swaps left and right", lambda case: swapped(case.labels()), "swapped with"),
    Release("labels", "small hippocampi", lambda c: c.labels(hippocampus_mm=7.6), "(17|53): "),
    Release("labels", "shifted", lambda case: np.roll(case.labels(), 2, axis=1), "other places"),
    Release("labels", "no ventricle", lambda c: c.labels() * (c.labels() != 43), "43: .* to 0"),
    Release("labels", "wrong on one scan", lambda c: c.labels(1.1), "on sub-000", on_one_scan=True),
    Release("volumes", "counts voxels", lambda case: scaled(case, 1 / case.voxel_mm3), UNTOUCHED),
    Release("volumes", "hippocampi a fifth smaller", lambda c: scaled(c, 0.8, "hippo"), "hippo"),
]

RELEASES = HARMLESS + BROKEN
