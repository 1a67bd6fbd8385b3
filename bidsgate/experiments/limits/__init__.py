"""The `limits` experiment: how small and how faint a lesion is still found?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.limits.options import LimitsScoring, LimitsSettings
from bidsgate.settings.lesions import GENERATOR_VERSION

EXPERIMENT = Experiment(
    name="limits",
    package=__name__,
    generator_version=GENERATOR_VERSION,
    count_cases=lambda settings: 1 + settings.limits_cases,
    settings=LimitsSettings,
    scoring=LimitsScoring,
    tool_kinds=["lesions"],
    paints_lesions=lambda options: True,
    order=30,
    footprint=Footprint(local=True),
    cheaper=lambda settings: [{"limits_cases": n} for n in range(1, settings.limits_cases)],
    extendable=["limits_cases"],
)
