"""The `virtual` experiment: what Dice and lesion F1 would an expert give the tool?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.virtual.options import GENERATOR_VERSION, VirtualScoring, VirtualSettings

EXPERIMENT = Experiment(
    name="virtual",
    package=__name__,
    generator_version=GENERATOR_VERSION,
    count_cases=lambda settings: settings.virtual_cases + 1,
    settings=VirtualSettings,
    scoring=VirtualScoring,
    tool_kinds=["lesions"],
    paints_lesions=lambda options: True,
    order=10,
    footprint=Footprint(memory_factor=6.0, local=True),
    cheaper=lambda settings: ({"virtual_cases": n} for n in range(1, settings.virtual_cases)),
    extendable=["virtual_cases"],
    may_differ=["virtual_cases", "tune"],
)
