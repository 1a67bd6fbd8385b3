"""The `robustness` experiment: how does a tool degrade as its input is corrupted?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.robustness.options import (
    INJECTED,
    RobustnessScoring,
    RobustnessSettings,
    cheaper,
    count_cases,
)
from bidsgate.settings.inputs import ANY_IMAGES

EXPERIMENT = Experiment(
    name="robustness",
    package=__name__,
    generator_version=3,
    count_cases=count_cases,
    settings=RobustnessSettings,
    scoring=RobustnessScoring,
    inputs=ANY_IMAGES,
    paints_lesions=lambda options: options.get("robustness_truth") in INJECTED,
    order=50,
    footprint=Footprint(memory_factor=13.0, discardable=True),
    cheaper=cheaper,
    extendable=["corruptions", "severities", "corrupted_cases", "searched_cases"],
)
