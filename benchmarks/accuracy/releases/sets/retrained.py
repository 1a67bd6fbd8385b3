"""Releases whose errors are drawn anew, as those of a network that was trained again."""

from scipy import ndimage

from benchmarks.accuracy.releases import Release
from benchmarks.accuracy.releases.sets.second import LESIONS
from bidsgate.baseline.segment import segment

_PATCH_MM = 6  # the SD of the kernel, so that a lesion errs as a whole


def misread(case, seed, sd):
    """The image, with each patch of it a random share too bright or too dark."""
    noise = case.rng(seed).standard_normal(case.data.shape)
    field = ndimage.gaussian_filter(noise, _PATCH_MM / case.spacing_mm)
    return case.data * (1 + sd * field / field.std()).astype("f4")


def lesions(seed, sd, threshold=2.5):
    def tool(case):
        return segment(case.image.with_data(misread(case, seed, sd)), threshold=threshold).data > 0

    return tool


def labels(seed):
    return lambda case: case.labels(data=misread(case, seed, 0.02))


RELEASES = [
    Release("lesions", "retrained", lesions(2, 0.03), before=lesions(1, 0.03)),
    Release("labels", "retrained", labels(2), before=labels(1)),
    Release("lesions", "retrained and timid", lesions(2, 0.03, 5), LESIONS, lesions(1, 0.03)),
]
