"""The `robustness` experiment: how does a tool degrade as its input is corrupted?"""

from bidsgate.engine.experiment import Experiment
from bidsgate.experiments.robustness.options import RobustnessSettings, count_cases
from bidsgate.settings.lesions import RecoveryScoring

EXPERIMENT = Experiment(
    name="robustness",
    package=__name__,
    generator_version=1,
    count_cases=count_cases,
    settings=RobustnessSettings,
    scoring=RecoveryScoring,
    order=50,
    memory_factor=13.0,
    discardable=True,
)
