"""Why a run's figure may have no value."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Undefined:
    why: str


NOT_FOUND = Undefined("the activation is nowhere to be seen")
ALL_CUT = Undefined("the output's mask cuts into every strong blob")
PLACED_BY_BLOBS = Undefined("without transforms, the blobs themselves place the output")
NO_Z = Undefined("the pipeline wrote no z or t map")
NO_EFFECT = Undefined("the pipeline wrote no effect map")
NO_UNITS = Undefined("the effects' units are unknown; if they are per cent, give --effect-units")
NO_MEAN = Undefined(
    "the series has lost its mean, so its units are unknown; if each voxel was divided by its "
    "mean, give --effect-units percent"
)
NO_BRAIN = Undefined("the output holds too little of the brain")
NO_Z_SD = Undefined("the z map is thresholded, or holds too little of the brain")
ONLY_THRESHOLDED = Undefined("the pipeline's only map is thresholded")
NO_POSITIVES = Undefined("z is near zero everywhere, so to have few false positives says nothing")
UNDETECTED = Undefined("most of the strongest blobs go undetected")
DISTORTED = Undefined("the response's time course is too distorted to be timed")
NO_PROBES = Undefined("the output's mask cuts into the timing probes")
PROBES_DISTURBED = Undefined(
    "the model disturbs the timing probes, as many confounds or an error of several seconds do; "
    "a series can still be timed"
)
